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
	for _, c := range report.Checks {
		if c.Outcome == osmtest.Fail && (err == nil || c.Problems[0] != err.Error()) {
			s.Fail(checkFailure(c))
		}
	}
	s.Find("checks_passed", float64(report.Passed), checksSummary(report))
	return job.Work{}, err
}

func checkName(c osmtest.Check) string { return fmt.Sprintf("%q", c.Flow+": "+c.Name) }

// checkFailure has a heading, and below it the first few problems.
func checkFailure(c osmtest.Check) string {
	const mostProblems = 3
	shown := c.Problems[:min(len(c.Problems), mostProblems)]
	text := "osmtest's check " + checkName(c) + " failed:\n" + strings.Join(shown, "\n")
	if more := c.ProblemCount - len(shown); more > 0 {
		text += "\nand " + human.Plural(more, "more problem")
	}
	return text
}

// checksSummary counts the checks, and has a line for each that was skipped.
func checksSummary(report *osmtest.Report) string {
	text := fmt.Sprintf("of osmtest's checks, %d passed and %d failed", report.Passed, report.Failed)
	for _, c := range report.Checks {
		if c.Outcome == osmtest.Skip {
			text += "\nskipped " + checkName(c) + ": " + c.Detail
		}
	}
	return text
}
