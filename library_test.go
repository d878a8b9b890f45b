package ibstress_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"ibstress"
	"ibstress/ibstresstest"
	"ibstress/internal/lab/labtest"
	"ibstress/results"
	"ibstress/results/compare"
)

// block returns the manual's block n of a language, from 0.
func block(t *testing.T, language string, n int) string {
	t.Helper()
	page, err := os.ReadFile("docs/library.md")
	matches := regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(page, -1)
	if err != nil || len(matches) <= n {
		t.Fatalf("docs/library.md has no block %d of %s: %v", n, language, err)
	}
	return string(matches[n][1])
}

func TestTheManualsBenchmarkRunsInAnotherModule(t *testing.T) {
	labtest.Need(t)
	source := block(t, "go", 0)
	if n := strings.Count(source, "\n"); n > 25 {
		t.Errorf("it has %d lines", n)
	}
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	sums, err := os.ReadFile("go.sum") // so that nothing need be looked up
	for name, text := range map[string]string{"sm_test.go": source, "go.sum": string(sums), "go.mod": strings.Replace(block(t, "go.mod", 0), "../ibstress", strconv.Quote(here), 1)} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "go", "test", "-mod=mod", "-vet=off", "-bench=.", "-benchtime=1x", "-count=4")
	cmd.Dir = dir
	text, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	var side compare.Side
	if err := side.AddBenchmarks("the benchmark", bytes.NewReader(text)); err != nil {
		t.Fatal(err)
	}
	rows := compare.Compare(&side, &side, compare.NoGate).Rows
	for _, figure := range []string{"ops/s", "back-sec"} {
		if !slices.ContainsFunc(rows, func(r compare.Row) bool { return r.Figure == figure && len(r.Old.Values) == 4 && r.Old.Median > 0 }) {
			t.Errorf("compare finds no four repeats of %s in\n%s", figure, text)
		}
	}
}

