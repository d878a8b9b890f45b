package engine_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ibstress/engine"
	"ibstress/internal/model"
	"ibstress/mad"
	"ibstress/ring"
)

// seeded runs a test for each of n seeds.
func seeded(t *testing.T, n uint64, test func(t *testing.T, r *rand.Rand)) {
	for seed := range n {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

// roughRig has 5% loss each way, every other fault, and random settings on a random kind of transport.
func roughRig(t *testing.T, r *rand.Rand) *rig {
	rig := newRig(t, 50+r.IntN(200), 1+r.IntN(3), model.Faults{
		Loss: 0.05, Repeat: 0.05, Late: 0.05, Busy: 0.01, Refuse: 0.02, Garbage: 0.1, Seed: r.Uint64(),
		Delay: time.Duration(1+r.IntN(2)) * 100 * time.Microsecond,
	})
	l := &rig.load
	l.Timeout, l.Retries, l.Rounds = 2*time.Millisecond, 30, 1+r.Int64N(2)
	if r.IntN(3) == 0 {
		l.Policies = []engine.Policy{{Timeout: time.Millisecond, Copies: 1 + r.IntN(11), Retries: engine.Forever}, {Timeout: l.Timeout, Retries: l.Retries}}
	}
	l.Window, l.Adapt, l.KeepOne = []int{0, 2, 16, 100000}[r.IntN(4)], r.IntN(2) == 0, r.IntN(2) == 0
	switch r.IntN(3) {
	case 0:
		l.QPS, l.Poisson = 20000, r.IntN(2) == 0
	case 1:
		sendAtOnce(l)
		l.Rounds = 1
	}
	l.DetectLoss = r.IntN(3) == 0
	kind := r.IntN(4)
	for _, tap := range rig.taps {
		switch own := rand.New(rand.NewPCG(r.Uint64(), 0)); kind {
		case 0:
			tap.limits = engine.Limits{MaxWindow: 64, OpenWindow: 64, Backlog: 64, VirtualTime: true}
		case 1:
			tap.limits.Expires, tap.limits.LaneGroup, tap.limits.WholeTID = true, 16, false
			tap.Transport = &kernel{Transport: tap.Transport, t: t}
		case 2:
			tap.take = func(n int) (int, error) { return own.IntN(n + 1), nil }
		}
	}
	return rig
}

// kernel treats requests as ib_umad does: it holds each until its reply or its timeout, and drops other replies.
type kernel struct {
	engine.Transport
	t    *testing.T
	held []heldRequest
}

type heldRequest struct {
	lane    int
	request mad.Message
	until   time.Time
}

func (k *kernel) Send(out *ring.Outbox) (int, error) {
	n, err := k.Transport.Send(out)
	for i, e := range out.Envelopes[:n] {
		tid := mad.Message(out.Frames[i].MAD[:]).TID()
		if slices.ContainsFunc(k.held, func(h heldRequest) bool {
			return h.request.TID() == tid || h.lane == e.Lane && time.Now().Before(h.until)
		}) {
			k.t.Errorf("lane %d has two requests, or transaction id %#x is still pending", e.Lane, tid)
		}
		k.held = append(k.held, heldRequest{e.Lane, slices.Clone(out.Frames[i].MAD[:mad.HeaderSize]), time.Now().Add(e.Timeout)})
	}
	return n, err
}

func (k *kernel) Receive(in *ring.Inbox) (bool, error) {
	more, err := k.Transport.Receive(in)
	in.Arrivals = slices.DeleteFunc(in.Arrivals, func(a ring.Arrival) bool {
		before := len(k.held)
		k.held = slices.DeleteFunc(k.held, func(h heldRequest) bool { return len(a.MAD) >= 24 && h.request.TID() == mad.Message(a.MAD).TID() })
		return len(k.held) == before
	})
	k.held = slices.DeleteFunc(k.held, func(h heldRequest) bool {
		if more || time.Now().Before(h.until) || len(in.Arrivals) == len(in.Frames) {
			return false
		}
		in.Arrivals = append(in.Arrivals, ring.Arrival{MAD: h.request, Expired: true})
		return true
	})
	return more, err
}

func (k *kernel) Wait(d time.Duration) error { return k.Transport.Wait(min(d, time.Millisecond)) }

func TestEveryPortGetsThroughAnyFault(t *testing.T) {
	seeded(t, 32, func(t *testing.T, r *rand.Rand) {
		rig := roughRig(t, r)
		o := rig.run()
		if want := 2 * rig.load.Tasks * rig.load.Rounds; o.Succeeded != want || o.Failures() != 0 || o.Requests.Abandoned != 0 {
			t.Errorf("%d of %d succeeded, %d failed; %+v", o.Succeeded, want, o.Failures(), o.Requests)
		}
		if members := len(rig.sa.Members(mad.Broadcast)); members != int(rig.load.Tasks) || o.Requests.TimedOut == 0 {
			t.Errorf("%d members of %d, after %d timeouts", members, rig.load.Tasks, o.Requests.TimedOut)
		}
	})
}

func TestCancellingAtAnyMomentLeavesTheEngineUsable(t *testing.T) {
	seeded(t, 24, func(t *testing.T, r *rand.Rand) {
		rig := roughRig(t, r)
		for range 3 {
			endless := rig.load
			endless.Name, endless.Rounds = "endless", 0
			endless.Workload, endless.NewDriver = rig.work, nil
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(r.IntN(4)*r.IntN(5000))*time.Microsecond)
			if o := rig.try(ctx, &endless); !errors.Is(o.err, context.DeadlineExceeded) {
				t.Errorf("ended with %v", o.err)
			}
			cancel()
		}
		if o := rig.run(); o.Failures() != 0 {
			t.Errorf("afterwards %d operations failed", o.Failures())
		}
	})
}

func TestAFailingTransportStopsAllWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, batches := newRig(t, 1000, 2, model.Faults{Delay: time.Millisecond}), 0
		rig.load.Rounds = 0
		rig.taps[1].take = func(n int) (int, error) {
			if batches++; batches > 30 {
				return 0, io.ErrClosedPipe
			}
			return n, nil
		}
		if o := rig.try(t.Context()); !errors.Is(o.err, io.ErrClosedPipe) || o.Succeeded == 0 {
			t.Errorf("ended with %v after %d operations", o.err, o.Succeeded)
		}
	})
}

