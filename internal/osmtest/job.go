package osmtest

import (
	"context"
	"fmt"
	"io"

	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/results"
)

// Job is a flow as the runner sees it. The stress flow is a measured load. Any
// other does all its work in set-up, and leaves a Report.
type Job struct {
	*Options
	// Measured says that it runs as a load.
	Measured bool
	// Text is told of the target before the first check.
	Text io.Writer
	// Report is nil until the flow has run.
	Report *Report

	list   []option.Option
	stress StressConfig
}

// NewJob returns a job with its defaults.
func NewJob() *Job {
	o, list := NewOptions()
	return &Job{Options: o, list: list}
}

// runnable is a Job with the methods of job.Job, one of which has the name of a field.
type runnable struct{ *Job }

// Kind returns the kind of load whose one job is j.
func (j *Job) Kind() *job.Kind {
	return &job.Kind{Name: "osmtest", SA: true, New: func() job.Job { return runnable{j} }}
}

func (j runnable) Options() []option.Option { return j.list }

func (runnable) Check(*settings.Run, *job.Load) error { return nil }

func (j runnable) Prepare(ctx context.Context, s *job.Session, l *job.Load) (err error) {
	t := s.Target
	if j.PortGUID != 0 && j.PortGUID != t.Local.GUID {
		return exit.Usagef("-g %s: the local port of this target is %s", human.GUID(j.PortGUID), human.GUID(t.Local.GUID))
	}
	for _, line := range j.burdens(t.Guarded) {
		s.Report.Announce(line)
	}
	if j.Measured {
		return j.prepareStress(ctx, s, l)
	}
	c := j.Config
	c.Key, c.PKey, c.Timeout, c.Retries, c.Window = s.Settings.Key, s.Settings.PKey(), l.Timeout, l.Retries, l.Window
	removal := s.Settings.Command(j.cleanArgs()...)
	if made := c.makes(); made != nil {
		for _, line := range made {
			s.Report.Announce("for a while there will be " + line)
		}
		s.Report.Announce("after a kill, remove them with: " + removal)
	}
	fmt.Fprintf(j.Text, "osmtest on %s: %s\n", t.Name, t.Note)
	j.Report, err = Run(ctx, On(t, l.Client.Engine), c)
	j.Report.Target, j.Report.Simulated, j.Report.TargetNote = t.Name, t.Simulated, t.Note
	if j.Report.LeftBehind && t.Lab == nil && t.Model == nil {
		s.UI.Warn("the clean-up did not finish; to try again, run: " + removal)
	}
	return exit.Unavailable(err) // short of an interrupt, only the loss of the SA or the device ends a flow
}

// cleanArgs returns the arguments that remove what this run makes, which only the same local port can.
func (j *Job) cleanArgs() []string {
	args := []string{"osmtest", "--clean", fmt.Sprintf("0x%08x", j.Tag)}
	if j.PortGUID != 0 {
		args = append(args, "-g", human.GUID(j.PortGUID))
	}
	return args
}

func (j runnable) prepareStress(ctx context.Context, s *job.Session, l *job.Load) error {
	t := s.Target
	j.stress = StressConfig{Mode: j.StressMode, Queries: j.Queries, Key: s.Settings.Key, LID: t.Local.LID, SMLID: t.Local.SMLID, RMPP: t.RMPP}
	if j.StressMode != StressPairTables {
		return nil
	}
	ports, err := s.Ports.For(ctx, l)
	for _, guid := range ports.All {
		j.stress.CAs = append(j.stress.CAs, t.Local.GID(guid))
	}
	return err
}

func (j runnable) Work() job.Work {
	if !j.Measured {
		return job.Work{}
	}
	return job.Work{SA: j.stress.Load()}
}

func (runnable) Finish(context.Context, *job.Session, *job.Load, bool) error { return nil }

// ReportOf returns a measured stress flow as a report of one check, which passed if ok.
func ReportOf(result *results.Result, ok bool) *Report {
	verdict := result.Verdict().Text
	r := NewReport(Stress)
	r.Start, r.Target, r.Simulated, r.TargetNote = result.Start, result.Target, result.Simulated, result.TargetNote
	r.Finish(nil)
	c := Check{Flow: "stress", Name: "queries", Outcome: Pass, Detail: verdict, DurationNS: r.DurationNS}
	if !ok {
		c.Outcome, c.Detail, c.Problems, c.ProblemCount = Fail, "", []string{verdict}, 1
	}
	r.Add(c)
	return r
}
