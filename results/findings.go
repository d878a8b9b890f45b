package results

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"ibstress/internal/human"
)

// evidence is a result with the sums that its findings are derived from.
type evidence struct {
	*Result
	// loads has each measured load with its rounds added up, and headline those that are no mere canaries.
	loads, headline []folded
	total           Totals
}

func (r *Result) evidence() (*evidence, error) {
	e := &evidence{Result: r}
	onlyCanaries := r.onlyCanaries()
	for _, first := range r.firstRounds() {
		l, err := r.fold(r.rounds(first.scope()))
		if err != nil {
			return nil, err
		}
		e.loads = append(e.loads, l)
		if onlyCanaries || !l.Canary {
			e.headline = append(e.headline, l)
		}
	}
	var err error
	e.total, err = r.Totals()
	return e, err
}

// found returns one finding.
func found[N int | int64 | float64](value N, text, advice string) []Finding {
	return []Finding{{Value: float64(value), Text: text, Advice: advice}}
}

// eachLoad looks at each headline load, and names it if the run has several.
func eachLoad(find func(*evidence, folded) []Finding) func(*evidence) []Finding {
	return func(e *evidence) (all []Finding) {
		for _, l := range e.headline {
			for _, f := range find(e, l) {
				if len(e.loads) > 1 {
					f.Text = l.label() + ": " + f.Text
				}
				all = append(all, f)
			}
		}
		return all
	}
}

func cutShort(e *evidence) []Finding {
	switch {
	case !e.Partial:
		return nil
	case e.EndedBy == MissingRanks:
		return found(1, "ranks are missing: this is only "+e.Shard.String(), "")
	case e.EndedBy == Interrupted:
		return found(1, "the run was interrupted, and the figures are those until then", "")
	}
	return found(1, "the run ended early, and the figures are those until then", "")
}

func runErrors(e *evidence) (all []Finding) {
	for _, text := range e.Errors {
		all = append(all, Finding{Value: 1, Text: text})
	}
	return all
}

// unfitReplies covers the wrong answers of a run that has not named the field of any. A retry makes none right.
func unfitReplies(e *evidence) (all []Finding) {
	if _, named := e.Finding(FindingWrongAnswer); named {
		return nil
	}
	for _, l := range e.loads {
		for _, op := range l.Ops {
			if op.Wrong > 0 {
				text := fmt.Sprintf("%s: %s to its %s did not fit the request", l.label(), human.Plural(op.Wrong, "answer"), op.Name)
				all = append(all, found(op.Wrong, text, "")...)
			}
		}
	}
	return all
}

// failedPorts has a finding for each of the most frequent causes, and one for the rest.
func failedPorts(e *evidence) (all []Finding) {
	causes := groupBy(e.Ports.Failed, func(port *FailedPort) string { return port.Cause })
	slices.SortStableFunc(causes, func(a, b []FailedPort) int { return cmp.Compare(len(b), len(a)) })
	rest := len(e.Ports.Failed)
	for _, ports := range causes[:min(len(causes), namesShown)] {
		var names []string
		for _, port := range ports {
			names = append(names, e.Ports.name(port.GUID))
		}
		text := fmt.Sprintf("%s: %s\n%s", human.Plural(len(ports), "port"), ports[0].Cause, firstOf(names))
		if len(ports) > namesShown {
			text += "; --json has all, in ports.failed"
		}
		all = append(all, Finding{Value: float64(len(ports)), Text: text})
		rest -= len(ports)
	}
	if rest > 0 {
		text := human.Plural(rest, "port") + ", of " + human.Plural(len(causes)-namesShown, "other cause")
		all = append(all, Finding{Value: float64(rest), Text: text + "; --json has all, in ports.failed"})
	}
	if len(all) > 0 {
		all[len(all)-1].Advice = e.failureAdvice(e.total)
	}
	return all
}

// failureAdvice is for failures whose own cause may say nothing of a remedy.
func (e *evidence) failureAdvice(t Totals) string {
	collapsed := slices.ContainsFunc(e.headline, func(l folded) bool { return l.collapse > 0 })
	switch {
	case t.Failures() == 0 && e.SM != nil: // the SA has answered all, so load is not the cause
		return "--keep-lab DIR, for the SM's options, log and tables"
	case t.Failures() == 0, t.Requests.TimedOut == 0:
		return "--verbose, for how the SA answered each operation"
	case e.IsStorm() && collapsed:
		return "a longer --give-up, or fewer ports or paths"
	case e.IsStorm() && len(t.refusals()) > 0: // its timeouts are those of any takeover
		return "--verbose, for how the SA answered each operation"
	case e.IsStorm():
		return "a longer --give-up"
	case len(e.Events) > 0:
		return "a longer -t or more --retries, if requests went unanswered during an event"
	}
	return "less load, a longer -t, or more --retries"
}

