package job

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ibstress/engine"
	"ibstress/internal/option"
	"ibstress/internal/target"
	"ibstress/umadio"
)

// Check refuses a plan that cannot run, with a UsageError. It opens and sends nothing.
func (p *Plan) Check() error {
	if err := p.Settings.check(p.NeedsSA()); err != nil {
		return Usage(err)
	}
	loads := p.Loads()
	for _, l := range loads {
		if len(loads) > 1 {
			l.prefix = l.Name + "-"
		}
		err := l.Job.Check(p.Settings, l)
		if err == nil && l.arrivals == "poisson" && l.QPS == 0 {
			err = Usagef("--arrivals poisson needs a rate: add --qps")
		}
		switch {
		case err == nil:
		case l.Origin != "":
			return Usagef("%s: load %s: %w", l.Origin, l.Name, err)
		case len(loads) > 1:
			return Usagef("load %s: %w", l.Name, err)
		default:
			return Usage(err)
		}
	}
	return nil
}

// check completes the settings, and reads the files that they name.
func (s *Settings) check(sa bool) (err error) {
	if err := s.checkShard(); err != nil {
		return err
	}
	if s.Workers == 0 {
		s.Workers = len(s.CPUs)
	}
	if s.CPUs == nil {
		if s.CPUs, err = engine.AllowedCPUs(); err != nil {
			return err
		}
	}
	if sa {
		s.Target.Name = cmp.Or(s.Target.Name, target.Default())
		s.Target.Ranks = s.Shard.Of
		if err := cmp.Or(s.checkFit(), s.readGUIDs()); err != nil {
			return err
		}
		if err := s.checkFabric(); err != nil {
			return err
		}
	}
	return s.Outputs.check(s.Shard, s.GUIDFile, s.Target.Lab.Topology, s.ProfileFile)
}

// TargetsOf returns the targets that one of the run's options is for; nil if it is for all.
func TargetsOf(o option.Option) []string {
	switch {
	case o.Group == GroupLab:
		return []string{target.Lab}
	case o.Group == GroupModel:
		return []string{target.Model}
	case o.Name == "ports":
		return []string{target.Lab, target.Model}
	}
	return nil
}

// checkFit refuses options that the target would ignore.
func (s *Settings) checkFit() error {
	name := s.Target.Name
	for _, o := range s.Options.List() {
		if needs := TargetsOf(o); needs != nil && s.Options.Given(o.Name) && !slices.Contains(needs, name) {
			return fmt.Errorf("--%s is for --target %s, and the target is %s", o.Name, strings.Join(needs, " or "), name)
		}
	}
	clients := max(s.Workers, 1)
	if name == target.Ibsim {
		clients *= s.Shard.Of
	}
	if s.OnIbsim() && clients > umadio.SimClients {
		return fmt.Errorf("ibsim takes %d clients beside the SM, and the workers of all ranks make %d", umadio.SimClients, clients)
	}
	return nil
}

// checkFabric sizes a lab or a model.
func (s *Settings) checkFabric() error {
	t := &s.Target
	switch t.Name {
	case target.Lab:
		if t.Lab.Ports = s.Ports; t.Lab.Topology == "" {
			t.Lab.Ports = cmp.Or(s.Ports, DefaultPorts)
		} else if s.Ports != 0 {
			return errors.New("--ports and --topology both describe the lab: give one")
		}
		return t.Lab.Check()
	case target.Model:
		t.Model.Ports, t.Model.RMPP = cmp.Or(s.Ports, DefaultPorts), true
		if s.Ports == 0 && s.GUIDs != nil {
			t.Model.GUIDs = s.GUIDs.GUIDs
		}
	}
	return nil
}
