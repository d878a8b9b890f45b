package job

import (
	"errors"
	"fmt"
	"time"

	"ibstress/internal/lab"
)

// Event is an action on the lab, at a time from the start of its phase.
type Event struct {
	At time.Duration
	lab.Action
	// Origin is where it, or its node, stands in its profile, and AtOrigin where its time does.
	Origin, AtOrigin string
}

// checkEvents refuses events that the target cannot carry out, or that would come too late.
func (p *Plan) checkEvents() error {
	var events []Event
	var actions []lab.Action
	for _, phase := range p.Phases {
		for _, e := range phase.Events {
			if length := phase.length(); length > 0 && e.At >= length {
				return fmt.Errorf("%s: the %s at %v would come after its phase, which lasts %v", e.AtOrigin, e.Kind, e.At, length)
			}
			events, actions = append(events, e), append(actions, e.Action)
		}
	}
	if len(events) > 0 && !p.NeedsSA() {
		return fmt.Errorf("%s: an event acts on a lab, and no load of this profile uses one", events[0].Origin)
	}
	err := p.Settings.Target.CheckActions(actions...)
	if bad, ok := errors.AsType[*lab.ActionError](err); ok {
		return fmt.Errorf("%s: %w", events[bad.Index].Origin, err)
	} else if err != nil {
		return fmt.Errorf("%s: the target is %s, and %w", events[0].Origin, p.Settings.Target.Name, err)
	}
	return nil
}

// length returns the longest that a phase is to last, or 0 if a load has no set duration.
func (p Phase) length() (length time.Duration) {
	for _, l := range p.Loads {
		if _, resets := l.Job.(Resetter); resets || l.Duration == 0 && !l.Canary {
			return 0
		}
		length = max(length, l.Duration)
	}
	return length
}
