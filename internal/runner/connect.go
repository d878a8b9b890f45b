package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/sa"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/mad"
	"ibstress/results"
)

// connect gives the run an engine, in place of the one that it may have.
func (r *runner) connect() (err error) {
	if err := r.disconnect(); err != nil {
		return err
	}
	if r.conns, err = r.Target.Connect(max(r.Settings.Workers, 1)); err != nil {
		return exit.Unavailable(err)
	}
	c := engine.Config{
		Responder: mad.SA{Local: r.Target.Local.GID(r.Target.Local.GUID), Key: r.Settings.Key},
		CPUs:      r.Settings.CPUs, Patience: r.Settings.MaxSilence, Persist: r.Settings.Target.Force && r.Settings.MaxSilence == 0,
	}
	c.Excused = r.fabric.excused.Load
	for _, conn := range r.conns {
		c.Transports = append(c.Transports, conn)
	}
	r.engine, err = engine.New(c)
	return exit.Unavailable(err)
}

func (r *runner) disconnect() error {
	conns := r.conns
	r.conns = nil
	return target.CloseAll(conns)
}

// greet connects, addresses the SA as the user has asked, and makes sure that it answers.
func (r *runner) greet(ctx context.Context, first *job.Load) error {
	l := &job.Load{Name: "sa", Kind: first.Kind, Timeout: first.Timeout, Retries: first.Retries}
	t, zero := r.Target, mad.GID{}
	if err := r.connect(); err != nil {
		return err
	}
	if t.Crowded {
		r.Report.Warn(fmt.Sprintf("another run is using this ibsim, and leaves this one %d requests in flight", r.engine.Room()))
	}
	switch wanted := r.Settings.GRH || r.Settings.Target.SMGID != zero; {
	case wanted && !t.CarriesGRH:
		r.Report.Warn("ibsim carries no GRH, so -G and --sm-gid have no effect here")
	case wanted && t.GRH == zero:
		if err := errors.Join(r.findSM(ctx, l), r.connect()); err != nil {
			return err
		}
	}
	q := sa.Question{Phase: "probe", Op: "classportinfo"}
	mad.Request(&q.Request, mad.Get, mad.AttrClassPortInfo, 0, r.Settings.Key)
	reply, err := r.client(l).Ask(ctx, q)
	r.noteGRH()
	where := fmt.Sprintf("the SA at LID %d", t.Local.SMLID)
	switch {
	case err != nil:
		return err
	case reply == nil && r.Result.Phases[len(r.Result.Phases)-1].Loads[0].Ops[0].Requests.Busy > 0:
		return exit.Unavailable(fmt.Errorf("%s answers nothing but BUSY, before any load", where))
	case reply == nil && r.Settings.Key != 0:
		return exit.Unavailable(fmt.Errorf("%s is silent: --sm-key may be wrong, or the SM is not master or still sweeping", where))
	case reply == nil:
		return exit.Unavailable(fmt.Errorf("%s is silent: the SM may be down, not master, or still in its first sweep", where))
	case reply.Status() == mad.Unsupported:
		return exit.Unavailable(fmt.Errorf("no SA runs at LID %d: its host answers %v", t.Local.SMLID, reply.Status()))
	}
	return nil
}

// findSM sets the destination of the GRH to the SM's port, or if the SA does not name it, to the SA's well-known GUID.
func (r *runner) findSM(ctx context.Context, l *job.Load) error {
	guid, err := r.client(l).SMGUID(ctx, r.Target.Local.SMLID)
	r.Target.GRH = r.Target.Local.GID(cmp.Or(guid, mad.WellKnownSAGUID))
	return err
}

// client returns a load's client of the SA. Its passes are unmeasured phases of the result.
func (r *runner) client(l *job.Load) *sa.Client {
	return &sa.Client{
		Engine: r.engine, Key: r.Settings.Key, Timeout: l.Timeout, Retries: l.Retries, Window: l.Window,
		Observe: func(name string, work *engine.Load) func(results.Phase) {
			work.Name, name = l.Name, l.Prefix+name
			begun := make(chan struct{})
			close(begun)
			stop := r.UI.Watch([]ui.Gauge{{Name: name, Progress: work.Progress, Tasks: float64(work.Tasks)}}, begun)
			return func(p results.Phase) {
				if stop(); len(p.Loads) > 0 {
					p.Name, p.Loads[0].Kind = name, l.Kind.Name
					r.Report.AddPhase(p)
				}
			}
		},
	}
}
