package job

import (
	"context"
	"fmt"
	"slices"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/target"
	"ibstress/results"
)

// Session is a run as its jobs see it. Its methods are for the runner's goroutine.
type Session struct {
	Settings *Settings
	UI       *UI
	// Target is nil if the plan has no SA load. Its jobs then name the target in Result.
	Target *target.Target
	Result *results.Result

	engine *engine.Engine
	conns  []target.Conn
	// all is the ports of all ranks, once a job has asked.
	all    []uint64
	used   map[*Load]int
	failed map[uint64]bool
	phases map[string]bool
	runID  uint32
	// series counts the series of temporary groups, and groups the most that they hold.
	series, groups int
	// Proxies is set once a job has seen to it that the SA takes proxy joins.
	Proxies bool
}

// Warn prints a warning and keeps it in the result, once.
func (s *Session) Warn(text string) {
	if !slices.Contains(s.Result.Warnings, text) {
		s.Result.Warnings = append(s.Result.Warnings, text)
		s.UI.Warn(text)
	}
}

// Fail records a failure that is no single port's.
func (s *Session) Fail(text string) { s.Result.Errors = append(s.Result.Errors, text) }

// FailPort names a port for which something failed for good. Its first cause stays.
func (s *Session) FailPort(guid uint64, cause string) {
	if !s.failed[guid] {
		s.failed[guid] = true
		s.Result.Ports.Failed = append(s.Result.Ports.Failed, results.FailedPort{GUID: human.GUID(guid), Cause: cause})
	}
}

// Unreached notes that a load has ended before so many ports had their turn.
func (s *Session) Unreached(ports int) {
	s.Result.Ports.Unreached = max(s.Result.Ports.Unreached, ports)
}

// Find records a fact that a load has found.
func (s *Session) Find(name string, value float64, text string) {
	s.Result.Findings = append(s.Result.Findings, results.Finding{Name: name, Value: value, Text: text})
}

// Announce prints a part of the plan, on a real fabric only.
func (s *Session) Announce(text string) {
	if s.Target.Name == target.Umad {
		s.UI.Note("plan: " + text)
	}
}

// Aside runs one pass of set-up, verification or clean-up as an unmeasured
// phase. It has the load's timeout and retries unless it has more, and adapts
// its window up to the load's, so that no setting can make it overload the SM.
func (s *Session) Aside(ctx context.Context, l *Load, name string, work *engine.Load) (results.Load, error) {
	work.Timeout, work.Retries = max(work.Timeout, l.Timeout), max(work.Retries, l.Retries)
	work.Window, work.Adapt = l.Window, true
	return s.aside(ctx, l, name, work, false)
}

func (s *Session) aside(ctx context.Context, l *Load, name string, work *engine.Load, hurry bool) (results.Load, error) {
	work.Name, work.Rounds, work.Progress = l.Name, 1, new(engine.Progress)
	name, begun := l.prefix+name, make(chan struct{})
	close(begun)
	stop := s.UI.watch([]gauge{{name: name, progress: work.Progress, tasks: float64(work.Tasks)}}, begun)
	phase, err := s.engine.Run(ctx, engine.Phase{Name: name, Loads: []*engine.Load{work}, Hurry: hurry})
	stop()
	if len(phase.Loads) == 0 {
		return results.Load{}, Unavailable(err)
	}
	phase.Loads[0].Kind = l.Kind.Name
	s.record(phase)
	return phase.Loads[0], s.explain(err)
}

// explain puts the engine's error into the user's terms.
func (s *Session) explain(err error) error {
	if err == nil || Code(err) == ExitInterrupted {
		return err
	}
	return Unavailable(fmt.Errorf("lost the SA: %w", err))
}

// record adds a phase to the result, under a name that no other has.
func (s *Session) record(p results.Phase) {
	for name, n := p.Name, 2; s.phases[p.Name]; n++ {
		p.Name, p.Repeats = fmt.Sprint(name, "-", n), name
	}
	s.phases[p.Name] = true
	s.Result.Phases = append(s.Result.Phases, p)
}
