package study

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"ibstress/internal/human"
	"ibstress/internal/output"
	"ibstress/internal/ui"
	"ibstress/internal/userfile"
	"ibstress/results"
)

// progress is the line for a trial that has just ended.
func (s *Study) progress(t *results.Trial) string {
	trial, figure := fmt.Sprint("trial ", len(s.Saved.Trials)), human.Rate(t.Result.RatePerS)+" a second"
	if s.planned > 0 {
		trial += fmt.Sprint(" of ", s.planned)
	}
	if ns, ok := t.Result.AllBack(); ok && (s.sizing() || t.Result.IsStorm()) {
		figure = "all back in " + human.Duration(ns)
	}
	return fmt.Sprintf("%s, %s: %s, %s", trial, s.Saved.TrialName(t), figure, outcome(t))
}

// Write writes the files, and then the table. If a file fails it rescues the record.
// With no trial to show it leaves the files as they were.
func (s *Study) Write(ui *ui.UI) error {
	if len(s.Saved.Trials) == 0 {
		return nil
	}
	errJSON := output.Save(s.Outputs.JSON, s.Saved.Partial, ui, s.Saved.WriteJSON)
	errBench := output.Save(s.Outputs.Bench, s.Saved.Partial, ui, s.writeBench)
	var errMarkdown error
	summary := s.Outputs.Summary(ui)
	if s.markdown {
		summary = ui.Stderr
	}
	errSummary := output.WriteSummary(s.writeText, summary, ui)
	if s.markdown && s.judged != nil {
		errMarkdown = userfile.Write(userfile.Stdout, ui.Stdout, s.writeMarkdown)
	}
	err := errors.Join(errJSON, errBench, errSummary, errMarkdown)
	if err != nil && (s.Outputs.JSON == "" || errJSON != nil) {
		return fmt.Errorf("%w; %s", err, output.Rescue(s.Saved.WriteJSON, ui))
	}
	return err
}

func (s *Study) writeText(w io.Writer) error {
	_, err := io.WriteString(w, human.Printable(s.text()))
	return err
}

// writeMarkdown writes the comparison, with the study's findings and cautions among its notes.
func (s *Study) writeMarkdown(w io.Writer) error {
	judged := *s.judged
	judged.Notes = slices.Concat(judged.Notes, s.notes())
	return judged.WriteMarkdown(w)
}

// notes returns the study's findings, and then those of its trials.
func (s *Study) notes() (notes []string) {
	for _, f := range s.Saved.Diagnose().Findings {
		notes = append(notes, strings.ReplaceAll(f.String(), "\n", ": "))
	}
	return notes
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
	latency := func(ns int64) string {
		if ns == 0 {
			return ""
		}
		return human.Duration(ns)
	}
	return []column{
		{"all back", func(r *results.Result) string {
			if ns, ok := r.AllBack(); ok && !r.IsPaced() {
				return human.Duration(ns)
			} else if !ok && r.Back() != nil && len(r.Ports.Failed) > 0 {
				return "not all"
			}
			return ""
		}},
		{unit + "/s", func(r *results.Result) string { return human.Rate(r.RatePerS) }},
		{"p50", func(r *results.Result) string { return latency(r.LatencyNS.P50) }},
		{"p99", func(r *results.Result) string { return latency(r.LatencyNS.P99) }},
		{"timeouts", func(r *results.Result) string {
			if r.Unit() == results.Calls {
				return ""
			}
			t, _ := r.Totals() // the run has added them up once already
			return human.Percent(t.TimeoutShare())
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
	target := saved.Target
	if saved.Simulated {
		target += " (simulated)"
	}
	verdict := saved.Diagnose().Verdict.Text
	if s.judged != nil && !saved.IsCurve() { // the answer is the judgement
		fmt.Fprintln(&page, s.judged.Verdict())
	}
	fmt.Fprintf(&page, "%s of %s on %s: %s\n  target: %s\n\n",
		saved.Study, saved.Profile, target, verdict, saved.TargetNote())

	shown := slices.DeleteFunc(columns(first.Unit()), func(c column) bool {
		return !slices.ContainsFunc(saved.Trials, func(t results.Trial) bool { return c.cell(&t.Result) != "" })
	})
	table := tabwriter.NewWriter(&page, 0, 0, 2, ' ', tabwriter.AlignRight)
	if saved.Series != "" {
		fmt.Fprintf(table, "%s\t", saved.Series)
	}
	fmt.Fprintf(table, "%s\t", saved.Vary)
	for _, c := range shown {
		fmt.Fprintf(table, "%s\t", c.title)
	}
	fmt.Fprintln(table, "  outcome")
	for i := range saved.Trials {
		t := &saved.Trials[i]
		if saved.Series != "" {
			fmt.Fprintf(table, "%s\t", t.Series)
		}
		fmt.Fprintf(table, "%s\t", t.ValueText())
		for _, c := range shown {
			fmt.Fprintf(table, "%s\t", c.cell(&t.Result))
		}
		fmt.Fprintf(table, "  %s\n", outcome(t))
	}
	_ = table.Flush() // into memory
	if notes := s.notes(); len(notes) > 0 {
		page.WriteString("\n  " + strings.Join(notes, "\n  ") + "\n")
	}
	if s.judged != nil {
		page.WriteString("\n")
		_ = s.judged.WriteText(&page)
	}
	return page.String()
}
