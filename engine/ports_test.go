package engine_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"ibstress/engine"
	"ibstress/internal/model"
	"ibstress/mad"
	"ibstress/ring"
)

// hosts is a storm whose ports join twice, one after the other, and ask for paths meanwhile.
type hosts struct{ *storm }

func (hosts) Start(t *engine.Task) bool {
	if t.Part > 1 {
		t.Op = opPath
	}
	return true
}

func (h hosts) Next(_ *engine.Task, end engine.End) bool {
	h.ends[end].Add(1)
	return false
}

func hostRig(t *testing.T, ports, peers, workers int, faults model.Faults) *rig {
	rig := newRig(t, ports, workers, faults)
	l := &rig.load
	l.Workload, l.Exclusive, l.AtOnce, l.PortName = hosts{rig.work}, false, true, func(id int64) string { return fmt.Sprint(id) }
	l.Parts = append([]engine.Part{{}, {AfterFirst: true}}, make([]engine.Part, peers)...)
	l.Policies = []engine.Policy{
		{Timeout: 300 * time.Millisecond, Copies: 11, Retries: engine.Forever, Backoff: func(n int) time.Duration { return time.Second << min(n, 4) }},
		{Timeout: 100 * time.Millisecond, Copies: 11, Retries: engine.Forever},
	}
	return rig
}

func TestAnyNumberOfPortsIsBackInTwoRoundTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range [][2]int{{1, 1}, {7, 3}, {5000, 2}} {
			o := hostRig(t, c[0], 3, c[1], model.Faults{Delay: 10 * time.Millisecond}).run()
			if back := o.Loads[0].Back; back.FirstTry != int64(c[0]) || back.Time.Min != 20e6 || back.Time.Max != 20e6 || o.Requests.Sent != int64(5*c[0]) {
				t.Errorf("%d ports: %+v; %+v", c[0], back, o.Requests)
			}
		}
	})
}

func TestCopiesShareAnIDAndAnyReplyCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, onKernel := range []bool{false, true} {
			rig, copies := hostRig(t, 10, 0, 1, model.Faults{Delay: time.Second}), map[uint64]int{}
			tap := rig.taps[0]
			if tap.limits.Expires = onKernel; onKernel {
				tap.Transport = &kernel{Transport: tap.Transport, t: t}
			}
			tap.onSend = func(out *ring.Outbox, n int) {
				for i := range n {
					if request := mad.Message(out.Frames[i].MAD[:]); request.Method() == mad.Set {
						copies[uint64(request.TID())]++
					}
				}
			}
			o := rig.run()
			if q := o.Requests; len(copies) != 20 || q.Sent != 80 || q.Answered != 20 || q.TimedOut != 60 || q.Retried != 60 || o.Attempt.Min != 1e9 || o.Loads[0].Back.Time.Max != 2e9 {
				t.Errorf("%d ids; %+v; %+v", len(copies), q, o.Loads[0].Back)
			}
			if !onKernel && (o.Strays.Late < 60 || o.Strays.Repeated != 0) {
				t.Errorf("the replies to the other copies are %+v", o.Strays)
			}
		}
	})
}

func TestAHostAsksASilentSAUntilItGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, start := hostRig(t, 1, 0, 1, model.Faults{}), time.Now()
		rig.sa.SetFaults(model.Faults{Silent: rig.work.guids})
		rig.load.GiveUp = 63 * time.Second
		var attempts []time.Duration
		var last uint64
		rig.taps[0].onSend = func(out *ring.Outbox, n int) {
			for i := range n {
				if request := mad.Message(out.Frames[i].MAD[:]); request.Method() == mad.Set && uint64(request.TID()) != last {
					attempts, last = append(attempts, time.Since(start)), uint64(request.TID())
				}
			}
		}
		rig.config.Patience = time.Hour
		o := rig.run()
		if got := fmt.Sprint(attempts); got != "[0s 5.3s 12.6s 23.9s 43.2s 1m2.5s]" || o.Requests.Sent != 57 || o.Requests.Abandoned != 1 {
			t.Errorf("attempts at %s; %+v", got, o.Requests)
		}
		if o.Failed != 1 || rig.work.ends[engine.TimedOut].Load() != 1 || o.Loads[0].Back.Time.Count != 0 || time.Since(start) != rig.load.GiveUp {
			t.Errorf("%d failed, and the phase ended after %v", o.Failed, time.Since(start))
		}
	})
}

func TestBusyFailsAnAttemptAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := hostRig(t, 1, 0, 1, model.Faults{Busy: 1})
		rig.load.GiveUp = 7 * time.Second
		if o := rig.run(); o.Requests.Sent != 3 || o.Requests.Busy != 3 || rig.work.ends[engine.Refused].Load() != 1 { // at 0, 2 and 6 s
			t.Errorf("%+v", o.Requests)
		}
	})
}

func TestGivingUpDoesNotWaitForACollapsedSA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, start := hostRig(t, 500, 2, 2, model.Faults{Rate: 200}), time.Now()
		rig.load.GiveUp = 5 * time.Second
		if o := rig.run(); time.Since(start) != rig.load.GiveUp || o.Loads[0].Back.Time.Count != 0 || o.Failed == 0 || o.Unfinished != 0 {
			t.Errorf("ended after %v with %d failed and %d unfinished; %+v", time.Since(start), o.Failed, o.Unfinished, o.Loads[0].Back)
		}
	})
}

func TestPortsStartWhenTheyAreTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, qps := range []float64{0, 1000} {
			rig, starter := hostRig(t, 4, 1, 2, model.Faults{Delay: 10 * time.Millisecond}), engine.NewStarter(4)
			rig.load.Starter, rig.load.GiveUp, rig.load.QPS = starter, time.Second, qps
			starter.Start(3, time.Now().Add(-time.Hour))
			starter.Start(2, time.Now().Add(500*time.Millisecond))
			starter.Start(4, time.Now())
			after(t, 200*time.Millisecond, func() {
				starter.Start(0, time.Now())
				starter.Start(3, time.Now())
			})
			o := rig.run()
			back := o.Loads[0].Back
			if back.Ports != 4 || len(back.Stragglers) != 3 || o.Requests.Sent != 9 || o.Latency.Max > 13e6 || o.Totals.DurationNS != 1e9 {
				t.Fatalf("%+v; %+v; the longest operation took %d ns", back, o.Requests, o.Latency.Max)
			}
			for _, s := range back.Stragglers {
				if late := s.TimeNS - map[string]int64{"3": 20e6, "0": 220e6, "2": 520e6}[s.GUID]; late < 0 || late > 3e6 {
					t.Errorf("at %v a second, port %s was back at %d ns", qps, s.GUID, s.TimeNS)
				}
			}
		}
	})
}

func TestAPortIsBackWithoutItsBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := hostRig(t, 5, 0, 1, model.Faults{Delay: 10 * time.Millisecond})
		rig.load.Parts = append(rig.load.Parts, engine.Part{Background: true, Delay: 15 * time.Millisecond}, engine.Part{Background: true, Delay: time.Second})
		if o := rig.run(); o.Loads[0].Back.Time.Count != 5 || o.Totals.DurationNS != 20e6 || o.Requests.Sent != 15 || o.Requests.Abandoned != 5 || o.Failures() != 0 {
			t.Errorf("%d failures in %d ns; %+v", o.Failures(), o.Totals.DurationNS, o.Requests)
		}
	})
}

func TestTheWaitForABacklogEndsAtGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, start := hostRig(t, 1, 0, 1, model.Faults{Rate: 1}), time.Now()
		rig.load.Parts, rig.load.GiveUp = rig.load.Parts[:1], 2*time.Second
		if o := rig.run(); o.Succeeded != 1 || o.Totals.DurationNS != 1e9 || !near(time.Since(start).Seconds(), 2, 0.02) {
			t.Errorf("%d succeeded in %d ns, and the phase ended after %v", o.Succeeded, o.Totals.DurationNS, time.Since(start))
		}
	})
}
