package job

import (
	"fmt"
	"math"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/internal/model"
	"ibstress/internal/option"
	"ibstress/mad"
	"ibstress/results"
)

// The bounds and defaults of a run.
const (
	DefaultPorts   = 64
	DefaultTimeout = 100 * time.Millisecond
	MaxWorkers     = 256
	longestLoad    = 365 * 24 * time.Hour
)

// The headings of the options in help.
const (
	GroupTarget = "Target"
	GroupOutput = "Output"
)

// Options returns the settings of a run as a whole, bound to s. Without sa it is a run of verbs loads.
func (s *Spec) Options(sa bool) option.List {
	if !sa {
		return slices.Concat(s.localOptions(false), s.dryRunOptions(), s.WorkerOptions(false), s.OutputOptions())
	}
	return slices.Concat(s.TargetOptions(), s.guardOptions(), s.dryRunOptions(), s.perfOptions(), s.faultOptions(),
		s.WorkerOptions(true), s.OutputOptions())
}

func (s *Spec) localOptions(sa bool) option.List {
	const traits = option.Local | option.Opens | option.Address
	targets := option.OneOf(&s.Target, Device, Sim)
	usage := "device (the default); hbl alone also has sim, a fake Gaudi in the process"
	if sa {
		targets = option.OneOf(&s.Target, Umad, Ibsim, Lab, Model)
		usage = "umad (a real port; the default), ibsim (the default in a lab), lab or model"
	}
	return option.In(GroupTarget, option.List{
		{Name: "target", Arg: "NAME", Value: targets, Traits: traits, Usage: usage},
		{Name: "ca", Short: "C", Arg: "DEVICE", Value: option.Text(&s.Device), Traits: traits,
			Usage: "local device, such as mlx5_0"},
		{Name: "port", Short: "P", Arg: "N", Value: option.Int(&s.Port, 0, 255), Traits: traits,
			Usage: "local port number"},
	})
}

// TargetOptions returns the settings that say which SA to reach, and how.
func (s *Spec) TargetOptions() option.List {
	const address = option.Opens | option.Address
	sa := option.In(GroupTarget, option.List{
		{Name: "guids", Short: "F", Arg: "FILE", Value: option.Text(&s.GUIDFile),
			Traits: option.Local | option.Address | option.Path,
			Usage:  "port GUIDs, - for standard input; unset, " + DefaultGUIDFile + " if there is one, else all CA ports"},
		{Name: "grh", Short: "G", Value: option.Bool(&s.GRH), Traits: option.Address,
			Usage: "send every request with a GRH"},
		{Name: "sm-key", Arg: "KEY", Value: option.One(&s.SMKey, option.Secret), Traits: option.Unsaved | option.Invariant,
			Usage: "the SA's key, for trusted requests"},
		{Name: "pkey", Arg: "PKEY", Value: option.One(&s.PKey, pkeyForm), Traits: address,
			Usage: "partition (default 0xffff)"},
		{Name: "sm-lid", Arg: "LID", Value: option.Int(&s.SMLID, 1, mad.MaxLID), Traits: address,
			Usage: "address the SA at this LID"},
		{Name: "sm-gid", Arg: "GID", Value: option.One(&s.SMGID, portGIDForm), Traits: address,
			Usage: "address the SA at this GID, with a GRH, on any link layer"},
		{Name: "max-silence", Arg: "D", Traits: option.Incidental,
			Value: option.One(&s.MaxSilence, option.Duration(100*time.Millisecond, 24*time.Hour)),
			Usage: fmt.Sprintf("end with exit 3 when the SA has answered nothing for so long (default %v)",
				engine.DefaultPatience)},
	})
	return slices.Concat(s.localOptions(true), sa, s.LabOptions())
}

func (s *Spec) dryRunOptions() option.List {
	return option.List{{Name: "dry-run", Group: GroupTarget, Value: option.Bool(&s.DryRun),
		Traits: option.Unsaved | option.Invariant,
		Usage:  "say what would be sent and changed, and how that is undone; send nothing"}}
}

func (s *Spec) guardOptions() option.List {
	return option.List{{Name: "force", Group: GroupTarget, Value: option.Bool(&s.Force),
		Traits: option.Opens | option.Incidental, Privilege: "lift the guards",
		Usage: "lift the guards that protect a production fabric"}}
}

