package link_test

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"ibstress/engine"
	"ibstress/internal/lab"
	"ibstress/internal/link"
	"ibstress/mad"
	"ibstress/ring"
)

// patience bounds a wait for what must come.
const patience = time.Minute

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// host is a client's configuration, and the address of its port.
type host struct {
	link.Config
	LID uint16
	GID mad.GID
}

func portOf(t *testing.T, l *lab.Lab, name string) host {
	t.Helper()
	config := link.Config{Dir: l.LinkDir(), Host: name, Drops: new(link.Drops)}
	conn, err := link.Dial(config)
	check(t, err)
	defer conn.Close()
	port := conn.Address()
	return host{config, port.LID, mad.MakeGID(port.Prefix, port.GUID)}
}

// client drives a connection by hand.
type client struct {
	*link.Conn
	sender engine.Transport
	t      *testing.T
	out    *ring.Outbox
	in     *ring.Inbox
	tid    uint64
}

func dial(t *testing.T, h host) *client {
	t.Helper()
	conn, err := link.Dial(h.Config)
	check(t, err)
	check(t, conn.Reserve(1))
	return newClient(t, conn, conn)
}

func listen(t *testing.T, h host) *client {
	t.Helper()
	listener, err := link.Listen(h.Config)
	check(t, err)
	return newClient(t, listener.Conn, listener)
}

func newClient(t *testing.T, conn *link.Conn, sender engine.Transport) *client {
	t.Cleanup(func() { check(t, conn.Close()) })
	return &client{Conn: conn, sender: sender, t: t, out: ring.NewOutbox(128), in: ring.NewInbox(128), tid: 0x00ab_cdef << 32}
}

func request(method mad.Method, attribute mad.Attribute, mask mad.Mask, put func([]byte)) *ring.MAD {
	m := new(ring.MAD)
	if data := mad.Request(m, method, attribute, mask, 0).Data(); put != nil {
		put(data)
	}
	return m
}

var classPortInfo = request(mad.Get, mad.AttrClassPortInfo, 0, nil)

// send sends n copies of a request from a LID, each with the next TID.
func (c *client) send(m *ring.MAD, from uint16, n int) {
	for n > 0 {
		for c.out.Len = 0; n > 0 && !c.out.Full(); n-- {
			c.tid++
			sent := c.out.Add(ring.Envelope{SourceLID: from, Timeout: patience})
			*sent = *m
			binary.BigEndian.PutUint64(sent[8:], c.tid)
		}
		if took, err := c.sender.Send(c.out); took != c.out.Len || err != nil {
			c.t.Fatalf("Send took %d of %d: %v", took, c.out.Len, err)
		}
	}
}

// receive hands each of the next n arrivals to see.
func (c *client) receive(n int, see func(mad.Message)) {
	for end := time.Now().Add(patience); n > 0; {
		if time.Now().After(end) {
			c.t.Fatalf("%d MADs did not come", n)
		}
		if err := c.Wait(10 * time.Millisecond); err != nil {
			c.t.Fatal(err)
		}
		if _, err := c.Receive(c.in); err != nil {
			c.t.Fatal(err)
		}
		for _, a := range c.in.Arrivals {
			n--
			see(a.MAD)
		}
	}
}

// ask returns the reply to a request, which must be all that arrives.
func (c *client) ask(m *ring.MAD, from uint16) (reply mad.Message) {
	c.t.Helper()
	c.send(m, from, 1)
	c.receive(1, func(got mad.Message) {
		if tid := binary.BigEndian.Uint64(got[8:]); uint32(tid) != uint32(c.tid) || c.sender.Limits().WholeTID && tid != c.tid || got[18] != 0 || got[19] != 0 {
			c.t.Errorf("a reply has the TID %#x and the reserved field %x, want %#x and 0", tid, got[18:20], c.tid)
		}
		reply = slices.Clone(got)
	})
	return reply
}

// served fails the test unless the SA answers.
func (c *client) served() {
	c.t.Helper()
	if status := c.ask(classPortInfo, 0).Status(); status != mad.OK {
		c.t.Errorf("the SA answers %v", status)
	}
}

// unanswered fails the test if a request is answered by the time that a later one of a witness is.
func (c *client) unanswered(witness *client, why string) {
	c.t.Helper()
	c.send(classPortInfo, 0, 1)
	witness.served()
	if _, err := c.Receive(c.in); err != nil || len(c.in.Arrivals) > 0 {
		c.t.Errorf("a request %s was answered: %v", why, err)
	}
}

// eventually waits until done.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("not within %v: %s", patience, what)
		}
	}
}
