package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ibstress/internal/need"
)

// project is a small module under git, with one benchmark.
type project struct {
	*testing.T
	dir string
}

func (p project) git(args ...string) {
	p.Helper()
	if _, err := output(p.Context(), p.dir, need.Program(p, "git"), append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"}, args...)...); err != nil {
		p.Fatal(err)
	}
}

func (p project) write(name, text string) {
	p.Helper()
	path := filepath.Join(p.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
		p.Fatal(err)
	}
}

func (p project) benchmark(body string) { p.timed(body, "100") }

// timed writes a benchmark that claims a time, so that no verdict hangs on the machine. The
// expression may use run, which counts the runs of the binary from 0.
func (p project) timed(body, ns string) {
	p.write("bench/x_test.go", fmt.Sprintf(`package bench
import ("os"; "testing")
var Sink []byte
func BenchmarkX(b *testing.B) {
	runs, _ := os.ReadFile(os.Args[0] + ".runs")
	run := len(runs)
	os.WriteFile(os.Args[0] + ".runs", make([]byte, run+1), 0o600)
	for b.Loop() { %s }
	b.ReportMetric(float64(%s), "ns/op")
}
`, body, ns))
}

func (p project) commit() {
	p.git("add", ".")
	p.git("commit", "-m", "step")
}

// expect runs the gate, and looks for want in its output or, if it is to fail, in its error.
func (p project) expect(base string, fail bool, want string) {
	p.Helper()
	var out strings.Builder
	err := gate{dir: p.dir, base: base, bench: ".", benchtime: "1000x", count: 2, out: &out}.run(p.Context())
	got := out.String()
	if err != nil {
		got = err.Error()
	}
	if fail != (err != nil) || !strings.Contains(got, want) {
		p.Errorf("base %q: want %q, got error %v after\n%s", base, want, err, out.String())
	}
}

func TestGate(t *testing.T) {
	p := project{t, t.TempDir()}
	p.git("init")
	p.write("go.mod", "module example\ngo 1.26\n")
	p.commit()
	p.benchmark("")
	p.expect("", false, "Nothing was compared: there is no HEAD^")
	p.commit()
	p.expect("", false, "has no benchmarks")
	p.expect("HEAD^", true, "has no benchmarks")
	p.expect("no-such-branch", true, "names no commit")

	p.benchmark("for range 1000 { Sink = nil }")
	p.expect("", false, "No new allocation")
	p.timed("", "200")
	p.expect("", true, "a clear slowdown: X")
	p.timed("", "140")
	p.expect("", false, "took 1.40 and then 1.40 times as long")
	p.timed("", "300 - 200*min(run/2, 1)") // the machine is slow during the first measurement only
	p.expect("", false, "took 3.00 and then 1.00 times as long")
	p.benchmark("Sink = make([]byte, 64)")
	p.expect("", true, "went from 0 to 1 allocs/op")
	p.commit()
	p.expect("", true, "went from 0 to 1 allocs/op")

	shallow := project{t, t.TempDir()}
	shallow.git("clone", "--depth=1", "file://"+p.dir, ".")
	shallow.expect("", false, "the clone is shallow")
	shallow.expect("HEAD~1", true, "the clone is shallow")
	shallow.benchmark(`b.Fatal("broken")`)
	shallow.expect("", true, "broken")
}

func TestCountsThatVaryAreNoNewAllocation(t *testing.T) {
	if grew([]float64{900, 905}, []float64{906, 910}) || !grew([]float64{900, 905}, []float64{1900, 1905}) {
		t.Error("want only a rise beyond the counts' own spread")
	}
}
