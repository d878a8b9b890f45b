package results

import (
	"cmp"
	"time"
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
	rounds   int
	collapse time.Duration
}

func (r *Result) folded() ([]folded, error) {
	rounds := map[string][]*Load{}
	for _, l := range r.measured() {
		rounds[l.scope()] = append(rounds[l.scope()], l.Load)
	}
	var loads []folded
	for _, first := range r.firstRounds() {
		sum := &Load{Name: first.Name, Kind: first.Kind, Canary: first.Canary, Workers: first.Workers, Window: first.Window}
		if err := sum.pool(rounds[first.scope()]...); err != nil {
			return nil, err
		}
		var collapse time.Duration
		for _, round := range rounds[first.scope()] {
			collapse += round.Collapse()
			sum.Held.then(round.Held)
			sum.DurationNS += round.DurationNS
			w := &sum.Window
			w.Min, w.Max, w.Final = min(w.Min, round.Window.Min), max(w.Max, round.Window.Max), round.Window.Final
		}
		if first.Plan != nil {
			sum.Plan.QPS = first.Plan.QPS
		}
		loads = append(loads, folded{placed{first.phase, sum}, len(rounds[first.scope()]), collapse})
	}
	return loads, nil
}
