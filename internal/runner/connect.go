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
	if r.conns, err = r.Target.Connect(max(r.plan.Workers, 1)); err != nil {
		return exit.Unavailable(err)
	}
	c := engine.Config{
		Responder: mad.SA{Local: r.Target.Local.GID(r.Target.Local.GUID), Key: r.plan.SMKey},
		CPUs:      r.plan.CPUs, Patience: r.plan.MaxSilence, Persist: r.plan.Force && r.plan.MaxSilence == 0,
		Excused: r.fabric.excused.Load,
	}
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
func (r *runner) greet(ctx context.Context, first *job.Session) error {
	t, zero := r.Target, mad.GID{}
	if err := r.connect(); err != nil {
		return err
	}
	if t.Crowded {
		r.Warn(fmt.Sprintf("another run is using this ibsim, and leaves this one %d requests in flight", r.engine.Room()))
	}
	switch wanted := r.plan.GRH || r.plan.SMGID != zero; {
	case wanted && !t.CarriesGRH:
		r.Warn("ibsim carries no GRH, so -G and --sm-gid have no effect here")
	case wanted && t.GRH == zero:
		if err := errors.Join(r.findSM(ctx, first), r.connect()); err != nil {
			return err
		}
	}
	q := sa.Question{Phase: "probe", Op: "classportinfo"}
	mad.Request(&q.Request, mad.Get, mad.AttrClassPortInfo, 0, r.plan.SMKey)
	reply, err := r.ownClient(first).Ask(ctx, q)
	r.noteGRH()
	var why string
	switch probe := r.Result.Phases; {
	case err != nil:
		return err
	case reply == nil && probe[len(probe)-1].Loads[0].Ops[0].Requests.Busy > 0:
		why = "the SA at LID %d answers nothing but BUSY, before any load"
	case reply == nil && r.plan.SMKey != 0:
		why = "the SA at LID %d is silent: --sm-key may be wrong, or the SM is not master or still sweeping"
	case reply == nil:
		why = "the SA at LID %d is silent: the SM may be down, not master, or still in its first sweep"
	case reply.Status() == mad.Unsupported:
		why = "no SA runs at LID %d: its host answers " + reply.Status().String()
	default:
		return nil
	}
	return exit.Unavailable(fmt.Errorf(why, t.Local.SMLID))
}

// findSM sets the destination of the GRH to the SM's port, or if the SA does not name it, to the SA's well-known GUID.
func (r *runner) findSM(ctx context.Context, first *job.Session) error {
	guid, err := r.ownClient(first).SMGUID(ctx, r.Target.Local.SMLID)
	r.Target.GRH = r.Target.Local.GID(cmp.Or(guid, mad.WellKnownSAGUID))
	return err
}

// clientOf returns a load's client of the SA.
func (r *runner) clientOf(s *job.Session) *sa.Client {
	var prefix string
	if len(r.plan.Sessions()) > 1 {
		prefix = s.Pace.Name + "-"
	}
	client := r.newClient(s, s.Pace.Name, prefix)
	client.Window = s.Pace.Window
	return client
}

// ownClient returns a client for the run's own questions, with a load's patience.
func (r *runner) ownClient(s *job.Session) *sa.Client { return r.newClient(s, "sa", "") }

// newClient returns a client whose passes are unmeasured phases of the result, with a prefix to their names.
func (r *runner) newClient(s *job.Session, load, prefix string) *sa.Client {
	observe := func(phase string, work *engine.Load) func(results.Phase) {
		work.Name = load
		begun := make(chan struct{})
		close(begun)
		stop := r.UI.Watch([]ui.Gauge{{Name: prefix + phase, Progress: work.Progress, Tasks: float64(work.Tasks)}}, begun)
		return func(p results.Phase) {
			stop()
			if len(p.Loads) > 0 {
				p.Name = prefix + phase
				p.Loads[0].Kind = s.Kind.Name
				r.AddPhase(p)
			}
		}
	}
	return &sa.Client{Engine: r.engine, Key: r.plan.SMKey, Timeout: s.Timeout(), Retries: s.Retries(), Observe: observe}
}
