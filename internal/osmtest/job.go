package osmtest

import (
	"context"
	"fmt"

	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/results"
)

// Job is a flow as the runner sees it: the checks are its set-up, and the stress load is what is measured.
type Job struct {
	Flags
	// Say is told of the target before the first check.
	Say func(text string)
	// Measuring is a flag that was given and only means something for the stress load, if there is one.
	Measuring string
	// Report is nil until the flow has begun, and whole after Conclude.
	Report *Report

	options []option.Option
	stress  *StressConfig
}

// NewJob returns a job with its defaults and a new tag, and the kind of load whose one job it is.
func NewJob() (*Job, *job.Kind) {
	j := new(Job)
	j.options = j.declare()
	return j, &job.Kind{Name: "osmtest", SA: true, New: func() job.Job { return j }}
}

// Options implements job.Job.
func (j *Job) Options() []option.Option { return j.options }

// Check implements job.Job.
func (*Job) Check(*settings.Run, *job.Load) error { return nil }

// Prepare runs the checks, and makes the stress load ready.
func (j *Job) Prepare(ctx context.Context, s *job.Session, l *job.Load) (err error) {
	t := s.Target
	if j.PortGUID != 0 && j.PortGUID != t.Local.GUID {
		return exit.Usagef("-g %s: the local port of this target is %s", human.GUID(j.PortGUID), human.GUID(t.Local.GUID))
	}
	if t.Guarded && j.Flow == All {
		j.lighten(l.Options.Given)
	}
	cut := j.runs(Stress) && j.StressMode == StressWholeTables && !t.RMPP
	if cut && j.Measuring != "" {
		return exit.Usagef("--%s has nothing to work on: -s2 %s", j.Measuring, NeedsRMPP)
	}
	for _, line := range j.burdens(t.Guarded) {
		s.Report.Announce(line)
	}
	if j.Report = NewReport(j.Flow); j.Flow != Stress || cut {
		err = j.runChecks(ctx, s, l)
	}
	j.Report.Target, j.Report.Simulated, j.Report.TargetNote = t.Name, t.Simulated, t.Note
	switch {
	case err != nil || !j.runs(Stress):
	case cut:
		j.add(Check{Flow: "stress", Name: "queries", Outcome: Skip, Detail: NeedsRMPP})
	default:
		err = j.prepareStress(ctx, s, l)
	}
	return err
}

func (j *Job) runChecks(ctx context.Context, s *job.Session, l *job.Load) (err error) {
	t, client := s.Target, *l.Client
	client.Observe, j.PKey = nil, s.Settings.PKey() // the checks stay out of the result
	if j.light {
		client.Window = max(client.Window, 1)
	}
	args := []string{"osmtest", "--clean", fmt.Sprintf("0x%08x", j.Tag)}
	if j.PortGUID != 0 { // only the same port can remove what this one makes
		args = append(args, "-g", human.GUID(j.PortGUID))
	}
	removal := s.Settings.Command(args...)
	if made := j.makes(); made != nil {
		for _, line := range made {
			s.Report.Announce("for a while there will be " + line)
		}
		s.Report.Announce("after a kill, remove them with: " + removal)
	}
	j.Say(fmt.Sprintf("osmtest on %s: %s\n", t.Name, t.Note))
	subnet := On(t, &client)
	if subnet.Limited, err = s.Ports.CheckPartitions(ctx, l); err != nil {
		return err
	}
	j.Report, err = Run(ctx, subnet, j.Config)
	if j.Report.LeftBehind && !t.Disposable {
		s.UI.Warn("the clean-up did not finish; to try again, run: " + removal)
	}
	return exit.Unavailable(err) // short of an interrupt, only the loss of the SA or the device ends a flow
}

func (j *Job) prepareStress(ctx context.Context, s *job.Session, l *job.Load) error {
	t := s.Target
	c := &StressConfig{Mode: j.StressMode, Queries: j.Queries, Key: s.Settings.Key, LID: t.Local.LID, SMLID: t.Local.SMLID, RMPP: t.RMPP}
	if c.Mode == StressPairTables {
		ports, err := s.Ports.For(ctx, l)
		if err != nil {
			return err
		}
		for _, guid := range ports.All {
			c.CAs = append(c.CAs, t.Local.GID(guid))
		}
	}
	j.stress = c
	return nil
}

// Work returns the stress load, if the flow has one.
func (j *Job) Work() job.Work {
	if !j.Measured() {
		return job.Work{}
	}
	return job.Work{SA: j.stress.Load()}
}

// Finish implements job.Job.
func (*Job) Finish(context.Context, *job.Session, *job.Load, bool) error { return nil }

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
	j.Report.Finish(err)
}

func (j *Job) add(c Check) {
	if j.Report.Add(c); j.Flow != Stress || !j.Measured() { // else the load's summary says it
		j.End(c)
	}
}
