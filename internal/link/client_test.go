package link_test

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/link"
	"ibstress/mad"
	"ibstress/ring"
	"ibstress/umadio"
)

// patience bounds a wait for what must come.
const patience = time.Minute

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// portOf returns the configuration of a client on one of a lab's hosts.
func portOf(t *testing.T, l *lab.Lab, host string) link.Config {
	t.Helper()
	sim, err := umadio.DialSim(umadio.SimConfig{Socket: l.SockName(), Host: host})
	check(t, err)
	defer sim.Close()
	port := sim.Port()
	return link.Config{Dir: l.LinkDir(), LID: port.LID, GID: mad.MakeGID(port.Prefix, port.GUID), Drops: new(link.Drops)}
}

// client drives a connection by hand.
type client struct {
	*link.Conn
	t   *testing.T
	out *ring.Outbox
	in  *ring.Inbox
	tid uint64
}

func dial(t *testing.T, c link.Config) *client {
	t.Helper()
	conn, err := link.Dial(c)
	check(t, err)
	t.Cleanup(func() { check(t, conn.Close()) })
	return &client{Conn: conn, t: t, out: ring.NewOutbox(128), in: ring.NewInbox(128), tid: 0x00ab_cdef << 32}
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
			sent := c.out.Add(ring.Envelope{SourceLID: from, Timeout: time.Second})
			*sent = *m
			binary.BigEndian.PutUint64(sent[8:], c.tid)
		}
		if took, err := c.Send(c.out); took != c.out.Len || err != nil {
			c.t.Fatalf("Send took %d of %d: %v", took, c.out.Len, err)
		}
	}
}

// receive hands each of the next n arrivals to see.
func (c *client) receive(n int, see func(mad.Message)) {
	for end := time.Now().Add(patience); n > 0; {
		if time.Now().After(end) || !c.Connected() {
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
		if tid := binary.BigEndian.Uint64(got[8:]); tid != c.tid || got[18] != 0 || got[19] != 0 {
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

// eventually waits until done.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("not within %v: %s", patience, what)
		}
	}
}
