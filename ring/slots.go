package ring

import "math/bits"

// minHistory is the fewest past requests whose end a table remembers.
const minHistory = 1 << 16

// Slots is the table of the requests that wait for a reply.
//
// Each request gets the next serial number, from 1, and sits at that number modulo
// the table's size, so a reply is matched in one look-up. A number whose slot is
// taken is passed over. An id thus comes again only when all its bits are used up.
type Slots[T any] struct {
	slots   []slot[T]    // a power of two, at most half full
	history []Unanswered // a power of two, indexed as slots is
	// latest is the last serial number given out.
	latest uint64
	// firstKept is the oldest serial number that the history held when it last grew.
	firstKept uint64
	// offset and idMask make an id of a serial number.
	offset, idMask uint64
}

type slot[T any] struct {
	serial  uint64
	request *T
}

// Unanswered is what a table remembers of a request that has ended.
type Unanswered struct {
	// Copies counts those of its copies to which a reply may still come.
	Copies uint8
	// Owner is the caller's own note of whose request it was.
	Owner uint8
}

// NewSlots returns a table without room, whose ids have so many bits and count on from
// an offset. A random offset keeps replies to an earlier process from matching.
func NewSlots[T any](idBits int, offset uint64) Slots[T] {
	return Slots[T]{offset: offset, idMask: 1<<idBits - 1}
}

// Reserve makes room for n requests, one at least. It is the only method that allocates.
func (s *Slots[T]) Reserve(n int) {
	size := 1 << bits.Len(uint(2*n-1))
	if size <= len(s.slots) {
		return
	}
	old := *s
	s.slots = make([]slot[T], size)
	for _, taken := range old.slots {
		if taken.request != nil {
			*s.slot(taken.serial) = taken
		}
	}
	historySize := max(2*size, minHistory)
	if historySize <= len(s.history) {
		return
	}
	s.history = make([]Unanswered, historySize)
	s.firstKept = old.oldest()
	for serial := s.firstKept; serial <= s.latest; serial++ {
		*s.past(serial) = *old.past(serial)
	}
}

func (s *Slots[T]) slot(serial uint64) *slot[T] { return &s.slots[serial&uint64(len(s.slots)-1)] }

func (s *Slots[T]) past(serial uint64) *Unanswered {
	return &s.history[serial&uint64(len(s.history)-1)]
}

// oldest returns the first serial number that the history holds.
func (s *Slots[T]) oldest() uint64 {
	kept := min(uint64(len(s.history)), s.latest)
	return max(s.firstKept, s.latest+1-kept)
}

// Remembers reports whether a serial number is recent enough for the table to know its request's end.
func (s *Slots[T]) Remembers(serial uint64) bool { return serial >= s.oldest() }

// Latest returns the last serial number given out, or 0.
func (s *Slots[T]) Latest() uint64 { return s.latest }

// Next uses up a serial number. It marks the place of a further copy in the order of sending.
func (s *Slots[T]) Next() uint64 {
	s.latest++
	*s.past(s.latest) = Unanswered{}
	return s.latest
}

// Add enters a request into a table that has room, and returns its serial number.
func (s *Slots[T]) Add(request *T) uint64 {
	serial := s.Next()
	for s.slot(serial).request != nil {
		serial = s.Next()
	}
	*s.slot(serial) = slot[T]{serial, request}
	return serial
}

// Remove takes a request out, and remembers which replies may still come.
func (s *Slots[T]) Remove(serial uint64, left Unanswered) {
	s.slot(serial).request = nil
	if left.Copies > 0 && s.Remembers(serial) {
		*s.past(serial) = left
	}
}

// ID returns the id that stands for a serial number on the wire.
func (s *Slots[T]) ID(serial uint64) uint64 { return (serial + s.offset) & s.idMask }

// Find returns the serial number of an id, or 0 if the table never gave it out, and the
// request if that still waits. It ignores the bits above the id's.
func (s *Slots[T]) Find(id uint64) (serial uint64, request *T) {
	age := (s.latest + s.offset - id) & s.idMask
	if age >= s.latest {
		return 0, nil
	}
	serial = s.latest - age
	if found := s.slot(serial); found.serial == serial {
		return serial, found.request
	}
	return serial, nil
}

// TakeLate counts a reply to a request that has ended. It reports whether the request still
// lacked one, or else the reply is a repeat. For a forgotten request it says late, and owner 0.
func (s *Slots[T]) TakeLate(serial uint64) (owner uint8, late bool) {
	if !s.Remembers(serial) {
		return 0, true
	}
	left := s.past(serial)
	if left.Copies == 0 {
		return 0, false
	}
	left.Copies--
	return left.Owner, true
}
