package recording

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// strands parts a scene's attempts into those whose order Linux fixes: a partition's joins and leaves,
// the requests for one path, and those for the ClassPortInfo. Between strands, its scheduler decides.
func (s Scene) strands() map[string][]Attempt {
	strands := map[string][]Attempt{}
	for _, a := range s.Attempts {
		words := strings.Fields(a.Request)
		name := strings.Join(words[:3], " ")
		if words[0] == "join" || words[0] == "leave" {
			name = "groups of " + strings.Split(words[1], ":")[2]
		}
		strands[name] = append(strands[name], a)
	}
	return strands
}

// CompareOrder returns how a scene differs from Linux's in its requests, their order and their copies.
func CompareOrder(linux, other Scene) []string {
	return compare(linux, other, func(_, _ Attempt) bool { return true })
}

// CompareTimes also compares when each attempt begins, and the gaps between its copies. The other's timers are exact.
func CompareTimes(linux, exact Scene) []string {
	return compare(linux, exact, func(l, e Attempt) bool {
		for i := 1; i < len(l.Copies); i++ {
			if !canTake(e.Copies[i]-e.Copies[i-1], l.Copies[i]-l.Copies[i-1], 2*tick) {
				return false
			}
		}
		return canTake(e.Copies[0], l.Copies[0], 4*tick)
	})
}

// tick is that of Debian's kernels.
const tick = 4 * time.Millisecond

// canTake reports whether Linux may take so long for an exact time. Its timers are
// up to a tick early, and its timer wheel rounds up: by 24 ms of 300 in the recordings.
func canTake(exact, took, slack time.Duration) bool {
	return took >= exact-tick && took <= exact+exact/16+slack
}

func compare(linux, other Scene, inTime func(linux, other Attempt) bool) (differences []string) {
	want, got := linux.strands(), other.strands()
	all := maps.Clone(want)
	maps.Copy(all, got)
	if slices.ContainsFunc(linux.Cues, func(c TimedCue) bool { return c.Cue == Race }) {
		delete(all, "groups of ffff")
	}
	alike := func(l, o Attempt) bool {
		return l.Request == o.Request && len(l.Copies) == len(o.Copies) && inTime(l, o)
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if !slices.EqualFunc(want[name], got[name], alike) {
			differences = append(differences, fmt.Sprintf("%s:%s", name, Format(
				Scene{Name: "recorded", Attempts: want[name]}, Scene{Name: "sent", Attempts: got[name]})))
		}
	}
	return differences
}
