package results

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"ibstress/internal/human"
)

// Verdict says in a few words how a run went.
type Verdict struct {
	// Good means that the run was whole, nothing failed, and every limit was met.
	Good bool
	Text string
}

// Verdict sums up the run's failures and limits.
func (r *Result) Verdict() Verdict {
	var faults []string
	if r.Partial {
		faults = append(faults, "partial, cut short")
	}
	if n := len(r.Errors); n > 0 {
		faults = append(faults, human.Plural(n, "error"))
	}
	failed, unsent := r.lost()
	if n := len(r.Ports.Failed); n > 0 {
		faults = append(faults, human.Plural(n, "port")+" failed")
	} else if failed > 0 {
		faults = append(faults, human.Plural(failed, "operation")+" failed")
	}
	if unsent > 0 {
		faults = append(faults, human.Plural(unsent, "operation")+" never sent")
	}
	missed := 0
	for _, q := range r.Requirements {
		if !q.Met {
			missed++
		}
	}
	v := Verdict{Good: len(faults)+missed == 0}
	if len(faults) == 0 {
		faults = append(faults, "all done")
	}
	if missed > 0 {
		faults = append(faults, fmt.Sprintf("%d of %s missed", missed, human.Plural(len(r.Requirements), "limit")))
	} else if len(r.Requirements) > 0 {
		faults = append(faults, "every limit met")
	}
	v.Text = strings.Join(faults, "; ")
	return v
}

// lost counts the measured operations that were given up, and those never sent.
func (r *Result) lost() (failed, unsent int64) {
	for _, l := range r.measured() {
		for _, op := range l.Ops {
			if failed += op.Failed; !r.Partial { // what an interruption cuts off is no fault of the run
				failed += op.Unfinished
			}
		}
		if l.Plan != nil {
			unsent += l.Plan.Unsent
		}
	}
	return failed, unsent
}

// saturated is the CPU share from which a worker can be said to have had no time to spare.
const saturated = 0.9

// Caveats says where the generator, and not the SM, may have set the figures.
func (r *Result) Caveats() []string {
	var caveats []string
	var busiest float64
	var late int64
	for _, l := range r.measured() {
		if l.unit() == mads { // a verbs call does its work on the caller's CPU
			busiest, late = max(busiest, l.CPUShare), max(late, l.ownDelay(r.Ports.Total))
		}
	}
	if busiest >= saturated {
		text := fmt.Sprintf("the generator was the limit, not the SM: a worker was busy %.0f%% of the time", 100*busiest)
		if !r.Simulated {
			text += "; try more --workers"
		}
		caveats = append(caveats, text)
	} else if late > 0 {
		caveats = append(caveats, "the generator sent up to "+human.Duration(late)+" late though the SM kept up, and that sets p99; is the machine busy?")
	}
	if n := r.Environment.Throttled; n > 0 {
		caveats = append(caveats, "a CPU quota stopped the generator "+human.Plural(n, "time")+", and those pauses are in the latencies")
	}
	return caveats
}

// Cautions is Caveats, and all else that a reader must know before trusting the figures.
func (r *Result) Cautions() []string {
	cautions := r.Caveats()
	if t, err := r.Totals(); err == nil && r.LongestSilenceNS >= max(int64(notableSilence), 2*t.Attempt.P50) {
		text := "the SA answered nothing for " + human.Duration(r.LongestSilenceNS) + " while requests waited"
		if steady := t.steady(99); steady > 2*t.Latency.P99 {
			text += "; a closed loop's percentiles hide that: a steady client's p99 would be " + human.Duration(steady)
		}
		cautions = append(cautions, text)
	}
	loads, _ := r.folded()
	if slices.ContainsFunc(r.measured(), placed.throttledByPauses) {
		cautions = append(cautions, "the SA's pauses outlast the timeout, which shrank the window and lowered the rate: try a longer -t")
	}
	for _, q := range r.Requirements {
		limit, err := ParseLimit(q.Limit)
		if err != nil {
			continue
		}
		covers := func(is func(*Load) bool) bool {
			return slices.ContainsFunc(loads, func(l folded) bool { return (q.Scope == l.scope() || q.Scope == "" && !l.Canary) && is(l.Load) })
		}
		if limit.figure == latencyFigure && covers((*Load).OwnQueue) {
			cautions = append(cautions, q.Limit+" judges our own queue, not the SM: give --qps to judge the latency at a set rate")
		} else if !q.Met && limit.figure <= rateFigure && covers(func(l *Load) bool {
			return (l.Plan != nil || limit.figure != latencyFigure) && l.Bottleneck().InFlightLimit()
		}) {
			cautions = append(cautions, q.Limit+" was missed at our limit on requests in flight, not at the SM's")
		}
	}
	return cautions
}

// throttledByPauses reports whether an adaptive window fell to one request while a
// tenth or more of the requests were answered only after their timeout.
func (l placed) throttledByPauses() bool {
	t, err := l.Totals()
	return err == nil && l.Window.Adaptive && l.Window.Min <= max(l.Workers, 1) && l.Window.Min < l.Window.Max && t.TimeoutShare() >= 0.1 &&
		2*l.phase.Strays.Late >= t.Requests.TimedOut
}

// notableSilence is the shortest that the summary mentions. A lost request's default timeout is shorter.
const notableSilence = 250 * time.Millisecond

// ownDelay returns how far a paced load fell behind, if that shows in its p99
// and the SM cannot be the cause: nothing was tried again, and at the planned
// rate not even the slowest reply could have filled the window, or kept every port busy.
func (l *Load) ownDelay(ports int) int64 {
	if l.Plan == nil || l.Plan.QPS == 0 || l.Canary {
		return 0
	}
	room := l.Window.Min
	if ports > 0 {
		room = min(room, ports)
	}
	var delay int64
	for _, op := range l.Ops {
		if op.Requests.Retried+op.Requests.TimedOut > 0 || l.Plan.QPS*time.Duration(op.Attempt.Max).Seconds() >= float64(room) {
			return 0
		}
		if op.Latency.P99 > 2*op.Attempt.P99+int64(time.Millisecond) {
			delay = l.Plan.BehindNS
		}
	}
	return delay
}
