package ibstress

import (
	"context"

	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/model"
	"ibstress/internal/output"
	"ibstress/internal/topology"
	"ibstress/results"
)

// Spec describes a run: its target, its loads and its outputs. The fields are the
// command line's flags, and zero is each one's default. They are listed by
//
//	go doc ibstress/internal/job.Spec
type Spec job.Spec

// Plan checks the run, and opens and sends nothing.
func (s Spec) Plan() (*Plan, error) {
	plan, err := job.NewPlan(job.Spec(s), nil)
	if err != nil {
		return nil, err
	}
	return &Plan{plan: plan}, nil
}

// Run checks the run, and runs it: see [Plan.Run].
func (s Spec) Run(ctx context.Context) (*results.Result, error) {
	plan, err := s.Plan()
	if err != nil {
		return nil, err
	}
	return plan.Run(ctx)
}

// The parts of a Spec.
type (
	// TargetName says what a run's loads are sent to.
	TargetName = job.TargetName
	// Phase is loads to run side by side, and the events meanwhile.
	Phase = job.Phase
	// Paced is a load with its length, rate, timeout, window and limits. It is a Load too.
	Paced = job.Paced
	// Event is something to do to a lab during a phase.
	Event = job.Event
	// LabConfig describes a lab's fabric and its OpenSM.
	LabConfig = lab.Config
	// SMOption is a line of opensm.conf, as KEY=VALUE.
	SMOption = lab.SMOption
	// Faults says how the model falls short of a perfect SA.
	Faults = model.Faults
	// Rank is a process's place in a launch.
	Rank = job.Rank
	// Output names the files to write.
	Output = output.Files
)

// The targets. The last two are for runs without an SA load.
const (
	Umad   = job.Umad
	Ibsim  = job.Ibsim
	Lab    = job.Lab
	Model  = job.Model
	Device = job.Device
	Sim    = job.Sim
)

// The spacings of an open loop.
const (
	Even    = job.Even
	Poisson = job.Poisson
)

// The actions of events, of which some are causes of a failover too.
const (
	Unlink   = job.Unlink
	Relink   = job.Relink
	Reboot   = job.Reboot
	Sweep    = job.Sweep
	Freeze   = job.Freeze
	Restart  = job.Restart
	Crash    = job.Crash
	Stop     = job.Stop
	Start    = job.Start
	Handover = job.Handover
	Failback = job.Failback
	PowerOn  = job.PowerOn
)

// The speeds of a lab's links.
const (
	SDR = topology.SDR
	DDR = topology.DDR
	QDR = topology.QDR
	FDR = topology.FDR
	EDR = topology.EDR
	HDR = topology.HDR
	NDR = topology.NDR
	XDR = topology.XDR
)

// MustLimits returns limits such as "p99<50ms", for the Require of a Spec or
// a Paced load. It panics on a bad one; results.ParseLimit returns an error.
func MustLimits(texts ...string) (limits []results.Limit) {
	for _, text := range texts {
		limit, err := results.ParseLimit(text)
		if err != nil {
			panic(err)
		}
		limits = append(limits, limit)
	}
	return limits
}
