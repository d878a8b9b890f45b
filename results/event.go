package results

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"ibstress/internal/human"
)

// Event is something that was done to the fabric or its SM during a run, or seen to happen.
type Event struct {
	// Name is an action (unlink, relink, sweep, freeze, restart, crash,
	// handover), or an observation (sm-master, hosts-told, sa-up, no-master).
	Name string    `json:"name"`
	Time time.Time `json:"time"`
	// Node is what it acted on: a host, a switch or an SM.
	Node string `json:"node,omitempty"`
	// Description is the node's, if that is not its name. Port is that of a single cable.
	Description string `json:"description,omitempty"`
	Port        int    `json:"port,omitempty"`
	// DurationNS is how long a freeze lasted.
	DurationNS int64 `json:"duration_ns,omitempty"`
}

// String returns the event without its time: "unlink L0".
func (e Event) String() string { return strings.TrimSpace(e.Name + " " + e.Where()) }

// Where names what it acted on, for people: "leaf1 port 33".
func (e Event) Where() string {
	node := cmp.Or(e.Description, e.Node)
	if e.Port == 0 {
		return node
	}
	return fmt.Sprintf("%s port %d", node, e.Port)
}

// AddEvents adds the events that r does not have yet, and keeps all in the order of time.
func (r *Result) AddEvents(events ...Event) {
	for _, e := range events {
		same := func(x Event) bool {
			return x.Name == e.Name && x.Node == e.Node && x.Port == e.Port && x.Time.Equal(e.Time)
		}
		if !slices.ContainsFunc(r.Events, same) {
			r.Events = append(r.Events, e)
		}
	}
	slices.SortStableFunc(r.Events, func(a, b Event) int { return a.Time.Compare(b.Time) })
}

const newMaster, saOpen, noMaster = "sm-master", "sa-up", "no-master"

// consequences has plain words for the events that follow from an action.
var consequences = map[string]string{
	newMaster: "new master", "hosts-told": "hosts reached", saOpen: "SA open", noMaster: "all stand by after",
}

// Words returns the event without its time, for people: "new master H0".
func (e Event) Words() string {
	return strings.TrimSpace(cmp.Or(consequences[e.Name], e.Name) + " " + e.Where())
}

const eventsShown = 8

// EventLines returns a line for each of the first actions and what followed it, timed from the
// start of the first measured phase. It returns none if each is the cause of a storm, which has its own times.
func (r *Result) EventLines() (lines []string) {
	loads := r.measured()
	if len(loads) == 0 {
		return nil
	}
	causes := 0
	for _, l := range loads {
		if l.Failover.hasCause() {
			causes++
		}
	}
	for _, e := range r.Events {
		at := fmt.Sprintf(" at %.2f s", e.Time.Sub(loads[0].phase.Start).Seconds())
		switch {
		case consequences[e.Name] != "" && len(lines) > 0:
			lines[len(lines)-1] += ", " + e.Words() + at
		case e.DurationNS > 0:
			lines = append(lines, e.Words()+at+", for "+human.Duration(e.DurationNS))
		default:
			lines = append(lines, e.Words()+at)
		}
	}
	if len(lines) <= causes {
		return nil
	}
	if more := len(lines) - eventsShown; more > 0 {
		lines = append(lines[:eventsShown], "and "+human.Count(more)+" more; --json has all, in events")
	}
	return lines
}
