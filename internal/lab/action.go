package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"ibstress/internal/human"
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
)

// Kinds lists the kinds of Action.
var Kinds = []string{Unlink, Relink, Sweep, Freeze, Restart, Crash, Handover}

// Action is something to do to a lab.
type Action struct {
	Kind string
	// Node is for Unlink and Relink: a name, a description or a GUID. Port, if not 0, picks one of its cables.
	Node string
	Port int
	// Duration is for Freeze.
	Duration time.Duration
}

// MovesCables reports whether the action takes a Node.
func (a Action) MovesCables() bool { return a.Kind == Unlink || a.Kind == Relink }

// ReplacesSM reports whether the action ends in a new master.
func (a Action) ReplacesSM() bool { return a.Kind == Restart || a.needsStandby() }

func (a Action) needsStandby() bool { return a.Kind == Crash || a.Kind == Handover }

// Takeover is the times of a change of master. Those that did not come are zero.
type Takeover struct {
	// Down is when the old master was killed, or gave way.
	Down time.Time
	// Master is when the new one became the master, and Up when its SA opened.
	Master, Up time.Time
	// FirstTold and LastTold are when it told the first and the last host.
	FirstTold, LastTold time.Time
}

// Once there is a standby, the lab sets the SMs' priorities. A standby that starts with a
// higher one may get the handover while it is still discovering, and both then stand by.
// So it starts below the master, and for a handover the master drops below it.
const (
	masterPriority   = 2
	standbyPriority  = 1
	yieldingPriority = 0
)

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
	case a.needsStandby() && len(y.hosts) < 2:
		return fmt.Errorf("a %s needs a second host for the standby, and the lab has one", a.Kind)
	case a.Kind == Handover && over == link.Ibsim:
		return errors.New("a handover needs --lab-link direct: ibsim drops the answer to a standby's trap, " +
			"and has no timeouts, so the standby would wait for good")
	case !a.MovesCables():
		return nil
	}
	name, err := y.find(a.Node)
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

// Prepare does what an action needs beforehand, and waits until the lab is idle again. It starts a
// standby, and has the SA dumped if that is configured, as a timed sweep would have done.
func (l *Lab) Prepare(ctx context.Context, a Action) error {
	if err := l.Check(a); err != nil || !a.ReplacesSM() {
		return err
	}
	l.acting.Lock()
	defer l.acting.Unlock()
	master, err := l.runningMaster()
	if err != nil {
		return err
	}
	if a.needsStandby() {
		_, err = l.readyStandby(ctx, master)
	}
	if err == nil && l.conf.dumpsSA {
		err = master.Signal(syscall.SIGHUP)
	}
	if err == nil && (a.needsStandby() || l.conf.dumpsSA) {
		l.Settle(ctx, l.sweepLimit())
	}
	return errors.Join(err, context.Cause(ctx))
}

// sweepLimit is how long to wait for a sweep to end, in a lab that another process may keep busy.
func (l *Lab) sweepLimit() time.Duration {
	return 2*time.Second + time.Duration(len(l.guids))*5*time.Millisecond
}

// readyStandby returns a standby below master, which it starts if there is none.
func (l *Lab) readyStandby(ctx context.Context, master *opensm) (standby *opensm, err error) {
	var host string
	l.locked(func() {
		if i := slices.IndexFunc(l.sms, func(sm *opensm) bool { return sm != master && sm.running() }); i >= 0 {
			standby = l.sms[i]
		}
		// The clients' host comes last: a real client does not share its port with the SM.
		for _, h := range l.hosts {
			if h != master.host && !l.isCutOff(h) && (host == "" || host == l.client) {
				host = h
			}
		}
	})
	if standby != nil && standby.priority == standbyPriority && l.isIn(standby, stateStandby) {
		return standby, nil
	}
	if host == "" {
		return nil, errors.New("no host with a cable is left for a standby")
	}
	if standby != nil { // a former master
		if err := l.killSM(standby); err != nil {
			return nil, err
		}
	}
	if err := l.setPriority(ctx, master, masterPriority); err != nil {
		return nil, err
	}
	if standby, err = l.launchSM(host, standbyPriority); err != nil {
		return nil, err
	}
	err = l.await(ctx, standby.process, func() (bool, error) {
		if l.isIn(standby, stateMaster) {
			return false, errors.New("the second OpenSM became a master beside the first; is ignore_other_sm set?")
		}
		return l.isIn(standby, stateStandby), nil
	})
	if err != nil {
		return nil, errors.Join(err, l.killSM(standby))
	}
	go l.watch(standby.process, func() bool { return standby.killed })
	return standby, nil
}

