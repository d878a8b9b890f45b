package results

import (
	"cmp"
	"math"
	"slices"
	"time"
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
	// ByRanks is ranks that began too far apart.
	ByRanks Bottleneck = "ranks"
	// ByLab is a lab's own work, on the CPUs that it shares with its SM.
	ByLab Bottleneck = "lab"
	// ByOwnQueue is the queue that an adaptive window keeps at the SA. It sets only latencies.
	ByOwnQueue Bottleneck = "own_queue"
)

// Words names the bottleneck for people.
func (b Bottleneck) Words() string {
	switch b {
	case ByPorts:
		return "one request for each port"
	case ByRanks:
		return "ranks that began apart"
	case ByOwnQueue:
		return "ibstress's own queue"
	}
	return "the " + string(b)
}

// InFlightLimit reports whether b is a limit on the requests in flight, which the finding window_limit names.
func (b Bottleneck) InFlightLimit() bool { return b == ByWindow || b == ByLink || b == ByPorts }

// SetBy names what set each figure. It is empty for those that are the SM's.
type SetBy struct {
	// Rate also stands for the time until ports were back.
	Rate     Bottleneck
	P50, P99 Bottleneck
}

// setBy returns what set the figures of some loads together.
func (e *evidence) setBy(loads []folded) (s SetBy) {
	for _, l := range loads {
		rate := l.by
		if rate == ByGenerator && e.Simulated { // a simulated run is there to measure the generator
			rate = ""
		}
		s.Rate = cmp.Or(s.Rate, rate)
		switch {
		case l.Plan != nil && rate != "" && rate != ByRanks: // the wait to leave is in an open loop's latency
			s.P50 = cmp.Or(s.P50, rate)
		case l.Window.Adaptive && l.ownQueue():
			s.P50 = cmp.Or(s.P50, ByOwnQueue)
		case l.sentLate:
			s.P99 = ByGenerator
		}
	}
	s.P99 = cmp.Or(s.P50, s.P99)
	// What a run itself records as not the SM's is a loss of MADs on its way to the SM or back.
	for _, f := range e.Findings {
		if rule := ruleFor(f.Name); rule.find == nil && rule.apply(f).Effect == NotTheSM {
			return SetBy{ByLink, ByLink, ByLink}
		}
	}
	return s
}

