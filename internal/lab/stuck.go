package lab

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"
)

// StuckError says that a change of master has come to a halt in OpenSM itself. That is a result, and no fault of the lab.
type StuckError struct{ Reason string }

func (e *StuckError) Error() string { return e.Reason }

// awaitChange waits for the end of a change of master, and says so if OpenSM is stuck.
func (l *Lab) awaitChange(ctx context.Context, done <-chan error) error {
	const ticksOfAHandover = 10
	dropped, ticksWithoutMaster := l.droppedSMPs(), 0
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case err := <-done:
			if errors.Is(err, errOverdue) {
				return cmp.Or(l.stuck(), err)
			}
			return err
		case <-ctx.Done():
			return cmp.Or(l.stuck(), context.Cause(ctx))
		case <-tick:
			if reason := l.allStandBy(); reason != "" {
				if ticksWithoutMaster++; ticksWithoutMaster == ticksOfAHandover {
					l.noteNoMaster(reason)
				}
			}
			if l.droppedSMPs() > dropped {
				return &StuckError{"the new master hangs: its queue was full of SA requests and dropped answers to its SMPs, " +
					"as the kernel's would, and it waits for those for good"}
			}
		}
	}
}

func (l *Lab) droppedSMPs() int64 {
	if l.direct == nil {
		return 0
	}
	return l.direct.Activity().DroppedSMPs
}

// stuck returns a StuckError if the SMs are not on their way to an open SA, and else nil.
func (l *Lab) stuck() error {
	if reason := l.allStandBy(); reason != "" {
		return &StuckError{reason}
	}
	var master *opensm
	l.locked(func() { master = l.master })
	if l.hangsInFirstSweep(master) {
		return &StuckError{"the new master on " + master.host + " hangs: it is idle, and has not ended its first sweep"}
	}
	return nil
}

// allStandBy says so if the last master has given way, and no other SM has taken over.
func (l *Lab) allStandBy() string {
	l.readLogs()
	l.mu.Lock()
	defer l.mu.Unlock()
	var hosts []string
	for _, sm := range l.sms {
		if sm.running() && sm.state != stateStandby {
			return ""
		} else if sm.running() {
			hosts = append(hosts, sm.host)
		}
	}
	if len(hosts) < 2 || !l.master.running() { // else the standbys have yet to notice
		return ""
	}
	return "there is no master: the SMs on " + strings.Join(hosts, " and ") + " all stand by"
}

// noteNoMaster records that the master has given way to nobody. One of the SMs will notice that as it would a crash.
func (l *Lab) noteNoMaster(reason string) {
	l.locked(func() {
		l.waiting = reason
		l.events = append(l.events, Event{Name: NoMaster, Time: l.master.yielded, Node: l.master.host})
	})
}

// hangsInFirstSweep reports whether a new master falls idle, and stays so with its SA shut. It soon returns
// if the master goes on working. That is counted in probes, as a busy machine stretches their time.
func (l *Lab) hangsInFirstSweep(sm *opensm) bool {
	const longerThanAnyTimeout, mostBusyProbes = 2 * time.Second, 10
	isBusy := l.activityProbe()
	for busy, since := 0, time.Now(); busy <= mostBusyProbes && l.isInFirstSweep(sm); {
		switch {
		case time.Since(since) > longerThanAnyTimeout:
			return true
		case sleep(l.life, probeStep) != nil:
			return false
		case isBusy():
			busy, since = busy+1, time.Now()
		}
	}
	return false
}

func (l *Lab) isInFirstSweep(sm *opensm) (in bool) {
	sm.readLog()
	l.locked(func() { in = sm.running() && sm.state == stateMaster && sm.up.IsZero() })
	return in
}
