package engine

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"

	"ibstress/ring"
)

// The common MAD header.
const (
	headerSize     = 24
	offClass       = 1
	offMethod      = 3
	offStatus      = 4
	offTID         = 8
	offAttribute   = 16
	methodGet      = 0x01
	methodSet      = 0x02
	methodGetMulti = 0x14
	methodResponse = 0x80
	statusBusy     = 0x0001
)

func isBusy(status uint16) bool { return status&statusBusy != 0 }

// signature is the part of a request's header that its reply must echo: class, method and attribute.
type signature uint32

func signatureOf(mad []byte, method byte) signature {
	attribute := binary.BigEndian.Uint16(mad[offAttribute:])
	if method == methodGetMulti|methodResponse { // it is answered with another attribute
		attribute = 0
	}
	return signature(mad[offClass])<<24 | signature(method)<<16 | signature(attribute)
}

// replySignature returns the signature that the reply to a request has.
func replySignature(request *ring.MAD) signature {
	method := request[offMethod]
	if method == methodSet {
		method = methodGet
	}
	return signatureOf(request[:], method|methodResponse)
}

// request is the state of a task's attempt on the wire: one or more copies with one transaction id.
type request struct {
	flight *flight
	// Serial numbers tell the order in which requests left. The first copy's is in the transaction id.
	serial, lastSerial  uint64
	firstSent, lastSent int64
	lane                int32
	expect              signature
	state               requestState
	copies              uint8 // sent so far
	queue               uint8 // the responder's
	// returned says that the transport has given the last copy up.
	returned bool
}

type requestState uint8

const (
	idle   requestState = iota
	staged              // in the outbox
	inFlight
	betweenCopies
)

// timeoutAt returns when the last copy has waited for its timeout.
func (r *request) timeoutAt() int64 { return r.lastSent + int64(r.flight.Timeout) }

const (
	batchSize = 128
	// expiryGrace is how long past its timeout a request waits for the report
	// of a transport that Expires. Only a failed send never gets one.
	expiryGrace = int64(5 * time.Second)
)

// wire carries a worker's requests to its transport, and finds the request that a reply belongs to.
// A transaction id is the id of a request's slot and, in its lowest bit, the responder's queue.
type wire struct {
	transport Transport
	limits    Limits
	slots     ring.Slots[task]
	lanes     laneSpace
	out       *ring.Outbox
	staged    [batchSize]*task // of out
	in        *ring.Inbox
	// outstanding counts the requests that are staged or in flight.
	outstanding int
}

func newWire(t Transport) wire {
	limits := t.Limits()
	tidBits := 32
	if limits.WholeTID {
		tidBits = 56
	}
	return wire{
		transport: t,
		limits:    limits,
		slots:     ring.NewSlots[task](tidBits-1, rand.Uint64()),
		lanes:     laneSpace{group: int32(limits.LaneGroup), busyUntil: map[int32]time.Time{}},
		out:       ring.NewOutbox(batchSize),
		in:        ring.NewInbox(batchSize),
	}
}

// reserve readies the table and the transport for all lanes that are handed out.
func (w *wire) reserve() error {
	w.slots.Reserve(int(w.lanes.used))
	return w.transport.Reserve(int(w.lanes.used))
}

// blank returns the buffer for the next request, which stage or stageCopy then adds to the outbox.
func (w *wire) blank() *ring.MAD { return &w.out.Frames[w.out.Len].MAD }

// stage adds the first copy of a request to the outbox, with a new transaction id.
func (w *wire) stage(t *task, queue int) {
	t.expect = replySignature(w.blank())
	t.queue = uint8(queue)
	t.copies = 0
	t.serial = w.slots.Add(t)
	t.lastSerial = t.serial
	w.add(t)
}

// stageCopy adds a further copy of a request to the outbox.
func (w *wire) stageCopy(t *task) {
	t.lastSerial = w.slots.Next()
	w.add(t)
}

func (w *wire) add(t *task) {
	w.staged[w.out.Len] = t
	envelope := ring.Envelope{Lane: int(t.lane), Timeout: t.flight.Timeout, SourceLID: t.SourceLID, DestLID: t.DestLID}
	mad := w.out.Add(envelope)
	binary.BigEndian.PutUint64(mad[offTID:], w.slots.ID(t.serial)<<1|uint64(t.queue))
	t.state = staged
	t.returned = false
	w.outstanding++
}

// sent puts the first n requests of the outbox in flight.
func (w *wire) sent(n int, now int64) {
	for _, t := range w.staged[:n] {
		if t.copies == 0 {
			t.firstSent = now
		}
		t.lastSent = now
		t.copies++
		t.state = inFlight
		t.flight.push(t)
	}
	copy(w.staged[:], w.staged[n:w.out.Len])
	w.out.Drop(n)
}

// find returns the serial number and queue of a MAD's transaction id, and the task if its request
// still waits. The serial number is 0 if the id is none of this worker's.
func (w *wire) find(mad []byte) (serial uint64, queue uint8, t *task) {
	tid := binary.BigEndian.Uint64(mad[offTID:])
	queue = uint8(tid & 1)
	serial, t = w.slots.Find(tid >> 1)
	if t != nil && t.queue != queue {
		return 0, queue, nil
	}
	return serial, queue, t
}

// deadline returns when the oldest request of a flight times out.
func (w *wire) deadline(f *flight) int64 {
	switch {
	case f.len == 0:
		return never
	case w.limits.Expires && !f.head.returned:
		return f.head.timeoutAt() + expiryGrace
	}
	return f.head.timeoutAt()
}

// land takes a request out of flight. It keeps its slot and its lane.
func (w *wire) land(t *task) {
	t.flight.remove(t)
	w.outstanding--
}

// release forgets a request, whatever its state, and frees its slot and its lane.
func (w *wire) release(t *task, left ring.Unanswered) {
	s := t.flight.stream
	switch t.state {
	case inFlight:
		w.land(t)
	case betweenCopies:
		s.queued.copies.remove(t)
	default:
		w.unstage(t)
	}
	t.state = idle
	w.slots.Remove(t.serial, left)
	if s != nil {
		s.lanes.giveBack(t.lane)
	}
}

// releaseUnanswered is release for a request that is given up, and whose replies will be late.
func (w *wire) releaseUnanswered(t *task) {
	left := ring.Unanswered{Copies: t.copies}
	if s := t.flight.stream; s != nil {
		left.Owner = s.number
	}
	w.release(t, left)
}

func (w *wire) unstage(t *task) {
	i := slices.Index(w.staged[:w.out.Len], t)
	copy(w.staged[i:], w.staged[i+1:w.out.Len])
	w.out.Remove(i)
	w.outstanding--
}
