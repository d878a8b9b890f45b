// Package job says what a kind of load implements, what it sees of its run, and
// how loads make a plan. The kinds are in package workload, one file each.
package job

import (
	"context"
	"time"

	"ibstress/engine"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/results"
)

// Kind is a kind of load. Its name is a command, and a value for a profile's "kind".
type Kind struct {
	Name string
	// Usage is one line for the list of commands, and Help the rest.
	Usage, Help string
	// SA says that it sends MADs. It then has the SA's options, and Work.SA.
	SA  bool
	New func() Job
}

// Job is one load's own settings and state. The runner calls its methods in
// this order, never side by side.
type Job interface {
	// Options returns the kind's own options, bound to the job.
	Options() []option.Option
	// Check refuses bad settings. Nothing is open yet, and nothing may be sent.
	Check(s *settings.Run, l *Load) error
	// Prepare sets up. SA jobs are all prepared before the first phase, so that
	// one phase follows another without a gap; others just before their own.
	Prepare(ctx context.Context, s *Session, l *Load) error
	// Work returns what to run in a phase: for the warm-up, and to be measured.
	// It may be called at any time after Prepare, and changes nothing.
	Work() Work
	// Finish verifies, cleans up and reports. It is called whenever Prepare has
	// been, even after an error, and whole says that the load ran to its end.
	// Only a second interrupt ends its context.
	Finish(ctx context.Context, s *Session, l *Load, whole bool) error
}

// Resetter is a Job whose round needs a fresh start. The runner gives each
// round a phase of its own, and calls Reset between them.
type Resetter interface {
	Reset(ctx context.Context, s *Session, l *Load) error
}

// Verifier is a Job whose figures need a check, which a later change of SM or another
// Verifier would falsify. Verify is called before such a phase, and else left to Finish.
type Verifier interface {
	Verify(ctx context.Context, l *Load) error
}

// Work is a load ready to run. One of SA and Local is set, or neither if there is nothing to run.
type Work struct {
	// SA needs only its workload's side: the runner adds pace, timeout, retries and progress.
	// A Window in it caps the adaptive one.
	SA *engine.Load
	// Local runs outside the engine. It must call begin once when its workers
	// are ready (engine.Gate does), and return what it recorded even with an error.
	Local func(ctx context.Context, pace engine.Pace, progress *engine.Progress, begin func() engine.Clock) (results.Load, error)
	// Rounds and Duration are the length if the user gives none. With neither it is one round.
	Rounds   int64
	Duration time.Duration
	// Passes is how many of the engine's rounds make one of the user's; 0 means 1.
	Passes int64
	// Tasks is what a round of a Local load adds to Progress.Tasks; 0 if that is not known.
	Tasks int64
	// Beside, if set, runs in a goroutine from the start of the phase. over is closed when the
	// loads have ended, and the phase then waits for it. An error ends the phase.
	Beside func(ctx context.Context, start time.Time, over <-chan struct{}) error
	// Amend, if set, completes the load's record.
	Amend func(*results.Load)
}
