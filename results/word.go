package results

import "ibstress/internal/human"

func word(name string) string { return human.Word(name) }

// scopeWords returns the words for a load's phase and name, which no other load has both of.
func (r *Result) scopeWords(l placed) (phase, load string) {
	var phases, loads []string
	for _, other := range r.firstRounds() {
		if phases = append(phases, other.phase.planned()); other.phase.planned() == l.phase.planned() {
			loads = append(loads, other.Name)
		}
	}
	return human.DistinctWord(l.phase.planned(), phases), human.DistinctWord(l.Name, loads)
}
