package workload

import (
	"context"
	"time"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/mad"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/results"
	"ibstress/ring"
)

func init() {
	register(&job.Kind{
		Name: "failover", SA: true, Usage: "do what all hosts do at once after a change of SM",
		Help: "Every port joins a main group, then more groups, then asks for the paths to some peers. After a\n" +
			"failure it waits as IPoIB does: 2 s, doubling to 16 s. The groups are temporary. Each round is a\n" +
			"storm of its own, from empty groups.",
		New: func() job.Job { return new(failover) },
	})
}

// failover is the job and the workload of failover. A task is a port, and its Step counts its operations.
type failover struct {
	groups, paths int
	seed          uint64

	*requests
	fabric
	mgids    []mad.GID
	failures failures
	// tried counts the groups that each port has sent a join for.
	tried []int32
}

const (
	_ = iota // a task begins with the join of the main group
	joinOther
	findPath
)

func (f *failover) Options() []option.Option {
	return []option.Option{
		{Name: "groups", Arg: "N", Default: "2", Usage: "groups that every port joins after the main one", Parse: option.Int(&f.groups, 0, 1000)},
		{Name: "paths", Arg: "N", Default: "4", Usage: "peers that every port then resolves", Parse: option.Int(&f.paths, 0, 1<<20)},
	}
}

func (f *failover) Check(s *settings.Run, l *job.Load) error {
	f.seed = l.Seed
	return s.CheckGroups(1 + f.groups)
}

func (f *failover) Prepare(ctx context.Context, s *job.Session, l *job.Load) error {
	series, err := s.Groups.New(1 + f.groups)
	if err != nil {
		return err
	}
	for n := range int64(1 + f.groups) {
		f.mgids = append(f.mgids, series.MGID(n))
	}
	f.requests = newRequests(s)
	if f.fabric, err = f.resolve(ctx, s, l); err != nil {
		return err
	}
	f.failures, f.tried = make(failures, len(f.mine)), make([]int32, len(f.mine))
	if err := f.fitEveryPort(ctx, l); err != nil {
		return err
	}
	return probeProxies(ctx, s, l, f.guids())
}

// ipoibBackoff is the pause of Linux's IPoIB before it tries a join again.
func ipoibBackoff(retry int) time.Duration { return time.Second << min(retry, 4) }

func (f *failover) Work() job.Work {
	if len(f.mine) == 0 {
		return job.Work{}
	}
	return job.Work{
		SA: &engine.Load{
			Workload: f, Ops: []string{"join-main", "join", "path"}, Tasks: int64(len(f.mine)), AtOnce: true, Backoff: ipoibBackoff,
			PortName: func(id int64) string { return human.GUID(f.mine[id].guid) },
		},
		Amend: func(l *results.Load) {
			if l.Back != nil {
				l.Back.Ports = int64(f.listed)
			}
		},
	}
}

func (f *failover) Start(*engine.Task) bool { return true }

func (f *failover) Fill(t *engine.Task, request *ring.MAD) {
	if t.Op == findPath {
		f.path(request, f.mine[t.ID].guid, t.Scratch)
		return
	}
	f.tried[t.ID] = int32(t.Step + 1)
	f.member(request, &f.create, &f.mgids[t.Step], f.mine[t.ID].guid)
}

func (f *failover) Judge(t *engine.Task, reply []byte) engine.Verdict {
	if t.Op == findPath {
		return judgePath(t, reply, f.mine[t.ID].guid, t.Scratch)
	}
	return judgeMember(t, reply, &f.mgids[t.Step], f.mine[t.ID].guid)
}

func (f *failover) Next(t *engine.Task, end engine.End) bool {
	if f.failures.note(int(t.ID), [...]step{stepJoin, stepJoin, stepPath}[t.Op], t, end) {
		return false
	}
	if t.Step++; t.Step < len(f.mgids) {
		t.Op = joinOther
		return true
	}
	// A port's peers are neighbours from a random place on, so that none comes twice.
	from := draw(f.seed, 0, uint64(f.first)+uint64(t.ID)) % f.others()
	t.Op, t.Scratch = findPath, f.all[f.peer(int(t.ID), from+uint64(t.Step))].guid
	return t.Step < len(f.mgids)+f.paths
}

// Reset empties the groups.
func (f *failover) Reset(ctx context.Context, _ *job.Session, l *job.Load) error {
	_, err := f.empty(ctx, l)
	return err
}

func (f *failover) empty(ctx context.Context, l *job.Load) (int64, error) {
	ports := int64(len(f.tried))
	left, err := f.leaveAll(ctx, l, len(f.tried)*len(f.mgids), func(i int64) (mad.GID, endpoint, bool) {
		return f.mgids[i/ports], endpoint{guid: f.mine[i%ports].guid}, i/ports < int64(f.tried[i%ports])
	})
	if left == 0 {
		clear(f.tried)
	}
	return left, err
}

func (f *failover) Finish(ctx context.Context, s *job.Session, l *job.Load, _ bool) error {
	f.failures.report(s, l, f.guids())
	left, err := f.empty(ctx, l)
	leftBehind(s, left)
	return err
}
