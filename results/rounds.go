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
	var loads []folded
	for _, first := range r.firstRounds() {
		l, err := fold(r.rounds(first.scope()))
		if err != nil {
			return nil, err
		}
		loads = append(loads, l)
	}
	return loads, nil
}

// rounds returns each round of the load that has a scope, measured or not.
func (r *Result) rounds(scope string) (rounds []placed) {
	for i := range r.Phases {
		p := &r.Phases[i]
		for j := range p.Loads {
			if l := (placed{p, &p.Loads[j]}); l.scope() == scope {
				rounds = append(rounds, l)
			}
		}
	}
	return rounds
}

// fold adds up one round or more.
func fold(rounds []placed) (folded, error) {
	first := rounds[0]
	sum := &Load{
		Name: first.Name, Kind: first.Kind, Canary: first.Canary, Settings: first.Settings,
		Workers: first.Workers, Window: first.Window,
	}
	all := folded{placed: placed{first.phase, sum}, rounds: len(rounds)}
	var loads []*Load
	for _, round := range rounds {
		loads = append(loads, round.Load)
		all.collapse += round.Collapse()
		sum.Held.then(round.Held)
		sum.DurationNS += round.DurationNS
		sum.Window.Min = min(sum.Window.Min, round.Window.Min)
		sum.Window.Max = max(sum.Window.Max, round.Window.Max)
		sum.Window.Final = round.Window.Final
	}
	if first.Plan != nil {
		sum.Plan = &Plan{QPS: first.Plan.QPS}
	}
	return all, sum.pool(loads...)
}
