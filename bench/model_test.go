package bench

import (
	"fmt"
	"testing"
	"time"

	"ibstress/internal/model"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/internal/workload"
)

// BenchmarkLoad times each load on the model. An operation is one port's turn,
// and the time is that of the measured phase; the allocations are the whole run's.
func BenchmarkLoad(b *testing.B) {
	// The model's size is the same as in every release, or its own tables would count against the load.
	const ports, mlids = 512, 1024
	for _, load := range [][]string{{"mcm-rereg"}, {"path", "pattern=random"}, {"query"}, {"mcm-churn"}} {
		b.Run(load[0], func(b *testing.B) {
			b.ReportAllocs()
			rounds := (b.N + ports - 1) / ports
			t := target.OnModel(model.New(model.Config{Ports: ports, MLIDs: mlids}))
			totals, err := runnertest.Run(b, t, 0, workload.Find(load[0]), append(load[1:], fmt.Sprint("rounds=", rounds), "timeout=10000")...).Totals()
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(totals.DurationNS)/float64(rounds*ports), "ns/op")
		})
	}
}

// BenchmarkScale times a whole mcm-rereg on the model, set-up and verification too, at two sizes.
func BenchmarkScale(b *testing.B) {
	var small, large tally
	run := func(into *tally, ports int) {
		start := time.Now()
		runnertest.Run(b, target.OnModel(model.New(model.Config{Ports: ports})), 0, workload.Find("mcm-rereg"))
		into.add(int64(ports), time.Since(start))
	}
	for b.Loop() {
		run(&small, 100_000)
		run(&large, 1_000_000)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1e9/small.rate(), "ns/GUID-of-100k")
	b.ReportMetric(1e9/large.rate(), "ns/GUID-of-1M")
	b.ReportMetric(small.rate()/large.rate(), "ratio")
}
