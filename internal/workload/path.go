package workload

import (
	"context"
	"time"

	"ibstress/engine"
	"ibstress/internal/job"
	"ibstress/internal/mad"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/results"
	"ibstress/ring"
)

func init() {
	register(&job.Kind{
		Name: "path", SA: true, Usage: "ask for paths between ports, as the start of a job does",
		Help: "A round is every ordered pair (all-to-all), every port to the first (incast), or every port to a\n" +
			"random other. Without --rounds or --duration it runs one round, for 10 s at most.",
		New: func() job.Job { return new(paths) },
	})
}

// sampleLength ends a read-only load that has been given no length: on a large fabric one round takes hours.
const sampleLength = 10 * time.Second

// paths is the job and the workload of path. A task is a pair, worked out from its ID.
type paths struct {
	pattern, by string
	seed        uint64
	byLID       bool
	// to returns the destination of port i of mine in a task.
	to func(t *engine.Task, i int) *endpoint

	*requests
	fabric
	failures failures
}

func (p *paths) Options() []option.Option {
	return []option.Option{
		{Name: "pattern", Arg: "NAME", Default: "all-to-all", Usage: "all-to-all, incast or random", Parse: option.OneOf(&p.pattern, "all-to-all", "incast", "random")},
		{Name: "by", Arg: "ADDRESS", Default: "gid", Usage: "name the ports by gid or by lid", Parse: option.OneOf(&p.by, "gid", "lid")},
	}
}

func (p *paths) Check(_ *settings.Run, l *job.Load) error {
	p.seed, p.byLID = l.Seed, p.by == "lid"
	switch p.pattern {
	case "incast":
		p.to = func(*engine.Task, int) *endpoint { return &p.all[0] }
	case "random":
		p.to = func(t *engine.Task, i int) *endpoint {
			return p.peer(i, draw(p.seed, uint64(t.Round), uint64(p.first+i)))
		}
	default: // every port asks for its next neighbour, then for the one after, and so on
		p.to = func(t *engine.Task, i int) *endpoint { return p.peer(i, uint64(t.ID)/uint64(len(p.mine))) }
	}
	return nil
}

func (p *paths) Prepare(ctx context.Context, s *job.Session, l *job.Load) (err error) {
	p.requests = newRequests(s)
	if p.fabric, err = p.resolve(ctx, s, l); err == nil && p.byLID {
		err = p.needLIDs()
	}
	p.failures = make(failures, len(p.mine))
	return err
}

func (p *paths) Work() job.Work {
	tasks := int64(len(p.mine))
	if tasks == 0 {
		return job.Work{}
	}
	if p.pattern == "all-to-all" {
		tasks *= int64(p.others())
	}
	return job.Work{
		SA: &engine.Load{Workload: p, Ops: []string{"path"}, Tasks: tasks}, Rounds: 1, Duration: sampleLength,
		Amend: func(l *results.Load) { l.AllToAll = int64(len(p.all)) * int64(len(p.all)-1) },
	}
}

// Start leaves the source's index in Step, and the destination's address in Scratch.
func (p *paths) Start(t *engine.Task) bool {
	t.Step = int(t.ID % int64(len(p.mine)))
	to := p.to(t, t.Step)
	if t.Scratch = to.guid; p.byLID {
		t.Scratch = uint64(to.lid)
	}
	return true
}

func (p *paths) Fill(t *engine.Task, request *ring.MAD) {
	if p.byLID {
		*request = p.pathByLID
		mad.PutPathLIDs(request[mad.HeaderSize:], p.mine[t.Step].lid, uint16(t.Scratch))
	} else {
		p.path(request, p.mine[t.Step].guid, t.Scratch)
	}
}

func (p *paths) Judge(t *engine.Task, reply []byte) engine.Verdict {
	from := &p.mine[t.Step]
	if !p.byLID || t.Status != 0 || !mad.Holds(reply, mad.PathSize) {
		return judgePath(t, reply, from.guid, t.Scratch)
	}
	if slid, dlid := mad.PathLIDsOf(reply[mad.HeaderSize:]); slid != from.lid || dlid != uint16(t.Scratch) {
		return engine.VerdictWrong
	}
	return engine.VerdictSucceeded
}

func (p *paths) Next(t *engine.Task, end engine.End) bool {
	p.failures.note(t.Step, stepPath, t, end)
	return false
}

func (p *paths) Finish(_ context.Context, s *job.Session, _ *job.Load, _ bool) error {
	p.failures.report(s, p.guids())
	s.Report.Unreached(p.failures.unreached())
	return nil
}
