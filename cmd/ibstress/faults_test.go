package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ibstress/internal/human"
	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/mad"
	"ibstress/results"
)

// sideBySide runs subtests that mostly wait, all at once.
func sideBySide(t *testing.T, tests map[string]func(*testing.T)) {
	var wg sync.WaitGroup
	for name, test := range tests {
		wg.Go(func() { t.Run(name, test) })
	}
	wg.Wait()
}

func mustDo(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func freezeFor(t *testing.T, l *lab.Lab, d time.Duration) {
	t.Helper()
	mustDo(t, l.FreezeSM())
	time.Sleep(d)
	mustDo(t, l.ThawSM())
}

// failedPorts fails the test unless exactly these ports are named, for a cause that has the given words.
func failedPorts(t *testing.T, r *results.Result, cause string, guids ...string) {
	t.Helper()
	var named []string
	for _, port := range r.Ports.Failed {
		if named = append(named, port.GUID); !strings.Contains(port.Cause, cause) {
			t.Errorf("%s failed for %q, and not for %q", port.GUID, port.Cause, cause)
		}
	}
	if slices.Sort(named); !slices.Equal(named, guids) {
		t.Errorf("the failed ports are %v, want %v", named, guids)
	}
}

func TestEveryPortGetsThroughARoughModel(t *testing.T) {
	r := ibstress(t, nil, 0, "mcm-rereg", "--target=model", "--ports=2000", "--workers=2", "-t5", "--retries=20", "--json=-",
		"--model-loss=5%", "--model-repeat=5%", "--model-late=5%", "--model-busy=2%", "--model-garbage=10%").result()
	var strays results.Strays
	for _, phase := range r.Phases {
		strays.Add(phase.Strays)
	}
	if q := r.Requests; q.TimedOut == 0 || q.Busy == 0 || min(strays.Late, strays.Repeated, strays.Foreign, strays.Malformed) == 0 {
		t.Errorf("some fault was not counted: %+v, %+v", q, strays)
	}
}

func TestSilentPortsAreNamedAndTheRestFinish(t *testing.T) {
	silent := []string{"0x0002c90300000051", "0x0002c90300000061", "0x0002c903000003f1"}
	args := []string{"mcm-rereg", "--target=model", "--ports=64", "-t10", "--json=-"}
	for _, guid := range silent {
		args = append(args, "--model-silent", guid)
	}
	r := ibstress(t, nil, 1, args...).says(silent...).result()
	failedPorts(t, r, "no answer", silent...)
	if total, err := r.Totals(); err != nil || total.Succeeded != 2*61 {
		t.Errorf("%d operations succeeded: %v", total.Succeeded, err)
	}
}

func TestUnknownGUIDsAreNamedAndTheRestFinish(t *testing.T) {
	l := labtest.Start(t, 64)
	unknown := []string{"0x00000000dead0001", "0x00000000dead0002"}
	list := []string{unknown[0]}
	for _, guid := range l.GUIDs() {
		list = append(list, human.GUID(guid))
	}
	file := writeFile(t, "guids.list", strings.Join(append(list, unknown[1]), "\n"))
	failedPorts(t, ibstress(t, l, 1, "mcm-rereg", "-F", file, "--json=-").says(unknown...).result(), "unknown to the SM", unknown...)
	expectMembers(t, l, mad.Broadcast, 64)
}

// TestOpenSMFails waits out the whole patience of a run, so its cases share that time.
func TestOpenSMFails(t *testing.T) {
	t.Parallel()
	const ports = 256
	tests := map[string]func(*testing.T){
		"a stall is ridden out": func(t *testing.T) {
			l := labtest.Start(t, ports)
			p := underLoad(prepare(t, l, "mcm-rereg", "--duration=2s", "--json=-"))
			freezeFor(t, l, 3*time.Second)
			if r := p.exits(0).result(); r.Requests.TimedOut == 0 || r.LatencyNS.Max < int64(2500*time.Millisecond) {
				t.Errorf("the stall does not show: %+v, %+v", r.Requests, r.LatencyNS)
			}
			expectMembers(t, l, mad.Broadcast, ports)
		},
		"a stall shows in an open loop's percentiles": func(t *testing.T) {
			l := labtest.Start(t, ports)
			p := underLoad(prepare(t, l, "mcm-rereg", "--qps=2000", "--duration=6s", "--json=-"))
			time.Sleep(time.Second)
			freezeFor(t, l, 2*time.Second)
			if r := p.exitsWith(0, 1).result(); r.LatencyNS.P99 < int64(time.Second) {
				t.Errorf("p99 is %v", time.Duration(r.LatencyNS.P99))
			}
		},
		"killed": func(t *testing.T) {
			l := labtest.Start(t, ports)
			p := underLoad(prepare(t, l, "mcm-rereg", "--duration=1h", "--json=-"))
			mustDo(t, l.KillSM())
			if r := p.exits(3).says("lost the SA", "mcm-rereg -j").result(); !r.Partial {
				t.Error("the result is not marked as partial")
			}
			ibstress(t, l, 3, "mcm-rereg").says("is silent")
		},
		"frozen for longer than the run waits": func(t *testing.T) {
			l := labtest.StartConfig(t, lab.Config{Ports: ports, Link: link.Ibsim}) // elsewhere --force waits for ever
			p := underLoad(prepare(t, l, "mcm-rereg", "--duration=1h", "--qps=100000", "-t1", "--retries=1000", "--force"))
			mustDo(t, l.FreezeSM())
			p.exits(3).says("lost the SA")
			mustDo(t, l.ThawSM())
			ibstress(t, l, 0, "mcm-rereg")
		},
		"restarted on another LID": func(t *testing.T) {
			l := labtest.Start(t, ports)
			p := underLoad(prepare(t, l, "mcm-rereg", "--duration=4s", "--json=-"))
			mustDo(t, l.KillSM())
			mustDo(t, l.StartSM(t.Context(), "H7"))
			// The new SM knows of no membership, so ports fail; but the run finds it, and ends.
			if r := p.exits(1).says("did not have the membership").result(); r.Partial {
				t.Errorf("the run ended early: %v", r.Errors)
			}
		},
		"path queries follow the SM to another LID": func(t *testing.T) {
			l := labtest.Start(t, ports)
			p := underLoad(prepare(t, l, "path", "--duration=2s", "--workers=2"))
			mustDo(t, l.KillSM())
			mustDo(t, l.StartSM(t.Context(), "H7"))
			p.exits(0)
		},
	}
	sideBySide(t, tests)
}

func TestNoSettingDeadlocksIbsim(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*testing.T){}
	for _, flags := range []string{
		"--window=65536 --workers=8 -t1 --retries=20",
		"--window=65536 -t600000",
		"--qps=1e9 --workers=8 -t1 --retries=0",
		"--qps=1e9 --window=65536 -t1 --retries=20 --force",
		"--window=1 --workers=8 -t1",
	} {
		tests[flags] = func(t *testing.T) {
			l := labtest.StartConfig(t, lab.Config{Ports: 300, Link: link.Ibsim})
			p := underLoad(prepare(t, l, strings.Fields(fmt.Sprint("mcm-rereg --duration=500ms --json=- ", flags))...))
			freezeFor(t, l, 3*time.Second)
			p.exitsWith(0, 1).result()
			ibstress(t, l, 0, "mcm-rereg", "-t2000")
			expectMembers(t, l, mad.Broadcast, 300)
		}
	}
	sideBySide(t, tests)
}
