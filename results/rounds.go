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

// folded is a load with its rounds added up, end to end, and what they show. It has no timeline.
type folded struct {
	placed
	total       Totals
	rounds      int
	collapse    time.Duration
	lateReplies int64
	// apartNS is how far apart its ranks began, if that is a tenth of a round or more.
	apartNS int64
	// sustained is the least share of its rate that a round achieved.
	sustained float64
	// smallWindow says that the user kept the window below ampleWindow: by typing it, or with a limit on latency.
	smallWindow bool
	by          Bottleneck
	sentLate    bool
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
func (r *Result) fold(rounds []placed) (folded, error) {
	first := rounds[0]
	sum := &Load{
		Name: first.Name, Kind: first.Kind, Canary: first.Canary, Settings: first.Settings,
		Workers: first.Workers, Window: first.Window,
	}
	if first.Plan != nil {
		sum.Plan = &Plan{QPS: first.Plan.QPS}
	}
	l := folded{placed: placed{first.phase, sum}, rounds: len(rounds), sustained: 1}
	var loads []*Load
	for _, round := range rounds {
		loads = append(loads, round.Load)
		l.addRound(round)
	}
	err := sum.pool(loads...)
	if err == nil {
		l.total, err = sum.Totals()
	}
	if err != nil {
		return l, err
	}
	for _, round := range rounds {
		if round.Unit == "" { // it has an SA
			l.LongestSilenceNS = max(l.LongestSilenceNS, int64(r.outageIn(round.phase)))
		}
	}
	l.total.LongestSilenceNS = l.LongestSilenceNS
	l.Back = l.Back.without(len(r.Ports.Failed))
	l.smallWindow = l.Window.Final < ampleWindow && (!l.Window.Adaptive || r.limitsLatency(l.scope()))
	l.by = l.bottleneck()
	l.sentLate = l.by == "" && l.delayedByGenerator(r.Ports.Total)
	return l, nil
}

// addRound adds what follows from one round running after another.
func (l *folded) addRound(round placed) {
	l.DurationNS += round.DurationNS
	l.Held.then(round.Held)
	l.Window.Min = min(l.Window.Min, round.Window.Min)
	l.Window.Max = max(l.Window.Max, round.Window.Max)
	l.Window.Final = round.Window.Final
	l.collapse += round.Collapse()
	l.lateReplies += round.phase.Strays.Late
	l.sustained = min(l.sustained, round.sustainedShare())
	if p := round.phase; p.LastStartNS > p.DurationNS/10 {
		l.apartNS = max(l.apartNS, p.LastStartNS)
	}
}
