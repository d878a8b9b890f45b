package results_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	rt "ibstress/internal/resulttest"
	"ibstress/results"
)

const ms = time.Millisecond

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// near reports whether got is want, to the histogram's three digits.
func near(got int64, want time.Duration) bool {
	return got >= int64(want) && got <= int64(want+want/1000)
}

func TestPercentilesAgreeWithSortedValues(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 2, 3, 60, 99, 100, 101, 1000, 4097, 50000} {
		r := results.NewRecording()
		values := make([]time.Duration, n)
		for i := range values {
			values[i] = time.Duration(random.Int64N(1 << random.IntN(41)))
			r.Record(int64(values[i]), 1)
		}
		slices.Sort(values)
		for _, perMille := range []int{1, 500, 900, 990, 999, 1000} {
			want := values[(n*perMille+999)/1000-1]
			if got := r.Percentile(float64(perMille) / 10); !near(got, want) {
				t.Errorf("%d values, at %d per mille: got %d, want %d", n, perMille, got, want)
			}
		}
		if h := r.Histogram(); h.Min != int64(values[0]) || h.Max != int64(values[n-1]) || h.Count != int64(n) {
			t.Errorf("%d values: min, max or count is not exact: %+v", n, h)
		}
	}
}

func TestOneSlowValueAmongFewIsTheP99(t *testing.T) {
	r := results.NewRecording()
	r.Record(1000, 59)
	r.Record(1e9, 1)
	if h := r.Histogram(); h.P99 != 1e9 {
		t.Errorf("p99 = %d", h.P99)
	}
}

func TestValuesOutOfRangeAreKept(t *testing.T) {
	r := results.NewRecording()
	if n := testing.AllocsPerRun(1, func() { r.Record(-5, 1); r.Record(3*results.MaxLatency, 1) }); n != 0 {
		t.Errorf("Record allocated %v times", n)
	}
	h := must(r.Histogram().Recording()).Histogram()
	if h.Count != 4 || h.Clamped != 2 || h.Min != 0 || h.Max != 3*results.MaxLatency {
		t.Errorf("got %+v", h)
	}
}

func TestAddingHistogramsEqualsRecordingTogether(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	together := results.NewRecording()
	var sum results.Histogram
	for part := range 6 {
		r := results.NewRecording()
		for range part * 500 {
			ns := random.Int64N(1 << random.IntN(44))
			r.Record(ns, 2)
			together.Record(ns, 2)
		}
		if err := sum.Add(r.Histogram()); err != nil {
			t.Fatal(err)
		}
	}
	if want := together.Histogram(); sum != want {
		t.Errorf("got %+v\nwant %+v", sum, want)
	}
}

func TestUntilCountsThePortsThatFailed(t *testing.T) {
	back := rt.Back(200, rt.Ramp(198, ms)...)
	for percent, want := range map[float64]time.Duration{50: 100 * ms, 99: 198 * ms} {
		if got, ok := back.Until(percent); !ok || !near(got, want) {
			t.Errorf("Until(%v) = %d, %t; want %v", percent, got, ok, want)
		}
	}
	if _, ok := back.Until(99.1); ok {
		t.Error("more ports came back than ever did")
	}
}

func TestHeadlineLeavesOutSetUpAndCanaries(t *testing.T) {
	setup := rt.Phase("setup", rt.Load("join", 5*time.Second, rt.Ramp(7, time.Second)...))
	setup.Measured = false
	r := rt.Result(t, setup, rt.Phase("before", canary(time.Second, time.Second)),
		rt.Phase("storm", rt.Load("a", time.Second, rt.Ramp(100, ms)...), rt.Load("b", 2*time.Second, rt.Ramp(100, ms)...), canary(3*time.Second, time.Second)))
	if r.RatePerS != 100 || r.LatencyNS.Max != int64(100*ms) || !near(r.LatencyNS.P50, 50*ms) || r.Requests.Sent != 209 {
		t.Errorf("rate %v, latency %+v, requests %+v", r.RatePerS, r.LatencyNS, r.Requests)
	}
}
