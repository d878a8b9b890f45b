package job

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/guidlist"
	"ibstress/internal/human"
	"ibstress/internal/option"
	"ibstress/internal/target"
	"ibstress/internal/userfile"
	"ibstress/mad"
	"ibstress/results"
)

// Plan is a Spec that has been checked and completed. It serves one run.
type Plan struct {
	Spec
	// Command names the run in its result: its one load, "run", or a study.
	Command string
	// Options are the run's settings as they were given.
	Options option.List
	// Stages are the phases, with a session for each load.
	Stages []Stage
	Launch Launch
	// Config opens the SA's target.
	Config target.Config
	// List is the user's list of ports, or nil.
	List *guidlist.List
	// Verbs is the devices that the loads have asked for.
	Verbs []*Verbs
}

// Stage is a phase of a plan.
type Stage struct {
	Phase
	Sessions []*Session
}

// NewPlan refuses a Spec that cannot run, as bad input. It reads the files that
// the Spec names, and opens and sends nothing. lists may be nil.
func NewPlan(spec Spec, lists Lists) (*Plan, error) {
	p := &Plan{Spec: spec, Command: "run"}
	if err := p.addStages(); err != nil {
		return nil, exit.Usage(err)
	}
	p.Options = spec.Options(p.NeedsSA())
	steps := []func() error{
		p.Options.Check, p.placeWorkers, func() error { return p.chooseTarget(lists) }, p.checkOutputs,
		p.checkLoads, p.checkEvents, p.checkLimits,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, exit.Usage(err)
		}
	}
	return p, nil
}

// NameForm is what the name of a kind of load or of an operation must look like.
var NameForm = regexp.MustCompile(`^[a-z][a-z0-9-]{0,63}$`)

func (p *Plan) addStages() error {
	if len(p.Loads) > 0 && len(p.Phases) > 0 {
		return errors.New("a run has Loads or Phases, not both")
	}
	for i, phase := range p.phases() {
		phase.Name = cmp.Or(phase.Name, fmt.Sprint("phase", i+1))
		if slices.ContainsFunc(p.Stages, func(other Stage) bool { return other.Name == phase.Name }) {
			return fmt.Errorf("two phases are named %q", phase.Name)
		}
		stage, err := p.newStage(phase)
		if err != nil {
			return fmt.Errorf("phase %s: %w", phase.Name, err)
		}
		p.Stages = append(p.Stages, stage)
	}
	if !slices.ContainsFunc(p.Stages, func(s Stage) bool { return !s.Unmeasured }) {
		return errors.New("the run has no load to measure")
	}
	if all := p.Sessions(); len(all) == 1 && p.Profile == "" {
		p.Command = all[0].Kind.Name
	}
	return nil
}

func (p *Plan) newStage(phase Phase) (Stage, error) {
	events, err := schedule(phase.Events)
	phase.Events = events
	stage := Stage{Phase: phase}
	if err != nil {
		return stage, err
	}
	if len(phase.Loads) == 0 {
		return stage, errors.New("it has no load")
	}
	for _, l := range phase.Loads {
		if l.Load == nil {
			return stage, errors.New("one of its loads is nil")
		}
		s := newSession(p, l)
		switch {
		case !NameForm.MatchString(s.Kind.Name):
			return stage, fmt.Errorf("the kind of load %q needs a name of small letters, digits and -", s.Kind.Name)
		case slices.ContainsFunc(stage.Sessions, func(other *Session) bool { return other.Pace.Name == s.Pace.Name }):
			return stage, fmt.Errorf("two loads are named %q: give one of them another name", s.Pace.Name)
		case phase.Unmeasured && len(l.Require) > 0:
			return stage, fmt.Errorf("load %s has a limit, and its phase is unmeasured", s.Pace.Name)
		}
		stage.Sessions = append(stage.Sessions, s)
	}
	return stage, nil
}

// Sessions returns those of all phases.
func (p *Plan) Sessions() (all []*Session) {
	for _, stage := range p.Stages {
		all = append(all, stage.Sessions...)
	}
	return all
}

