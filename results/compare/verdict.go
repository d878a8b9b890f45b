package compare

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"ibstress/internal/human"
)

// Verdict returns the judgement as a sentence: what changed, and by how much.
func (c *Comparison) Verdict() string {
	regressed := c.has(Regressed)
	switch {
	case regressed:
	case len(c.Obstacles) > 1:
		return fmt.Sprintf("Cannot judge: %s (and %s)", c.Obstacles[0], human.Plural(len(c.Obstacles)-1, "more reason"))
	case len(c.Obstacles) == 1:
		return "Cannot judge: " + c.Obstacles[0]
	}
	var parts []string
	add := func(heading string, text func(Row) string, has func(Row) bool) bool {
		list := c.list(text, has)
		if list != "" {
			parts = append(parts, heading+": "+list)
		}
		return list != ""
	}
	is := func(o Outcome) func(Row) bool { return func(r Row) bool { return r.Outcome == o } }
	gated, limit := c.maxRegress != NoGate, " of more than "+human.Percent(c.maxRegress)
	add("regression"+limit, c.describe, is(Regressed))
	if !regressed && c.has(Undecided) {
		add("cannot judge: a regression"+limit+" is neither shown nor ruled out", c.describeHidden, is(Undecided))
		parts = append(parts, "try more repeats, longer runs or a quieter machine")
	}
	if gated {
		add("worse, within the limit", c.describe, is(Worse))
	} else {
		add("significantly worse", c.describe, is(Worse))
	}
	add("better", c.describe, is(Better))
	if len(parts) == 0 &&
		!add("within noise", c.describe, func(r Row) bool { return r.Outcome == Same && r.Change != 0 }) {
		parts = append(parts, "no change")
	}
	switch {
	case regressed || c.has(Undecided):
	case gated:
		parts = append(parts, "no regression"+limit)
	case !c.has(Worse):
		parts = append(parts, "no figure is significantly worse")
	}
	for i, part := range parts {
		parts[i] = strings.ToUpper(part[:1]) + part[1:]
	}
	return strings.Join(parts, ". ")
}

// listed is the most figures that a part of the verdict names.
const listed = 4

// list describes some rows: of many, the first of each subject.
func (c *Comparison) list(text func(Row) string, has func(Row) bool) string {
	rows := slices.DeleteFunc(slices.Clone(c.Rows), func(r Row) bool { return !has(r) })
	all := len(rows)
	if all > listed {
		rows = slices.CompactFunc(rows, func(a, b Row) bool { return a.Subject == b.Subject })
	}
	var texts []string
	for _, row := range rows[:min(len(rows), listed)] {
		texts = append(texts, text(row))
	}
	if more := all - len(texts); more > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(texts, ", ")
}

func (r Row) name() string { return strings.TrimSpace(r.Subject + " " + r.Figure) }

// describe gives a row's change, and for a rate also what the percentage hides.
func (c *Comparison) describe(r Row) string {
	if r.newlyFails() {
		failing := slices.DeleteFunc(slices.Clone(r.New.Values), func(share float64) bool { return share == 0 })
		return fmt.Sprintf("%s in %d of %d new runs, and in no old one", r.name(), len(failing), len(r.New.Values))
	}
	text, cost := r.name()+" "+r.change(), 1+r.loss()
	switch {
	case r.like.better < 0 || r.Old.Median <= 0 || r.New.Median <= 0:
	case cost >= 2:
		text += fmt.Sprintf(" (%.1f times slower)", cost)
	case cost <= 0.5:
		text += fmt.Sprintf(" (%.1f times as fast)", 1/cost)
	case r.Outcome == Regressed && -r.Change <= c.maxRegress:
		text += fmt.Sprintf(" (%+.1f%% time for one operation)", 100*r.loss())
	}
	return text
}

// describeHidden gives a row's change, and the largest loss that the repeats leave open.
func (c *Comparison) describeHidden(r Row) string {
	if loss := r.hidden(z95); !math.IsInf(loss, 0) {
		return fmt.Sprintf("%s and perhaps %.0f%% worse", c.describe(r), math.Ceil(100*loss))
	}
	return c.describe(r)
}
