package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	rt "ibstress/internal/resulttest"
	"ibstress/results"
)

// savedRun runs the main job on the model, and saves its result in a file.
func savedRun(t *testing.T, file string, flags ...string) *results.Result {
	t.Helper()
	ibstress(t, nil, 0, append([]string{"mcm-rereg", "--target", "model", "--ports", "300", "-t", "5000", "--json", file}, flags...)...)
	saved, err := results.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return saved.Result
}

func TestReportCommand(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "run.json")
	savedRun(t, file)
	p := ibstress(t, nil, 0, "report", file).says("wrote report.html")
	if page, err := os.ReadFile(filepath.Join(p.Dir, "report.html")); err != nil || !strings.Contains(string(page), "Ports rejoined over time") {
		t.Errorf("%v\n%.500s", err, page)
	}
	ibstress(t, nil, 0, "report", file, file, "-o", "-").says("<!DOCTYPE html>", "2 results", "simulated")

	ibstress(t, nil, 2, "report").says("name the results")
	ibstress(t, nil, 2, "report", "none.json").says("none.json", "no such file")
	ibstress(t, nil, 2, "report", writeFile(t, "cut.json", `{"format_version": 1,`)).says("cut.json: not a whole result")
	ibstress(t, nil, 2, "report", file, "-o", "no/folder.html").says("cannot write no/folder.html")
	ibstress(t, nil, 2, "report", file, "-o", file).says("named twice")
	ibstress(t, nil, 2, "report", "-o", file, "other.json").says("is not a report")
	if _, err := results.ReadFile(file); err != nil {
		t.Errorf("the input is lost: %v", err)
	}
}

func TestMergeCommand(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var files []string
	var sent int64
	for rank := range 3 {
		files = append(files, filepath.Join(dir, fmt.Sprint(rank, ".json")))
		sent += savedRun(t, files[rank], "--shard", fmt.Sprint(rank, "/3"), "--require", "failures<1").Requests.Sent
	}
	p := ibstress(t, nil, 0, "merge", files[2], files[0], files[1], "--json", "-").says("all 3 ranks", "300 of 300 ports re-registered", "failures<1: 0 of 600 operations")
	if r := p.result(); r.Requests.Sent != sent || r.Partial || r.Back().Time.Count != 300 {
		t.Errorf("want %d sent, got %+v", sent, r.Requests)
	}
	ibstress(t, nil, 2, "merge", files[0], files[2], "--partial").says("partial", "ranks 0, 2 of 3")

	out := filepath.Join(dir, "all.json")
	ibstress(t, nil, 2, "merge", files[0], files[2], "--json", out).says("missing rank 1 of 3")
	ibstress(t, nil, 2, "merge", files[0], files[1], files[2], files[1], "--json", out).says("rank 1 is repeated")
	ibstress(t, nil, 2, "merge", files[0], files[1], files[2], "--json", files[0]).says("named twice")
	ibstress(t, nil, 2, "merge", "--partial", "--json", files[0], files[1], files[2]).says("holds the result of rank 0")
	savedRun(t, files[1], "--shard", "1/3", "--window", "4")
	ibstress(t, nil, 2, "merge", files[0], files[1], files[2], "--json", out).says("window: not set and 4")
	if _, err := os.Stat(out); err == nil {
		t.Error("a refused merge wrote its output")
	}
}

func TestCompareCommand(t *testing.T) {
	t.Parallel()
	repeats := func(n int, latency time.Duration) string {
		dir := t.TempDir()
		for i := range n {
			step := latency + time.Duration(i)*time.Microsecond
			rt.Save(t, filepath.Join(dir, fmt.Sprint(i, ".json")), rt.Simple(t, 100*step, rt.Ramp(100, step)...).WriteJSON)
		}
		return dir
	}
	fast, slow := repeats(5, time.Millisecond), repeats(5, 1300*time.Microsecond)
	ibstress(t, nil, 4, "compare", fast, slow, "--max-regress", "10%").says("Regression of more than 10%: rate -23.0%")
	ibstress(t, nil, 4, "compare", "--markdown", "--max-regress=10%", fast, slow).says("| p99 |")
	ibstress(t, nil, 0, "compare", fast, slow, "--max-regress", "40%").says("Worse, within the limit: rate -23.0%", "No regression")
	ibstress(t, nil, 0, "compare", slow, fast, "--max-regress", "10%").says("better")
	ibstress(t, nil, 2, "compare", fast, fast, "--max-regress", "10%").says("is both sides")
	ibstress(t, nil, 0, "compare", fast, slow).says("Significantly worse: rate -23.0%")

	page := ibstress(t, nil, 0, "report", fast, slow, "--max-regress", "10%", "-o", "-").says("verdict bad", "Rate, by side", "Latency by percentile").stdout.String()
	if _, first, _ := strings.Cut(page, "<h2>"); !strings.Contains(first[:100], "Regression of more than 10%: rate -23.0%") {
		t.Errorf("the verdict is not first: %.200s", first)
	}
	ibstress(t, nil, 0, "report", fast+"/0.json", slow, "-o", "-").says("verdict unsure", "Cannot judge: too few samples")
	ibstress(t, nil, 2, "report", fast).says("two sides")

	ibstress(t, nil, 2, "compare", "/dev/zero", fast).says("/dev/zero")
	ibstress(t, nil, 2, "compare", fast+"/0.json", slow+"/0.json", "--max-regress", "10%").says("too few samples")
	ibstress(t, nil, 2, "compare", fast, slow, "--max-regress", "10").says("such as 10%")
	ibstress(t, nil, 2, "compare", fast).says("two sides")
	ibstress(t, nil, 2, "compare", fast, writeFile(t, "empty.txt", "PASS\n")).says("holds neither")
}
