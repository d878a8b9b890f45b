package results

import (
	"fmt"
	"slices"
	"time"

	"ibstress/internal/human"
)

// This file works out from a lab's events when there was no SA.

// closesSA reports whether there is no SA from the event until a master opens one.
func (e Event) closesSA() bool {
	return slices.Contains([]string{"restart", "crash", "stop", noMaster}, e.Name)
}

// next returns the time of the first event with a name after event i, or else the end of the last measured phase.
func (r *Result) next(i int, name string) time.Time {
	if j := slices.IndexFunc(r.Events[i:], func(e Event) bool { return e.Name == name }); j >= 0 {
		return r.Events[i+j].Time
	}
	return r.measuredEnd()
}

func (r *Result) measuredEnd() (at time.Time) {
	for _, l := range r.measured() {
		at = l.phase.end()
	}
	return at
}

func (p *Phase) end() time.Time { return p.Start.Add(time.Duration(p.DurationNS)) }

// outageIn returns the longest time in a phase for which an event left no SA. A load that asked nothing meanwhile has not seen it.
func (r *Result) outageIn(p *Phase) (longest time.Duration) {
	for i, e := range r.Events {
		freeze := e.Name == "freeze"
		if !freeze && !e.closesSA() || e.Time.Before(p.Start) || e.Time.After(p.end()) {
			continue
		}
		outage := min(r.next(i, saOpen).Sub(e.Time), p.end().Sub(e.Time))
		if freeze {
			outage = min(outage, time.Duration(e.DurationNS))
		}
		longest = max(longest, outage)
	}
	return longest
}

// endsWithoutSA reports whether an event has closed the SA, and none was open when the last measured phase ended.
func (r *Result) endsWithoutSA() bool {
	for i, e := range r.Events {
		if e.closesSA() && !r.next(i, saOpen).Before(r.measuredEnd()) {
			return true
		}
	}
	return false
}

func allStoodBy(e *evidence) (all []Finding) {
	for i, event := range e.Events {
		if event.Name == noMaster {
			lasted := e.next(i, newMaster).Sub(event.Time)
			text := fmt.Sprintf("there was no master for %s: the SM on %s gave way, and then both stood by",
				human.Duration(int64(lasted)), event.Where())
			all = append(all, found(lasted.Seconds(), text, "")...)
		}
	}
	return all
}
