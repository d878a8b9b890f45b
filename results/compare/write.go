package compare

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/perf/benchunit"

	"ibstress/internal/human"
)

const shareUnit = "failures/op"

// WriteText writes the comparison as a table for a terminal, with the verdict last.
func (c *Comparison) WriteText(w io.Writer) error {
	out := new(strings.Builder)
	fmt.Fprintf(out, "old: %s\nnew: %s\n\n", c.Old, c.New)
	if err := c.WriteTable(out); err != nil {
		return err
	}
	if len(c.Rows) > 0 {
		fmt.Fprintln(out)
	}
	for _, remark := range c.remarks() {
		fmt.Fprintln(out, remark)
	}
	fmt.Fprintln(out, c.Verdict())
	_, err := io.WriteString(w, human.Printable(out.String()))
	return err
}

// WriteTable writes the table of WriteText alone.
func (c *Comparison) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, cells := range c.Table() {
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// WriteMarkdown writes the comparison for a pull request, with the verdict first.
func (c *Comparison) WriteMarkdown(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "**%s**\n\nOld: %s. New: %s.\n\n", escape(c.Verdict()), escape(c.Old), escape(c.New))
	for i, cells := range c.Table() {
		for _, cell := range cells {
			fmt.Fprintf(out, "| %s ", escape(cell))
		}
		fmt.Fprintln(out, "|")
		if i == 0 {
			fmt.Fprintln(out, strings.Repeat("|---", len(cells))+"|")
		}
	}
	for _, remark := range c.remarks() {
		fmt.Fprintf(out, "\n%s\n", escape(remark))
	}
	return out.Flush()
}

var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|~&$@#]")

func escape(text string) string {
	return markup.ReplaceAllString(human.Printable(strings.Join(strings.Fields(text), " ")), `\$0`)
}

// remarks are the notes, and the obstacles that the verdict does not name.
func (c *Comparison) remarks() []string {
	var remarks []string
	for _, note := range c.Notes {
		remarks = append(remarks, "Note: "+note)
	}
	for i, obstacle := range c.Obstacles {
		if i > 0 || len(c.Regressions()) > 0 {
			remarks = append(remarks, "Cannot judge: "+obstacle)
		}
	}
	return remarks
}

// Table returns the cells of a heading and of each row, with a first column of subjects if there are any.
func (c *Comparison) Table() [][]string {
	if len(c.Rows) == 0 {
		return nil
	}
	subjects := slices.ContainsFunc(c.Rows, func(r Row) bool { return r.Subject != "" })
	pkg, _, _ := strings.Cut(c.Rows[0].Subject, " ")
	if strings.Contains(pkg, "=") ||
		slices.ContainsFunc(c.Rows, func(r Row) bool { return !strings.HasPrefix(r.Subject, pkg+" ") }) {
		pkg = "" // only a package that all rows share goes without saying
	}
	table := [][]string{{"", "figure", "old", "new", "change", "p", "n", "outcome"}}
	for i, r := range c.Rows {
		subject := strings.TrimPrefix(r.Subject, pkg+" ")
		if i > 0 && c.Rows[i-1].Subject == r.Subject {
			subject = ""
		}
		table = append(table, []string{
			subject, r.Figure, r.Old.format(r.like.unit), r.New.format(r.like.unit), r.change(),
			fmt.Sprintf("%.3f", r.P),
			fmt.Sprintf("%d+%d", len(r.Old.Values), len(r.New.Values)), r.outcome(),
		})
	}
	for i := 0; !subjects && i < len(table); i++ {
		table[i] = table[i][1:]
	}
	return table
}

// String returns the outcome in a word or two.
func (o Outcome) String() string {
	return [...]string{"not judged", "same", "better", "worse", "REGRESSION", "cannot judge"}[o]
}

func (r Row) outcome() string {
	if r.Outcome == Same && r.Change != 0 {
		return "within noise"
	}
	return r.Outcome.String()
}

func (r Row) change() string {
	switch {
	case math.IsInf(r.Change, 0) || r.newlyFails():
		return "from 0"
	case r.Change == 0:
		return "0%"
	}
	return fmt.Sprintf("%+.1f%%", 100*r.Change)
}

// format returns the median, and how far the furthest repeat was from it.
func (s Sample) format(unit string) string {
	var text string
	switch v := s.Median; {
	case unit == shareUnit:
		text = human.Percent(v)
	case isTime(unit) && v >= 1e-6:
		text = human.Duration(int64(math.Round(v * 1e9)))
	case isTime(unit):
		text = human.Rate(v*1e9) + " ns"
	case v < 0 || v >= 1e9:
		text = benchunit.Scale(v, benchunit.Decimal)
	case v == math.Trunc(v):
		text = human.Count(int64(v))
	default:
		text = human.Rate(v)
	}
	if strings.HasSuffix(unit, "/s") {
		text += "/s"
	}
	if spread := max(s.Median-s.Values[0], s.Values[len(s.Values)-1]-s.Median); spread > 0 && s.Median > 0 {
		text += fmt.Sprintf(" ±%.0f%%", math.Ceil(100*spread/s.Median))
	}
	return text
}
