package study

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"ibstress/internal/human"
	"ibstress/internal/outfile"
	"ibstress/internal/output"
	"ibstress/internal/ui"
	"ibstress/results"
)

// progress is the line for a trial that has just ended.
func (s *Study) progress(value float64, r *results.Result) string {
	trial := fmt.Sprint("trial ", len(s.Saved.Trials))
	if s.planned > 0 {
		trial += fmt.Sprint(" of ", s.planned)
	}
	return fmt.Sprintf("%s, %s %s: %s a second, %s", trial, s.Saved.Vary, number(value), human.Rate(r.RatePerS), outcome(r))
}

// Write writes the files, and then the table. If a file fails it rescues the record.
// With no trial to show it leaves the files as they were.
func (s *Study) Write(ui *ui.UI) error {
	if len(s.Saved.Trials) == 0 {
		return nil
	}
	var errJSON, errBench error
	if name := s.Outputs.JSON; name != "" {
		errJSON = outfile.Write(name, ui.Stdout, s.Saved.WriteJSON)
	}
	if name := s.Outputs.Bench; name != "" {
		errBench = outfile.Write(name, ui.Stdout, s.writeBench)
	}
	if text := s.text(); writeString(s.Outputs.Summary(ui), text) != nil {
		_ = writeString(ui.Stderr, text) // the last place left
	}
	err := errors.Join(errJSON, errBench)
	if err != nil && (s.Outputs.JSON == "" || errJSON != nil) {
		return fmt.Errorf("%w; %s", err, output.Rescue(s.Saved.WriteJSON, ui))
	}
	return err
}

func writeString(w io.Writer, text string) error {
	_, err := io.WriteString(w, text)
	return err
}

func (s *Study) writeBench(w io.Writer) error {
	for i := range s.Saved.Trials {
		if err := s.Saved.Trials[i].Result.WriteBench(w); err != nil {
			return err
		}
	}
	return nil
}

// column is one figure of the table. Its cell is empty for a trial without it.
type column struct {
	title string
	cell  func(r *results.Result) string
}

func columns(unit string) []column {
	sm := func(cell func(*results.SMUsage) string) func(*results.Result) string {
		return func(r *results.Result) string {
			if r.SM == nil {
				return ""
			}
			return cell(r.SM)
		}
	}
	return []column{
		{unit + "/s", func(r *results.Result) string { return human.Rate(r.RatePerS) }},
		{"p50", func(r *results.Result) string { return human.Duration(r.LatencyNS.P50) }},
		{"p99", func(r *results.Result) string { return human.Duration(r.LatencyNS.P99) }},
		{"timeouts", func(r *results.Result) string {
			if r.Unit() != mads {
				return ""
			}
			t, _ := r.Totals() // the run has added them up once already
			return human.Percent(t.TimeoutShare())
		}},
		{"all back", func(r *results.Result) string {
			if ns, ok := allBack(r); ok && !paced(r) {
				return human.Duration(ns)
			}
			return ""
		}},
		{"SM CPU", sm(func(u *results.SMUsage) string { return human.Duration(u.CPUNS) })},
		{"SM memory", sm(func(u *results.SMUsage) string { return human.Bytes(float64(u.PeakRSS)) })},
	}
}

// text returns the summary for people: every trial, and the conclusions.
func (s *Study) text() string {
	saved := &s.Saved
	first := &saved.Trials[0].Result
	var page strings.Builder
	target, trials := saved.Target, human.Plural(len(saved.Trials), "trial")
	if saved.Simulated {
		target += " (simulated)"
	}
	if saved.Partial {
		trials = "partial, cut short after " + trials
	}
	fmt.Fprintf(&page, "%s of %s on %s: %s\n  target: %s\n\n", saved.Study, saved.Profile, target, trials, first.TargetNote)

	shown := slices.DeleteFunc(columns(first.Unit()), func(c column) bool {
		return !slices.ContainsFunc(saved.Trials, func(t results.Trial) bool { return c.cell(&t.Result) != "" })
	})
	table := tabwriter.NewWriter(&page, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "%s\t", saved.Vary)
	for _, c := range shown {
		fmt.Fprintf(table, "%s\t", c.title)
	}
	fmt.Fprintln(table, "  outcome")
	var notes []string
	for i := range saved.Trials {
		value, r := number(saved.Trials[i].Value), &saved.Trials[i].Result
		fmt.Fprintf(table, "%s\t", value)
		for _, c := range shown {
			fmt.Fprintf(table, "%s\t", c.cell(r))
		}
		fmt.Fprintf(table, "  %s\n", outcome(r))
		if caveats := r.Caveats(); len(caveats) > 0 && notes == nil && saved.Study == "sweep" {
			notes = []string{fmt.Sprintf("at %s %s %s", saved.Vary, value, caveats[0])}
		}
	}
	_ = table.Flush() // into memory
	for _, f := range slices.Backward(saved.Findings) {
		notes = slices.Insert(notes, 0, f.Text)
	}
	if len(notes) > 0 {
		page.WriteString("\n  " + strings.Join(notes, "\n  ") + "\n")
	}
	return page.String()
}
