package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/results"
)

// This file has what came of a storm: who was back and when, and why the others were not.

// amend completes the engine's record of the storm.
func (st *storm) amend(l *results.Load) {
	if st.stopWatch != nil {
		st.stopWatch()
	}
	st.latest = st
	st.gaveUp = l.DurationNS >= int64(st.giveUp)
	st.collapsed = l.Collapse() > 0
	st.countBack()
	st.splitTime(l.DurationNS)
	st.describeHosts(l)
	st.expectGroups()
	l.Storm = true
	l.Back = &st.reportedBack
	l.Failover = &st.record
	l.LongestSilenceNS = max(l.LongestSilenceNS, st.outage(l.DurationNS))
	l.Ops = slices.DeleteFunc(l.Ops, func(op results.Op) bool {
		return op.Requests.Sent == 0 && slices.Contains(hostOps[opClassPortInfo:], op.Name)
	})
}

// expectGroups has the run check the trees of the groups that hosts share, unless a later phase may change them.
func (st *storm) expectGroups() {
	stages := st.session.Plan.Stages
	if st.reaches == nil || !slices.Contains(stages[len(stages)-1].Sessions, st.session) {
		return
	}
	members := map[uint16][]uint64{}
	for n := range st.interfaces {
		in := &st.interfaces[n]
		for _, join := range st.needs[in.requests.first:][:st.joins()] {
			if in.complete && st.needsTree(in, &join) {
				members[join.mlid] = append(members[join.mlid], st.mine[in.host].guid)
			}
		}
	}
	for mlid, guids := range members {
		st.session.ExpectGroup(mlid, guids)
	}
}

func (st *storm) describeHosts(l *results.Load) {
	notes := &st.record.Notes
	if len(st.notes) == 0 && l.Plan != nil && l.Plan.BehindNS > int64(pathGap) && !st.heldBack.Load() {
		*notes = append(*notes, "ibstress fell up to "+human.Duration(l.Plan.BehindNS)+
			" behind their timing, so real hosts would press harder; with CPUs to spare, try more --workers")
	}
	if n := st.partedPeers.Load(); n > 0 {
		*notes = append(*notes, "they are back without "+human.Plural(n, "path")+" that the new P_Key tables forbid, "+
			"as when SELF=full moves with the master")
	}
	notAsked, onlyMoved := 0, 0
	for i := range st.hosts {
		if h := &st.hosts[i]; st.record.OpenNS > 0 && h.active && !h.reregistered {
			notAsked++
			if h.movedSM {
				onlyMoved++
			}
		}
	}
	if notAsked > 0 {
		*notes = append(*notes, "the new master did not ask "+human.Plural(notAsked, "host")+" to register again")
	}
	if onlyMoved > 0 {
		*notes = append(*notes, "only the event SM_CHANGE told "+human.Plural(onlyMoved, "host")+" of its LID; "+
			"mlx4 and mlx5 do not raise that, so check that yours find the new SM")
	}
}

// outage returns for how long there was no SA. Hosts ask nothing until
// the new master has reached them, so their requests do not show all of it.
func (st *storm) outage(duration int64) int64 {
	if st.record.DownNS == 0 {
		return 0
	}
	return cmp.Or(st.record.OpenNS, duration) - st.record.DownNS
}

// backOf returns when a host was back: when all of its interfaces were.
func (st *storm) backOf(i int) backTime {
	back := backTime{complete: true}
	for _, in := range st.interfaces[st.hosts[i].interfaces.first:st.hosts[i].interfaces.limit] {
		back.at = max(back.at, in.at)
		back.complete = back.complete && in.complete
		back.failed = back.failed || in.failed
		back.retried = back.retried || in.retried
	}
	return back
}

func (st *storm) countBack() {
	times := make(backTimes, len(st.hosts))
	for i := range times {
		times[i] = st.backOf(i)
	}
	st.reportedBack = *times.result(st.guids())
	st.reportedBack.Ports = int64(st.listed) // those that the SM does not know are not back either
}

