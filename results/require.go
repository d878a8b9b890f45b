package results

import (
	"slices"
	"time"
)

// Require adds limits for Summarize to judge. The scope is "phase/load", or empty for the whole run.
func (r *Result) Require(scope string, limits ...Limit) {
	for _, l := range limits {
		r.Requirements = append(r.Requirements, Requirement{Scope: scope, Limit: l.text})
	}
}

// limitsLatency reports whether a limit on latency covers the load that has a scope.
func (r *Result) limitsLatency(scope string) bool {
	return slices.ContainsFunc(r.Requirements, func(q Requirement) bool {
		limit, err := ParseLimit(q.Limit)
		return err == nil && limit.figure == latencyFigure && (q.Scope == "" || q.Scope == scope)
	})
}

// scope is the loads that a limit covers, and their figures.
type scope struct {
	loads []folded
	total Totals
	back  *Back
}

// scope returns nothing for a load that the run never got to.
func (e *evidence) scope(name string) (scope, error) {
	if name == "" {
		total := e.total
		total.LongestSilenceNS = e.longestSilence() // a canary may have seen what the others did not
		return scope{e.headline, total, e.Back()}, nil
	}
	rounds := e.rounds(name)
	if len(rounds) == 0 {
		return scope{}, nil
	}
	l, err := e.fold(rounds)
	return scope{[]folded{l}, l.total, l.Back}, err
}

// judgeLimits holds each requirement against the figures of its scope.
func (e *evidence) judgeLimits() error {
	for i, q := range e.Requirements {
		limit, err := ParseLimit(q.Limit)
		if err != nil {
			return err
		}
		if limit.IsOnSM() {
			e.Requirements[i] = limit.checkSM(e.Result)
			if q := &e.Requirements[i]; q.Met && e.endedEarly() {
				q.Met, q.Undecided = false, true
				q.Got += ", but the run was cut short"
			}
			continue
		}
		in, err := e.scope(q.Scope)
		if err != nil {
			return err
		}
		q = limit.Check(q.Scope, in.total, in.back)
		if doubt := e.doubt(limit, q, in); doubt != "" {
			q.Met, q.Undecided = false, true
			q.Got += ", but " + doubt
		}
		e.Requirements[i] = q
	}
	return nil
}

// doubt says why a limit's figure does not decide it; nothing if it does.
func (e *evidence) doubt(limit Limit, q Requirement, in scope) string {
	hasSA := slices.ContainsFunc(in.loads, func(l folded) bool { return l.Unit == "" })
	switch {
	case !q.Met && e.endedEarly() && limit.wasOpen(in):
		return "the run was cut short"
	case !q.Met:
		if by := e.excuse(limit, in); by != "" {
			return by.Words() + " set that, not the SM"
		}
	case e.endedEarly():
		return "the run was cut short"
	case limit.figure == silenceFigure && !hasSA:
		return "no load here asks an SA"
	case limit.figure == silenceFigure && e.endsWithoutSA():
		return "the SA was still shut at the end"
	case limit.figure == backFigure && q.Scope == "" && e.newMasterAfterStorms():
		return "the SM changed again later, and nothing brought the ports back from that"
	}
	return ""
}

// endedEarly reports whether the run was cut short. A merge that lacks ranks is partial too, but its ranks ran to their end.
func (r *Result) endedEarly() bool { return r.Partial && r.EndedBy != MissingRanks }

// wasOpen reports whether a limit that is not met could still have been, had the run gone on.
func (l Limit) wasOpen(in scope) bool {
	if in.back == nil || l.figure != backFigure {
		return in.total.Operations() == 0 && (in.back == nil || l.figure != silenceFigure)
	}
	_, reached := in.back.Until(l.percent)
	return !reached && in.total.Failed == 0 && l.holds(float64(in.total.DurationNS))
}

// excuse returns what, other than the SM, set a figure that missed its limit, if the SM alone might have met it.
func (e *evidence) excuse(limit Limit, in scope) Bottleneck {
	t, setBy := in.total, e.setBy(in.loads)
	if t.Failed+t.Unfinished > 0 || len(e.Ports.Failed) > 0 {
		return ""
	}
	switch limit.figure {
	case latencyFigure:
		by := setBy.P50
		if limit.percent > 50 {
			by = setBy.P99
		}
		if by == ByOwnQueue { // without the usual wait in it; a stall still counts
			limit.bound += float64(t.Attempt.P50 - t.Attempt.Min)
		} else { // without the wait to leave
			t.Latency, t.Unsent = t.Attempt, 0
		}
		if limit.isUpper() && limit.Check("", t, nil).Met {
			return by
		}
	case rateFigure: // at best, a request of every port is answered in each round trip
		inFlight := min(t.Succeeded, int64(max(e.Ports.Total, ampleWindow)))
		if setBy.Rate != ByPorts && limit.holds(float64(inFlight)/time.Duration(t.Attempt.Min).Seconds()) {
			return setBy.Rate
		}
	case backFigure:
		if in.back == nil {
			return ""
		}
		overhead := e.overheadNS() / int64(in.loads[0].rounds)
		if ns, ok := in.back.Until(limit.percent); ok && limit.holds(float64(ns-overhead)) {
			return ByLab
		}
		soonest := t.Attempt.Min // at best, all are back one round trip after the SA opens
		if f := e.Failover(); f != nil {
			soonest += f.OpenNS
		}
		if setBy.Rate != ByPorts && limit.holds(float64(soonest)) {
			return setBy.Rate
		}
	}
	return ""
}

// newMasterAfterStorms reports whether a new SM took over in a phase after the last
// storm. That storm's ports were verified before it, and no host has answered it.
func (e *evidence) newMasterAfterStorms() bool {
	loads := e.measured()
	for i, l := range slices.Backward(loads) {
		if l.Back == nil || l.Canary {
			continue
		}
		next := slices.IndexFunc(loads[i:], func(later placed) bool { return later.phase != l.phase })
		return l.Storm && next >= 0 && slices.ContainsFunc(e.Events, func(event Event) bool {
			return event.Name == newMaster && event.Time.After(loads[i+next].phase.Start)
		})
	}
	return false
}
