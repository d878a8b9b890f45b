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
	// requests has its joins, the broadcast group's first, and from firstPath on its paths.
	requests  span
	firstPath int32
	// pending counts those that it needs, and that have not succeeded.
	pending int32
	// flushDue is a flush that has not begun. flushing says that one has, and waits for joins that are under way.
	flushDue flushLevel
	flushing bool
	// noCarrier stops its traffic until it is in the broadcast group again.
	noCarrier bool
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
	st.readKeys(h, e.Port.PKeys, e.at)
	switch e.Kind {
	case fabric.Reregister:
		st.flush(h, lightFlush, e.at)
	case fabric.LIDChange, fabric.LinkDown, fabric.PortActive:
		st.flush(h, fullFlush, e.at)
	}
	switch e.Kind {
	case fabric.Reregister, fabric.LIDChange, fabric.PortActive, fabric.SMChange:
		st.askClassPortInfo(h, e.at)
	case fabric.LinkDown:
		st.withdrawIfWaiting(h, h.requests.limit-1, e.at) // it could not leave the port
	}
	st.resume(h, e.at)
}

// begin gives a host its port as it is before the storm. One that is not active has neither groups nor paths.
func (st *storm) begin(h *host, port fabric.PortState) {
	h.lid = port.LID
	h.smLID = port.SMLID
	h.active = port.Active
	st.readKeys(h, port.PKeys, 0)
	if !h.active {
		st.flush(h, fullFlush, 0)
	}
}

// readKeys notes which of a host's partitions are in its P_Key table, and flushes those that come or go.
func (st *storm) readKeys(h *host, table []uint16, at int64) {
	if !st.ownLIDs {
		return
	}
	for n := h.interfaces.first; n < h.interfaces.limit; n++ {
		in := &st.interfaces[n]
		if _, has := membershipIn(table, st.partitions[in.partition].pkey); has != in.hasKey {
			in.hasKey = has
			st.queueFlush(in, fullFlush, at)
		}
	}
}

// resume starts the requests that a host lacks, as far as Linux would.
func (st *storm) resume(h *host, at int64) {
	st.continueFlush(h, at)
	for n := h.interfaces.first; n < h.interfaces.limit; n++ {
		if in := &st.interfaces[n]; h.active && in.hasKey {
			st.resumeInterface(in, at)
		}
	}
	st.review(h, at)
}

// resumeInterface starts the broadcast join once a flush is over, and the other joins after that one.
// Paths need only a carrier. When that returns, IPv6 reports its groups to the routers, and must join theirs for it.
func (st *storm) resumeInterface(in *ipoibInterface, at int64) {
	inBroadcast := st.needs[in.requests.first].state == answered
	carrierReturns := in.noCarrier && inBroadcast
	in.noCarrier = in.noCarrier && !inBroadcast
	isDue := [...]bool{
		opJoinMain: !in.flushing, opJoinOther: inBroadcast, opHostPath: !in.noCarrier, opJoinSendOnly: carrierReturns,
	}
	for n := in.requests.first; n < in.requests.limit; n++ {
		if r := &st.needs[n]; r.state == unsent && isDue[r.op] {
			st.launch(n, r.op, at, 0)
			r.afterBroadcast = r.op == opJoinOther || carrierReturns
		}
	}
}

// askClassPortInfo has the SA client ask a second after an event. If it is asking already, it gets its tries back.
func (st *storm) askClassPortInfo(h *host, at int64) {
	n := h.requests.limit - 1
	switch r := &st.needs[n]; {
	case !r.underWay():
		st.launch(n, opClassPortInfo, at, classPause)
	case !r.stale:
		r.stale = true
		r.began = at + int64(classPause)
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
		st.setBack(in, in.hasAllAnswers() && st.obstacle(in) == noObstacle, at)
	}
}

func (in *ipoibInterface) hasAllAnswers() bool {
	return in.pending == 0 && in.flushDue == noFlush && !in.flushing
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
		if r.op <= opJoinOther && st.needsTree(in, r) && !h.inTree(r.mlid) {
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
	// calm is what isCalm said at the start of the worker's turn.
	calm bool
	// underWay counts its hosts' requests that have been launched, and have not ended.
	underWay int
}
