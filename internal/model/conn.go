package model

import (
	"os"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/ring"
)

const (
	// A connection takes no more requests while it holds so many replies, or so many bytes of tables.
	maxReplies    = 1 << 21
	maxTableBytes = 64 << 20
	// maxParked is the most requests that wait for a frozen SA. Further ones are lost.
	maxParked = 1 << 18
	// lentBuffers covers the batch that is still lent when the next is sent.
	lentBuffers = 256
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

	parked     []parked // sent to a frozen SA
	replies    delays
	tableBytes int      // in replies
	lent       [][]byte // to the last Receive
	spare      [][]byte
	unused     []byte // to cut new buffers from
	buffers    int    // made so far, the unused ones too
}

type parked struct {
	request ring.MAD
	ring.Envelope
}

var _ engine.Transport = (*Conn)(nil)

// Connect returns a new connection.
func (sa *SA) Connect() *Conn { return &Conn{sa: sa} }

// Limits implements engine.Transport.
func (c *Conn) Limits() engine.Limits {
	return engine.Limits{
		MaxWindow: engine.MaxWindow, OpenWindow: engine.MaxWindow,
		AnySource: true, WholeTID: true, VirtualTime: c.sa.virtualTime,
	}
}

// Reserve makes room for the replies to n requests. Memory is touched only when it is used.
func (c *Conn) Reserve(n int) error {
	c.grow(min(n, maxReplies) + lentBuffers)
	c.lent = slices.Grow(c.lent, lentBuffers)
	return nil
}

// grow makes room for n replies in all.
func (c *Conn) grow(n int) {
	if n <= c.buffers {
		return
	}
	c.unused, c.buffers = make([]byte, len(c.unused)+(n-c.buffers)*ring.MADSize), n
	c.spare = slices.Grow(c.spare, n-len(c.spare))
	c.replies.reserve(n)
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
		case c.replies.len() >= maxReplies || c.tableBytes > maxTableBytes || c.sa.awaitsListener():
			return i, nil
		case !c.sa.frozen:
			c.exchange(request, e, now)
		case len(c.parked) < maxParked:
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
		c.post(sa.spoil(append(c.buffer(), reply...)), due)
	}
	if sa.chance(f.Repeat) {
		c.post(append(c.buffer(), reply...), due)
	}
	c.post(reply, due)
}

func (c *Conn) post(reply []byte, due int64) {
	c.tableBytes += max(len(reply)-ring.MADSize, 0)
	c.replies.push(reply, due)
}

func (c *Conn) buffer() []byte {
	if len(c.spare) == 0 {
		if len(c.unused) == 0 {
			c.grow(max(2*c.buffers, lentBuffers))
		}
		b := c.unused[:0:ring.MADSize]
		c.unused = c.unused[ring.MADSize:]
		return b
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
	in.Arrivals = in.Arrivals[:0]
	if c.closed {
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
	clear(c.lent)
	c.lent = c.lent[:0]
	now := c.sa.now()
	for len(c.lent) < len(in.Frames) && c.replies.next() <= now {
		reply := c.replies.pop()
		c.tableBytes -= max(len(reply)-ring.MADSize, 0)
		c.lent, in.Arrivals = append(c.lent, reply), append(in.Arrivals, ring.Arrival{MAD: reply})
	}
	return c.replies.next() <= now, nil
}

// Wait implements engine.Transport.
func (c *Conn) Wait(d time.Duration) error {
	if len(c.parked) > 0 {
		d = min(d, thawPoll)
	}
	c.sa.sleep(min(d, time.Duration(c.replies.next()-c.sa.now())))
	return nil
}
