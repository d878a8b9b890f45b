package bench

import (
	"path/filepath"
	"testing"
	"time"

	"ibstress/internal/model"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/internal/workload"
)

// BenchmarkWatched sets a run with --interval and --hlog beside one without.
// The model leaves the generator as the limit, so any cost shows in the rate.
func BenchmarkWatched(b *testing.B) {
	var plain, watched tally
	run := func(into *tally, flags ...string) {
		t := target.OnModel(model.New(model.Config{Ports: 512}))
		totals, err := runnertest.Run(b, t, 0, workload.Find("path"), append(flags, "duration=1s", "timeout=10000")...).Totals()
		if err != nil {
			b.Fatal(err)
		}
		into.add(totals.Succeeded, time.Duration(totals.DurationNS))
	}
	log := "hlog=" + filepath.Join(b.TempDir(), "run.hlog")
	for b.Loop() {
		run(&plain)
		run(&watched, "interval=100ms", log)
		run(&watched, "interval=100ms", log)
		run(&plain)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(plain.rate(), "plain-MADs/s")
	b.ReportMetric(watched.rate(), "watched-MADs/s")
	b.ReportMetric(watched.rate()/plain.rate(), "ratio")
}
