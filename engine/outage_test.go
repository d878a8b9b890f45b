package engine_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"ibstress/engine"
	"ibstress/internal/model"
	"ibstress/mad"
	"ibstress/ring"
)

const ms = time.Millisecond

// dropAll has the SA lose every request for a time, as when its SM is replaced.
func (r *rig) dropAll(from, to time.Duration, otherwise model.Faults) {
	after(r.t, from, func() { r.sa.SetFaults(model.Faults{Loss: 1}) })
	after(r.t, to, func() { r.sa.SetFaults(otherwise) })
}

func TestACanaryFollowsTheSAWhateverItsTimeout(t *testing.T) {
	t.Run("on the model", func(t *testing.T) { testCanaryFollowsTheSA(t, false) })
	t.Run("on the kernel", func(t *testing.T) { testCanaryFollowsTheSA(t, true) })
}

func testCanaryFollowsTheSA(t *testing.T, onKernel bool) {
	const down, up = 205 * ms, 905 * ms
	quick := model.Faults{Delay: ms}
	for _, timeout := range []time.Duration{time.Second, 10 * time.Second, time.Minute} {
		// The load that it watches ends well after the outage, or before it has asked the new SA anything.
		for _, watchedEnd := range []time.Duration{2 * time.Second, up + ms} {
			synctest.Test(t, func(t *testing.T) {
				r, watched := newRig(t, 64, 1, quick), new(engine.Progress)
				if tap := r.taps[0]; onKernel {
					tap.limits.Expires = true
					tap.Transport = &kernel{Transport: tap.Transport, t: t}
				}
				r.load.Workload, r.load.Exclusive = paths{r.work}, false
				r.load.Timeout, r.load.DetectLoss = timeout, true
				r.load.Pace = engine.Pace{QPS: 50, Until: []*engine.Progress{watched}}
				r.dropAll(down, up, quick)
				after(t, watchedEnd, watched.Finish)
				o := r.run()
				l := o.Loads[0]
				if !about(time.Duration(l.LongestSilenceNS), up-down, 0.02) || o.Failures() > 0 || o.Requests.TimedOut != 35 {
					t.Errorf("with %v: a silence of %v; %+v", timeout, time.Duration(l.LongestSilenceNS), o.Requests)
				}
				slowest, end := time.Duration(o.Latency.Max), time.Duration(l.DurationNS)
				if slowest > up-down+150*ms || end > max(watchedEnd+50*ms, up+200*ms) {
					t.Errorf("with %v: the slowest took %v, and it ended after %v", timeout, slowest, end)
				}
			})
		}
	}
}

func TestALateReplyOrASlowQueueIsNoLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// One join waits for 2 s while paths are answered, and one path comes 50 ms after later ones.
		r := newRig(t, 64, 1, model.Faults{})
		slow := &holdBack{Transport: r.taps[0].Transport, delays: map[int]time.Duration{0: 2 * time.Second, 10: 50 * ms}}
		r.taps[0].Transport = slow
		r.load.Workload, r.load.DetectLoss, r.load.QPS = firstJoins{oneOperation{r.work}}, true, 100
		if o := r.run(); o.Requests.TimedOut > 0 || time.Duration(o.Latency.Max) < 2*time.Second {
			t.Errorf("%+v; the slowest took %v", o.Requests, time.Duration(o.Latency.Max))
		}
	})
}

// firstJoins is a storm whose first port joins, and whose others ask for a path.
type firstJoins struct{ oneOperation }

func (firstJoins) Start(t *engine.Task) bool {
	t.Op = min(int(t.ID), opPath)
	return true
}

// holdBack delays some replies, by their place in the order of arrival. It expects one at a time.
type holdBack struct {
	engine.Transport
	delays  map[int]time.Duration
	arrived int
	held    []heldRequest
}

func (h *holdBack) Receive(in *ring.Inbox) (bool, error) {
	more, err := h.Transport.Receive(in)
	if len(in.Arrivals) > 0 {
		reply := append(mad.Message(nil), in.Arrivals[0].MAD...)
		h.held = append(h.held, heldRequest{request: reply, until: time.Now().Add(h.delays[h.arrived])})
		h.arrived++
	}
	in.Arrivals = in.Arrivals[:0]
	var kept []heldRequest
	for _, reply := range h.held {
		if time.Now().Before(reply.until) {
			kept = append(kept, reply)
		} else {
			in.Arrivals = append(in.Arrivals, ring.Arrival{MAD: reply.request})
		}
	}
	h.held = kept
	return more, err
}

func TestTheWaitForALostRequestIsNoSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 64, 1, model.Faults{})
		r.sa.SetFaults(model.Faults{Delay: ms, Silent: r.work.guids[5:6]})
		r.load.Workload, r.load.Retries = paths{r.work}, 0
		l := r.run().Loads[0]
		if l.DurationNS != int64(r.load.Timeout) || l.LongestSilenceNS > int64(2*ms) || l.Stalls.Max > int64(2*ms) {
			t.Errorf("in %d ns: a silence of %d ns, and a stall of %d ns", l.DurationNS, l.LongestSilenceNS, l.Stalls.Max)
		}
	})
}

// The probe of the queue of joins names the local port at first.
func TestAnySilentPortFailsAlone(t *testing.T) {
	for port := range 4 {
		synctest.Test(t, func(t *testing.T) {
			r, start := newRig(t, 4, 1, model.Faults{}), time.Now()
			r.sa.SetFaults(model.Faults{Silent: r.work.guids[port : port+1]})
			r.load.Timeout, r.load.Adapt = 100*ms, true
			if o := r.run(); o.Succeeded != 6 || o.Failed != 2 || time.Since(start) > 2*time.Second {
				t.Errorf("port %d: %d succeeded and %d failed in %v", port, o.Succeeded, o.Failed, time.Since(start))
			}
		})
	}
}

func TestALatencyLimitSteersTheAdaptiveWindow(t *testing.T) {
	const limit = 5 * ms
	for name, c := range map[string]struct {
		sa      model.Faults
		workers int
		rate    float64
	}{
		"a fast SA":                  {model.Faults{Rate: 10_000}, 1, 10_000},
		"a fast SA on three workers": {model.Faults{Rate: 10_000}, 3, 10_000},
		"room for two":               {model.Faults{Rate: 500}, 1, 500},
		"room for one":               {model.Faults{Rate: 300}, 1, 300},
		"far away":                   {model.Faults{Rate: 20_000, Delay: 2 * ms}, 1, 20_000},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, 64, c.workers, c.sa)
				r.endless(time.Second)
				if o := r.run(); time.Duration(o.Latency.P99) < limit {
					t.Fatalf("without a limit the p99 is only %v", time.Duration(o.Latency.P99))
				}
				r.load.LatencyLimit = limit
				if o := r.run(); time.Duration(o.Latency.Max) >= limit || !about(o.Rate(), c.rate, 0.05) {
					t.Errorf("%.0f a second, the slowest in %v; %+v", o.Rate(), time.Duration(o.Latency.Max), o.Loads[0].Window)
				}
			})
		})
	}
}

func TestASteeredWindowShowsAStallAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 64, 1, model.Faults{Rate: 10_000})
		r.endless(time.Second)
		r.load.LatencyLimit = 5 * ms
		r.freeze(300*ms, 80*ms)
		o := r.run()
		if stall := time.Duration(o.Loads[0].Stalls.Max); !about(stall, 80*ms, 0.05) || !about(o.Rate(), 9200, 0.02) {
			t.Errorf("a stall of %v, and %.0f a second", stall, o.Rate())
		}
	})
}

// unsureWatch is a storm that notes, for each operation, whether its task was Unsure at the start and at the end.
type unsureWatch struct {
	*storm
	atStart, atEnd []bool
}

func (u *unsureWatch) Fill(t *engine.Task, request *ring.MAD) {
	if t.Attempt == 0 {
		u.atStart = append(u.atStart, t.Unsure)
	}
	u.storm.Fill(t, request)
}

func (u *unsureWatch) Next(t *engine.Task, end engine.End) bool {
	u.atEnd = append(u.atEnd, t.Unsure)
	return u.storm.Next(t, end)
}

// A task that stayed Unsure would have the refusal of its next leave pass as expected.
func TestOnlyTheOperationThatTimedOutIsUnsure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1, model.Faults{Loss: 1})
		after(t, 50*ms, func() { r.sa.SetFaults(model.Faults{}) })
		watch := &unsureWatch{storm: r.work}
		r.load.Workload, r.load.Timeout, r.load.Rounds = watch, 100*ms, 2
		r.run()
		if !slices.Equal(watch.atStart, make([]bool, 4)) || !slices.Equal(watch.atEnd, []bool{true, false, false, false}) {
			t.Errorf("unsure at the start %v, and at the end %v", watch.atStart, watch.atEnd)
		}
	})
}

func TestLostProbesAddLittleToASilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1, model.Faults{Loss: 1})
		after(t, 115*ms, func() { r.sa.SetFaults(model.Faults{}) })
		r.load.Timeout, r.load.Adapt = 100*ms, true
		if o := r.run(); o.Probes.TimedOut == 0 || time.Duration(o.Loads[0].LongestSilenceNS) > 130*ms {
			t.Errorf("a silence of %v; probes %+v", time.Duration(o.Loads[0].LongestSilenceNS), o.Probes)
		}
	})
}
