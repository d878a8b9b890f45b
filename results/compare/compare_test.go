package compare_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	rt "ibstress/internal/resulttest"
	"ibstress/results"
	"ibstress/results/compare"
)

// machine makes repeats whose rate, p50 and p99 each have noise of their own.
type machine struct {
	random *rand.Rand
	noise  float64
	base   *results.Result
}

func newMachine(t *testing.T, noise float64) machine {
	return machine{rand.New(rand.NewPCG(5, 6)), noise, rt.Simple(t, 100*time.Millisecond, time.Millisecond)}
}

func (m machine) repeats(n int, slowdown float64) []*results.Result {
	cost := func() float64 { return slowdown * math.Exp(m.noise*m.random.NormFloat64()) }
	runs := make([]*results.Result, n)
	for i := range runs {
		r := *m.base
		r.Start = r.Start.Add(time.Duration(m.random.Int64N(1e9)))
		r.RatePerS, r.LatencyNS.P50, r.LatencyNS.P99 = 10000/cost(), int64(1e6*cost()), int64(5e6*cost())
		runs[i] = &r
	}
	return runs
}

func side(t *testing.T, runs []*results.Result) *compare.Side {
	t.Helper()
	s := new(compare.Side)
	for i, r := range runs {
		if err := s.AddResult(fmt.Sprintf("run%d", i), r); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func alarms(t *testing.T, m machine, trials, repeats int, slowdown, maxRegress float64) int {
	n := 0
	for range trials {
		c := compare.Compare(side(t, m.repeats(repeats, 1)), side(t, m.repeats(repeats, slowdown)), maxRegress)
		if len(c.Obstacles) > 0 {
			t.Fatal(c.Verdict())
		}
		n += min(len(c.Regressions()), 1)
	}
	return n
}

// This is the worst case: independent figures, and noise far above what is allowed.
func TestAtMostOneFalseAlarmInTwenty(t *testing.T) {
	const trials = 1000
	for repeats, most := range map[int]int{4: trials / 20, 5: trials / 30, 6: trials / 30, 10: trials / 30} {
		if n := alarms(t, newMachine(t, 0.5), trials, repeats, 1, 0.1); n > most {
			t.Errorf("%d repeats: %d false alarms in %d", repeats, n, trials)
		}
	}
}

func TestCatchesThirtyPercentSlower(t *testing.T) {
	if n := alarms(t, newMachine(t, 0.08), 200, 5, 1.3, 0.1); n != 200 {
		t.Errorf("caught %d of 200", n)
	}
}

func TestOutcomes(t *testing.T) {
	m := newMachine(t, 0.002)
	for _, c := range []struct {
		slowdown, maxRegress float64
		want                 compare.Outcome
	}{{1.05, 0.1, compare.Worse}, {1.05, 0.02, compare.Regressed}, {0.5, 0.1, compare.Better}, {3, compare.NoGate, compare.Worse}} {
		rows := compare.Compare(side(t, m.repeats(5, 1)), side(t, m.repeats(5, c.slowdown)), c.maxRegress).Rows
		for i, want := range []compare.Outcome{c.want, c.want, c.want, compare.Same} {
			if rows[i].Outcome != want {
				t.Errorf("%+v: %s is %v", c, rows[i].Figure, rows[i].Outcome)
			}
		}
	}
}

func TestFailuresFromNoneRegress(t *testing.T) {
	m := newMachine(t, 0.01)
	after := m.repeats(5, 1)
	for _, r := range after {
		r.Ports.Failed = make([]results.FailedPort, 1)
	}
	if got := compare.Compare(side(t, m.repeats(5, 1)), side(t, after), 0.1).Verdict(); got != "Regression of more than 10%: failures in 5 of 5 new runs, and in no old one" {
		t.Error(got)
	}
}

func TestCannotJudge(t *testing.T) {
	m := newMachine(t, 0.01)
	for want, change := range map[string]func(r *results.Result){
		"different settings (window: 8 and 16)": func(r *results.Result) { r.Settings = map[string]string{"window": "16"} },
		"target: lab and model":                 func(r *results.Result) { r.Target = "model" },
		"ports: 64 and 128":                     func(r *results.Result) { r.Ports.Total = 128 },
		"run0 is partial":                       func(r *results.Result) { r.Partial = true },
		"had an error: a leak":                  func(r *results.Result) { r.Errors = []string{"a leak"} },
		"measured nothing":                      func(r *results.Result) { r.Phases = nil },
		"has lost its rate_per_s":               func(r *results.Result) { r.RatePerS = 0 },
		"merge the ranks first":                 func(r *results.Result) { r.Shard.Of = 2 },
		"run1 is a copy of run0":                func(r *results.Result) { r.RatePerS, r.Start = 1, rt.Start },
	} {
		after := m.repeats(5, 2)
		for _, r := range after {
			change(r)
		}
		if got := compare.Compare(side(t, m.repeats(5, 1)), side(t, after), 0.1).Verdict(); !strings.HasPrefix(got, "Cannot judge") || !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := compare.Compare(side(t, m.repeats(3, 1)), side(t, m.repeats(3, 2)), 0.1).Verdict(); !strings.Contains(got, "3 old and 3 new, and it takes 4") {
		t.Error(got)
	}
}

func TestAdaptedValuesAndTheSMsBuildMayDiffer(t *testing.T) {
	old, now := newMachine(t, 0.01), newMachine(t, 0.02)
	now.base.Phases[0].Loads[0].Window.Final = 3
	old.base.Settings["duration"], now.base.Settings["duration"] = "60s", "1m"
	now.base.Settings["opensm"] = "./new/opensm"
	if c := compare.Compare(side(t, old.repeats(5, 1)), side(t, now.repeats(5, 1)), 0.1); len(c.Obstacles) > 0 {
		t.Error(c.Verdict())
	}
}

func read(t *testing.T, path string) *compare.Side {
	t.Helper()
	s, err := compare.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestSidesOfEveryForm(t *testing.T) {
	m := newMachine(t, 0.01)
	folder := func(slowdown float64) string {
		dir := t.TempDir()
		for i, r := range m.repeats(5, slowdown) {
			rt.Save(t, filepath.Join(dir, fmt.Sprint(i, ".json")), r.WriteJSON)
			rt.Save(t, filepath.Join(dir, fmt.Sprint(i, ".txt")), r.WriteBench)
		}
		return dir
	}
	sweep := func(slowdowns ...float64) string {
		s := results.Study{Study: "sweep", Vary: "qps"}
		for i, slowdown := range slowdowns {
			for _, r := range m.repeats(5, slowdown) {
				s.Trials = append(s.Trials, results.Trial{Value: float64(i + 1), Result: *r})
			}
		}
		return rt.Save(t, filepath.Join(t.TempDir(), "sweep.json"), s.WriteJSON)
	}
	for _, c := range [][3]string{
		{folder(1), folder(2), "than 10%: rate -"},
		{sweep(1, 1), sweep(1, 2), "than 10%: qps=2 rate -"},
		{sweep(1, 1), sweep(1), "missing from the new side: qps=2"},
		{folder(1), filepath.Join(folder(1), "0.txt"), "one side has results and the other Go benchmark lines"},
	} {
		if got := compare.Compare(read(t, c[0]), read(t, c[1]), 0.1).Verdict(); !strings.Contains(got, c[2]) {
			t.Errorf("got %q, want %q", got, c[2])
		}
	}
	if _, err := compare.Read(t.TempDir()); err == nil || !strings.Contains(err.Error(), "holds neither") {
		t.Errorf("an empty folder: %v", err)
	}
}

// benchmarks saves six repeats of a line as Windows would. Its %d is the repeat.
func benchmarks(t *testing.T, head, line string) *compare.Side {
	text := "\ufeff" + head + "\r\n"
	for i := range 6 {
		text += fmt.Sprintf(line+"\r\n", i)
	}
	path := filepath.Join(t.TempDir(), "bench.txt")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return read(t, path)
}

func TestGoBenchmarks(t *testing.T) {
	before := benchmarks(t, "cpu: A", "BenchmarkX-2 9 10%d ns/op 500 MADs/s 0 allocs/op 7 things")
	for _, c := range [][3]string{
		{"cpu: A", "BenchmarkX-2 9 10%d ns/op 900 MADs/s 0 allocs/op 99 things", "Better: X-2 MADs/s +80.0%. No regression of more than 10%"},
		{"cpu: A  ", "BenchmarkX-2 9 15%d ns/op 500 MADs/s 0 allocs/op 7 things", ": X-2 sec/op +48.8%"},
		{"cpu: A", "BenchmarkX-2 9 10%d ns/op 400 MADs/s 1 allocs/op 7 things", ": X-2 MADs/s -20.0%, X-2 allocs/op from 0"},
		{"cpu: B", "BenchmarkX-2 9 10%d ns/op 500 MADs/s 0 allocs/op 7 things", "differ in cpu (A and B)"},
		{"cpu: A", "BenchmarkX-2 9 10%d ns/op 500 MADs/s 7 things", "missing from the new side: X-2 allocs/op"},
		{"cpu: A", "BenchmarkY-2 9 10%d ns/op", "no figure in common"},
		{"cpu: A", "BenchmarkX-2 9 10%d ns/op NaN MADs/s", "X-2 has NaN MADs/s"},
		{"cpu: A", "BenchmarkX-2 9 1,0%d ns/op", "cannot read"},
		{"partial: true", "BenchmarkX-2 9 10%d ns/op", "is partial"},
	} {
		if got := compare.Compare(before, benchmarks(t, c[0], c[1]), 0.1).Verdict(); !strings.Contains(got, c[2]) {
			t.Errorf("got %q, want %q", got, c[2])
		}
	}
}

func TestTables(t *testing.T) {
	before, after := benchmarks(t, "", "BenchmarkA|<b> 9 10%d ns/op"), benchmarks(t, "", "BenchmarkA|<b> 9 20%d ns/op")
	before.Name, after.Name = "*old*", "new"
	c := compare.Compare(before, after, 0.1)
	var text strings.Builder
	if err := c.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	if err := c.WriteMarkdown(&text); err != nil {
		t.Fatal(err)
	}
	const want = `old: *old*
new: new

       figure  old         new         change  p      n    outcome
A|<b>  sec/op  103 ns ±3%  203 ns ±2%  +97.6%  0.002  6+6  REGRESSION

Regression of more than 10%: A|<b> sec/op +97.6%
**Regression of more than 10%: A\|\<b\> sec/op +97.6%**

Old: \*old\*. New: new.

|  | figure | old | new | change | p | n | outcome |
|---|---|---|---|---|---|---|---|
| A\|\<b\> | sec/op | 103 ns ±3% | 203 ns ±2% | +97.6% | 0.002 | 6+6 | REGRESSION |
`
	if text.String() != want {
		t.Errorf("got\n%s", text.String())
	}
}

func TestNotesSidesThatDidNotRunInTurn(t *testing.T) {
	m := newMachine(t, 0.01)
	before, after := m.repeats(5, 1), m.repeats(5, 2)
	for i, want := range []int{1, 0} {
		for _, r := range after {
			r.Start = rt.Start.Add(time.Minute)
		}
		before[4].Start = rt.Start.Add(time.Duration(i) * time.Hour)
		if notes := compare.Compare(side(t, before), side(t, after), 0.1).Notes; len(notes) != want {
			t.Errorf("got %q, want %d notes", notes, want)
		}
	}
}

// This follows a sweep with --count 6, in noise far above what is allowed.
func TestLookingAgainAddsFewFalseAlarms(t *testing.T) {
	const sweeps = 400
	m, alarms := newMachine(t, 0.5), 0
	for range sweeps {
		var before, after []*results.Result
		for _, more := range []int{6, 6, 12, 6} {
			before = append(before, each(m.repeats(more, 1), ownQueue)...)
			after = append(after, each(m.repeats(more, 1), ownQueue)...)
			if c := compare.Compare(side(t, before), side(t, after), 0.1); !c.NeedsRepeats() || len(before) == 30 {
				alarms += len(c.Regressions())
				break
			}
		}
	}
	t.Log(alarms)
	if alarms > sweeps/20 {
		t.Errorf("%d false alarms in %d", alarms, sweeps)
	}
}
