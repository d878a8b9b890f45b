// Package ring holds the preallocated buffers in which MADs are sent and
// received, and the table of requests in flight. It does no I/O.
package ring

import (
	"structs"
	"time"
)

// Sizes in bytes.
const (
	MADSize   = 256
	HeadSize  = 64 // the kernel's ib_user_mad header, the largest that a transport needs
	FrameSize = HeadSize + MADSize
)

// MAD is one management datagram in wire format.
type MAD [MADSize]byte

// Frame is a MAD with room for a transport's header directly before it, so
// that both reach the kernel in one piece and without a copy.
type Frame struct {
	_    structs.HostLayout
	Head [HeadSize]byte
	MAD  MAD
}

// Envelope is what a transport must know to send a MAD.
type Envelope struct {
	// Lane is below the count given to the transport's Reserve. The sender
	// has at most one request in flight on a lane.
	Lane int
	// Timeout is how long a reply is wanted; 0 means that none is.
	Timeout time.Duration
	// SourceLID, if not 0, is the port that the request is to come from. Only a
	// transport whose limits say AnySource heeds it.
	SourceLID uint16
	// DestLID, if not 0, is where such a request goes, in place of the SM that its port has now.
	DestLID uint16
}

// Outbox is a batch of MADs to send: the first Len of Frames and Envelopes.
// The frames never move, so a transport may keep pointers to them.
type Outbox struct {
	Frames    []Frame
	Envelopes []Envelope
	Len       int
}

// NewOutbox returns an empty batch with room for size MADs.
func NewOutbox(size int) *Outbox {
	return &Outbox{Frames: make([]Frame, size), Envelopes: make([]Envelope, size)}
}

// Full reports whether Add would fail.
func (o *Outbox) Full() bool { return o.Len == len(o.Frames) }

// Add appends a MAD to a batch that is not full. The MAD holds old bytes.
func (o *Outbox) Add(e Envelope) *MAD {
	o.Envelopes[o.Len] = e
	o.Len++
	return &o.Frames[o.Len-1].MAD
}

// Drop removes the first n MADs and keeps the order of the rest.
func (o *Outbox) Drop(n int) {
	copy(o.Frames, o.Frames[n:o.Len])
	copy(o.Envelopes, o.Envelopes[n:o.Len])
	o.Len -= n
}

// Remove takes MAD i out and keeps the order of the rest.
func (o *Outbox) Remove(i int) {
	copy(o.Frames[i:], o.Frames[i+1:o.Len])
	copy(o.Envelopes[i:], o.Envelopes[i+1:o.Len])
	o.Len--
}

// Arrival is one thing that a transport received.
type Arrival struct {
	// MAD is valid until the next receive. A reassembled table is longer or
	// shorter than MADSize.
	MAD []byte
	// Expired means that the transport has given the request up, and MAD is
	// the start of that request, not a reply.
	Expired bool
}

// Inbox is a batch of arrivals, and frames for a transport to receive them in.
// The frames never move, so a transport may keep pointers to them.
type Inbox struct {
	Frames   []Frame
	Arrivals []Arrival // at most len(Frames)
}

// NewInbox returns an empty batch with room for size arrivals.
func NewInbox(size int) *Inbox {
	return &Inbox{Frames: make([]Frame, size), Arrivals: make([]Arrival, 0, size)}
}
