package results_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	rt "ibstress/internal/resulttest"
	"ibstress/results"
)

func repeated(n int, d time.Duration) []time.Duration { return slices.Repeat([]time.Duration{d}, n) }

// heldRank is one of two ranks, with 8 requests in flight for a second and all but the first taking 16 ms.
func heldRank(t *testing.T, rank int, first time.Duration) results.Part {
	const latency = 16 * ms
	n := int(8 * time.Second / latency)
	l := rt.Load("path", time.Second, append([]time.Duration{first}, repeated(n-1, latency)...)...)
	l.Held = results.Held{By: results.ByWindow, InFlight: 8, RoundTrips: float64(n / 8), FastestNS: int64(first)}
	l.LongestSilenceNS = int64(latency) + int64(rank)
	r := rt.Result(t, rt.Phase("path", l))
	r.Shard = results.Shard{Ranks: []int{rank}, Of: 2}
	return results.Part{Result: r}
}

func TestFindingsHoldForTheMergedRanks(t *testing.T) {
	late := heldRank(t, 1, 16*ms)
	if late.LimitedBy != results.ByWindow {
		t.Fatalf("alone, the rank is limited by %q", late.LimitedBy)
	}
	sum := must(results.Merge([]results.Part{heldRank(t, 0, 16*ms), late}, false))
	if f := sum.Findings; len(f) != 1 || f[0].Name != "window_limit" || f[0].Value != 16 || sum.LongestSilenceNS != int64(16*ms)+1 {
		t.Errorf("the findings are %+v, and the silence %d", f, sum.LongestSilenceNS)
	}
	// The rank that began first saw the SA without a queue, so the other's 16 ms were a wait.
	if sum := must(results.Merge([]results.Part{heldRank(t, 0, ms), late}, false)); len(sum.Findings) != 0 || sum.LimitedBy != "" || sum.UnloadedLatencyNS != int64(ms) {
		t.Errorf("a saturated SA has the findings %+v", sum.Findings)
	}
}

func TestTheRemedyForALinkIsNotOneThatSharesItsLimit(t *testing.T) {
	for want, change := range map[string]func(*results.Result){
		"more workers or ranks": func(*results.Result) {},
		"the lab's direct link": func(r *results.Result) { r.Settings["lab-link"] = "ibsim" },
		"a higher cap":          func(r *results.Result) { r.Findings = []results.Finding{{Name: "sa_cap", Value: 16}} },
	} {
		r := heldRank(t, 0, 16*ms).Result
		r.Phases[0].Loads[0].Held.By = results.ByLink
		change(r)
		err := r.Summarize()
		if f, _ := r.Finding(results.FindingWindowLimit); err != nil || !strings.Contains(f.Advice, want) {
			t.Errorf("no %q in %q: %v", want, f.Text, err)
		}
	}
}

func TestOlderResultsAreShownAsBefore(t *testing.T) {
	for kind, want := range map[string]string{"hbl": "calls/s", "verbs": "calls/s", "failover": "ports back in", "path": "200 MADs/s"} {
		l := rt.Load(kind, time.Second, rt.Ramp(200, ms)...)
		l.Back, l.Window.Adaptive = rt.Back(1, ms), true
		old := rt.Result(t, rt.Phase("load", l))
		old.OwnQueue, old.UnloadedLatencyNS = false, 0
		r := must(results.Read(bytes.NewReader([]byte(written(t, old.WriteJSON))))).Result
		if text := written(t, r.WriteText); !strings.Contains(text, want) || r.OwnQueue != !strings.Contains(want, "calls") {
			t.Errorf("%s: own queue %t, and no %q in\n%s", kind, r.OwnQueue, want, text)
		}
	}
}

func TestACanaryThatWasNotWatchingSaysSo(t *testing.T) {
	r := rt.Result(t, rt.Phase("before", canary(time.Second, repeated(10, ms)...)),
		rt.Phase("storm", rt.Load("join", time.Second, ms), canary(time.Second, repeated(10, 90*ms)...)),
		rt.Phase("after", canary(time.Second, repeated(10, ms)...)))
	r.Phases[2].Start = r.Phases[2].Start.Add(5 * time.Second)
	if c := must(r.Canaries())[0]; c.RecoveryNS != int64(5*time.Second) || !strings.Contains(c.String(), "5.00 s after the storm at the latest") {
		t.Errorf("it says %q", c)
	}
}

func TestPausesThatShrinkTheWindowAreNamed(t *testing.T) {
	for _, c := range []struct {
		smallest       int
		timedOut, late int64
		named          bool
	}{{1, 40, 40, true}, {1, 40, 0, false}, {1, 2, 2, false}, {8, 40, 40, false}} {
		r := rt.Simple(t, time.Second, rt.Ramp(100, ms)...)
		l := &r.Phases[0].Loads[0]
		l.Window, r.Phases[0].Strays.Late = results.Window{Adaptive: true, Min: c.smallest, Max: 32}, c.late
		l.Ops[0].Requests.Add(results.Requests{Sent: c.timedOut, TimedOut: c.timedOut})
		if f, found := r.Diagnose().Finding("short_timeout"); found != c.named {
			t.Errorf("%+v: %q", c, f)
		}
	}
}

func TestASettingHasOneSpelling(t *testing.T) {
	for _, c := range [][3]string{
		{"timeout", "500", "500ms"}, {"qkey", "0x0042", "66"}, {"duration", "60s", "1m"}, {"loss", "5%", "0.05"},
		{"qps", "2e3", "2000"}, {"warmup", "0s", ""}, {"private", "false", ""}, {"ops", "all", "cq,qp"},
	} {
		with := func(value string) *results.Result {
			l := rt.Load("verbs", time.Second, ms)
			l.Settings = map[string]string{c[0]: value}
			return must(results.Read(strings.NewReader(written(t, rt.Result(t, rt.Phase("load", l)).WriteJSON)))).Result
		}
		if found := with(c[1]).Differences(with(c[2])); len(found) > 0 || len(with(c[1]).Differences(with("7"))) != 1 {
			t.Errorf("%q: %q", c, found)
		}
	}
}
