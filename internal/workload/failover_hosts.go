package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/fabric"
	"ibstress/internal/human"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/ring"
)

// This file works out the hosts of a failover: their partitions, interfaces and peers.

// partition is one that has IPoIB, or stands in for one.
type partition struct {
	pkey uint16
	// requests has the templates of its paths and of its joins, but for the first.
	*requests
	joinMain ring.MAD
	// pathAgain is for a path that the host has had: Linux sends the SA's last answer back, whose NumbPath is 0.
	pathAgain ring.MAD
	// roster has its members. Their index is their place among all of the load's ports.
	roster
}

const fullMembership = 0x8000

// membershipIn looks a partition up in a port's P_Key table.
func membershipIn(table []uint16, pkey uint16) (full, member bool) {
	full = slices.Contains(table, pkey|fullMembership)
	return full, full || slices.Contains(table, pkey&^fullMembership)
}

// ipoibPartition returns the partition of a broadcast group, with Linux's requests.
func (f *failover) ipoibPartition(pkey uint16, broadcast mad.Member) partition {
	s := f.session
	p := partition{pkey: pkey, requests: newRequests(s)}
	broadcast.PKey = pkey
	p.setGroup(broadcast)
	mad.Message(p.create[:]).SetMask(mad.IPoIBJoinMask)
	join := mad.Member{PKey: pkey, JoinState: mad.FullMember}
	join.Put(s.Request(&p.joinMain, mad.Set, mad.AttrMCMember, mad.BroadcastJoinMask))
	path := mad.Path{PKey: pkey, NumbPath: 1, TClass: broadcast.TClass}
	path.Put(s.Request(&p.pathByGID, mad.Get, mad.AttrPath, mad.IPoIBPathMask))
	path.NumbPath = 0
	path.Reversible = true
	path.Put(s.Request(&p.pathAgain, mad.Get, mad.AttrPath, mad.IPoIBPathMask))
	return p
}

// findProxied makes hosts of the ports that the SA knows in the run's partition, with the local port as their proxy.
func (f *failover) findProxied(ctx context.Context) (err error) {
	s := f.session
	if f.roster, err = f.resolve(ctx); err == nil && f.paths > 0 {
		err = f.explainLimited(s)
	}
	if err != nil {
		return err
	}
	var group mad.Member
	if f.ipoib {
		if group, err = broadcast(ctx, s, s.PKey()); err != nil || group.MGID == (mad.GID{}) {
			return err
		}
	}
	p := f.ipoibPartition(s.PKey(), group)
	if !f.ipoib {
		p.setGroup(f.group)
		err = p.fitEveryPort(ctx)
		p.joinMain = p.create // nobody has made this one beforehand
	}
	all := slices.Clone(f.all)
	for i := range all {
		all[i].index = int32(i)
	}
	p.roster = newRoster(all, f.first, f.first+len(f.mine))
	f.partitions = []partition{p}
	return err
}

// findOnFabric makes hosts of the ports as the fabric has them, in each of their partitions that has IPoIB.
func (f *failover) findOnFabric(ctx context.Context) error {
	s := f.session
	listed, err := s.Ports(ctx)
	if err != nil {
		return err
	}
	states := map[uint64]fabric.PortState{}
	stop, err := s.Run.Target.Fabric.Watch(func(e fabric.Event) {
		if e.Kind == fabric.Snapshot && e.Port.Active {
			states[e.GUID] = e.Port
		}
	})
	if err != nil {
		return exit.Unavailable(err)
	}
	stop()
	if err := f.findPartitions(ctx, listed.All, states); err != nil {
		return err
	}
	found := make([]endpoint, len(listed.All))
	leftOut := 0
	for i, guid := range listed.All {
		state, known := states[guid]
		full, _ := membershipIn(state.PKeys, mad.DefaultPKey)
		mine := i >= listed.First && i < listed.First+len(listed.Mine)
		switch {
		case slices.ContainsFunc(f.partitions, func(p partition) bool { return p.has(state) }):
			found[i] = endpoint{guid: guid, index: int32(i), lid: state.LID, limited: !full}
		case !mine:
		case !known:
			s.FailPort(guid, "unknown to the SM: the fabric has no such port, or it is not active")
		case s.Plan.List != nil || len(f.partitions) == 0:
			s.FailPort(guid, f.causeNoIPoIB())
		default:
			leftOut++
		}
	}
	f.roster = newRoster(found, listed.First, listed.First+len(listed.Mine))
	f.listed -= leftOut
	s.UsePorts(f.listed)
	if leftOut > 0 && s.Plan.PKey == 0 {
		s.Warn("left out, as they are in no partition with an IPoIB broadcast group: " + human.Plural(leftOut, "port"))
	}
	for i := range f.partitions {
		f.partitions[i].findMembers(&f.roster, states)
	}
	return nil
}

func (f *failover) causeNoIPoIB() string {
	where := "its partitions have no"
	if pkey := f.session.Plan.PKey; pkey != 0 {
		where = fmt.Sprintf("it is outside partition 0x%04x, or that has no", pkey&^fullMembership)
	}
	return where + " IPoIB broadcast group, so it cannot come back: see the flag ipoib in partitions.conf"
}

