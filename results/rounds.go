package results

import (
	"cmp"
	"slices"
)

// placed is a load with its phase.
type placed struct {
	phase *Phase
	*Load
}

// planned returns the name of the phase, which for a further round is that of the first.
func (p *Phase) planned() string { return cmp.Or(p.Repeats, p.Name) }

// scope is "phase/load", the same in every round.
func (p placed) scope() string { return p.phase.planned() + "/" + p.Name }

// label is the scope, or one name where that says all.
func (p placed) label() string {
	if p.phase.planned() == p.Name {
		return p.Name
	}
	return p.scope()
}

// measured returns the loads of the measured phases, canaries too.
func (r *Result) measured() []placed {
	var loads []placed
	for i := range r.Phases {
		for j := range r.Phases[i].Loads {
			if p := &r.Phases[i]; p.Measured {
				loads = append(loads, placed{p, &p.Loads[j]})
			}
		}
	}
	return loads
}

// firstRounds is measured without the further rounds: each load of the plan once.
func (r *Result) firstRounds() []placed {
	seen := map[string]bool{}
	var loads []placed
	for _, l := range r.measured() {
		if !seen[l.scope()] {
			seen[l.scope()], loads = true, append(loads, l)
		}
	}
	return loads
}

// folded is a load of the plan with its rounds added up, end to end. It has no timeline.
type folded struct {
	placed
	rounds int
}

func (r *Result) folded() ([]folded, error) {
	var loads []folded
	for _, round := range r.measured() {
		i := slices.IndexFunc(loads, func(l folded) bool { return l.scope() == round.scope() })
		if i < 0 {
			empty := &Load{Name: round.Name, Kind: round.Kind, Canary: round.Canary, Window: round.Window}
			i, loads = len(loads), append(loads, folded{placed: placed{round.phase, empty}})
		}
		sum := &loads[i]
		sum.rounds++
		if err := sum.addCounts(*round.Load); err != nil {
			return nil, err
		}
		sum.DurationNS += round.DurationNS
		sum.Workers, sum.Window.Final = round.Workers, round.Window.Final
		sum.Window.Min, sum.Window.Max = min(sum.Window.Min, round.Window.Min), max(sum.Window.Max, round.Window.Max)
		if round.Plan != nil {
			sum.Plan.QPS = round.Plan.QPS
		}
	}
	return loads, nil
}
