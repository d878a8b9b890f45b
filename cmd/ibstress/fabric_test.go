package main

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"ibstress/internal/lab/labtest"
	"ibstress/results"
)

func TestATakeoverNamesItsLongestStage(t *testing.T) {
	t.Parallel()
	labtest.Need(t)
	p := ibstress(t, nil, 0, "failover", "--target=lab", "--ports=96", "--radix=32", "--cause=restart", "--sm-option=qos=TRUE",
		"--smp-latency=200us", "--json=-").says("QoS")
	r := p.result()
	var smps int64
	for _, stage := range r.SM.Stages {
		smps += stage.SMPs
	}
	longest := slices.DeleteFunc(r.SM.StageTotals(), func(s results.Stage) bool { return s.Name == results.StageDetect })[0]
	if longest.Name != results.StageQoS || r.SM.Options["qos"] != "TRUE" || smps > r.Fabric.SMPs || smps < r.Fabric.SMPs*9/10 {
		t.Errorf("%d SMPs of %d in the stages %+v, with the options %v", smps, r.Fabric.SMPs, r.SM.Stages, r.SM.Options)
	}
	if r.Fabric.Switches != 6+4 || r.Fabric.Levels != 2 {
		t.Errorf("%+v", r.Fabric)
	}
}

func TestARefusalShowsOpenSMsComplaint(t *testing.T) {
	t.Parallel()
	labtest.Need(t)
	ibstress(t, nil, 3, "mcm-rereg", "--target=lab", "--ports=8", "--sm-option=allow_both_pkeys=TRUE").says("OpenSM logged ERR 1B14")
}

func TestALabsCommandEndsWithIt(t *testing.T) {
	t.Parallel()
	labtest.Need(t)
	p := prepare(t, nil, "lab", "--ports=2", "--", "sh", "-c", `sleep 1000 & echo "$$ $! started" >&2; wait`)
	startUntil(p, "started")
	lines := strings.Split(strings.TrimSpace(p.stderr.String()), "\n")
	mustDo(t, p.Process.Signal(syscall.SIGKILL))
	for _, word := range strings.Fields(lines[len(lines)-1])[:2] {
		pid, err := strconv.Atoi(word)
		mustDo(t, err)
		for end := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			if line, _ := os.ReadFile("/proc/" + word + "/cmdline"); len(line) == 0 {
				break
			} else if time.Now().After(end) {
				_ = syscall.Kill(pid, syscall.SIGKILL)
				t.Fatalf("%q outlives its lab", line)
			}
		}
	}
	_ = p.Wait()
}
