package study

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"
)

var usual = Search{Start: 1000, Min: 10, Max: 1e9, Precision: 0.02}

func TestSearchFindsAnyLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		limit := math.Pow(10, 1+7*random.Float64())
		// One trial in half of the searches fails for no reason.
		trials, hiccup, most := 0, random.IntN(24), 60
		if hiccup == 0 {
			most = 25
		}
		found, err := usual.run(func(rate float64) (bool, error) {
			trials++
			if rate < usual.Min || rate > max(2*limit, usual.Start) {
				t.Fatalf("limit %g: tried %g", limit, rate)
			}
			return rate <= limit && trials != hiccup, nil
		})
		if err != nil || found.passed > limit || found.failed <= limit || found.failed > 1.02*found.passed || trials > most {
			t.Fatalf("limit %g, hiccup %d: found %+v in %d trials, %v", limit, hiccup, found, trials, err)
		}
	}
}

func TestSearchEnds(t *testing.T) {
	for name, c := range map[string]struct {
		search Search
		limit  float64
		want   bracket
	}{
		"none passes":  {usual, 5, bracket{0, 10}},
		"all pass":     {Search{QPS, 1000, 10, 5000, 0.02}, 1e6, bracket{5000, 0}},
		"one rate":     {Search{QPS, 70, 70, 70, 0.02}, 69, bracket{0, 70}},
		"no precision": {Search{QPS, 1000, 10, 1e9, 0}, 1234, bracket{1230, 1240}},
	} {
		if got, _ := c.search.run(func(rate float64) (bool, error) { return rate <= c.limit, nil }); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
	stop := errors.New("stop")
	got, err := usual.run(func(rate float64) (bool, error) {
		if rate > 2000 {
			return false, stop
		}
		return true, nil
	})
	if got.passed != 2000 || !errors.Is(err, stop) {
		t.Errorf("cut short: %+v, %v", got, err)
	}
}
