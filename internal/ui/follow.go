package ui

import (
	"cmp"
	"math"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/results"
)

// Figures is what one load did in a Span.
type Figures struct {
	Succeeded, Failed, TimedOut int64
	// InFlight is the most requests in flight near the span's end.
	InFlight int64
	Latency  *results.Recording
	// Running says that the load had not ended before the span.
	Running bool
}

// Span is a stretch of a phase.
type Span struct {
	Start          time.Time
	Offset, Length time.Duration
	// Loads has an entry for each load, and Headline is the sum of the headline loads' latencies.
	Loads    []Figures
	Headline *results.Recording
}

// Load is a load to follow.
type Load struct {
	Sampler  *engine.Sampler
	Headline bool
}

// Listener hears of each span once it is over.
type Listener struct {
	// End returns the offset at which the span that begins at offset ends.
	End func(offset time.Duration) time.Duration
	// Hear must not keep the span.
	Hear func(*Span)

	// lasting says that its spans run on through several phases, from origin, until Flush.
	lasting bool
	origin  time.Time
	// heard is how far from origin the latest phase has lasted.
	heard time.Duration
	span  Span
}

// Flush ends the last span of a listener that lasts through several phases. It may be nil.
func (l *Listener) Flush() {
	if l != nil && l.heard > l.span.Offset {
		l.endSpan(l.heard, func(int) bool { return true })
	}
}

// Every returns a Listener's End for spans of one length, as near as the samples allow.
func Every(d time.Duration) func(time.Duration) time.Duration {
	return func(offset time.Duration) time.Duration { return offset - offset%d + d }
}

// stuckWorker is how long a span waits for a worker that is stuck in a call.
// What that worker recorded then counts in a later span.
const stuckWorker = time.Second

// Watcher follows one phase: it adds the workers' samples up into spans of time.
// It runs on a goroutine of its own, and no worker ever waits for it.
type Watcher struct {
	loads     []Load
	listeners []*Listener
	start     time.Time
	// pending holds each load's samples that no listener has had. Those before next are all there.
	pending [][]engine.Sample
	next    time.Duration
	// over marks the loads whose last sample has come.
	over []bool

	stop, done chan struct{}
}

// Follow follows the loads of a phase that began at start, until Stop.
func Follow(start time.Time, loads []Load, listeners ...*Listener) *Watcher {
	w := &Watcher{
		loads: loads, listeners: listeners, start: start, pending: make([][]engine.Sample, len(loads)),
		over: make([]bool, len(loads)),
		stop: make(chan struct{}), done: make(chan struct{}),
	}
	for _, l := range listeners {
		if l.origin.IsZero() {
			l.origin = start
		}
		for i := range l.span.Loads {
			l.span.Loads[i].Running = true
		}
	}
	go func() {
		defer close(w.done)
		ticker := time.NewTicker(2 * engine.SamplePeriod)
		defer ticker.Stop()
		for {
			select {
			case <-w.stop:
				return
			case <-ticker.C:
				w.advance(w.take())
			}
		}
	}()
	return w
}

// Stop tells the listeners the rest of a phase whose loads have ended after duration.
func (w *Watcher) Stop(duration time.Duration) {
	close(w.stop)
	<-w.done
	w.take()
	w.advance(duration - 1) // the last period goes with all that is left
	w.add(math.MaxInt64)
	for _, l := range w.listeners {
		l.heard = max(w.start.Sub(l.origin)+duration, l.span.Offset+1)
		if !l.lasting || l.heard >= l.End(l.span.Offset) {
			l.Flush()
		}
	}
}

// take fetches the workers' samples, and returns how far the spans can go. Once
// the loads have ended, that leaves their last period to Stop, which knows its length.
func (w *Watcher) take() time.Duration {
	through, last := int64(math.MaxInt64), int64(0)
	for i, l := range w.loads {
		var own int64
		w.pending[i], own, w.over[i] = l.Sampler.Take(w.pending[i])
		through = min(through, own)
		if len(w.pending[i]) > 0 {
			last = max(last, slices.MaxFunc(w.pending[i], byOffset).OffsetNS)
		}
	}
	if !slices.Contains(w.over, false) {
		return time.Duration(last)
	}
	return max(time.Duration(through), time.Since(w.start)-stuckWorker)
}

func byOffset(a, b engine.Sample) int { return cmp.Compare(a.OffsetNS, b.OffsetNS) }

// advance hands the whole sample periods before through to the listeners.
func (w *Watcher) advance(through time.Duration) {
	for w.next+engine.SamplePeriod <= through {
		w.next += engine.SamplePeriod
		w.add(w.next)
		for _, l := range w.listeners {
			if now := w.start.Sub(l.origin) + w.next; now >= l.End(l.span.Offset) {
				l.endSpan(now, w.ended)
			}
		}
	}
}

// add adds the samples that began before end to each listener's open span.
func (w *Watcher) add(end time.Duration) {
	for i, samples := range w.pending {
		slices.SortStableFunc(samples, byOffset)
		n, _ := slices.BinarySearchFunc(samples, end, func(s engine.Sample, end time.Duration) int {
			return cmp.Compare(s.OffsetNS, int64(end))
		})
		for _, l := range w.listeners {
			l.add(w.loads, i, samples[:n])
		}
		w.pending[i] = slices.Delete(samples, 0, n)
	}
}

func (l *Listener) add(loads []Load, i int, samples []engine.Sample) {
	if l.span.Loads == nil {
		l.span.Headline = results.NewRecording()
		for range loads {
			l.span.Loads = append(l.span.Loads, Figures{Latency: results.NewRecording(), Running: true})
		}
	}
	f := &l.span.Loads[i]
	if len(samples) > 0 {
		f.InFlight = 0
	}
	for _, s := range samples {
		f.Succeeded += s.Succeeded
		f.Failed += s.Failed
		f.TimedOut += s.TimedOut
		if s.OffsetNS == samples[len(samples)-1].OffsetNS {
			f.InFlight += s.InFlight
		}
		s.AddLatencies(f.Latency)
		if loads[i].Headline {
			s.AddLatencies(l.span.Headline)
		}
	}
}

// endSpan ends the span at end. ended says of each load whether it is over.
func (l *Listener) endSpan(end time.Duration, ended func(load int) bool) {
	span := &l.span
	span.Start, span.Length = l.origin.Add(span.Offset), end-span.Offset
	l.Hear(span)
	span.Offset = end
	span.Headline.Reset()
	for i := range span.Loads {
		f := &span.Loads[i]
		f.Latency.Reset()
		*f = Figures{Latency: f.Latency, InFlight: f.InFlight, Running: !ended(i)}
	}
}

// ended reports whether all of a load's samples have gone to the listeners.
func (w *Watcher) ended(i int) bool { return w.over[i] && len(w.pending[i]) == 0 }
