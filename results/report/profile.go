package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"ibstress/internal/human"
)

// busiest returns at most n of the functions that the runs' profiles name, the largest share first.
func busiest(runs []run, n int) []string {
	shares := map[string]float64{}
	for _, r := range runs {
		for _, f := range r.SM.Hot {
			shares[f.Symbol] = max(shares[f.Symbol], f.Share)
		}
	}
	symbols := slices.SortedFunc(maps.Keys(shares), func(a, b string) int {
		return cmp.Or(cmp.Compare(shares[b], shares[a]), cmp.Compare(a, b))
	})
	return symbols[:min(n, len(symbols))]
}

func profiled(runs []run) []run {
	return slices.DeleteFunc(slices.Clone(runs), func(r run) bool { return r.Costs() == nil })
}

// profileSection has the SM's busiest functions and thread, with a column for each run that was profiled.
func profileSection(runs []run) section {
	runs = profiled(runs)
	if len(runs) == 0 {
		return section{}
	}
	t := &table{Heads: []string{"function"},
		Caption: "Each function's share of the SM's CPU time, and its cost for one request. A thread that is always " +
			"busy sets the rate."}
	symbols := busiest(runs, 12)
	for _, symbol := range append(symbols, "its busiest thread") {
		t.Rows = append(t.Rows, []cell{{Text: symbol}})
	}
	shareCell := func(share float64, note string) cell {
		return cell{Text: fmt.Sprintf("%.1f%%", 100*share), Note: note, Percent: int(math.Ceil(100 * min(share, 1)))}
	}
	for _, r := range runs {
		t.Heads = append(t.Heads, r.Name)
		costs := r.Costs()
		for i, symbol := range symbols {
			c := cell{Text: none}
			for _, f := range r.SM.Hot {
				if f.Symbol == symbol {
					c = shareCell(f.Share, human.Duration(int64(costs[symbol])))
				}
			}
			t.Rows[i] = append(t.Rows[i], c)
		}
		t.Rows[len(symbols)] = append(t.Rows[len(symbols)], shareCell(r.SM.BusiestThread, "busy"))
	}
	return section{Title: "Where the SM spent its time", Table: t}
}

// costChart draws what a request costs in the functions that are busiest on the largest fabric.
func costChart(c curve, x axis, named bool) chart {
	costs := chart{Title: "The SM's cost for a request, by ports",
		Caption: "CPU time in each of its busiest functions. A level line scales; a rising one does not.", x: x,
		y: latencyAxis}
	if named {
		costs.Title += ": " + c.name
	}
	values := c.values()
	for i, symbol := range busiest(profiled(c.repeats[values[len(values)-1]]), 6) {
		c.name, c.color = symbol, i
		costs.lines = append(costs.lines, c.lines(func(r run) (float64, bool) {
			cost, ok := r.Costs()[symbol]
			return cost, ok
		})...)
	}
	return costs
}
