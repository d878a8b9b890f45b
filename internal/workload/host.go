package workload

import (
	"time"

	"ibstress/engine"
	"ibstress/internal/fabric"
)

// This file has what a host does when something happens to its port, and when it is back.

// host is a port with Linux's IPoIB and SA client on it. During a storm it belongs to one worker.
type host struct {
	// interfaces and requests are spans of the load's.
	interfaces, requests span
	driver               *hostDriver
	// lid is its port's, and smLID the SM's that it has last heard of.
	lid, smLID uint16
	active     bool
	// reregistered says that an SM has asked it to in this storm, and movedSM that it has heard of another SM's LID.
	reregistered, movedSM bool
	// flushedAt is when its latest event made it start again.
	flushedAt int64
	// sending counts its attempts under way. waiting is a queue of the requests that its stack holds back.
	sending int32
	waiting requestQueue
}

// span is the indices from first, and below limit.
type span struct{ first, limit int32 }

// ipoibInterface is a host's interface in one partition.
type ipoibInterface struct {
	host, partition int32
	// requests has its joins, the broadcast group's first, and then its paths.
	requests span
	// pending counts those that have not succeeded.
	pending int32
	// hasKey says that the partition is in its port's table.
	hasKey bool
	// last is the request that ended last, or -1, and answeredAt when that was.
	last       int32
	answeredAt int64
	// lostAt is when it last ceased to be back.
	lostAt int64
	backTime
}

// happen has a host act on an event at its port.
func (st *storm) happen(i int32, e *hostEvent) {
	h := &st.hosts[i]
	switch e.Kind {
	case fabric.Carried, fabric.Dropped:
		st.noteTree(h, e)
		st.review(h, e.at)
		return
	case fabric.Snapshot:
		st.begin(h, e.Port)
		return
	case fabric.Reregister:
		h.reregistered = true
	}
	h.lid = e.Port.LID
	h.active = e.Port.Active
	if h.smLID != e.Port.SMLID { // the SA client reads it again at every event
		h.smLID = e.Port.SMLID
		h.movedSM = true
	}
	keysChanged := st.readKeys(h, e.Port.PKeys)
	switch e.Kind {
	case fabric.Reregister, fabric.LIDChange, fabric.LinkDown, fabric.PortActive:
		st.flush(h, e.at)
	case fabric.PKeyChange:
		if keysChanged {
			st.flush(h, e.at)
		}
	}
	switch e.Kind {
	case fabric.Reregister, fabric.LIDChange, fabric.PortActive, fabric.SMChange:
		st.askClassPortInfo(h, e.at)
	}
	st.resume(h, e.at)
}

// begin gives a host its port as it is before the storm. One that is not active has neither groups nor paths.
func (st *storm) begin(h *host, port fabric.PortState) {
	h.lid = port.LID
	h.smLID = port.SMLID
	h.active = port.Active
	st.readKeys(h, port.PKeys)
	if !h.active {
		st.flush(h, 0)
	}
}

// readKeys notes which of a host's partitions are in its P_Key table, and reports whether that has changed.
func (st *storm) readKeys(h *host, table []uint16) (changed bool) {
	if !st.ownLIDs {
		return false
	}
	for n := h.interfaces.first; n < h.interfaces.limit; n++ {
		in := &st.interfaces[n]
		_, has := membershipIn(table, st.partitions[in.partition].pkey)
		changed = changed || has != in.hasKey
		in.hasKey = has
	}
	return changed
}

// flush has a host forget its groups and paths. An attempt that is under way runs to its end, and counts for nothing.
func (st *storm) flush(h *host, at int64) {
	h.flushedAt = at
	h.waiting = requestQueue{}
	for n := h.requests.first; n < h.requests.limit; n++ {
		r := &st.needs[n]
		if r.op == opClassPortInfo && (h.active || !r.underWay()) {
			if r.state == heldBack {
				st.holdBack(h, n)
			}
			continue
		}
		switch r.state {
		case sending:
			r.stale = true
		case queued, heldBack:
			st.withdraw(r, at)
		case answered:
			st.interfaces[r.in].pending++
			r.state = unsent
		case failedForGood:
			r.state = unsent
		}
	}
	for n := h.interfaces.first; n < h.interfaces.limit; n++ {
		st.setBack(&st.interfaces[n], false, at)
	}
}

// resume starts the requests that a host lacks, as far as Linux would.
func (st *storm) resume(h *host, at int64) {
	for n := h.interfaces.first; n < h.interfaces.limit; n++ {
		if in := &st.interfaces[n]; h.active && in.hasKey {
			st.resumeInterface(in, at)
		}
	}
	st.review(h, at)
}

