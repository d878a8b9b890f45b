package report

import (
	"io"
	"slices"
	"strings"

	"ibstress/results"
	"ibstress/results/compare"
)

// WriteComparison writes a page of old against new: the verdict, the figures, and then the repeats.
func WriteComparison(w io.Writer, c *compare.Comparison) error {
	p := page{Title: "ibstress: " + c.New + " against " + c.Old}
	before, after := c.Results()
	p.addComparison(c, "",
		slices.ContainsFunc(slices.Concat(before, after), func(r *results.Result) bool { return r.Simulated }))
	if len(before) == 0 || len(after) == 0 ||
		slices.ContainsFunc(c.Rows, func(r compare.Row) bool { return r.Subject != "" }) {
		return p.write(w) // the figures are not those of one run's repeats
	}
	sides := &results.Study{Vary: "side"}
	for i, repeats := range [][]*results.Result{before, after} {
		for _, r := range repeats {
			sides.Trials = append(sides.Trials,
				results.Trial{Value: float64(i + 1), Label: []string{"old", "new"}[i], Result: *r})
		}
	}
	s, err := newStudy("both sides", sides)
	if err != nil {
		return err
	}
	for i := range s.trials {
		s.trials[i].Name = sides.Trials[i].Label
	}
	if err := p.addStudies([]study{s}); err != nil {
		return err
	}
	return p.write(w)
}

// judge adds the comparison of a sweep's values, if it has one.
func (p *page) judge(s study, named bool) error {
	if !s.Judged() || s.Partial {
		return nil
	}
	limit, name := compare.NoGate, ""
	if s.MaxRegress != nil {
		limit = *s.MaxRegress
	}
	if named {
		name = s.name
	}
	c, err := compare.Sweep(s.Study, limit)
	switch {
	case err != nil:
	case !s.IsCurve():
		p.addComparison(c, name, s.Simulated)
	case len(c.Obstacles) == 0:
		p.Sections = append(p.Sections, section{Table: comparisonTable(c)})
	}
	return err
}

func (p *page) addComparison(c *compare.Comparison, name string, simulated bool) {
	text, more, _ := strings.Cut(c.Verdict(), ". ")
	v := verdict{Name: name, Text: text, Note: "Old: " + c.Old + ". New: " + c.New + ".", Cautions: c.Notes,
		Outcome: c.Outcome(), Simulated: simulated}
	if more != "" {
		v.Facts = strings.Split(more, ". ")
	}
	if len(c.Obstacles) > 1 {
		v.Faults = c.Obstacles
	}
	p.Verdicts = append(p.Verdicts, v)
	if len(c.Rows) > 0 {
		p.Sections = append(p.Sections, section{Table: comparisonTable(c)})
	}
}

func comparisonTable(c *compare.Comparison) *table {
	cells := c.Table()
	t := &table{Heads: cells[0], Caption: "Old is " + c.Old +
		". Medians, ± the furthest repeat; p is that of the Mann-Whitney U test, and n the repeats."}
	for i, texts := range cells[1:] {
		class := map[compare.Outcome]string{compare.Unjudged: "quiet", compare.Better: "gain",
			compare.Worse: "caution", compare.Undecided: "caution", compare.Regressed: "fault"}[c.Rows[i].Outcome]
		var row []cell
		for _, text := range texts {
			row = append(row, cell{Text: text, Class: class})
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}
