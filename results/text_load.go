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

// loadRows writes the measured loads: of several, and unless it is verbose, a line for each.
func (p *page) loadRows() {
	for _, l := range p.loads {
		switch t := l.total; {
		case len(p.loads) == 1:
			p.load(l)
		case p.verbose:
			p.WriteString("\n" + l.title() + "\n")
			p.load(l)
		case !l.Canary || len(p.headline) == len(p.loads):
			p.row("load", fmt.Sprintf("%s: %s %s/s, %s",
				l.title(), human.Rate(t.Rate()), l.unit(), latencies(t.Latency)))
			p.storm(l)
		}
	}
}

func (p *page) load(l folded) {
	t := l.total
	p.storm(l)
	if l.Storm && !p.verbose && t.Failures() == 0 && !l.hasRate() { // hosts repeat their requests as a matter of course
		return
	}
	if !l.Storm && (p.verbose || l.Back != nil && l.Back.FirstTry < l.Back.Ports) {
		p.back(l.Back)
	}
	ended := strings.Join(t.endings(l.Storm), ", ") + " in " + human.Duration(t.DurationNS)
	if l.rounds > 1 {
		ended += ", over " + human.Plural(l.rounds, "round")
	}
	if p.verbose {
		ended += ": " + human.Rate(t.Rate()) + " " + l.unit() + "/s"
	}
	if p.verbose || l.Back != nil || l.rounds > 1 || t.Operations() > t.Succeeded { // else the first line has said it
		p.row("operations", ended)
	}
	if attempts := t.attempts(); len(attempts) > 0 {
		p.row("requests", human.Count(t.Requests.Sent)+" sent: "+strings.Join(attempts, ", "))
	}
	if t.Latency.Count > 0 {
		p.row("latency", latencies(t.Latency))
	}
	if l.ownQueue() && !l.by.InFlightLimit() {
		p.row("", "mostly the wait behind our own requests; without load the SM answers in "+
			human.Duration(l.unloaded()))
	}
	if t.Records > t.Succeeded || t.Records > 0 && p.verbose {
		p.row("records", fmt.Sprintf("%s records/s, %s/s",
			human.Rate(t.perSecond(t.Records)), human.Bytes(t.perSecond(t.Bytes))))
	}
	if l.AllToAll > 0 && t.Rate() > 0 && l.Plan == nil { // a chosen rate says nothing of the SM
		ns := int64(min(float64(l.AllToAll)/t.Rate()*1e9, math.MaxInt64/2))
		p.row("all-to-all", fmt.Sprintf("a job start (%s) would take %s at this rate",
			human.Plural(l.AllToAll, "path"), human.Duration(ns)))
	}
	if l.hasRate() || l.Plan != nil && p.verbose {
		p.row("pace", l.Plan.describe())
	}
	if p.verbose {
		p.window(l.Load)
		p.operations(l.Load)
	}
}

func latencies(h Histogram) string {
	return fmt.Sprintf("p50 %s, p99 %s, max %s", human.Duration(h.P50), human.Duration(h.P99), human.Duration(h.Max))
}

// back writes when the ports were back, and names the last. b may be nil.
func (p *page) back(b *Back) {
	if b == nil || b.Time.Count == 0 {
		return
	}
	var steps []string
	for _, percent := range []float64{50, 99, 100} {
		when := "not by the end"
		if ns, ok := b.Until(percent); ok && ns == 0 {
			when = "throughout"
		} else if ok {
			when = "after " + human.Duration(ns)
		}
		steps = append(steps, fmt.Sprintf("%g%% %s", percent, when))
	}
	p.row("ports back", strings.Join(steps, ", "))
	shown := 1
	if p.verbose {
		shown = namesShown
	}
	var last []string
	for _, port := range b.Stragglers[:min(len(b.Stragglers), shown)] {
		last = append(last, p.Ports.name(port.GUID)+" after "+human.Duration(port.TimeNS))
	}
	p.row("last back", last...)
}

