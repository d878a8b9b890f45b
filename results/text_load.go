package results

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"ibstress/internal/human"
)

// boundless is a window that only bounds an open loop's memory, and is not worth a line until it fills.
const boundless = 1 << 18

// load writes one measured load's part of the summary.
func (p *page) load(l *Load) error {
	t, err := l.Totals()
	if err != nil {
		return err
	}
	if l.Storm {
		p.storm(l)
		p.row("rate", rate(t, l.unit()))
	} else {
		p.row("rate", rate(t, l.unit()), l.whose())
	}
	if t.Records > 0 {
		p.row("records", fmt.Sprintf("%s records/s, %s/s", human.Rate(t.perSecond(t.Records)), human.Bytes(t.perSecond(t.Bytes))))
	}
	if l.AllToAll > 0 && t.Rate() > 0 && l.Plan == nil { // a chosen rate says nothing of the SM
		ns := min(float64(l.AllToAll)/t.Rate()*1e9, math.MaxInt64/2)
		p.row("all-to-all", fmt.Sprintf("a job start (%s) would take %s at this rate", human.Plural(l.AllToAll, "path"), human.Duration(int64(ns))))
	}
	if !l.Storm {
		p.back(l.Back, false, "")
	}
	if l.Plan != nil {
		p.row("plan", l.Plan.describe())
	}
	switch workers := ", on " + human.Plural(l.Workers, "worker"); {
	case l.Window.Max == 0, l.Plan != nil && l.Window.Max >= boundless && l.Held.InFlight < boundless/2:
		p.row("workers", human.Count(l.Workers))
	case l.Plan != nil:
		p.row("window", "room for "+l.Window.describe()+workers)
	default:
		p.row("window", l.Window.describe()+workers)
	}
	p.operations(l)
	return nil
}

func rate(t Totals, unit string) string {
	return fmt.Sprintf("%s %s/s (%s succeeded in %s)", human.Rate(t.Rate()), unit, human.Count(t.Succeeded), human.Duration(t.DurationNS))
}

// back names the stragglers of a headline, and otherwise only if some ports needed a retry.
func (p *page) back(b *Back, headline bool, whose string) {
	if b == nil || b.Ports == 0 {
		return
	}
	var steps []string
	for _, percent := range []float64{50, 99, 100} {
		when := "not by the end"
		if ns, ok := b.Until(percent); ok {
			when = "after " + human.Duration(ns)
		}
		steps = append(steps, fmt.Sprintf("%g%% %s", percent, when))
	}
	p.row("ports back", fmt.Sprintf("%s; %s at the first try", strings.Join(steps, ", "), human.Percent(float64(b.FirstTry)/float64(b.Ports))), whose)
	if !headline && b.FirstTry == b.Ports {
		return
	}
	var last []string
	for _, s := range b.Stragglers[:min(len(b.Stragglers), 3)] {
		last = append(last, fmt.Sprintf("%s (%s)", s.GUID, human.Duration(s.TimeNS)))
	}
	p.row("stragglers", strings.Join(last, ", "))
}

func (p *Plan) describe() string {
	s := "everything due at once"
	if p.QPS > 0 {
		s = human.Rate(p.QPS) + " a second"
	}
	s += "; fell at most " + human.Duration(p.BehindNS) + " behind"
	if p.Unsent > 0 {
		s += "; " + human.Count(p.Unsent) + " never sent"
	}
	return s
}

func (w Window) describe() string {
	s := human.Count(w.Final) + " in flight"
	if w.Adaptive && w.Min < w.Max {
		s += fmt.Sprintf(" at the end, adapted between %s and %s", human.Count(w.Min), human.Count(w.Max))
	}
	return s
}

// operations writes the latency table, and how each operation ended.
func (p *page) operations(l *Load) {
	width := 10
	var used []Op
	for _, op := range l.Ops {
		if op.Requests.Sent+op.Latency.Count > 0 {
			used, width = append(used, op), max(width, len(op.Name))
		}
	}
	if len(used) == 0 {
		return
	}
	fmt.Fprintf(p, "\n  %-*s %11s %9s  %9s  %9s  %9s  %9s\n", width, "latency", "count", "p50", "p90", "p99", "p99.9", "max")
	for _, op := range used {
		h := op.Latency
		fmt.Fprintf(p, "  %-*s %11s %10s %10s %10s %10s %9s\n", width, op.Name, human.Count(h.Count),
			cell(h, 50, h.P50), cell(h, 90, h.P90), cell(h, 99, h.P99), cell(h, 99.9, h.P999), human.Duration(h.Max))
	}
	if slices.ContainsFunc(used, func(op Op) bool { return !op.Latency.resolves(99.9) }) {
		p.row("", "* too few samples to tell it from the maximum")
	}
	if l.OwnQueue() {
		p.row("", "this is our own queue at the SA, which the window sets; without load the SM answers in "+human.Duration(l.Unloaded()))
	}
	var outcomes []string
	var succeeded int64
	plain := true
	for _, op := range used {
		lines := op.outcomes(l.Storm)
		outcomes, succeeded = append(outcomes, lines...), succeeded+op.Succeeded
		plain = plain && len(lines) == 1 && op.Succeeded == op.Latency.Count
	}
	if plain {
		outcomes = []string{"all " + human.Count(succeeded) + " succeeded at the first attempt"}
	}
	p.WriteString("\n")
	p.row("outcomes", outcomes...)
}

func cell(h Histogram, percent float64, ns int64) string {
	if h.resolves(percent) {
		return human.Duration(ns) + " "
	}
	return human.Duration(ns) + "*"
}

// busyStatus is the MAD status that asks for a later try.
const busyStatus = 1

// outcomes tells how the operations ended and, if that is not all, their attempts.
func (o *Op) outcomes(storm bool) []string {
	expected := "refused as expected"
	if storm {
		expected = "dropped, as a host can do without"
	}
	lines := []string{o.Name + ": " + cmp.Or(counts(count{o.Succeeded, "succeeded"}, count{o.Expected, expected},
		count{o.Failed, "FAILED"}, count{o.Unfinished, "unfinished"}), "none ended")}
	q := o.Requests
	var statuses []string
	for _, s := range o.Statuses {
		if told := s.Code == busyStatus && s.Count == q.Busy; s.Code != 0 && !told {
			statuses = append(statuses, fmt.Sprintf("  %s answered: %s", human.Count(s.Count), cmp.Or(s.Name, fmt.Sprintf("status 0x%04x", s.Code))))
		}
	}
	if attempts := counts(count{q.Retried, "retried"}, count{q.TimedOut, "timed out"}, count{q.Busy, "told to wait (BUSY)"},
		count{o.Wrong, "answered wrongly"}, count{q.Abandoned, "abandoned at the end"}); attempts != "" {
		lines = append(lines, fmt.Sprintf("  of %s: %s", human.Plural(q.Sent, "attempt"), attempts))
	}
	return append(lines, statuses...)
}