func (p *partition) has(port fabric.PortState) bool {
	_, member := membershipIn(port.PKeys, p.pkey)
	return member
}

func (p *partition) findMembers(r *roster, states map[uint64]fabric.PortState) {
	var members []endpoint
	for i, port := range r.all {
		if full, member := membershipIn(states[port.guid].PKeys, p.pkey); member {
			members = append(members, endpoint{guid: port.guid, index: int32(i), limited: !full})
		}
	}
	p.roster = newRoster(members, r.first, r.first+len(r.mine))
}

// findPartitions has a member of each of the ports' partitions ask for its broadcast group.
func (f *failover) findPartitions(ctx context.Context, guids []uint64, states map[uint64]fabric.PortState) error {
	s := f.session
	askers := map[uint16]uint16{}
	for _, guid := range guids {
		for _, pkey := range states[guid].PKeys {
			if pkey |= fullMembership; s.Plan.PKey == 0 || pkey == s.PKey() {
				askers[pkey] = states[guid].LID
			}
		}
	}
	pkeys := slices.Sorted(maps.Keys(askers))
	groups := make([]mad.Member, len(pkeys))
	load, err := s.Pass(ctx, "find-broadcast", each(len(pkeys), []string{"get"}, &sa.Steps{
		OnFill: func(t *engine.Task, request *ring.MAD) {
			t.SourceLID = askers[pkeys[t.ID]]
			want := mad.Member{MGID: mad.BroadcastOf(pkeys[t.ID])}
			want.Put(mad.Request(request, mad.Get, mad.AttrMCMember, mad.MemberMGID, 0).Data()) // the key would list its members
		},
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict {
			verdict := judgeLookUp(t, reply, mad.MemberSize)
			if verdict == engine.VerdictSucceeded {
				groups[t.ID] = mad.ParseMember(mad.Message(reply).Data())
			}
			return verdict
		},
	}))
	if err == nil && succeeded(load) < int64(len(pkeys)) {
		return exit.Unavailable(errors.New("the SA does not say which partitions have an IPoIB broadcast group"))
	}
	for i, group := range slices.Backward(groups) { // the default partition comes first
		if group.MGID != (mad.GID{}) {
			f.partitions = append(f.partitions, f.ipoibPartition(pkeys[i], group))
		}
	}
	return err
}

// peersIn returns how many peers member i of a partition has.
func (f *failover) peersIn(p *partition, i int) int { return int(min(uint64(f.paths), p.peers(i))) }

// countRequests returns how many the hosts can have under way at once.
func (f *failover) countRequests() int {
	n := len(f.mine) // for the ClassPortInfo
	for k := range f.partitions {
		for i := range f.partitions[k].mine {
			n += f.joins() + f.sendOnlyJoins() + f.peersIn(&f.partitions[k], i)
		}
	}
	return n
}

// layOut gives each host its interfaces and their requests.
func (f *failover) layOut() {
	f.hosts = make([]host, len(f.mine))
	f.needs = make([]request, 0, f.countRequests())
	next := make([]int, len(f.partitions)) // the first member that has no interface yet
	for i := range f.hosts {
		h := &f.hosts[i]
		h.interfaces.first = int32(len(f.interfaces))
		h.requests.first = int32(len(f.needs))
		for k := range f.partitions {
			if members := f.partitions[k].mine; next[k] < len(members) && int(members[next[k]].index) == f.first+i {
				f.addInterface(i, k, next[k])
				next[k]++
			}
		}
		f.needs = append(f.needs, request{op: opClassPortInfo, in: h.interfaces.first})
		h.interfaces.limit = int32(len(f.interfaces))
		h.requests.limit = int32(len(f.needs))
		f.mostRequests = max(f.mostRequests, int(h.requests.limit-h.requests.first))
	}
}

// addInterface gives a host an interface in partition k, of which it is member i.
func (f *failover) addInterface(host, k, i int) {
	p, in, first := &f.partitions[k], int32(len(f.interfaces)), int32(len(f.needs))
	f.needs = append(f.needs, request{op: opJoinMain, in: in})
	for group := 1; group < f.joins(); group++ {
		f.needs = append(f.needs, request{op: opJoinOther, in: in, target: int32(group)})
	}
	for range f.sendOnlyJoins() {
		f.needs = append(f.needs, request{op: opJoinSendOnly, in: in})
	}
	firstPath := int32(len(f.needs))
	// Its peers are neighbours from a random one on, so that none comes twice.
	firstPeer := draw(f.session.Seed(), uint64(k), uint64(f.first+host)) % p.others()
	for n := range uint64(f.peersIn(p, i)) {
		f.needs = append(f.needs, request{op: opHostPath, in: in, target: p.all[p.peer(i, firstPeer+n)].index})
	}
	f.interfaces = append(f.interfaces, ipoibInterface{
		host: int32(host), partition: int32(k), requests: span{first, int32(len(f.needs))}, firstPath: firstPath,
	})
}

func (f *failover) partitionOf(r *request) *partition {
	return &f.partitions[f.interfaces[r.in].partition]
}