// HasEvents reports whether any phase has.
func (p *Plan) HasEvents() bool {
	return slices.ContainsFunc(p.Stages, func(stage Stage) bool { return len(stage.Events) > 0 })
}

// Disturbs reports whether the run leaves a lab's fabric or SM other than it found them.
func (p *Plan) Disturbs() bool {
	return p.HasEvents() || slices.ContainsFunc(p.Sessions(), func(s *Session) bool { return s.Kind.Disturbs })
}

// StageOf returns a load's phase.
func (p *Plan) StageOf(s *Session) Stage {
	return p.Stages[slices.IndexFunc(p.Stages, func(stage Stage) bool { return slices.Contains(stage.Sessions, s) })]
}

// Beside returns the other loads of a load's phase.
func (p *Plan) Beside(s *Session) []*Session {
	return slices.DeleteFunc(slices.Clone(p.StageOf(s).Sessions), func(other *Session) bool { return other == s })
}

func (p *Plan) placeWorkers() (err error) {
	if p.Rank == (Rank{}) {
		if p.Rank, p.Launch, err = askLauncher(); err != nil {
			return err
		}
	}
	if p.Launch.Name == "" && !p.StartAt.IsZero() {
		p.Launch.Name = p.StartAt.UTC().Format(time.RFC3339Nano)
	}
	p.Workers = cmp.Or(p.Workers, len(p.CPUs))
	if len(p.CPUs) == 0 {
		p.CPUs, err = engine.AllowedCPUs()
	}
	return err
}

// checkOutputs fills in the rank, and refuses files that cannot be written or would overwrite another.
func (p *Plan) checkOutputs() error {
	for _, name := range []*string{&p.Output.JSON, &p.Output.Hlog, &p.Output.Bench} {
		shared := *name != "" && !userfile.IsStdout(*name) && !strings.Contains(*name, rankMark)
		if shared && p.Launch.sameFlags && p.Rank.Of > 1 {
			return fmt.Errorf("all %d ranks would write %s: put %s in its name", p.Rank.Of, *name, rankMark)
		}
		*name = strings.ReplaceAll(*name, rankMark, strconv.Itoa(p.Rank.Index))
	}
	return userfile.CheckOutputs([]string{p.GUIDFile, p.Lab.Topology, p.ProfileFile}, p.Output.Outputs()...)
}

func (p *Plan) checkLoads() error {
	all := p.Sessions()
	for _, s := range all {
		switch err := s.check(); {
		case err == nil:
		case s.Pace.Origin != "":
			return fmt.Errorf("%s: load %s: %w", s.Pace.Origin, s.Pace.Name, err)
		case len(all) > 1:
			return fmt.Errorf("load %s: %w", s.Pace.Name, err)
		default:
			return err
		}
	}
	return nil
}

// checkLimits refuses a limit on the SM where nothing would measure it.
func (p *Plan) checkLimits() error {
	if i := slices.IndexFunc(p.Require, results.Limit.IsOnSM); i >= 0 && !p.Config.IsLab() {
		return fmt.Errorf("the limit %v needs a lab: only there can ibstress see the SM's memory and log", p.Require[i])
	}
	for _, s := range p.Sessions() {
		if i := slices.IndexFunc(s.Pace.Require, results.Limit.IsOnSM); i >= 0 {
			return fmt.Errorf("the limit %v is for the whole run, and not for the load %s", s.Pace.Require[i], s.Pace.Name)
		}
	}
	return nil
}

// FullPKey returns the partition that groups and paths are in, as a full member's key.
func (p *Plan) FullPKey() uint16 { return cmp.Or(p.PKey, mad.DefaultPKey) | fullMember }

// Guarded reports whether the run must spare a production fabric.
func (p *Plan) Guarded() bool { return p.Target == Umad && !p.Force }

// CommandLine returns a shell command that runs ibstress with args on this run's fabric and ports.
func (p *Plan) CommandLine(args ...string) string {
	return human.ShellLine(slices.Concat([]string{"ibstress"}, args, p.Options.With(option.Address).Words()))
}
