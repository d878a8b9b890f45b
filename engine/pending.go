package engine

import "math/bits"

// A transaction id is a serial number and, in its lowest bit, the responder's
// queue. The kernel and ibsim keep 32 bits of it, and other transports 56.
const (
	shortTID = 1<<32 - 1
	wholeTID = 1<<56 - 1

	// minHistory is the fewest past requests whose end a worker remembers.
	minHistory = 1 << 16
)

// past is what is left of a request that has ended.
type past struct {
	late uint8 // its copies that timed out and have had no reply since
	load uint8 // its stream's place among the worker's, from 1; 0 if not known
}

// pending is the table of a worker's requests that wait for a reply. A request
// sits at its serial number modulo the table's size. Numbers whose entry is taken
// are passed over, so none comes again before all the bits of an id are used up.
type pending struct {
	tasks   []*Task // a power of two, at most half full
	history []past  // a power of two, indexed likewise
	// serial is the latest number given out, and those from remembered on are in the history.
	serial, remembered uint64
	// offset is added to a serial number on the wire. A random one keeps
	// replies to an earlier process from matching this one's requests.
	offset, mask uint64
}

// reserve makes room for n requests.
func (p *pending) reserve(n int) {
	size := 1 << bits.Len(uint(2*n-1))
	if size <= len(p.tasks) {
		return
	}
	tasks := make([]*Task, size)
	for _, t := range p.tasks {
		if t != nil {
			tasks[t.serial&uint64(size-1)] = t
		}
	}
	p.tasks = tasks
	if size = max(2*size, minHistory); size > len(p.history) {
		history := make([]past, size)
		p.remembered = p.oldest()
		for serial := p.remembered; serial <= p.serial; serial++ {
			history[serial&uint64(size-1)] = *p.past(serial)
		}
		p.history = history
	}
}

// oldest returns the first serial number that the history holds.
func (p *pending) oldest() uint64 {
	return max(p.remembered, p.serial+1-min(uint64(len(p.history)), p.serial))
}

func (p *pending) past(serial uint64) *past { return &p.history[serial&uint64(len(p.history)-1)] }

func (p *pending) entry(serial uint64) **Task { return &p.tasks[serial&uint64(len(p.tasks)-1)] }

// number uses up a serial number. They tell the order in which requests left.
func (p *pending) number() uint64 {
	p.serial++
	*p.past(p.serial) = past{}
	return p.serial
}

// add enters a task's request under a new serial number.
func (p *pending) add(t *Task) {
	for *p.entry(p.number()) != nil { //nolint:revive // the condition does the work
	}
	t.serial, t.latest = p.serial, p.serial
	*p.entry(p.serial) = t
}

// remove takes a request out. Replies are still due to late of its copies.
func (p *pending) remove(t *Task, late uint8) {
	*p.entry(t.serial) = nil
	if late > 0 && t.serial >= p.oldest() {
		*p.past(t.serial) = past{late, t.load}
	}
}

func (p *pending) tid(t *Task) uint64 { return ((t.serial+p.offset)<<1 | uint64(t.queue)) & p.mask }

// find returns the serial number of a transaction id, or 0 if it is none of this
// table's, and the task if its request is in the table.
func (p *pending) find(tid uint64) (uint64, *Task) {
	age := (p.serial + p.offset - tid>>1) & (p.mask >> 1)
	if age >= p.serial {
		return 0, nil
	}
	serial := p.serial - age
	if t := *p.entry(serial); t != nil && t.serial == serial {
		if t.queue != uint8(tid&1) {
			return 0, nil
		}
		return serial, t
	}
	return serial, nil
}

// late reports whether a reply to a request that has ended is one that it had
// not had. One that is too old to be remembered is taken to be.
func (p *pending) late(serial uint64) (load uint8, late bool) {
	if serial < p.oldest() {
		return 0, true
	}
	h := p.past(serial)
	if h.late == 0 {
		return 0, false
	}
	h.late--
	return h.load, true
}
