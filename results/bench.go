package results

import (
	"bufio"
	"fmt"
	"io"
	"strconv"

	"ibstress/internal/human"
)

// WriteBench writes the result as Go benchmark lines: one for the headline
// and, if there are several, one for each measured operation. Files of repeats
// can be joined end to end.
func (r *Result) WriteBench(w io.Writer) error {
	e, err := r.evidence()
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	// benchstat compares only lines with equal keys, so the version and host stay out.
	fmt.Fprintf(out, "target: %s\nsimulated: %t\npartial: %t\nsettings: %s\n",
		human.Word(r.Target), r.Simulated, r.cutShort(), human.Printable(r.settingsLine()))
	if link := r.Settings["lab-link"]; link == "ibsim" {
		fmt.Fprintln(out, "lab-link:") // an empty value removes the key, which older lines lack
	} else if link != "" {
		fmt.Fprintln(out, "lab-link:", human.Word(link))
	}
	if r.Fabric != nil {
		fmt.Fprintln(out, "fabric: tree") // its size follows from the ports in the name, and from the settings
	}
	fmt.Fprintln(out, "Unit ops/s better=higher")
	name := "BenchmarkIbstress/run=" + human.Word(r.Name())
	ports := "/ports=" + strconv.Itoa(r.Ports.Total) // last, since benchstat takes a final -N for GOMAXPROCS
	benchLine(out, name+ports, e.total, r.FailureShare(e.total), backUnit(r)+e.setBy(e.headline).marks())
	for _, l := range e.loads {
		scope := ""
		if len(e.loads) > 1 {
			phase, load := r.scopeWords(l.placed)
			scope = "/phase=" + phase + "/load=" + load
		} else if len(l.Ops) == 1 {
			break
		}
		for _, op := range l.Ops {
			t := Totals{Op: op, DurationNS: l.DurationNS}
			benchLine(out, name+scope+"/op="+human.Word(op.Name)+ports, t, t.FailureShare(),
				e.setBy([]folded{l}).marks())
		}
	}
	return out.Flush()
}

// marks returns the further units of a line whose rate or latency is not the SM's.
func (s SetBy) marks() (marks string) {
	if s.Rate.InFlightLimit() {
		marks = "\t1 window-limit"
	} else if s.Rate != "" {
		marks = "\t1 generator-limit"
	}
	if s.P50 != "" {
		marks += "\t1 own-queue"
	}
	return marks
}

func backUnit(r *Result) string {
	if ns, ok := r.AllBack(); ok {
		return fmt.Sprintf("\t%d back-ns", ns)
	}
	return ""
}

func benchLine(w io.Writer, name string, t Totals, failures float64, more string) {
	if t.Operations() > 0 {
		fmt.Fprintf(w, "%s\t%d\t%.3f ops/s\t%d p50-ns\t%d p99-ns\t%g failures/op%s\n",
			name, t.Operations(), t.Rate(), t.Latency.P50, t.Latency.P99, failures, more)
	}
}

// scopeWords returns the words for a load's phase and name, which no other load has both of.
func (r *Result) scopeWords(l placed) (phase, load string) {
	var phases, loads []string
	for _, other := range r.firstRounds() {
		phases = append(phases, other.phase.planned())
		if other.phase.planned() == l.phase.planned() {
			loads = append(loads, other.Name)
		}
	}
	return human.DistinctWord(l.phase.planned(), phases), human.DistinctWord(l.Name, loads)
}
