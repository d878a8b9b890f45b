package lab

import (
	"fmt"
	"os"
	"strings"
	"time"

	"ibstress/internal/link"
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
	// watch is nil if OpenSM runs without our library. untold has the hosts' GUIDs by their LIDs.
	watch       *link.PortWatch
	untold      map[uint16]uint64
	batch       []link.Told
	first, last time.Time
}

// watchPorts begins at the present. The caller closes the feed.
func (l *Lab) watchPorts(old *opensm, told func(Told)) (f *portFeed, err error) {
	f = &portFeed{lab: l, old: old, told: told, untold: map[uint16]uint64{}, batch: make([]link.Told, 1024)}
	if l.LinkDir() == "" {
		return f, nil
	}
	// A Set names no GUID. A new master leaves each port the LID that it has in OpenSM's cache.
	cache, err := os.ReadFile(l.box.path("guid2lid"))
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(cache)) {
		var guid uint64
		var lid uint16
		if _, err := fmt.Sscan(line, &guid, &lid); err == nil && l.nodeOf[guid] != "" {
			f.untold[lid] = guid
		}
	}
	f.watch, err = link.WatchPorts(l.LinkDir())
	return f, err
}

// poll passes on what has been told since the last call. Without the
// library, all hosts count as told when the new SM has become the master.
func (f *portFeed) poll() error {
	if f.watch == nil {
		var at time.Time
		f.lab.locked(func() {
			if f.lab.master != f.old && f.first.IsZero() {
				at = f.lab.master.master
			}
		})
		for i := 0; !at.IsZero() && i < len(f.lab.guids); i++ {
			f.tell(Told{f.lab.guids[i], at, f.lab.conf.effective.get("no_clients_rereg") != "TRUE"})
		}
		return nil
	}
	for {
		n, err := f.watch.Read(f.batch)
		for _, set := range f.batch[:n] {
			if guid, ok := f.untold[set.LID]; ok {
				delete(f.untold, set.LID)
				f.tell(Told{guid, time.Unix(0, set.UnixNano), set.Reregister})
			}
		}
		if n < len(f.batch) {
			return err
		}
	}
}

func (f *portFeed) tell(t Told) {
	if f.last = t.Time; f.first.IsZero() {
		f.first = t.Time
		f.lab.readLogs() // the SM has become the master first
		f.lab.locked(func() {
			f.lab.events = append(f.lab.events, Event{Name: HostsTold, Time: t.Time, Node: f.lab.master.host})
		})
	}
	if f.told != nil {
		f.told(t)
	}
}

func (f *portFeed) close() {
	if f.watch != nil {
		_ = f.watch.Close() // it was only read
	}
}
