package job

import (
	"cmp"
	"ibstress/internal/exit"
	"ibstress/internal/settings"
)

// Plan is what to run: a command's one load, or a profile's phases. It serves one run.
type Plan struct {
	// Command is the subcommand, and Profile the name of the profile, if there is one.
	Command, Profile string
	Settings         *settings.Run
	Phases           []Phase
}

// Phase is loads to run side by side.
type Phase struct {
	Name  string
	Loads []*Load
	// Events are in the order of their times.
	Events []Event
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

// Check refuses a plan that cannot run, as bad input. It opens and sends nothing.
func (p *Plan) Check() error {
	if err := p.Settings.Check(p.NeedsSA()); err != nil {
		return exit.Usage(err)
	}
	loads := p.Loads()
	for _, l := range loads {
		if len(loads) > 1 {
			l.Prefix = l.Name + "-"
		}
		err := l.Job.Check(p.Settings, l)
		if err == nil && l.Arrivals == "poisson" && l.QPS == 0 {
			err = exit.Usagef("--arrivals poisson needs a rate: add --qps")
		}
		switch {
		case err == nil:
		case l.Origin != "":
			return exit.Usagef("%s: load %s: %w", l.Origin, l.Name, err)
		case len(loads) > 1:
			return exit.Usagef("load %s: %w", l.Name, err)
		default:
			return exit.Usage(err)
		}
	}
	return exit.Usage(cmp.Or(p.checkNeighbours(), p.checkEvents()))
}
