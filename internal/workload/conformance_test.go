package workload

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ibstress/internal/lab"
	"ibstress/internal/model"
	"ibstress/internal/osmtest"
	"ibstress/internal/target"
)

// onLimitedHosts returns a lab in which only the SM's host and H4, a tenant's, are full members of anything.
func onLimitedHosts(t *testing.T, ports int) *target.Target {
	t.Helper()
	file := filepath.Join(t.TempDir(), "partitions.conf")
	const partitions = "Default=0x7fff, ipoib : ALL=limited, SELF=full ;\nblue=0x0042 : 0x0002c90300000041=full ;\n"
	if err := os.WriteFile(file, []byte(partitions), 0o600); err != nil {
		t.Fatal(err)
	}
	return onLab(t, lab.Config{Ports: ports, OpenSMArgs: []string{"-P", file}})
}

func TestConformanceUnlinksOnlySpinesAmongLimitedHosts(t *testing.T) {
	var unlinked []string
	for _, e := range run(t, onLimitedHosts(t, 96), 0, "conformance").Events {
		if e.Name == lab.Unlink && !strings.HasPrefix(e.Node, "H") {
			unlinked = append(unlinked, e.Node)
		}
	}
	if got := strings.Join(unlinked, " "); got != "S0 S1" {
		t.Errorf("the switches that were unlinked: %s", got)
	}
}

func TestConformanceNamesWhatItSkips(t *testing.T) {
	const want = `0 failed` + "\n" + `skipped "validate: all paths": the inventory has only a sample of the paths` + "\n"
	if got := finding(t, run(t, onModel(model.Faults{}), 0, "conformance"), "checks_passed").Text; !strings.Contains(got, want) {
		t.Error(got)
	}
}

func TestAFailedCheckShowsItsFirstProblems(t *testing.T) {
	c := osmtest.Check{Flow: "qos", Name: "SL-to-VL", Problems: []string{"a", "b", "c", "d"}, ProblemCount: 96}
	if got := checkFailure(c); got != "osmtest's check \"qos: SL-to-VL\" failed:\na\nb\nc\nand 93 more problems" {
		t.Error(got)
	}
}
