package engine

import "ibstress/results"

// tally is the counts that a timeline shows.
type tally struct{ sent, succeeded, failed, timedOut, answered, late int64 }

func (t tally) minus(u tally) tally {
	return tally{t.sent - u.sent, t.succeeded - u.succeeded, t.failed - u.failed, t.timedOut - u.timedOut, t.answered - u.answered, t.late - u.late}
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
	arena   []byte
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
	_, length := results.IntervalAt(t.end)
	t.steps, t.end, t.before = append(t.steps, s), t.end+length, total
}

// intervals unpacks the closed intervals of a load that lasted duration.
func (t *timeline) intervals(duration int64) []results.Interval {
	intervals := make([]results.Interval, len(t.steps))
	latency := results.NewRecording()
	var offset int64
	for i, s := range t.steps {
		latency.Reset()
		s.latency.addTo(latency)
		_, length := results.IntervalAt(offset)
		intervals[i] = results.Interval{
			OffsetNS: offset, LengthNS: max(min(length, duration-offset), 0), Latency: latency.Histogram(),
			Sent: s.sent, Succeeded: s.succeeded, Failed: s.failed, TimedOut: s.timedOut, Answered: s.answered, Late: s.late,
		}
		offset += length
	}
	return intervals
}