func TestStraysAreCountedAndHarmless(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newRig(t, 500, 1, model.Faults{Garbage: 1, Repeat: 1}).run()
		if s := o.Strays; o.Succeeded != 1000 || o.Requests.Sent != 1000 || s.Repeated < 900 || s.Malformed < 250 || s.Foreign < 500 || s.Late != 0 {
			t.Errorf("%d succeeded; %+v; %+v", o.Succeeded, o.Requests, s)
		}
	})
}

func TestALateReplyIsNoSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, 20, 1, model.Faults{Delay: 300 * time.Millisecond})
		rig.load.Timeout, rig.load.Retries = time.Millisecond, 1
		if o := rig.run(); o.Succeeded != 0 || o.Failed != 40 || o.Requests.TimedOut != 80 || o.Strays.Late < 80 {
			t.Errorf("%d succeeded, %d failed; %+v; %+v", o.Succeeded, o.Failed, o.Requests, o.Strays)
		}
	})
}

func TestBusyBacksOffAndIsCountedApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, 10, 1, model.Faults{Busy: 1})
		rig.load.Timeout = 20 * time.Millisecond
		o := rig.run()
		if q := o.Requests; q.Sent != 80 || q.Busy != 80 || q.TimedOut != 0 || o.Failed != 20 || rig.work.ends[engine.Refused].Load() != 20 {
			t.Errorf("%d failed; %+v", o.Failed, q)
		}
		if pauses := (10 + 20 + 40) * time.Millisecond; time.Duration(o.Latency.Min) != pauses {
			t.Errorf("an operation gave up after %v, and its pauses make %v", time.Duration(o.Latency.Min), pauses)
		}
	})
}

func TestSilentPortsDoNotStrangleTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, 1000, 1, model.Faults{})
		rig.sa.SetFaults(model.Faults{Silent: rig.work.guids[100:400]})
		rig.load.Timeout, rig.load.Retries, rig.load.Adapt = 20*time.Millisecond, 1, true
		o := rig.run()
		if o.Succeeded != 1400 || o.Failed != 600 || o.Requests.TimedOut != 1200 || o.Probes.Sent > 200 {
			t.Errorf("%d succeeded, %d failed; %+v; probes %+v", o.Succeeded, o.Failed, o.Requests, o.Probes)
		}
	})
}

