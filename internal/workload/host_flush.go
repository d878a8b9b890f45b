package workload

// This file has the flush, by which IPoIB starts again after an event at its port.

type flushLevel uint8

const (
	noFlush flushLevel = iota
	// A lightFlush drops the groups, and has the paths asked for again. Those that are being asked for go on.
	lightFlush
	// A fullFlush drops the paths too, and the carrier.
	fullFlush
)

// flush has all of a host's interfaces start again.
func (st *storm) flush(h *host, level flushLevel, at int64) {
	for n := h.interfaces.first; n < h.interfaces.limit; n++ {
		st.queueFlush(&st.interfaces[n], level, at)
	}
}

// queueFlush is what happens at once: the SA client forgets its memberships, and distrusts the joins under way.
func (st *storm) queueFlush(in *ipoibInterface, level flushLevel, at int64) {
	st.hosts[in.host].flushedAt = at
	in.flushDue = max(in.flushDue, level)
	for n := in.requests.first; n < in.firstPath; n++ {
		join := &st.needs[n]
		join.granted = false
		join.stale = join.state == sending && !join.leaving
	}
	st.setBack(in, false, at)
}

// continueFlush flushes a host's interfaces one after another, the children first, as far as it need not wait.
func (st *storm) continueFlush(h *host, at int64) {
	for n := h.interfaces.limit - 1; n >= h.interfaces.first; n-- {
		in := &st.interfaces[n]
		if in.flushDue != noFlush {
			st.beginFlush(h, in, at)
		}
		if in.flushing && !st.endFlush(in, at) {
			return
		}
	}
}

func (st *storm) beginFlush(h *host, in *ipoibInterface, at int64) {
	dropsPaths := in.flushDue == fullFlush
	in.flushDue = noFlush
	in.flushing = true
	in.noCarrier = in.noCarrier || dropsPaths
	for n := in.requests.first; n < in.requests.limit; n++ {
		r := &st.needs[n]
		if r.op == opHostPath && dropsPaths {
			r.granted = false
			r.stale = r.state == sending
		}
		switch {
		case r.state == answered:
			in.pending++
			r.state = unsent
		case r.state == failedForGood:
			r.state = unsent
		case !r.leaving && (r.op != opHostPath || dropsPaths):
			st.withdrawIfWaiting(h, n, at)
		}
	}
}

// endFlush reports whether no join is under way. It then leaves the groups that were joined after the event.
func (st *storm) endFlush(in *ipoibInterface, at int64) bool {
	for n := in.requests.first; n < in.firstPath; n++ {
		if join := &st.needs[n]; join.underWay() && !join.leaving {
			return false
		}
	}
	in.flushing = false
	for n := in.requests.first; n < in.firstPath; n++ {
		if join := &st.needs[n]; join.granted {
			join.granted = false
			st.launch(n, opLeaveFlushed, at, 0)
		}
	}
	return true
}
