package engine

import (
	"testing"
	"time"
)

func TestAWindowGrowsForBatchesOnlyWhereTheTransportAsks(t *testing.T) {
	for _, c := range []struct {
		each              time.Duration // the responder's time for a request
		batchLimit        int
		leastSize, atMost int
	}{
		{time.Microsecond, 0, ampleWindow, ampleWindow},
		{time.Microsecond, 4096, 4096, 4096},
		{10 * time.Microsecond, 4096, 700, 800}, // a queue of 8 ms
		{100 * time.Microsecond, 4096, ampleWindow, ampleWindow},
	} {
		w := newWindow(&Load{Adapt: true, Timeout: 100 * time.Millisecond}, chosenWindow, c.batchLimit)
		w.answered(int64(c.each))
		for range 100_000 {
			w.current.filled = true
			w.answered(int64(w.size) * int64(c.each))
		}
		if w.size < c.leastSize || w.size > c.atMost {
			t.Errorf("%+v: the window is %d", c, w.size)
		}
	}
}
