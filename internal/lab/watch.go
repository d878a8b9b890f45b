package lab

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"ibstress/internal/fabric"
)

// watchers hands events to all who watch a lab, one at a time.
type watchers struct {
	mu  sync.Mutex
	all []*func(fabric.Event)
}

func (w *watchers) publish(e fabric.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, notify := range w.all {
		(*notify)(e)
	}
}

func (w *watchers) add(notify *func(fabric.Event)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.all = append(w.all, notify)
}

// remove returns the number of those that are left.
func (w *watchers) remove(notify *func(fabric.Event)) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.all = slices.DeleteFunc(w.all, func(other *func(fabric.Event)) bool { return other == notify })
	return len(w.all)
}

// Watch has notify called with a snapshot before it returns, and then with each event until stop. The calls come
// one at a time, and hold up the fabric: notify must be quick, and must not use the lab.
//
// ibsim does not show its SMPs. There, all ports count as active, and as told to register again when an SM becomes the master.
func (l *Lab) Watch(notify func(fabric.Event)) (stop func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.direct != nil {
		l.direct.Watch(l.watchers.publish, notify, func() { l.watchers.add(&notify) })
	} else {
		l.tellAllPorts(notify, fabric.Snapshot, time.Now())
		l.watchers.add(&notify)
	}
	if l.open != nil {
		l.watchers.mu.Lock()
		defer l.watchers.mu.Unlock()
		notify(l.smUp())
	}
	return func() {
		l.locked(func() {
			if left := l.watchers.remove(&notify); left == 0 && l.direct != nil {
				l.direct.Unwatch()
			}
		})
	}, nil
}

// noteOpenSA tells the watchers if the SA that is open has changed. The caller holds the lock.
func (l *Lab) noteOpenSA(at time.Time) {
	var open *opensm
	if sm := l.master; sm != nil && sm.state == stateMaster && !sm.up.IsZero() && !sm.killed {
		open = sm
	}
	if open == l.open {
		return
	}
	if l.open != nil {
		l.watchers.publish(fabric.Event{Kind: fabric.SMDown, Time: at})
	}
	l.open, l.openedAt = open, at
	if open != nil {
		l.watchers.publish(l.smUp())
	}
}

func (l *Lab) smUp() fabric.Event {
	e := fabric.Event{Kind: fabric.SMUp, Time: l.openedAt}
	if l.direct != nil {
		port := l.direct.portOf(l.open.host)
		l.direct.Inspect(func(f *fabric.Fabric) { e.Port.SMLID = f.Address(port).LID })
	} else {
		e.Port.SMLID = l.cachedLIDs()[l.nodes[l.open.host].portGUID]
	}
	return e
}

// tellAllPorts makes up an event for each port of ibsim. The caller holds the lock.
func (l *Lab) tellAllPorts(notify func(fabric.Event), kind fabric.EventKind, at time.Time) {
	lids := l.cachedLIDs()
	smLID := lids[l.nodes[l.master.host].portGUID]
	for _, guid := range l.guids {
		port := fabric.PortState{LID: lids[guid], SMLID: smLID, Up: true, Active: true}
		notify(fabric.Event{Kind: kind, Time: at, GUID: guid, Port: port})
	}
}

// cachedLIDs returns the LID of each port GUID in the cache that the lab's SMs share.
func (l *Lab) cachedLIDs() map[uint64]uint16 {
	lids := map[uint64]uint16{}
	cache, _ := os.ReadFile(l.box.path("guid2lid")) // without it, no port has one
	for line := range strings.Lines(string(cache)) {
		var guid uint64
		var lid uint16
		if _, err := fmt.Sscan(line, &guid, &lid); err == nil {
			lids[guid] = lid
		}
	}
	return lids
}
