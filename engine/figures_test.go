package engine_test

import (
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ibstress/engine"
	"ibstress/internal/model"
	"ibstress/internal/resulttest"
	"ibstress/results"
)

// endless makes the rig's load a closed loop of some length, with a path query's freedom from its ports.
func (r *rig) endless(d time.Duration) {
	r.load.Exclusive, r.load.Pace, r.load.Adapt, r.load.Timeout = false, engine.Pace{Duration: d}, true, 100*time.Millisecond
}

func (r *rig) result(others ...*engine.Load) *results.Result {
	r.t.Helper()
	phase := r.run(others...).Phase
	phase.Measured = true
	return resulttest.Result(r.t, phase)
}

func (r *rig) freeze(at, d time.Duration) {
	after(r.t, at, r.sa.Freeze)
	after(r.t, at+d, r.sa.Thaw)
}

func about[N int64 | float64 | time.Duration](got, want N, share float64) bool {
	return math.Abs(float64(got-want)) <= share*float64(want)
}

func TestWhatSetTheRateIsNamed(t *testing.T) {
	const delay = 5 * time.Millisecond
	typed := func(n int) func(*rig) { return func(r *rig) { r.load.Window, r.load.Adapt = n, false } }
	backlog := func(r *rig) {
		r.taps[0].limits = engine.Limits{MaxWindow: 256, OpenWindow: 256, Backlog: 256, VirtualTime: true}
	}
	paced := func(qps float64) func(*rig) { return func(r *rig) { r.load.QPS = qps } }
	exclusive := func(r *rig) { r.load.Exclusive, r.load.Tasks = true, 64 }
	atOnce := func(r *rig) { sendAtOnce(&r.load); r.load.Timeout = time.Minute }
	for name, c := range map[string]struct {
		faults  model.Faults
		workers int
		set     []func(*rig)
		want    results.Bottleneck
		rate    float64
	}{
		"a typed window":                       {model.Faults{Delay: delay}, 1, []func(*rig){typed(100)}, results.ByWindow, 20_000},
		"one at a time":                        {model.Faults{Delay: delay}, 1, []func(*rig){typed(1)}, results.ByWindow, 200},
		"a window on four workers":             {model.Faults{Delay: delay}, 4, []func(*rig){typed(100)}, results.ByWindow, 20_000},
		"a window just short of the SA":        {model.Faults{Delay: delay, Rate: 5000}, 1, []func(*rig){typed(22)}, results.ByWindow, 4230},
		"a window just past the SA":            {model.Faults{Delay: delay, Rate: 5000}, 1, []func(*rig){typed(30)}, "", 5000},
		"a window under loss":                  {model.Faults{Delay: delay, Loss: 0.01}, 1, []func(*rig){typed(100)}, results.ByWindow, 0},
		"ibsim's 240":                          {model.Faults{Delay: delay}, 1, []func(*rig){backlog}, results.ByLink, 47_000},
		"ibsim's 240 at a set rate":            {model.Faults{Delay: delay}, 1, []func(*rig){backlog, paced(60_000)}, results.ByLink, 48_000},
		"ibsim's 240 in a storm":               {model.Faults{Delay: delay}, 1, []func(*rig){backlog, atOnce}, results.ByLink, 0},
		"ibsim's 240 on a saturated SA":        {model.Faults{Rate: 20_000}, 1, []func(*rig){backlog}, "", 20_000},
		"a storm with a window":                {model.Faults{Delay: delay}, 1, []func(*rig){atOnce, typed(64)}, results.ByWindow, 12_800},
		"a storm with a window, saturated":     {model.Faults{Rate: 5000}, 1, []func(*rig){atOnce, typed(64)}, "", 5000},
		"a storm without a window":             {model.Faults{Delay: delay}, 1, []func(*rig){atOnce}, "", 0},
		"few ports":                            {model.Faults{Delay: delay}, 1, []func(*rig){exclusive}, results.ByPorts, 12_800},
		"few ports at a set rate":              {model.Faults{Delay: delay}, 1, []func(*rig){exclusive, paced(15_000)}, results.ByPorts, 12_800},
		"enough ports for a set rate":          {model.Faults{Delay: delay}, 1, []func(*rig){exclusive, paced(10_000)}, "", 10_000},
		"few ports on a saturated SA":          {model.Faults{Rate: 5000}, 1, []func(*rig){exclusive}, "", 5000},
		"a window too small for a set rate":    {model.Faults{Delay: delay}, 1, []func(*rig){paced(3000), typed(10)}, results.ByWindow, 2000},
		"a set rate above the SA's":            {model.Faults{Rate: 2000}, 1, []func(*rig){paced(3000), typed(10)}, "", 2000},
		"a stall that fills a set rate's room": {model.Faults{Delay: delay / 10}, 1, []func(*rig){paced(1000), typed(50), func(r *rig) { r.freeze(time.Millisecond, time.Second/2) }}, "", 1000},
		"a slow SA":                            {model.Faults{Rate: 500}, 1, nil, "", 500},
		"a slow SA and two in flight":          {model.Faults{Rate: 500}, 1, []func(*rig){typed(2)}, "", 500},
		"a slow SA and one on each worker":     {model.Faults{Rate: 500}, 8, []func(*rig){typed(8)}, "", 500},
		"a slow SA far away":                   {model.Faults{Delay: 4 * delay, Rate: 3000}, 1, []func(*rig){func(r *rig) { r.load.Duration *= 4 }}, "", 3000},
		"a fast SA far away":                   {model.Faults{Delay: delay, Rate: 100_000}, 1, nil, "", 100_000},
		"an SA near the timeout":               {model.Faults{Delay: 50 * time.Millisecond, Rate: 10_000}, 1, []func(*rig){func(r *rig) { r.load.Duration *= 10 }}, "", 9_600},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, 2048, c.workers, c.faults)
				r.endless(time.Second)
				for _, set := range c.set {
					set(r)
				}
				got := r.result()
				_, found := got.Finding(results.FindingWindowLimit)
				if got.LimitedBy != c.want || found != (c.want != "") || c.rate > 0 && !about(got.RatePerS, c.rate, 0.05) || c.faults.Loss == 0 && c.rate != 1000 && got.Requests.TimedOut > 0 {
					t.Errorf("%.0f a second, set by %q; %+v, %+v, %+v", got.RatePerS, got.LimitedBy, got.Phases[0].Loads[0].Held, got.Phases[0].Loads[0].Window, got.Requests)
				}
			})
		})
	}
}

