package workload

import (
	"context"
	"fmt"
	"strings"

	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/osmtest"
)

func init() {
	register[Conformance]("run osmtest's checks and refusals on a lab, as part of a profile",
		"It makes the checks of osmtest -f a and -f r, less the stress load and the requests that are known to\n"+
			"crash OpenSM, and sees that a group outlives each spine. Nothing is measured.")
}

// Conformance is the load conformance: the checks of osmtest, made during set-up.
type Conformance struct{}

func (*Conformance) options() option.List { return nil }

// Kind implements job.Load.
func (Conformance) Kind() job.Kind {
	return job.Kind{Name: "conformance", Safe: true, OwnPorts: true, Timeout: osmtest.Timeout}
}

// Check implements job.Checker.
func (Conformance) Check(s *job.Session) error { return osmtest.NeedLab(s, "conformance") }

// Prepare implements job.Load.
func (Conformance) Prepare(ctx context.Context, s *job.Session) (job.Work, error) {
	report, err := osmtest.RunGate(ctx, s)
	const mostProblems = 3
	for _, c := range report.Checks {
		if c.Outcome == osmtest.Fail && (err == nil || c.Problems[0] != err.Error()) {
			s.Fail(fmt.Sprintf("the check %q of %s has %s\n%s", c.Name, c.Flow, human.Plural(c.ProblemCount, "problem"),
				strings.Join(c.Problems[:min(len(c.Problems), mostProblems)], "\n")))
		}
	}
	s.Find("checks_passed", float64(report.Passed),
		fmt.Sprintf("of osmtest's checks, %d passed, %d failed and %d were skipped", report.Passed, report.Failed, report.Skipped))
	return job.Work{}, err
}
