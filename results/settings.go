package results

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// incidental lists the options that do not shape a load: where it runs from,
// where its outputs go, and which SM is under test.
var incidental = []string{
	"json", "hlog", "bench", "require", "shard", "start-at", "cpus", "ca", "port", "C", "P", "F", "file", "force", "target",
	"opensm", "opensm-arg", "model-rate", "model-delay", "model-loss",
}

// shape returns the options that shape the run's load. Those of a single load
// are named "phase/load option".
func (r *Result) shape() map[string]string {
	shape := map[string]string{}
	add := func(scope string, settings map[string]string) {
		for key, value := range settings {
			if !slices.Contains(incidental, key) && (scope == "" || r.Settings[key] != value) {
				shape[scope+key] = value
			}
		}
	}
	add("", r.Settings)
	for _, l := range r.measured() {
		add(l.label()+" ", l.Settings)
	}
	return shape
}

// settingsLine returns the shape on one line.
func (r *Result) settingsLine() string {
	shape := r.shape()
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
	var found []string
	differ := func(what, a, b string) {
		if a != b {
			found = append(found, fmt.Sprintf("%s: %s and %s", what, cmp.Or(a, "not set"), cmp.Or(b, "not set")))
		}
	}
	differ("run", r.Name(), other.Name())
	differ("target", r.Target, other.Target)
	differ("number of ranks", strconv.Itoa(max(r.Shard.Of, 1)), strconv.Itoa(max(other.Shard.Of, 1)))
	if len(found) > 0 {
		return found // the rest follows from these
	}
	a, b := r, other
	if r.Partial || other.Partial { // it may not have reached all its loads
		a, b = &Result{Settings: r.Settings}, &Result{Settings: other.Settings}
	}
	differ("loads", a.loadNames(), b.loadNames())
	mine, theirs := a.shape(), b.shape()
	keys := slices.AppendSeq(slices.Collect(maps.Keys(mine)), maps.Keys(theirs))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		differ(key, mine[key], theirs[key])
	}
	return found
}

func (r *Result) loadNames() string {
	var names []string
	for _, l := range r.measured() {
		names = append(names, l.title())
	}
	return strings.Join(names, " + ")
}
