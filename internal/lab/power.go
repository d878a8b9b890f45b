package lab

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"ibstress/internal/fabric"
)

// defaultReboot is how long a node is away unless the action says.
const defaultReboot = time.Second

// setPower turns nodes off or on.
func (l *Lab) setPower(on bool, nodes ...string) {
	l.locked(func() {
		l.cablesMoved = time.Now()
		for _, node := range nodes {
			l.off[node] = !on
		}
	})
	l.direct.Change(func(f *fabric.Fabric) {
		for _, node := range nodes {
			f.SetPower(f.Port(node, 0), on)
		}
	})
}

// runsSM reports whether a host does. The caller holds the lock.
func (l *Lab) runsSM(host string) bool {
	return slices.ContainsFunc(l.sms, func(sm *opensm) bool { return sm.host == host && sm.running() })
}

// reboot has a node back even if ctx ends first.
func (l *Lab) reboot(ctx context.Context, a Action) error {
	a.Node, _ = l.find(a.Node)
	a.Duration = cmp.Or(a.Duration, defaultReboot)
	var runsSM bool
	l.locked(func() { runsSM = l.runsSM(a.Node) })
	if runsSM {
		return fmt.Errorf("an SM runs on %s: use %s or %s for that", a.Node, Restart, Crash)
	}
	began := l.record(a, a.Node)
	l.setPower(false, a.Node)
	defer l.setPower(true, a.Node)
	return sleep(ctx, time.Until(began.Add(a.Duration)))
}

// powerOff turns off all hosts but those of the SMs and of the clients, and waits until the master has swept them away.
func (l *Lab) powerOff(ctx context.Context) error {
	var hosts []string
	l.locked(func() {
		hosts = slices.DeleteFunc(slices.Clone(l.hosts), func(host string) bool { return host == l.client || l.runsSM(host) })
	})
	l.setPower(false, hosts...)
	for end := time.Now().Add(l.patience); ctx.Err() == nil && time.Now().Before(end); {
		if l.idle(ctx, l.sweepLimit()) && !l.sweepIfUnseen() {
			break
		}
	}
	return context.Cause(ctx)
}

// powerOn boots the hosts that are off, evenly over the action's duration, in an order that is random but always the same.
// If ctx ends first, it boots the rest at once.
func (l *Lab) powerOn(ctx context.Context, a Action) (err error) {
	var hosts []string
	l.locked(func() {
		hosts = slices.DeleteFunc(slices.Clone(l.hosts), func(host string) bool { return !l.off[host] })
	})
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	began := l.record(a, "")
	for i, host := range hosts {
		due := began.Add(time.Duration(float64(a.Duration) * float64(i) / float64(max(len(hosts)-1, 1))))
		if wait := time.Until(due); wait > 0 && err == nil {
			err = sleep(ctx, wait)
		}
		l.setPower(true, host)
	}
	return err
}

// openSMSweepInterval is OpenSM's default.
const openSMSweepInterval = 10 * time.Second

// standInForTimedSweeps does what OpenSM's timed sweeps would, which the lab has turned off, until it is closed.
// A site relies on them for the changes whose traps are lost, or that OpenSM ignores from the tenth of a switch on.
func (l *Lab) standInForTimedSweeps() {
	for sleep(l.life, openSMSweepInterval) == nil {
		if _, ordered := l.orderSweepIfUnseen(); ordered {
			l.locked(func() { l.timedSweeps++ })
		}
	}
}

// awaitsTimedSweep reports whether a link has changed without the master's knowing, and such a sweep will come.
func (l *Lab) awaitsTimedSweep() bool {
	master, err := l.runningMaster()
	neverSweeps := l.conf.setsSweeps && l.conf.effective.get("sweep_interval") == "0"
	return err == nil && l.direct != nil && !neverSweeps && l.hasUnseenChange(master)
}

func (l *Lab) hasUnseenChange(master *opensm) (unseen bool) {
	port := l.direct.portOf(master.host)
	l.direct.Inspect(func(f *fabric.Fabric) { unseen = f.HasUnseenChange(port) })
	return unseen
}

// sweepIfUnseen reports whether a link has changed without the master's knowing, and orders a sweep unless it makes one now.
func (l *Lab) sweepIfUnseen() bool {
	unseen, _ := l.orderSweepIfUnseen()
	return unseen
}

func (l *Lab) orderSweepIfUnseen() (unseen, ordered bool) {
	master, err := l.runningMaster()
	if err != nil {
		return false, false
	}
	look := func() (smps int64) {
		unseen = l.hasUnseenChange(master)
		return l.direct.Activity().SMPs
	}
	const pause = 200 * time.Millisecond
	const polls = 20 // of standbys, and the answers
	if before := look(); unseen && sleep(l.life, pause) == nil && look()-before < polls && unseen {
		ordered = master.Signal(syscall.SIGHUP) == nil // if it has ended, the lab says so
	}
	return unseen, ordered
}
