package workload

import (
	"sync"
	"sync/atomic"
	"time"

	"ibstress/engine"
	"ibstress/internal/fabric"
)

// hostEvent is an event of the fabric, as the hosts' workers read it.
type hostEvent struct {
	fabric.Event
	// host indexes this rank's, and is -1 for an event of the subnet.
	host int32
	// at is its time in the phase.
	at int64
}

// feed passes a fabric's events to the workers, each of which reads all of them at its own pace.
type feed struct {
	roster *roster
	// index has each port's place in the roster's all.
	index map[uint64]int32
	// addresses has the LID of each of all, and above it a bit if its port is active.
	addresses []atomic.Uint32
	// disturbances counts the events after which the SM has work to do.
	disturbances atomic.Int64

	mu sync.Mutex
	// pkeys has the P_Key table of each of all.
	pkeys  [][]uint16
	events []hostEvent
	count  atomic.Int64
}

const activeBit = 1 << 16

// eventsPerHost is room for a takeover: a snapshot, the SM's Set, and each shared group's tree three times.
const eventsPerHost = 12

func newFeed(r *roster, index map[uint64]int32) *feed {
	f := &feed{roster: r, index: index, addresses: make([]atomic.Uint32, len(r.all)), pkeys: make([][]uint16, len(r.all))}
	for i, port := range r.all {
		f.addresses[i].Store(activeBit | uint32(port.lid))
	}
	return f
}

// note takes an event. The fabric waits for it.
func (f *feed) note(e fabric.Event) {
	event := hostEvent{Event: e, host: -1}
	aboutTree := e.Kind == fabric.Carried || e.Kind == fabric.Dropped
	if !aboutTree && e.Kind != fabric.Snapshot {
		defer f.disturbances.Add(1)
	}
	if e.GUID != 0 {
		i, listed := f.index[e.GUID]
		if listed && !aboutTree {
			f.setAddress(i, e.Port)
		}
		event.host = i - int32(f.roster.first)
		if !listed || event.host < 0 || int(event.host) >= len(f.roster.mine) {
			return
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.events == nil {
		f.events = make([]hostEvent, 0, eventsPerHost*len(f.roster.mine))
	}
	f.events = append(f.events, event)
	f.count.Add(1)
}

func (f *feed) setAddress(i int32, port fabric.PortState) {
	address := uint32(port.LID)
	if port.Active {
		address |= activeBit
	}
	f.addresses[i].Store(address)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pkeys[i] = port.PKeys
}

// mayTalk reports whether two ports are in a partition, and one of them is a full member.
func (f *feed) mayTalk(a, b int32, pkey uint16) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	aIsFull, aIsIn := membershipIn(f.pkeys[a], pkey)
	bIsFull, bIsIn := membershipIn(f.pkeys[b], pkey)
	return aIsIn && bIsIn && (aIsFull || bIsFull)
}

func (f *feed) addressOf(i int32) (lid uint16, active bool) {
	address := f.addresses[i].Load()
	return uint16(address), address&activeBit != 0
}

// from returns the events after the first n.
func (f *feed) from(n int) []hostEvent {
	if f.count.Load() == int64(n) {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.events[n:]
}

// eventPoll is how often a worker looks for events, and for the end of the storm.
const eventPoll = time.Millisecond

// newDriver is called for each worker before the phase. The first call begins to watch the fabric.
func (st *storm) newDriver(tasks *engine.Launcher) engine.Driver {
	st.watchOnce.Do(st.watch)
	d := &hostDriver{storm: st, tasks: tasks}
	d.count(1) // until it has started
	d.sa.open = !st.watches
	if st.reaches != nil {
		d.trees = make(map[treeKey]struct{}, 2*int(tasks.Limit-tasks.First)*st.joins()*len(st.partitions))
	}
	for i := tasks.First; i < tasks.Limit; i++ {
		st.hosts[i].driver = d
	}
	for _, e := range st.feed.from(0) { // so that the phase does not pay for the snapshot
		if e.Kind != fabric.Snapshot && e.Kind != fabric.Carried {
			break
		}
		d.take(&e)
	}
	return d
}

func (d *hostDriver) owns(host int32) bool {
	return int64(host) >= d.tasks.First && int64(host) < d.tasks.Limit
}

// Drive implements engine.Driver.
func (d *hostDriver) Drive(now int64) (poll time.Duration, over bool) {
	if d.began.IsZero() {
		d.began = time.Now().Add(-time.Duration(now))
		d.start()
	}
	d.calm = d.isCalm()
	over = d.lastEventIsOver() // asked first, so that what that event has caused is in the feed
	for _, e := range d.feed.from(d.read) {
		e.at = min(max(int64(e.Time.Sub(d.began)), 0), now)
		d.take(&e)
	}
	over = over && (d.awaited.Load() == 0 || d.underWay == 0 && d.stuck.Load())
	return eventPoll, over
}

// start has each host ask for what it lacks: all, unless it was set up as a member.
func (d *hostDriver) start() {
	defer d.count(-1)
	for i := d.tasks.First; i < d.tasks.Limit; i++ {
		h := &d.hosts[i]
		d.resume(h, 0)
		if !d.hasCause() {
			d.askClassPortInfo(h, 0)
		}
	}
}

func (d *hostDriver) take(e *hostEvent) {
	d.read++
	if e.host >= 0 {
		if d.owns(e.host) {
			d.happen(e.host, e)
		}
		return
	}
	switch e.Kind {
	case fabric.SMDown:
		d.sa.open = false
		d.saOpen.Store(never)
	case fabric.SMUp:
		d.sa.open, d.sa.lid = true, e.Port.SMLID
		d.saOpen.CompareAndSwap(never, e.at)
	}
	for i := d.tasks.First; i < d.tasks.Limit; i++ {
		d.review(&d.hosts[i], e.at)
	}
}
