package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"ibstress/internal/link"
)

// The kinds of Action.
const (
	// Unlink pulls all the cables of a host or a switch, and Relink plugs them in again.
	Unlink = "unlink"
	Relink = "relink"
	// Sweep has the master make a heavy sweep.
	Sweep = "sweep"
	// Freeze stops the master for a while.
	Freeze = "freeze"
	// Restart kills the master, and starts it again on the same host.
	Restart = "restart"
	// Crash kills the master, and leaves it to a standby to notice.
	Crash = "crash"
	// Handover has the master give way to a standby of higher priority.
	Handover = "handover"
	// Stop has the master end cleanly; a standby takes over if there is one. StartSM starts the last such SM again.
	Stop    = "stop"
	StartSM = "start"
	// Failback starts an SM of higher priority than the master's, and leaves the rest to them.
	Failback = "failback"
	// PowerOn boots the hosts that Prepare has turned off: all but those of the SMs and of the clients.
	PowerOn = "power-on"
	// Reboot takes a node's links and all that an SM has set in it, for a while.
	Reboot = "reboot"
)

// Kinds lists the kinds of Action.
var Kinds = []string{Unlink, Relink, Sweep, Freeze, Restart, Crash, Handover, Stop, StartSM, Failback, PowerOn, Reboot}

// Action is something to do to a lab.
type Action struct {
	Kind string
	// Node is for Unlink, Relink and Reboot: a name, a description or a GUID. Port, if not 0, picks one of its cables.
	Node string
	Port int
	// Duration is that of a Freeze, of a Reboot (1 s if 0), and over which a PowerOn is spread.
	Duration time.Duration
	// WithStandby has the lab ready one for a Stop.
	WithStandby bool
}

// TakesNode reports whether the action needs one.
func (a Action) TakesNode() bool { return a.MovesCables() || a.Kind == Reboot }

// MovesCables reports whether the action is an Unlink or a Relink.
func (a Action) MovesCables() bool { return a.Kind == Unlink || a.Kind == Relink }

// ReplacesSM reports whether the action ends in a new master.
func (a Action) ReplacesSM() bool { return a.Kind == Restart || a.Kind == Failback || a.needsStandby() }

func (a Action) needsStandby() bool {
	return a.Kind == Crash || a.Kind == Handover || a.Kind == Stop && a.WithStandby
}

// CheckActions refuses the first action that the lab of c could not do. It starts nothing.
func (c Config) CheckActions(actions ...Action) error {
	y, err := c.layout()
	if err != nil {
		return err
	}
	return y.checkActions(c.Link, actions)
}

// Check refuses the first action that the lab cannot do.
func (l *Lab) Check(actions ...Action) error { return l.checkActions(l.link, actions) }

func (y *layout) checkActions(over string, actions []Action) error {
	for i, a := range actions {
		if err := y.checkAction(over, a); err != nil {
			return &ActionError{i, err}
		}
	}
	return nil
}

func (y *layout) checkAction(over string, a Action) error {
	switch {
	case !slices.Contains(Kinds, a.Kind):
		return fmt.Errorf("no such action as %.40q; there are %s", a.Kind, strings.Join(Kinds, ", "))
	case (a.needsStandby() || a.Kind == Failback) && len(y.hosts) < 2:
		return fmt.Errorf("a %s needs a second host for the standby, and the lab has one", a.Kind)
	case (a.Kind == Handover || a.Kind == Failback) && over == link.Ibsim:
		return fmt.Errorf("a %s needs --lab-link direct: ibsim drops the answer to a standby's trap, "+
			"and has no timeouts, so the standby would wait for good", a.Kind)
	case (a.Kind == PowerOn || a.Kind == Reboot) && over == link.Ibsim:
		return fmt.Errorf("a %s needs --lab-link direct: ibsim's nodes cannot lose their state", a.Kind)
	case !a.TakesNode():
		return nil
	}
	name, err := y.find(a.Node)
	if err == nil && a.Kind == Reboot && name == y.hosts[0] {
		return fmt.Errorf("the first SM runs on %s: use %s or %s for that", name, Restart, Crash)
	}
	if ports := y.nodes[name].ports; err == nil && (a.Port < 0 || a.Port > ports) {
		return fmt.Errorf("%s has the ports 1 to %d, and no port %d", name, ports, a.Port)
	}
	return err
}

