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
	regressed := len(c.Regressions()) > 0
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
	worse := add(map[bool]string{true: "worse, within the limit", false: "significantly worse"}[gated], c.describe, is(Worse))
	better := add("better", c.describe, is(Better))
	if len(parts) == 0 && !add("no change shown", c.describe, func(r Row) bool { return r.Outcome == Same && r.Change != 0 }) {
		parts = append(parts, "no change")
	}
	switch {
	case regressed || !gated && worse:
	case !gated:
		parts = append(parts, "no figure is significantly worse")
	case add("noise could hide a regression"+limit, Row.describeHidden, c.couldHide):
	case better && !worse:
		parts = append(parts, "nothing is worse by more than "+human.Percent(c.maxRegress))
	default:
		parts = append(parts, "no significant regression"+limit)
	}
	if c.linksDiffer {
		parts = append(parts, "but the lab links differ")
	}
	for i, part := range parts {
		parts[i] = strings.ToUpper(part[:1]) + part[1:]
	}
	return strings.Join(parts, ". ")
}

// Conclusive reports whether the repeats could have shown a regression in every figure that was judged.
func (c *Comparison) Conclusive() bool {
	return len(c.Obstacles) == 0 && !c.linksDiffer && (c.maxRegress == NoGate || !slices.ContainsFunc(c.Rows, c.couldHide))
}

func (c *Comparison) couldHide(r Row) bool {
	return (r.Outcome == Same || r.Outcome == Worse) && r.hidden() > c.maxRegress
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

func (r Row) describeHidden() string {
	if loss := r.hidden(); !math.IsInf(loss, 0) {
		return fmt.Sprintf("%s up to %.0f%% worse", r.name(), math.Ceil(100*loss))
	}
	return r.name() + " from 0"
}
