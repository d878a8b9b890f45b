package study

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	rt "ibstress/internal/resulttest"
	"ibstress/results"
)

const ms = time.Millisecond

// madeUp returns a run of 1,000 requests that each took 1 ms, planned at qps if that is not 0.
func madeUp(t *testing.T, took time.Duration, qps float64) *results.Result {
	l := rt.Load("path", took, slices.Repeat([]time.Duration{ms}, 1000)...)
	if qps > 0 {
		l.Plan = &results.Plan{QPS: qps}
	}
	return rt.Result(t, rt.Phase("load", l))
}

func conclude(vary string, values []float64, run func(value float64) *results.Result) []results.Finding {
	s := Study{Saved: results.Study{Vary: vary}}
	for _, v := range values {
		s.Saved.Trials = append(s.Saved.Trials, results.Trial{Value: v, Result: *run(v)})
	}
	s.concludeSweep()
	return s.Saved.Findings
}

func TestKnee(t *testing.T) {
	at := func(rate float64) time.Duration { return time.Duration(1000 / rate * 1e9) }
	for _, c := range []struct {
		vary   string
		values []float64
		want   float64
		text   string
	}{
		{Window, []float64{64, 1, 4, 16}, 16, "knee at window 16: 8,000 MADs"},
		{Window, []float64{1, 2, 4}, 0, "still rising"},
		{Window, []float64{16, 64}, 0, "at or below window 16"},
		{Ports, []float64{1000, 4000}, 0, "at or below 1,000 ports"},
		{QPS, []float64{2000, 8000, 9000, 16000}, 8000, "qps 9,000 was not, and gave 8,000"},
		{QPS, []float64{2000, 4000}, 0, "every rate was sustained"},
		{QPS, []float64{9000, 16000}, 0, "below qps 9,000"},
		{Ports, []float64{100, 1000, 4000}, 1000, "from 8,000 MADs a second to 2,000 at 4,000"},
	} {
		got := conclude(c.vary, c.values, func(v float64) *results.Result {
			switch c.vary {
			case QPS:
				return madeUp(t, at(min(v, 8000)), v)
			case Ports:
				return madeUp(t, at(min(8e6/v, 8000)), 0)
			}
			return madeUp(t, at(min(1000*v, 8000)), 0)
		})
		if got[0].Name != "knee" || got[0].Value != c.want || !strings.Contains(got[0].Text, c.text) {
			t.Errorf("%s %v: %+v", c.vary, c.values, got)
		}
	}
}

func TestGrowthExponent(t *testing.T) {
	for k, want := range map[float64]string{0.5: "better than linear", 1: "about linear", 1.8: "worse than linear"} {
		n := 0
		got := conclude(Ports, []float64{1000, 1000, 1000, 4000, 16000, 20000}, func(ports float64) *results.Result {
			took := time.Duration(float64(10*ms) * math.Pow(ports/1000, k))
			if n++; n == 2 {
				took *= 50 // the median leaves it out
			}
			r := madeUp(t, time.Second, 0)
			r.Phases[0].Loads[0].Back = rt.Back(1, took)
			if ports == 20000 {
				r.Phases[0].Loads[0].Back = rt.Back(2, ms) // one never came back
			}
			return r
		})
		if f := got[1]; f.Name != "growth_exponent" || math.Abs(f.Value-k) > 0.01 || !strings.Contains(f.Text, want+": from 1,000 to 16,000") {
			t.Errorf("k = %g: %+v", k, got)
		}
	}
}

func TestWhatFailsATrial(t *testing.T) {
	for want, change := range map[string]func(*results.Result, *results.Load){
		"ok":                      func(_ *results.Result, l *results.Load) { l.DurationNS += int64(15 * ms) },
		"reached 95% of its rate": func(_ *results.Result, l *results.Load) { l.DurationNS += int64(50 * ms) },
		"1 operation failed":      func(_ *results.Result, l *results.Load) { l.Ops[0].Failed++ },
		"1 operation never sent":  func(_ *results.Result, l *results.Load) { l.Plan.Unsent++ },
		"missed p99<1ms":          func(r *results.Result, _ *results.Load) { r.Requirements = []results.Requirement{{Limit: "p99<1ms"}} },
		"sustained, but too slow for qps>5000": func(r *results.Result, _ *results.Load) {
			r.Requirements = []results.Requirement{{Limit: "qps>5000"}}
		},
	} {
		r := madeUp(t, time.Second, 1000)
		if change(r, &r.Phases[0].Loads[0]); outcome(r) != want {
			t.Errorf("got %q, want %q", outcome(r), want)
		}
	}
	far := rt.Load("path", 1200*ms, slices.Repeat([]time.Duration{200 * ms}, 1000)...)
	far.Plan = &results.Plan{QPS: 1000}
	if got := fault(rt.Result(t, rt.Phase("load", far))); got != "" {
		t.Errorf("a distant SM that keeps up: %s", got)
	}
}

func TestWhoWasTheLimit(t *testing.T) {
	light, behind := madeUp(t, time.Second, 1000), madeUp(t, time.Second, 2000)
	if got := generatorLimit(behind, light); !strings.Contains(got, "--window") {
		t.Errorf("behind, with an SM as quick as ever: %q", got)
	}
	l := &behind.Phases[0].Loads[0]
	l.Ops[0].Attempt = rt.Load("path", time.Second, 20*ms).Ops[0].Attempt
	if got := generatorLimit(behind, light); got != "" {
		t.Errorf("behind, with a queue at the SM: %q", got)
	}
	if l.CPUShare = 0.99; !strings.Contains(generatorLimit(behind, light), "a worker was busy") {
		t.Error("a busy worker goes unmentioned")
	}
}
