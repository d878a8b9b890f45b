// Package report draws saved results and studies as one HTML page that needs no
// network and no script.
package report

import (
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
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
	Timeline *timeline
	Sections []section
	// Details are the runs whose summaries and settings can be unfolded.
	Details []run
}

type verdict struct {
	Name, Text, Note        string
	Outcome                 results.Outcome
	Simulated               bool
	Facts, Faults, Cautions []string
}

// tile is a figure. Its note says whose it is, if it is not the SM's.
type tile struct{ Value, Label, Note string }

type section struct {
	Title  string
	Charts []chart
	Rows   []run
	// Keyed rows have the colours of the charts' lines.
	Keyed bool
	Table *table
	List  []cell
}

// table has names in its first column, and figures in the others.
type table struct {
	Heads   []string
	Rows    [][]cell
	Caption string
}

// cell has a bar behind it if Percent is not 0.
type cell struct {
	Text, Note, Class string
	Percent           int
}

// Write writes the page: the verdicts, then the curves of the studies, then the runs overlaid.
func Write(w io.Writer, inputs ...Input) error {
	if len(inputs) == 0 {
		return errors.New("nothing to report")
	}
	p := page{Title: "ibstress: " + human.Plural(len(inputs), "result")}
	if len(inputs) == 1 {
		p.Title = "ibstress: " + inputs[0].Name
	}
	var runs []run
	var studies []study
	for _, in := range inputs {
		var v verdict
		if in.Study != nil {
			s, err := newStudy(in.Name, in.Study)
			if err == nil {
				err = p.judge(s, len(inputs) > 1)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", in.Name, err)
			}
			studies, v = append(studies, s), s.verdict()
		} else {
			r, err := newRun(in.Name, in.Result)
			if err != nil {
				return fmt.Errorf("%s: %w", in.Name, err)
			}
			r.Color = len(runs)
			runs, v = append(runs, r), r.verdict()
		}
		if len(inputs) == 1 {
			v.Name = ""
		}
		p.Verdicts = append(p.Verdicts, v)
	}
	if err := errors.Join(p.addStudies(studies), p.addRuns(runs)); err != nil {
		return err
	}
	return p.write(w)
}

func (p *page) addStudies(studies []study) error {
	var curves []curve
	for _, s := range studies {
		curves = append(curves, s.curves(len(studies) > 1)...)
	}
	for len(curves) > 0 {
		first := curves[0]
		var alike, rest []curve
		for _, c := range curves {
			if c.Study == first.Study || c.Vary == first.Vary && !c.labelled() && !first.labelled() {
				c.color = len(alike)
				alike = append(alike, c)
			} else {
				rest = append(rest, c)
			}
		}
		p.Sections, curves = append(p.Sections, section{Charts: studyCharts(alike)}), rest
	}
	for _, s := range studies {
		typical := s.typical()
		charts, err := runCharts(typical)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		p.Sections = append(p.Sections, profileSection(typical),
			section{Title: "Typical trials, overlaid", Charts: charts},
			section{Title: "The trials of " + s.name, Rows: s.trials})
		p.Details = append(p.Details, s.trials...)
	}
	return nil
}

func (p *page) addRuns(runs []run) error {
	if len(runs) == 0 {
		return nil
	}
	charts, err := runCharts(runs)
	p.Details = append(p.Details, runs...)
	if len(p.Verdicts) == 1 {
		p.Tiles = runs[0].tiles()
		if runs[0].IsStorm() {
			p.leadWithStorm(runs[0])
		}
	} else {
		p.Sections = append(p.Sections, section{Title: "Runs", Rows: runs, Keyed: len(runs) > 1})
	}
	p.Sections = append(p.Sections, section{Charts: charts}, profileSection(runs))
	return err
}

func (p *page) write(w io.Writer) error {
	t, err := template.New("page").Parse(pageSource)
	if err != nil {
		return err
	}
	var html strings.Builder
	if err := t.Execute(&html, p); err != nil {
		return err
	}
	_, err = io.WriteString(w, human.Printable(html.String())) // it may go to a terminal
	return err
}
