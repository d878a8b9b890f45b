package job

import (
	"context"
	"fmt"
	"slices"

	"ibstress/internal/human"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/results"
)

// Run is what the loads of a running plan share. It is for the runner's goroutine.
type Run struct {
	// Result is in the making.
	Result *results.Result
	UI     *ui.UI
	// Target is nil if the plan has no SA load. OwnTarget says that it is a lab or a model that ends with this run.
	Target    *target.Target
	OwnTarget bool
	// Cleanup is the context of clean-up. It outlasts an interrupt, but not a lab that has died.
	Cleanup context.Context
	// SMChanges returns how often the SM has changed since the run began.
	// A new one has lost all memberships, unless it loads them.
	SMChanges func() int
	// EventsDue returns how many events of the phase are not yet over. Any goroutine may call it.
	EventsDue func() int
	// ProxyChecked is set once a load has seen to it that the SA takes proxy joins.
	ProxyChecked bool
	// Provoked is set by a load that has sent requests that are wrong on purpose, outside the result's phases.
	Provoked bool

	// guids are the ports of all ranks, once a load has asked, and used how many of this rank's each load acts for.
	guids []uint64
	names map[uint64]string
	used  map[*Session]int
	// groups is the latest series of temporary groups, and held the most groups that all series hold.
	groups Groups
	held   int

	failedPorts    map[uint64]bool
	failedCanaries map[*Session]bool
	phases         map[string]bool
}

// Begin gives the plan's sessions a run that will fill result. Its target is yet to be set.
func (p *Plan) Begin(u *ui.UI, result *results.Result) *Run {
	r := &Run{
		Result: result, UI: u, used: map[*Session]int{},
		groups:      Groups{prefix: 0xff12<<48 | PrivateSignature<<32 | uint64(p.runID())},
		failedPorts: map[uint64]bool{}, failedCanaries: map[*Session]bool{}, phases: map[string]bool{},
	}
	for _, s := range p.Sessions() {
		s.Run = r
	}
	return r
}

func (r *Run) guarded() bool { return r.Target != nil && r.Target.Guarded }

// Warn prints a warning and keeps it in the result, once.
func (r *Run) Warn(text string) {
	if !slices.Contains(r.Result.Warnings, text) {
		r.Result.Warnings = append(r.Result.Warnings, text)
		r.UI.Warn(text)
	}
}

// Fail records a failure that is no single port's.
func (r *Run) Fail(text string) { r.Result.Errors = append(r.Result.Errors, text) }

func (r *Run) failPort(guid uint64, cause string) {
	if !r.failedPorts[guid] {
		r.failedPorts[guid] = true
		r.Result.Ports.Failed = append(r.Result.Ports.Failed, results.FailedPort{GUID: human.GUID(guid), Cause: cause})
	}
}

// Find records a fact.
func (r *Run) Find(name string, value float64, text string) {
	r.Result.Findings = append(r.Result.Findings, results.Finding{Name: name, Value: value, Text: text})
}

// Announce says what is about to be done, on a real fabric only.
func (r *Run) Announce(text string) {
	if r.Result.Target == target.Umad {
		r.UI.Note("plan: " + text)
	}
}

// AddPhase adds a phase to the result, under a name that no other has.
func (r *Run) AddPhase(p results.Phase) {
	name := p.Name
	for n := 2; r.phases[p.Name]; n++ {
		p.Name = fmt.Sprint(name, "-", n)
		p.Repeats = name
	}
	r.phases[p.Name] = true
	r.Result.Phases = append(r.Result.Phases, p)
}
