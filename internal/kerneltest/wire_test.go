package kerneltest

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/kerneltest/channel"
	"ibstress/internal/link"
	"ibstress/mad"
	"ibstress/ring"
)

var be = binary.BigEndian

// Offsets in a MAD, and values there.
const (
	hopPointer, wholeTID                               = 6, 8
	rmppType, rmppFlags, rmppSegment, rmppLengthOrLast = 25, 26, 28, 32
	rmppActive, rmppFirst, rmppLast                    = 1, 2, 4
	rmppAck                                            = 2
	// saHeader is the part of the headers that counts as a segment's payload.
	saHeader = 20
)

// wire takes the guest's packets to the lab, and brings their replies back.
type wire struct {
	*link.Listener
	out     *ring.Outbox
	in      *ring.Inbox
	lastTID uint32
	// tables has those that are on their way, by transaction id.
	tables map[uint64]*table
}

// table is a reply that the link has whole, and the kernel of the SM's host would send in segments.
type table struct {
	request channel.Packet
	reply   []byte
	sent    int
}

func newWire(dir string) (*wire, error) {
	listener, err := link.Listen(link.Config{Dir: dir})
	if err != nil {
		return nil, err
	}
	return &wire{Listener: listener, out: ring.NewOutbox(1), in: ring.NewInbox(64), tables: map[uint64]*table{}}, nil
}

// carry returns all replies to some packets, and the Reports that came before them.
// Any request that has a way to the open SA, or is an SMP, must get a reply.
func (w *wire) carry(packets []channel.Packet, saLID uint16) (replies []byte, err error) {
	asked := map[uint32]channel.Packet{}
	for _, p := range packets {
		switch port := w.Address(); {
		case p.QP == 1 && (p.LID != saLID || !w.Reaches(port.LID, saLID)):
		case p.QP == 1 && p.MAD[rmppFlags]&rmppActive != 0:
			replies = w.continueTable(replies, &p.MAD)
		case mad.Message(p.MAD[:]).Method() == mad.Report.Reply():
			w.out.Len = 0
			*w.out.Add(ring.Envelope{DestLID: p.LID}) = p.MAD
			if _, err := w.Send(w.out); err != nil {
				return nil, err
			}
		default:
			w.lastTID++
			asked[w.lastTID] = p
			if err := w.send(p); err != nil {
				return nil, err
			}
		}
	}
	for deadline := time.Now().Add(patience); len(asked) > 0; {
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("the lab has left %d requests unanswered", len(asked))
		}
		if err := w.Wait(time.Second); err != nil {
			return nil, err
		}
		if _, err := w.Receive(w.in); err != nil {
			return nil, err
		}
		for _, arrival := range w.in.Arrivals {
			tid := mad.Message(arrival.MAD).TID()
			if mad.Message(arrival.MAD).Method() == mad.Report {
				report := channel.Packet{QP: 1, LID: saLID, MAD: ring.MAD(arrival.MAD)}
				replies = append(replies, report.Bytes()...)
			} else if request, ours := asked[tid]; ours {
				replies = w.appendReply(replies, request, arrival.MAD)
				delete(asked, tid)
			}
		}
	}
	return replies, nil
}

// send gives a request an id of ours, since the link would take the part by which the guest tells its agents apart.
func (w *wire) send(p channel.Packet) error {
	w.out.Len = 0
	request := w.out.Add(ring.Envelope{Timeout: patience, DestLID: p.LID})
	*request = p.MAD
	mad.Message(request[:]).SetTID(w.lastTID)
	if p.LID == fabric.PermissiveLID { // the fabric takes the first step itself
		request[hopPointer]--
	}
	_, err := w.Send(w.out)
	return err
}

func (w *wire) appendReply(replies []byte, request channel.Packet, reply []byte) []byte {
	copy(reply[wholeTID:][:8], request.MAD[wholeTID:])
	if request.QP == 1 && reply[rmppFlags]&rmppActive != 0 {
		t := &table{request: request, reply: slices.Clone(reply)}
		w.tables[be.Uint64(reply[wholeTID:])] = t
		return t.appendSegments(replies, 1)
	}
	if request.LID == fabric.PermissiveLID {
		reply[hopPointer]++
	}
	request.MAD = ring.MAD(reply)
	return append(replies, request.Bytes()...)
}

// continueTable sends what an acknowledgement has room for.
func (w *wire) continueTable(replies []byte, ack *ring.MAD) []byte {
	tid := be.Uint64(ack[wholeTID:])
	t := w.tables[tid]
	if t == nil || ack[rmppType] != rmppAck || int(be.Uint32(ack[rmppSegment:])) == t.segments() {
		delete(w.tables, tid)
		return replies
	}
	return t.appendSegments(replies, int(be.Uint32(ack[rmppLengthOrLast:])))
}

func (t *table) segments() int {
	return max((len(t.reply)-mad.HeaderSize+mad.DataSize-1)/mad.DataSize, 1)
}

// appendSegments appends those that are still to send, up to a number. The reply has the header of the first.
func (t *table) appendSegments(replies []byte, last int) []byte {
	for t.sent < min(last, t.segments()) {
		p := t.request
		p.MAD = ring.MAD{}
		copy(p.MAD[:mad.HeaderSize], t.reply)
		size := copy(p.MAD[mad.HeaderSize:], t.reply[mad.HeaderSize+t.sent*mad.DataSize:])
		t.sent++
		be.PutUint32(p.MAD[rmppSegment:], uint32(t.sent))
		if t.sent > 1 {
			p.MAD[rmppFlags] &^= rmppFirst
			be.PutUint32(p.MAD[rmppLengthOrLast:], 0)
		}
		if t.sent == t.segments() {
			p.MAD[rmppFlags] |= rmppLast
			be.PutUint32(p.MAD[rmppLengthOrLast:], uint32(saHeader+size))
		}
		replies = append(replies, p.Bytes()...)
	}
	return replies
}
