// Package job says what a run is to do: a Spec of Loads, the Plan that it becomes once it is
// checked, and the Session in which each load sees its run. Package runner carries a Plan out.
package job

import (
	"slices"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/model"
	"ibstress/internal/output"
	"ibstress/internal/target"
	"ibstress/mad"
	"ibstress/results"
)

// Spec describes a run. Its fields are the command line's flags, and zero is each one's default.
type Spec struct {
	// Loads run side by side, as the one phase of a run that has no Phases.
	Loads  []Load
	Phases []Phase
	// Profile names the run in its result, and ProfileFile is where it was read from.
	Profile, ProfileFile string

	Target TargetName
	// Ports is the size of a lab or a model.
	Ports int
	// GUIDs are the ports to act for, or GUIDFile lists them. Without both it is all CA ports.
	GUIDs    []uint64
	GUIDFile string
	// Device and Port choose the local port.
	Device string
	Port   int
	PKey   uint16
	SMKey  uint64
	// SMLID and SMGID address the SA by hand.
	SMLID uint16
	SMGID mad.GID
	GRH   bool
	// MaxSilence is how long the SA may answer nothing.
	MaxSilence time.Duration
	// Force lifts the guards that protect a production fabric.
	Force bool
	// DryRun only says what would be sent and changed.
	DryRun bool

	Lab lab.Config
	// SMPerf profiles a lab's OpenSM in the measured phases.
	SMPerf bool
	// Faults are the model's.
	Faults model.Faults

	Workers int
	CPUs    []int
	// Rank is this process's place in a launch. Unset, srun or mpirun says.
	Rank    Rank
	StartAt time.Time

	// Require holds the limits of the run as a whole.
	Require []results.Limit
	Output  output.Files
}

// TargetName says what a run's loads are sent to.
type TargetName string

// The targets. The last two are for runs without an SA load.
const (
	Umad   TargetName = target.Umad
	Ibsim  TargetName = target.Ibsim
	Lab    TargetName = target.Lab
	Model  TargetName = target.Model
	Device TargetName = "device"
	Sim    TargetName = "sim"
)

// Phase is loads to run side by side.
type Phase struct {
	Name   string
	Loads  []Paced
	Events []Event
	// Unmeasured keeps the phase out of the figures.
	Unmeasured bool
}

// Paced is a load with the settings that all loads share. It is a Load too.
type Paced struct {
	Load
	// Name is unique within the phase. Unset, it is the kind's.
	Name string
	// Canary keeps a load out of the headline. Without a length of its own, it
	// lasts as long as the other loads of its phase.
	Canary bool

	Rounds           int64
	Duration, Warmup time.Duration
	// QPS is the rate of all ranks together.
	QPS      float64
	Arrivals Arrivals
	Seed     *uint64

	Timeout time.Duration
	Retries *int
	Window  int
	// Require holds the limits of this load alone.
	Require []results.Limit

	// Origin names the file and line that describe it, if any.
	Origin string
}

// Arrivals is how the operations of an open loop are spaced.
type Arrivals string

// The kinds of arrivals.
const (
	Even    Arrivals = "even"
	Poisson Arrivals = "poisson"
)

// NeedsSA reports whether any load sends MADs.
func (s *Spec) NeedsSA() bool {
	sends := func(l Paced) bool { return l.Load == nil || !l.Kind().Verbs }
	return slices.ContainsFunc(s.phases(), func(p Phase) bool { return slices.ContainsFunc(p.Loads, sends) })
}

// phases returns the run's phases, however they were given.
func (s *Spec) phases() []Phase {
	if len(s.Loads) == 0 {
		return s.Phases
	}
	phase := Phase{Name: "load"}
	for _, l := range s.Loads {
		switch l := l.(type) {
		case Paced:
			phase.Loads = append(phase.Loads, l)
		case *Paced:
			phase.Loads = append(phase.Loads, *l)
		default:
			phase.Loads = append(phase.Loads, Paced{Load: l})
		}
	}
	return []Phase{phase}
}
