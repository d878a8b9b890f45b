package guest

import (
	"errors"
	"slices"
	"testing"
	"time"

	"ibstress/mad"
	"ibstress/ring"
	"ibstress/umadio"
)

// pair is a transport, and an SA that the test plays step by step.
type pair struct {
	*umadio.Transport
	out   *ring.Outbox
	in    *ring.Inbox
	sa    *umadio.File
	reply []byte
}

func newPair(t *testing.T, lanes int) *pair {
	p := &pair{out: ring.NewOutbox(64), in: ring.NewInbox(16), sa: open(t), reply: make([]byte, 1<<20)}
	_, err := p.sa.Register(saAgent)
	check(t, err)
	p.Transport, err = umadio.NewTransport(port(t), loopback(port(t)))
	check(t, err)
	t.Cleanup(func() { check(t, p.Close()) })
	check(t, p.Reserve(lanes))
	return p
}

func (p *pair) stage(lane int, tid uint32, timeout time.Duration) {
	mad.Request(p.out.Add(ring.Envelope{Lane: lane, Timeout: timeout}), mad.GetTable, mad.AttrNode, 0, 0).SetTID(tid)
}

func (p *pair) send(t *testing.T) {
	if n, err := p.Send(p.out); err != nil || n != p.out.Len {
		t.Fatalf("sent %d of %d: %v", n, p.out.Len, err)
	}
	p.out.Len = 0
}

// answer replies to the next request with size bytes, the last of them its id.
func (p *pair) answer(t *testing.T, size int) {
	m := read(t, p.sa)
	reply := mad.Message(p.reply[:size])
	copy(reply, m.MAD)
	reply.SetMethod(reply.Method().Reply())
	if size != ring.MADSize {
		reply.MarkRMPP()
		m.Timeout = time.Minute
	}
	if size > mad.HeaderSize {
		reply[size-1] = byte(reply.TID())
	}
	m.MAD = reply
	check(t, p.sa.Write(m))
}

// collect hands n arrivals to visit.
func (p *pair) collect(t *testing.T, n int, visit func(ring.Arrival)) {
	for deadline := time.Now().Add(time.Minute); n > 0; {
		if time.Now().After(deadline) {
			t.Fatalf("%d arrivals are missing", n)
		}
		more, err := p.Receive(p.in)
		check(t, err)
		for _, a := range p.in.Arrivals {
			visit(a)
		}
		if n -= len(p.in.Arrivals); n > 0 && !more {
			check(t, p.Wait(time.Second))
		}
	}
}

// The records are left to pile up, so that one readv meets all kinds.
func TestMixedRecordsInOneBatch(t *testing.T) {
	const lost = 0
	sizes := []int{256, 256, lost, 256, 5720, 256, 56, lost, lost, 168, 60_000, 60_000, 256, 257, 200_000, 256}
	sizes = slices.Concat(sizes, slices.Repeat([]int{256}, 20)) // more than the inbox holds
	p := newPair(t, 128)
	for i, size := range sizes {
		if size == lost {
			p.stage(i, uint32(i), time.Nanosecond)
			p.send(t)
			read(t, p.sa)
			time.Sleep(50 * time.Millisecond)
		} else {
			p.stage(i, uint32(i), time.Minute)
			p.send(t)
			p.answer(t, size)
		}
	}
	time.Sleep(time.Second)
	got := slices.Repeat([]int{-1}, len(sizes))
	p.collect(t, len(sizes), func(a ring.Arrival) {
		tid := mad.Message(a.MAD).TID()
		if got[tid] = len(a.MAD); a.Expired {
			got[tid] = lost
		} else if len(a.MAD) > mad.HeaderSize && a.MAD[len(a.MAD)-1] != byte(tid) {
			t.Errorf("reply %d ends in another's bytes", tid)
		}
	})
	if !slices.Equal(got, sizes) {
		t.Errorf("got sizes %d\nwant      %d", got, sizes)
	}
}

func TestNoReplyWanted(t *testing.T) {
	p := newPair(t, 2)
	p.stage(0, 0, 0)
	p.stage(1, 1, time.Minute)
	p.send(t)
	p.answer(t, ring.MADSize)
	p.answer(t, ring.MADSize)
	p.collect(t, 1, func(a ring.Arrival) {
		if tid := mad.Message(a.MAD).TID(); tid != 1 || a.Expired {
			t.Errorf("request %d came back", tid)
		}
	})
}

func TestTransportDoesNotAllocate(t *testing.T) {
	const batch, stride = 40, 13 // over four descriptors
	p := newPair(t, batch*stride)
	var tid uint32
	allocations := testing.AllocsPerRun(10, func() {
		for i := range batch {
			tid++
			p.stage(i*stride, tid, time.Minute)
		}
		p.send(t)
		p.answer(t, 2000)
		for range batch - 1 {
			p.answer(t, ring.MADSize)
		}
		p.collect(t, batch, func(ring.Arrival) {})
	})
	if allocations != 0 {
		t.Errorf("%v allocations for each %d MADs", allocations, batch)
	}
}

func TestTransportAfterRemoval(t *testing.T) {
	p := newPair(t, 1)
	p.stage(0, 1, time.Minute)
	p.send(t)
	removeDevice(t)
	check(t, p.Wait(time.Hour))
	_, receiving := p.Receive(p.in)
	p.stage(1, 2, time.Minute)
	_, sending := p.Send(p.out)
	for what, err := range map[string]error{"receive": receiving, "send": sending, "reserve": p.Reserve(512)} {
		if !errors.Is(err, umadio.ErrRemoved) {
			t.Errorf("%s gave %v", what, err)
		}
	}
}
