package model_test

import (
	"slices"
	"testing"
	"time"

	"ibstress/engine"
	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/internal/model"
	"ibstress/internal/topology"
	"ibstress/mad"
	"ibstress/ring"
	"ibstress/umadio"
)

// testMLIDs is few enough to be used up.
const testMLIDs = 1024

// client asks an SA one thing at a time.
type client struct {
	t         testing.TB
	transport engine.Transport
	out       *ring.Outbox
	in        *ring.Inbox
	tid       uint32
}

func newClient(t testing.TB, transport engine.Transport) *client {
	return &client{t: t, transport: transport, out: ring.NewOutbox(1), in: ring.NewInbox(1)}
}

func modelClient(t testing.TB, ports int) *client {
	return newClient(t, model.New(model.Config{Ports: ports, MLIDs: testMLIDs}).Connect())
}

func labClient(t testing.TB, ports int) *client {
	l := labtest.StartConfig(t, lab.Config{Ports: ports, Link: link.Ibsim, LinkSpeed: topology.SDR, MLIDs: testMLIDs})
	sim, err := umadio.DialSim(umadio.SimConfig{Socket: l.SockName(), Host: l.Host()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = sim.Close() })
	return newClient(t, sim)
}

// await sends a request and returns its reply, or nil if none comes in time.
func (c *client) await(request ring.MAD, patience time.Duration) mad.Message {
	c.t.Helper()
	c.tid++
	mad.Message(request[:]).SetTID(c.tid)
	c.out.Len = 0
	*c.out.Add(ring.Envelope{Timeout: patience}) = request
	if n, err := c.transport.Send(c.out); n != 1 || err != nil {
		c.t.Fatalf("sent %d: %v", n, err)
	}
	for end := time.Now().Add(patience); time.Now().Before(end); {
		if err := c.transport.Wait(time.Until(end)); err != nil {
			c.t.Fatal(err)
		}
		if _, err := c.transport.Receive(c.in); err != nil {
			c.t.Fatal(err)
		}
		if len(c.in.Arrivals) == 1 {
			reply := mad.Message(slices.Clone(c.in.Arrivals[0].MAD))
			if reply.TID() != c.tid {
				c.t.Fatalf("request %d had the reply to %d", c.tid, reply.TID())
			}
			clear(reply[8:12])  // the transport's half of the transaction id
			clear(reply[24:26]) // the RMPP version and type, which a kernel would fill in
			return reply
		}
	}
	return nil
}

func (c *client) ask(request ring.MAD) mad.Message {
	c.t.Helper()
	reply := c.await(request, 20*time.Second)
	if reply == nil {
		c.t.Fatalf("no reply to % x", request[:128])
	}
	return reply
}

func request(method mad.Method, attribute mad.Attribute, mask mad.Mask, put func([]byte)) (m ring.MAD) {
	if data := mad.Request(&m, method, attribute, mask, 0).Data(); put != nil {
		put(data)
	}
	return m
}

func keyed(m ring.MAD, key uint64) ring.MAD {
	mad.Message(m[:]).SetKey(key)
	return m
}

// The GUIDs are the same in the lab and in the model.
func guid(host int) uint64 { return 0x0002c90300000001 + 16*uint64(host) }
func gid(host int) mad.GID { return mad.MakeGID(mad.DefaultPrefix, guid(host)) }
func mgid(n int) mad.GID   { return mad.MakeGID(0xff12_5555_ffff_0000, uint64(n)) }

func member(method mad.Method, mask mad.Mask, group mad.GID, host int, state uint8) ring.MAD {
	r := mad.Member{MGID: group, PortGID: gid(host), JoinState: state, QKey: mad.IPoIBQKey, PKey: mad.DefaultPKey}
	return request(method, mad.AttrMCMember, mask, r.Put)
}

func create(group mad.GID, host int, state uint8) ring.MAD {
	return member(mad.Set, mad.CreateMask, group, host, state)
}

func join(group mad.GID, host int, state uint8) ring.MAD {
	return member(mad.Set, mad.JoinMask, group, host, state)
}

func leave(group mad.GID, host int, state uint8) ring.MAD {
	return member(mad.Delete, mad.JoinMask, group, host, state)
}

func (c *client) expect(what string, request ring.MAD, want mad.Status) mad.Message {
	c.t.Helper()
	reply := c.ask(request)
	if reply.Status() != want {
		c.t.Errorf("%s: status %v, want %v", what, reply.Status(), want)
	}
	return reply
}
