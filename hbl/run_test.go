package hbl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/engine"
	"ibstress/hbl/internal/fake"
)

// card is a small fake whose clock moves a millisecond at each reading, so that no test waits for it.
func card() fake.Config {
	c := fake.Gaudi2()
	var ticks atomic.Int64
	c.Ports, c.Now = 3, func() time.Time { return time.UnixMilli(ticks.Add(1)) }
	return c
}

// stoppedCard never releases a QP.
func stoppedCard() fake.Config {
	c := card()
	c.Now = func() time.Time { return time.Time{} }
	return c
}

// openFake opens a session, and checks at the end that all was released in order.
func openFake(t *testing.T, c fake.Config, o Options) *Session {
	t.Helper()
	host := fake.New(c)
	s, err := open(t.Context(), o, host)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil || len(host.Faults()) > 0 {
			t.Errorf("close: %v, faults %v", err, host.Faults())
		}
	})
	return s
}

func TestEveryStepRunsOncePerPortAndRound(t *testing.T) {
	for _, workers := range []int{0, 1, 4, 6, 15, 64} {
		t.Run(fmt.Sprint(workers), func(t *testing.T) {
			s := openFake(t, card(), Options{Devices: []string{"all"}})
			var progress engine.Progress
			o := mustRun(t, s, Config{Ops: AllOps(false), QPState: RTS, Pace: rounds(3), Workers: workers, Live: 2, Progress: &progress})
			if len(o.Load.Ops) != int(contextOpen) {
				t.Errorf("%d steps", len(o.Load.Ops))
			}
			for _, op := range o.Load.Ops {
				if op.Succeeded != 3*6 || op.Requests.Sent != 3*6 {
					t.Errorf("%s: %d of %d succeeded, want 18", op.Name, op.Succeeded, op.Requests.Sent)
				}
			}
			if n := progress.Tasks.Load(); n != 3*6*int64(Context) || !progress.Finished() {
				t.Errorf("progress has %d cycles", n)
			}
			if want := map[int]int{0: 2, 64: 18}[workers]; o.Load.Workers != want && o.Load.Workers != workers {
				t.Errorf("%d workers", o.Load.Workers)
			}
		})
	}
}

func TestBusyIsBackPressure(t *testing.T) {
	c := card()
	c.Drain = 20 * time.Millisecond
	s := openFake(t, c, Options{Ports: []int{1}, WorkQueues: 3})
	o := mustRun(t, s, Config{Ops: []Op{QP}, QPState: RTS, Pace: rounds(6)})
	op := opOf(t, o, "qp-init")
	if op.Succeeded != 6 || op.Failed != 0 || op.Requests.Busy == 0 || op.Requests.Busy != op.Requests.Retried {
		t.Errorf("%+v, %d succeeded", op.Requests, op.Succeeded)
	}
	if op.Latency.Max < 5*firstPause {
		t.Errorf("the longest latency, %d ns, leaves out the pauses", op.Latency.Max)
	}
	findings, err := s.Audit(t.Context())
	if err != nil {
		t.Error(err)
	}
	wantFinding(t, findings, "leaked_qps", 0)
}

func TestBusyForGoodIsAFailure(t *testing.T) {
	s := openFake(t, stoppedCard(), Options{Ports: []int{2}, WorkQueues: 3, Patience: 5 * time.Millisecond})
	o, err := s.Run(t.Context(), Config{Pace: rounds(5)})
	if err != nil || len(o.Failures) != 1 || !errors.Is(o.Failures[0], unix.EBUSY) {
		t.Fatalf("%v, %v", err, o.Failures)
	}
	addsUp(t, o)
	if qp, cq := opOf(t, o, "qp-init"), opOf(t, o, "cq-destroy"); qp.Succeeded != 2 || qp.Failed != 1 || cq.Succeeded != 5 {
		t.Errorf("QPs: %d good, %d failed; CQs: %d", qp.Succeeded, qp.Failed, cq.Succeeded)
	}
	findings, err := s.Audit(t.Context())
	if wantFinding(t, findings, "leaked_qps", 2); err == nil {
		t.Error("the leak is no error")
	}
}

