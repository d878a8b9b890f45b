package report

import (
	"fmt"
	"slices"
	"strings"

	"ibstress/internal/human"
	"ibstress/results"
)

// run is a result made ready to show.
type run struct {
	*results.Result
	Name string
	style
	totals    results.Totals
	diagnosis results.Diagnosis
}

// Verdict is that of the diagnosis, which a study may have overruled.
func (r run) Verdict() results.Verdict { return r.diagnosis.Verdict }

func newRun(name string, r *results.Result) (run, error) {
	totals, err := r.Totals()
	return run{Result: r, Name: name, totals: totals, diagnosis: r.Diagnose()}, err
}

func (v *verdict) addFindings(d results.Diagnosis) {
	for _, f := range d.Findings {
		switch text := strings.ReplaceAll(f.String(), "\n", ": "); {
		case f.Effect.AtLeast(results.Undecided):
			v.Faults = append(v.Faults, text)
		case f.Effect == results.Note:
			v.Facts = append(v.Facts, text)
		default:
			v.Cautions = append(v.Cautions, text)
		}
	}
}

func (r run) verdict() verdict {
	v := verdict{
		Name: r.Name, Text: strings.Replace(r.Answer(), " (simulated)", "", 1), // the badge says it
		Note:    fmt.Sprintf("%s on %s: %s", r.Result.Name(), r.Target, r.TargetNote),
		Outcome: r.Verdict().Outcome, Simulated: r.Simulated,
	}
	if r.Shard.Of > 1 {
		v.Text += " (" + r.Shard.String() + ")"
	}
	for _, q := range r.Requirements {
		if q.Met {
			v.Facts = append(v.Facts, "met "+q.String())
		}
	}
	v.addFindings(r.diagnosis)
	v.Cautions = append(v.Cautions, r.AllWarnings()...)
	v.Facts = append(v.Facts, r.EventLines()...)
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
	if ns, ok := r.AllBack(); ok {
		back = human.Duration(ns)
	} else if r.Back() != nil {
		back = "no"
	}
	latency := func(ns int64) string {
		if r.totals.Latency.Count == 0 {
			return none
		}
		return human.Duration(ns)
	}
	by := r.diagnosis.SetBy
	unloaded, silence := none, none
	thread := none
	if by.P50 == results.ByOwnQueue {
		unloaded = human.Duration(r.UnloadedLatencyNS)
	}
	if _, stalled := r.diagnosis.Finding(results.FindingStall); stalled {
		silence = human.Duration(r.LongestSilenceNS)
	}
	if r.SM != nil && r.SM.SMProfile != nil {
		thread = fmt.Sprintf("%.0f%%", 100*r.SM.BusiestThread)
	}
	return []tile{
		{ports, "ports", ""}, {back, "all ports back", setBy(by.Rate)},
		{human.Rate(r.RatePerS), r.Unit() + "/s", setBy(by.Rate)},
		{latency(r.LatencyNS.P50), "p50", setBy(by.P50)}, {latency(r.LatencyNS.P99), "p99", setBy(by.P99)},
		{latency(r.LatencyNS.Max), "max", ""},
		{unloaded, "without load", ""}, {silence, "longest silence", ""}, {thread, "SM's busiest thread", ""},
		{human.Percent(r.totals.TimeoutShare()), "timeouts", ""},
		{human.Count(r.totals.Failures()), "failed operations", ""},
	}
}

func setBy(b results.Bottleneck) string {
	if b == "" {
		return ""
	}
	return "set by " + b.Words()
}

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

// Summary returns the run's summary as --verbose shows it.
func (r run) Summary() (string, error) {
	var text strings.Builder
	err := r.WriteVerbose(&text)
	return text.String(), err
}
