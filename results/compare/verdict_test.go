package compare_test

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	rt "ibstress/internal/resulttest"
	"ibstress/results"
	"ibstress/results/compare"
)

func each(runs []*results.Result, set func(*results.Result)) []*results.Result {
	for _, r := range runs {
		set(r)
	}
	return runs
}

// change gives a run a load of its own to change, since the repeats of a machine share one.
func change(r *results.Result) *results.Load {
	r.Phases = slices.Clone(r.Phases)
	r.Phases[0].Loads = slices.Clone(r.Phases[0].Loads)
	l := &r.Phases[0].Loads[0]
	l.Ops = slices.Clone(l.Ops)
	return l
}

func ownQueue(r *results.Result) {
	l := change(r)
	l.Window.Adaptive = true
	l.Ops[0].Attempt.Min /= 10
}

func windowed(r *results.Result) {
	change(r).Held = results.Held{By: results.ByWindow, InFlight: 8, RoundTrips: 100}
}

func neither(r *results.Result) {
	ownQueue(r)
	change(r).CPUShare = 1
}

func theSMs(*results.Result) {}

func holdsInOrder(t *testing.T, got string, want ...string) {
	t.Helper()
	rest := got
	for _, text := range want {
		var ok bool
		if _, rest, ok = strings.Cut(rest, text); !ok {
			t.Errorf("%q is missing or out of order in %q", text, got)
		}
	}
}

func TestTheVerdictSaysWhatChanged(t *testing.T) {
	m := newMachine(t, 0.0001)
	for _, c := range []struct {
		slowdown, maxRegress float64
		want                 string
	}{
		{10, 1, "Regression of more than 100%: rate -90.0% (10.0 times slower)"},
		{1.105, 0.1, "Regression of more than 10%: rate -9.5% (+10.5% time for one operation)"},
		{1.25, 1, "Worse, within the limit: rate -20.0%. No regression of more than 100%"},
		{1.25, compare.NoGate, "Significantly worse: rate -20.0%"},
		{1 / 6.0, 0.1, "(6.0 times as fast). No regression of more than 10%"},
		{0.8, compare.NoGate, "Better: rate +25.0%. No figure is significantly worse"},
		{1, 0.1, "0.0%. No regression of more than 10%"},
	} {
		got := compare.Compare(side(t, each(m.repeats(5, 1), ownQueue)), side(t, each(m.repeats(5, c.slowdown), ownQueue)), c.maxRegress)
		if !strings.HasSuffix(got.Verdict(), c.want) || got.Outcome() == results.CannotJudge {
			t.Errorf("got %q, want %q", got.Verdict(), c.want)
		}
	}
}

// Of comparisons with a true loss of 20%, at most 1 in 20 may rule out a loss of 19%.
func TestNoiseIsNoEvidence(t *testing.T) {
	m, green := newMachine(t, 0.3), 0
	for range 400 {
		c := compare.Compare(side(t, each(m.repeats(6, 1), ownQueue)), side(t, each(m.repeats(6, 1.2), ownQueue)), 0.19)
		if len(c.Regressions()) > 0 {
			continue
		}
		if c.Outcome() == results.Pass {
			green++
		} else if holdsInOrder(t, c.Verdict(), "Cannot judge: a regression of more than 19% is neither", "rate", "perhaps"); !c.NeedsRepeats() {
			t.Fatal(c.Verdict())
		}
	}
	if green > 26 {
		t.Errorf("%d of 400 found no regression", green)
	}
}

func TestOnlyTheSMsFiguresAreJudged(t *testing.T) {
	m := newMachine(t, 0.001)
	const no, bad, good = compare.Unjudged, compare.Regressed, compare.Better
	for i, c := range []struct {
		before, after func(*results.Result)
		slowdown      float64
		rate, latency compare.Outcome
		text          string
	}{
		{ownQueue, ownQueue, 2, bad, no, "own queue set them and not the SM: p50, p99"},
		{windowed, windowed, 2, compare.Undecided, bad, "the window set them and not the SM: rate"},
		{windowed, theSMs, 2, bad, bad, ""}, // the old SM could have done better still
		{windowed, theSMs, 0.5, no, good, ""},
		{theSMs, windowed, 0.5, good, good, ""},
		{theSMs, windowed, 2, compare.Undecided, bad, ""},
		{neither, neither, 1, no, no, "Cannot judge: neither the rate nor the latency is the SM's"},
	} {
		got := compare.Compare(side(t, each(m.repeats(5, 1), c.before)), side(t, each(m.repeats(5, c.slowdown), c.after)), 0.1)
		var text strings.Builder
		if err := got.WriteText(&text); err != nil || got.Rows[0].Outcome != c.rate || got.Rows[2].Outcome != c.latency || !strings.Contains(text.String(), c.text) {
			t.Errorf("case %d: %v\n%s", i, err, &text)
		}
	}
}

