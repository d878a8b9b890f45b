package ring

// The low 32 bits of a transaction id are a generation and a slot. The high 32
// belong to the kernel, which overwrites them.
const (
	slotBits = 13
	// MaxSlots is the size of a table of slots.
	MaxSlots = 1 << slotBits
	// history is how many of a slot's past requests it remembers the end of.
	history = 64
)

// Match says what a transaction id stands for.
type Match uint8

// The kinds of Match.
const (
	Current  Match = iota // the request now in flight
	Late                  // a request that was given up
	Repeated              // a request that already had its reply
	Foreign               // nothing that this table sent
)

// Slot tracks one request at a time.
type Slot struct {
	// Sent is when the request left, on the owner's clock.
	Sent int64
	// Seq numbers requests in the order in which they left.
	Seq uint64
	// Task and Load tell the owner whose request this is.
	Task int32
	Load int16
	// Queue is the responder's queue that the request waits in.
	Queue uint8
	// Returned is set once the transport has given the request up.
	Returned bool
	// Expect is the part of the request's header that a reply must echo.
	Expect uint32

	tid        uint32
	uses       uint64
	unanswered uint64 // bit n: the request of n generations ago was given up
	prev, next int16
	inFlight   bool
}

// Slots is the table of a worker's requests in flight.
//
// Deprecated: the engine keeps a table of its own, which grows with the window.
type Slots struct{ slots [MaxSlots]Slot }

// NewSlots returns a table whose generations count on from seed. A random seed
// keeps replies to an earlier process from matching this one's requests.
func NewSlots(seed uint32) *Slots {
	s := new(Slots)
	for i := range s.slots {
		s.slots[i].tid = seed<<slotBits | uint32(i)
	}
	return s
}

// At returns slot i.
func (s *Slots) At(i int) *Slot { return &s.slots[i&(MaxSlots-1)] }

// Issue starts a new generation of slot i and returns its transaction id.
func (s *Slots) Issue(i int) uint32 {
	slot := s.At(i)
	slot.tid += MaxSlots
	slot.uses++
	slot.unanswered <<= 1
	slot.Returned = false
	return slot.tid
}

// TID returns the transaction id of the slot's latest request.
func (s *Slot) TID() uint32 { return s.tid }

// GiveUp notes that a reply to the slot's latest request would be late.
func (s *Slot) GiveUp() { s.unanswered |= 1 }

// Find matches a reply's transaction id. Only the first reply to a request
// that was given up is Late; more are Repeated.
func (s *Slots) Find(tid uint32) (index int, m Match) {
	index = int(tid & (MaxSlots - 1))
	slot := &s.slots[index]
	if slot.tid == tid && slot.inFlight {
		return index, Current
	}
	age := uint64((slot.tid - tid) >> slotBits)
	switch {
	case age >= slot.uses:
		return index, Foreign
	case age >= history:
		return index, Late
	case slot.unanswered&(1<<age) != 0:
		slot.unanswered &^= 1 << age
		return index, Late
	}
	return index, Repeated
}

// Flight lists slots in flight in the order of sending. The zero value is empty.
type Flight struct {
	head, tail int16
	len        int
}

// Len returns the number of slots listed.
func (f *Flight) Len() int { return f.len }

// Oldest returns the first slot of a list that is not empty.
func (f *Flight) Oldest() int { return int(f.head) }

// Launch puts slot i in flight, at the end of f.
func (s *Slots) Launch(f *Flight, i int) {
	slot := s.At(i)
	slot.inFlight, slot.prev = true, f.tail
	if f.len == 0 {
		f.head = int16(i)
	} else {
		s.At(int(f.tail)).next = int16(i)
	}
	f.tail = int16(i)
	f.len++
}

// Land takes slot i out of flight and out of f.
func (s *Slots) Land(f *Flight, i int) {
	slot := s.At(i)
	slot.inFlight = false
	if int(f.head) == i {
		f.head = slot.next
	} else {
		s.At(int(slot.prev)).next = slot.next
	}
	if int(f.tail) == i {
		f.tail = slot.prev
	} else {
		s.At(int(slot.next)).prev = slot.prev
	}
	f.len--
}
