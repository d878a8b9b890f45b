//go:build !noverbs

package bench

import (
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/ebitengine/purego"

	"ibstress/engine"
	"ibstress/hbl"
	"ibstress/internal/hblstub"
)

// BenchmarkHBLCall runs the default cycles on the C stub, through the real
// loader and from a C loop, and times an empty purego call. The three take
// turns, and each figure is the median of its turns.
//
// bare-calls is what a timed and recorded call costs us beyond a timed call in
// C, in empty purego calls. bare-calls-untimed also charges us for the clock.
func BenchmarkHBLCall(b *testing.B) {
	const rounds, calls = 25000, 25000 * 8
	stub := hblstub.Build(b, hblstub.Latest)
	stub.Compile(b, "-shared", "-fPIC", "-DRELEASE=21", "-DPREFIX=hlibv_", "-o", "loop.so", "c/loop.c", stub.Library, stub.Verbs)
	session, err := hbl.Open(b.Context(), hbl.Options{Library: stub.Library, Accel: stub.Accel, Ports: []int{1}})
	if err != nil {
		b.Fatal(err)
	}
	defer session.Close()
	library, err := purego.Dlopen(filepath.Join(stub.Dir, "loop.so"), purego.RTLD_NOW)
	if err != nil {
		b.Fatal(err)
	}
	var loop func(rounds, timed int64) int64
	purego.RegisterLibFunc(&loop, library, "loop")
	nothing, err := purego.Dlsym(library, "nothing")
	if err != nil {
		b.Fatal(err)
	}

	var ours, timed, untimed, bare []int64
	for b.Loop() {
		outcome, err := session.Run(b.Context(), hbl.Config{Pace: engine.Pace{Rounds: rounds}})
		if total, _ := outcome.Load.Totals(); err != nil || total.Succeeded != calls {
			b.Fatalf("%d calls succeeded: %v", total.Succeeded, err)
		}
		ours = append(ours, outcome.Load.DurationNS)
		runtime.GC() // of the result, which would otherwise slow the others down
		timed, untimed = append(timed, loop(rounds, 1)), append(untimed, loop(rounds, 0))
		start := time.Now()
		for range calls {
			purego.SyscallN(nothing)
		}
		bare = append(bare, int64(time.Since(start)))
	}
	perCall := func(turns []int64) float64 {
		if slices.Sort(turns); turns[0] < 0 {
			b.Fatal("a call of the C loop failed")
		}
		return float64(turns[len(turns)/2]) / calls
	}
	b.ReportMetric(perCall(ours), "ns/op")
	b.ReportMetric(perCall(timed), "C-ns/op")
	b.ReportMetric(perCall(untimed), "C-untimed-ns/op")
	b.ReportMetric(perCall(bare), "bare-ns/op")
	b.ReportMetric((perCall(ours)-perCall(timed))/perCall(bare), "bare-calls")
	b.ReportMetric((perCall(ours)-perCall(untimed))/perCall(bare), "bare-calls-untimed")
}
