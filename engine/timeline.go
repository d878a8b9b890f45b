package engine

import "ibstress/results"

// tally is the counts that a timeline shows.
type tally struct{ sent, succeeded, failed, timedOut, answered, late int64 }

func (t tally) minus(u tally) tally {
	return tally{
		sent:      t.sent - u.sent,
		succeeded: t.succeeded - u.succeeded,
		failed:    t.failed - u.failed,
		timedOut:  t.timedOut - u.timedOut,
		answered:  t.answered - u.answered,
		late:      t.late - u.late,
	}
}

// step is a closed interval of a timeline.
type step struct {
	tally
	latency packed
}

// timeline keeps the counts and a latency histogram of each interval.
type timeline struct {
	buckets       // of the open interval
	end     int64 // of the open interval
	before  tally // at its start
	steps   []step
	// arena is the memory that the steps' latencies are packed into.
	arena []byte
}

const arenaSize = 256 << 10

func newTimeline() timeline {
	_, length := results.IntervalAt(0)
	return timeline{buckets: newBuckets(), end: length, steps: make([]step, 0, 512), arena: make([]byte, 0, arenaSize)}
}

// close ends the open interval. total is the counts since the start of the phase.
func (t *timeline) close(total tally) {
	if cap(t.arena)-len(t.arena) < arenaSize/8 {
		t.arena = make([]byte, 0, arenaSize)
	}
	s := step{tally: total.minus(t.before)}
	s.latency, t.arena = t.pack(t.arena)
	t.steps = append(t.steps, s)
	_, length := results.IntervalAt(t.end)
	t.end += length
	t.before = total
}

// intervals unpacks the closed intervals of a load that lasted duration. It overwrites latency.
func (t *timeline) intervals(duration int64, latency *results.Recording) []results.Interval {
	intervals := make([]results.Interval, len(t.steps))
	var offset int64
	for i, s := range t.steps {
		latency.Reset()
		s.latency.addTo(latency)
		_, length := results.IntervalAt(offset)
		intervals[i] = results.Interval{
			OffsetNS: offset, LengthNS: max(min(length, duration-offset), 0), Latency: latency.Histogram(),
			Sent: s.sent, Answered: s.answered, TimedOut: s.timedOut, Late: s.late,
			Succeeded: s.succeeded, Failed: s.failed,
		}
		offset += length
	}
	return intervals
}
