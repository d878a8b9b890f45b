package lab

import (
	"time"

	"ibstress/internal/fabric"
)

// Told is a new master's first PortInfo Set to a host's port.
type Told struct {
	GUID uint64
	Time time.Time
	// Reregister is its ClientReregister bit, without which a host does nothing.
	Reregister bool
}

// portFeed follows a new master as it tells the hosts.
type portFeed struct {
	lab  *Lab
	old  *opensm
	told func(Told)
	// sets has room for every host, so the fabric never waits for it. Only the fabric uses oldPort and seen.
	sets        chan Told
	oldPort     fabric.PortID
	seen        map[uint64]bool
	first, last time.Time
}

// watchPorts follows the next master from now on, given whether the old one goes on running. The caller closes the feed.
func (l *Lab) watchPorts(old *opensm, oldRuns bool, told func(Told)) *portFeed {
	f := &portFeed{lab: l, old: old, told: told, sets: make(chan Told, len(l.guids))}
	if l.direct != nil {
		f.seen = make(map[uint64]bool, len(l.guids))
		if oldRuns {
			f.oldPort = l.direct.portOf(old.host)
		}
		l.direct.feed.Store(f)
	}
	return f
}

func (f *portFeed) note(set fabric.PortSet) {
	if set.Sender != f.oldPort && !f.seen[set.GUID] {
		f.seen[set.GUID] = true
		f.sets <- Told{set.GUID, time.Now(), set.Reregister}
	}
}

// poll passes on what has been told since the last call.
func (f *portFeed) poll() {
	if f.lab.direct == nil && f.first.IsZero() {
		f.tellAll()
	}
	for len(f.sets) > 0 {
		t := <-f.sets
		if f.first.IsZero() {
			f.first = t.Time
			f.lab.readLogs() // the SM has become the master first
			f.lab.locked(func() {
				f.lab.events = append(f.lab.events, Event{Name: HostsTold, Time: t.Time, Node: f.lab.master.host})
			})
		}
		f.last = t.Time
		if f.told != nil {
			f.told(t)
		}
	}
}

// tellAll is for ibsim, which does not show its SMPs: all hosts count as told when the new SM has become the master.
func (f *portFeed) tellAll() {
	var at time.Time
	f.lab.locked(func() {
		if f.lab.master != f.old {
			at = f.lab.master.master
		}
	})
	if at.IsZero() {
		return
	}
	reregister := f.lab.conf.effective.get("no_clients_rereg") != "TRUE"
	for _, guid := range f.lab.guids {
		f.sets <- Told{guid, at, reregister}
	}
}

func (f *portFeed) close() {
	if f.lab.direct != nil {
		f.lab.direct.feed.Store(nil)
	}
}