func TestBacklogHoldsWhileTheSAIsFrozen(t *testing.T) {
	seeded(t, 8, func(t *testing.T, r *rand.Rand) {
		rig := newRig(t, 500, 1, model.Faults{})
		tap := rig.taps[0]
		tap.limits = engine.Limits{MaxWindow: 32, OpenWindow: 32, Backlog: 32, VirtualTime: true}
		l := &rig.load
		l.Timeout, l.Retries, l.Window, l.Adapt, l.QPS = time.Millisecond, 1000, r.IntN(2)*5000, r.IntN(2) == 0, float64(r.IntN(2)*50000)
		l.Timeout *= time.Duration(1 + r.IntN(2)*9)
		rig.sa.Freeze()
		after(t, 200*time.Millisecond, rig.sa.Thaw)
		if o := rig.run(); tap.deepest > 32 || o.Succeeded != 1000 {
			t.Errorf("%d requests waited at the SA; %d succeeded", tap.deepest, o.Succeeded)
		}
	})
}

func TestAnAdaptiveLoadKeepsItsRetriesThroughAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, 100, 1, model.Faults{})
		rig.load.Timeout, rig.load.Retries, rig.load.Adapt = 5*time.Millisecond, 1, true
		rig.sa.Freeze()
		after(t, 300*time.Millisecond, rig.sa.Thaw)
		if o := rig.run(); o.Succeeded != 200 {
			t.Errorf("%d succeeded; %+v", o.Succeeded, o.Requests)
		}
	})
}

func TestSilenceEndsThePhaseButNotTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, 100, 2, model.Faults{})
		rig.config.Patience, rig.load.Timeout, rig.load.Adapt = 200*time.Millisecond, 5*time.Millisecond, true
		rig.sa.Freeze()
		if o := rig.try(t.Context()); !errors.Is(o.err, engine.ErrSilent) || o.Unfinished == 0 || !near(float64(o.Totals.DurationNS), 210e6, 0.1) {
			t.Errorf("ended with %v, and %d operations unfinished", o.err, o.Unfinished)
		}
		rig.sa.Thaw()
		if o := rig.run(); o.Succeeded != 200 {
			t.Errorf("after the thaw %d succeeded", o.Succeeded)
		}
	})
}

func TestPersistUsesUpEveryRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, 100, 1, model.Faults{Loss: 1})
		rig.config.Patience, rig.config.Persist, rig.load.Timeout, rig.load.Adapt = 50*time.Millisecond, true, 2*time.Millisecond, true
		if o := rig.run(); o.Failed != 200 || o.Requests.TimedOut != 800 {
			t.Errorf("%d failed; %+v", o.Failed, o.Requests)
		}
	})
}

func TestOneLongTimeoutIsNotSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, 4, 1, model.Faults{})
		rig.sa.SetFaults(model.Faults{Silent: rig.work.guids[3:]})
		rig.config.Patience, rig.load.Timeout, rig.load.Retries = 400*time.Millisecond, 450*time.Millisecond, 0
		if o := rig.run(); o.Succeeded != 6 || o.Failed != 2 {
			t.Errorf("%d succeeded, %d failed", o.Succeeded, o.Failed)
		}
	})
}

// skipper has no task to offer.
type skipper struct{ *storm }

func (skipper) Start(*engine.Task) bool { return false }

func TestALoadThatSkipsEveryTaskEnds(t *testing.T) {
	rig := rigOn(t, model.Config{Ports: 4}, 1) // it never sleeps, so only the real clock moves
	rig.load.Workload, rig.load.Exclusive, rig.load.Pace = skipper{rig.work}, false, engine.Pace{Duration: 10 * time.Millisecond}
	if o := rig.run(); o.Requests.Sent != 0 {
		t.Errorf("%+v", o.Requests)
	}
}

func TestAnExcusedSilenceDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, start := newRig(t, 10, 1, model.Faults{}), time.Now()
		rig.config.Patience, rig.load.Timeout, rig.load.Adapt = time.Second, 100*time.Millisecond, true
		rig.config.Excused = func() bool { return time.Since(start) < 5*time.Second }
		rig.sa.Freeze()
		if o := rig.try(t.Context()); !errors.Is(o.err, engine.ErrSilent) || !near(time.Since(start).Seconds(), 6, 0.01) {
			t.Errorf("ended with %v after %v", o.err, time.Since(start))
		}
	})
}