// ActionError says which of several actions cannot be done.
type ActionError struct {
	Index int
	Err   error
}

func (e *ActionError) Error() string { return e.Err.Error() }

// Prepare does what an action needs beforehand, and waits until the lab is idle again. It starts standbys,
// has the SA dumped if that is configured, as a timed sweep would have done, and turns off the hosts that are to boot.
func (l *Lab) Prepare(ctx context.Context, a Action) error {
	if err := l.Check(a); err != nil {
		return err
	}
	if a.Kind == PowerOn {
		return l.powerOff(ctx)
	}
	if !a.ReplacesSM() {
		return nil
	}
	l.acting.Lock()
	defer l.acting.Unlock()
	master, err := l.runningMaster()
	if err != nil {
		return err
	}
	standbys := l.wantedStandbys
	if a.needsStandby() {
		standbys = max(standbys, 1)
	}
	ordersSMs := standbys > 0 || a.Kind == Failback
	if ordersSMs {
		err = l.readyStandbys(ctx, master, standbys)
	}
	if err == nil && l.conf.dumpsSA {
		err = master.Signal(syscall.SIGHUP)
	}
	if err == nil && (ordersSMs || l.conf.dumpsSA) {
		l.Settle(ctx, l.sweepLimit())
	}
	return errors.Join(err, context.Cause(ctx))
}

// sweepLimit is how long to wait for a sweep to end, in a lab that another process may keep busy.
func (l *Lab) sweepLimit() time.Duration {
	return 2*time.Second + time.Duration(len(l.guids))*5*time.Millisecond
}

// Do carries out an action. A freeze, a reboot and a power-on return when they are over, and a change of master when
// the new SA is open, or with a StuckError.
func (l *Lab) Do(ctx context.Context, a Action) (Takeover, error) {
	switch err := l.Check(a); {
	case err != nil:
		return Takeover{}, err
	case a.MovesCables():
		return Takeover{}, l.moveCables(a)
	case a.Kind == Reboot:
		return Takeover{}, l.reboot(ctx, a)
	case a.Kind == PowerOn:
		return Takeover{}, l.powerOn(ctx, a)
	}
	l.acting.Lock()
	defer l.acting.Unlock()
	master, err := l.runningMaster()
	switch {
	case a.Kind == StartSM && err == nil:
		err = l.startAgain(a)
	case a.Kind != StartSM && err != nil:
	case a.Kind == Sweep:
		l.record(a, master.host)
		err = master.Signal(syscall.SIGHUP)
	case a.Kind == Freeze:
		err = l.freeze(ctx, a, master)
	default:
		return l.replace(ctx, a)
	}
	return Takeover{}, err
}

func (l *Lab) record(a Action, node string) time.Time {
	now := time.Now()
	l.locked(func() {
		l.events = append(l.events, Event{Name: a.Kind, Time: now, Node: node, Port: a.Port, Duration: a.Duration})
	})
	return now
}

func (l *Lab) freeze(ctx context.Context, a Action, sm *opensm) error {
	l.locked(func() { l.frozen = true })
	defer l.locked(func() { l.frozen = false })
	begun := l.record(a, sm.host)
	err := sm.stop()
	if err == nil {
		err = sleep(ctx, time.Until(begun.Add(a.Duration)))
	}
	if err != nil { // cut short
		l.locked(func() {
			i := slices.IndexFunc(l.events, func(e Event) bool { return e.Name == Freeze && e.Time.Equal(begun) })
			l.events[i].Duration = time.Since(begun)
		})
	}
	return errors.Join(err, sm.Signal(syscall.SIGCONT))
}
