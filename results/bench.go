package results

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
)

// WriteBench writes the result as Go benchmark lines: one for the headline
// and, if there are several, one for each measured operation. Files of repeats
// can be joined end to end.
func (r *Result) WriteBench(w io.Writer) error {
	total, err := r.Totals()
	if err != nil {
		return err
	}
	loads, err := r.folded()
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	// benchstat compares only lines with equal keys, so the version and host stay out.
	fmt.Fprintf(out, "target: %s\nsimulated: %t\npartial: %t\nsettings: %s\nUnit ops/s better=higher\n",
		word(r.Target), r.Simulated, r.cutShort(), r.settingsLine())
	name := "BenchmarkIbstress/run=" + word(r.Name())
	ports := "/ports=" + strconv.Itoa(r.Ports.Total) // last, since benchstat takes a final -N for GOMAXPROCS
	benchLine(out, name+ports, total, r.Back())
	for _, l := range loads {
		scope := ""
		if len(loads) > 1 {
			phase, load := r.scopeWords(l.placed)
			scope = "/phase=" + phase + "/load=" + load
		} else if len(l.Ops) == 1 {
			break
		}
		for _, op := range l.Ops {
			benchLine(out, name+scope+"/op="+word(op.Name)+ports, Totals{Op: op, DurationNS: l.DurationNS}, nil)
		}
	}
	return out.Flush()
}

func benchLine(w io.Writer, name string, t Totals, back *Back) {
	if t.Operations() == 0 {
		return
	}
	fmt.Fprintf(w, "%s\t%d\t%.3f ops/s\t%d p50-ns\t%d p99-ns\t%g failures/op",
		name, t.Operations(), t.Rate(), t.Latency.P50, t.Latency.P99, t.FailureShare())
	if back != nil {
		if ns, ok := back.Until(100); ok {
			fmt.Fprintf(w, "\t%d back-ns", ns)
		}
	}
	fmt.Fprintln(w)
}
