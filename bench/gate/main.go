// Command gate compares the Go benchmarks in bench/ of the working tree with
// those of a base commit. A new allocation fails it, and so does a clear slowdown.
//
//	go run ./bench/gate [-bench REGEXP] [-count N] [-benchtime D] [BASE]
//
// BASE is HEAD if the working tree has changes, and else its parent.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"ibstress/results/compare"
)

var errAllocation = errors.New("new allocations")

// gate is one comparison to make.
type gate struct {
	dir, base        string
	bench, benchtime string
	count            int
	out              io.Writer
}

func main() {
	g := gate{dir: ".", out: os.Stdout}
	flag.StringVar(&g.bench, "bench", ".", "run the benchmarks that match `REGEXP`")
	flag.StringVar(&g.benchtime, "benchtime", "100ms", "run each for `D`, a time or a count such as 100x")
	flag.IntVar(&g.count, "count", 6, "run each `N` times on each side")
	flag.Parse()
	if g.base = flag.Arg(0); flag.NArg() > 1 || g.count < 2 {
		fmt.Fprintln(os.Stderr, "usage: gate [-bench REGEXP] [-count N] [-benchtime D] [BASE], with N at least 2")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := g.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "gate:", err)
		os.Exit(1)
	}
}

func (g gate) run(ctx context.Context) error {
	scratch, err := os.MkdirTemp("", "ibstress-gate-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	root, err := output(ctx, g.dir, "go", "list", "-m", "-f", "{{.Dir}}")
	if err != nil {
		return err
	}
	work, err := build(ctx, "the working tree", root, scratch+"/new.test")
	if err != nil {
		return err
	}
	base, err := buildBase(ctx, root, g.base, scratch)
	if err == nil {
		err = g.interleave(ctx, base, work)
	}
	if err == nil {
		err = g.judge(base, work)
	}
	if err == nil {
		err = g.judgeSpeed(ctx, base, work)
	}
	if why, ok := errors.AsType[noBase](err); ok && g.base == "" && ctx.Err() == nil { // a base that was asked for must work
		return g.alone(ctx, work, why)
	}
	return err
}

// interleave runs the sides in turn, and swaps who goes first, so that a drift of the machine hits both alike.
func (g gate) interleave(ctx context.Context, base, work *tree) error {
	fmt.Fprintf(g.out, "Running the benchmarks of %s (old) and %s (new), %d times each\n\n", base.name, work.name, g.count)
	for turn := range 2 * g.count {
		if turn%4 == 0 || turn%4 == 3 {
			if err := g.measure(ctx, base); err != nil {
				return noBase(err.Error())
			}
		} else if err := g.measure(ctx, work); err != nil {
			return err
		}
	}
	return nil
}

func (g gate) measure(ctx context.Context, t *tree) error {
	text, err := output(ctx, t.dir, t.binary, "-test.run=^$", "-test.benchmem", "-test.bench="+g.bench, "-test.benchtime="+g.benchtime)
	if err != nil {
		return fmt.Errorf("the benchmarks of %s failed: %w", t.name, err)
	}
	if !strings.Contains("\n"+text, "\nBenchmark") {
		return fmt.Errorf("no benchmark of %s matches %q", t.name, g.bench)
	}
	t.text = append(t.text, text+"\n"...)
	return nil
}

// alone shows that the benchmarks work, where there is nothing to hold them against.
func (g gate) alone(ctx context.Context, work *tree, why noBase) error {
	work.text = nil
	if err := g.measure(ctx, work); err != nil {
		return err
	}
	_, err := fmt.Fprintf(g.out, "%s\nNothing was compared: %s\n", work.text, why)
	return err
}

func (g gate) judge(base, work *tree) error {
	var before, after compare.Side
	if err := errors.Join(before.AddBenchmarks(base.name, bytes.NewReader(base.text)), after.AddBenchmarks(work.name, bytes.NewReader(work.text))); err != nil {
		return err
	}
	c := compare.Compare(&before, &after, compare.NoGate)
	if len(c.Rows) == 0 {
		return noBase("the sides have no benchmark in common")
	}
	if err := c.WriteTable(g.out); err != nil {
		return err
	}
	fmt.Fprintln(g.out)
	for _, note := range append(c.Notes, c.Obstacles...) {
		fmt.Fprintln(g.out, "Note:", note)
	}
	var grown []string
	for _, row := range c.Rows {
		if strings.HasPrefix(row.Figure, "allocs/") && grew(row.Old.Values, row.New.Values) {
			grown = append(grown, fmt.Sprintf("%s went from %g to %g %s", row.Subject, row.Old.Median, row.New.Median, row.Figure))
		}
	}
	if len(grown) > 0 {
		return fmt.Errorf("%w: %s", errAllocation, strings.Join(grown, "; "))
	}
	_, err := fmt.Fprintln(g.out, "No new allocation.")
	return err
}

// grew reports whether sorted counts of allocations rose. Most are exact, and
// then any rise counts; where they vary, the gap must exceed what they vary by.
func grew(before, after []float64) bool {
	most, least := before[len(before)-1], after[0]
	return least-most > min(most-before[0], after[len(after)-1]-least)
}
