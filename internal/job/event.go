package job

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/option"
)

// Event is something to do to a lab, at a time from the start of its phase.
type Event struct {
	At     time.Duration
	Action Action
	// Node is the host or switch whose cables are pulled or plugged in.
	Node string
	// Duration is the length of a freeze.
	Duration time.Duration
	// Origin names the file and line that describe it, if any.
	Origin string
}

// Action is what an event does.
type Action string

// The actions.
const (
	Unlink   Action = lab.Unlink
	Relink   Action = lab.Relink
	Sweep    Action = lab.Sweep
	Freeze   Action = lab.Freeze
	Restart  Action = lab.Restart
	Crash    Action = lab.Crash
	Handover Action = lab.Handover
)

// longestEvent bounds an event's time and duration.
const longestEvent = 30 * 24 * time.Hour

// Options returns the event's keys, bound to e.
func (e *Event) Options() option.List {
	return option.List{
		{Name: "at", Arg: "D", Value: option.One(&e.At, option.Duration(0, longestEvent))},
		{Name: "action", Arg: "NAME",
			Value: option.OneOf(&e.Action, Unlink, Relink, Sweep, Freeze, Restart, Crash, Handover)},
		{Name: "node", Arg: "NODE", Value: option.Text(&e.Node)},
		{Name: "duration", Arg: "D", Value: option.One(&e.Duration, option.Duration(time.Millisecond, longestEvent))},
	}
}

// OnLab returns the event as a lab carries it out.
func (e Event) OnLab() lab.Action {
	return lab.Action{Kind: string(e.Action), Node: e.Node, Duration: e.Duration}
}

// Check refuses an event that lacks a key, or has one too many.
func (e Event) Check() error {
	switch cables := e.OnLab().MovesCables(); {
	case e.Action == "":
		return errors.New(`this event needs a line such as action = "sweep"`)
	case cables && e.Node == "":
		return errors.New(`this event needs a line such as node = "L0"`)
	case !cables && e.Node != "":
		return fmt.Errorf("%s takes no node", e.Action)
	case e.Action == Freeze && e.Duration == 0:
		return errors.New(`this event needs a line such as duration = "3s"`)
	case e.Action != Freeze && e.Duration != 0:
		return fmt.Errorf("%s takes no duration", e.Action)
	}
	return e.Options().Check()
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
			if err := e.Check(); err != nil {
				return e.Failed(err)
			}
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
