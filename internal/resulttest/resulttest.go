// Package resulttest makes up results with known contents, for tests of what reads them.
package resulttest

import (
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"ibstress/internal/human"
	"ibstress/results"
)

// Start is when every made-up result begins.
var Start = time.Date(2026, 3, 1, 12, 0, 0, 900e6, time.UTC)

// Load returns a load of one operation, "get", that succeeded once for each of
// the latencies. The operations end evenly spread over the duration.
func Load(name string, duration time.Duration, latencies ...time.Duration) results.Load {
	n := int64(len(latencies))
	l := results.Load{Name: name, Kind: name, DurationNS: int64(duration), Workers: 1, Window: results.Window{Min: 8, Max: 8, Final: 8}}
	all, step := results.NewRecording(), results.NewRecording()
	var next int64
	for offset := int64(0); offset < l.DurationNS; {
		_, length := results.IntervalAt(offset)
		length = min(length, l.DurationNS-offset)
		step.Reset()
		for ; next < n && next*l.DurationNS/n < offset+length; next++ {
			step.Record(int64(latencies[next]), 1)
			all.Record(int64(latencies[next]), 1)
		}
		l.Timeline = append(l.Timeline, results.Interval{
			OffsetNS: offset, LengthNS: length, Sent: step.Count(), Succeeded: step.Count(), Latency: step.Histogram(),
		})
		offset += length
	}
	h := all.Histogram()
	l.Ops = []results.Op{{
		Name: "get", Requests: results.Requests{Sent: n, Answered: n}, Succeeded: n,
		Statuses: []results.Status{{Name: "success", Count: n}}, Attempt: h, Latency: h,
	}}
	return l
}

// Ramp returns n latencies: step, 2 × step, and so on.
func Ramp(n int, step time.Duration) []time.Duration {
	latencies := make([]time.Duration, n)
	for i := range latencies {
		latencies[i] = time.Duration(i+1) * step
	}
	return latencies
}

// Back returns the record of a number of ports, of which one came back at each of the rising times.
func Back(ports int64, times ...time.Duration) *results.Back {
	r := results.NewRecording()
	for _, t := range times {
		r.Record(int64(t), 1)
	}
	last := results.Straggler{GUID: human.GUID(uint64(len(times))), TimeNS: int64(times[len(times)-1])}
	return &results.Back{Ports: ports, FirstTry: r.Count(), Time: r.Histogram(), Stragglers: []results.Straggler{last}}
}

// Phase returns a measured phase of the loads.
func Phase(name string, loads ...results.Load) results.Phase {
	p := results.Phase{Name: name, Measured: true, Loads: loads}
	for _, l := range loads {
		p.DurationNS = max(p.DurationNS, l.DurationNS)
	}
	return p
}

// Result returns a path run on a lab of 64 ports, with the phases end to end.
func Result(tb testing.TB, phases ...results.Phase) *results.Result {
	tb.Helper()
	r := &results.Result{
		FormatVersion: results.FormatVersion, Command: "path", Target: "lab", TargetNote: "a real SM on a simulated fabric",
		Start: Start, Ports: results.Ports{Total: 64, Failed: []results.FailedPort{}}, Shard: results.Shard{Ranks: []int{0}, Of: 1},
		Settings: map[string]string{"window": "8"}, Phases: phases,
	}
	at := Start
	for i := range phases {
		phases[i].Start, at = at, at.Add(time.Duration(phases[i].DurationNS))
	}
	if err := r.Summarize(); err != nil {
		tb.Fatal(err)
	}
	return r
}

// Simple returns a result of one load that lasted the duration.
func Simple(tb testing.TB, duration time.Duration, latencies ...time.Duration) *results.Result {
	tb.Helper()
	return Result(tb, Phase("path", Load("path", duration, latencies...)))
}

// Save makes a file, and its folder, from what write writes. It returns the path.
func Save(tb testing.TB, path string, write func(io.Writer) error) string {
	tb.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		tb.Fatal(err)
	}
	f, err := os.Create(path)
	if err != nil {
		tb.Fatal(err)
	}
	defer f.Close()
	if err := write(f); err != nil {
		tb.Fatal(err)
	}
	return path
}