// reportPartitions adds each partition's part of the storm to the result.
func (st *storm) reportPartitions() {
	if !st.ipoib {
		return
	}
	times := make([]backTimes, len(st.partitions))
	for _, in := range st.interfaces {
		times[in.partition] = append(times[in.partition], in.backTime)
	}
	for k := range st.partitions {
		p := &st.partitions[k]
		pkey := fmt.Sprintf("0x%04x", p.pkey&^fullMembership)
		st.keepWorst(results.Partition{PKey: pkey, Ports: len(p.mine), Back: times[k].result(p.guids())})
	}
}

// keepWorst puts a partition into the result, unless an earlier storm had fewer of its ports back, or had them later.
func (st *storm) keepWorst(p results.Partition) {
	all := &st.session.Run.Result.Partitions
	i := slices.IndexFunc(*all, func(other results.Partition) bool { return other.PKey == p.PKey })
	if i < 0 {
		*all = append(*all, p)
		return
	}
	now, before := p.Back.Time, (*all)[i].Back.Time
	if now.Count < before.Count || now.Count == before.Count && now.Max > before.Max {
		(*all)[i] = p
	}
}

// splitTime says where the last port's time went. A storm that was cut short lasted to its end.
func (st *storm) splitTime(duration int64) {
	last := slices.MaxFunc(st.interfaces, func(a, b ipoibInterface) int { return cmp.Compare(a.at, b.at) })
	end := last.at
	if st.gaveUp || end == 0 && !last.complete {
		end = duration
	}
	r, left := &st.record, end
	take := func(ns int64) int64 {
		ns = min(max(ns, 0), left)
		left -= ns
		return ns
	}
	if st.action().ReplacesSM() {
		r.TakeoverNS = take(cmp.Or(r.MasterNS, end))
		r.RoutingNS = take(cmp.Or(r.OpenNS, end) - r.TakeoverNS)
	}
	h := &st.hosts[last.host]
	r.PortNS = take(max(h.flushedAt, st.peersFlushedAt(&last), last.lostAt) - (end - left))
	switch {
	case h.movedSM && !h.reregistered: // it only had to ask the new SM, and paused first
		r.AsleepNS = take(int64(classPause))
	case last.complete:
		r.TablesNS = take(last.at - max(last.answeredAt, last.lostAt))
	}
	if last.last >= 0 {
		r.AsleepNS += take(st.asleep(last.last))
	}
	r.QueueNS = left
}

// peersFlushedAt returns when the last of an interface's peers in this rank had its latest event. Until then it may have had no path.
func (st *storm) peersFlushedAt(in *ipoibInterface) (at int64) {
	for _, path := range st.needs[in.firstPath:in.requests.limit] {
		if peer := int(path.target) - st.first; peer >= 0 && peer < len(st.hosts) {
			at = max(at, st.hosts[peer].flushedAt)
		}
	}
	return at
}

// errBacklog ends the checks after a storm that was given up: the SA may have minutes of work left.
var errBacklog = errors.New("the SA is still working off the storm")

// conclude names the ports that are not back, and verifies the others if the storm ran to its end.
func (st *storm) conclude(ctx context.Context, whole bool) (err error) {
	st.latest = nil
	lost := make([]bool, len(st.hosts))
	for i := range st.hosts {
		st.departures[st.first+i].gone.Store(whole && !st.hosts[i].active && !st.gaveUp)
	}
	if whole {
		err = st.examine(ctx, lost)
	}
	st.departures.report(st.session, &st.roster, st.failures)
	st.reportPorts(lost, whole)
	st.countBack()
	st.reportPartitions()
	clear(st.failures)
	return err
}

// examine marks the hosts that have had all their answers and lack a membership,
// and finds those that have left the fabric.
func (st *storm) examine(ctx context.Context, lost []bool) error {
	if st.gaveUp {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, hostTimeout, errBacklog)
		defer cancel()
	}
	someBack := st.reportedBack.Time.Count > 0
	var err error
	if slices.ContainsFunc(st.interfaces, st.canVerify) {
		err = st.verify(ctx, lost)
	}
	for i := range st.hosts {
		back := st.backOf(i)
		if someBack && (lost[i] || !back.isBack() && !st.collapsed) { // else no one port is the cause
			st.departures[st.first+i].suspect.Store(true)
		}
	}
	if err == nil {
		err = st.departures.check(ctx, st.requests, &st.roster)
	}
	if !errors.Is(err, errBacklog) {
		return err
	}
	if someBack {
		st.session.Find(results.FindingUnverified, 1, "the ports that came back are not all verified: "+errBacklog.Error())
	}
	return nil
}

