package engine_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"ibstress/engine"
	"ibstress/internal/model"
	"ibstress/ring"
)

func TestAReplyMustEchoItsRequestsHeader(t *testing.T) {
	for field, offset := range map[string]int{"class": 1, "method": 3, "attribute": 17} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, 1, 1, model.Faults{Delay: ms})
			r.load.Timeout = 100 * ms
			spoiled := false
			r.taps[0].onReceive = func(in *ring.Inbox) {
				if !spoiled && len(in.Arrivals) > 0 {
					in.Arrivals[0].MAD[offset] ^= 4
					spoiled = true
				}
			}
			if o := r.run(); o.Strays.Malformed != 1 || o.Requests.TimedOut != 1 || o.Succeeded != 2 {
				t.Errorf("with another %s: %+v; %+v", field, o.Strays, o.Requests)
			}
		})
	}
}

// The kernel stand-in fails the test if a lane gets a second request.
func TestAnAbandonedRequestKeepsItsLaneWhileTheKernelHoldsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 4, 1, model.Faults{Loss: 1})
		tap := r.taps[0]
		tap.limits.Expires = true
		tap.Transport = &kernel{Transport: tap.Transport, t: t}
		ctx, cancel := context.WithTimeout(t.Context(), 10*ms)
		defer cancel()
		if o := r.try(ctx); o.Requests.Abandoned != 4 {
			t.Fatalf("%+v", o.Requests)
		}
		r.sa.SetFaults(model.Faults{})
		if o := r.run(); o.Succeeded != 8 {
			t.Errorf("%d succeeded", o.Succeeded)
		}
	})
}

// bouncer hands every request back at once, as ibsim does with one that it cannot deliver.
type bouncer struct {
	engine.Transport
	bounced []ring.Arrival
}

func (b *bouncer) Send(out *ring.Outbox) (int, error) {
	for _, frame := range out.Frames[:out.Len] {
		b.bounced = append(b.bounced, ring.Arrival{MAD: frame.MAD[:], Expired: true})
	}
	return out.Len, nil
}

func (b *bouncer) Receive(in *ring.Inbox) (bool, error) {
	in.Arrivals = append(in.Arrivals[:0], b.bounced...)
	b.bounced = nil
	return false, nil
}

func TestABouncedRequestWaitsOutItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1, model.Faults{})
		tap := r.taps[0]
		tap.limits.Expires = true
		tap.Transport = &bouncer{Transport: tap.Transport}
		r.config.Persist, r.config.Patience = true, time.Second
		r.load.Workload, r.load.Timeout = oneOperation{r.work}, 100*ms
		if o := r.run(); o.Failed != 1 || time.Duration(o.Latency.Max) != 400*ms {
			t.Errorf("%d failed, after %v", o.Failed, time.Duration(o.Latency.Max))
		}
	})
}

// joinsHavePayload is a storm that names a payload for its joins, and none for its paths.
type joinsHavePayload struct{ *storm }

func (j joinsHavePayload) Judge(t *engine.Task, reply []byte) engine.Verdict {
	if t.Op == opJoin {
		t.Records, t.Bytes = 2, 100
	}
	return j.storm.Judge(t, reply)
}

func TestAPayloadCountsOnlyForItsOwnReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 10, 1, model.Faults{})
		r.load.Workload = joinsHavePayload{r.work}
		ops := r.run().Loads[0].Ops
		if join, path := ops[opJoin], ops[opPath]; join.Records != 20 || join.Bytes != 1000 || path.Records+path.Bytes != 0 {
			t.Errorf("joins have %d records in %d bytes, and paths %d in %d", join.Records, join.Bytes, path.Records, path.Bytes)
		}
	})
}

// movedSM loses all requests until its address has been looked up again.
type movedSM struct {
	engine.Transport
	found bool
}

func (m *movedSM) Refresh() { m.found = true }

func (m *movedSM) Send(out *ring.Outbox) (int, error) {
	if !m.found {
		return out.Len, nil
	}
	return m.Transport.Send(out)
}

func TestASilentSAIsLookedUpAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 4, 1, model.Faults{})
		r.taps[0].Transport = &movedSM{Transport: r.taps[0].Transport}
		r.load.Timeout, r.load.Adapt = 100*ms, true
		if o := r.run(); o.Succeeded != 8 {
			t.Errorf("%d succeeded", o.Succeeded)
		}
	})
}

func TestPatienceIsTheSameAfterALongPhase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 10, 1, model.Faults{})
		r.config.Patience = time.Second
		r.load.Timeout, r.load.QPS = 100*ms, 2
		r.run()
		r.sa.Freeze()
		start := time.Now()
		if o := r.try(t.Context()); !errors.Is(o.err, engine.ErrSilent) || !about(time.Since(start), time.Second, 0.05) {
			t.Errorf("ended with %v after %v", o.err, time.Since(start))
		}
	})
}
