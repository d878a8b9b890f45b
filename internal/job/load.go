package job

import (
	"math"
	"time"

	"ibstress/engine"
	"ibstress/internal/option"
	"ibstress/internal/sa"
	"ibstress/internal/settings"
	"ibstress/results"
)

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

	// Arrivals is even or poisson.
	Arrivals string

	// Client sends the load's unmeasured requests. The runner sets it before Prepare.
	Client *sa.Client
	// Prefix goes before the names of its unmeasured phases.
	Prefix string
}

// MaxWindow is the largest window that can be asked for.
const MaxWindow = engine.MaxWindow

const longest = 365 * 24 * time.Hour

// NewLoad returns a load with its defaults.
func NewLoad(kind *Kind) *Load {
	l := &Load{Name: kind.Name, Kind: kind, Job: kind.New()}
	shared := []option.Option{
		{Name: "rounds", Arg: "N", Usage: "how often to go through the load", Parse: option.Int(&l.Rounds, 1, 1e12)},
		{Name: "duration", Arg: "D", Usage: "how long to go on, such as 30s; with --rounds, whichever ends first", Parse: option.Duration(&l.Duration, time.Millisecond, longest)},
		{Name: "warmup", Arg: "D", Usage: "run for so long first, unmeasured", Parse: option.Duration(&l.Warmup, 0, longest)},
		{Name: "qps", Arg: "N", Usage: "open loop: send N a second whatever comes back, and time each from when it was due", Parse: option.Float(&l.QPS, 0.001, 1e9)},
		{Name: "arrivals", Arg: "HOW", Default: "even", Usage: "spacing under --qps: even or poisson", Parse: option.OneOf(&l.Arrivals, "even", "poisson")},
		{Name: "seed", Arg: "N", Default: "1", Usage: "seed of the load's random choices", Parse: option.Int(&l.Seed, 0, math.MaxUint64)},
		settings.Require(&l.Limits),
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
