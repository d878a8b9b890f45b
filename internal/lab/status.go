package lab

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"ibstress/results"
)

// The events that a lab observes. Each Action is an event too, named by its Kind.
const (
	// SMMaster is an SM becoming the master.
	SMMaster = "sm-master"
	// HostsTold is a new master's first PortInfo Set to a host.
	HostsTold = "hosts-told"
	// SAUp is the end of a new master's first sweep, before which its SA discards requests.
	SAUp = "sa-up"
	// NoMaster is all SMs standing by, for longer than a handover takes.
	NoMaster = "no-master"
)

// Event is something that was done to a lab, or seen in it.
type Event struct {
	Name string
	Time time.Time
	// Node is the node that was unlinked or relinked, or else the host of the SM.
	Node string
	// Description is the node's, if that is not its name. Port is that of a single cable.
	Description string
	Port        int
	// Duration is that of a freeze, a reboot or a power-on.
	Duration time.Duration
}

// Complaint counts the lines of OpenSM's log that have one error code.
type Complaint struct {
	Code    string
	Count   int64
	Example string
}

// Status is a lab's state, and what has happened since it started.
type Status struct {
	// Version is how OpenSM names itself. It is empty if the fabric is no lab.
	Version string
	// CPU is the time that all the lab's SMs have used, and PeakRSS the most memory that one has had.
	CPU     time.Duration
	PeakRSS int64
	// Heap is the memory that the master has allocated, or 0 if that is not known.
	Heap int64
	// Faults are the reports of the SMs' sanitizers, and their crashes.
	Faults []results.SMFault
	// Events are in the order in which the lab learnt of them.
	Events []Event
	// Down says that an action has silenced the SA for a while, and Waiting what takes long about it, if anything.
	Down    bool
	Waiting string
	// CutOff says that the host of the SM or of the clients, or its switch, is unlinked.
	CutOff bool
	// TimedSweeps counts the changes of links that the master had not acted on until the lab's timed sweep.
	TimedSweeps int
	Complaints  []Complaint
	// Warnings name the settings that have not taken effect.
	Warnings []string
	// Setup has the SMs' options, and no Stages. Fabric counts the SMPs since the lab began to start.
	Setup  results.SMSetup
	Fabric results.Fabric
	// PlainPaths says that no option gives the SM cause to offer a path another SL than 0, or less than its MTU and rate.
	PlainPaths bool
	// Err says which program has ended by itself, with the end of its log.
	Err error `json:"-"`
}

// Status returns the lab's state.
func (l *Lab) Status() Status {
	l.readLogs()
	l.mu.Lock()
	defer l.mu.Unlock()
	s := Status{
		Version: l.version, Events: slices.Clone(l.events), Waiting: l.waiting, Err: l.err, Setup: l.setup, Fabric: l.shape,
		CutOff: l.isCutOff(l.client) || l.isCutOff(l.master.host), PlainPaths: l.plainPaths, TimedSweeps: l.timedSweeps,
	}
	for i, e := range s.Events {
		s.Events[i].Description = l.nodes[e.Node].description
	}
	s.Down = l.replacing || l.frozen || l.master.stopped || !s.CutOff && l.awaitsRoute()
	if l.direct != nil {
		activity := l.direct.Activity()
		s.Fabric.SMPs = activity.SMPs
		if activity.DroppedSMPs > 0 {
			l.warn("OpenSM's queue was full of SA requests, and dropped answers to its SMPs, as the kernel's would: " +
				"OpenSM waits for those for good")
		}
	}
	s.Warnings = slices.Clone(l.warnings)
	for _, sm := range l.sms {
		sm.sample()
		s.CPU, s.PeakRSS = s.CPU+sm.cpu, max(s.PeakRSS, sm.peakRSS)
	}
	s.Heap, s.Faults = l.heap(l.master), l.faultsFrom(0)
	for _, c := range slices.SortedFunc(maps.Values(l.complaints), func(a, b *Complaint) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Code, b.Code))
	}) {
		s.Complaints = append(s.Complaints, *c)
	}
	return s
}

// Usage returns the CPU time and resident memory of the master.
func (l *Lab) Usage() (cpu time.Duration, rssBytes, peakRSSBytes int64, err error) {
	sm, err := l.runningMaster()
	if err != nil {
		return 0, 0, 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !sm.sample() {
		err = errors.New("cannot read OpenSM's CPU time and memory")
	}
	return sm.cpu, sm.rss, sm.peakRSS, err
}

// Version is how OpenSM names itself, such as "OpenSM 3.3.23".
func (l *Lab) Version() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.version
}

// warn keeps a warning, once. The caller holds the lock.
func (l *Lab) warn(text string) {
	if !slices.Contains(l.warnings, text) {
		l.warnings = append(l.warnings, text)
	}
}

// locked calls f under the lab's lock.
func (l *Lab) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}
