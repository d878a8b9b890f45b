package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/human"
)

// Takeover is the times of a change of master. Those that did not come are zero.
type Takeover struct {
	// Down is when the old master was killed, was told to end, or gave way.
	Down time.Time
	// Master is when the new one became the master, and Up when its SA opened.
	Master, Up time.Time
	// FirstTold and LastTold are when it set the PortInfo of the first and of the last host.
	FirstTold, LastTold time.Time
}

// Once there is a standby, the lab sets the SMs' priorities. A standby that starts with a
// higher one may get the handover while it is still discovering, and both then stand by.
// So it starts below the master, and for a handover the master drops below it. A failback takes that risk, as a site does.
const (
	failbackPriority = 3
	masterPriority   = 2
	standbyPriority  = 1
	yieldingPriority = 0
)

// standbys returns the SMs that run beside the master. The caller holds the lock.
func (l *Lab) standbys() []*opensm {
	return slices.DeleteFunc(slices.Clone(l.sms), func(sm *opensm) bool { return sm == l.master || !sm.running() })
}

// freeHost returns a host for a further SM. The clients' comes last: a real client does not share its port with one.
func (l *Lab) freeHost() (free string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, host := range l.hosts {
		if (free == "" || free == l.client) && !l.runsSM(host) && !l.isCutOff(host) && !l.off[host] {
			free = host
		}
	}
	if free == "" {
		return "", errors.New("no host with a cable is left for a further SM")
	}
	return free, nil
}

// readyStandbys sees to it that so many standbys are below the master, and no former master is above them.
func (l *Lab) readyStandbys(ctx context.Context, master *opensm, wanted int) error {
	l.readLogs()
	var unfit []*opensm
	l.locked(func() {
		for _, sm := range l.standbys() {
			if sm.priority == standbyPriority && sm.state == stateStandby {
				wanted--
			} else {
				unfit = append(unfit, sm)
			}
		}
	})
	for _, sm := range unfit {
		if err := l.killSM(sm); err != nil {
			return err
		}
	}
	err := l.setPriority(ctx, master, masterPriority)
	for ; wanted > 0 && err == nil; wanted-- {
		err = l.startStandby(ctx)
	}
	return err
}

func (l *Lab) startStandby(ctx context.Context) error {
	host, err := l.freeHost()
	if err != nil {
		return err
	}
	standby, err := l.launchSM(host, standbyPriority)
	if err != nil {
		return err
	}
	err = l.await(ctx, standby.process, func() (bool, error) {
		if l.isIn(standby, stateMaster) {
			return false, errors.New("the second OpenSM became a master beside the first; is ignore_other_sm set?")
		}
		return l.isIn(standby, stateStandby), nil
	})
	if err != nil {
		return errors.Join(err, l.killSM(standby))
	}
	go l.watch(standby.process, func() bool { return standby.killed })
	return nil
}

// setPriority gives the master a priority, and returns once it has begun the heavy sweep that applies it.
func (l *Lab) setPriority(ctx context.Context, sm *opensm, priority int) (err error) {
	if sm.priority == priority {
		return nil
	}
	l.locked(func() {
		sm.priority, sm.loaded = priority, false
		err = l.writeConf(sm)
	})
	if err != nil {
		return err
	}
	var asked time.Time
	return l.await(ctx, sm.process, func() (loaded bool, err error) {
		sm.readLog()
		l.locked(func() { loaded = sm.loaded })
		// OpenSM misses a signal that comes just before its main thread goes to sleep.
		if !loaded && time.Since(asked) > time.Second {
			asked, err = time.Now(), sm.Signal(syscall.SIGHUP)
		}
		return loaded, err
	})
}

// replace changes the master. Once the old one is gone it goes on after ctx has
// ended, so that a lab that others share gets its SM back.
func (l *Lab) replace(ctx context.Context, a Action) (t Takeover, err error) {
	var old *opensm
	var standbys int
	l.locked(func() { old, standbys = l.master, len(l.standbys()) })
	if a.needsStandby() {
		err = l.readyStandbys(ctx, old, max(standbys, 1))
	} else if a.Kind == Failback {
		err = l.readyStandbys(ctx, old, 0)
	}
	if err != nil {
		return t, err
	}
	sets := l.timePortSets(old, a.Kind == Handover || a.Kind == Failback)
	l.locked(func() { l.replacing = true })
	t.Down = l.record(a, old.host)
	done := make(chan error, 1)
	go func() {
		err := l.changeMaster(a, old)
		l.locked(func() { l.replacing, l.waiting = false, "" })
		done <- err
	}()
	err = l.awaitChange(ctx, done)
	l.readLogs()
	l.locked(func() {
		if l.master != old {
			t.Master, t.Up = l.master.master, l.master.up
		}
		if old.yielded.After(t.Down) {
			t.Down = old.yielded
		}
		if !t.Master.IsZero() && t.Master.Before(t.Down) { // in a handover, either SM may be the first to log it
			t.Down = t.Master
		}
	})
	t.FirstTold, t.LastTold = t.Master, t.Master // ibsim does not show its SMPs
	if sets != nil {
		l.direct.Inspect(func(*fabric.Fabric) { l.direct.sets = nil })
		t.FirstTold, t.LastTold = sets.first, sets.last
	}
	if !t.FirstTold.IsZero() {
		l.locked(func() { l.events = append(l.events, Event{Name: HostsTold, Time: t.FirstTold, Node: l.master.host}) })
	}
	return t, err
}

