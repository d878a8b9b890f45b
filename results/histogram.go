package results

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// Every histogram has this geometry: three digits, from a nanosecond to an hour.
const (
	// MaxLatency is the largest value that a histogram's buckets tell apart.
	MaxLatency = int64(time.Hour)
	digits     = 3
)

// Histogram is a finished distribution of nanoseconds. Count, Min and Max are
// exact, and the percentiles are good to 0.1%.
type Histogram struct {
	Count int64 `json:"count"`
	Min   int64 `json:"min"`
	P50   int64 `json:"p50"`
	P90   int64 `json:"p90"`
	P99   int64 `json:"p99"`
	P999  int64 `json:"p999"`
	Max   int64 `json:"max"`
	// Clamped counts values above MaxLatency, which sit in its bucket.
	Clamped int64 `json:"clamped,omitempty"`
	// Encoded is HdrHistogram's compressed V2 form in base64; empty if Count is 0.
	Encoded string `json:"hdr,omitempty"`
}

// Recording collects a distribution. It is not safe for concurrent use.
type Recording struct {
	buckets           *hdr.Histogram
	min, max, clamped int64
}

// NewRecording returns an empty recording.
func NewRecording() *Recording {
	return &Recording{buckets: hdr.New(1, MaxLatency, digits), min: math.MaxInt64}
}

// Reset empties the recording.
func (r *Recording) Reset() {
	r.buckets.Reset()
	r.min, r.max = math.MaxInt64, 0
	r.clamped = 0
}

// Record adds n values of ns, without allocating. A negative ns counts as 0.
func (r *Recording) Record(ns, n int64) {
	if n <= 0 {
		return
	}
	ns = max(ns, 0)
	r.min, r.max = min(r.min, ns), max(r.max, ns)
	if ns > MaxLatency { // the library would drop it
		ns = MaxLatency
		r.clamped += n
	}
	_ = r.buckets.RecordValues(ns, n) // fails only out of range
}

// Add merges a finished histogram in, exactly. It fails if h is damaged.
func (r *Recording) Add(h Histogram) error {
	if h.Count == 0 {
		return nil
	}
	from, err := hdr.Decode([]byte(h.Encoded))
	if err != nil {
		return fmt.Errorf("damaged histogram: %w", err)
	}
	if from.TotalCount() != h.Count {
		return fmt.Errorf("damaged histogram: it holds %d values and claims %d", from.TotalCount(), h.Count)
	}
	if r.buckets.Merge(from) != 0 {
		return errors.New("damaged histogram: it holds values out of range")
	}
	r.min, r.max = min(r.min, h.Min), max(r.max, h.Max)
	r.clamped += h.Clamped
	return nil
}

// Count returns the number of values.
func (r *Recording) Count() int64 { return r.buckets.TotalCount() }

// Percentile returns the smallest value that p percent of the values do not
// exceed; 0 if there are none. With too few values for p, that is the maximum.
func (r *Recording) Percentile(p float64) int64 { return r.atRank(rankOf(p, r.Count())) }

// rankOf rounds up. The library rounds to nearest, which hides the slowest of a few values.
func rankOf(percent float64, count int64) int64 {
	const slack = 1 - 1e-14 // 99.9% of 1,000 is a hair over 999 in floating point
	return max(int64(math.Ceil(float64(count)*percent/100*slack)), 1)
}

// atRank returns the rank'th smallest value, counting from 1.
func (r *Recording) atRank(rank int64) int64 {
	if rank >= r.Count() {
		return r.max
	}
	return min(max(r.buckets.ValueAtPercentile(100*float64(rank)/float64(r.Count())), r.min), r.max)
}

// resolves reports whether h has enough values to tell percentile p from the maximum.
func (h Histogram) resolves(p float64) bool { return rankOf(p, h.Count) < h.Count }

// Histogram returns what has been recorded so far.
func (r *Recording) Histogram() Histogram {
	if r.Count() == 0 {
		return Histogram{}
	}
	encoded, err := r.buckets.Encode(hdr.V2CompressedEncodingCookieBase)
	if err != nil {
		panic(err) // it writes to memory, in a format that it knows
	}
	return Histogram{
		Count: r.Count(), Min: r.min, Max: r.max, Clamped: r.clamped, Encoded: string(encoded),
		P50: r.Percentile(50), P90: r.Percentile(90), P99: r.Percentile(99), P999: r.Percentile(99.9),
	}
}

// Recording decodes h, so that it can be asked for any percentile.
func (h Histogram) Recording() (*Recording, error) {
	r := NewRecording()
	return r, r.Add(h)
}

// Add merges others into h, exactly. Encoding the sum costs far more than
// adding to it, so many histograms are best added in one call.
func (h *Histogram) Add(others ...Histogram) error {
	parts := slices.DeleteFunc(append([]Histogram{*h}, others...), func(part Histogram) bool { return part.Count == 0 })
	if len(parts) == 1 {
		*h = parts[0]
	}
	if len(parts) <= 1 {
		return nil
	}
	sum := NewRecording()
	for _, part := range parts {
		if err := sum.Add(part); err != nil {
			return err
		}
	}
	*h = sum.Histogram()
	return nil
}
