package results

import (
	"slices"
	"strings"
)

// upgrade gives a result that an earlier release saved the fields that it
// lacks. Only here does a load's kind decide anything.
func (r *Result) upgrade() error {
	for i := range r.Phases {
		for j := range r.Phases[i].Loads {
			switch l := &r.Phases[i].Loads[j]; l.Kind {
			case "hbl", "verbs":
				l.Unit = Calls
				if l.Settings["ops"] == "all" {
					l.Settings["ops"] = map[string]string{"hbl": "cq,cc-cq,qp,fifo,encap,query", "verbs": "cq,qp"}[l.Kind]
				}
			case "failover":
				l.Storm = true
			}
		}
	}
	if r.Partial && r.EndedBy == "" {
		r.EndedBy = r.likelyEnding()
	}
	if r.UnloadedLatencyNS > 0 {
		return nil
	}
	e, err := r.evidence()
	if err == nil {
		e.recordBottlenecks()
	}
	return err
}

// likelyEnding is what cut a run short that did not record it. An interrupt was no error.
func (r *Result) likelyEnding() Ending {
	switch {
	case len(r.Errors) > 0:
		return Unavailable
	case slices.ContainsFunc(r.Warnings, func(text string) bool { return strings.HasPrefix(text, "missing rank") }):
		return MissingRanks
	}
	return Interrupted
}