func TestInterruptReleasesEverything(t *testing.T) {
	for name, c := range map[string]Config{
		"churning":    {Ops: []Op{CQ, FIFO, Encap}, Live: 5, Workers: 2},
		"backing off": {Ops: []Op{QP}, Live: 5},
		"paced":       {Pace: engine.Pace{QPS: 0.001}},
		"filling":     {Ops: []Op{CQ, FIFO}, Fill: 100},
	} {
		t.Run(name, func(t *testing.T) {
			s := openFake(t, stoppedCard(), Options{})
			ctx, cancel := context.WithCancel(t.Context())
			c.Begin = func() engine.Clock {
				time.AfterFunc(30*time.Millisecond, cancel)
				return engine.Clock{Start: time.Now()}
			}
			o, err := s.Run(ctx, c)
			if !errors.Is(err, context.Canceled) || len(o.Failures) > 0 {
				t.Errorf("%v, %v", err, o.Failures)
			}
			addsUp(t, o)
		})
	}
}

func TestFillFindsTheLimits(t *testing.T) {
	s := openFake(t, card(), Options{WorkQueues: 64})
	o := mustRun(t, s, Config{Ops: AllOps(false), Fill: 1000, QPState: RTS, Pace: rounds(1)})
	for name, limit := range map[string]float64{"cq": 14, "cc_cq": 1, "qp": 63, "fifo": 30, "encap": 1} {
		wantFinding(t, o.Findings, "limit_"+name, limit)
	}
	if n := len(o.Findings); n != 5+3*quarters {
		t.Errorf("%d findings: %v", n, o.Findings)
	}
	if op := opOf(t, o, "qp-init"); op.Succeeded != 3*63 || op.Expected != 3 {
		t.Errorf("%d succeeded, %d refused", op.Succeeded, op.Expected)
	}
	o = mustRun(t, s, Config{Ops: []Op{FIFO}, Fill: 20, Pace: rounds(1)})
	wantFinding(t, o.Findings, "unrefused_fifo", 20)
}

func TestFillWaitsForEarlierQPs(t *testing.T) {
	c := card()
	c.Drain = 100 * time.Millisecond
	s := openFake(t, c, Options{WorkQueues: 8, Ports: []int{1}})
	o := mustRun(t, s, Config{Ops: []Op{QP}, Fill: 100, QPState: RTS, Pace: rounds(2)})
	wantFinding(t, o.Findings, "limit_qp", 7)
}

func TestByQuarter(t *testing.T) {
	if got := byQuarter([]int64{3, 1, 2, 90, 10, 20, 7, 7, 7, 400, 500, 300}); got != [quarters]int64{2, 20, 7, 400} {
		t.Error(got)
	}
}

func TestLiveIsCutToWhatAPortHolds(t *testing.T) {
	s := openFake(t, card(), Options{})
	o := mustRun(t, s, Config{Ops: AllOps(false), Live: 100, Pace: rounds(50)})
	for name, live := range map[string]float64{"cq": 12, "cc_cq": 0, "qp": 100, "fifo": 29, "encap": 0} {
		wantFinding(t, o.Findings, "live_"+name, live)
	}
}

func TestOpenLoopKeepsToItsPlan(t *testing.T) {
	s := openFake(t, card(), Options{})
	o := mustRun(t, s, Config{Pace: engine.Pace{QPS: 1000, Duration: 100 * time.Millisecond}, Workers: 2})
	total, _ := o.Load.Totals()
	if total.Succeeded+total.Unsent != 100 || o.Load.Plan.QPS != 1000 || o.Load.DurationNS < 100e6 {
		t.Errorf("%d calls and %d unsent in %d ns", total.Succeeded, total.Unsent, o.Load.DurationNS)
	}
}

// A clock that began long ago is a load that is far behind its plan.
func TestOpenLoopLatencyRunsFromThePlan(t *testing.T) {
	s := openFake(t, card(), Options{Ports: []int{1}})
	late := func() engine.Clock { return engine.Clock{Start: time.Now().Add(-5 * time.Second)} }
	o := mustRun(t, s, Config{Ops: []Op{FIFO}, Pace: engine.Pace{QPS: 1000, Rounds: 10}, Begin: late})
	if op := opOf(t, o, "fifo-destroy"); op.Succeeded != 10 || op.Latency.Min < 4.9e9 || op.Attempt.Min > 1e9 || o.Load.Plan.BehindNS < 4.9e9 {
		t.Errorf("latency %+v, attempt %+v", op.Latency, op.Attempt)
	}
	o = mustRun(t, s, Config{Ops: []Op{FIFO}, Pace: engine.Pace{QPS: 1000, Rounds: 10, Duration: time.Second}, Begin: late})
	if o.Load.Plan.Unsent != 20 {
		t.Errorf("%d unsent, want 20", o.Load.Plan.Unsent)
	}
}

