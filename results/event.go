package results

import (
	"fmt"
	"slices"
	"time"

	"ibstress/internal/human"
)

// Event is something that was done to the fabric or its SM during a run, or seen to happen.
type Event struct {
	// Name is an action (unlink, relink, sweep, freeze, restart, crash,
	// handover), or an observation (sm-master, hosts-told, sa-up).
	Name string    `json:"name"`
	Time time.Time `json:"time"`
	// Node is what it acted on: a host, a switch or an SM.
	Node string `json:"node,omitempty"`
	// DurationNS is how long a freeze lasted.
	DurationNS int64 `json:"duration_ns,omitempty"`
}

// String returns the event without its time: "unlink L0".
func (e Event) String() string {
	if e.Node == "" {
		return e.Name
	}
	return e.Name + " " + e.Node
}

// AddEvents adds the events that r does not have yet, and keeps all in the order of time.
func (r *Result) AddEvents(events ...Event) {
	for _, e := range events {
		if !slices.ContainsFunc(r.Events, func(x Event) bool { return x.Name == e.Name && x.Node == e.Node && x.Time.Equal(e.Time) }) {
			r.Events = append(r.Events, e)
		}
	}
	slices.SortStableFunc(r.Events, func(a, b Event) int { return a.Time.Compare(b.Time) })
}

const eventsShown = 8

// events writes a line for each action and what followed it, timed from the start of the
// first measured phase. A failover tells its own story, if there is no other action.
func (p *page) events(r *Result) {
	i := slices.IndexFunc(r.Phases, func(phase Phase) bool { return phase.Measured })
	caused := func(l Load) bool { return l.Failover != nil && l.Failover.Cause != "none" }
	others := len(slices.DeleteFunc(slices.Clone(r.Events), func(e Event) bool {
		return e.Name == "sm-master" || e.Name == "hosts-told" || e.Name == "sa-up"
	}))
	for _, phase := range r.Phases {
		if slices.ContainsFunc(phase.Loads, caused) {
			others--
		}
	}
	if i < 0 || others <= 0 && slices.ContainsFunc(r.Phases[i].Loads, caused) {
		return
	}
	var lines []string
	for _, e := range r.Events {
		at := fmt.Sprintf(" at %.2f s", e.Time.Sub(r.Phases[i].Start).Seconds())
		switch last := len(lines) - 1; {
		case last >= 0 && e.Name == "sm-master":
			lines[last] += "; " + e.String() + at
		case last >= 0 && (e.Name == "hosts-told" || e.Name == "sa-up"):
			lines[last] += ", " + e.Name + at
		case e.DurationNS > 0:
			lines = append(lines, e.String()+at+", for "+human.Duration(e.DurationNS))
		default:
			lines = append(lines, e.String()+at)
		}
	}
	if more := len(lines) - eventsShown; more > 0 {
		lines = append(lines[:eventsShown], "and "+human.Count(more)+" more; --json has all, in events")
	}
	p.row("events", lines...)
}
