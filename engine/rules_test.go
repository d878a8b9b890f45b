package engine_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"ibstress/engine"
	"ibstress/internal/model"
	"ibstress/ring"
)

// custom is a storm with some of its methods replaced.
type custom struct {
	*storm
	start   func(t *engine.Task)
	verdict engine.Verdict
	next    func(t *engine.Task) bool
}

func (c custom) Start(t *engine.Task) bool {
	if c.start != nil {
		c.start(t)
	}
	return true
}

func (c custom) Judge(*engine.Task, []byte) engine.Verdict { return c.verdict }
func (c custom) Next(t *engine.Task, _ engine.End) bool    { return c.next != nil && c.next(t) }

func TestAWrongReplyIsTriedAgainAndAFinalOneIsNot(t *testing.T) {
	for verdict, want := range map[engine.Verdict][2]int64{engine.VerdictWrong: {4, 4}, engine.VerdictFinal: {1, 0}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, 1, 1, model.Faults{})
			r.load.Workload = custom{storm: r.work, verdict: verdict}
			if op := r.run().Loads[0].Ops[opJoin]; op.Failed != 1 || [2]int64{op.Requests.Sent, op.Wrong} != want {
				t.Errorf("verdict %d: %d failed, %d sent, %d wrong", verdict, op.Failed, op.Requests.Sent, op.Wrong)
			}
		})
	}
}

func TestInLockstepARoundWaitsForItsSlowestTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 2, 1, model.Faults{Delay: ms})
		var starts []time.Duration
		r.load.Rounds, r.load.Lockstep = 2, true
		r.load.Workload = custom{
			storm: r.work,
			start: func(t *engine.Task) { starts = append(starts, time.Duration(t.Now)) },
			next: func(t *engine.Task) bool { // port 1 has three operations, and sleeps before the second only
				t.Step++
				if t.ID == 1 && t.Step == 1 {
					t.Sleep = 10 * ms
				}
				return t.ID == 1 && t.Step < 3
			},
		}
		r.run()
		if !slices.Equal(starts, []time.Duration{0, 0, 13 * ms, 13 * ms}) {
			t.Errorf("the tasks started at %v", starts)
		}
	})
}

func TestLoadsShareTheRoomButNoGroupOfLanes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 100, 1, model.Faults{Delay: ms})
		tap := r.taps[0]
		tap.limits.MaxWindow, tap.limits.LaneGroup = 20, 16
		from := func(lid uint16) engine.Workload {
			return custom{storm: r.work, start: func(t *engine.Task) { t.SourceLID = lid }}
		}
		other := r.load
		r.load.Workload, other.Workload = from(1), from(2)
		senderOf := map[int]uint16{}
		tap.onSend = func(out *ring.Outbox, n int) {
			for _, e := range out.Envelopes[:n] {
				senderOf[e.Lane/16] |= e.SourceLID
			}
		}
		r.run(&other)
		if tap.deepest != 20 || senderOf[0] != 1 || senderOf[1] != 2 {
			t.Errorf("%d in flight, and the groups of lanes had the senders %v", tap.deepest, senderOf)
		}
	})
}

func TestAStoppedPhaseTakesTheRepliesUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 4, 1, model.Faults{Delay: 200 * ms})
		ctx, cancel := context.WithTimeout(t.Context(), 10*ms)
		defer cancel()
		if o := r.try(ctx); o.Succeeded != 4 || o.Requests.Abandoned != 0 {
			t.Errorf("%d succeeded; %+v", o.Succeeded, o.Requests)
		}
	})
}

func TestAnIDWithAnotherQueueIsForeign(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1, model.Faults{Delay: ms})
		r.taps[0].onReceive = func(in *ring.Inbox) {
			if r.taps[0].received == 1 && len(in.Arrivals) > 0 {
				in.Arrivals[0].MAD[15] ^= 1
			}
		}
		if o := r.run(); o.Strays.Foreign != 1 || o.Requests.TimedOut != 1 {
			t.Errorf("%+v; %+v", o.Strays, o.Requests)
		}
	})
}

// The kernel stand-in fails the test if a lane gets a second request.
func TestALostRequestKeepsItsLaneOnTheKernel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 100, 1, model.Faults{})
		r.sa.SetFaults(model.Faults{Silent: r.work.guids[1:2]})
		tap := r.taps[0]
		tap.limits.Expires = true
		tap.Transport = &kernel{Transport: tap.Transport, t: t}
		r.load.Workload, r.load.DetectLoss = oneOperation{r.work}, true
		r.load.QPS, r.load.Window, r.load.Timeout, r.load.Retries = 200, 2, 700*ms, 0
		r.load.Exclusive = false
		// The lane is still held when the next phase begins. Within one, it must come back for the next loss.
		for _, rounds := range []int64{1, 1, 3} {
			r.load.Rounds = rounds
			if o := r.run(); o.Failed != rounds || o.Succeeded != 99*rounds {
				t.Errorf("in %d rounds, %d succeeded and %d failed", rounds, o.Succeeded, o.Failed)
			}
		}
	})
}

func TestUnderAPortsCapALostRequestWaitsForItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 100, 1, model.Faults{})
		r.sa.SetFaults(model.Faults{Silent: r.work.guids[1:2]})
		tap := r.taps[0]
		tap.limits.Expires, tap.limits.Capped = true, true
		tap.Transport = &kernel{Transport: tap.Transport, t: t}
		r.load.Workload, r.load.DetectLoss = oneOperation{r.work}, true
		r.load.QPS, r.load.Timeout, r.load.Retries = 200, time.Second, 0
		if o := r.run(); time.Duration(o.Latency.Max) < time.Second {
			t.Errorf("it was given up after %v", time.Duration(o.Latency.Max))
		}
	})
}

func TestCopiesThatLeaveLateAreBehindPlan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := patientRig(t, 1, 1, model.Faults{Delay: time.Second}), time.Now()
		r.taps[0].take = func(n int) (int, error) {
			if now := time.Since(start); now >= 300*ms && now < 400*ms {
				return 0, nil
			}
			return n, nil
		}
		if behind := time.Duration(r.run().Loads[0].Plan.BehindNS); !about(behind, 100*ms, 0.05) {
			t.Errorf("%v behind", behind)
		}
	})
}

func TestALatencyIsInTheIntervalInWhichItEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 100, 1, model.Faults{Delay: ms})
		r.load.QPS = 100
		for _, step := range r.run().Loads[0].Timeline {
			if step.Latency.Count != step.Succeeded {
				t.Errorf("at %d ns: %d latencies of %d operations", step.OffsetNS, step.Latency.Count, step.Succeeded)
			}
		}
	})
}