// resumeInterface starts the broadcast join and the paths at once. The other groups wait for that
// join, and that join for the end of all that the flush has left under way.
func (st *storm) resumeInterface(in *ipoibInterface, at int64) {
	requests := st.needs[in.requests.first:in.requests.limit]
	flushing := false
	for n := range st.joins() {
		flushing = flushing || requests[n].stale
	}
	inBroadcast := requests[0].state == answered
	for n := range requests {
		r := &requests[n]
		blocked := r.op == opJoinMain && flushing || r.op == opJoinOther && !inBroadcast
		if r.state == unsent && !blocked {
			st.launch(in.requests.first+int32(n), at, 0)
		}
	}
}

// askClassPortInfo has the SA client ask a second after an event, unless it is about to.
func (st *storm) askClassPortInfo(h *host, at int64) {
	if n := h.requests.limit - 1; h.active && !st.needs[n].underWay() {
		st.launch(n, at, classPause)
	}
}

// noteTree notes whether the switches carry one of a host's groups.
func (st *storm) noteTree(h *host, e *hostEvent) {
	key := treeKey{h, e.MLID}
	if e.Kind == fabric.Carried {
		h.driver.trees[key] = struct{}{}
	} else {
		delete(h.driver.trees, key)
	}
}

// treeKey is a host in the multicast tree of an MLID.
type treeKey struct {
	host *host
	mlid uint16
}

// review finds which of a host's interfaces are back, after something that happened at a time.
func (st *storm) review(h *host, at int64) {
	for n := h.interfaces.first; n < h.interfaces.limit; n++ {
		in := &st.interfaces[n]
		st.setBack(in, in.pending == 0 && st.obstacle(in) == noObstacle, at)
	}
}

func (st *storm) setBack(in *ipoibInterface, back bool, at int64) {
	if back == in.complete {
		return
	}
	in.complete = back
	if back {
		in.at = max(in.at, at)
		st.awaited.Add(-1)
	} else {
		in.lostAt = at
		st.awaited.Add(1)
	}
}

// obstacle is why an interface that has all its answers is not back.
type obstacle uint8

const (
	noObstacle obstacle = iota
	portDown
	keyGone
	noSA
	oldSM
	noTree
	noRoute
)

func (st *storm) obstacle(in *ipoibInterface) obstacle {
	h := &st.hosts[in.host]
	switch sa := h.driver.sa; {
	case !h.active:
		return portDown
	case !in.hasKey:
		return keyGone
	case !sa.open:
		return noSA
	case st.ownLIDs && h.smLID != sa.lid, st.awaitsNewSM(h):
		return oldSM
	case st.reaches == nil: // only our own fabric shows its tables
		return noObstacle
	}
	for n := in.requests.first; n < in.requests.limit; n++ {
		r := &st.needs[n]
		if r.op == opHostPath && !st.hasRoute(h, r.target) {
			return noRoute
		}
		if r.op != opHostPath && st.needsTree(in, r) && !h.inTree(r.mlid) {
			return noTree
		}
	}
	return noObstacle
}

// awaitsNewSM reports whether a host that has only heard of a new SM's LID has yet to ask that one anything.
func (st *storm) awaitsNewSM(h *host) bool {
	return h.movedSM && !h.reregistered && st.needs[h.requests.limit-1].underWay()
}

func (h *host) inTree(mlid uint16) bool {
	_, in := h.driver.trees[treeKey{h, mlid}]
	return in
}

// needsTree reports whether a group has other members. For a lone one the SM writes no table.
func (st *storm) needsTree(in *ipoibInterface, join *request) bool {
	return st.hasSwitches && len(st.partitions[in.partition].all) > 1 && !st.isOwnGroup(int(join.target))
}

// hasRoute reports whether the switches carry a host's traffic with a peer. One whose port is down has none to carry.
func (st *storm) hasRoute(h *host, peer int32) bool {
	lid, active := st.feed.addressOf(peer)
	return !active || st.reaches(h.lid, lid)
}

// hostDriver runs the hosts of one worker.
type hostDriver struct {
	*storm
	tasks *engine.Launcher
	// read counts the events of the feed that it has had.
	read int
	// began is the start of the phase, once the worker has come to it.
	began time.Time
	// sa is the subnet's open SA, as far as the events have told.
	sa struct {
		open bool
		lid  uint16
	}
	trees map[treeKey]struct{}
	// underWay counts its hosts' requests that have been launched, and have not ended.
	underWay int
}
