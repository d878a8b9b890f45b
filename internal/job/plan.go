// Package job runs a plan: it opens the target, takes each load through its
// set-up, its phase and its clean-up, and makes the result. The kinds of load
// are in package workload, one file each.
package job

import (
	"context"
	"math"
	"time"

	"ibstress/engine"
	"ibstress/internal/option"
	"ibstress/results"
)

// Plan is what to run: a command's one load, or a profile's phases. It serves one run.
type Plan struct {
	// Command is the subcommand, and Profile the name of the profile, if there is one.
	Command, Profile string
	Settings         *Settings
	Phases           []Phase
}

// Phase is loads to run side by side.
type Phase struct {
	Name  string
	Loads []*Load
	// Unmeasured keeps the phase out of the headline.
	Unmeasured bool
}

// Loads returns the loads of all phases.
func (p *Plan) Loads() []*Load {
	var loads []*Load
	for _, phase := range p.Phases {
		loads = append(loads, phase.Loads...)
	}
	return loads
}

// NeedsSA reports whether any load sends MADs.
func (p *Plan) NeedsSA() bool {
	for _, l := range p.Loads() {
		if l.Kind.SA {
			return true
		}
	}
	return false
}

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
	Check(s *Settings, l *Load) error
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
	// Amend, if set, completes the load's record.
	Amend func(*results.Load)
}

// Load is a job with the settings that all loads share.
type Load struct {
	// Name is unique within its phase.
	Name string
	Kind *Kind
	Job  Job
	// Options has the shared options, and then the job's own.
	Options *option.Set
	// Canary keeps a load out of the headline. Without a length of its own, it
	// lasts as long as the other loads of its phase.
	Canary bool
	// Origin names the file and line that describe it, if any.
	Origin string

	Rounds           int64
	Duration, Warmup time.Duration
	// QPS is the rate of all ranks together.
	QPS     float64
	Seed    uint64
	Timeout time.Duration
	Retries int
	Window  int
	// Limits apply to this load alone.
	Limits []results.Limit

	arrivals string
	// prefix goes before the names of its unmeasured phases.
	prefix string
}

// MaxWindow is the largest window that can be asked for.
const MaxWindow = 1 << 16

const longest = 365 * 24 * time.Hour

// NewLoad returns a load with its defaults.
func NewLoad(kind *Kind) *Load {
	l := &Load{Name: kind.Name, Kind: kind, Job: kind.New()}
	shared := []option.Option{
		{Name: "rounds", Arg: "N", Usage: "how often to go through the load", Parse: option.Int(&l.Rounds, 1, 1e12)},
		{Name: "duration", Arg: "D", Usage: "how long to go on, such as 30s; with --rounds, whichever ends first", Parse: option.Duration(&l.Duration, time.Millisecond, longest)},
		{Name: "warmup", Arg: "D", Usage: "run for so long first, unmeasured", Parse: option.Duration(&l.Warmup, 0, longest)},
		{Name: "qps", Arg: "N", Usage: "open loop: send N a second whatever comes back, and time each from when it was due", Parse: option.Float(&l.QPS, 0.001, 1e9)},
		{Name: "arrivals", Arg: "HOW", Default: "even", Usage: "spacing under --qps: even or poisson", Parse: option.OneOf(&l.arrivals, "even", "poisson")},
		{Name: "seed", Arg: "N", Default: "1", Usage: "seed of the load's random choices", Parse: option.Int(&l.Seed, 0, math.MaxUint64)},
		requireOption(&l.Limits),
	}
	if kind.SA {
		shared = append(shared, []option.Option{
			{Name: "timeout", Short: "t", Arg: "MS", Default: "100", Usage: "timeout of one attempt, in milliseconds", Parse: option.Millis(&l.Timeout, time.Millisecond, 10*time.Minute)},
			{Name: "retries", Arg: "N", Default: "3", Usage: "further attempts after a timeout or a refusal", Parse: option.Int(&l.Retries, 0, 1000)},
			{Name: "window", Arg: "N", Usage: "requests in flight; unset, it adapts to the SM", Parse: option.Int(&l.Window, 1, MaxWindow)},
		}...)
	}
	l.Options = option.NewSet(l.Job.Options(), option.In("Length and pace", shared...))
	return l
}

func requireOption(into *[]results.Limit) option.Option {
	return option.Option{
		Name: "require", Arg: "LIMIT", Many: true, Unsaved: true,
		Usage: "exit 4 unless a limit holds, such as 'p99<50ms', 'timeouts<0.1%' or 'qps>10000'",
		Parse: func(s string) error {
			limit, err := results.ParseLimit(s)
			if err == nil {
				*into = append(*into, limit)
			}
			return err
		},
	}
}
