package results

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"ibstress/internal/human"
)

// Bottleneck names what, other than the SM, set a load's rate or time.
type Bottleneck string

// The bottlenecks. The empty one means that the figures are the SM's, or the rate that was asked for.
const (
	// ByWindow is a typed window, or an adaptive one that was still growing.
	ByWindow Bottleneck = "window"
	// ByLink is the most requests that the transport can have in flight.
	ByLink Bottleneck = "link"
	// ByPorts is the rule of one request in flight for each port.
	ByPorts Bottleneck = "ports"
	// ByGenerator is a worker that had no CPU time to spare.
	ByGenerator Bottleneck = "generator"
)

// Held tells how much of a load ran with requests that were due and could not
// leave. That set its figures only if no queue built up at the SA: see Load.Bottleneck.
type Held struct {
	// By is what held most of them: the window, the link, the ports or the generator.
	By Bottleneck `json:"by"`
	// InFlight is the mean number of requests in flight meanwhile, on all workers together.
	InFlight float64 `json:"in_flight"`
	// RoundTrips is how many times those were answered and replaced.
	RoundTrips float64 `json:"round_trips"`
	// FastestNS is the run's fastest round trip until the load's end, those of
	// set-up too. All of a short load's own replies may have met a queue.
	FastestNS int64 `json:"fastest_ns"`
}

// beside adds a share of the load that ran at the same time.
func (h *Held) beside(other Held) {
	inFlight, fastest := h.InFlight+other.InFlight, least(h.FastestNS, other.FastestNS)
	if other.RoundTrips > h.RoundTrips {
		*h = other
	}
	h.InFlight, h.FastestNS = inFlight, fastest
}

// least returns the lesser of two times, of which 0 is none.
func least(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// then adds a further round of the load.
func (h *Held) then(other Held) {
	if other.RoundTrips > h.RoundTrips {
		h.By, h.InFlight = other.By, other.InFlight
	}
	h.RoundTrips, h.FastestNS = h.RoundTrips+other.RoundTrips, least(h.FastestNS, other.FastestNS)
}

// Unloaded returns the SM's latency without load: the load's fastest round
// trip, which met an empty queue. It is 0 if nothing was answered.
func (l *Load) Unloaded() (ns int64) {
	for _, op := range l.Ops {
		ns = least(ns, op.Attempt.Min)
	}
	return ns
}

// roundTrip returns a percentile of the times from a send to its reply.
func (l *Load) roundTrip(percent float64) int64 {
	all := NewRecording()
	for _, op := range l.Ops {
		_ = all.Add(op.Attempt) // Read rules damage out
	}
	return all.Percentile(percent)
}

const (
	// wakeUp is how much a round trip varies, with no queue, by how soon threads wake.
	wakeUp = int64(20 * time.Microsecond)
	// quickPercent is the percentile of round trips that shows a lasting queue. A
	// busy machine delays some replies; only a saturated SA delays nearly all.
	quickPercent = 10
	// The round trips that a load was held for set its figures from this part of its
	// time on. A storm may be held briefly at its start, and still take its own time.
	heldShare, heldShareStorm = 0.04, 0.25
)

// queued reports whether a round trip of ns, with so many requests in flight,
// shows a queue. By Little's law, the requests that wait are to all as the wait is to the round trip.
func (l *Load) queued(ns int64, inFlight float64) bool {
	waiting := inFlight * float64(ns-least(l.Unloaded(), l.Held.FastestNS)-wakeUp) / float64(max(ns, 1))
	return inFlight > 1.5 && waiting >= max(0.75, inFlight/20)
}

// Bottleneck returns what, other than the SM, set the load's rate or time.
func (l *Load) Bottleneck() Bottleneck {
	if l.Unit == "" && l.CPUShare >= saturated { // a verbs call does its work on the caller's CPU
		return ByGenerator
	}
	if l.Held.RoundTrips == 0 || l.keptPace() {
		return ""
	}
	share := heldShare
	if l.Plan != nil && l.Plan.QPS == 0 {
		share = heldShareStorm
	}
	quick, held := l.roundTrip(quickPercent), l.Held.RoundTrips*float64(l.roundTrip(50))/float64(max(l.DurationNS, 1))
	inOwnCalls := quick < 2*wakeUp && held < l.CPUShare // as the model answers, however busy the machine
	switch {
	case inOwnCalls && l.Plan == nil:
		return ByGenerator
	case inOwnCalls || held < share || l.queued(quick, l.Held.InFlight):
		return ""
	case l.Held.By == ByWindow && l.Window.Adaptive && l.OwnQueue(): // it swings around the SA's limit
		return ""
	}
	return l.Held.By
}

// keptPace reports whether a load with a rate sent so promptly that its latency is that of its round trips.
func (l *Load) keptPace() bool {
	return l.Plan != nil && l.Plan.QPS > 0 && l.Plan.Unsent == 0 &&
		!slices.ContainsFunc(l.Ops, func(op Op) bool { return op.Latency.P99 > op.Attempt.P99*5/4 })
}

// InFlightLimit reports whether b is a limit on the requests in flight, which the finding window_limit names.
func (b Bottleneck) InFlightLimit() bool { return b != "" && b != ByGenerator }

// OwnQueue reports whether the load is a closed loop whose latency is largely
// the wait behind its own requests. The window then sets it, and not the SM.
func (l *Load) OwnQueue() bool {
	if l.Plan != nil || l.Unit != "" {
		return false
	}
	median, inFlight := l.roundTrip(50), l.Held.InFlight
	if l.Window.Adaptive {
		inFlight = float64(l.Window.Max)
	}
	return l.queued(median, inFlight) && median > l.Unloaded()*5/4
}

// whose says in a clause what set the load's rate or time; nothing if that was the SM.
func (l *Load) whose() string {
	n, trip := human.Count(l.heldAt()), human.Duration(l.Unloaded())
	switch by := l.Bottleneck(); {
	case by == ByGenerator:
		return "set by the generator's CPU, not the SM"
	case by == ByLink:
		return fmt.Sprintf("set by the link, not the SM: it carries %s requests at a time, and each takes %s", n, trip)
	case by == ByPorts:
		return fmt.Sprintf("set by one request for each port, not the SM: %s in flight, and each takes %s", n, trip)
	case by == ByWindow && l.growing():
		return fmt.Sprintf("set by the window as it grew, not the SM: %s in flight on average, and each takes %s", n, trip)
	case by == ByWindow:
		return fmt.Sprintf("set by the window, not the SM: %s in flight, and each takes %s", n, trip)
	}
	return ""
}

// heldAt returns the requests in flight at which the load was held.
func (l *Load) heldAt() int {
	if l.Held.By == ByPorts || l.growing() {
		return int(math.Round(l.Held.InFlight))
	}
	return l.Window.Max
}

// growing reports whether an adaptive window spent the load's time below its largest size.
func (l *Load) growing() bool {
	return l.Window.Adaptive && l.Held.InFlight < 0.8*float64(l.Window.Max)
}

// remedy says how to get past the load's limit on requests in flight.
func (l *Load) remedy(r *Result) string {
	_, capped := r.Finding("sa_cap")
	switch {
	case l.Held.By == ByLink && capped: // all ranks on a port share it
		return "a higher cap in the kernel, or ranks on other ports"
	case l.Held.By == ByLink && r.Settings["lab-link"] == "ibsim": // and all ranks share ibsim's
		return "the lab's direct link"
	case l.Held.By == ByLink:
		return "more workers or ranks"
	case l.Held.By == ByPorts:
		return "more ports"
	case l.growing():
		return "a longer run, or a large --window"
	}
	return "a larger --window"
}