// Held tells how much of a load ran with requests that were due and could not
// leave. That set its figures only if no queue built up at the SA: see bottleneck.
type Held struct {
	// By is what held most of them: the window, the link or the ports.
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

const (
	// wakeUp is how much a round trip varies, with no queue, by how soon threads wake.
	wakeUp = int64(20 * time.Microsecond)
	// longWait is a wait that the waking of the SM's threads cannot explain. An SA that
	// keeps requests waiting so long has work at all times, and would do no more with more of them.
	longWait = int64(500 * time.Microsecond)
	// quickPercent is the percentile of round trips that shows a lasting queue. A
	// busy machine delays some replies; only a saturated SA delays nearly all.
	quickPercent = 10
	// The round trips that a load was held for set its figures from this part of its
	// time on. A storm may be held briefly at its start, and still take its own time.
	heldShare, heldShareStorm = 0.04, 0.25
	// saturated is the CPU share from which a worker had no time to spare.
	saturated = 0.9
	// ampleWindow is the size that an adaptive window reaches on a nearby SM, if no limit steers it.
	// It keeps such an SM busy, so that any lasting queue shows its limit.
	ampleWindow = 128
	// SustainedShare is the part of its --qps that a load must achieve to have kept it.
	SustainedShare = 0.98
)

// bottleneck returns what, other than the SM, set the load's rate or time.
func (l folded) bottleneck() Bottleneck {
	switch {
	case l.apartNS > 0:
		return ByRanks
	case l.Unit != "": // a verbs call does its work on the caller's CPU, and has no SM
		return ""
	case l.CPUShare >= saturated:
		return ByGenerator
	}
	if by := l.heldBy(); by != "" {
		return by
	}
	// A load that fell short of its rate shows the SM's limit only if requests waited there, or were lost.
	t := l.total
	switch {
	case l.sustained >= SustainedShare || t.Requests.Retried+t.Failed > 0 || l.waited(t.Attempt.P90) >= longWait:
		return ""
	case l.Storm: // each host waits for one reply before its next request
		return ByPorts
	}
	return ByGenerator
}

// heldBy returns what kept due requests from leaving, if the SA had room for them.
func (l folded) heldBy() Bottleneck {
	if l.Held.RoundTrips == 0 || l.keptPace() {
		return ""
	}
	attempts, _ := l.total.Attempt.Recording() // adding up the load has decoded them once
	quick := attempts.Percentile(quickPercent)
	held := l.Held.RoundTrips * float64(l.total.Attempt.P50) / float64(max(l.DurationNS, 1))
	share := heldShare
	if l.Plan != nil && !l.hasRate() {
		share = heldShareStorm
	}
	lastingQueue := l.queued(quick, l.Held.InFlight)
	inOwnCalls := quick < 2*wakeUp && held < l.CPUShare // as the model answers, however busy the machine
	switch {
	case inOwnCalls && l.Plan == nil:
		return ByGenerator
	case inOwnCalls || held < share:
		return ""
	case l.Held.By == ByWindow && l.smallWindow && l.waited(quick) < longWait:
		return ByWindow
	case lastingQueue:
		return ""
	case l.Held.By == ByWindow && l.Window.Adaptive && l.ownQueue(): // it swings around the SA's limit
		return ""
	}
	return l.Held.By
}

// unloaded returns the SM's latency without load: the load's fastest round trip, which met an empty queue.
func (l folded) unloaded() int64 { return l.total.Attempt.Min }

// waited returns how much of a round trip was spent in a queue.
func (l folded) waited(roundTrip int64) int64 {
	return roundTrip - least(l.unloaded(), l.Held.FastestNS) - wakeUp
}

// queued reports whether a round trip, with so many requests in flight, shows a
// queue. By Little's law, the requests that wait are to all as the wait is to the round trip.
func (l folded) queued(roundTrip int64, inFlight float64) bool {
	waiting := inFlight * float64(l.waited(roundTrip)) / float64(max(roundTrip, 1))
	return inFlight > 1.5 && waiting >= max(0.75, inFlight/20)
}

func (l *Load) hasRate() bool { return l.Plan != nil && l.Plan.QPS > 0 }

// keptPace reports whether a load with a rate sent so promptly that its latency is that of its round trips.
func (l *Load) keptPace() bool {
	delayed := func(op Op) bool { return op.Latency.P99 > op.Attempt.P99*5/4 }
	return l.hasRate() && l.Plan.Unsent == 0 && !slices.ContainsFunc(l.Ops, delayed)
}

// ownQueue reports whether the load is a closed loop whose latency is largely
// the wait behind its own requests. The window then sets it, and not the SM.
func (l folded) ownQueue() bool {
	if l.Plan != nil || l.Unit != "" {
		return false
	}
	median, inFlight := l.total.Attempt.P50, l.Held.InFlight
	if l.Window.Adaptive {
		inFlight = float64(l.Window.Max)
	}
	return l.queued(median, inFlight) && median > l.unloaded()*5/4
}

// delayedByGenerator reports whether a load with a rate sent so late that it shows
// in its p99, and the SM cannot be the cause: nothing was tried again, and not even
// the slowest reply could have filled the window, or kept every port busy.
func (l folded) delayedByGenerator(ports int) bool {
	t := l.total
	if !l.hasRate() || l.Unit != "" || t.Requests.Retried+t.Requests.TimedOut > 0 {
		return false
	}
	room := min(l.Window.Min, cmp.Or(ports, l.Window.Min))
	mostInFlight := l.Plan.QPS * time.Duration(t.Attempt.Max).Seconds()
	return mostInFlight < float64(room) && t.Latency.P99 > 2*t.Attempt.P99+int64(time.Millisecond)
}

// heldAt returns the requests in flight at which the load was held.
func (l folded) heldAt() int {
	if l.by == ByPorts || l.Window.Adaptive && l.by == ByWindow {
		inFlight := cmp.Or(l.Held.InFlight, l.total.Rate()*time.Duration(l.total.Attempt.P50).Seconds())
		return int(math.Round(inFlight))
	}
	return l.Window.Max
}

// sustainedShare returns the share of its rate that one round of a load achieved.
func (l *Load) sustainedShare() float64 {
	if !l.hasRate() {
		return 1
	}
	t, err := l.Totals()
	if err != nil || t.Operations() == 0 {
		return 1
	}
	planned := float64(t.Operations()) / l.Plan.QPS
	if d, err := time.ParseDuration(l.Settings["duration"]); err == nil && l.Settings["arrivals"] == "poisson" {
		planned = max(planned, d.Seconds()) // chance may have planned fewer
	}
	done := float64(t.Succeeded+t.Expected) / float64(t.Operations())
	return done * planned / (planned + l.lag(t, planned))
}

// longestTail is the share of its schedule by which a storm may run over. It has a fixed number of
// requests, so a high rate makes it so short that its ports' steps, and not the rate, set its time.
const longestTail = 0.25

// lag returns how many seconds a load was behind its schedule at the end. On an SM that keeps up
// it still runs over, by a round trip for each step of the last task. How much of that a
// load really needed shows in its median latency, which holds half of a lag that grew steadily.
func (l *Load) lag(t Totals, planned float64) float64 {
	over, trip := l.DurationNS-int64(planned*1e9), t.Attempt.Min
	tail := int64(len(l.Ops)) * trip
	if l.Storm && l.Back != nil {
		tail = min(t.Operations()/max(l.Back.Ports, 1)*trip, int64(longestTail*planned*1e9))
	}
	return time.Duration(max(0, over-tail, min(over-trip, 2*(t.Latency.P50-trip)))).Seconds()
}
