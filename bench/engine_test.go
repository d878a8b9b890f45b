package bench

import (
	"testing"
	"time"

	"ibstress/engine"
	"ibstress/internal/mad"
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
func runEngine(b *testing.B, mads int64) time.Duration {
	cpus, err := engine.AllowedCPUs()
	if err != nil {
		b.Fatal(err)
	}
	work := new(gets)
	mad.Request(&work.template, mad.Get, mad.AttrPath, mad.PathSGID|mad.PathDGID, 0)
	e := engine.New(engine.Config{Transports: []engine.Transport{new(mirror)}, Responder: mad.SA{}, CPUs: cpus})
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