func (s *Spec) faultOptions() option.List {
	f := &s.Faults
	share := func(field *float64) option.Value { return option.One(field, option.Share) }
	options := option.In("Faults of the model", option.List{
		{Name: "model-delay", Arg: "D", Value: option.One(&f.Delay, option.Duration(0, time.Minute)),
			Usage: "delay every reply"},
		{Name: "model-rate", Arg: "N", Value: option.One(&f.Rate, option.Float(1, 1e9)),
			Usage: "answer N requests a second at most"},
		{Name: "model-loss", Arg: "SHARE", Value: share(&f.Loss), Usage: "lose a share, such as 5%, of the MADs each way"},
		{Name: "model-repeat", Arg: "SHARE", Value: share(&f.Repeat), Usage: "send a share of the replies twice"},
		{Name: "model-late", Arg: "SHARE", Value: share(&f.Late), Usage: "send a share of the replies after their timeout"},
		{Name: "model-busy", Arg: "SHARE", Value: share(&f.Busy), Usage: "answer BUSY to a share of the requests"},
		{Name: "model-refuse", Arg: "SHARE", Value: share(&f.Refuse), Usage: "refuse a share of the requests"},
		{Name: "model-garbage", Arg: "SHARE", Value: share(&f.Garbage),
			Usage: "send garbage ahead of a share of the replies"},
		{Name: "model-silent", Arg: "GUID", Value: option.Many(&f.Silent, option.Hex[uint64](1, math.MaxUint64)),
			Usage: "never answer a request about this port"},
	})
	for i := range options {
		options[i].Traits = option.Incidental
	}
	return describing(options, Model)
}

// describing marks options as those of some targets, unless they name their own.
func describing(options option.List, targets ...TargetName) option.List {
	for i := range options {
		o := &options[i]
		o.Traits |= option.Opens
		if o.Targets == nil {
			o.Targets = names(targets...)
		}
	}
	return options
}

func names(targets ...TargetName) (names []string) {
	for _, t := range targets {
		names = append(names, string(t))
	}
	return names
}

// WorkerOptions returns the settings of workers and ranks.
func (s *Spec) WorkerOptions(sa bool) option.List {
	const ofLaunch = option.Unsaved | option.SingleRun | option.Invariant
	workers := "pinned workers; unset, one for each device"
	if sa {
		workers = "pinned workers; one is enough for most SMs"
	}
	return option.In("Workers and hosts", option.List{
		{Name: "workers", Arg: "N", Value: option.Int(&s.Workers, 1, MaxWorkers), Usage: workers},
		{Name: "cpus", Arg: "LIST", Value: option.Commas(&s.CPUs, parseCPUs), Traits: option.Local,
			Usage: "CPUs to pin them to, such as 2,4-7; without --workers, one on each"},
		{Name: "shard", Arg: "I/N", Value: option.One(&s.Rank, rankForm), Traits: ofLaunch,
			Usage: "be rank I of N, from 0; srun and mpirun say so themselves"},
		{Name: "start-at", Arg: "TIME", Value: option.One(&s.StartAt, startForm), Traits: ofLaunch,
			Usage: "start measuring at a time: RFC 3339, or seconds since 1970"},
	})
}

const outputFile = option.Unsaved | option.Invariant | option.Path

// JSONOption returns the setting that saves the result.
func (s *Spec) JSONOption() option.Option {
	return option.Option{Name: "json", Arg: "FILE", Group: GroupOutput, Value: option.Text(&s.Output.JSON),
		Traits: outputFile, Usage: "save the result; - is standard output, and {rank} the rank"}
}

// OutputOptions returns the settings of outputs and limits.
func (s *Spec) OutputOptions() option.List {
	o := &s.Output
	return option.In(GroupOutput, option.List{
		s.JSONOption(),
		{Name: "hlog", Arg: "FILE", Value: option.Text(&o.Hlog), Traits: outputFile | option.SingleRun,
			Usage: "write an HdrHistogram interval log, as the run goes"},
		{Name: "bench", Arg: "FILE", Value: option.Text(&o.Bench), Traits: outputFile,
			Usage: "write Go benchmark lines, for benchstat"},
		{Name: "verbose", Value: option.Bool(&o.Verbose), Traits: option.Unsaved | option.Invariant,
			Usage: "print the whole summary: each operation, the other phases, the SM's log"},
		{Name: "interval", Arg: "D", Traits: option.Unsaved | option.Invariant,
			Value: option.One(&o.Interval, option.Duration(engine.SamplePeriod, 24*time.Hour)),
			Usage: "print rate, latency, timeouts and requests in flight every D, and events, on standard error"},
		requireOption(&s.Require),
	})
}

