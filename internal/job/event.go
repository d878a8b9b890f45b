package job

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/option"
)

// Event is something to do to a lab, at a time from the start of its phase.
type Event struct {
	At     time.Duration
	Action Action
	// Node is a host or a switch: a name, a description or a GUID. Port, if not 0, picks one of its cables.
	Node string
	Port int
	// Duration is the length of a Freeze or a Reboot. After an Unlink or a Stop, it is when that is undone.
	Duration time.Duration
	// Count, if not 0, is how often it happens, Every so long.
	Count int
	Every time.Duration
	// Origin names the file and line that describe it, if any.
	Origin string
}

// Action is what an event does, or the cause of a failover.
type Action string

// The actions. The last two are causes only.
const (
	Unlink   Action = lab.Unlink
	Relink   Action = lab.Relink
	Reboot   Action = lab.Reboot
	Sweep    Action = lab.Sweep
	Freeze   Action = lab.Freeze
	Restart  Action = lab.Restart
	Crash    Action = lab.Crash
	Stop     Action = lab.Stop
	Start    Action = lab.StartSM
	Handover Action = lab.Handover
	Failback Action = lab.Failback
	PowerOn  Action = lab.PowerOn
)

// undoneBy has the action that ends one with a Duration.
var undoneBy = map[Action]Action{Unlink: Relink, Stop: Start}

const (
	// longestEvent bounds an event's time and duration, and maxEvents those of a phase, with their repeats.
	longestEvent = 30 * 24 * time.Hour
	maxEvents    = 100_000
)

// Options returns the event's keys, bound to e.
func (e *Event) Options() option.List {
	length := option.Duration(time.Millisecond, longestEvent)
	return option.List{
		{Name: "at", Value: option.One(&e.At, option.Duration(0, longestEvent))},
		{Name: "action",
			Value: option.OneOf(&e.Action, Unlink, Relink, Reboot, Sweep, Freeze, Restart, Crash, Stop, Start, Handover)},
		{Name: "node", Value: option.Text(&e.Node)},
		{Name: "port", Value: option.Int(&e.Port, 1, 255)},
		{Name: "duration", Value: option.One(&e.Duration, length)},
		{Name: "every", Value: option.One(&e.Every, length)},
		{Name: "count", Value: option.Int(&e.Count, 1, 1000)},
	}
}

// OnLab returns the event as a lab carries it out.
func (e Event) OnLab() lab.Action {
	return lab.Action{Kind: string(e.Action), Node: e.Node, Port: e.Port, Duration: e.Duration}
}

// ActsOnNode reports whether it does so, and not on the SM.
func (e Event) ActsOnNode() bool { return e.OnLab().TakesNode() }

// Check refuses an event that lacks a key, or has one too many.
func (e Event) Check() error {
	needs := func(line string) error { return errors.New("this event needs a line such as " + line) }
	hasLength := e.Action == Freeze || e.Action == Reboot || undoneBy[e.Action] != ""
	switch {
	case e.Action == "":
		return needs(`action = "sweep"`)
	case e.ActsOnNode() && e.Node == "":
		return needs(`node = "L0"`)
	case e.Action == Freeze && e.Duration == 0:
		return needs(`duration = "3s"`)
	case e.Count > 1 && e.Every == 0:
		return needs(`every = "3s"`)
	case e.Every != 0 && e.Count == 0:
		return needs(`count = 10`)
	case !e.ActsOnNode() && e.Node != "":
		return fmt.Errorf("%s takes no node", e.Action)
	case e.Port != 0 && e.Action != Unlink && e.Action != Relink:
		return fmt.Errorf("%s takes no port", e.Action)
	case e.Duration != 0 && !hasLength:
		return fmt.Errorf("%s takes no duration", e.Action)
	case e.Every != 0 && e.Every <= e.Duration:
		return fmt.Errorf("it lasts %v, so it cannot come every %v", e.Duration, e.Every)
	}
	return e.Options().Check()
}

// schedule returns each single action of some events, in the order of time.
func schedule(events []Event) (all []Event, err error) {
	for _, e := range events {
		if err := e.Check(); err != nil {
			return nil, e.Failed(err)
		}
		for n := range max(e.Count, 1) {
			one := Event{At: e.At + time.Duration(n)*e.Every, Action: e.Action, Node: e.Node, Port: e.Port, Origin: e.Origin}
			undo := one
			undo.Action = undoneBy[e.Action]
			undo.At += e.Duration
			if undo.Action != "" && e.Duration != 0 {
				all = append(all, one, undo)
			} else {
				one.Duration = e.Duration
				all = append(all, one)
			}
		}
		if len(all) > maxEvents {
			return nil, e.Failed(fmt.Errorf("a phase has %d events at most, with their repeats", maxEvents))
		}
	}
	slices.SortStableFunc(all, func(a, b Event) int { return cmp.Compare(a.At, b.At) })
	return all, nil
}

// LastEvent returns the time at which the phase's last event begins.
func (stage Stage) LastEvent() time.Duration {
	if len(stage.Events) == 0 {
		return 0
	}
	return stage.Events[len(stage.Events)-1].At
}

// Failed says which event an error is about.
func (e Event) Failed(err error) error {
	return fmt.Errorf("%s: %w", cmp.Or(e.Origin, fmt.Sprintf("the event at %v", e.At)), err)
}

// checkEvents refuses events that the target cannot carry out, or that would come too late.
func (p *Plan) checkEvents() error {
	var events []Event
	var actions []lab.Action
	for _, stage := range p.Stages {
		for _, e := range stage.Events {
			if length := stage.length(); length > 0 && e.At >= length {
				return e.Failed(fmt.Errorf("the %s at %v would come after its phase, which lasts %v", e.Action, e.At, length))
			}
			events = append(events, e)
			actions = append(actions, e.OnLab())
		}
	}
	if len(events) > 0 && !p.NeedsSA() {
		return events[0].Failed(errors.New("an event acts on a lab, and no load of this profile uses one"))
	}
	err := p.Config.CheckActions(actions...)
	if bad, ok := errors.AsType[*lab.ActionError](err); ok {
		return events[bad.Index].Failed(err)
	} else if err != nil {
		return events[0].Failed(fmt.Errorf("the target is %s, and %w", p.Target, err))
	}
	return nil
}

// length returns the longest that a phase is to last, or 0 if a load has no set duration.
func (stage Stage) length() (length time.Duration) {
	for _, s := range stage.Sessions {
		if s.Kind.Storm || s.Pace.Duration == 0 && !s.Pace.Canary {
			return 0
		}
		length = max(length, s.Pace.Duration)
	}
	return length
}
