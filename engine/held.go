package engine

import "ibstress/results"

// hold is what keeps the requests that a stream has due from leaving.
type hold uint8

const (
	notHeld hold = iota
	heldByWindow
	heldByLink
	heldByPorts
)

var bottlenecks = [...]results.Bottleneck{
	heldByWindow: results.ByWindow,
	heldByLink:   results.ByLink,
	heldByPorts:  results.ByPorts,
}

// holdOn returns why a stream stopped sending in this turn.
func (l *loop) holdOn(s *stream, now int64) hold {
	due := s.nextDue()
	switch {
	case s.lanes.inUse == 0 || l.holds(s):
		return notHeld
	case due == never && s.lacksTasks(now):
		return heldByPorts
	case due > now:
		return notHeld
	case l.wire.out.Len > 0 || l.loadRoom() <= 0:
		return heldByLink
	case !s.windowFull(): // the batch was full, and the next turn goes on
		return notHeld
	case s.cappedByLink && s.window.size == s.maxWindow:
		return heldByLink
	}
	return heldByWindow
}

// lacksTasks reports whether a stream, all of whose tasks are under way, would send more if it had more.
func (s *stream) lacksTasks(now int64) bool {
	switch {
	case s.plan.closed, len(s.queued.asleep) > s.lanes.inUse:
		return false
	case s.plan.paced:
		return s.plan.schedule.Due() <= now && s.rounds.left() > 0
	}
	return true
}

// heldRecord adds up for how long a stream was held, and for how many round trips.
// Whether that set the load's figures is for package results to judge.
type heldRecord struct {
	// These are as the last turn left them.
	by              hold
	since, answered int64
	inFlight        int

	time                [len(bottlenecks)]int64
	replies, roundTrips float64
}

// note ends the time since the last turn, and begins one in which the stream is held by something else, or the same.
func (h *heldRecord) note(by hold, now, answered int64, inFlight int) {
	if h.by != notHeld {
		replies := float64(answered - h.answered)
		h.time[h.by] += now - h.since
		h.replies += replies
		h.roundTrips += replies / float64(h.inFlight)
	}
	h.by = by
	h.since = now
	h.answered = answered
	h.inFlight = inFlight
}

func (h *heldRecord) result(fastest int64) results.Held {
	if h.roundTrips == 0 {
		return results.Held{}
	}
	longest := heldByWindow
	for by, time := range h.time {
		if time > h.time[longest] {
			longest = hold(by)
		}
	}
	return results.Held{
		By:         bottlenecks[longest],
		InFlight:   h.replies / h.roundTrips,
		RoundTrips: h.roundTrips,
		FastestNS:  fastest,
	}
}
