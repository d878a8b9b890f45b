package job

import (
	"context"
	"time"

	"ibstress/engine"
	"ibstress/internal/option"
	"ibstress/results"
)

// Load is a stream of operations. A value holds only settings, and may serve any number of runs.
type Load interface {
	Kind() Kind
	// Prepare sets up, and returns what to measure. SA loads are all prepared before
	// the first phase, so that one phase follows another without a gap.
	Prepare(ctx context.Context, s *Session) (Work, error)
}

// Checker is a Load that can refuse its settings. Check comes before anything is opened or sent.
type Checker interface {
	Check(s *Session) error
}

// Kind is what a run must know of a load beforehand. Only the Name is needed.
type Kind struct {
	// Name is the load's in results and profiles, of small letters, digits and -.
	Name string
	// Safe says that the load does no harm to a production fabric, as it only
	// reads or has guards of its own. Any other needs Force on a real port.
	Safe bool
	// Window and Timeout hold unless the load's pace has others.
	Window  int
	Timeout time.Duration

	// Verbs marks a load of library calls, which sends nothing to an SA.
	Verbs bool
	// Storm marks a load that has a Work.Again, and so no set length.
	Storm bool
	// Once says that further rounds would not measure what the first does.
	Once bool
	// Disturbs says that it leaves a lab's SM or fabric other than it found them.
	Disturbs bool
	// OwnPorts says that it takes no list of ports from the user.
	OwnPorts bool
	// Options are the settings of a built-in load, to be checked and saved.
	Options option.List
}

// Work is a load ready to run. One of SA and Verbs is set, or neither if there is nothing to measure.
type Work struct {
	// SA needs only its workload's side: the runner adds pace, timeout, retries and progress.
	// A Window in it caps the adaptive one.
	SA *engine.Load
	// Verbs runs outside the engine.
	Verbs func(ctx context.Context, pace engine.Pace, progress *engine.Progress, begin Begin) (results.Load, error)
	// Rounds and Duration are the length if the user gives none. With neither it is one round.
	Rounds   int64
	Duration time.Duration
	// Passes is how many of the engine's rounds make one of the user's; 0 means 1.
	Passes int64
	// Tasks is what a round of Verbs adds to Progress.Tasks; 0 if that is not known.
	Tasks int64

	// Beside, if set, runs in a goroutine from the start of the phase. over is closed when the
	// loads have ended, and the phase then waits for it. An error ends the phase.
	Beside func(ctx context.Context, start time.Time, over <-chan struct{}) error
	// Amend, if set, completes the load's record.
	Amend func(*results.Load)
	// Again, if set, says that each round needs a fresh start, and is a phase of its own.
	// It gets ready for the next round, and returns its work.
	Again func(ctx context.Context) (Work, error)
	// Verify, if set, checks what a later change of SM or another such load would falsify.
	// It is called before such a phase.
	Verify func(ctx context.Context) error
	// Expect, if set, is called when the run's last phase is over, to call ExpectGroup.
	Expect func()
}

// Begin must be called once, when a load's workers are ready. It returns the phase's clock.
type Begin = func() engine.Clock

// IsEmpty reports whether there is nothing to measure.
func (w Work) IsEmpty() bool { return w.SA == nil && w.Verbs == nil }

// Errand is a Load that does all of its work in set-up, and has no phase to measure.
type Errand struct {
	Name     string
	OwnPorts bool
	Do       func(ctx context.Context, s *Session) error
}

// Kind implements Load.
func (e Errand) Kind() Kind { return Kind{Name: e.Name, Safe: true, OwnPorts: e.OwnPorts} }

// Prepare implements Load.
func (e Errand) Prepare(ctx context.Context, s *Session) (Work, error) { return Work{}, e.Do(ctx, s) }