func TestAnAdaptiveWindowsLatencyIsOurOwnQueue(t *testing.T) {
	for _, rate := range []float64{500, 5000} {
		for _, qps := range []float64{0, 400} {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, 64, 1, model.Faults{Rate: rate})
				r.endless(time.Second)
				r.load.QPS = qps
				got := r.result()
				setBy := got.Diagnose().SetBy
				if closed := qps == 0; got.OwnQueue != closed || (setBy.P99 == results.ByOwnQueue) != closed || !about(got.UnloadedLatencyNS, int64(1e9/rate), 0.01) {
					t.Errorf("an SA of %v at %v: own queue %t, %d ns without load, %q", rate, qps, got.OwnQueue, got.UnloadedLatencyNS, setBy)
				}
			})
		}
	}
}

func TestAStallMissesALimitInAClosedLoop(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		stalls          []time.Duration
		loss            float64
		window, workers int
		silence         time.Duration
		met, missed     string
	}{
		"none":                   {nil, 0, 0, 1, ms, "p99<100ms silence<2ms", ""},
		"five of eight seconds":  {[]time.Duration{5000 * ms}, 0, 0, 1, 5000 * ms, "p30<100ms p99<5s silence<6s", "p99<100ms p50<100ms p99<4.8s silence<1s"},
		"the same on 3 workers":  {[]time.Duration{5000 * ms}, 0, 0, 3, 5000 * ms, "p30<100ms", "p50<100ms p99<4.8s"},
		"the same with a window": {[]time.Duration{5000 * ms}, 0, 4, 1, 5000 * ms, "p30<100ms", "p99<100ms"},
		// Of a steady client's requests, 50 ms in 8 s would wait for over 100 ms.
		"one short":          {[]time.Duration{150 * ms}, 0, 4, 1, 150 * ms, "p99<100ms", "p99.9<100ms"},
		"two short":          {[]time.Duration{150 * ms, 150 * ms}, 0, 4, 1, 150 * ms, "p98<100ms", "p99<100ms"},
		"within the timeout": {[]time.Duration{90 * ms, 90 * ms, 90 * ms}, 0, 4, 1, 90 * ms, "p99<70ms", "p99<50ms"},
		"loss is no stall":   {nil, 0.002, 1, 1, 101 * ms, "p99<5ms", ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, 64, c.workers, model.Faults{Rate: 1000, Loss: c.loss})
				r.endless(8 * time.Second)
				r.load.Window, r.load.Adapt = c.window, c.window == 0
				for i, d := range c.stalls {
					r.freeze(time.Duration(i+1)*time.Second, d)
				}
				got := r.result()
				if !about(got.LongestSilenceNS, int64(c.silence), 0.05) {
					t.Errorf("the longest silence is %v", time.Duration(got.LongestSilenceNS))
				}
				if _, found := got.Finding(results.FindingStall); found != (c.silence > time.Second) {
					t.Errorf("the findings are %+v", got.Findings)
				}
				if _, found := got.Finding(results.FindingCollapse); found {
					t.Error("a stall is taken for a collapse")
				}
				totals, _ := got.Totals()
				for want, limits := range map[bool]string{true: c.met, false: c.missed} {
					for text := range strings.FieldsSeq(limits) {
						if limit, err := results.ParseLimit(text); err != nil || limit.Check("", totals, nil).Met != want {
							t.Errorf("%v, %v", limit.Check("", totals, nil), err)
						}
					}
				}
			})
		})
	}
}

