package study

import (
	"fmt"
	"slices"
	"time"

	"ibstress/internal/job"
	"ibstress/internal/planner"
	"ibstress/results"
)

// soundLength is how long the loads of a short phase repeat, where trials are judged against each other.
// A few milliseconds say more about the machine's mood than about the SM.
const soundLength = time.Second

// shortPhase names a phase in the trials that are judged against each other: those with one value of the second setting, if any.
type shortPhase struct{ second, name string }

func phaseIn(values []value, name string) shortPhase { return shortPhase{fmt.Sprint(values[1:]), name} }

// repeatShortPhases looks at the first round. If some phase was short in all trials that are to be
// judged together, it will repeat from now on, and the round is dropped. It reports whether it was.
func (s *Study) repeatShortPhases(round [][]value) bool {
	isShort := map[shortPhase]bool{}
	for i, values := range round {
		spec, err := s.spec(values)
		if err != nil || s.setsLength(values) {
			return false
		}
		for _, phase := range spec.Phases {
			key := phaseIn(values, phase.Name)
			soFar, seen := isShort[key]
			isShort[key] = (soFar || !seen) && canRepeat(phase) && wasShort(&s.Saved.Trials[i].Result, phase.Name)
		}
	}
	for key, short := range isShort {
		if short {
			s.short = append(s.short, key)
		}
	}
	if s.short == nil {
		return false
	}
	s.Saved.Trials = nil
	s.env.UI.Note(fmt.Sprintf("that was too short to judge: starting again, with the short loads repeated for %v; "+
		"--rounds or --duration sets another length", soundLength))
	return true
}

// setsLength reports whether the command line gives any load its length.
func (s *Study) setsLength(values []value) bool {
	isLength := func(f planner.Flag) bool { return f.Key == "rounds" || f.Key == "duration" }
	return slices.ContainsFunc(s.template.Flags, isLength) || slices.ContainsFunc(values, func(v value) bool { return isLength(v.Flag) })
}

// canRepeat reports whether a measured phase's loads go by rounds, of which each is like the first.
func canRepeat(p job.Phase) bool {
	return !p.Unmeasured && len(p.Events) == 0 && !slices.ContainsFunc(p.Loads, func(l job.Paced) bool {
		kind := l.Kind()
		return !l.Canary && (kind.Storm || kind.Once || l.Duration > 0 && l.Rounds == 0)
	})
}

func wasShort(r *results.Result, phase string) bool {
	var longest time.Duration
	for _, p := range r.Phases {
		for _, l := range p.Loads {
			if p.Measured && p.Name == phase && !l.Canary {
				longest = max(longest, time.Duration(l.DurationNS))
			}
		}
	}
	return longest > 0 && longest < soundLength/2
}

// lengthen gives the loads of a trial's short phases their time.
func (s *Study) lengthen(spec *job.Spec, values []value) {
	for _, phase := range spec.Phases {
		for i := range phase.Loads {
			if l := &phase.Loads[i]; !l.Canary && s.short != nil && slices.Contains(s.short, phaseIn(values, phase.Name)) {
				l.Rounds, l.Duration = 0, soundLength
			}
		}
	}
}
