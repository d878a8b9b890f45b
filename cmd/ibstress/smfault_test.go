package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ibstress/internal/lab/labtest"
	"ibstress/internal/need"
	"ibstress/results"
)

// faultyOpenSM returns a function that makes an OpenSM with a fault of testdata/faulty.c.
func faultyOpenSM(t *testing.T, sanitized bool) func(fault string) string {
	labtest.Need(t)
	gcc, opensm, dir := need.Program(t, "gcc"), need.Program(t, "opensm"), t.TempDir()
	preload := filepath.Join(dir, "faulty.so")
	args := []string{"-Wall", "-Wextra", "-Werror", "-g", "-shared", "-fPIC", "-o", preload, "testdata/faulty.c"}
	if sanitized {
		runtime, err := exec.Command(gcc, "-print-file-name=libasan.so").Output()
		if err != nil || !filepath.IsAbs(string(runtime)) {
			need.Skip(t, "gcc has no libasan")
		}
		args = append(args, "-fsanitize=address,undefined")
		preload = strings.TrimSpace(string(runtime)) + ":" + preload
	}
	if out, err := exec.Command(gcc, args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return func(fault string) string {
		path := filepath.Join(dir, fault)
		script := fmt.Sprintf("#!/bin/sh\nFAULT=%s LD_PRELOAD=%s:$LD_PRELOAD exec %s \"$@\"\n", fault, preload, opensm)
		if err := os.WriteFile(path, []byte(script), 0o700); err != nil {
			t.Fatal(err)
		}
		return "--opensm=" + path
	}
}

func pathsOnLab(t *testing.T, code int, flags ...string) *process {
	t.Helper()
	return ibstress(t, nil, code, append([]string{"path", "--target=lab", "--ports=16", "--timeout=5000", "--json=-"}, flags...)...)
}

// wantFault checks that the planted fault is the only one that counts, in the JSON and in the summary.
func wantFault(t *testing.T, p *process, kind results.FaultKind, words ...string) {
	t.Helper()
	p.says(append(words, "FAILED", "planted_fault")...)
	faults := slices.DeleteFunc(p.result().SM.Faults, func(f results.SMFault) bool { return f.Harmless })
	if len(faults) != 1 || faults[0].Kind != kind || !strings.Contains(faults[0].String(), "planted_fault") {
		t.Errorf("want one %s: %v", kind, faults)
	}
}

func TestASanitizersReportFailsTheRun(t *testing.T) {
	with := faultyOpenSM(t, true)
	pathsOnLab(t, 0, with("none"))
	wantFault(t, pathsOnLab(t, 1, with("leak")), results.Leak, "objects were never freed")
	wantFault(t, pathsOnLab(t, 1, with("overflow")), results.UndefinedBehavior, "signed integer overflow")
	wantFault(t, pathsOnLab(t, 3, with("freed")), results.MemoryError, "heap-use-after-free", "freed by:", "Get PathRecord (DGID")
}

func TestACrashShowsItsStackAndTheLastRequests(t *testing.T) {
	wantFault(t, pathsOnLab(t, 3, faultyOpenSM(t, false)("crash")), results.Crash, "last sent", "Get PathRecord (DGID")
}

func TestGrowingMemoryFailsTheRun(t *testing.T) {
	with := faultyOpenSM(t, false)
	steady := []string{"--duration=2s", "--window=32", "--require=leak<100B"}
	p := pathsOnLab(t, 4, append(steady, with("growth"), "--require=rss<2MB")...).says("the SM's memory grew by", "leak<100B", "rss<2MB")
	if g := p.result().SM.Growth; len(g) != 1 || !g[0].Steady || g[0].PerRequest < 100 || g[0].PerRequest > 700 {
		t.Errorf("blocks of 256 bytes gave %+v", g)
	}
	pathsOnLab(t, 0, append(steady, with("none"), "--require=rss<1GB", "--require=sm-errors<1")...)
}

func TestLimitsOnTheSMNeedALab(t *testing.T) {
	ibstress(t, nil, 2, "path", "--target=model", "--require=rss<1GB").says("needs a lab")
	ibstress(t, nil, 2, "path", "--target=lab", "--require=leak<16").says("needs a size with a unit")
}

func TestRefusalsAreForLabsAndShowACrash(t *testing.T) {
	ibstress(t, nil, 2, "osmtest", "-fr", "--target=umad", "-Cno-such-device", "--force").says("for labs only")
	ibstress(t, nil, 2, "conformance", "--target=umad", "-Cno-such-device", "--force").says("for labs only")
	crashing := faultyOpenSM(t, false)("refusal")
	ibstress(t, nil, 3, "osmtest", "-fr", "--target=lab", "--ports=4", crashing).
		says("FAIL  sm", "planted_fault", "the last requests sent:", "Get PathRecord (DGID")
}
