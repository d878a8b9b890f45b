package bench

import (
	"testing"
	"time"

	"ibstress"
	"ibstress/internal/lab/labtest"
	"ibstress/results"
)

// BenchmarkHosts restarts the OpenSM of 16,384 hosts, and gives them up while it is still routing, with its SA shut.
// It reports the busiest second, how far the one worker fell behind the hosts' timing, and its share of a core then.
func BenchmarkHosts(b *testing.B) {
	labtest.Need(b)
	for b.Loop() {
		storm := ibstress.Failover{Cause: ibstress.Restart, SolicitedNode: new(false), GiveUp: 15 * time.Second}
		r, err := ibstress.Spec{Target: ibstress.Lab, Ports: 16384, Loads: []ibstress.Load{storm}}.Run(b.Context())
		if err != nil || r.Phases[len(r.Phases)-1].Loads[0].Failover.OpenNS != 0 {
			b.Fatalf("the SA was not shut to the end: %v", err)
		}
		l := r.Phases[len(r.Phases)-1].Loads[0]
		totals, _ := r.Totals()
		peak := busiestSecond(l.Timeline)
		cpuForRequest := l.CPUShare * float64(l.DurationNS) / float64(totals.Requests.Sent)
		b.ReportMetric(peak, "peak-requests/s")
		b.ReportMetric(float64(l.Plan.BehindNS)/1e6, "ms-behind")
		b.ReportMetric(cpuForRequest*peak/1e9, "cores-at-peak")
	}
}

// busiestSecond returns the most requests in ten steps of 100 ms.
func busiestSecond(timeline []results.Interval) (most float64) {
	for first := range max(len(timeline)-10, 0) {
		var sent int64
		for _, step := range timeline[first : first+10] {
			sent += step.Sent
		}
		most = max(most, float64(sent))
	}
	return most
}
