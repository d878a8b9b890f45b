package lab

import "time"

// Told is a new master's first PortInfo Set to a host's port.
type Told struct {
	GUID uint64
	Time time.Time
	// Reregister is its ClientReregister bit, without which a host does nothing.
	Reregister bool
}

// portFeed follows a new master as it tells the hosts.
type portFeed struct {
	lab         *Lab
	old         *opensm
	told        func(Told)
	first, last time.Time
}

func (l *Lab) watchPorts(told func(Told)) (*portFeed, error) {
	f := &portFeed{lab: l, told: told}
	l.locked(func() { f.old = l.master })
	return f, nil
}

// poll passes on what has been told since the last call.
func (f *portFeed) poll() {
	var at time.Time
	f.lab.locked(func() {
		if f.lab.master != f.old {
			at = f.lab.master.master
		}
	})
	if !at.IsZero() && f.first.IsZero() {
		for _, guid := range f.lab.guids {
			f.tell(Told{guid, at, f.lab.conf.effective.get("no_clients_rereg") != "TRUE"})
		}
	}
}

func (f *portFeed) tell(t Told) {
	if f.last = t.Time; f.first.IsZero() {
		f.first = t.Time
		f.lab.locked(func() {
			f.lab.events = append(f.lab.events, Event{Name: HostsTold, Time: t.Time, Node: f.lab.master.host})
		})
	}
	if f.told != nil {
		f.told(t)
	}
}
