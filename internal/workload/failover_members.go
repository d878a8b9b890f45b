package workload

import (
	"context"

	"ibstress/engine"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/ring"
)

// This file has the hosts' memberships outside a storm: set-up, verification and clean-up.

// joins counts an interface's groups.
func (f *failover) joins() int {
	if f.solicited {
		return 2 + f.groups
	}
	return 1 + f.groups
}

// sendOnlyJoins counts those that an interface makes when its carrier returns: one, if it has IPv6.
func (f *failover) sendOnlyJoins() int {
	if f.solicited && f.ownLIDs {
		return 1
	}
	return 0
}

// isOwnGroup reports whether group n of an interface is its solicited-node group, or stands in for that.
func (f *failover) isOwnGroup(n int) bool { return n > f.groups }

// groupOf returns that of a join. The real ones are broadcast, all-nodes, all-hosts and more of IPv4's.
func (f *failover) groupOf(join *request) mad.GID {
	pkey, n := f.partitionOf(join).pkey, int(join.target)
	switch i := int(f.interfaces[join.in].host); {
	case join.op == opJoinSendOnly:
		return mad.MLDRouters(pkey)
	case !f.ipoib && f.isOwnGroup(n):
		return f.series.MGID(int64(n + f.first + i))
	case !f.ipoib:
		return f.series.MGID(int64(n))
	case f.isOwnGroup(n):
		return mad.SolicitedNode(pkey, f.mine[i].guid)
	case n == 0:
		return mad.BroadcastOf(pkey)
	case n == 1 && f.groups > 1:
		return mad.AllNodes(pkey)
	case n <= 2:
		return mad.IPv4Group(pkey, 1)
	}
	return mad.IPv4Group(pkey, 0x0fff_0000|uint32(n)) // 239.255.0.0/16
}

// senderOf returns the port of a request, with a LID only if it asks for itself.
func (f *failover) senderOf(r *request) endpoint {
	i := f.interfaces[r.in].host
	if f.ownLIDs {
		return endpoint{guid: f.mine[i].guid, lid: f.hosts[i].lid}
	}
	return endpoint{guid: f.mine[i].guid}
}

func (f *failover) fillJoin(request *ring.MAD, join *request) {
	p, mgid := f.partitionOf(join), f.groupOf(join)
	p.member(request, p.templateOf(join), &mgid, f.senderOf(join).guid)
	setJoinState(request, join.joinState())
}

func (p *partition) templateOf(join *request) *ring.MAD {
	if join.op == opJoinMain {
		return &p.joinMain
	}
	return &p.create
}

func (f *failover) fillLeave(request *ring.MAD, join *request) {
	mgid := f.groupOf(join)
	f.member(request, &f.leave, &mgid, f.senderOf(join).guid)
	setJoinState(request, join.joinState())
}

func (r *request) joinState() uint8 {
	if r.op == opJoinSendOnly {
		return mad.SendOnlyFullMember
	}
	return mad.FullMember
}

func (f *failover) judgeJoin(t *engine.Task, reply []byte, join *request) engine.Verdict {
	p, mgid := f.partitionOf(join), f.groupOf(join)
	verdict := p.judgeJoin(t, reply, p.templateOf(join), &mgid, f.senderOf(join).guid, nil)
	if verdict == engine.VerdictSucceeded {
		join.mlid = mad.MemberMLIDOf(mad.Message(reply).Data())
	}
	return verdict
}

// memberships counts those of all interfaces, and nthJoin returns one's request. All broadcast joins come first.
// The send-only joins follow the last membership.
func (f *failover) memberships() int { return len(f.interfaces) * f.joins() }

func (f *failover) nthJoin(id int64) *request {
	in := &f.interfaces[int(id)%len(f.interfaces)]
	return &f.needs[int(in.requests.first)+int(id)/len(f.interfaces)]
}

// becomeMembers has every host join its groups, and marks each join that succeeds.
func (f *failover) becomeMembers(ctx context.Context) error {
	_, err := f.session.Pass(ctx, "setup", each(f.memberships(), []string{"join"}, &sa.Steps{
		OnFill: func(t *engine.Task, request *ring.MAD) {
			join := f.nthJoin(t.ID)
			join.joined = true
			t.SourceLID = f.senderOf(join).lid
			f.fillJoin(request, join)
		},
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict { return f.judgeJoin(t, reply, f.nthJoin(t.ID)) },
		OnNext: func(t *engine.Task, end engine.End) bool {
			f.nthJoin(t.ID).member = !end.Failed()
			return false
		},
	}))
	return err
}

// restore makes the memberships that were there before the run, as a proxy: any port may then change them.
func (f *failover) restore(ctx context.Context) error {
	_, err := f.session.Pass(ctx, "restore", each(f.memberships(), []string{"join"}, &sa.Steps{
		OnStart: func(t *engine.Task) bool { return f.before[t.ID] },
		OnFill:  func(t *engine.Task, request *ring.MAD) { f.fillJoin(request, f.nthJoin(t.ID)) },
	}))
	return err
}

// lookUp has the hosts ask the SA for some of their memberships, and tells of each how that ended.
func (f *failover) lookUp(
	ctx context.Context, phase string, wanted func(*request) bool, ended func(t *engine.Task, end engine.End),
) error {
	_, err := f.session.Pass(ctx, phase, each(f.memberships(), []string{"get"}, &sa.Steps{
		OnStart: func(t *engine.Task) bool { return wanted(f.nthJoin(t.ID)) },
		OnFill: func(t *engine.Task, request *ring.MAD) {
			join := f.nthJoin(t.ID)
			mgid, sender := f.groupOf(join), f.senderOf(join)
			t.SourceLID = sender.lid
			f.member(request, &f.check, &mgid, sender.guid)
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
	err := f.lookUp(ctx, "find-members", func(*request) bool { return true }, func(t *engine.Task, end engine.End) {
		f.before[t.ID] = end == engine.Succeeded
		f.nthJoin(t.ID).joined = f.before[t.ID]
	})
	if err == nil {
		_, err = f.empty(ctx)
	}
	return err
}

// empty takes the ports out of their groups, and returns how many memberships may remain.
func (f *failover) empty(ctx context.Context) (int64, error) {
	at := func(id int64) (mad.GID, endpoint, bool) {
		join := f.nthJoin(id)
		gone := f.departures[f.first+int(f.interfaces[join.in].host)].gone.Load()
		return f.groupOf(join), f.senderOf(join), join.joined && !gone
	}
	left, err := f.leaveAll(ctx, f.memberships(), at)
	if err == nil {
		senders := *f.requests
		setJoinState(&senders.leave, mad.SendOnlyFullMember)
		var sendersLeft int64
		sendersLeft, err = senders.leaveAll(ctx, len(f.interfaces)*f.sendOnlyJoins(),
			func(id int64) (mad.GID, endpoint, bool) { return at(int64(f.memberships()) + id) })
		left += sendersLeft
	}
	for n := range f.needs {
		f.needs[n].joined = f.needs[n].joined && left > 0
	}
	return left, err
}
