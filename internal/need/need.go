// Package need lets a test ask for something outside the Go toolchain. What is
// missing skips the test on a developer's machine and fails it in CI.
package need

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Skip skips the test for the reason given, or fails it when CI is set.
func Skip(tb testing.TB, reason string) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatalf("%s (CI may not skip)", reason)
	}
	tb.Skipf("%s; scripts/test installs what the tests need", reason)
}

// Program returns the path of a program. It also looks in /usr/sbin, which
// Debian leaves out of an ordinary user's PATH.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	for _, candidate := range []string{name, filepath.Join("/usr/sbin", name)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Skip(tb, name+" is not installed")
	return ""
}
