package osmtest

import (
	"context"
	"fmt"
	"strings"

	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/results"
)

// Job is a flow as a load: the checks are its set-up, and the stress load is what is measured. It serves one run.
type Job struct {
	Flags
	// Say is told of the target before the first check.
	Say func(text string)
	// Measuring is a flag that was given and only means something for the stress load, if there is one.
	Measuring string
	// Report is nil until the flow has begun, and whole after Conclude.
	Report *Report

	stress *StressConfig
}

// Kind implements job.Load.
func (j *Job) Kind() job.Kind {
	kind := job.Kind{Name: "osmtest", Safe: true, OwnPorts: true}
	if j.Flow != Clean { // which is no value of -f
		kind.Options = j.Options()
	}
	return kind
}

// Check implements job.Checker.
func (j *Job) Check(s *job.Session) error {
	if j.Flow == Refusals {
		return NeedLab(s, "-f r")
	}
	return nil
}

// Explain implements job.Explainer.
func (j *Job) Explain(s *job.Session) job.Effects {
	c := j.Flags
	c.complete(s.Guarded())
	if c.Flow == Clean {
		return job.Effects{
			Round: fmt.Sprintf("lists of the services and groups with the tag 0x%08x, and a Delete of each", c.Tag), NoPorts: true,
			Changes: "it removes those, and this port's subscriptions to the traps 64 to 67", Undo: "it is not: this is itself a clean-up",
		}
	}
	e := job.Effects{
		Round:   strings.Join(append([]string{"the flow -f " + string(c.Flow)}, c.burdens(s.Guarded())...), "\n"),
		NoPorts: !c.runs(Stress) || c.StressMode != StressPairTables,
	}
	if c.light && s.Pace.Window == 0 && !c.runs(Stress) {
		e.Rate = "one request at a time"
	}
	if made := c.makes(); made != nil {
		e.Changes = "for a while, under a tag that is new in each run:\n" + strings.Join(made, "\n")
		e.Undo = "it removes them, also after Ctrl-C; after a kill, run the osmtest --clean command that it prints before it begins"
	}
	return e
}

// Prepare runs the checks, and returns the stress load, if the flow has one.
func (j *Job) Prepare(ctx context.Context, s *job.Session) (_ job.Work, err error) {
	t := s.Run.Target
	if j.PortGUID != 0 && j.PortGUID != t.Local.GUID {
		return job.Work{}, exit.Usagef("-g %s: the local port of this target is %s",
			human.GUID(j.PortGUID), human.GUID(t.Local.GUID))
	}
	j.complete(t.Guarded)
	cut := j.runs(Stress) && j.StressMode == StressWholeTables && !t.RMPP
	if cut && j.Measuring != "" {
		return job.Work{}, exit.Usagef("--%s has nothing to work on: -s2 %s", j.Measuring, NeedsRMPP)
	}
	for _, line := range j.burdens(t.Guarded) {
		s.Announce(line)
	}
	j.Report = NewReport(j.Flow)
	if j.Flow != Stress || cut {
		err = j.runChecks(ctx, s)
	}
	j.Report.Target = t.Name
	j.Report.Simulated = t.Simulated
	j.Report.TargetNote = t.Note
	switch {
	case err != nil || !j.runs(Stress):
	case cut:
		j.add(Check{Flow: "stress", Name: "queries", Outcome: Skip, Detail: NeedsRMPP})
	default:
		return j.prepareStress(ctx, s)
	}
	return job.Work{}, err
}

func (j *Job) runChecks(ctx context.Context, s *job.Session) (err error) {
	t, leastWindow := s.Run.Target, 0
	if j.light {
		leastWindow = 1
	}
	args := []string{"osmtest", "--clean", fmt.Sprintf("0x%08x", j.Tag)}
	if j.PortGUID != 0 { // only the same port can remove what this one makes
		args = append(args, "-g", human.GUID(j.PortGUID))
	}
	removal := s.Plan.CommandLine(args...)
	if made := j.makes(); made != nil {
		for _, line := range made {
			s.Announce("for a while there will be " + line)
		}
		s.Announce("after a kill, remove them with: " + removal)
	}
	j.Say(fmt.Sprintf("osmtest on %s: %s\n", t.Name, t.Note))
	j.Report, err = runOn(ctx, s, j.Config, leastWindow)
	if j.Report.LeftBehind && !t.Disposable {
		s.Run.UI.Warn("the clean-up did not finish; to try again, run: " + removal)
	}
	return err
}

func (j *Job) prepareStress(ctx context.Context, s *job.Session) (job.Work, error) {
	t := s.Run.Target
	c := &StressConfig{
		Mode: j.StressMode, Queries: j.Queries, Key: s.Plan.SMKey, LID: t.Local.LID, SMLID: t.Local.SMLID, RMPP: t.RMPP,
	}
	if c.Mode == StressPairTables {
		ports, err := s.Ports(ctx)
		if err != nil {
			return job.Work{}, err
		}
		for _, guid := range ports.All {
			c.CAs = append(c.CAs, t.Local.GID(guid))
		}
	}
	j.stress = c
	return job.Work{SA: c.Load()}, nil
}

// Measured reports whether the runner was given a stress load.
func (j *Job) Measured() bool { return j.stress != nil }

// Conclude completes the report with what the runner has returned. The stress load becomes one check.
func (j *Job) Conclude(result *results.Result, err error) {
	if j.Measured() && result != nil {
		c := Check{Flow: "stress", Name: "queries", DurationNS: result.Phases[len(result.Phases)-1].DurationNS}
		switch totals, _ := result.Totals(); exit.ResultCode(result, err) {
		case exit.CodeOK:
			c.Outcome, c.Detail = Pass, fmt.Sprintf("-s%d: %s answered", j.StressMode, human.Count(totals.Succeeded+totals.Expected))
		case exit.CodeInterrupted:
			c.Outcome, c.Detail = Skip, "interrupted"
		default:
			c.Outcome, c.Problems, c.ProblemCount = Fail, []string{fmt.Sprintf("-s%d: %s", j.StressMode, result.Verdict().Text)}, 1
		}
		j.add(c)
	}
	if result != nil && result.SM != nil {
		j.addFaults(result.SM)
	}
	j.Report.Finish(err)
}

// addFaults makes a failed check of a crash, or of what a lab's sanitizers have found.
func (j *Job) addFaults(sm *results.SMUsage) {
	c := Check{Flow: "sm", Name: "crashes and sanitizers", Outcome: Fail}
	for _, f := range sm.Faults {
		if !f.Harmless {
			c.Problems = append(c.Problems, strings.ReplaceAll(f.String(), "\n", "\n"+problemIndent))
		}
	}
	c.ProblemCount = len(c.Problems)
	if c.ProblemCount == 0 {
		return
	}
	if sm.LastRequests != nil {
		c.Problems[c.ProblemCount-1] += "\n" + problemIndent + "the last requests sent:"
		for _, request := range sm.LastRequests {
			c.Problems[c.ProblemCount-1] += "\n" + problemIndent + "  " + request
		}
	}
	j.add(c)
}

func (j *Job) add(c Check) {
	j.Report.Add(c)
	if j.Flow != Stress || !j.Measured() { // else the load's summary says it
		j.End(c)
	}
}
