package settings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/lab"
	"ibstress/internal/option"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/umadio"
)

// Check completes the settings, and reads the files that they name.
func (s *Run) Check(sa bool) (err error) {
	if !s.Options.Given("shard") {
		if err := s.Shard.FromLauncher(); err != nil {
			return err
		}
	}
	if s.Shard.Launch == "" && !s.StartAt.IsZero() {
		s.Shard.Launch = s.StartAt.UTC().Format(time.RFC3339Nano)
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
		s.Target.Ranks, s.Target.RanksOnHost = s.Shard.Of, s.Shard.OnHost
		if err := cmp.Or(s.checkFit(), s.Target.CheckLink(), s.readGUIDs()); err != nil {
			return err
		}
		if err := s.checkFabric(); err != nil {
			return err
		}
	}
	return s.Outputs.Check(s.Shard, s.GUIDFile, s.Target.Lab.Topology, s.ProfileFile)
}

// TargetsOf returns the targets that one of the run's options is for; nil if it is for all.
func TargetsOf(o option.Option) []string {
	switch {
	case o.Name == "lab-link":
		return []string{target.Lab, target.Ibsim}
	case o.Name == "ports" || o.Name == "mlids":
		return []string{target.Lab, target.Model}
	case o.Group == GroupLab:
		return []string{target.Lab}
	case o.Group == GroupModel:
		return []string{target.Model}
	}
	return nil
}

// checkFit refuses options that the target would ignore.
func (s *Run) checkFit() error {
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
func (s *Run) checkFabric() error {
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
		t.Model.MLIDs = cmp.Or(t.Lab.MLIDs, t.Model.MLIDs)
		if s.Ports == 0 && s.GUIDs != nil {
			t.Model.GUIDs = s.GUIDs.GUIDs
		}
	}
	return nil
}

// OpenTarget opens the target of settings that Plan.Check has passed.
func (s *Run) OpenTarget(ctx context.Context, u *ui.UI) (*target.Target, error) {
	if s.SMPerf { // before a large lab has taken minutes to start
		if _, err := lab.FindPerf(); err != nil {
			return nil, exit.Unavailable(err)
		}
	}
	c := s.Target
	c.Lab.Progress = func(stage string) { u.Note("lab: " + stage) }
	t, err := target.Open(ctx, c)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return t, exit.Unavailable(err)
}
