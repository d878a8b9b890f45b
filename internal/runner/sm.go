package runner

import (
	"context"
	"slices"
	"time"

	"ibstress/results"
)

// heapWatch samples the memory of a lab's SM at even steps through a phase.
type heapWatch struct {
	samples    []int64
	stop, done chan struct{}
}

const (
	// The samples are cut into parts, of which the first is left to the load to settle.
	heapParts = 5
	// firstStep doubles whenever there are maxSamples, and every other is dropped.
	firstStep  = 50 * time.Millisecond
	maxSamples = 400
	// A request in flight holds up to requestBytes of the SM's memory, and slackBytes is what its allocator may gain by itself.
	requestBytes, slackBytes = 4 << 10, 1 << 20
)

// watchHeap returns nil unless the round is measured, on a lab, and has no storm.
func (r *runner) watchHeap(rd round) *heapWatch {
	isStorm := func(e entry) bool { return e.Kind.Storm }
	if !rd.measured || r.fabric == nil || r.fabric.before.Version == "" || slices.ContainsFunc(rd.entries, isStorm) {
		return nil
	}
	w := &heapWatch{stop: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		for step := firstStep; ; {
			select {
			case <-w.stop:
				return
			case <-time.After(step):
			}
			w.samples = append(w.samples, r.Target.Fabric.Status().Heap)
			if len(w.samples) == maxSamples {
				for i := range maxSamples / 2 {
					w.samples[i] = w.samples[2*i+1]
				}
				w.samples, step = w.samples[:maxSamples/2], 2*step
			}
		}
	}()
	return w
}

// noteGrowth ends the watch, and keeps what it has seen if the phase was a steady load.
func (r *runner) noteGrowth(w *heapWatch, rd round, phase results.Phase) {
	if w == nil {
		return
	}
	close(w.stop)
	<-w.done
	var requests, inFlight int64
	for i, l := range phase.Loads {
		var sent, lost int64
		for _, op := range l.Ops {
			sent += op.Requests.Sent
			lost += op.Requests.TimedOut
		}
		// A load that changes the SA's records needs memory for them, until each task has had its turn.
		work := rd.entries[i].work.SA
		filling := work != nil && work.Exclusive && sent < 2*heapParts*work.Tasks*int64(len(l.Ops))
		if !l.Canary && (filling || l.DurationNS < phase.DurationNS*9/10) || lost > 0 {
			return
		}
		requests += sent
		inFlight += int64(l.Window.Max)
	}
	since := func(e results.Event) bool { return e.Time.After(phase.Start) }
	if slices.ContainsFunc(r.fabric.events(r.Target.Fabric.Status()), since) {
		return
	}
	if g, ok := growthOf(w.samples, requests, inFlight); ok {
		g.Phase = phase.Name
		r.growth = append(r.growth, g)
	}
}

// growthOf follows the least memory in each part, which a queue that comes and goes does not raise.
func growthOf(samples []int64, requests, inFlight int64) (g results.Growth, ok bool) {
	const leastInPart = 3
	inPart := len(samples) / heapParts
	if inPart < leastInPart || requests < heapParts || slices.Contains(samples, 0) {
		return g, false
	}
	floor := func(part int) int64 { return slices.Min(samples[len(samples)-(heapParts-part)*inPart:][:inPart]) }
	var gains []int64
	for part := 2; part < heapParts; part++ {
		gains = append(gains, max(floor(part)-floor(part-1), 0))
	}
	slices.Sort(gains)
	perPart := float64(requests) * float64(inPart) / float64(len(samples))
	g.Bytes = max(floor(heapParts-1)-floor(1), 0)
	g.Requests = int64(perPart * float64(len(gains)))
	g.PerRequest = float64(gains[1]) / perPart
	g.Steady = gains[0] > gains[2]/8 && g.Bytes > slackBytes+inFlight*requestBytes
	return g, true
}

// findLeaks ends the SM of the run's own lab. After an error it does not wait for that, as the SM may hang.
func (r *runner) findLeaks(ctx context.Context, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err != nil {
		cancel()
	}
	if r.OwnTarget {
		r.Target.Fabric.FindLeaks(ctx)
	}
}

// reportFaults adds what has shown the SM to be unsound. Earlier reports of a shared lab count too, as a sanitizer makes each only once.
func (r *runner) reportFaults() {
	sm, s := r.Result.SM, r.Target.Fabric.Status()
	if sm == nil {
		return
	}
	sm.Growth, sm.Faults, sm.Provoked = r.growth, s.Faults, r.Provoked
	if s.Err != nil {
		sm.LastRequests = r.Target.LastRequests()
	}
}
