package results

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// word makes a user's name fit for formats that split at spaces, commas and slashes.
func word(name string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) || c == '-' || c == '.' {
			return c
		}
		return '_'
	}, name)
}

// distinctWord is word for one of some names, such as "rack 1" beside "rack_1":
// where two would come out alike, the one that word changes is percent-encoded.
func distinctWord(name string, all []string) string {
	if slices.ContainsFunc(all, func(other string) bool { return other != name && word(other) == word(name) }) {
		return url.PathEscape(name)
	}
	return word(name)
}

// scopeWords returns the words for a load's phase and name, which no other load has both of.
func (r *Result) scopeWords(l placed) (phase, load string) {
	var phases, loads []string
	for _, other := range r.firstRounds() {
		if phases = append(phases, other.phase.planned()); other.phase.planned() == l.phase.planned() {
			loads = append(loads, other.Name)
		}
	}
	return distinctWord(l.phase.planned(), phases), distinctWord(l.Name, loads)
}
