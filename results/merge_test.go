package results_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	rt "ibstress/internal/resulttest"
	"ibstress/results"
)

// launch deals the latencies 1 ms to 900 ms to three ranks.
func launch(t *testing.T) []results.Part {
	var parts []results.Part
	for latencies := range slices.Chunk(rt.Ramp(900, ms), 300) {
		r := rt.Simple(t, time.Second, latencies...)
		r.Phases[0].Loads[0].Back = rt.Back(300, latencies...)
		r.Shard = results.Shard{Ranks: []int{len(parts)}, Of: 3, Launch: "job 7"}
		r.Settings["shard"] = fmt.Sprintf("%d/3", len(parts))
		parts = append(parts, results.Part{Name: fmt.Sprintf("r%d.json", len(parts)), Result: r})
	}
	return parts
}

func TestMergeIsExact(t *testing.T) {
	parts := launch(t)
	before := written(t, parts[0].WriteJSON)
	got, want := must(results.Merge(parts, false)), rt.Simple(t, time.Second, rt.Ramp(900, ms)...)
	load := got.Phases[0].Loads[0]
	if !reflect.DeepEqual(load.Ops, want.Phases[0].Loads[0].Ops) || got.Requests != want.Requests || got.RatePerS != 900 || got.LatencyNS != want.LatencyNS {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	if ns, _ := load.Back.Until(50); !near(ns, 450*ms) || got.Ports.Total != 192 || got.Partial || len(got.Warnings) > 0 {
		t.Errorf("half back after %d ns; %+v", ns, got)
	}
	if step := load.Timeline[9]; len(load.Timeline) != 10 || step.Succeeded != 90 || step.Latency.Count != 90 || step.Latency.Min != int64(271*ms) {
		t.Errorf("last of %d steps: %+v", len(load.Timeline), step)
	}
	if written(t, parts[0].WriteJSON) != before {
		t.Error("Merge changed its input")
	}
	if slices.Reverse(parts); !reflect.DeepEqual(must(results.Merge(parts, false)), got) {
		t.Error("the order of the parts matters")
	}
}

func TestMergeKeepsRanksOnTheWallClock(t *testing.T) {
	parts := launch(t)
	parts[1].Phases[0].Start = rt.Start.Add(2 * time.Second)
	got := must(results.Merge(parts, false))
	timeline := got.Phases[0].Loads[0].Timeline
	if got.RatePerS != 300 || timeline[0].Succeeded != 60 || timeline[15].Succeeded != 0 || timeline[20].Succeeded != 30 {
		t.Errorf("rate %v, timeline %+v", got.RatePerS, timeline)
	}
	if f, _ := got.Finding("ranks_apart"); f.Value != 2 || got.LimitedBy != results.ByRanks || !got.Verdict().Good {
		t.Errorf("findings: %q", got.Findings)
	}
}

func TestMergeChecksLimitsAnewAndNamesRanks(t *testing.T) {
	parts := launch(t)
	for _, part := range parts {
		part.Requirements = []results.Requirement{{Limit: "qps>800"}, {Scope: "path/path", Limit: "p50<200ms", Met: true}}
		part.Findings = []results.Finding{{Name: "mgid", Text: "the same"}}
	}
	parts[2].Findings = append(parts[2].Findings, results.Finding{Name: "leaked_mlids", Value: 2, Text: "2 leaked"})
	parts[1].Errors = []string{"stopped"}
	parts[1].Ports.Failed = []results.FailedPort{{GUID: "0x1", Cause: "refused"}}
	got := must(results.Merge(parts, false))
	if q := got.Requirements; len(q) != 2 || !q[0].Met || q[1].Met || q[1].Got != "450 ms" {
		t.Errorf("requirements: %+v", q)
	}
	if f := got.Diagnose().With(results.Note); len(f) != 2 || f[0].Text != "the same" || f[1].Text != "rank 2: 2 leaked" {
		t.Errorf("findings: %+v", f)
	}
	if !slices.Equal(got.Errors, []string{"rank 1: stopped"}) || len(got.Ports.Failed) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestMergeRefuses(t *testing.T) {
	for want, change := range map[string]func(last *results.Result){
		"rank 0 is repeated: it is in r0.json and in r2.json": func(r *results.Result) { r.Shard.Ranks = []int{0} },
		`different launches ("job 7" and "job 8")`:            func(r *results.Result) { r.Shard.Launch = "job 8" },
		"window: 8 and 16":         func(r *results.Result) { r.Settings["window"] = "16" },
		"(qps: not set and 5)":     func(r *results.Result) { r.Phases[0].Loads[0].Settings = map[string]string{"qps": "5"} },
		"target: lab and model":    func(r *results.Result) { r.Target = "model" },
		"number of ranks: 3 and 4": func(r *results.Result) { r.Shard.Of = 4 },
		"r2.json is a whole run":   func(r *results.Result) { r.Shard = results.Shard{Ranks: []int{0}, Of: 1} },
		"r2.json is damaged":       func(r *results.Result) { r.Shard.Ranks = []int{3} },
		"24.0 h apart":             func(r *results.Result) { r.Phases[0].Start = rt.Start.Add(24 * time.Hour) },
	} {
		parts := launch(t)
		change(parts[2].Result)
		if _, err := results.Merge(parts, true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnOlderRankMergesWithOneOnIbsimsLink(t *testing.T) {
	for link, merges := range map[string]bool{"ibsim": true, "direct": false} {
		parts := launch(t)
		parts[1].Settings["lab-link"], parts[1].Settings["grh"] = link, "false"
		if _, err := results.Merge(parts, false); (err == nil) != merges {
			t.Errorf("%s: %v", link, err)
		}
	}
}

func TestMergeNamesMissingRanks(t *testing.T) {
	parts := slices.Delete(launch(t), 1, 2)
	if _, err := results.Merge(parts, false); !errors.Is(err, results.ErrMissingRanks) || err.Error() != "missing rank 1 of 3" {
		t.Errorf("got %v", err)
	}
	if got := must(results.Merge(parts, true)); !got.Partial || got.Requests.Sent != 600 || got.Shard.String() != "ranks 0, 2 of 3" {
		t.Errorf("got %+v", got)
	}
}

func TestMergeRefusesRanksOfDifferentLists(t *testing.T) {
	for lists, ok := range map[[3]string]bool{{"a", "a", "a"}: true, {"", "", ""}: true, {"", "a", "a"}: true, {"a", "a", "b"}: false, {"", "a", "b"}: false} {
		parts := launch(t)
		for i, list := range lists {
			parts[i].Ports.List = list
		}
		sum, err := results.Merge(parts, false)
		if ok && (err != nil || sum.Ports.List != lists[2]) || !ok && (err == nil || !strings.Contains(err.Error(), "different lists of GUIDs")) {
			t.Errorf("lists %q: %v", lists, err)
		}
	}
}

func TestAStormOfRanksIsTimedFromTheFirstOnesStart(t *testing.T) {
	for late, want := range map[time.Duration]results.Outcome{500 * ms: results.Pass, 2 * time.Second: results.CannotJudge} {
		parts := launch(t)
		for _, part := range parts {
			part.Phases[0].Loads[0].Storm = true
		}
		parts[1].Phases[0].Start = rt.Start.Add(late) // its last port is back after 600 ms
		inSteps := results.Part{Result: must(results.Merge(parts[:2], true))}
		for _, got := range []*results.Result{must(results.Merge(parts, false)), must(results.Merge([]results.Part{inSteps, parts[2]}, false))} {
			ns, _ := got.AllBack()
			_, apart := got.Finding("no_storm")
			if !near(ns, late+600*ms) || got.Back().Stragglers[0].TimeNS != ns || got.Outcome != want || apart != (want != results.Pass) {
				t.Errorf("%v apart: all back after %d ns, %+v", late, ns, got.Verdict())
			}
		}
	}
}

func TestPartitionsAreMergedAndShown(t *testing.T) {
	parts := launch(t)
	for _, part := range parts {
		part.Phases[0].Loads[0].Storm = true
		part.Partitions = []results.Partition{{PKey: "0x7fff", Ports: 2, Back: rt.Back(2, ms, 10*ms)}}
	}
	parts[1].Phases[0].Start = rt.Start.Add(500 * ms)
	parts[2].Partitions = append(parts[2].Partitions, results.Partition{PKey: "0x0010", Ports: 4, Back: rt.Back(4, ms)})
	text := written(t, must(results.Merge(parts, false)).WriteText)
	const want = "partitions 0x0010: only 25% of 4 ports back\n             0x7fff: all 6 ports back in 510 ms\n"
	if !strings.Contains(text, want) {
		t.Errorf("got\n%s", text)
	}
}
