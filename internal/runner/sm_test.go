package runner

import "testing"

func TestOnlyLastingGrowthIsALeak(t *testing.T) {
	const samples, requests, start = 100, 100_000, 30 << 20
	for name, c := range map[string]struct {
		heap       func(i int64) int64
		perRequest float64
	}{
		"a leak":                   {func(i int64) int64 { return i * 64 * requests / samples }, 64},
		"a leak under a queue":     {func(i int64) int64 { return i*64*requests/samples + i%4<<22 }, 64},
		"nothing":                  {func(int64) int64 { return 0 }, 0},
		"a queue that comes again": {func(i int64) int64 { return i % 7 << 22 }, 0},
		"a pool that fills":        {func(i int64) int64 { return min(i, 30) << 20 }, 0},
		"one step":                 {func(i int64) int64 { return i / 70 << 24 }, 0},
	} {
		var heap []int64
		for i := range int64(samples) {
			heap = append(heap, start+c.heap(i))
		}
		if g, ok := growthOf(heap, requests, 64); !ok || g.PerRequest != c.perRequest || g.Steady != (c.perRequest > 0) {
			t.Errorf("%s: %+v", name, g)
		}
	}
}
