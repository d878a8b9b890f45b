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
	dropped := l.droppedSMPs()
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
	l.readLogs()
	var standing []string
	var running int
	var master *opensm
	l.locked(func() {
		master = l.master
		for _, sm := range l.sms {
			if !sm.running() {
				continue
			}
			running++
			if sm.state == stateStandby && master.running() { // else the standbys have yet to notice
				standing = append(standing, sm.host)
			}
		}
	})
	switch {
	case running > 1 && len(standing) == running:
		return &StuckError{"there is no master: the SMs on " + strings.Join(standing, " and ") + " all stand by"}
	case l.hangsInFirstSweep(master):
		return &StuckError{"the new master on " + master.host + " hangs: it is idle, and has not ended its first sweep"}
	}
	return nil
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
