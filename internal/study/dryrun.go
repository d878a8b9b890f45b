package study

import (
	"fmt"
	"io"
	"strings"

	"ibstress/internal/human"
	"ibstress/results/compare"
)

// outline is a study as its dry run tells it: its course in words, and the trials that are known beforehand.
type outline struct {
	course string
	trials [][]value
}

func (w Sweep) outline(round [][]value) outline {
	course := human.Plural(w.Count, "trial") + " of each of the runs below"
	if most := w.mostCount(round); w.MaxRegress != compare.NoGate && most > w.Count {
		course += fmt.Sprintf(", and up to %d until there is a verdict", most)
	}
	if w.comparesBuilds() {
		course += fmt.Sprintf("; a load that is over sooner repeats for %v, unless --rounds or --duration is given", soundLength)
	}
	return outline{course, round}
}

func (s Search) outline() outline {
	course := fmt.Sprintf("first the run below; it then doubles %s until a trial FAILS, or up to %s, and closes in on that limit",
		s.Vary, human.Number(s.Max))
	return outline{course, [][]value{{numberOf(s.Vary, s.Start)}}}
}

func (s *Study) writeOutline(w io.Writer) error {
	var page strings.Builder
	fmt.Fprintf(&page, "Dry run of %s: %s\n", s.Saved.Study, s.outline.course)
	for _, values := range s.outline.trials {
		plan, err := s.plan(values)
		if err != nil {
			return err
		}
		var names []string
		for _, v := range values {
			names = append(names, v.Key+" "+v.String())
		}
		if err := plan.WriteDryRun(&page, "\nWith "+strings.Join(names, ", ")); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, page.String())
	return err
}
