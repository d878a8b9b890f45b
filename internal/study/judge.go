package study

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ibstress/results"
)

// wantsSpeed reports whether a limit is one that a low rate misses, and a higher one meets.
func wantsSpeed(q results.Requirement) bool {
	return strings.HasPrefix(q.Limit, "qps>") || strings.HasPrefix(q.Limit, "rate>") ||
		strings.HasPrefix(q.Limit, "back")
}

// fault says why a trial does not pass; nothing if it does. In a search for the largest
// fabric every limit counts, and every port. Elsewhere the limits that a low rate would miss do not.
func fault(r *results.Result, sizing bool) string {
	var faults []string
	for _, q := range r.Requirements {
		if !q.Met && (sizing || !wantsSpeed(q)) {
			faults = append(faults, "missed "+limitName(q))
		}
	}
	unlimited := *r
	unlimited.Requirements = nil
	d := unlimited.Diagnose()
	_, collapsed := d.Finding(results.FindingCollapse)
	switch {
	case r.Partial && len(r.Errors) > 0:
		faults = append(faults, r.Errors[0])
	case !d.Verdict.Good, sizing && r.Ports.Unreached > 0, collapsed && len(faults) > 0:
		faults = append(faults, d.Verdict.Text)
	}
	if d.Sustained < results.SustainedShare {
		faults = append(faults, fmt.Sprintf("reached %d%% of its rate", int(100*d.Sustained)))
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
	i := slices.IndexFunc(r.Requirements, func(q results.Requirement) bool { return !q.Met })
	if i >= 0 && t.Fault == "" {
		text = "sustained, but too slow for " + limitName(r.Requirements[i])
	}
	if r.LimitedBy != "" {
		text += "; limited by " + r.LimitedBy.Words()
	}
	return text
}
