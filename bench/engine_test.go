package bench

import (
	"encoding/binary"
	"testing"
	"time"

	"ibstress/engine"
	"ibstress/mad"
	"ibstress/ring"
)

// mirror is a responder that costs nothing: each request, marked as a reply, is its own answer.
type mirror struct{ waiting []ring.Frame }

func (*mirror) Limits() engine.Limits    { return engine.Limits{MaxWindow: window, OpenWindow: window} }
func (*mirror) Reserve(int) error        { return nil }
func (*mirror) Wait(time.Duration) error { return nil }
func (*mirror) Refresh()                 {}

func (m *mirror) Send(out *ring.Outbox) (int, error) {
	m.waiting = out.Frames[:out.Len] // a worker receives before it fills the outbox again
	return out.Len, nil
}

func (m *mirror) Receive(in *ring.Inbox) (bool, error) {
	in.Arrivals = in.Arrivals[:len(m.waiting)]
	for i := range m.waiting {
		reply := mad.Message(m.waiting[i].MAD[:])
		reply.SetMethod(reply.Method().Reply())
		in.Arrivals[i] = ring.Arrival{MAD: reply}
	}
	m.waiting = nil
	return false, nil
}

// hoarder is a responder that keeps a whole window in flight: it answers its oldest
// requests only when it is full, or when no more come. It keeps what a reply needs.
type hoarder struct {
	mirror
	held     ring.Queue[[2]uint64] // transaction id and destination
	template ring.MAD
	sent     bool
	deepest  int
}

func (*hoarder) Limits() engine.Limits {
	return engine.Limits{MaxWindow: engine.MaxWindow, WholeTID: true}
}

func (h *hoarder) Send(out *ring.Outbox) (int, error) {
	for i := range out.Len {
		request := out.Frames[i].MAD[:]
		h.held.Push([2]uint64{binary.BigEndian.Uint64(request[8:]), mad.PathDGIDOf(request[mad.HeaderSize:]).GUID()})
	}
	h.sent, h.deepest = true, max(h.deepest, h.held.Len())
	return out.Len, nil
}

func (h *hoarder) Receive(in *ring.Inbox) (bool, error) {
	in.Arrivals = in.Arrivals[:0]
	for i := 0; (h.held.Full() || !h.sent || i > 0) && i < len(in.Frames) && h.held.Len() > 0; i++ {
		request, reply := h.held.Pop(), in.Frames[i].MAD[:]
		copy(reply, h.template[:mad.HeaderSize])
		binary.BigEndian.PutUint64(reply[8:], request[0])
		mad.PathDGIDOf(reply[mad.HeaderSize:]).Set(mad.DefaultPrefix, request[1])
		in.Arrivals = append(in.Arrivals, ring.Arrival{MAD: reply})
	}
	h.sent = false
	return false, nil
}

// gets patches a path request for each task, and checks its reply, as a real load does.
type gets struct{ template ring.MAD }

func (*gets) Start(*engine.Task) bool            { return true }
func (*gets) Next(*engine.Task, engine.End) bool { return false }

func (g *gets) Fill(t *engine.Task, request *ring.MAD) {
	*request = g.template
	mad.PathDGIDOf(request[mad.HeaderSize:]).Set(mad.DefaultPrefix, uint64(t.ID))
}

func (*gets) Judge(t *engine.Task, reply []byte) engine.Verdict {
	if t.Status != 0 || mad.PathDGIDOf(reply[mad.HeaderSize:]).GUID() != uint64(t.ID) {
		return engine.VerdictWrong
	}
	return engine.VerdictSucceeded
}

// runEngine sends so many requests through one pinned worker, and returns how long they took.
func runEngine(b *testing.B, mads int64) time.Duration { return runOn(b, new(mirror), window, mads) }

func runOn(b *testing.B, responder engine.Transport, window int, mads int64) time.Duration {
	cpus, err := engine.AllowedCPUs()
	if err != nil {
		b.Fatal(err)
	}
	work := new(gets)
	mad.Request(&work.template, mad.Get, mad.AttrPath, mad.PathSGID|mad.PathDGID, 0)
	e, err := engine.New(engine.Config{Transports: []engine.Transport{responder}, Responder: mad.SA{}, CPUs: cpus})
	if err != nil {
		b.Fatal(err)
	}
	phase, err := e.Run(b.Context(), engine.Phase{Loads: []*engine.Load{{
		Workload: work, Ops: []string{"get"}, Tasks: mads, Pace: engine.Pace{Rounds: 1}, Timeout: time.Minute, Window: window,
	}}})
	if err != nil {
		b.Fatal(err)
	}
	if op := phase.Loads[0].Ops[0]; op.Succeeded != mads || op.Attempt.Count != mads || op.Latency.Count != mads {
		b.Fatalf("of %d requests, %d succeeded and %d were recorded", mads, op.Succeeded, op.Latency.Count)
	}
	return time.Duration(phase.DurationNS)
}

// BenchmarkEngine times a request through the engine alone, with matching and histograms.
func BenchmarkEngine(b *testing.B) {
	b.ReportAllocs()
	b.ReportMetric(float64(runEngine(b, int64(b.N)))/float64(b.N), "ns/op")
}

// BenchmarkInFlight sets the engine with 200,000 requests in flight beside the engine with 128.
func BenchmarkInFlight(b *testing.B) {
	var few, many tally
	run := func(into *tally, window int) {
		const mads = 2_000_000
		h := &hoarder{held: ring.NewQueue[[2]uint64](window)}
		mad.Request(&h.template, mad.Get.Reply(), mad.AttrPath, 0, 0)
		if into.add(mads, runOn(b, h, window, mads)); h.deepest != window {
			b.Fatalf("%d requests were in flight, not %d", h.deepest, window)
		}
	}
	for b.Loop() {
		run(&few, window)
		run(&many, 200_000)
		run(&many, 200_000)
		run(&few, window)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(few.rate(), "128-MADs/s")
	b.ReportMetric(many.rate(), "200000-MADs/s")
	b.ReportMetric(many.rate()/few.rate(), "ratio")
}
