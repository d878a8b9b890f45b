package engine

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ibstress/results"
)

// SamplePeriod is how much of a phase one Sample covers.
const SamplePeriod = 50 * time.Millisecond

// Sample is what one worker recorded of a load in one SamplePeriod. If the
// watcher falls far behind, one covers more, and nothing is lost.
type Sample struct {
	// OffsetNS is when it began, from the start of the phase: a multiple of SamplePeriod.
	OffsetNS                    int64
	Succeeded, Failed, TimedOut int64
	// InFlight is the most requests that the worker had in flight.
	InFlight int64

	latency packed
}

// AddLatencies adds those of the operations that ended in the sample to r.
func (s *Sample) AddLatencies(r *results.Recording) { s.latency.addTo(r) }

// feed hands one worker's samples to the watcher through a ring, so that the worker never waits or locks.
type feed struct {
	// These are the worker's.
	buckets
	start  int64
	before tally

	ring           [32]Sample
	written, taken atomic.Uint64
	// through is the time before which all is in the ring; never once the worker is done.
	through atomic.Int64
}

// sampleMemory holds some thousands of distinct latencies. A slot that needs more grows once.
const sampleMemory = 16 << 10

func newFeed() *feed {
	f := &feed{buckets: newBuckets()}
	for i := range f.ring {
		f.ring[i].latency.pairs = make([]byte, 0, sampleMemory)
	}
	return f
}

// close ends the open sample, unless the ring is full, and begins one at next.
// A slot is kept for the last sample, after which next is never.
func (f *feed) close(total tally, inFlight, next int64) {
	written := f.written.Load()
	full := written-f.taken.Load() == uint64(len(f.ring)-1)
	if f.start == never || full && next != never {
		return
	}
	s := &f.ring[written%uint64(len(f.ring))]
	fresh := total.minus(f.before)
	latency, _ := f.pack(s.latency.pairs[:0])
	*s = Sample{
		OffsetNS: f.start, InFlight: inFlight, latency: latency,
		Succeeded: fresh.succeeded, Failed: fresh.failed, TimedOut: fresh.timedOut,
	}
	f.start = next
	f.before = total
	f.written.Store(written + 1)
	f.through.Store(next)
}

// Sampler collects the samples of a load's workers. The zero value is ready for use.
type Sampler struct {
	mu    sync.Mutex // guards feeds; a worker takes it only before its phase
	feeds []*feed
}

func (s *Sampler) newFeed() *feed {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.feeds = append(s.feeds, newFeed())
	return s.feeds[len(s.feeds)-1]
}

// Take appends the samples that have come since the last call. No sample is
// still to come that begins before through, and none at all if over.
func (s *Sampler) Take(samples []Sample) (_ []Sample, through int64, over bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	through = never
	for _, f := range s.feeds {
		through = min(through, f.through.Load())
		for i := f.taken.Load(); i < f.written.Load(); i = f.taken.Add(1) {
			sample := f.ring[i%uint64(len(f.ring))]
			sample.latency.pairs = slices.Clone(sample.latency.pairs)
			samples = append(samples, sample)
		}
	}
	return samples, through, through == never
}
