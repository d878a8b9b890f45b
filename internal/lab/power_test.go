package lab_test

import (
	"strings"
	"testing"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
)

func TestHostsBootOneAfterAnother(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, 24) // more traps of one switch than OpenSM heeds
	a, began := lab.Action{Kind: lab.PowerOn, Duration: 200 * time.Millisecond}, time.Now()
	must(t, l.Prepare(t.Context(), a))
	if n := strings.Count(run(t, l, "saquery", "NodeRecord"), "NodeRecord dump"); n != 3 {
		t.Errorf("the SA knows %d nodes beside the switch, the SM's host and the client's", n-3)
	}
	log, guid := watch(t, l), l.GUIDs()[7]
	if port := log.expect(guid, fabric.Snapshot, fabric.SMUp)[0].Port; port.Up || port.LID != 0 {
		t.Errorf("a host that is off has %+v", port)
	}
	booting := time.Now()
	_, err := l.Do(t.Context(), a)
	if must(t, err); time.Since(booting) < a.Duration {
		t.Errorf("all have booted after %v", time.Since(booting))
	}
	if _, err := l.CheckTables(t.Context(), nil, began); err != nil { // it waits for the last sweep
		t.Fatal(err)
	}
	log.expect(guid, fabric.LinkUp, fabric.LIDChange, fabric.SMChange, fabric.Reregister, fabric.PortActive)
	if checks := checkTables(t, l, began); found(checks) != nil || checks.Ports != 24 {
		t.Errorf("%+v", checks)
	}
}

func TestARebootedSwitchIsRoutedAgain(t *testing.T) {
	for _, node := range []string{"L0", "L1", "S0"} { // the SM's own leaf cannot pass on a trap
		t.Run(node, func(t *testing.T) {
			t.Parallel()
			l := labtest.StartConfig(t, lab.Config{Ports: 12, Radix: 8})
			began := time.Now()
			_, err := l.Do(t.Context(), lab.Action{Kind: lab.Reboot, Node: node, Duration: 100 * time.Millisecond})
			must(t, err)
			checks, err := l.CheckTables(t.Context(), nil, began)
			if must(t, err); found(checks) != nil || checks.Ports != 12 {
				t.Errorf("%+v", checks)
			}
		})
	}
}
