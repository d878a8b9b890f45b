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
	fmt.Fprintf(out, "target: %s\nsimulated: %t\npartial: %t\nsettings: %s\n", word(r.Target), r.Simulated, r.cutShort(), r.settingsLine())
	if link := r.Settings["lab-link"]; link == "ibsim" {
		fmt.Fprintln(out, "lab-link:") // an empty value removes the key, which older lines lack
	} else if link != "" {
		fmt.Fprintln(out, "lab-link:", word(link))
	}
	fmt.Fprintln(out, "Unit ops/s better=higher")
	name := "BenchmarkIbstress/run=" + word(r.Name())
	ports := "/ports=" + strconv.Itoa(r.Ports.Total) // last, since benchstat takes a final -N for GOMAXPROCS
	benchLine(out, name+ports, total, r.Back(), r.benchMarks(r.LimitedBy, r.OwnQueue))
	for _, l := range loads {
		scope := ""
		if len(loads) > 1 {
			phase, load := r.scopeWords(l.placed)
			scope = "/phase=" + phase + "/load=" + load
		} else if len(l.Ops) == 1 {
			break
		}
		for _, op := range l.Ops {
			benchLine(out, name+scope+"/op="+word(op.Name)+ports, Totals{Op: op, DurationNS: l.DurationNS}, nil, r.benchMarks(l.Bottleneck(), l.Window.Adaptive && l.OwnQueue()))
		}
	}
	return out.Flush()
}

// benchMarks returns the further units of a line whose rate or latency is not the SM's.
func (r *Result) benchMarks(by Bottleneck, ownQueue bool) (marks string) {
	if by.InFlightLimit() {
		marks = "\t1 window-limit"
	} else if by == ByGenerator && !r.Simulated {
		marks = "\t1 generator-limit"
	}
	if ownQueue {
		marks += "\t1 own-queue"
	}
	return marks
}

func benchLine(w io.Writer, name string, t Totals, back *Back, marks string) {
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
	fmt.Fprintln(w, marks)
}