func TestLoadsSideBySide(t *testing.T) {
	s := openFake(t, card(), Options{})
	var first engine.Progress
	var wg sync.WaitGroup
	for _, c := range []Config{
		{Pace: engine.Pace{Duration: 20 * time.Millisecond}, Progress: &first},
		{Ops: AllOps(false), Pace: engine.Pace{Until: []*engine.Progress{&first}}},
		{Pace: engine.Pace{QPS: 100, Until: []*engine.Progress{&first}}},
	} {
		wg.Go(func() {
			if o, err := s.Run(t.Context(), c); err != nil || len(o.Failures) > 0 {
				t.Errorf("%v, %v", err, o.Failures)
			}
		})
	}
	wg.Wait()
}

func TestRefusedConfigsStillBeginAndFinish(t *testing.T) {
	c := card()
	c.NoCongestion = true
	s := openFake(t, c, Options{})
	for want, c := range map[string]Config{
		"--cqe 8193: a CQ of hbl_0 has at most 8,192 entries":             {Entries: 8193},
		"--cqe 8: a congestion CQ has 16 to 131,072 entries":              {Entries: 8, Ops: []Op{CongestionCQ}},
		"nothing to run: hbl_0 lacks the congestion-control capability":   {Ops: []Op{CongestionCQ}},
		"--fill starts from an empty port, so it does not go with --live": {Fill: 1, Live: 1},
	} {
		began := 0
		c.Progress, c.Begin = new(engine.Progress), func() engine.Clock { began++; return engine.Clock{} }
		if _, err := s.Run(t.Context(), c); fmt.Sprint(err) != want || began != 1 || !c.Progress.Finished() {
			t.Errorf("got %v after %d beginnings, want %s", err, began, want)
		}
	}
}

func TestASecondSessionFindsTheCardBusy(t *testing.T) {
	host := fake.New(card())
	s, err := open(t.Context(), Options{Devices: []string{"hbl_1"}}, host)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := open(t.Context(), Options{Devices: []string{"all"}}, host); !errors.Is(err, ErrBusy) {
		t.Errorf("got %v", err)
	}
	if err := s.Close(); err != nil || len(host.Faults()) > 0 {
		t.Errorf("%v, faults %v", err, host.Faults())
	}
}

func TestClosedPortsAreLeftOut(t *testing.T) {
	c := card()
	c.Closed = []uint8{1, 3}
	s := openFake(t, c, Options{})
	if want := []string{"hbl_0: left out the ports that are down: 1, 3"}; s.String() != "hbl_0 (1 port)" || !slices.Equal(s.Warnings(), want) {
		t.Errorf("%v, %v", s, s.Warnings())
	}
}

func TestParseOps(t *testing.T) {
	if ops, err := ParseOps("QP, cq,qp", false); err != nil || !slices.Equal(ops, []Op{CQ, QP}) {
		t.Errorf("%v, %v", ops, err)
	}
	if ops, _ := ParseOps("all", false); len(ops) != int(Context) {
		t.Error(ops)
	}
	for _, list := range []string{"", "cq,", "fifo", "cq qp"} {
		if ops, err := ParseOps(list, true); err == nil {
			t.Errorf("%q gave %v", list, ops)
		}
	}
}

// resetting is a host whose accel nodes first answer as they do during a reset.
type resetting struct {
	*fake.Host
	refusals int
}

func (r *resetting) OpenAccel(path string) (int, unix.Errno) {
	if r.refusals--; r.refusals >= 0 {
		return -1, unix.EAGAIN
	}
	return r.Host.OpenAccel(path)
}

func TestOpenWaitsOutAReset(t *testing.T) {
	s, err := open(t.Context(), Options{}, &resetting{fake.New(card()), 2})
	if err != nil || s.Ports() != 3 {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := open(ctx, Options{}, &resetting{fake.New(card()), 1e6}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
