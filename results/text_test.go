package results_test

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"ibstress/internal/human"
	rt "ibstress/internal/resulttest"
	"ibstress/results"
)

func written(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var text strings.Builder
	if err := write(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func canary(duration time.Duration, latencies ...time.Duration) results.Load {
	l := rt.Load("canary", duration, latencies...)
	l.Canary = true
	return l
}

func TestSummaryOfACleanRun(t *testing.T) {
	const want = `200 operations succeeded in 2.00 s: 100 MADs/s
  run        path on lab, 64 ports
  target     a real SM on a simulated fabric
  latency    p50 100 ms, p99 198 ms, max 200 ms
`
	if got := written(t, rt.Simple(t, 2*time.Second, rt.Ramp(200, ms)...).WriteText); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

// A storm after a restart of a lab's SM is the longest summary of one load that has gone well.
func TestAGoodRunTakesAboutADozenPlainLines(t *testing.T) {
	l := rt.Load("failover", time.Second, rt.Ramp(64, ms)...)
	l.Storm, l.Plan, l.Back = true, &results.Plan{}, rt.Back(64, rt.Ramp(64, 10*ms)...)
	l.Failover = &results.Failover{Cause: "restart", DownNS: 1e6, MasterNS: 1e8, OpenNS: 2e8, TakeoverNS: 1e8, RoutingNS: 1e8}
	l.Ops[0].Name = "join-main"
	l.Ops[0].Requests.Add(results.Requests{Sent: 31472, TimedOut: 31472, Retried: 31472})
	r := rt.Result(t, rt.Phase("load", l), results.Phase{Name: "verify", Loads: []results.Load{rt.Load("v", ms, ms)}})
	r.Fabric, r.SM = &results.Fabric{}, &results.SMUsage{SMSetup: &results.SMSetup{Stages: []results.Stage{
		{Name: results.StageRouting, DurationNS: 1e7}, {Name: results.StageQoS, DurationNS: 9e7, SMPs: 4000},
	}}}
	r.NamePorts(func(guid uint64) string { return map[uint64]string{64: "gpu-07 HCA-1"}[guid] })
	text := written(t, r.WriteText)
	if !strings.HasPrefix(text, "64 of 64 ports back from the SM's restart in at least 640 ms\n") || strings.Count(text, "\n") > 14 {
		t.Errorf("got\n%s", text)
	}
	for _, want := range []string{"gpu-07 HCA-1 (0x0000000000000040) after 640 ms", "SMPs: QoS 90.0 ms"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
	private := regexp.MustCompile(`join-main|find-gone|straggler|plan|unmeasured|not shown|first try|told`)
	if both := text + written(t, r.WriteVerbose); private.MatchString(both) {
		t.Errorf("%q in\n%s", private.FindString(both), both)
	}
}

func TestWhatTheSummarySays(t *testing.T) {
	for name, c := range map[string]struct {
		change     func(r *results.Result, l *results.Load)
		want, none string
	}{
		"simulated":         {func(r *results.Result, _ *results.Load) { r.Simulated = true }, "MADs/s (simulated)\n", ""},
		"partial":           {func(r *results.Result, _ *results.Load) { r.Partial = true }, "CANNOT JUDGE: 200|; partial", ""},
		"error":             {func(r *results.Result, _ *results.Load) { r.Errors = []string{"a leak"} }, "FAILED: 200|1 error\n  FAILED     a leak", ""},
		"warning":           {func(r *results.Result, _ *results.Load) { r.Warnings = []string{"said before"} }, "", "said before"},
		"calls":             {func(_ *results.Result, l *results.Load) { l.Unit, l.CPUShare = results.Calls, 1 }, "100 calls/s", "generator"},
		"busy":              {func(_ *results.Result, l *results.Load) { l.CPUShare = 0.97 }, "MADs/s, set by the generator\n|97%|try        more --workers", ""},
		"records":           {func(_ *results.Result, l *results.Load) { l.Ops[0].Records, l.Ops[0].Bytes = 4000, 5e6 }, "2,000 records/s, 2.50 MB/s", ""},
		"job start":         {func(_ *results.Result, l *results.Load) { l.AllToAll = 4032 }, "(4,032 paths) would take 40.3 s", ""},
		"--verbose, strays": {func(r *results.Result, _ *results.Load) { r.Phases[0].Strays.Late = 2 }, "2 late replies\n", ""},
		"--verbose, table":  {func(*results.Result, *results.Load) {}, "8 in flight, on 1 worker|198 ms     200 ms*    200 ms|too few samples", ""},
		"behind": {func(_ *results.Result, l *results.Load) { l.Plan = &results.Plan{QPS: 500, BehindNS: 2e9, Unsent: 800} },
			"800 operations never sent|500 a second asked for; fell at most 2.00 s behind|a lower --qps", ""},
		"back": {func(_ *results.Result, l *results.Load) { l.Back = rt.Back(100, rt.Ramp(99, ms)...) },
			"50% after 50.0 ms, 99% after 99.0 ms, 100% not by the end|0x0000000000000063 after 99.0 ms", ""},
		"re-registered": {func(_ *results.Result, l *results.Load) {
			l.Back, l.Ops[0].Name = rt.Back(64, rt.Ramp(64, ms)...), "leave"
		},
			"64 of 64 ports re-registered in 64.0 ms: 100 MADs/s\n", ""},
		"collapse": {func(_ *results.Result, l *results.Load) { l.LateAfterNS = 2e9 }, "MADs/s; the SA collapsed\n", "all done"},
		"limits": {func(r *results.Result, _ *results.Load) {
			r.Requirements = []results.Requirement{{Limit: "qps>1", Got: "100", Met: true}, {Scope: "a/b", Limit: "p99<1ms", Got: "198 ms"}}
		}, "1 of 2 limits missed|FAILED     missed p99<1ms in a/b: 198 ms|met        qps>1: 100", ""},
		"refusals": {func(r *results.Result, l *results.Load) {
			op := &l.Ops[0]
			op.Succeeded, op.Expected, op.Failed, op.Requests.Busy = 100, 60, 40, 7
			op.Statuses = append(op.Statuses, results.Status{Code: 0x100, Name: "no resources", Count: 40})
			r.SM = &results.SMUsage{SMLog: &results.SMLog{Complaints: []results.Complaint{{Code: "1B14", Count: 40, Example: "no P_Key"}}}}
		}, "40 operations failed|50.0 MADs/s|60 refused as expected, 40 failed|7 answered BUSY|40 answered: no resources|ERR 1B14, 40 times", ""},
		"failed ports": {func(r *results.Result, _ *results.Load) {
			r.Ports.Failed = []results.FailedPort{{GUID: "0xa", Cause: "refused"}}
			for i := range 9 {
				r.Ports.Failed = append(r.Ports.Failed, results.FailedPort{GUID: human.GUID(uint64(i)), Cause: "no reply"})
			}
			r.NamePorts(func(guid uint64) string { return map[uint64]string{0xa: "gpu-01"}[guid] })
		}, "10 ports failed|9 ports: no reply|and 4 more; --json has all|1 port: refused\n             gpu-01 (0xa)|  try  ", ""},
		"--verbose, set-up": {func(r *results.Result, _ *results.Load) {
			r.Phases = append(r.Phases, results.Phase{Name: "verify", DurationNS: 5e6, Loads: []results.Load{rt.Load("v", 5*ms, ms)}})
		}, "verify: 5.00 ms, 1 sent", "201"},
	} {
		t.Run(name, func(t *testing.T) {
			r := rt.Simple(t, 2*time.Second, rt.Ramp(200, ms)...)
			c.change(r, &r.Phases[0].Loads[0])
			text := written(t, r.WriteText)
			if strings.HasPrefix(name, "--verbose") {
				text = written(t, r.WriteVerbose)
			}
			for want := range strings.SplitSeq(c.want, "|") {
				if !strings.Contains(text, want) {
					t.Errorf("no %q in\n%s", want, text)
				}
			}
			if c.none != "" && strings.Contains(text, c.none) {
				t.Errorf("%q in\n%s", c.none, text)
			}
		})
	}
}

func TestOutputsOfARunThatNeverBegan(t *testing.T) {
	r := rt.Result(t)
	r.Errors = []string{"the SA is silent"}
	for _, write := range []func(io.Writer) error{r.WriteText, r.WriteHlog, r.WriteBench, r.WriteJSON} {
		if text := written(t, write); strings.Contains(text, "NaN") || strings.Contains(text, "null") || strings.Contains(text, "Benchmark") {
			t.Errorf("got\n%s", text)
		}
	}
}

func TestCanaryRecovery(t *testing.T) {
	steps := func(n int, latency time.Duration) []time.Duration { return slices.Repeat([]time.Duration{latency}, n) }
	for want, after := range map[string][]time.Duration{ // one for each 100 ms
		"back at its baseline as soon as the storm ended": steps(30, ms),
		"back at its baseline 500 ms after":               slices.Concat(steps(5, 80*ms), steps(25, ms)),
		"back at its baseline 800 ms after":               slices.Concat(steps(5, 80*ms), steps(2, ms), steps(1, 80*ms), steps(22, ms)),
		"back at its baseline 200 ms after":               slices.Concat(steps(2, 80*ms), steps(20, ms), steps(1, 80*ms), steps(7, ms)),
		"still not back at its baseline 3.00 s after":     steps(30, 80*ms),
		"still not back at its baseline 3.00 s":           nil,
	} {
		r := rt.Result(t, rt.Phase("before", canary(time.Second, steps(10, ms)...)),
			rt.Phase("storm", rt.Load("join", time.Second, ms), canary(time.Second, steps(10, 90*ms)...)),
			rt.Phase("after", canary(3*time.Second, after...)))
		text := written(t, r.WriteText)
		if !strings.Contains(strings.Join(strings.Fields(text), " "), "baseline p50 1.00 ms, p99 1.00 ms; in the storm p50 90.0 ms, p99 90.0 ms; "+want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func TestRoundsAreAddedUp(t *testing.T) {
	var phases []results.Phase
	for i, name := range []string{"load", "load-2", "load-3"} {
		p := rt.Phase(name, rt.Load("failover", time.Second, rt.Ramp(100, ms)...))
		p.Loads[0].Storm = true
		if p.Loads[0].Back = rt.Back(100, rt.Ramp(100, time.Duration(i+1)*ms)...); i > 0 {
			p.Repeats = "load"
		}
		phases = append(phases, p)
	}
	r := rt.Result(t, phases...)
	text := written(t, r.WriteVerbose)
	for _, want := range []string{"100% after 300 ms", "300 succeeded in 3.00 s, over 3 rounds: 100 MADs/s", "8 in flight, on 1 worker"} {
		if strings.Count(text, want) != 1 {
			t.Errorf("want %q once in\n%s", want, text)
		}
	}
	if lines := written(t, r.WriteBench) + written(t, r.WriteHlog); strings.Count(lines, "Benchmark") != 1 || strings.Contains(lines, "Tag=") {
		t.Errorf("the rounds pass for loads:\n%s", lines)
	}
	if found := r.Differences(rt.Result(t, phases[:2]...)); len(found) > 0 {
		t.Errorf("a round more is a difference: %q", found)
	}
}