// asLines returns repeats that each took about the latency, as --bench writes them.
func asLines(t *testing.T, latency time.Duration, change func(*results.Result)) *compare.Side {
	var text bytes.Buffer
	for i := range time.Duration(5) {
		r := rt.Simple(t, 10*(latency+i*time.Microsecond), latency+i*time.Microsecond)
		if change(r); r.WriteBench(&text) != nil {
			t.Fatal("cannot write")
		}
	}
	s := new(compare.Side)
	if err := s.AddBenchmarks("lines", &text); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestBenchmarkLinesSayWhoseFiguresTheyAre(t *testing.T) {
	for want, change := range map[string]func(*results.Result){"ops/s": ownQueue, "p50-sec p99-sec": windowed, "": neither} {
		c := compare.Compare(asLines(t, time.Millisecond, change), asLines(t, 2*time.Millisecond, change), 0.1)
		var regressed []string
		for _, row := range c.Regressions() {
			regressed = append(regressed, row.Figure)
		}
		if strings.Join(regressed, " ") != want || len(c.Rows) != 4 || (len(c.Obstacles) > 0) != (want == "") {
			t.Errorf("want %q: %s", want, c.Verdict())
		}
	}
	if c := compare.Compare(asLines(t, 2*time.Millisecond, theSMs), asLines(t, time.Millisecond, ownQueue), 0.1); c.Rows[1].Outcome != compare.Unjudged {
		t.Errorf("against older lines, which have no marks: %s", c.Verdict())
	}
}

func TestOlderResultsUsedIbsim(t *testing.T) {
	for link, differ := range map[string]bool{"direct": true, "ibsim": false} {
		set := func(r *results.Result) { r.Settings = map[string]string{"window": "8", "lab-link": link} }
		m := newMachine(t, 0.001)
		for _, c := range []*compare.Comparison{
			compare.Compare(side(t, m.repeats(5, 1)), side(t, each(m.repeats(5, 2), set)), 0.1),
			compare.Compare(asLines(t, time.Millisecond, theSMs), asLines(t, 2*time.Millisecond, set), 0.1),
		} {
			if (c.Outcome() == results.CannotJudge) != differ || strings.Contains(c.Verdict(), "lab-link") != differ {
				t.Errorf("%s: %s %q", link, c.Verdict(), c.Notes)
			}
		}
	}
}

func TestAStormIsJudgedByItsTimeToo(t *testing.T) {
	storms := func(back time.Duration, lost int64) *compare.Side {
		m := newMachine(t, 0.001)
		l := &m.base.Phases[0].Loads[0]
		l.Storm, l.Back = true, rt.Back(1+lost, back)
		return side(t, m.repeats(4, back.Seconds()))
	}
	holdsInOrder(t, compare.Compare(storms(time.Second, 0), storms(3*time.Second, 0), 0.1).Verdict(), "Regression", "all back +200.")
	if c := compare.Compare(storms(time.Second, 0), storms(3*time.Second, 1), 0.1); len(c.Rows) != 4 || c.Outcome() != results.Fail {
		t.Errorf("ports that never came back have no time: %s", c.Verdict())
	}
}

func TestSweepJudgesEachValueAgainstTheFirst(t *testing.T) {
	m := newMachine(t, 0.0001)
	two := &results.Study{Study: "sweep", Series: "opensm", Vary: "ports"}
	one := &results.Study{Study: "sweep", Vary: "pattern"}
	for range 5 {
		for _, ports := range []float64{64, 256} {
			two.Trials = append(two.Trials, results.Trial{Series: "b", Value: ports, Result: *m.repeats(1, ports)[0]},
				results.Trial{Series: "a", Value: ports, Result: *m.repeats(1, ports*math.Sqrt(ports)/8)[0]})
		}
		for i, slowdown := range []float64{1, 0.5, 4} {
			one.Trials = append(one.Trials, results.Trial{Value: float64(i + 1), Label: "xyz"[i : i+1], Result: *m.repeats(1, slowdown)[0]})
		}
	}
	for study, want := range map[*results.Study][]string{
		two: {"opensm=b opensm=a", "Regression of more than 10%: ports=256 rate -50.0%"},
		one: {"pattern=x pattern=y, pattern=z", "Regression of more than 10%: pattern=z rate -75.0%", "Better: pattern=y rate +100.0%"},
	} {
		c, err := compare.Sweep(study, 0.1)
		if err != nil {
			t.Fatal(err)
		}
		holdsInOrder(t, c.Old+" "+c.New+" "+c.Verdict(), want...)
	}
	if _, err := compare.Sweep(&results.Study{Study: "sweep", Trials: one.Trials[:1]}, 0.1); err == nil {
		t.Error("one value was judged")
	}
}

func TestAFurtherCanaryIsOnlyNoted(t *testing.T) {
	for _, canary := range []bool{true, false} {
		old, now := newMachine(t, 0.001), newMachine(t, 0.001)
		extra := rt.Load("watch", time.Second, time.Millisecond)
		extra.Canary, extra.Settings = canary, map[string]string{"qps": "50"}
		now.base.Phases[0].Loads = append(now.base.Phases[0].Loads, extra)
		c := compare.Compare(side(t, old.repeats(4, 1)), side(t, now.repeats(4, 2)), 0.1)
		if (len(c.Regressions()) > 0) != canary || strings.Contains(strings.Join(c.Notes, ""), "different canaries") != canary {
			t.Errorf("canary %t: %s %q", canary, c.Verdict(), c.Notes)
		}
	}
	const line = "BenchmarkX 9 10%d ns/op"
	for more, judged := range map[string]bool{"a/canary.qps=5 a/join-canary.qps=5": true, "a/canary.qps=6": false, "a/canary.qps=5 a/path.qps=5": false} {
		if c := compare.Compare(benchmarks(t, "settings: a/canary.qps=5", line), benchmarks(t, "settings: "+more, line), 0.1); (len(c.Obstacles) == 0) != judged {
			t.Errorf("%s: %s", more, c.Verdict())
		}
	}
}

func TestOnlyEvidencePasses(t *testing.T) {
	m := newMachine(t, 0.01)
	disturbed := func(slowdown, to float64) *compare.Side {
		return side(t, append(m.repeats(4, slowdown), m.repeats(1, to)...))
	}
	losing := func(runs, ports int) *compare.Side {
		lose := func(r *results.Result) { r.Ports.Failed = make([]results.FailedPort, ports) }
		return side(t, append(m.repeats(5-runs, 1), each(m.repeats(runs, 1), lose)...))
	}
	notAllBack := func() *compare.Side {
		return side(t, each(m.repeats(5, 1), func(r *results.Result) {
			l := change(r)
			l.Storm, l.Back = true, rt.Back(64, time.Second)
		}))
	}
	same := m.repeats(5, 1)
	for name, c := range map[string]struct {
		before, after *compare.Side
		want          results.Outcome
		needsRepeats  bool
	}{
		"no change":                             {losing(0, 0), losing(0, 0), results.Pass, false},
		"twice as slow, and a disturbed repeat": {disturbed(1, 3), disturbed(2, 0.9), results.CannotJudge, true},
		"54 times slower, and the same":         {disturbed(1, 60), disturbed(54, 0.9), results.CannotJudge, true},
		"no change, and a disturbed repeat":     {disturbed(1, 1), disturbed(1, 2), results.CannotJudge, true},
		"too few repeats":                       {side(t, m.repeats(3, 1)), side(t, m.repeats(3, 1)), results.CannotJudge, true},
		"two of five lose every port":           {losing(0, 0), losing(2, 64), results.Fail, false},
		"one of five loses one":                 {losing(0, 0), losing(1, 1), results.Fail, false},
		"both sides lose the same port":         {losing(5, 1), losing(5, 1), results.Pass, false},
		"both sides lose every port":            {losing(5, 64), losing(5, 64), results.CannotJudge, false},
		"neither side has all ports back":       {notAllBack(), notAllBack(), results.CannotJudge, false},
		"the same runs on both sides":           {side(t, same), side(t, same), results.CannotJudge, false},
	} {
		if got := compare.Compare(c.before, c.after, 0.1); got.Outcome() != c.want || got.NeedsRepeats() != c.needsRepeats {
			t.Errorf("%s: %s", name, got.Verdict())
		}
	}
}

func TestLabsOfDifferentTreesAreNotCompared(t *testing.T) {
	m := newMachine(t, 0.001)
	on := func(fabric *results.Fabric) func(*results.Result) {
		return func(r *results.Result) { r.SM, r.Fabric = new(results.SMUsage), fabric }
	}
	tree := &results.Fabric{Switches: 3, Levels: 2}
	for old, want := range map[*results.Fabric]results.Outcome{nil: results.CannotJudge, tree: results.Fail} {
		for _, c := range []*compare.Comparison{
			compare.Compare(side(t, each(m.repeats(5, 1), on(old))), side(t, each(m.repeats(5, 2), on(tree))), 0.1),
			compare.Compare(asLines(t, time.Millisecond, on(old)), asLines(t, 2*time.Millisecond, on(tree)), 0.1),
		} {
			if c.Outcome() != want || strings.Contains(c.Verdict(), "earlier ibstress") != (old == nil) {
				t.Errorf("against %s: %s", old.Shape(), c.Verdict())
			}
		}
	}
}
