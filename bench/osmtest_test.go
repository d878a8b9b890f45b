package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"ibstress/internal/lab/labtest"
	"ibstress/internal/need"
)

// BenchmarkOsmtestStress runs "osmtest -f f -s4" and "ibstress osmtest -f f -s4"
// in turn, in one lab of 64 ports. Each is timed as a process, start to exit,
// and must have had all 100,000 PathRecords.
func BenchmarkOsmtestStress(b *testing.B) {
	const queries = 100_000
	program := filepath.Join(b.TempDir(), "ibstress")
	build := exec.Command(need.Program(b, "go"), "build", "-o", program, "ibstress/cmd/ibstress")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	l := labtest.Start(b, 64)
	timed := func(name string, success *regexp.Regexp, args ...string) time.Duration {
		cmd, start := labtest.Command(b, l, name, args...), time.Now()
		out, err := cmd.CombinedOutput()
		if took := time.Since(start); err == nil && success.Match(out) {
			return took
		}
		b.Fatalf("%s %s: %v\n%s", name, strings.Join(args, " "), err, out[max(len(out)-2000, 0):])
		return 0
	}
	var theirs, ours time.Duration
	for b.Loop() {
		theirs += timed("osmtest", regexp.MustCompile(`(?s)Querying 100000 path_rec queries.*PASS`), "-f", "f", "-s4")
		ours += timed(program, regexp.MustCompile(`\(100,000 succeeded in `), "osmtest", "-f", "f", "-s4")
	}
	b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N*queries), "ns/op")
	b.ReportMetric(float64(theirs.Nanoseconds())/float64(b.N*queries), "osmtest-ns/op")
	b.ReportMetric(theirs.Seconds()/ours.Seconds(), "times-faster")
}
