package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/internal/need"
)

// BenchmarkOsmtestStress runs "osmtest -f f -s4" and "ibstress osmtest -f f -s4"
// in turn, in a lab of 64 ports on each link. Each is timed as a process, start to
// exit, and must have had all 100,000 PathRecords. The first ratio is of ibstress
// on the direct link, against osmtest as ibsim-run runs it.
func BenchmarkOsmtestStress(b *testing.B) {
	const queries = 100_000
	program := filepath.Join(b.TempDir(), "ibstress")
	build := exec.Command(need.Program(b, "go"), "build", "-o", program, "ibstress/cmd/ibstress")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	labs := map[string]*lab.Lab{}
	for _, over := range []string{link.Direct, link.Ibsim} {
		labs[over] = labtest.StartConfig(b, lab.Config{Ports: 64, Link: over})
	}
	timed := func(over, name string, success *regexp.Regexp, args ...string) time.Duration {
		cmd, start := labtest.Command(b, labs[over], name, args...), time.Now()
		out, err := cmd.CombinedOutput()
		if took := time.Since(start); err == nil && success.Match(out) {
			return took
		}
		b.Fatalf("%s %s: %v\n%s", name, strings.Join(args, " "), err, out[max(len(out)-2000, 0):])
		return 0
	}
	theirs, ours := map[string]time.Duration{}, map[string]time.Duration{}
	for b.Loop() {
		for over := range labs {
			theirs[over] += timed(over, "osmtest", regexp.MustCompile(`(?s)Querying 100000 path_rec queries.*PASS`), "-f", "f", "-s4")
			ours[over] += timed(over, program, regexp.MustCompile(`100,000 operations succeeded in `), "osmtest", "-f", "f", "-s4")
		}
	}
	b.ReportMetric(float64(ours[link.Direct].Nanoseconds())/float64(b.N*queries), "ns/op")
	b.ReportMetric(float64(theirs[link.Ibsim].Nanoseconds())/float64(b.N*queries), "osmtest-ns/op")
	b.ReportMetric(theirs[link.Ibsim].Seconds()/ours[link.Direct].Seconds(), "times-faster")
	for over := range labs {
		b.ReportMetric(theirs[over].Seconds()/ours[over].Seconds(), "times-faster-both-"+over)
	}
}
