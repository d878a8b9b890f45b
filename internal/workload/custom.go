package workload

import (
	"context"
	"fmt"

	"ibstress/engine"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/mad"
	"ibstress/ring"
)

// Port is a CA port, as a load of another program sees it.
type Port struct {
	GUID uint64
	GID  [16]byte
	LID  uint16
}

// CustomOp is one request of such a load. The library's Op describes its fields.
type CustomOp struct {
	Name      string
	Method    mad.Method
	Attribute mad.Attribute
	Mask      mad.Mask
	Size      int
	Fill      func(record []byte, port, peer Port)
	Check     func(record []byte, port, peer Port) bool
}

// RegisterCustom adds a kind of load in which each port goes through ops in every round.
func RegisterCustom(name string, ops []CustomOp) error {
	return Register(&job.Kind{Name: name, SA: true, New: func() job.Job { return &custom{ops: ops} }})
}

// custom is the job and the workload of such a load. A task is a port.
type custom struct {
	ops []CustomOp

	fabric
	prefix, key uint64
	failures    failures
}

func (*custom) Options() []option.Option { return nil }

func (c *custom) Check(s *settings.Run, _ *job.Load) error {
	for _, op := range c.ops {
		if s.Guarded() && (op.Method == mad.Set || op.Method == mad.Delete) {
			return fmt.Errorf("%s changes the SA's records, and nothing undoes that; on a real fabric it needs --force", op.Name)
		}
	}
	return nil
}

func (c *custom) Prepare(ctx context.Context, s *job.Session, l *job.Load) (err error) {
	c.prefix, c.key = s.Target.Local.Prefix, s.Settings.Key
	c.fabric, err = newRequests(s).resolve(ctx, s, l)
	c.failures = make(failures, len(c.mine))
	return err
}

func (c *custom) Work() job.Work {
	if len(c.mine) == 0 {
		return job.Work{}
	}
	load := &engine.Load{Workload: c, Tasks: int64(len(c.mine)), Exclusive: len(c.ops) > 1}
	for _, op := range c.ops {
		load.Ops = append(load.Ops, op.Name)
	}
	return job.Work{SA: load}
}

// Start leaves the peer's index into all in Step. A port that has none is its own.
func (c *custom) Start(t *engine.Task) bool {
	if t.Step = c.peer(int(t.ID), uint64(t.Round)); t.Step < 0 {
		t.Step = c.first + int(t.ID)
	}
	return true
}

func (c *custom) port(e *endpoint) Port {
	return Port{GUID: e.guid, GID: mad.MakeGID(c.prefix, e.guid), LID: e.lid}
}

func (c *custom) Fill(t *engine.Task, request *ring.MAD) {
	op := &c.ops[t.Op]
	if record := mad.Request(request, op.Method, op.Attribute, op.Mask, c.key).Data(); op.Fill != nil {
		op.Fill(record, c.port(&c.mine[t.ID]), c.port(&c.all[t.Step]))
	}
}

func (c *custom) Judge(t *engine.Task, reply []byte) engine.Verdict {
	switch op := &c.ops[t.Op]; {
	case t.Status != 0 && op.Method == mad.Delete && t.Unsure: // an earlier attempt may have taken effect
		return engine.VerdictExpected
	case t.Status != 0:
		return engine.VerdictRefused
	case !mad.Holds(reply, 0):
		return engine.VerdictMalformed
	case !mad.Holds(reply, op.Size), op.Check != nil && !op.Check(mad.Message(reply).Data(), c.port(&c.mine[t.ID]), c.port(&c.all[t.Step])):
		return engine.VerdictWrong
	}
	return engine.VerdictSucceeded
}

func (c *custom) Next(t *engine.Task, end engine.End) bool {
	c.failures.note(int(t.ID), stepRequest, t, end)
	t.Op++
	return t.Op < len(c.ops)
}

func (c *custom) Finish(_ context.Context, s *job.Session, l *job.Load, _ bool) error {
	c.failures.report(s, l, c.guids())
	return nil
}
