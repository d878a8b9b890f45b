// Package labtest gives tests a real OpenSM on a simulated fabric.
package labtest

import (
	"os/exec"
	"testing"

	"ibstress/internal/lab"
	"ibstress/internal/link"
	"ibstress/internal/need"
)

// Need asks for the programs of a lab, for a test in which ibstress starts its own.
func Need(tb testing.TB) {
	tb.Helper()
	for _, name := range []string{"ibsim", "ibsim-run", "opensm"} {
		need.Program(tb, name)
	}
}

// Start starts a lab of so many CA ports, which lasts until the test ends.
func Start(tb testing.TB, ports int) *lab.Lab {
	tb.Helper()
	return StartConfig(tb, lab.Config{Ports: ports})
}

// StartOnIbsim is Start for a test of what only ibsim has.
func StartOnIbsim(tb testing.TB, ports int) *lab.Lab {
	tb.Helper()
	return StartConfig(tb, lab.Config{Ports: ports, Link: link.Ibsim})
}

// StartConfig is Start for any configuration. The test fails if OpenSM or ibsim
// ends by itself.
func StartConfig(tb testing.TB, c lab.Config) *lab.Lab {
	tb.Helper()
	Need(tb)
	l, err := lab.Start(tb.Context(), c)
	if err != nil {
		tb.Fatalf("starting the lab: %v", err)
	}
	tb.Cleanup(func() {
		if err := l.Err(); err != nil {
			tb.Errorf("during the test: %v", err)
		}
		if err := l.Close(); err != nil {
			tb.Errorf("closing the lab: %v", err)
		}
	})
	return l
}

// Command prepares a program such as saquery or osmtest to run in the lab, from
// a temporary folder. It is killed if it outlasts the test.
func Command(tb testing.TB, l *lab.Lab, name string, args ...string) *exec.Cmd {
	tb.Helper()
	need.Program(tb, name)
	cmd := l.Command(tb.Context(), name, args...)
	cmd.Dir = tb.TempDir()
	return cmd
}
