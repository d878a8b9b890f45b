// Package ibstresstest runs ibstress in Go tests and benchmarks.
package ibstresstest

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"golang.org/x/perf/benchfmt"

	"ibstress/results"

	"ibstress"
)

// Open is [ibstress.Open] for a target that lasts until the test or benchmark
// ends. To share one among several, call ibstress.Open in TestMain.
func Open(tb testing.TB, flags ...string) *ibstress.Target {
	tb.Helper()
	target, err := ibstress.Open(tb.Context(), flags...)
	return closeAtEnd(tb, target, err)
}

func closeAtEnd(tb testing.TB, target *ibstress.Target, err error) *ibstress.Target {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := target.Close(); err != nil {
			tb.Error(err)
		}
	})
	return target
}

// Run runs a load or a profile on the target. Unless all is done and every limit
// is met, it fails the test with the run's summary.
func Run(tb testing.TB, target *ibstress.Target, name string, flags ...string) *results.Result {
	tb.Helper()
	result, err := target.Run(tb.Context(), name, flags...)
	return mustPass(tb, result, err)
}

// RunSpec is [Run] for a Spec, on a target of its own.
func RunSpec(tb testing.TB, spec ibstress.Spec) *results.Result {
	tb.Helper()
	result, err := spec.Run(tb.Context())
	return mustPass(tb, result, err)
}

func mustPass(tb testing.TB, result *results.Result, err error) *results.Result {
	tb.Helper()
	if result == nil {
		tb.Fatal(err)
	}
	if err != nil || !result.Verdict().Good {
		var summary strings.Builder
		err = errors.Join(err, result.WriteText(&summary))
		tb.Fatalf("the run ended with exit code %d (error: %v)\n%s", ibstress.ExitCode(result, err), err, &summary)
	}
	return result
}

// Benchmark calls [Run] in the benchmark's loop, and reports the median of each
// figure on the headline that --bench writes, in its units. It reports no ns/op,
// which would count set-up and clean-up. It logs where a figure is not the SM's.
func Benchmark(b *testing.B, target *ibstress.Target, name string, flags ...string) {
	b.Helper()
	benchmark(b, func() *results.Result { return Run(b, target, name, flags...) })
}

// BenchmarkSpec is [Benchmark] for a Spec. It opens the Spec's target once, outside the loop.
func BenchmarkSpec(b *testing.B, spec ibstress.Spec) {
	b.Helper()
	if _, err := spec.Plan(); err != nil { // before a lab has taken long to start
		b.Fatal(err)
	}
	target, err := spec.Open(b.Context())
	closeAtEnd(b, target, err)
	benchmark(b, func() *results.Result {
		result, err := target.RunSpec(b.Context(), spec)
		return mustPass(b, result, err)
	})
}

func benchmark(b *testing.B, run func() *results.Result) {
	b.Helper()
	figures := map[string][]float64{}
	var last *results.Result
	for b.Loop() {
		last = run()
		var text bytes.Buffer
		if err := last.WriteBench(&text); err != nil {
			b.Fatal(err)
		}
		for _, v := range headline(&text) {
			if v.OrigUnit != "" {
				v.Value, v.Unit = v.OrigValue, v.OrigUnit
			}
			figures[v.Unit] = append(figures[v.Unit], v.Value)
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, values := range figures {
		b.ReportMetric(results.Median(values), unit)
	}
	for _, f := range last.Diagnose().With(results.Caution, results.NotTheSM) {
		b.Log(f)
	}
	if last.Simulated {
		b.Log(last.TargetNote)
	}
}

// headline returns the figures of the first line of benchmark text.
func headline(text io.Reader) []benchfmt.Value {
	for reader := benchfmt.NewReader(text, ""); reader.Scan(); {
		if line, ok := reader.Result().(*benchfmt.Result); ok {
			return line.Values
		}
	}
	return nil
}
