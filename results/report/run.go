package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"ibstress/internal/human"
	"ibstress/results"
)

// run is a result made ready to show.
type run struct {
	*results.Result
	Name string
	style
	totals results.Totals
	// fault is why a study did not pass the run.
	fault string
}

// Verdict is the result's own, unless a study found fault with it.
func (r run) Verdict() results.Verdict {
	if r.fault != "" {
		return results.Verdict{Text: r.fault}
	}
	return r.Result.Verdict()
}

func newRun(name string, r *results.Result) (run, error) {
	totals, err := r.Totals()
	return run{Result: r, Name: name, totals: totals}, err
}

// cautionary are the findings that say what a figure is not.
var cautionary = []string{results.FindingWindowLimit, results.FindingCollapse, "generator_limit", "search_limit"}

func (v *verdict) addFinding(f results.Finding) {
	if slices.Contains(cautionary, f.Name) {
		v.Cautions = append(v.Cautions, f.Text)
	} else {
		v.Facts = append(v.Facts, f.Text)
	}
}

func (r run) verdict() verdict {
	outcome := r.Verdict()
	v := verdict{
		Name: r.Name, Text: fmt.Sprintf("%s on %s: %s", r.Result.Name(), r.Target, outcome.Text), Note: r.TargetNote,
		Good: outcome.Good, Simulated: r.Simulated, Faults: slices.Clone(r.Errors), Cautions: slices.Concat(r.Cautions(), r.Result.AllWarnings()),
	}
	if r.Shard.Of > 1 {
		v.Text += " (" + r.Shard.String() + ")"
	}
	for _, q := range r.Requirements {
		if q.Met {
			v.Facts = append(v.Facts, "Met "+q.String())
		} else {
			v.Faults = append(v.Faults, "Missed "+q.String())
		}
	}
	if failed := r.Ports.Failed; len(failed) > 0 {
		v.Faults = append(v.Faults, fmt.Sprintf("The first port that failed is %s: %s", failed[0].GUID, failed[0].Cause))
	}
	for _, f := range r.Findings {
		v.addFinding(f)
	}
	if text := eventsText(r.Result); text != "" {
		v.Facts = append(v.Facts, text)
	}
	canaries, err := r.Canaries()
	if err != nil {
		v.Faults = append(v.Faults, err.Error())
	}
	for _, c := range canaries {
		v.Facts = append(v.Facts, c.Name+": "+c.String())
	}
	return v
}

// none stands for a figure that a run does not have.
const none = "–"

// Figures returns the run's headline figures, the same ones for every run.
func (r run) Figures() []tile {
	ports, back := none, none
	if r.Ports.Total > 0 {
		ports = human.Count(r.Ports.Total)
	}
	if ns, ok := r.Result.AllBack(); ok {
		back = human.Duration(ns)
	} else if r.Back() != nil {
		back = "not by the end"
	}
	latency := func(ns int64) string {
		if r.totals.Latency.Count == 0 {
			return none
		}
		return human.Duration(ns)
	}
	var limit, queue string
	if by := r.Result.Limit(); by != "" {
		limit = "set by " + by
	}
	unloaded, silence, thread := none, none, none
	if r.OwnQueue {
		queue, unloaded = "our own queue", human.Duration(r.UnloadedLatencyNS)
	}
	if r.LongestSilenceNS >= max(int64(notableSilence), 2*r.totals.Attempt.P50) {
		silence = human.Duration(r.LongestSilenceNS)
	}
	if r.SM != nil && r.SM.SMProfile != nil {
		thread = fmt.Sprintf("%.0f%%", 100*r.SM.BusiestThread)
	}
	return []tile{
		{ports, "ports", ""}, {human.Rate(r.RatePerS), r.Unit() + "/s", limit}, {back, "all ports back", limit},
		{latency(r.LatencyNS.P50), "p50", queue}, {latency(r.LatencyNS.P99), "p99", queue}, {latency(r.LatencyNS.Max), "max", ""},
		{unloaded, "without load", ""}, {silence, "longest silence", ""}, {thread, "SM's busiest thread", ""},
		{human.Percent(r.totals.TimeoutShare()), "timeouts", ""}, {human.Count(r.totals.Failures()), "failed operations", ""},
	}
}

// notableSilence is the shortest that is shown.
const notableSilence = 250 * time.Millisecond

func (r run) tiles() []tile {
	return slices.DeleteFunc(r.Figures(), func(t tile) bool { return t.Value == none })
}

// runTable is the figures of some runs, without those that none has.
type runTable struct {
	Heads []string
	Rows  [][]tile
}

// Figures returns the figures of the section's rows.
func (s section) Figures() (t runTable) {
	all := make([][]tile, len(s.Rows))
	for i, r := range s.Rows {
		all[i] = r.Figures()
	}
	t.Rows = make([][]tile, len(all))
	for column, first := range all[0] {
		if !slices.ContainsFunc(all, func(row []tile) bool { return row[column].Value != none }) {
			continue
		}
		head := first.Label
		for i, row := range all {
			figure := row[column]
			if figure.Label != first.Label { // runs that count different things
				head = "operations/s"
			}
			if figure.Value == none {
				figure.Note = ""
			}
			t.Rows[i] = append(t.Rows[i], figure)
		}
		t.Heads = append(t.Heads, head)
	}
	return t
}

// Summary returns the run's summary as the terminal showed it.
func (r run) Summary() (string, error) {
	var text strings.Builder
	err := r.WriteText(&text)
	return text.String(), err
}