func TestSilenceIsTheSAsAlone(t *testing.T) {
	for name, set := range map[string]func(*rig){
		"nothing is asked": func(r *rig) { r.load.QPS = 1 },
		"the worker loses its CPU": func(r *rig) {
			r.taps[0].take = func(n int) (int, error) {
				if r.taps[0].sent == 100 {
					time.Sleep(time.Second)
				}
				return n, nil
			}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, 64, 1, model.Faults{Delay: time.Millisecond})
			r.endless(3 * time.Second)
			r.load.Window, r.load.Adapt, r.load.Timeout = 1, false, time.Minute
			set(r)
			if got := time.Duration(r.result().LongestSilenceNS); got > 3*time.Millisecond {
				t.Errorf("%s: a silence of %v", name, got)
			}
		})
	}
}

// An SA of 1,000 a second needs 6 s for what 1 s brings.
func TestACanaryWatchesACollapseToItsEnd(t *testing.T) {
	for qps, collapse := range map[float64]float64{900: 0, 6000: 6} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, 8192, 2, model.Faults{Rate: 1000})
			r.endless(time.Second)
			r.load.Progress, r.load.QPS, r.load.Retries = new(engine.Progress), qps, 0
			canary := r.load
			canary.Name, canary.Retries, canary.Progress = "canary", 3, nil
			canary.Pace = engine.Pace{QPS: 50, Until: []*engine.Progress{r.load.Progress}}
			got := r.result(&canary)
			f, _ := got.Finding(results.FindingCollapse)
			if watched := time.Duration(got.Phases[0].Loads[1].DurationNS).Seconds(); !about(f.Value, collapse, 0.05) || !about(watched, max(collapse, 1), 0.15) {
				t.Errorf("at %v a second: %+v, and the canary watched for %v s", qps, f, watched)
			}
		})
	}
}

func TestSurplusRepliesAreAmplificationAndNoCollapse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1000, 1, model.Faults{Delay: time.Second})
		r.endless(5 * time.Second)
		copies := engine.Policy{Timeout: 300 * time.Millisecond, Copies: 11}
		r.load.QPS, r.load.Policies = 200, []engine.Policy{copies, copies}
		got := r.result()
		if len(got.Findings) != 1 || got.Findings[0].Name != results.FindingAmplification || got.Findings[0].Value != 4 {
			t.Errorf("the findings are %+v", got.Findings)
		}
	})
}
