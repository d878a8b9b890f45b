package fabric

import (
	"iter"
	"time"

	"ibstress/mad"
)

// EventKind says what has happened.
type EventKind uint8

// These are of a CA's port, and have its state after them. One Set can cause several, in this order.
const (
	// Snapshot is how a cabled port stands when a watch begins.
	Snapshot EventKind = iota + 1
	LinkDown
	LinkUp
	LIDChange
	SMChange
	PKeyChange
	PortActive
	// Reregister is a PortInfo Set with the ClientReregister bit.
	Reregister

	// Carried says that the switches' tree of an MLID now reaches a CA's port, and Dropped that it no longer does.
	// They have no PortState. A watch begins with those that hold. OpenSM builds no tree for a group of one.
	Carried
	Dropped

	// RoutesChanged says that links, LIDs or linear tables have changed. It has no GUID, nor have the two below.
	RoutesChanged
	// SMDown says that there is no open SA any more, and SMUp that one has opened, at the PortState's SMLID.
	// A fabric cannot know that: they come from its lab. A watch begins with an SMUp, if that holds.
	SMDown
	SMUp
)

// Event is something that a host would notice.
type Event struct {
	Kind EventKind
	Time time.Time
	GUID uint64
	Port PortState
	MLID uint16
}

// PortState is what a host knows of its port.
type PortState struct {
	LID, SMLID uint16
	// Up says that the link is physically up.
	Up, Active bool
	// PKeys has the entries of its table that are in use. Nobody changes it.
	PKeys []uint16
}

// watch is what a fabric keeps while somebody watches it.
type watch struct {
	notify func(Event)
	// routesChanged is when they last did, and zero once that has been reported.
	routesChanged time.Time
	// written has when each MLID's tree last changed, likewise, and stale lists those. allWritten stands for all.
	written    [MaxMLIDs + 1]time.Time
	stale      []uint16
	allWritten time.Time
	carried    [MaxMLIDs + 1][]PortID
	marked     []bool // by port, between two steps of a comparison
}

// Watch has notify called for each event from now on, or for none if it is nil. It must not use the fabric.
func (f *Fabric) Watch(notify func(Event)) {
	f.watch = nil
	if notify == nil {
		return
	}
	f.watch = &watch{notify: func(Event) {}, allWritten: f.config.Now(), marked: make([]bool, len(f.ports))}
	f.Flush()
	f.watch.notify = notify
}

// Snapshot calls notify with the events with which a watch begins. The fabric must be watched.
func (f *Fabric) Snapshot(notify func(Event)) {
	now := f.config.Now()
	for id := range f.caPorts() {
		notify(Event{Kind: Snapshot, Time: now, GUID: f.ports[id].guid, Port: f.portState(id)})
	}
	for i, ports := range f.watch.carried {
		for _, id := range ports {
			notify(Event{Kind: Carried, Time: now, GUID: f.ports[id].guid, MLID: mad.FirstMLID + uint16(i)})
		}
	}
}

// caPorts yields the cabled ports of CAs.
func (f *Fabric) caPorts() iter.Seq[PortID] {
	return func(yield func(PortID) bool) {
		for id := range PortID(len(f.ports)) {
			if f.ports[id].peer != NoPort && f.isCA(id) && !yield(id) {
				return
			}
		}
	}
}

func (f *Fabric) isCA(id PortID) bool { return f.nodeOf(id).kind == mad.NodeCA }

func (f *Fabric) portState(id PortID) PortState {
	info := &f.ports[id].info
	return PortState{
		LID: info.lid(), SMLID: info.smLID(), Up: info.state() != stateDown, Active: info.state() == stateActive,
		PKeys: f.pkeySets[f.ports[id].pkeySet],
	}
}

// report tells the watcher of an event of a port, if that is a CA's.
func (f *Fabric) report(id PortID, kind EventKind) {
	if w := f.watch; w != nil && f.isCA(id) {
		w.notify(Event{Kind: kind, Time: f.config.Now(), GUID: f.ports[id].guid, Port: f.portState(id)})
	}
}

func (f *Fabric) noteRoutesChanged() {
	f.changes.routes++
	if w := f.watch; w != nil {
		w.routesChanged = f.config.Now()
	}
}

// noteLinkChanged is for a link that has become active, or has ceased to be.
func (f *Fabric) noteLinkChanged() {
	f.changes.routes++
	if w := f.watch; w != nil {
		w.routesChanged = f.config.Now()
		w.allWritten = w.routesChanged
	}
}

// noteTreeChanged takes the index of an MLID.
func (f *Fabric) noteTreeChanged(index uint16) {
	if w := f.watch; w != nil {
		if w.written[index].IsZero() {
			w.stale = append(w.stale, index)
		}
		w.written[index] = f.config.Now()
	}
}

// HasNews reports whether Flush has anything to do.
func (f *Fabric) HasNews() bool {
	w := f.watch
	return w != nil && (len(w.stale) > 0 || !w.routesChanged.IsZero() || !w.allWritten.IsZero())
}

// Flush reports the events that stand for many changes: RoutesChanged, Carried and Dropped. Each has the time of its last.
func (f *Fabric) Flush() {
	if !f.HasNews() {
		return
	}
	w := f.watch
	if !w.routesChanged.IsZero() {
		w.notify(Event{Kind: RoutesChanged, Time: w.routesChanged})
	}
	for _, index := range w.stale {
		f.compareTree(index, latest(w.written[index], w.allWritten))
	}
	for index := range uint16(len(w.written)) {
		if w.allWritten.IsZero() {
			break
		}
		if w.written[index].IsZero() && (len(w.carried[index]) > 0 || len(f.multicastSwitches[index/mlidsInBlock]) > 0) {
			f.compareTree(index, w.allWritten)
		}
	}
	for _, index := range w.stale {
		w.written[index] = time.Time{}
	}
	w.stale = w.stale[:0]
	w.routesChanged, w.allWritten = time.Time{}, time.Time{}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// compareTree reports the ports that an MLID's tree has gained and lost.
func (f *Fabric) compareTree(index uint16, at time.Time) {
	w := f.watch
	report := func(kind EventKind, ports, except []PortID) {
		for _, id := range except {
			w.marked[id] = true
		}
		for _, id := range ports {
			if !w.marked[id] {
				w.notify(Event{Kind: kind, Time: at, GUID: f.ports[id].guid, MLID: mad.FirstMLID + index})
			}
		}
		for _, id := range except {
			w.marked[id] = false
		}
	}
	before := w.carried[index]
	after, _ := f.tree(index)
	report(Dropped, before, after)
	report(Carried, after, before)
	w.carried[index] = append(before[:0], after...)
}