// failedOperations covers the failures that no failed port stands for, such as a canary's.
func failedOperations(e *evidence) (all []Finding) {
	for _, l := range e.loads {
		failed := l.total.Failed
		if !e.Partial { // what an interruption cuts off is no fault of the run
			failed += l.total.Unfinished
		}
		if failed > 0 && len(e.Ports.Failed) == 0 {
			text := fmt.Sprintf("%s of %s", human.Plural(failed, "operation"), l.label())
			reasons := strings.Join(append(l.total.refusals(), l.total.attempts()...), ", ")
			all = append(all, found(failed, strings.TrimSuffix(text+": "+reasons, ": "), e.failureAdvice(l.total))...)
		}
	}
	return all
}

func unsentOperations(e *evidence) (all []Finding) {
	for _, l := range e.loads {
		if n := l.total.Unsent; n > 0 {
			text := fmt.Sprintf("%s fell behind its rate, and never sent %s", l.label(), human.Plural(n, "operation"))
			all = append(all, found(n, text, "")...)
		}
	}
	return all
}

func missedLimits(e *evidence) (all []Finding) {
	for _, q := range e.Requirements {
		if !q.Met && !q.Undecided {
			all = append(all, Finding{Value: 1, Text: "missed " + q.String()})
		}
	}
	return all
}

func undecidedLimits(e *evidence) (all []Finding) {
	for _, q := range e.Requirements {
		if q.Undecided {
			all = append(all, Finding{Value: 1, Text: q.String()})
		}
	}
	return all
}

// isSample reports whether the user has set a load's rate or its time, whatever the number of ports.
func (e *evidence) isSample() bool {
	return slices.ContainsFunc(e.headline, func(l folded) bool {
		return l.hasRate() || canonical("duration", l.Settings["duration"]) != ""
	})
}

func untriedPorts(e *evidence) []Finding {
	if e.Ports.Unreached == 0 || e.Partial || e.isSample() {
		return nil
	}
	return found(e.Ports.Unreached, "the load ended before the turn of "+e.untried(), "")
}

func sampledPorts(e *evidence) []Finding {
	if e.Ports.Unreached == 0 || e.Partial || !e.isSample() {
		return nil
	}
	return found(e.Ports.Unreached, "the load ended before the turn of "+e.untried(), "")
}

func (e *evidence) untried() string {
	return human.Count(e.Ports.Unreached) + " of " + human.Plural(e.Ports.Total, "port")
}

func stormsApart(e *evidence) []Finding {
	for _, l := range e.measured() {
		if p := l.phase; l.Storm && p.LastStartNS > 0 && p.LastStartNS >= p.FirstEndNS {
			text := "the ranks made no storm together: one was done before another began, %s after the first"
			return found(time.Duration(p.LastStartNS).Seconds(), fmt.Sprintf(text, human.Duration(p.LastStartNS)), "")
		}
	}
	return nil
}

func ranksApart(e *evidence) []Finding {
	for _, l := range e.headline {
		if l.apartNS > 0 {
			text := fmt.Sprintf("the ranks began %s up to %s apart, and that is in its rate and its time",
				l.phase.planned(), human.Duration(l.apartNS))
			return found(time.Duration(l.apartNS).Seconds(), text, "")
		}
	}
	return nil
}

func windowLimit(e *evidence, l folded) []Finding {
	if !l.by.InFlightLimit() {
		return nil
	}
	figure := "rate"
	if l.Storm {
		figure = "time"
	} else if l.hasRate() {
		figure = "rate and the latency"
	}
	text := fmt.Sprintf("%s set the %s, and the SM may take more: %s in flight, and a reply takes %s",
		l.by.Words(), figure, human.Count(l.heldAt()), human.Duration(l.total.Attempt.P50))
	return found(l.heldAt(), text, e.remedy(l))
}

// remedy says how to get past a load's limit on requests in flight.
func (e *evidence) remedy(l folded) string {
	_, capped := e.Finding("sa_cap")
	switch {
	case l.by == ByLink && capped: // all ranks on a port share it
		return "a higher cap in the kernel, or ranks on other ports"
	case l.by == ByLink && e.Settings["lab-link"] == "ibsim": // and all ranks share ibsim's
		return "the lab's direct link"
	case l.by == ByLink:
		return "more workers or ranks"
	case l.by == ByPorts:
		return "more ports"
	case l.Window.Adaptive && l.smallWindow:
		return "a looser limit on latency, which kept the window small"
	case l.Window.Adaptive:
		return "a longer run, or a large --window"
	}
	return "a larger --window, or none"
}