// canVerify reports whether an interface takes itself for a member, and can reach the SA.
func (st *storm) canVerify(in ipoibInterface) bool {
	return in.complete || in.hasAllAnswers() && st.obstacle(&in) >= noTree
}

// verify has the hosts ask the SA for each of their memberships, and marks those that lack one.
func (st *storm) verify(ctx context.Context, lost []bool) error {
	wanted := make([]bool, len(st.interfaces))
	for n, in := range st.interfaces {
		wanted[n] = st.canVerify(in)
	}
	missing := make([]bool, st.memberships())
	err := st.lookUp(ctx, "verify", func(join *request) bool { return wanted[join.in] }, func(t *engine.Task, end engine.End) {
		missing[t.ID] = end == engine.Expected
		st.failures.note(int(st.interfaces[st.nthJoin(t.ID).in].host), stepCheck, t, end)
	})
	for id := range missing {
		if in := &st.interfaces[st.nthJoin(int64(id)).in]; missing[id] {
			in.failed = true
			lost[in.host] = true
		}
	}
	return err
}

const causeNotAsked = "no member at the end: the new master neither had the membership " +
	"nor asked the host to register again; check sa_db_file"

var obstacleCauses = [...]string{
	portDown: "its port was not active at the end",
	keyGone:  "its partition was no longer in its P_Key table at the end",
	noSA:     "no SA was open at the end",
	oldSM:    "never told of the new SM: it still sends to the LID of the old one",
	noTree:   "the SA has its memberships, but the switches do not carry its groups",
	noRoute:  "the SA gave it its paths, but the switches have no route to a peer",
}

// reportPorts names each port that has failed with its cause, and no longer counts it as back.
func (st *storm) reportPorts(lost []bool, whole bool) {
	causeLost, causeLate := causeOutside+lostBecause(st.session), st.causeLate()
	unreached := 0
	for i, port := range st.mine {
		h := &st.hosts[i]
		interfaces := st.interfaces[h.interfaces.first:h.interfaces.limit]
		behind := slices.IndexFunc(interfaces, func(in ipoibInterface) bool { return !in.complete })
		var cause string
		switch failure, failed := st.failures.at(i); {
		case failed:
			cause = failure.String()
		case lost[i] && st.record.OpenNS > 0 && !h.reregistered:
			cause = causeNotAsked
		case lost[i]:
			cause = causeLost
		case behind < 0, st.departures.excuses(st.first + i):
			continue
		case !whole:
			unreached++
			continue
		case st.gaveUp && h.active && (!interfaces[behind].hasAllAnswers() || !h.driver.sa.open):
			cause = causeLate
		default:
			cause = cmp.Or(obstacleCauses[st.obstacle(&interfaces[behind])], causeLate)
		}
		st.session.FailPort(port.guid, cause)
		if behind < 0 && !lost[i] {
			interfaces[0].failed = true
		}
	}
	st.session.Unreached(unreached)
}

// causeLate is the failure of the ports that were still trying at --give-up.
func (st *storm) causeLate() string {
	why := "the SA had not answered in time"
	switch newSM := st.action().ReplacesSM(); {
	case st.hang != "":
		why = st.hang
	case newSM && st.record.MasterNS == 0:
		why = "no SM had taken over"
	case newSM && st.record.OpenNS == 0:
		why = "the new master had not opened its SA"
	case st.saOpen.Load() == never:
		why = "no SA was open"
	case st.collapsed:
		why = "collapse: the SA kept answering, but too late for the hosts"
	}
	return fmt.Sprintf("not back by --give-up, at %v: %s", st.giveUp, why)
}