func requireOption(limits *[]results.Limit) option.Option {
	return option.Option{
		Name: "require", Arg: "LIMIT", Traits: option.Unsaved | option.Accumulates,
		Value: option.Many(limits, option.Form[results.Limit]{Parse: results.ParseLimit}),
		Usage: "exit 4 unless a limit holds, such as 'p99<50ms', 'timeouts<0.1%' or 'qps>10000'",
	}
}

// WithOptions gives a load the shared settings, and returns them after its own.
func WithOptions(load Load, own option.List) (*Paced, option.List) {
	paced := &Paced{Load: load}
	return paced, slices.Concat(own, paced.Options(!load.Kind().Verbs))
}

// OneLoad returns the Spec of a load command, and the flags that fill it.
func OneLoad(load Load, own option.List) (*Spec, option.List) {
	paced, options := WithOptions(load, own)
	spec := &Spec{Loads: []Load{paced}}
	return spec, option.Union(spec.Options(spec.NeedsSA()), options)
}

const groupPace = "Length and pace"

// Options returns the settings that all loads share, bound to p. Without sa it is a verbs load.
func (p *Paced) Options(sa bool) option.List {
	if !sa {
		return p.LengthOptions()
	}
	return slices.Concat(p.LengthOptions(), p.AttemptOptions(), p.WindowOptions())
}

// LengthOptions returns the settings that only a measured load has.
func (p *Paced) LengthOptions() option.List {
	return option.In(groupPace, option.List{
		{Name: "rounds", Arg: "N", Value: option.Int(&p.Rounds, 1, 1e12), Traits: option.Pace, Replaces: "duration",
			Usage: "how often to go through the load"},
		{Name: "duration", Arg: "D", Value: option.One(&p.Duration, option.Duration(time.Millisecond, longestLoad)),
			Traits: option.Pace, Replaces: "rounds",
			Usage: "how long to go on, such as 30s; with --rounds, whichever ends first"},
		{Name: "warmup", Arg: "D", Value: option.One(&p.Warmup, option.Duration(0, longestLoad)), Traits: option.Pace,
			Usage: "run for so long first, unmeasured"},
		{Name: "qps", Arg: "N", Value: option.One(&p.QPS, option.Float(0.001, 1e9)), Traits: option.Pace,
			Usage: "open loop: send N a second whatever comes back, and time each from when it was due"},
		{Name: "arrivals", Arg: "HOW", Value: option.OneOf(&p.Arrivals, Even, Poisson), Default: string(Even),
			Traits: option.Pace, Usage: "spacing under --qps: even or poisson"},
		{Name: "seed", Arg: "N", Value: option.Optional(&p.Seed, option.Whole[uint64](0, math.MaxUint64)),
			Default: fmt.Sprint(defaultSeed), Traits: option.Incidental, Usage: "seed of the load's random choices"},
		requireOption(&p.Require),
	})
}

const defaultSeed, defaultRetries = 1, 3

// AttemptOptions returns the settings of each request's timeout and retries.
func (p *Paced) AttemptOptions() option.List {
	return option.In(groupPace, option.List{
		{Name: "timeout", Short: "t", Arg: "MS", Default: fmt.Sprint(DefaultTimeout.Milliseconds()),
			Value: option.One(&p.Timeout, option.Millis(time.Millisecond, 10*time.Minute)),
			Usage: "timeout of one attempt, in milliseconds"},
		{Name: "retries", Arg: "N", Value: option.Optional(&p.Retries, option.Whole(0, 1000)),
			Default: fmt.Sprint(defaultRetries), Usage: "further attempts after a timeout or a refusal"},
	})
}

// WindowOptions returns the setting of the requests in flight.
func (p *Paced) WindowOptions() option.List {
	return option.List{{Name: "window", Arg: "N", Group: groupPace, Value: option.Int(&p.Window, 1, engine.MaxWindow),
		Traits: option.Pace, Usage: "requests in flight; unset, it adapts to the SM"}}
}

// PortsForm is the size of a lab or a model.
var PortsForm = option.Whole(1, model.MaxPorts)