func TestALoadOfOnesOwnRunsOnALabAndInAProfile(t *testing.T) {
	labtest.Need(t)
	lab, dir := ibstresstest.Open(t, "--target=lab", "--ports=16"), t.TempDir()
	profile, saved := filepath.Join(dir, "own.toml"), filepath.Join(dir, "own.json")
	if err := os.WriteFile(profile, []byte("ports = 999\n[[phase]]\n[[phase.load]]\nkind = 'peer-node'\nrounds = 5\ntimeout = 5000\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	ibstresstest.Run(t, lab, profile, "--json", saved)
	file, err := results.ReadFile(saved)
	if err != nil {
		t.Fatal(err)
	}
	if totals, _ := file.Result.Totals(); totals.Succeeded != 80 || file.Result.Target != "lab" || file.Result.Settings["ports"] != "16" {
		t.Errorf("%d succeeded, with %v", totals.Succeeded, file.Result.Settings)
	}
}

// The kinds are the process's, so a test that runs twice must not register twice.
var errRegister = errors.Join(
	ibstress.Register("never-fits", ibstress.Op{Name: "get", Method: ibstress.Get, Attribute: 1, Check: func([]byte, ibstress.Port, ibstress.Port) bool { return false }}),
	ibstress.Register("deletes", ibstress.Op{Name: "delete", Method: ibstress.Delete, Attribute: 0x31}),
)

func TestALoadOfOnesOwnIsJudgedAndGuarded(t *testing.T) {
	if errRegister != nil {
		t.Fatal(errRegister)
	}
	r, err := ibstress.Run(t.Context(), "never-fits", "--target=model", "--ports=4")
	if err != nil || len(r.Ports.Failed) != 4 || r.RatePerS != 0 || ibstress.ExitCode(r, err) != 1 {
		t.Errorf("wrong replies gave %+v, %v", r, err)
	}
	if _, err := ibstress.NewPlan("deletes", "--target=umad"); err == nil || !strings.Contains(err.Error(), "--force") {
		t.Errorf("on a real port: %v", err)
	}
	get := ibstress.Op{Name: "get", Method: ibstress.Get, Attribute: 1}
	for name, ops := range map[string][]ibstress.Op{"path": {get}, "soak": {get}, "a b": {get}, "none": nil, "twice": {get, get}, "blank": {{Name: "x"}}} {
		if ibstress.Register(name, ops...) == nil {
			t.Errorf("%s was registered", name)
		}
	}
}

func TestErrorsAreValues(t *testing.T) {
	model := ibstresstest.Open(t, "--target=model")
	for want, words := range map[string][]string{
		"no such flag":         {"path", "--nosuch"},
		"is no file":           {"nosuch"},
		"runs nothing":         {"path", "--help"},
		"--ports describes":    {"path", "--ports=8"},
		"--model-rate describ": {"path", "--model-rate=8"},
	} {
		if r, err := model.Run(t.Context(), words[0], words[1:]...); r != nil || ibstress.ExitCode(r, err) != 2 || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", words, err)
		}
	}
	if err := model.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := model.Run(t.Context(), "path"); err == nil {
		t.Error("a closed target ran")
	}
}

func TestADeadlineIsNoFaultOfTheSM(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	r, err := ibstress.Run(ctx, "mcm-rereg", "--target=model", "--private", "--duration=1h")
	if !errors.Is(err, context.DeadlineExceeded) || ibstress.ExitCode(r, err) != 130 || r != nil && (!r.Partial || len(r.Errors) > 0) {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestRunsOnOneTargetTakeTurns(t *testing.T) {
	model := ibstresstest.Open(t, "--target=model")
	var runs [2]*results.Result
	var wg sync.WaitGroup
	for i := range runs {
		wg.Go(func() { runs[i], _ = model.Run(t.Context(), "mcm-rereg", "--duration=50ms") })
	}
	wg.Wait()
	if runs[0] == nil || runs[1] == nil || runs[0].Start.Sub(runs[1].Start).Abs() < 50*time.Millisecond {
		t.Errorf("they overlap: %+v", runs)
	}
}

// The context of a run that waits for its turn counts too, or this would take an hour.
func TestARunThatWaitsForItsTurnCanBeCancelled(t *testing.T) {
	model := ibstresstest.Open(t, "--target=model")
	log := filepath.Join(t.TempDir(), "first.hlog")
	first, endFirst := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer endFirst()
	wg.Go(func() { _, _ = model.Run(first, "path", "--duration=1h", "--qps=10", "--hlog", log) })
	for files := []os.DirEntry(nil); len(files) == 0; time.Sleep(time.Millisecond) {
		files, _ = os.ReadDir(filepath.Dir(log))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if r, err := model.Run(ctx, "path"); !errors.Is(err, context.DeadlineExceeded) || ibstress.ExitCode(r, err) != 130 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestARunOnASharedLabTakesNothingOverFromTheOneBefore(t *testing.T) {
	labtest.Need(t)
	lab := ibstresstest.Open(t, "--target=lab", "--ports=4", "--opensm-arg=--reassign_lids")
	if _, err := lab.Run(t.Context(), "path", "--opensm-arg=--honor_guid2lid"); err == nil || !strings.Contains(err.Error(), "--opensm-arg describes") {
		t.Errorf("another argument for a running OpenSM: %v", err)
	}
	ibstresstest.Run(t, lab, "failover", "--cause=handover")
	ibstresstest.Run(t, lab, "path", "--rounds=1", "-t5000", "-G", "--opensm-arg=--reassign_lids")
	end := time.Now()
	second := ibstresstest.Run(t, lab, "path", "--rounds=1", "-t5000")
	if _, grh := second.Finding("grh"); grh {
		t.Error("-G has outlasted its run")
	}
	if wait := second.Start.Sub(end); wait < 100*time.Millisecond {
		t.Errorf("%v is too short to have seen an idle SM", wait)
	}
}