func TestAGuardedPhaseSparesAnOverloadedSA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, l := range []engine.Load{{Window: 2048}, {Pace: engine.Pace{QPS: 5000}}, {Pace: engine.Pace{QPS: 1200}}, {}} {
			rig, start := newRig(t, 20000, 1, model.Faults{Rate: 1000}), time.Now()
			rig.taps[0].limits.MaxWindow, rig.taps[0].limits.OpenWindow = 2048, 512
			rig.guarded, rig.load.Timeout = true, 100*time.Millisecond
			rig.load.Window, rig.load.QPS = l.Window, l.QPS
			if l.Window == 0 && l.QPS == 0 {
				sendAtOnce(&rig.load)
			}
			o := rig.try(t.Context())
			if queued := rig.taps[0].deepest; !errors.Is(o.err, engine.ErrOverload) || time.Since(start) > 15*time.Second || queued > int64(o.Loads[0].Window.Max)+128 {
				t.Errorf("%+v ended with %v after %v, and %d requests waited at the SA", l, o.err, time.Since(start), queued)
			}
		}
	})
}

func TestAGuardedPhaseOutlastsLossAndAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, 3000, 1, model.Faults{Loss: 0.05, Delay: time.Millisecond})
		rig.guarded, rig.load.Timeout, rig.load.Retries, rig.load.QPS = true, 100*time.Millisecond, 20, 200
		after(t, 5*time.Second, rig.sa.Freeze)
		after(t, 20*time.Second, rig.sa.Thaw)
		if o := rig.run(); o.Succeeded != 6000 {
			t.Errorf("%d succeeded", o.Succeeded)
		}
	})
}

func TestABadConfigurationIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for says, spoil := range map[string]func(r *rig){
			"a transport for each": func(r *rig) { r.config.Transports = nil },
			"one worker at least":  func(r *rig) { r.config.Transports[0] = nil },
			"a responder":          func(r *rig) { r.config.Responder = nil },
			"patience":             func(r *rig) { r.config.Patience = -1 },
			"CPU":                  func(r *rig) { r.config.CPUs = []int{-1} },
			"transport needs":      func(r *rig) { r.taps[0].limits.MaxWindow = 0 },
			"side by side":         func(r *rig) { r.taps[0].limits.Backlog = 2 },
			"no OpenWindow":        func(r *rig) { r.taps[0].limits.OpenWindow, r.load.QPS = 0, 1 },
			"a workload":           func(r *rig) { r.load.Workload = nil },
			"an operation":         func(r *rig) { r.load.Ops = nil },
			"negative":             func(r *rig) { r.load.Tasks = -1 },
			"finite":               func(r *rig) { r.load.QPS = math.NaN() },
			"Until":                func(r *rig) { r.load.Until = make([]*engine.Progress, 1) },
			"too many":             func(r *rig) { r.load.Tasks, r.load.Rounds = 1<<40, 2 },
			"Lockstep":             func(r *rig) { r.load.Lockstep, r.load.KeepOne = true, true },
			"a policy for each":    func(r *rig) { r.load.Policies = make([]engine.Policy, 1) },
			"255 copies":           func(r *rig) { r.load.Policies = []engine.Policy{{Timeout: 1, Copies: 256}, {Timeout: 1}} },
			"tasks at once":        func(r *rig) { sendAtOnce(&r.load); r.load.Fanout = 1 << 23 },
		} {
			rig := newRig(t, 4, 1, model.Faults{})
			rig.config.Transports = []engine.Transport{rig.taps[0]}
			spoil(rig)
			e, err := engine.New(rig.config)
			if err == nil {
				_, err = e.Run(t.Context(), engine.Phase{Loads: []*engine.Load{&rig.load}})
			}
			if err == nil || !strings.Contains(err.Error(), says) || rig.taps[0].sent > 0 {
				t.Errorf("want an error that says %q, got %v", says, err)
			}
		}
	})
}

func TestAPhaseEndsThoughRepliesAreSlowerThanProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, start := newRig(t, 1, 1, model.Faults{Delay: 3 * time.Second}), time.Now()
		rig.load.Timeout, rig.load.Retries = 100*time.Millisecond, 0
		if o := rig.run(); o.Failed != 2 || time.Since(start) != 3100*time.Millisecond {
			t.Errorf("%d failed in %v", o.Failed, time.Since(start))
		}
	})
}
