package job

import (
	"fmt"
	"slices"

	"ibstress/internal/human"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/results"
)

// Report is a run's result in the making: what its loads have found, and what has failed.
type Report struct {
	Result *results.Result

	ui     *ui.UI
	failed map[uint64]bool
	phases map[string]bool
}

// Warn prints a warning and keeps it in the result, once.
func (r *Report) Warn(text string) {
	if !slices.Contains(r.Result.Warnings, text) {
		r.Result.Warnings = append(r.Result.Warnings, text)
		r.ui.Warn(text)
	}
}

// Fail records a failure that is no single port's.
func (r *Report) Fail(text string) { r.Result.Errors = append(r.Result.Errors, text) }

// FailPort names a port for which something failed for good. Its first cause stays.
func (r *Report) FailPort(guid uint64, cause string) {
	if !r.failed[guid] {
		r.failed[guid] = true
		r.Result.Ports.Failed = append(r.Result.Ports.Failed, results.FailedPort{GUID: human.GUID(guid), Cause: cause})
	}
}

// Unreached notes that a load has ended before so many ports had their turn.
func (r *Report) Unreached(ports int) {
	r.Result.Ports.Unreached = max(r.Result.Ports.Unreached, ports)
}

// Find records a fact that a load has found.
func (r *Report) Find(name string, value float64, text string) {
	r.Result.Findings = append(r.Result.Findings, results.Finding{Name: name, Value: value, Text: text})
}

// Announce prints a part of the plan, on a real fabric only.
func (r *Report) Announce(text string) {
	if r.Result.Target == target.Umad {
		r.ui.Note("plan: " + text)
	}
}

// AddPhase adds a phase to the result, under a name that no other has.
func (r *Report) AddPhase(p results.Phase) {
	for name, n := p.Name, 2; r.phases[p.Name]; n++ {
		p.Name, p.Repeats = fmt.Sprint(name, "-", n), name
	}
	r.phases[p.Name] = true
	r.Result.Phases = append(r.Result.Phases, p)
}