func (p *Plan) describe() string {
	s := "everything due at once"
	if p.QPS > 0 {
		s = human.Rate(p.QPS) + " a second asked for"
	}
	return s + "; fell at most " + human.Duration(p.BehindNS) + " behind"
}

func (p *page) window(l *Load) {
	switch workers := ", on " + human.Plural(l.Workers, "worker"); {
	case l.Window.Max == 0, l.Plan != nil && l.Window.Max >= boundless && l.Held.InFlight < boundless/2:
		p.row("workers", human.Count(l.Workers))
	case l.Plan != nil:
		p.row("window", "room for "+l.Window.describe()+workers)
	default:
		p.row("window", l.Window.describe()+workers)
	}
}

func (w Window) describe() string {
	s := human.Count(w.Final) + " in flight"
	if w.Adaptive && w.Min < w.Max {
		s += fmt.Sprintf(" at the end, adapted between %s and %s", human.Count(w.Min), human.Count(w.Max))
	}
	return s
}

// opWords has plain words for the operations whose saved names are not.
var opWords = map[string]string{
	"join-main": "broadcast join", "join-send-only": "send-only join", "leave-flushed": "leave", "find-gone": "port lookup",
}

// Words names the operation for people.
func (o *Op) Words() string { return cmp.Or(opWords[o.Name], o.Name) }

// operations writes the latency table, and how each operation ended.
func (p *page) operations(l *Load) {
	width := 10
	var used []Op
	for _, op := range l.Ops {
		if op.Requests.Sent+op.Latency.Count > 0 {
			op.Name = op.Words()
			used = append(used, op)
			width = max(width, len(op.Name))
		}
	}
	if len(used) == 0 {
		return
	}
	fmt.Fprintf(p, "\n  %-*s %11s %9s  %9s  %9s  %9s  %9s\n",
		width, "latency", "count", "p50", "p90", "p99", "p99.9", "max")
	for _, op := range used {
		h := op.Latency
		fmt.Fprintf(p, "  %-*s %11s %10s %10s %10s %10s %9s\n", width, op.Name, human.Count(h.Count),
			cell(h, 50, h.P50), cell(h, 90, h.P90), cell(h, 99, h.P99), cell(h, 99.9, h.P999), human.Duration(h.Max))
	}
	if slices.ContainsFunc(used, func(op Op) bool { return !op.Latency.resolves(99.9) }) {
		p.row("", "* too few samples to tell it from the maximum")
	}
	var outcomes []string
	for _, op := range used {
		if details := append(op.attempts(), op.refusals()...); len(details) > 0 || op.Succeeded < op.Latency.Count {
			outcomes = append(outcomes, op.Name+": "+strings.Join(op.endings(l.Storm), ", "))
			outcomes = append(outcomes,
				"  "+human.Count(op.Requests.Sent)+" sent: "+cmp.Or(strings.Join(details, ", "), "none repeated"))
		}
	}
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

// endings counts the operations by how they ended.
func (o *Op) endings(storm bool) []string {
	expected := "refused as expected"
	if storm {
		expected = "optional and dropped"
	}
	others := counts(count{o.Expected, expected}, count{o.Failed, "failed"}, count{o.Unfinished, "unfinished"})
	return append([]string{human.Count(o.Succeeded) + " succeeded"}, others...)
}

// attempts counts the requests that were not simply answered.
func (o *Op) attempts() []string {
	q := o.Requests
	return counts(count{q.Retried, "retried"}, count{q.TimedOut, "timed out"}, count{q.Busy, "answered BUSY"},
		count{o.Wrong, "answered wrongly"}, count{q.Abandoned, "abandoned at the end"})
}

// refusals counts the replies of each status that attempts does not name.
func (o *Op) refusals() (parts []string) {
	for _, s := range o.Statuses {
		if busy := s.Code == busyStatus && s.Count == o.Requests.Busy; s.Code != 0 && !busy {
			parts = append(parts,
				human.Count(s.Count)+" answered: "+cmp.Or(s.Name, fmt.Sprintf("status 0x%04x", s.Code)))
		}
	}
	return parts
}
