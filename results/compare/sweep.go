package compare

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"ibstress/results"
)

// Sweep judges each value of a sweep against the first. If two settings varied,
// it judges the values of the first, at each value of the second.
func Sweep(study *results.Study, maxRegress float64) (*Comparison, error) {
	key, name := study.Vary, func(t *results.Trial) string { return setting(study, t) }
	if study.Series != "" {
		key, name = study.Series, func(t *results.Trial) string { return study.Series + "=" + t.Series }
	}
	values := study.Curves()
	if study.Series == "" {
		values = results.Repeats(study.Trials)
	}
	if study.Study != "sweep" || len(values) < 2 {
		return nil, errors.New("it takes a sweep with two values or more")
	}
	before, after := &Side{Name: name(&values[0][0])}, new(Side)
	if study.Partial {
		before.flaw("the sweep is partial")
	}
	var names []string
	for _, value := range values[1:] {
		names = append(names, name(&value[0]))
		for side, repeats := range map[*Side][]results.Trial{before: values[0], after: value} {
			for i := range repeats {
				t := &repeats[i]
				var subject []string
				if len(values) > 2 {
					subject = append(subject, name(&value[0]))
				}
				if study.Series != "" {
					subject = append(subject, setting(study, t))
				}
				r := run{name: "a trial of " + study.TrialName(t), subject: strings.Join(subject, " "),
					asIs: key == "window" || key == "workers", Result: &t.Result}
				if err := side.addRun(r); err != nil {
					return nil, err
				}
			}
		}
	}
	after.Name = strings.Join(names, ", ")
	c := compare(before, after, maxRegress, nil) // one command line made both sides
	if before.runs[0].asIs {
		c.Notes = append(c.Notes, fmt.Sprintf("a change comes from ibstress's %s, and is none of the SM", key))
	}
	return c, nil
}

// setting returns the value of a trial as KEY=VALUE.
func setting(study *results.Study, t *results.Trial) string {
	return study.Vary + "=" + cmp.Or(t.Label, strconv.FormatFloat(t.Value, 'f', -1, 64))
}
