package job

import (
	"context"
	"errors"
	"fmt"

	"ibstress/engine"
	"ibstress/internal/mad"
	"ibstress/internal/target"
)

// OpenTarget opens the target of settings that Plan.Check has passed.
func (s *Settings) OpenTarget(ctx context.Context, ui *UI) (*target.Target, error) {
	c := s.Target
	c.Lab.Progress = func(stage string) { ui.Note("lab: " + stage) }
	t, err := target.Open(ctx, c)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return t, Unavailable(err)
}

// connect gives the session an engine, in place of the one that it may have.
func (s *Session) connect() (err error) {
	if err := s.disconnect(); err != nil {
		return err
	}
	if s.conns, err = s.Target.Connect(max(s.Settings.Workers, 1)); err != nil {
		return Unavailable(err)
	}
	c := engine.Config{
		Responder: mad.SA{Local: s.Target.Local.GID(s.Target.Local.GUID), Key: s.Settings.Key},
		CPUs:      s.Settings.CPUs, Persist: s.Settings.Target.Force,
	}
	for _, conn := range s.conns {
		c.Transports = append(c.Transports, conn)
	}
	s.engine = engine.New(c)
	return nil
}

func (s *Session) disconnect() error {
	conns := s.conns
	s.conns = nil
	return target.CloseAll(conns)
}

// greet connects, addresses the SA as the user has asked, and makes sure that it answers.
func (s *Session) greet(ctx context.Context, first *Load) error {
	l := &Load{Name: "sa", Kind: first.Kind, Timeout: first.Timeout, Retries: first.Retries}
	t, zero := s.Target, mad.GID{}
	if err := s.connect(); err != nil {
		return err
	}
	if t.Crowded {
		s.Warn(fmt.Sprintf("another run is using this ibsim, and leaves this one %d requests in flight", s.engine.Room()))
	}
	switch wanted := s.Settings.GRH || s.Settings.Target.SMGID != zero; {
	case wanted && !t.CarriesGRH:
		s.Warn("ibsim carries no GRH, so -G and --sm-gid have no effect here")
	case wanted && t.GRH == zero:
		if err := errors.Join(s.findSM(ctx, l), s.connect()); err != nil {
			return err
		}
	}
	if t.GRH != zero {
		s.Find("grh", 1, fmt.Sprintf("requests carry a GRH to %v", t.GRH))
	}
	q := Question{Phase: "probe", Op: "classportinfo"}
	mad.Request(&q.Request, mad.Get, mad.AttrClassPortInfo, 0, s.Settings.Key)
	reply, err := s.Ask(ctx, l, q)
	where := fmt.Sprintf("the SA at LID %d", t.Local.SMLID)
	switch {
	case err != nil:
		return err
	case reply == nil && s.Result.Phases[len(s.Result.Phases)-1].Loads[0].Ops[0].Requests.Busy > 0:
		return Unavailable(fmt.Errorf("%s answers nothing but BUSY, before any load", where))
	case reply == nil && s.Settings.Key != 0:
		return Unavailable(fmt.Errorf("%s is silent: --sm-key may be wrong, or the SM is not master or still sweeping", where))
	case reply == nil:
		return Unavailable(fmt.Errorf("%s is silent: the SM may be down, not master, or still in its first sweep", where))
	case reply.Status() == mad.Unsupported:
		return Unavailable(fmt.Errorf("no SA runs at LID %d: its host answers %v", t.Local.SMLID, reply.Status()))
	}
	return nil
}

// findSM sets the destination of the GRH to the SM's port, or if the SA does not
// name it, to the SA's well-known GUID. It asks without a GRH first, and then
// at that GUID, since some ports send nothing without one.
func (s *Session) findSM(ctx context.Context, l *Load) error {
	guid, err := s.SMGUID(ctx, l)
	s.Target.GRH = s.Target.Local.GID(mad.WellKnownSAGUID)
	if guid == 0 && ctx.Err() == nil {
		if err = s.connect(); err == nil {
			guid, err = s.SMGUID(ctx, l)
		}
	}
	if guid != 0 {
		s.Target.GRH = s.Target.Local.GID(guid)
	}
	return err
}

// SMGUID asks for the GUID of the SM's port. It is 0 if the SA does not tell.
func (s *Session) SMGUID(ctx context.Context, l *Load) (uint64, error) {
	q := Question{Phase: "find-sm", Op: "node", Size: mad.NodeSize}
	mad.PutLID(mad.Request(&q.Request, mad.Get, mad.AttrNode, mad.ByLID, s.Settings.Key).Data(), s.Target.Local.SMLID)
	reply, err := s.Ask(ctx, l, q)
	if reply == nil || reply.Status() != mad.OK {
		return 0, err
	}
	return mad.ParseNode(reply.Data()).PortGUID, err
}

// Engine returns the session's engine, for a job that runs phases of its own. They stay out of the result.
func (s *Session) Engine() *engine.Engine { return s.engine }
