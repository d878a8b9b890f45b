package ui_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"ibstress/engine"
	"ibstress/internal/ui"
)

// follow runs two workers that each end an operation of 1 ms in every millisecond
// of a load, and returns the lines of --interval without the time of day.
func follow(every, duration time.Duration, pause func(worker int, at time.Duration)) (lines []string) {
	start, sampler := time.Now(), new(engine.Sampler)
	var workers sync.WaitGroup
	for i := range 2 {
		r := engine.NewRecorder([]string{"get"}, &engine.Progress{Sampler: sampler})
		workers.Go(func() {
			for time.Since(start) < duration {
				r.Tick(int64(time.Since(start)))
				r.Sent(0, false)
				r.Answered(0, 0, 1e6)
				r.Ended(0, engine.Succeeded, 1e6)
				pause(i, time.Since(start))
				time.Sleep(time.Millisecond)
			}
			r.Done()
		})
	}
	listener := ui.Lines(every, []string{"load"}, func(line string) {
		lines = append(lines, strings.Join(strings.Fields(line)[2:], " "))
	})
	watcher := ui.Follow(start, []ui.Load{{Sampler: sampler}}, listener)
	workers.Wait()
	watcher.Stop(duration)
	listener.Flush()
	return lines
}

func want(rate string, ends ...float64) (lines []string) {
	for _, end := range ends {
		lines = append(lines, fmt.Sprintf("%.2f s %s/s p50 1.00 ms p99 1.00 ms timeouts 0 in flight 2", end, rate))
	}
	return lines
}

func TestEachLineHoldsItsOwnInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := follow(250*time.Millisecond, 600*time.Millisecond, func(int, time.Duration) {})
		if !slices.Equal(got, want("2,000", 0.25, 0.5, 0.6)) {
			t.Errorf("the lines are %q", got)
		}
	})
}

func TestAWorkerThatIsStuckStopsNoLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := follow(time.Second, 5*time.Second, func(worker int, at time.Duration) {
			if worker == 1 && at == time.Second {
				time.Sleep(3*time.Second - time.Millisecond)
			}
		})
		if len(got) != 5 || !strings.HasPrefix(got[2], "3.00 s 1,00") || got[4] != want("2,000", 5)[0] {
			t.Errorf("the lines are %q", got)
		}
	})
}