// setPriority gives the master a priority, and returns once it has begun the heavy sweep that applies it.
func (l *Lab) setPriority(ctx context.Context, sm *opensm, priority int) (err error) {
	if sm.priority == priority {
		return nil
	}
	l.locked(func() { sm.priority, sm.loaded = priority, false; err = l.writeConf(sm) })
	if err != nil {
		return err
	}
	var asked time.Time
	return l.await(ctx, sm.process, func() (loaded bool, err error) {
		sm.readLog()
		// OpenSM misses a signal that comes just before its main thread goes to sleep.
		if l.locked(func() { loaded = sm.loaded }); !loaded && time.Since(asked) > time.Second {
			asked, err = time.Now(), sm.Signal(syscall.SIGHUP)
		}
		return loaded, err
	})
}

// Do carries out an action. A freeze returns when it is over, and a change of master when the
// new SA is open; told, if not nil, is then called once for each host, as the new master tells it.
func (l *Lab) Do(ctx context.Context, a Action, told func(Told)) (Takeover, error) {
	if err := l.Check(a); err != nil {
		return Takeover{}, err
	}
	if a.MovesCables() {
		return Takeover{}, l.moveCables(a)
	}
	l.acting.Lock()
	defer l.acting.Unlock()
	master, err := l.runningMaster()
	switch {
	case err != nil:
	case a.Kind == Sweep:
		l.record(a, master.host)
		err = master.Signal(syscall.SIGHUP)
	case a.Kind == Freeze:
		err = l.freeze(ctx, a, master)
	default:
		return l.replace(ctx, a, master, told)
	}
	return Takeover{}, err
}

func (l *Lab) record(a Action, node string) time.Time {
	now := time.Now()
	l.locked(func() { l.events = append(l.events, Event{a.Kind, now, node, a.Duration}) })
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
			l.events[slices.Index(l.events, Event{Freeze, begun, sm.host, a.Duration})].Duration = time.Since(begun)
		})
	}
	return errors.Join(err, sm.Signal(syscall.SIGCONT))
}

// replace changes the master. Once the old one is gone it goes on after ctx has
// ended, so that a lab that others share gets its SM back.
func (l *Lab) replace(ctx context.Context, a Action, old *opensm, told func(Told)) (t Takeover, err error) {
	var next *opensm
	host := old.host
	if a.needsStandby() {
		if next, err = l.readyStandby(ctx, old); err != nil {
			return t, err
		}
		host = next.host
	}
	feed := l.watchPorts(old, host, told)
	defer feed.close()
	l.locked(func() { l.replacing = true })
	t.Down = l.record(a, old.host)
	done := make(chan error, 1)
	go func() {
		err := l.changeMaster(a, old, next)
		l.locked(func() { l.replacing, l.waiting = false, "" })
		done <- err
	}()
	for waiting := true; waiting; {
		select {
		case err = <-done:
			waiting = false
		case <-ctx.Done():
			err, waiting = context.Cause(ctx), false
		case <-time.After(time.Millisecond):
		}
		feed.poll()
	}
	l.readLogs()
	l.locked(func() {
		if l.master != old {
			t.Master, t.Up = l.master.master, l.master.up
		}
		if a.Kind == Handover && old.yielded.After(t.Down) {
			t.Down = old.yielded
		}
	})
	t.FirstTold, t.LastTold = feed.first, feed.last
	return t, err
}

// changeMaster ends the reign of old, and waits for that of next, or of a new SM if next is nil.
func (l *Lab) changeMaster(a Action, old, next *opensm) error {
	if a.Kind == Handover {
		if err := l.setPriority(l.life, old, yieldingPriority); err != nil {
			return err
		}
		return l.awaitSA(l.life, next, func() {})
	}
	if err := l.killSM(old); err != nil {
		return err
	}
	if a.Kind == Restart {
		return l.startMaster(l.life, old.host, old.priority, func() {})
	}
	every, misses := l.conf.polling()
	least, most := time.Duration(misses)*every, time.Duration(misses+1)*every
	if most > 5*time.Second {
		l.locked(func() {
			l.waiting = fmt.Sprintf("the standby on %s polls the dead master every %s, and takes over after %d misses: in %s to %s. "+
				"To shorten that: --sm-option sminfo_polling_timeout=1000 --sm-option polling_retry_number=1",
				next.host, human.Duration(int64(every)), misses, human.Duration(int64(least)), human.Duration(int64(most)))
		})
	}
	// The time that await allows begins when the standby can have noticed.
	for due := time.Now().Add(least); time.Now().Before(due) && !next.hasEnded() && !l.isIn(next, stateMaster); {
		if err := sleep(l.life, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return l.awaitSA(l.life, next, func() {})
}
