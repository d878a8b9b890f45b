package results

import (
	"slices"
	"time"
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