func generatorLimit(e *evidence, l folded) []Finding {
	switch {
	case l.by == ByGenerator && e.Simulated:
		return found(l.CPUShare, "the generator set the rate, not the model", "")
	case l.by == ByGenerator:
		text := fmt.Sprintf("the generator set the rate, not the SM: its busiest worker ran for %.0f%% of the time",
			100*l.CPUShare)
		return found(l.CPUShare, text, "more --workers, or a machine with CPUs to spare")
	case l.sentLate:
		text := "the generator sent up to " + human.Duration(l.Plan.BehindNS) +
			" late though the SM kept up, and that sets p99"
		return found(l.CPUShare, text, "a machine with CPUs to spare")
	}
	return nil
}

// overheadNS returns for how long a lab may have kept its SM from a CPU in
// a takeover, if that is a twentieth of the time until the last port was back.
func (e *evidence) overheadNS() (ns int64) {
	f := e.Failover()
	if !f.hasCause() || e.SM == nil || e.SM.SMSetup == nil {
		return 0
	}
	for _, stage := range e.SM.Stages {
		if stage.Name != StageDetect { // the SM then waits, and needs none
			ns += stage.OwnNS
		}
	}
	if ns < e.total.DurationNS/20 {
		return 0
	}
	return ns
}

func labOverhead(e *evidence) []Finding {
	ns := e.overheadNS()
	if ns == 0 {
		return nil
	}
	return found(time.Duration(ns).Seconds(), "for up to "+human.Duration(ns)+", ibstress kept OpenSM from a CPU", "")
}

func cpuQuota(e *evidence) []Finding {
	n := e.Environment.Throttled
	if n == 0 {
		return nil
	}
	return found(n, "a CPU quota stopped the generator "+human.Plural(n, "time")+
		", and those pauses are in the latencies", "")
}

func collapse(_ *evidence, l folded) []Finding {
	if l.collapse == 0 {
		return nil
	}
	text := "collapse: for " + human.Duration(int64(l.collapse)) +
		" the SA kept answering, but mostly too late to count"
	return found(l.collapse.Seconds(), text, "")
}

// notableSilence is the shortest that is a finding. A lost request's default timeout is shorter.
const notableSilence = int64(250 * time.Millisecond)

func stall(e *evidence) []Finding {
	silence := e.longestSilence()
	if silence < max(notableSilence, 2*e.total.Attempt.P50) {
		return nil
	}
	text := "the SA answered nothing for " + human.Duration(silence)
	if steady := e.total.steady(99); steady > 2*e.total.Latency.P99 {
		text += "; a client that kept asking would have seen a p99 of " + human.Duration(steady)
	}
	return found(time.Duration(silence).Seconds(), text, "")
}

func (e *evidence) longestSilence() (ns int64) {
	for _, l := range e.loads {
		ns = max(ns, l.LongestSilenceNS)
	}
	return ns
}

// shortTimeout finds an adaptive window that fell to one request while a tenth
// or more of the requests were answered only after their timeout.
func shortTimeout(e *evidence) []Finding {
	for _, l := range e.loads {
		w := l.Window
		shrank := w.Adaptive && w.Min <= max(l.Workers, 1) && w.Min < w.Max
		if share := l.total.TimeoutShare(); shrank && share >= 0.1 && 2*l.lateReplies >= l.total.Requests.TimedOut {
			return found(share, "the SA's pauses outlast the timeout, which shrank the window and lowered the rate", "")
		}
	}
	return nil
}

// amplified is the amplification from which any load reports it.
const amplified = 1.5

func amplification(_ *evidence, l folded) []Finding {
	useful := l.total.Succeeded
	if !l.Storm { // a host's expected operations are those that it can do without
		useful += l.total.Expected
	}
	factor := float64(l.total.Requests.Sent) / float64(max(useful, 1))
	if useful == 0 || factor < amplified && !l.Storm {
		return nil
	}
	return found(factor, human.Rate(factor)+" requests were sent for each operation that succeeded", "")
}

// shortestCollapse tells a collapse from the backlog that an SA works off after a pause.
const shortestCollapse = 500 * time.Millisecond

// Collapse returns for how long more of the load's replies came too late than in time,
// after its end too; 0 if it is only a moment.
func (l *Load) Collapse() time.Duration {
	d := time.Duration(l.LateAfterNS)
	for _, step := range l.Timeline {
		if step.Late > step.Answered {
			d += time.Duration(step.LengthNS)
		}
	}
	if d < shortestCollapse {
		return 0
	}
	return d
}
