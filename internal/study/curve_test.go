package study

import (
	"math"
	"math/rand/v2"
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

func trialOf(value float64, r *results.Result) *results.Trial {
	return &results.Trial{Value: value, Fault: fault(r, false), Result: *r}
}

func conclude(vary string, values []float64, run func(value float64) *results.Result) []results.Finding {
	s := Study{Saved: results.Study{Vary: vary}}
	for _, v := range values {
		s.Saved.Trials = append(s.Saved.Trials, *trialOf(v, run(v)))
	}
	s.concludeCurves()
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
				took = took * 11 / 10 // the median leaves it out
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
		if change(r, &r.Phases[0].Loads[0]); outcome(trialOf(0, r)) != want {
			t.Errorf("got %q, want %q", outcome(trialOf(0, r)), want)
		}
	}
	far := rt.Load("path", 1200*ms, slices.Repeat([]time.Duration{200 * ms}, 1000)...)
	far.Plan = &results.Plan{QPS: 1000}
	if got := fault(rt.Result(t, rt.Phase("load", far)), false); got != "" {
		t.Errorf("a distant SM that keeps up: %s", got)
	}
}

func TestTheExponentsIntervalHoldsTheTruth(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, design := range [][2]int{{4, 1}, {2, 2}, {3, 3}, {3, 6}} {
		const sweeps = 1000
		missed, width := 0, 0.0
		for range sweeps {
			c := curve{}
			for i := range design[0] * design[1] {
				ports := math.Pow(4, float64(i%design[0]))
				c.trials = append(c.trials, results.Trial{Value: ports, Result: results.Result{RatePerS: ports * ports * math.Exp(0.3*random.NormFloat64())}})
			}
			k, margin, _ := exponent(c.points(func(t *results.Trial) (float64, bool) { return t.Result.RatePerS, true }))
			if width += margin / sweeps; math.Abs(k-2) > margin {
				missed++
			}
		}
		if missed > 70 || missed < 10 || width > 0.9 {
			t.Errorf("%d sizes, %d repeats: %d of %d intervals miss, with a mean margin of %.2f", design[0], design[1], missed, sweeps, width)
		}
	}
	got := conclude(Ports, []float64{10, 20, 40}, func(float64) *results.Result { return madeUp(t, time.Second, 0) })[1]
	if !strings.Contains(got.Text, "too few trials for an interval") || strings.Contains(got.Text, "linear") || got.High != 0 {
		t.Errorf("three trials: %+v", got)
	}
}

func TestGrowingFunctions(t *testing.T) {
	samples := int64(1000)
	run := func(ports float64) *results.Result {
		r := madeUp(t, time.Second, 0) // of 1,000 requests
		walk, sort, flat := 10*ports, ports-1000, 10000.0
		all := walk + sort + flat
		r.SM = &results.SMUsage{CPUNS: int64(1000 * all), SMProfile: &results.SMProfile{Samples: samples, Hot: []results.HotFunction{
			{Symbol: "walk", Share: walk / all}, {Symbol: "flat", Share: flat / all}, {Symbol: "sort", Share: sort / all},
		}}}
		if sort == 0 {
			r.SM.Hot = r.SM.Hot[:2]
		}
		return r
	}
	got := conclude(Ports, []float64{1000, 4000}, run)
	const want = "walk grows with the fabric: from 1,000 to 4,000 ports its cost for a request goes from 10.0 µs to 40.0 µs"
	if len(got) != 3 || got[2].Text != want || math.Abs(got[2].Value-4) > 0.01 {
		t.Errorf("%+v", got)
	}
	samples = 5
	if got := conclude(Ports, []float64{1000, 4000}, run); got[2].Name != "no_growing_function" {
		t.Errorf("from five samples: %+v", got)
	}
}

func TestTheLastPortsStepsAreNoLag(t *testing.T) {
	for want, latency := range map[string]time.Duration{"": 20 * ms, "reached 90% of its rate": 70 * ms} {
		l := rt.Load("failover", 1120*ms, append(slices.Repeat([]time.Duration{latency}, 999), 20*ms)...)
		l.Storm, l.Plan, l.Back = true, &results.Plan{QPS: 1000}, rt.Back(142, 140*ms, 1120*ms)
		if got := fault(rt.Result(t, rt.Phase("load", l)), false); got != want {
			t.Errorf("seven steps for each port, most in %v: %q", latency, got)
		}
	}
}

func TestAKneeSaysWhoseItIs(t *testing.T) {
	for _, c := range []struct {
		vary    string
		values  []float64
		limited float64
		want    string
	}{
		{Window, []float64{1, 64, 256}, 256, "the best rate and the knee are not the SM's: at window 256, the ports"},
		{Window, []float64{1, 64, 256}, 1, ""},
		{QPS, []float64{1000, 2000, 4000}, 2000, "the knee is not the SM's: at qps 2,000, the ports"},
		{QPS, []float64{1000, 2000, 4000}, 4000, ""},
		{Ports, []float64{16, 64}, 16, "the knee and the growth are not the SM's: at ports 16, the ports"},
	} {
		found := results.Result{Findings: conclude(c.vary, c.values, func(v float64) *results.Result {
			r := madeUp(t, time.Second, 0)
			if c.vary == QPS {
				r = madeUp(t, time.Second, v)
			}
			if v == c.limited {
				r.LimitedBy, r.Findings = results.ByPorts, []results.Finding{{Name: results.FindingWindowLimit, Text: "the ports"}}
			}
			return r
		})}
		if f, _ := found.Finding(results.FindingWindowLimit); f.Text != c.want {
			t.Errorf("%s, limited at %g: %+v", c.vary, c.limited, found.Findings)
		}
	}
}
