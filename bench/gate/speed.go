package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"golang.org/x/perf/benchfmt"
)

// A benchmark that takes suspectFactor times as long is measured again, twice as
// often, and fails if it then takes slowFactor times as long. The margin is wide,
// since a shared machine's speed varies; the first is narrower, so that noise cannot hide a slowdown.
const suspectFactor, slowFactor = 1.25, 1.5

var errSlowdown = errors.New("a clear slowdown")

// judgeSpeed fails for a benchmark that is slower in two measurements.
func (g gate) judgeSpeed(ctx context.Context, base, work *tree) error {
	first := factors(base.text, work.text)
	maps.DeleteFunc(first, func(_ string, factor float64) bool { return factor < suspectFactor })
	var slow []string
	if len(first) > 0 {
		suspects := slices.Sorted(maps.Keys(first))
		fmt.Fprintf(g.out, "Measuring again, as these seem slower: %s\n", strings.Join(suspects, ", "))
		g.count, base.text, work.text = 2*g.count, nil, nil
		if err := g.interleave(ctx, base, work); err != nil {
			return err
		}
		second := factors(base.text, work.text)
		for _, name := range suspects {
			text := fmt.Sprintf("%s took %.2f and then %.2f times as long", name, first[name], second[name])
			if fmt.Fprintln(g.out, text); second[name] >= slowFactor {
				slow = append(slow, text)
			}
		}
	}
	if len(slow) > 0 {
		return fmt.Errorf("%w: %s", errSlowdown, strings.Join(slow, "; "))
	}
	_, err := fmt.Fprintf(g.out, "No benchmark takes %g times as long.\n", slowFactor)
	return err
}

// factors returns how many times as long each benchmark takes after as before:
// the median over the turns, each of which ran the two builds back to back.
func factors(before, after []byte) map[string]float64 {
	old, medians := times(before), map[string]float64{}
	for name, ratios := range times(after) {
		if len(old[name]) != len(ratios) {
			continue
		}
		for turn := range ratios {
			ratios[turn] /= old[name][turn]
		}
		slices.Sort(ratios)
		medians[name] = math.Sqrt(ratios[(len(ratios)-1)/2] * ratios[len(ratios)/2])
	}
	return medians
}

// times returns each benchmark's seconds for an operation, in the order of the turns.
func times(text []byte) map[string][]float64 {
	all := map[string][]float64{}
	for reader := benchfmt.NewReader(bytes.NewReader(text), ""); reader.Scan(); {
		if line, ok := reader.Result().(*benchfmt.Result); ok {
			if seconds, ok := line.Value("sec/op"); ok && seconds > 0 {
				all[line.Name.String()] = append(all[line.Name.String()], seconds)
			}
		}
	}
	return all
}
