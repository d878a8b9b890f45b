package engine

import (
	"encoding/binary"
	"math"
	"math/bits"

	"ibstress/results"
)

// buckets is a latency histogram that is emptied often. The HDR library cannot
// read one out without allocating, so this is a plain array with its buckets.
type buckets struct {
	counts   []int64
	min, max int64
}

const subBucketBits = 10 // three significant digits

func bucketOf(ns int64) int {
	ns = min(ns, results.MaxLatency)
	shift := max(bits.Len64(uint64(ns))-subBucketBits-1, 0)
	return shift<<subBucketBits + int(ns>>shift)
}

func bucketValue(bucket int) int64 {
	shift := max(bucket>>subBucketBits-1, 0)
	return int64(bucket-shift<<subBucketBits) << shift
}

func newBuckets() buckets {
	return buckets{min: math.MaxInt64, counts: make([]int64, bucketOf(results.MaxLatency)+1)}
}

func (b *buckets) record(r repeats) {
	ns := max(r.ns, 0)
	b.min = min(b.min, ns)
	b.max = max(b.max, ns)
	b.counts[bucketOf(ns)] += r.count
}

// packed is what buckets held.
type packed struct {
	min, max int64
	pairs    []byte // varints: distance from the previous bucket in use, count
}

// pack empties the buckets into the end of memory, which it returns too.
func (b *buckets) pack(memory []byte) (packed, []byte) {
	start, previous := len(memory), 0
	for bucket := bucketOf(b.min); bucket <= bucketOf(b.max); bucket++ {
		if n := b.counts[bucket]; n != 0 {
			memory = binary.AppendUvarint(memory, uint64(bucket-previous))
			memory = binary.AppendUvarint(memory, uint64(n))
			b.counts[bucket] = 0
			previous = bucket
		}
	}
	p := packed{min: b.min, max: b.max, pairs: memory[start:]}
	b.min, b.max = math.MaxInt64, 0
	return p, memory
}

func (p packed) addTo(r *results.Recording) {
	bucket := 0
	for rest := p.pairs; len(rest) > 0; {
		distance, size := binary.Uvarint(rest)
		rest = rest[size:]
		n, size := binary.Uvarint(rest)
		rest = rest[size:]
		bucket += int(distance)
		if len(rest) == 0 { // the last bucket holds the exact maximum
			r.Record(p.max, 1)
			n--
		}
		r.Record(max(bucketValue(bucket), p.min), int64(n))
	}
}
