package study

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"ibstress/internal/human"
	"ibstress/results"
)

// slack is how far short of its planned rate a load may fall.
const slack = 0.02

func headline(r *results.Result) []*results.Load {
	var loads []*results.Load
	for i := range r.Phases {
		loads = append(loads, r.Headline(&r.Phases[i])...)
	}
	return loads
}

func hasRate(l *results.Load) bool { return l.Plan != nil && l.Plan.QPS > 0 }

// paced reports whether all that a run measures has a fixed rate.
func paced(r *results.Result) bool {
	return !slices.ContainsFunc(headline(r), func(l *results.Load) bool { return !hasRate(l) })
}

// sustained returns the share of its planned rate that the slowest load achieved.
func sustained(r *results.Result) float64 {
	share := 1.0
	for _, l := range headline(r) {
		t, err := l.Totals()
		if err != nil || !hasRate(l) || t.Operations() == 0 {
			continue
		}
		planned := float64(t.Operations()) / l.Plan.QPS
		if d, err := time.ParseDuration(l.Settings["duration"]); err == nil && l.Settings["arrivals"] == "poisson" {
			planned = max(planned, d.Seconds()) // chance may have planned fewer
		}
		done := float64(t.Succeeded+t.Expected) / float64(t.Operations())
		share = min(share, done*planned/(planned+lag(l, t, planned)))
	}
	return share
}

// lag returns how many seconds a load was behind its plan at the end. On an SM that keeps up
// it still runs over, by a round trip for each step of the last task. How much of that a
// load really needed shows in its median latency, which holds half of a lag that grew steadily.
func lag(l *results.Load, t results.Totals, planned float64) float64 {
	over, trip := l.DurationNS-int64(planned*1e9), l.Unloaded()
	tail := int64(len(l.Ops)) * trip
	if l.Storm && l.Back != nil {
		tail = min(t.Operations()/max(l.Back.Ports, 1)*trip, int64(longestTail*planned*1e9))
	}
	return time.Duration(max(0, over-tail, min(over-trip, 2*(t.Latency.P50-trip)))).Seconds()
}

// longestTail is the share of its plan by which a storm may run over. It has a fixed number of
// requests, so a high rate makes it so short that its ports' steps, and not the rate, set its time.
const longestTail = 0.25

// wantsSpeed reports whether a limit is one that a low rate misses, and a higher one meets.
func wantsSpeed(q results.Requirement) bool {
	return strings.HasPrefix(q.Limit, "qps>") || strings.HasPrefix(q.Limit, "rate>") || strings.HasPrefix(q.Limit, "back")
}

// fault says why a trial was more than the SM could take; nothing if it was not.
// Limits that a low rate would miss count only with everyLimit.
func fault(r *results.Result, everyLimit bool) string {
	var faults []string
	for _, q := range r.Requirements {
		if !q.Met && (everyLimit || !wantsSpeed(q)) {
			faults = append(faults, "missed "+limitName(q))
		}
	}
	unlimited := *r
	unlimited.Requirements = nil
	if v := unlimited.Verdict(); r.Partial && len(r.Errors) > 0 {
		faults = append(faults, r.Errors[0])
	} else if !v.Good {
		faults = append(faults, v.Text)
	}
	if share := sustained(r); share < 1-slack {
		faults = append(faults, fmt.Sprintf("reached %d%% of its rate", int(100*share)))
	}
	if _, ok := r.Finding(results.FindingCollapse); ok && len(faults) > 0 {
		faults = append(faults, "collapse")
	}
	return strings.Join(faults, "; ")
}

func limitName(q results.Requirement) string {
	if q.Scope == "" {
		return q.Limit
	}
	return q.Limit + " in " + q.Scope
}

// outcome sums a trial up in a few words.
func outcome(t *results.Trial) string {
	r := &t.Result
	text := cmp.Or(t.Fault, "ok")
	if i := slices.IndexFunc(r.Requirements, func(q results.Requirement) bool { return !q.Met }); i >= 0 && t.Fault == "" {
		text = "sustained, but too slow for " + limitName(r.Requirements[i])
	}
	if r.LimitedBy != "" {
		text += "; limited by " + r.Limit()
	}
	return text
}

const mads = "MADs"

// queueing is how many times slower than under light load an SM answers once requests wait for it.
const queueing = 1.5

// ownLimit returns a finding if ibstress, and not the SM, may have made a trial fail.
func ownLimit(failed, light *results.Result) (f results.Finding, ok bool) {
	if f, ok = failed.Finding(results.FindingWindowLimit); ok {
		return f, true
	}
	if caveats := failed.Caveats(); len(caveats) > 0 {
		return results.Finding{Name: "generator_limit", Text: caveats[0]}, true
	}
	if failed.Unit() != mads { // a verbs call does its work on the caller's CPU
		return f, false
	}
	now, errNow := failed.Totals()
	then, errThen := light.Totals()
	if errNow != nil || errThen != nil || sustained(failed) >= 1-slack || now.Requests.Retried+now.Failed > 0 ||
		float64(now.Attempt.P50) > queueing*float64(then.Attempt.P50) {
		return f, false
	}
	if failed.IsStorm() {
		return results.Finding{Name: results.FindingWindowLimit, Value: float64(failed.Ports.Total), Text: fmt.Sprintf(
			"each port waits for one reply before its next request, and the SM still answered in %s: try more ports", human.Duration(now.Attempt.P50))}, true
	}
	return results.Finding{Name: "generator_limit", Text: fmt.Sprintf(
		"the generator was the limit, not the SM, which still answered in %s; try a larger --window, more ports or more --workers", human.Duration(now.Attempt.P50))}, true
}
