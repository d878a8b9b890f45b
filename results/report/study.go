package report

import (
	"cmp"
	"fmt"
	"slices"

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
		if trial.Fault != "" {
			r.diagnosis.Verdict = results.Verdict{Outcome: results.Fail, Text: trial.Fault}
		}
		st.trials = append(st.trials, r)
	}
	return st, nil
}

func (s study) verdict() verdict {
	d := s.Diagnose()
	v := verdict{
		Name: s.name, Text: fmt.Sprintf("%s of %s on %s: %s", s.Study.Study, s.Profile, s.Target, d.Verdict.Text),
		Outcome: d.Verdict.Outcome, Simulated: s.Simulated, Note: s.TargetNote(),
	}
	v.addFindings(d)
	return v
}

// curves returns one for each series. With named, theirs begin with the study's name.
func (s study) curves(named bool) (curves []curve) {
	for _, series := range s.Curves() {
		c := curve{Study: s.Study, name: s.name, repeats: map[float64][]run{}, labels: map[float64]string{}}
		if s.Series != "" {
			c.name = s.Series + " " + series[0].Series
			if named {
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
