package engine

import (
	"encoding/binary"
	"math"
	"math/bits"

	"ibstress/results"
)

// tally is the counts that a timeline shows.
type tally struct{ sent, succeeded, failed, timedOut int64 }

func (t tally) minus(u tally) tally {
	return tally{t.sent - u.sent, t.succeeded - u.succeeded, t.failed - u.failed, t.timedOut - u.timedOut}
}

// step is a closed interval of a timeline.
type step struct {
	tally
	min, max int64
	packed   []byte // varint pairs: distance from the previous bucket in use, count
}

// timeline keeps a latency histogram for each interval. The HDR library cannot
// read a histogram out without allocating, so the open interval is a plain
// array with the library's buckets, and closing it packs the ones in use.
type timeline struct {
	end      int64 // of the open interval
	counts   []int64
	min, max int64
	before   tally // at the start of the open interval
	steps    []step
	arena    []byte
}

const (
	subBucketBits = 10 // three significant digits
	arenaSize     = 256 << 10
)

func bucketOf(ns int64) int {
	ns = min(ns, results.MaxLatency)
	shift := max(bits.Len64(uint64(ns))-subBucketBits-1, 0)
	return shift<<subBucketBits + int(ns>>shift)
}

func bucketValue(bucket int) int64 {
	shift := max(bucket>>subBucketBits-1, 0)
	return int64(bucket-shift<<subBucketBits) << shift
}

func newTimeline() timeline {
	_, length := results.IntervalAt(0)
	return timeline{
		end: length, min: math.MaxInt64, counts: make([]int64, bucketOf(results.MaxLatency)+1),
		steps: make([]step, 0, 512), arena: make([]byte, 0, arenaSize),
	}
}

func (t *timeline) record(ns, n int64) {
	ns = max(ns, 0)
	t.min, t.max = min(t.min, ns), max(t.max, ns)
	t.counts[bucketOf(ns)] += n
}

// close ends the open interval. total is the counts since the start of the phase.
func (t *timeline) close(total tally) {
	if cap(t.arena)-len(t.arena) < arenaSize/8 {
		t.arena = make([]byte, 0, arenaSize)
	}
	start, previous := len(t.arena), 0
	for bucket := bucketOf(t.min); bucket <= bucketOf(t.max); bucket++ {
		if n := t.counts[bucket]; n != 0 {
			t.arena = binary.AppendUvarint(binary.AppendUvarint(t.arena, uint64(bucket-previous)), uint64(n))
			t.counts[bucket], previous = 0, bucket
		}
	}
	t.steps = append(t.steps, step{tally: total.minus(t.before), min: t.min, max: t.max, packed: t.arena[start:]})
	_, length := results.IntervalAt(t.end)
	t.end += length
	t.before, t.min, t.max = total, math.MaxInt64, 0
}

// intervals unpacks the closed intervals of a load that lasted duration.
func (t *timeline) intervals(duration int64) []results.Interval {
	intervals := make([]results.Interval, len(t.steps))
	latency := results.NewRecording()
	var offset int64
	for i, s := range t.steps {
		latency.Reset()
		for bucket, rest := 0, s.packed; len(rest) > 0; {
			distance, a := binary.Uvarint(rest)
			n, b := binary.Uvarint(rest[a:])
			bucket, rest = bucket+int(distance), rest[a+b:]
			if len(rest) == 0 { // the last bucket holds the exact maximum
				latency.Record(s.max, 1)
				n--
			}
			latency.Record(max(bucketValue(bucket), s.min), int64(n))
		}
		_, length := results.IntervalAt(offset)
		intervals[i] = results.Interval{
			OffsetNS: offset, LengthNS: max(min(length, duration-offset), 0), Latency: latency.Histogram(),
			Sent: s.sent, Succeeded: s.succeeded, Failed: s.failed, TimedOut: s.timedOut,
		}
		offset += length
	}
	return intervals
}
