package results

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// local reports whether an option says only where a process runs from. Earlier releases saved no list of them.
func (r *Result) local(option string) bool {
	earlier := []string{"shard", "ca", "port", "cpus", "guids", "target"}
	return slices.Contains(r.LocalSettings, option) || slices.Contains(earlier, option)
}

// incidental reports whether an option may differ between runs of one load:
// it is local, or a matter of chance, or says which SM is under test.
func (r *Result) incidental(option string) bool {
	earlier := []string{"seed", "force", "opensm", "sm-option", "max-silence"}
	return r.local(option) || slices.Contains(r.IncidentalSettings, option) ||
		slices.Contains(earlier, option) || strings.HasPrefix(option, "model-")
}

// canonical gives each value of an option one spelling: 2000 and 2e3, 0x42 and 66, 5% and 0.05, 60s and 1m.
// It is empty for the values that mean the same as none.
func canonical(option, value string) string {
	if option == "lab-link" && value == "ibsim" || value == "false" { // older results name no link, and had that one
		return ""
	}
	if n, err := strconv.ParseUint(value, 0, 64); err == nil && strings.HasPrefix(strings.ToLower(value), "0x") {
		value = strconv.FormatUint(n, 10)
	}
	if n, err := strconv.ParseFloat(strings.Replace(value, "%", "e-2", 1), 64); err == nil && math.Abs(n) < 1e15 {
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
	switch d, err := time.ParseDuration(value); {
	case err != nil:
		return value
	case d == 0:
		return ""
	case option == "timeout": // a bare number counts milliseconds
		return strconv.FormatFloat(float64(d)/float64(time.Millisecond), 'f', -1, 64)
	default:
		return d.String()
	}
}

// shape returns the run's options but those to ignore. One that belongs to one
// of several loads is named "phase/load option".
func (r *Result) shape(ignore func(option string) bool) map[string]string {
	shape := map[string]string{}
	add := func(scope string, settings map[string]string) {
		for key, value := range settings {
			if value := canonical(key, value); value != "" && !ignore(key) {
				shape[scope+key] = value
			}
		}
	}
	add("", r.Settings)
	loads := r.firstRounds()
	for _, l := range loads {
		if len(loads) == 1 {
			add("", l.Settings)
		} else {
			add(l.label()+" ", l.Settings)
		}
	}
	return shape
}

// settingsLine returns the shape on one line.
func (r *Result) settingsLine() string {
	shape := r.shape(r.incidental)
	delete(shape, "lab-link") // it has a line of its own
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(shape)) {
		pairs = append(pairs, strings.Join(strings.Fields(key+"="+shape[key]), "."))
	}
	return cmp.Or(strings.Join(pairs, " "), "default")
}

// Differences names each way in which two runs were asked to do different
// things, as "window: 8 and 16". What a run adapted by itself is no difference,
// nor is the build or the speed of the SM.
func (r *Result) Differences(other *Result) []string {
	return r.differences(other, func(option string) bool { return r.incidental(option) || other.incidental(option) })
}

func (r *Result) differences(other *Result, ignore func(option string) bool) []string {
	var found []string
	differ := func(what, a, b string) {
		if a != b {
			found = append(found, fmt.Sprintf("%s: %s and %s", what, cmp.Or(a, "not set"), cmp.Or(b, "not set")))
		}
	}
	differ("run", r.Name(), other.Name())
	differ("target", r.Target, other.Target)
	differ("number of ranks", strconv.Itoa(max(r.Shard.Of, 1)), strconv.Itoa(max(other.Shard.Of, 1)))
	if r.SM != nil && other.SM != nil &&
		(r.Fabric == nil || other.Fabric == nil || r.Ports.Total == other.Ports.Total) {
		differ("fabric", r.Fabric.Shape(), other.Fabric.Shape())
	}
	if len(found) > 0 {
		return found // the rest follows from these
	}
	a, b := r, other
	if r.cutShort() || other.cutShort() {
		a, b = r.sharedWith(other), other.sharedWith(r)
	}
	differ("loads", a.loadNames(), b.loadNames())
	if len(found) > 0 {
		return found
	}
	mine, theirs := a.shape(ignore), b.shape(ignore)
	keys := slices.AppendSeq(slices.Collect(maps.Keys(mine)), maps.Keys(theirs))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		differ(key, mine[key], theirs[key])
	}
	return found
}

func (r *Result) loadNames() string {
	var names []string
	for _, l := range r.firstRounds() {
		names = append(names, l.title())
	}
	return strings.Join(names, " + ")
}

func (r *Result) cutShort() bool { return r.Partial || len(r.Errors) > 0 }

// sharedWith returns r with only the phases that other reached too.
func (r *Result) sharedWith(other *Result) *Result {
	shared := *r
	shared.Phases = slices.DeleteFunc(slices.Clone(r.Phases), func(p Phase) bool {
		return !slices.ContainsFunc(other.Phases, func(q Phase) bool { return q.Name == p.Name })
	})
	return &shared
}
