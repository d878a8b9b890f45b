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

// oneOperation is a storm whose tasks end with their first operation.
type oneOperation struct{ *storm }

func (o oneOperation) Next(_ *engine.Task, end engine.End) bool {
	o.ends[end].Add(1)
	return false
}

// patientRig has every port join at once, and ask as Linux does.
func patientRig(t *testing.T, ports, workers int, faults model.Faults) *rig {
	rig := newRig(t, ports, workers, faults)
	backoff := func(n int) time.Duration { return time.Second << min(n, 4) }
	rig.load.Workload = oneOperation{rig.work}
	rig.load.Policies = []engine.Policy{
		{Timeout: 300 * time.Millisecond, Copies: 11, Retries: engine.Forever, Backoff: backoff},
		{Timeout: 100 * time.Millisecond, Copies: 11, Retries: engine.Forever},
	}
	sendAtOnce(&rig.load)
	return rig
}

// onJoin calls see with the transaction id of each join that leaves.
func (t *tap) onJoin(see func(tid uint64)) {
	t.onSend = func(out *ring.Outbox, n int) {
		for i := range n {
			if request := mad.Message(out.Frames[i].MAD[:]); request.Method() == mad.Set {
				see(uint64(request.TID()))
			}
		}
	}
}

func TestCopiesShareAnIDAndAnyReplyCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, onKernel := range []bool{false, true} {
			rig := patientRig(t, 20, 1, model.Faults{Delay: time.Second})
			tap := rig.taps[0]
			if onKernel {
				tap.limits.Expires = true
				tap.Transport = &kernel{Transport: tap.Transport, t: t}
			}
			copies := map[uint64]int{}
			tap.onJoin(func(tid uint64) { copies[tid]++ })
			o := rig.run()
			q := o.Requests
			if len(copies) != 20 || q.Sent != 80 || q.Answered != 20 || q.TimedOut != 60 || q.Retried != 60 || o.Attempt.Min != 1e9 {
				t.Errorf("%d ids; %+v; the fastest took %d ns", len(copies), q, o.Attempt.Min)
			}
			if !onKernel && (o.Strays.Late < 60 || o.Strays.Repeated != 0) {
				t.Errorf("the replies to the other copies are %+v", o.Strays)
			}
		}
	})
}

func TestASilentSAIsAskedUntilGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, start := patientRig(t, 1, 1, model.Faults{Loss: 1}), time.Now()
		rig.load.GiveUp = 63 * time.Second
		rig.config.Patience = time.Hour
		var attempts []time.Duration
		var last uint64
		rig.taps[0].onJoin(func(tid uint64) {
			if tid != last {
				attempts = append(attempts, time.Since(start))
			}
			last = tid
		})
		o := rig.run()
		if got := fmt.Sprint(attempts); got != "[0s 5.3s 12.6s 23.9s 43.2s 1m2.5s]" || o.Requests.Sent != 57 || o.Requests.Abandoned != 1 {
			t.Errorf("attempts at %s; %+v", got, o.Requests)
		}
		if o.Failed != 1 || rig.work.ends[engine.TimedOut].Load() != 1 || time.Since(start) != rig.load.GiveUp {
			t.Errorf("%d failed, and the phase ended after %v", o.Failed, time.Since(start))
		}
	})
}

func TestBusyFailsAnAttemptAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := patientRig(t, 1, 1, model.Faults{Busy: 1})
		rig.load.GiveUp = 7 * time.Second
		o := rig.run()
		if o.Requests.Sent != 3 || o.Requests.Busy != 3 || rig.work.ends[engine.Refused].Load() != 1 { // at 0, 2 and 6 s
			t.Errorf("%+v", o.Requests)
		}
	})
}

func TestGivingUpDoesNotWaitForACollapsedSA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, start := patientRig(t, 2000, 2, model.Faults{Rate: 200}), time.Now()
		rig.load.GiveUp = 5 * time.Second
		if o := rig.run(); time.Since(start) != rig.load.GiveUp || o.Failed == 0 || o.Unfinished != 0 {
			t.Errorf("ended after %v with %d failed and %d unfinished", time.Since(start), o.Failed, o.Unfinished)
		}
	})
}

func TestTheWaitForABacklogEndsAtGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, start := patientRig(t, 1, 1, model.Faults{Rate: 1}), time.Now()
		rig.load.GiveUp = 2 * time.Second
		if o := rig.run(); o.Succeeded != 1 || o.Totals.DurationNS != 1e9 || !near(time.Since(start).Seconds(), 2, 0.02) {
			t.Errorf("%d succeeded in %d ns, and the phase ended after %v", o.Succeeded, o.Totals.DurationNS, time.Since(start))
		}
	})
}

// script is a driver that launches each of its tasks when it sees that its Now has come, and is over at end.
type script struct {
	launcher *engine.Launcher
	tasks    []engine.Task
	poll     time.Duration
	end      int64
}

func (s *script) Drive(now int64) (time.Duration, bool) {
	for len(s.tasks) > 0 && s.tasks[0].Now <= now {
		s.launcher.Launch(s.tasks[0])
		s.tasks = s.tasks[1:]
	}
	return s.poll, now >= s.end
}

func (s *script) drive(r *rig) {
	r.load.Workload = oneOperation{r.work}
	r.load.NewDriver = func(l *engine.Launcher) engine.Driver {
		s.launcher = l
		return s
	}
}

func TestADriversTasksAreTimedFromWhenTheyWereDue(t *testing.T) {
	const ms = int64(time.Millisecond)
	synctest.Test(t, func(t *testing.T) {
		for _, qps := range []float64{0, 1000} {
			rig := newRig(t, 1, 1, model.Faults{Delay: 10 * time.Millisecond})
			rig.load.QPS = qps
			// The one ID has a task again and again, and in the end more at once than its Fanout.
			tasks := []engine.Task{{Now: 0}, {Now: 201 * ms}, {Now: 500 * ms, Sleep: 2 * time.Millisecond}, {Now: 500 * ms}}
			(&script{tasks: tasks, poll: 4 * time.Millisecond, end: 1000 * ms}).drive(rig)
			var sent []int64
			start := time.Now()
			rig.taps[0].onJoin(func(uint64) { sent = append(sent, time.Since(start).Milliseconds()) })
			o := rig.run()
			if len(sent) != 4 || sent[1] < 201 || sent[1] > 205 || sent[3] < 502 || o.Succeeded != 4 || !near(float64(o.Totals.DurationNS), 1e9, 0.01) {
				t.Fatalf("at %v a second: sent at %v ms; %d succeeded in %d ns", qps, sent, o.Succeeded, o.Totals.DurationNS)
			}
			if behind := o.Loads[0].Plan.BehindNS; behind == 0 || behind > 4*ms || o.Latency.Max < 10*ms+behind {
				t.Errorf("at %v a second: %d ns behind, and the longest operation took %d ns", qps, behind, o.Latency.Max)
			}
		}
	})
}

func TestAnOptionalOperationIsNeverAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, 1, 1, model.Faults{Loss: 1})
		rig.load.Policies = []engine.Policy{{Timeout: time.Second}, {Timeout: time.Second, Optional: true}}
		rig.load.GiveUp = time.Minute
		rig.config.Persist = true
		tasks := []engine.Task{{Op: opJoin}, {Op: opPath}, {Op: opJoin, Now: 1e9}, {Op: opPath, Now: 1e9}}
		(&script{tasks: tasks, poll: time.Millisecond, end: 1.5e9}).drive(rig)
		o := rig.run()
		join, path := o.Loads[0].Ops[opJoin], o.Loads[0].Ops[opPath]
		if join.Failed != 1 || join.Unfinished != 1 || path.Expected != 2 || o.Requests.Abandoned != 2 {
			t.Errorf("joins: %d failed and %d unfinished; paths: %d expected; %+v", join.Failed, join.Unfinished, path.Expected, o.Requests)
		}
	})
}

// With room for one request, a task that retries for ever must let the others in.
func TestADriversTasksTakeTurnsInAFullWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := patientRig(t, 4, 1, model.Faults{})
		rig.sa.SetFaults(model.Faults{Silent: rig.work.guids[1:2]})
		rig.load.Policies[opJoin].Backoff = nil
		rig.load.Window, rig.load.GiveUp = 1, 10*time.Second
		if o := rig.run(); o.Succeeded != 3 || o.Failed != 1 {
			t.Errorf("%d succeeded, and %d failed", o.Succeeded, o.Failed)
		}
	})
}