// portSets times a new master's first PortInfo Set to each host. The fabric's lock guards it.
type portSets struct {
	oldMaster   fabric.PortID
	seen        map[fabric.PortID]bool
	first, last time.Time
}

// timePortSets follows the next master from now on, given whether the old one goes on running. It returns nil on ibsim.
func (l *Lab) timePortSets(old *opensm, oldRuns bool) *portSets {
	if l.direct == nil {
		return nil
	}
	sets := &portSets{seen: make(map[fabric.PortID]bool, len(l.guids))}
	if oldRuns {
		sets.oldMaster = l.direct.portOf(old.host)
	}
	l.direct.Inspect(func(*fabric.Fabric) { l.direct.sets = sets })
	return sets
}

func (s *portSets) note(port, sender fabric.PortID) {
	if sender == s.oldMaster || s.seen[port] {
		return
	}
	s.seen[port] = true
	s.last = time.Now()
	if s.first.IsZero() {
		s.first = s.last
	}
}

// changeMaster ends the reign of old, and waits for that of another SM if one is to come.
func (l *Lab) changeMaster(a Action, old *opensm) (err error) {
	switch a.Kind {
	case Handover:
		err = l.setPriority(l.life, old, yieldingPriority)
	case Failback:
		err = l.startBetterSM()
	case Stop:
		err = l.stopSM(old)
	case Restart, Crash:
		err = l.killSM(old)
	}
	var standbys []*opensm
	l.locked(func() { standbys = l.standbys() })
	switch {
	case err != nil:
		return err
	case a.Kind == Restart || a.Kind == StartSM:
		return l.startMaster(l.life, old.host, old.priority, func() {})
	case len(standbys) == 0:
		return nil
	case a.Kind == Crash || a.Kind == Stop:
		if err := l.awaitPolls(old, standbys[0]); err != nil {
			return err
		}
	}
	return l.awaitSA(l.life, standbys[len(standbys)-1].process, old, func() {})
}

func (l *Lab) startBetterSM() error {
	host, err := l.freeHost()
	if err != nil {
		return err
	}
	return l.startBeside(host, failbackPriority)
}

// startBeside starts an SM while another is the master, and leaves the rest to them.
func (l *Lab) startBeside(host string, priority int) error {
	sm, err := l.launchSM(host, priority)
	if err == nil {
		go l.watch(sm.process, func() bool { return sm.killed })
	}
	return err
}

// startAgain starts the SM that was last stopped, beside the master that has taken over from it.
func (l *Lab) startAgain(a Action) error {
	var stopped *opensm
	l.locked(func() {
		for _, sm := range l.sms {
			if sm.killed && !l.runsSM(sm.host) {
				stopped = sm
			}
		}
	})
	if stopped == nil {
		return errors.New("no SM has been stopped")
	}
	l.record(a, stopped.host)
	return l.startBeside(stopped.host, stopped.priority)
}

// awaitPolls waits until a standby can have noticed that the master is gone, and says so if that takes long.
func (l *Lab) awaitPolls(old, standby *opensm) error {
	every, misses := l.conf.polling()
	least, most := time.Duration(misses)*every, time.Duration(misses+1)*every
	if most > 5*time.Second {
		l.locked(func() {
			l.waiting = fmt.Sprintf("the standby on %s polls the dead master every %s, and takes over after %d misses: in %s to %s. "+
				"To shorten that: --sm-option sminfo_polling_timeout=1000 --sm-option polling_retry_number=1",
				standby.host, human.Duration(int64(every)), misses, human.Duration(int64(least)), human.Duration(int64(most)))
		})
	}
	for due := time.Now().Add(least); time.Now().Before(due) && !standby.hasEnded() && l.masterOtherThan(old) == nil; {
		if err := sleep(l.life, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
