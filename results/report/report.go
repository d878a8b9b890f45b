// Package report draws saved results and studies as one HTML page that needs no
// network and no script.
package report

import (
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"ibstress/internal/human"
	"ibstress/results"
)

// Input is a saved result or study, with the name that the page gives it.
type Input struct {
	Name string
	results.Saved
}

//go:embed page.html
var pageSource string

// page is what the template shows, from the top down.
type page struct {
	Title    string
	Verdicts []verdict
	Tiles    []tile
	Sections []section
	// Details are the runs whose summaries and settings can be unfolded.
	Details []run
}

type verdict struct {
	Name, Text, Note        string
	Good, Simulated         bool
	Facts, Faults, Cautions []string
}

type tile struct{ Value, Label string }

type section struct {
	Title  string
	Charts []chart
	Rows   []run
	// Keyed rows have the colours of the charts' lines.
	Keyed bool
}

// Write writes the page: the verdicts, then the curves of the studies, then the runs overlaid.
func Write(w io.Writer, inputs ...Input) error {
	if len(inputs) == 0 {
		return errors.New("nothing to report")
	}
	var p page
	var runs []run
	var studies []study
	for _, in := range inputs {
		if in.Study != nil {
			s, err := newStudy(in.Name, in.Study)
			if err != nil {
				return fmt.Errorf("%s: %w", in.Name, err)
			}
			s.color = len(studies)
			studies, p.Verdicts = append(studies, s), append(p.Verdicts, s.verdict())
			continue
		}
		r, err := newRun(in.Name, in.Result)
		if err != nil {
			return fmt.Errorf("%s: %w", in.Name, err)
		}
		r.Color = len(runs)
		runs, p.Verdicts = append(runs, r), append(p.Verdicts, r.verdict())
	}
	if p.Title = "ibstress: " + human.Plural(len(inputs), "result"); len(inputs) == 1 {
		p.Title, p.Verdicts[0].Name = "ibstress: "+inputs[0].Name, ""
	}
	if err := errors.Join(p.addStudies(studies), p.addRuns(runs)); err != nil {
		return err
	}
	return p.write(w)
}

func (p *page) addStudies(studies []study) error {
	var drawn []string
	for _, s := range studies {
		if len(s.trials) > 0 && !slices.Contains(drawn, s.Vary) {
			drawn = append(drawn, s.Vary)
			alike := slices.DeleteFunc(slices.Clone(studies), func(x study) bool { return x.Vary != s.Vary })
			p.Sections = append(p.Sections, section{Charts: studyCharts(alike)})
		}
	}
	for _, s := range studies {
		charts, err := runCharts(s.typical())
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		p.Sections = append(p.Sections, section{Title: "The trials of " + s.name, Rows: s.trials},
			section{Title: "Typical trials, overlaid", Charts: charts})
		p.Details = append(p.Details, s.trials...)
	}
	return nil
}

func (p *page) addRuns(runs []run) error {
	if len(runs) == 0 {
		return nil
	}
	charts, err := runCharts(runs)
	if p.Details = append(p.Details, runs...); len(p.Verdicts) == 1 {
		p.Tiles, p.Sections = runs[0].tiles(), []section{{Charts: charts}}
		return err
	}
	p.Sections = append(p.Sections, section{Title: "Runs", Rows: runs, Keyed: len(runs) > 1}, section{Charts: charts})
	return err
}

func (p *page) write(w io.Writer) error {
	t, err := template.New("page").Parse(pageSource)
	if err != nil {
		return err
	}
	return t.Execute(w, p)
}

// run is a result made ready to show.
type run struct {
	*results.Result
	Name string
	style
	totals results.Totals
	// fault is why a study did not pass the run.
	fault string
}

// Verdict is the result's own, unless a study found fault with it.
func (r run) Verdict() results.Verdict {
	if r.fault != "" {
		return results.Verdict{Text: r.fault}
	}
	return r.Result.Verdict()
}

func newRun(name string, r *results.Result) (run, error) {
	totals, err := r.Totals()
	return run{Result: r, Name: name, totals: totals}, err
}

func (r run) verdict() verdict {
	outcome := r.Verdict()
	v := verdict{
		Name: r.Name, Text: fmt.Sprintf("%s on %s: %s", r.Result.Name(), r.Target, outcome.Text), Note: r.TargetNote,
		Good: outcome.Good, Simulated: r.Simulated, Faults: slices.Clone(r.Errors), Cautions: slices.Concat(r.Caveats(), r.Warnings),
	}
	if r.Shard.Of > 1 {
		v.Text += " (" + r.Shard.String() + ")"
	}
	for _, q := range r.Requirements {
		if q.Met {
			v.Facts = append(v.Facts, "Met "+q.String())
		} else {
			v.Faults = append(v.Faults, "Missed "+q.String())
		}
	}
	if failed := r.Ports.Failed; len(failed) > 0 {
		v.Faults = append(v.Faults, fmt.Sprintf("The first port that failed is %s: %s", failed[0].GUID, failed[0].Cause))
	}
	for _, f := range r.Findings {
		v.Facts = append(v.Facts, f.Text)
	}
	canaries, err := r.Canaries()
	if err != nil {
		v.Faults = append(v.Faults, err.Error())
	}
	for _, c := range canaries {
		v.Facts = append(v.Facts, c.Name+": "+c.String())
	}
	return v
}

func (r run) allBack() (ns int64, ok bool) {
	if b := r.Back(); b != nil {
		return b.Until(100)
	}
	return 0, false
}

// none stands for a figure that a run does not have.
const none = "–"

// Figures returns the run's headline figures, the same ones for every run.
func (r run) Figures() []tile {
	ports, back := none, none
	if r.Ports.Total > 0 {
		ports = human.Count(r.Ports.Total)
	}
	if ns, ok := r.allBack(); ok {
		back = human.Duration(ns)
	} else if r.Back() != nil {
		back = "never"
	}
	latency := func(ns int64) string {
		if r.totals.Latency.Count == 0 {
			return none
		}
		return human.Duration(ns)
	}
	return []tile{
		{ports, "ports"}, {human.Rate(r.RatePerS), r.Unit() + "/s"}, {back, "all ports back"},
		{latency(r.LatencyNS.P50), "p50"}, {latency(r.LatencyNS.P99), "p99"}, {latency(r.LatencyNS.Max), "max"},
		{human.Percent(r.totals.TimeoutShare()), "timeouts"}, {human.Count(r.totals.Failures()), "failed operations"},
	}
}

func (r run) tiles() []tile {
	return slices.DeleteFunc(r.Figures(), func(t tile) bool { return t.Value == none })
}

// Heads returns the headings of the section's table.
func (s section) Heads() []string {
	var heads []string
	for _, r := range s.Rows {
		for i, figure := range r.Figures() {
			if i == len(heads) {
				heads = append(heads, figure.Label)
			} else if heads[i] != figure.Label { // runs that count different things
				heads[i] = "operations/s"
			}
		}
	}
	return heads
}

// Summary returns the run's summary as the terminal showed it.
func (r run) Summary() (string, error) {
	var text strings.Builder
	err := r.WriteText(&text)
	return text.String(), err
}
