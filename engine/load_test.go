package engine_test

import (
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"ibstress/engine"
	"ibstress/internal/model"
	"ibstress/mad"
	"ibstress/ring"
)

func near(got, want, tolerance float64) bool { return math.Abs(got-want) <= want*tolerance }

func TestRoundsAreExactOnAnyNumberOfWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range [][2]int{{1, 1}, {1, 4}, {3, 2}, {1000, 3}} {
			for _, exclusive := range []bool{true, false} {
				rig := newRig(t, c[0], c[1], model.Faults{})
				rig.load.Rounds, rig.load.Exclusive, rig.load.Progress = 5, exclusive, new(engine.Progress)
				o, p := rig.run(), rig.load.Progress
				if want := int64(10 * c[0]); o.Requests.Sent != want || o.Succeeded != want || p.Succeeded.Load() != want || p.Tasks.Load() != want/2 || !p.Finished() {
					t.Errorf("%d ports on %d workers: %+v; progress has %d tasks", c[0], c[1], o.Requests, p.Tasks.Load())
				}
			}
		}
	})
}

// census is a storm that watches which tasks are under way.
type census struct {
	*storm
	mu          sync.Mutex
	active      map[int64]bool
	most, twice int
}

func (c *census) Start(t *engine.Task) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.active[t.ID] {
		c.twice++
	}
	c.active[t.ID] = true
	c.most = max(c.most, len(c.active))
	return true
}

func (c *census) Next(t *engine.Task, end engine.End) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	more := c.storm.Next(t, end)
	if !more {
		delete(c.active, t.ID)
	}
	return more
}

func TestKeepOneLeavesAPortAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for ports := 2; ports < 8; ports++ {
			rig := newRig(t, ports, 3, model.Faults{Delay: 100 * time.Microsecond})
			c := &census{storm: rig.work, active: map[int64]bool{}}
			rig.load.Workload, rig.load.Rounds, rig.load.KeepOne = c, 20, true
			if o := rig.run(); c.most >= ports || c.twice > 0 || o.Succeeded != int64(40*ports) {
				t.Errorf("%d of %d ports at once, %d in two rounds at once; %d succeeded", c.most, ports, c.twice, o.Succeeded)
			}
		}
	})
}

func TestTheWindowIsUsedAndNotExceeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, 500, 3, model.Faults{Delay: 50 * time.Millisecond})
		rig.load.Window = 200
		o, deepest := rig.run(), int64(0)
		for _, tap := range rig.taps {
			deepest += tap.deepest
		}
		if w := o.Loads[0].Window; deepest != 200 || w.Max != 200 || w.Adaptive {
			t.Errorf("%d in flight, and the result says %+v", deepest, w)
		}
	})
}

func TestPacingSendsThePlannedCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, poisson := range []bool{false, true} {
			rig := newRig(t, 5000, 2, model.Faults{})
			rig.load.Pace = engine.Pace{QPS: 20000, Duration: 500 * time.Millisecond, Poisson: poisson, Seed: 1}
			if o := rig.run(); o.Unsent > 0 || !near(float64(o.Requests.Sent), 10000, 0.02) || o.Totals.DurationNS < int64(495*time.Millisecond) {
				t.Errorf("Poisson %v: %d sent and %d not, in %v", poisson, o.Requests.Sent, o.Unsent, time.Duration(o.Totals.DurationNS))
			}
		}
	})
}

func TestSchedules(t *testing.T) {
	plan := func(p engine.Pace, worker int) (times [4000]int64) {
		s := p.Schedule(worker, 2)
		for i := range times {
			times[i] = s.Due()
			s.Advance()
		}
		return times
	}
	if even := (engine.Pace{QPS: 1000}); plan(even, 0)[3000] != 6000e6 || plan(even, 1)[3000] != 6001e6 {
		t.Error("two even workers do not take turns at the rate")
	}
	one, two := engine.Pace{QPS: 1000, Poisson: true, Seed: 1}, engine.Pace{QPS: 1000, Poisson: true, Seed: 2}
	times, short := plan(one, 0), 0.0
	if times != plan(one, 0) || times == plan(two, 0) || times == plan(one, 1) {
		t.Error("a random plan must depend on the seed and the worker, and nothing else")
	}
	for i := 1; i < len(times); i++ {
		if times[i]-times[i-1] < 2e6 {
			short++
		}
	}
	if !near(float64(times[3999]), 8000e6, 0.05) || !near(short/4000, 1-1/math.E, 0.05) {
		t.Errorf("the gaps are not exponential: they sum to %d, and %v are below the mean", times[3999], short)
	}
}

func TestAStallShowsInOpenLoopLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, 100, 1, model.Faults{})
		rig.load.Pace, rig.load.Window = engine.Pace{QPS: 2000, Duration: 500 * time.Millisecond}, 2
		rig.sa.Freeze()
		var once sync.Once
		rig.taps[0].take = func(n int) (int, error) {
			once.Do(func() { after(t, 400*time.Millisecond, rig.sa.Thaw) })
			return n, nil
		}
		// Only two requests were at the SA, but four fifths of the plan were due.
		o := rig.run()
		if o.Latency.P50 < int64(140*time.Millisecond) || o.Attempt.P50 > o.Latency.P50/10 || o.Loads[0].Plan.BehindNS < int64(390*time.Millisecond) {
			t.Errorf("median %v from the plan, %v from sending; %+v", time.Duration(o.Latency.P50), time.Duration(o.Attempt.P50), o.Loads[0].Plan)
		}
	})
}

func TestWhatWasNeverSentIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, 100, 1, model.Faults{Rate: 200})
		rig.load.Pace, rig.load.Window = engine.Pace{QPS: 100000, Duration: 100 * time.Millisecond}, 2
		if o := rig.run(); o.Succeeded > 400 || !near(float64(o.Operations()), 10000, 0.01) || o.Latency.P50 < int64(engine.Grace) {
			t.Errorf("%d succeeded and %d were not sent; median %v", o.Succeeded, o.Unsent, time.Duration(o.Latency.P50))
		}
	})
}

func TestAKnownDelayIsMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const delay = 20 * time.Millisecond
		for _, qps := range []float64{0, 2000} {
			rig := newRig(t, 300, 1, model.Faults{Delay: delay})
			rig.load.QPS, rig.load.Adapt = qps, true
			if o := rig.run(); o.Latency.Min != int64(delay) || o.Attempt.Max != int64(delay) || !near(float64(o.Latency.P50), float64(delay), 0.001) {
				t.Errorf("at %v a second: least %v, median %v", qps, time.Duration(o.Latency.Min), time.Duration(o.Latency.P50))
			}
		}
	})
}

func TestTheWindowAdaptsToASlowSA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, 250, 1, model.Faults{Rate: 500}) // 128 in flight would wait for 256 ms
		rig.load.Timeout, rig.load.Adapt = 100*time.Millisecond, true
		if o := rig.run(); o.Requests.TimedOut > 0 || o.Loads[0].Window.Max > 32 || !near(o.Rate(), 500, 0.01) {
			t.Errorf("%.0f a second; %+v; %+v", o.Rate(), o.Requests, o.Loads[0].Window)
		}
		fast := newRig(t, 2000, 1, model.Faults{Delay: time.Millisecond})
		if fast.load.Adapt = true; fast.run().Loads[0].Window.Max < 128 {
			t.Error("the window did not open for a fast SA")
		}
	})
}

func TestACanaryRunsUntilTheStormEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, 500, 2, model.Faults{Rate: 5000})
		rig.load.Progress = new(engine.Progress)
		canary := engine.Load{
			Name: "canary", Workload: rig.work, Ops: rig.load.Ops, Tasks: 1, Timeout: time.Minute,
			Pace: engine.Pace{QPS: 100, Until: []*engine.Progress{rig.load.Progress}},
		}
		o := rig.run(&canary)
		if watched := o.Loads[1]; watched.DurationNS < o.Loads[0].DurationNS-int64(20*time.Millisecond) || watched.Ops[opJoin].Succeeded < 5 {
			t.Errorf("the canary made %d joins in %d ns, beside a storm of %d ns", watched.Ops[opJoin].Succeeded, watched.DurationNS, o.Loads[0].DurationNS)
		}
	})
}

func TestASaturatedSAIsReadInBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, looks := newRig(t, 5000, 1, model.Faults{Rate: 50000}), int64(0)
		rig.load.Window = 128
		rig.taps[0].onReceive = func(*ring.Inbox) { looks++ }
		if o := rig.run(); looks > o.Succeeded/10 || !near(o.Rate(), 50000, 0.01) {
			t.Errorf("%d looks for %d replies, at %.0f a second", looks, o.Succeeded, o.Rate())
		}
	})
}

func TestAWorkerThatLostItsCPUBlamesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, ports := range []int{1, 1000} { // more replies than a batch then wait
			rig := newRig(t, ports, 1, model.Faults{Delay: 30 * time.Millisecond})
			rig.load.Timeout, rig.load.Window = 50*time.Millisecond, ports
			rig.taps[0].onReceive = func(*ring.Inbox) {
				if rig.taps[0].sent >= int64(ports) {
					time.Sleep(time.Second)
				}
			}
			if o := rig.run(); o.Requests.TimedOut != 0 || o.Succeeded != int64(2*ports) {
				t.Errorf("%d ports: %+v", ports, o.Requests)
			}
		}
	})
}

func TestLoadsShareEveryBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, most := range []int{128, 5} {
			rig := newRig(t, 2000, 1, model.Faults{Delay: time.Second})
			other := rig.load
			other.Name, other.Workload = "other", paths{rig.work}
			sendAtOnce(&rig.load)
			sendAtOnce(&other)
			var sent [engine.Queues]int
			rig.taps[0].take = func(n int) (int, error) { return min(n, most), nil }
			rig.taps[0].onSend = func(out *ring.Outbox, n int) {
				for i := range n {
					sent[mad.SA{}.Queue(&out.Frames[i].MAD)]++
				}
				if max(sent[0], sent[1]) <= 2000 && max(sent[0]-sent[1], sent[1]-sent[0]) > 64 {
					t.Errorf("in batches of %d, the loads have sent %v", most, sent)
					rig.taps[0].onSend = nil
				}
			}
			rig.run(&other)
		}
	})
}
