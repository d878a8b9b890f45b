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

func TestTenantsPassUnedited(t *testing.T) {
	t.Parallel()
	labtest.Need(t)
	list := writeFile(t, "tenant.list", readText(t, "testdata/tenant.list"))
	for _, conf := range []string{"limited-default.conf", "tenant.conf", "tenant-limited.conf"} {
		partitions := writeFile(t, conf, readText(t, "testdata/"+conf))
		for _, load := range []string{"mcm-rereg", "path"} {
			args := []string{load, "--target=lab", "--ports=8", "--rounds=1", "-t5000", "--sm-option=partition_config_file=" + partitions}
			ibstress(t, nil, 0, args...)
			if strings.HasPrefix(conf, "tenant") {
				ibstress(t, nil, 0, append(args, "--pkey=0x42", "-F", list)...)
			}
		}
	}
}

func TestAFailoverNamesACreditLoop(t *testing.T) {
	t.Parallel()
	labtest.Need(t)
	ring := writeFile(t, "ring.topo", readText(t, "../../internal/lab/testdata/ring.topo"))
	r := ibstress(t, nil, 0, "failover", "--target=lab", "--topology", ring, "--json=-").result()
	if !strings.Contains(r.Verdict().Text, "credit loop") || len(r.Fabric.Checks.CreditLoop) != 6 {
		t.Errorf("%s, with %+v", r.Verdict().Text, r.Fabric.Checks)
	}
}
