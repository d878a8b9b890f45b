package engine_test

import (
	"testing"
	"time"

	"ibstress/engine"
	"ibstress/results"
)

// A watcher that is stuck costs detail and no count, and a day's timeline does not make samples longer.
func TestSamplesLoseNothingAndAllocateNothing(t *testing.T) {
	const period = int64(engine.SamplePeriod)
	sampler := new(engine.Sampler)
	r := engine.NewRecorder([]string{"get"}, &engine.Progress{Sampler: sampler})
	now := int64(24 * time.Hour)
	r.Tick(now)
	samples, _, _ := sampler.Take(nil)
	allocs := testing.AllocsPerRun(99, func() {
		for i := range int64(1000) {
			r.Sent(0, false)
			r.Answered(0, 0, i*1e4)
			r.Ended(0, engine.Succeeded, i*1e4)
		}
		now += period
		r.Tick(now)
	})
	r.Done()
	samples, _, over := sampler.Take(samples)
	var succeeded int64
	latencies := results.NewRecording()
	for _, s := range samples {
		succeeded += s.Succeeded
		s.AddLatencies(latencies)
	}
	if h := latencies.Histogram(); allocs != 0 || !over || succeeded != 100_000 || h.Count != succeeded || h.Max != 999e4 {
		t.Errorf("%v allocations, %d succeeded, latencies %+v", allocs, succeeded, h)
	}
	if second := samples[2]; second.OffsetNS != int64(24*time.Hour)+period || second.Succeeded != 1000 || second.InFlight != 1 {
		t.Errorf("the second period's sample is %+v", second)
	}
}
