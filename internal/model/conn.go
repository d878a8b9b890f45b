package model

import (
	"os"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/ring"
)

const (
	// maxWaiting is the most bytes of replies that a connection holds before it takes no more requests.
	maxWaiting = 64 << 20
	// maxSpare is the size of the largest buffer that is used again.
	maxSpare = 1 << 20
	// thawPoll is how often a connection looks whether a frozen SA has thawed.
	thawPoll = time.Millisecond
)

// Conn is the client's connection to a model, for one worker. The SA does its
// work within Send, on the sender's thread.
type Conn struct {
	sa     *SA
	closed bool

	parked  []parked // sent to a frozen SA
	ready   [][]byte // replies
	delayed delays
	lent    [][]byte // to the last Receive
	spare   [][]byte
	waiting int // bytes in ready and delayed
}

type parked struct {
	request ring.MAD
	ring.Envelope
}

var _ engine.Transport = (*Conn)(nil)

// Connect returns a new connection.
func (sa *SA) Connect() *Conn { return &Conn{sa: sa} }

// Limits implements engine.Transport.
func (*Conn) Limits() engine.Limits {
	return engine.Limits{MaxWindow: ring.MaxSlots / 2, OpenWindow: 1024, AnySource: true}
}

// Reserve makes buffers for the replies to n requests.
func (c *Conn) Reserve(n int) error {
	for len(c.spare) < 2*n { // the last batch is still lent when the next is sent
		c.spare = append(c.spare, make([]byte, 0, ring.MADSize))
	}
	c.ready, c.lent, c.delayed.heap = slices.Grow(c.ready, 2*n), slices.Grow(c.lent, n), slices.Grow(c.delayed.heap, n)
	return nil
}

// Refresh does nothing: the model never moves.
func (*Conn) Refresh() {}

// Close makes further sending and receiving fail.
func (c *Conn) Close() error {
	*c = Conn{sa: c.sa, closed: true}
	return nil
}

// Send implements engine.Transport.
func (c *Conn) Send(out *ring.Outbox) (int, error) {
	if c.closed {
		return 0, os.ErrClosed
	}
	c.sa.mu.Lock()
	defer c.sa.mu.Unlock()
	now := c.sa.now()
	c.unpark(now)
	for i := range out.Len {
		switch request, e := &out.Frames[i].MAD, out.Envelopes[i]; {
		case c.waiting > maxWaiting:
			return i, nil
		case !c.sa.frozen:
			c.exchange(request, e, now)
		case len(c.parked) < maxWaiting/ring.MADSize:
			c.parked = append(c.parked, parked{*request, e})
		}
	}
	return out.Len, nil
}

// unpark serves what was sent while the SA was frozen. The caller holds the SA's lock.
func (c *Conn) unpark(now int64) {
	if c.sa.frozen {
		return
	}
	for i := range c.parked {
		c.exchange(&c.parked[i].request, c.parked[i].Envelope, now)
	}
	c.parked = c.parked[:0]
}

// exchange serves a request and posts its replies. The caller holds the SA's lock.
func (c *Conn) exchange(request *ring.MAD, e ring.Envelope, now int64) {
	sa, f := c.sa, &c.sa.faults
	from := sa.source(e.SourceLID)
	if from == noNode || sa.chance(f.Loss) {
		return
	}
	due, ok := sa.admit(now)
	if !ok {
		return
	}
	reply := sa.serve(request, from, c.buffer())
	if len(reply) == 0 || sa.chance(f.Loss) {
		c.recycle(reply)
		return
	}
	if sa.chance(f.Late) {
		due += int64(float64(e.Timeout) * (1.25 + sa.random.Float64()))
	}
	if sa.chance(f.Garbage) {
		c.post(sa.spoil(append(c.buffer(), reply...)), due, now)
	}
	if sa.chance(f.Repeat) {
		c.post(append(c.buffer(), reply...), due, now)
	}
	c.post(reply, due, now)
}

func (c *Conn) post(reply []byte, due, now int64) {
	c.waiting += len(reply)
	if due > now {
		c.delayed.push(reply, due)
	} else {
		c.ready = append(c.ready, reply)
	}
}

func (c *Conn) buffer() []byte {
	if len(c.spare) == 0 {
		return make([]byte, 0, ring.MADSize)
	}
	b := c.spare[len(c.spare)-1]
	c.spare = c.spare[:len(c.spare)-1]
	return b
}

func (c *Conn) recycle(b []byte) {
	if cap(b) <= maxSpare {
		c.spare = append(c.spare, b[:0])
	}
}

// Receive implements engine.Transport.
func (c *Conn) Receive(in *ring.Inbox) (more bool, err error) {
	if in.Arrivals = in.Arrivals[:0]; c.closed {
		return false, os.ErrClosed
	}
	for _, b := range c.lent {
		c.recycle(b)
	}
	if len(c.parked) > 0 {
		c.sa.mu.Lock()
		c.unpark(c.sa.now())
		c.sa.mu.Unlock()
	}
	if len(c.delayed.heap) > 0 {
		for now := c.sa.now(); c.delayed.next() <= now; {
			c.ready = append(c.ready, c.delayed.pop())
		}
	}
	n := min(len(c.ready), len(in.Frames))
	clear(c.lent)
	c.lent = append(c.lent[:0], c.ready[:n]...)
	c.ready = slices.Delete(c.ready, 0, n)
	for _, b := range c.lent {
		c.waiting -= len(b)
		in.Arrivals = append(in.Arrivals, ring.Arrival{MAD: b})
	}
	return len(c.ready) > 0, nil
}

// Wait implements engine.Transport.
func (c *Conn) Wait(d time.Duration) error {
	if len(c.ready) > 0 {
		return nil
	}
	if len(c.parked) > 0 {
		d = min(d, thawPoll)
	}
	if d = min(d, time.Duration(c.delayed.next()-c.sa.now())); d > 0 {
		engine.Sleep(d)
	}
	return nil
}
