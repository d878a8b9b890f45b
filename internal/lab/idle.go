package lab

import (
	"context"
	"time"

	"ibstress/internal/fabric"
)

// Settle waits until the lab's programs are idle and no timed sweep has a change to find, and
// reports whether that came within limit. Whoever watches the lab has then had all its events.
func (l *Lab) Settle(ctx context.Context, limit time.Duration) bool {
	for end := time.Now().Add(limit); l.idle(ctx, time.Until(end)); {
		if !l.awaitsTimedSweep() {
			return true
		}
	}
	return false
}

// idle waits until the lab's programs are, and reports whether they became so within limit.
func (l *Lab) idle(ctx context.Context, limit time.Duration) bool {
	defer l.readLogs()
	if l.direct != nil {
		defer l.direct.Inspect((*fabric.Fabric).Flush)
	}
	const steps = 5
	isBusy := l.activityProbe()
	for quiet, deadline := 0, time.Now().Add(limit); quiet < steps; quiet++ {
		if time.Now().After(deadline) || sleep(ctx, probeStep) != nil {
			return false
		}
		if isBusy() {
			quiet = -1
		}
	}
	return true
}

// probeStep is the pause before each call of an activity probe.
const probeStep = 20 * time.Millisecond

// activityProbe returns a function that reports whether the lab's programs have worked since its last call.
// A starved thread uses no CPU time either, so one that waits to run counts too, as does a MAD on its way.
func (l *Lab) activityProbe() func() bool {
	var before time.Duration
	return func() bool {
		var used time.Duration
		var runnable bool
		l.locked(func() {
			for _, p := range l.processes() {
				p.sample()
				used += p.cpu
				runnable = runnable || p.anyThread(func(state byte) bool { return state == 'R' || state == 'D' })
			}
		})
		worked := used-before > probeStep/20
		before = used
		return worked || runnable || l.direct != nil && l.direct.Activity().Busy
	}
}
