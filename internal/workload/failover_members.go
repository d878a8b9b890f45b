package workload

import (
	"context"

	"ibstress/engine"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/ring"
)

// memberships counts those of all ports, and nth returns one's port and group.
func (f *failover) memberships() int { return len(f.tried) * f.joins() }

func (f *failover) nth(id int64) (i, n int) { return int(id) % len(f.mine), int(id) / len(f.mine) }

// join makes every membership, or those that are marked. Those it makes as a proxy, which any port may then change.
func (f *failover) join(ctx context.Context, phase string, marked []bool) error {
	_, err := f.session.Pass(ctx, phase, each(f.memberships(), []string{"join"}, &sa.Steps{
		OnStart: func(t *engine.Task) bool { return marked == nil || marked[t.ID] },
		OnFill: func(t *engine.Task, request *ring.MAD) {
			i, n := f.nth(t.ID)
			f.fillJoin(request, i, n)
			if marked == nil {
				t.SourceLID = f.sender(i).lid
			}
		},
	}))
	return err
}

// lookUp asks the SA for each membership of some ports, and tells of each how that ended.
func (f *failover) lookUp(
	ctx context.Context, phase string, of func(i int) bool, ended func(t *engine.Task, end engine.End),
) error {
	_, err := f.session.Pass(ctx, phase, each(f.memberships(), []string{"get"}, &sa.Steps{
		OnStart: func(t *engine.Task) bool {
			i, _ := f.nth(t.ID)
			return of(i)
		},
		OnFill: func(t *engine.Task, request *ring.MAD) {
			i, n := f.nth(t.ID)
			mgid := f.groupOf(i, n)
			f.member(request, &f.check, &mgid, f.mine[i].guid)
		},
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict { return judgeLookUp(t, reply, mad.MemberSize) },
		OnNext: func(t *engine.Task, end engine.End) bool {
			ended(t, end)
			return false
		},
	}))
	return err
}

// startEmpty notes the memberships that an earlier run has left, and ends them.
func (f *failover) startEmpty(ctx context.Context) error {
	f.before = make([]bool, f.memberships())
	everyPort := func(int) bool { return true }
	err := f.lookUp(ctx, "find-members", everyPort, func(t *engine.Task, end engine.End) {
		f.before[t.ID] = end == engine.Succeeded
	})
	for id, member := range f.before {
		if i, n := f.nth(int64(id)); member {
			f.tried[i] = int32(n + 1)
		}
	}
	if err == nil {
		_, err = f.empty(ctx)
	}
	return err
}

// empty takes the ports out of their groups, and returns how many memberships may remain.
func (f *failover) empty(ctx context.Context) (int64, error) {
	left, err := f.leaveAll(ctx, f.memberships(), func(id int64) (mad.GID, endpoint, bool) {
		i, n := f.nth(id)
		return f.groupOf(i, n), f.sender(i), n < int(f.tried[i]) && !f.departures[f.first+i].gone.Load()
	})
	if left == 0 {
		clear(f.tried)
	}
	return left, err
}
