package report

import (
	"cmp"
	"fmt"
	"slices"

	"ibstress/internal/human"
	"ibstress/results"
)

// study is a sweep or a capacity search, with its trials made ready to show.
type study struct {
	*results.Study
	name   string
	trials []run
}

func newStudy(name string, s *results.Study) (study, error) {
	st := study{Study: s, name: name}
	for i := range s.Trials {
		trial := &s.Trials[i]
		r, err := newRun(s.TrialName(trial), &trial.Result)
		if err != nil {
			return st, fmt.Errorf("trial %d: %w", i+1, err)
		}
		r.fault = trial.Fault
		st.trials = append(st.trials, r)
	}
	return st, nil
}

func (s study) verdict() verdict {
	v := verdict{Name: s.name, Good: !s.Partial && len(s.trials) > 0, Simulated: s.Simulated, Note: s.Study.TargetNote()}
	bad := 0
	for _, r := range s.trials {
		if !r.Verdict().Good {
			bad++
		}
	}
	outcome := human.Plural(len(s.trials), "trial")
	switch answer := s.answer(); {
	case answer != "": // a search must overshoot, so trials that fail are no fault
		outcome = answer + ", found in " + outcome
	case bad == 0 && len(s.trials) > 0:
		outcome += ", all done"
	case bad > 0:
		outcome += fmt.Sprintf(", of which %d did not pass", bad)
		v.Good = false
	}
	if s.Partial {
		outcome = "partial, cut short after " + outcome
	}
	v.Text = fmt.Sprintf("%s of %s on %s: %s", s.Study.Study, s.Profile, s.Target, outcome)
	for _, f := range s.Findings {
		v.addFinding(f)
		v.Good = v.Good && f.Name != "missed_limit"
	}
	v.Cautions = append(v.Cautions, s.Study.Cautions()...)
	return v
}

// answer returns what a search found; nothing if no trial passed.
func (s study) answer() string {
	bound := ""
	if slices.ContainsFunc(s.Findings, func(f results.Finding) bool { return slices.Contains(cautionary, f.Name) }) {
		bound = "at least "
	}
	for _, f := range s.Findings {
		switch {
		case f.Value <= 0 || len(s.trials) == 0:
		case f.Name == "capacity":
			return bound + human.Rate(f.Value) + " " + s.trials[0].Unit() + "/s"
		case f.Name == "largest_fabric":
			return bound + human.Number(f.Value) + " ports"
		}
	}
	return ""
}

// curves returns one for each series. With named, theirs begin with the study's name.
func (s study) curves(named bool) (curves []curve) {
	for _, series := range s.Curves() {
		c := curve{Study: s.Study, name: s.name, repeats: map[float64][]run{}, labels: map[float64]string{}}
		if s.Series != "" {
			if c.name = s.Series + " " + series[0].Series; named {
				c.name = s.name + ": " + c.name
			}
		}
		for i, t := range s.Trials {
			if t.Series == series[0].Series {
				c.repeats[t.Value], c.labels[t.Value] = append(c.repeats[t.Value], s.trials[i]), t.Label
			}
		}
		curves = append(curves, c)
	}
	return curves
}

// typical returns the trial with the median rate of each value, for as many values as
// there are colours. Of several curves it takes the last value of each.
func (s study) typical() []run {
	var groups [][]run
	curves := s.curves(false)
	for _, c := range curves {
		values := c.values()
		if len(curves) > 1 {
			values = values[len(values)-1:]
		}
		for _, x := range values {
			groups = append(groups, c.repeats[x])
		}
	}
	var runs []run
	n := min(len(groups), len(palette))
	for i := range n {
		repeats := groups[i*(len(groups)-1)/max(n-1, 1)]
		slices.SortFunc(repeats, func(a, b run) int { return cmp.Compare(a.RatePerS, b.RatePerS) })
		r := repeats[len(repeats)/2]
		r.Color = i
		runs = append(runs, r)
	}
	return runs
}
