package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ibstress/internal/exit"
	"ibstress/internal/lab"
	"ibstress/internal/link"
	"ibstress/internal/model"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/umadio"
)

// chooseTarget works out what to open for the SA loads, and reads their list of ports.
func (p *Plan) chooseTarget(lists Lists) error {
	if !p.NeedsSA() {
		return nil
	}
	p.Target = cmp.Or(p.Target, TargetName(target.Default()))
	p.Config = target.Config{
		Name: string(p.Target), Device: p.Device, Port: p.Port, PKey: p.PKey, SMLID: p.SMLID, SMGID: p.SMGID,
		Force: p.Force, Ranks: p.Rank.Of, RanksOnHost: p.Launch.onHost, Lab: p.Lab,
	}
	if err := cmp.Or(p.checkFit(), p.Config.CheckLink()); err != nil {
		return err
	}
	if err := p.readList(lists); err != nil {
		return err
	}
	switch p.Target {
	case Lab:
		p.Config.Lab = p.LabConfig()
		return p.Config.Lab.Check()
	case Model:
		p.Config.Model = model.Config{Ports: cmp.Or(p.Ports, DefaultPorts), MLIDs: p.Lab.MLIDs, RMPP: true, Faults: p.Faults}
		if p.Ports == 0 && p.List != nil {
			p.Config.Model.GUIDs = p.List.GUIDs
		}
	}
	return nil
}

// LabConfig returns the lab that the Spec describes.
func (s *Spec) LabConfig() lab.Config {
	c := s.Lab
	c.Ports = cmp.Or(s.Ports, c.Ports)
	if c.Topology == "" {
		c.Ports = cmp.Or(c.Ports, DefaultPorts)
	}
	return c
}

// checkFit refuses settings that the target would ignore, or could not carry.
func (p *Plan) checkFit() error {
	for _, o := range p.Options.Given() {
		if o.Targets != nil && !slices.Contains(o.Targets, string(p.Target)) {
			return fmt.Errorf("--%s is for --target %s, and the target is %s", o.Name, strings.Join(o.Targets, " or "), p.Target)
		}
	}
	clients := max(p.Workers, 1)
	if p.Target == Ibsim {
		clients *= p.Rank.Of
	}
	if p.OnIbsim() && clients > umadio.SimClients {
		return fmt.Errorf("ibsim takes %d clients beside the SM, and the workers of all ranks make %d",
			umadio.SimClients, clients)
	}
	if len(p.GUIDs) > 0 && p.GUIDFile != "" {
		return errors.New("GUIDs and GUIDFile both list the ports: give one")
	}
	return nil
}

// OnIbsim reports whether the run's MADs are to go through ibsim.
func (p *Plan) OnIbsim() bool { return p.Config.PlannedLink() == link.Ibsim }

// OpenTarget opens the target of the SA loads.
func (p *Plan) OpenTarget(ctx context.Context, u *ui.UI) (*target.Target, error) {
	if p.SMPerf { // before a large lab has taken minutes to start
		if _, err := lab.FindPerf(); err != nil {
			return nil, exit.Unavailable(err)
		}
	}
	c := p.Config
	c.Lab.Progress = func(stage string) { u.Note("lab: " + stage) }
	t, err := target.Open(ctx, c)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return t, exit.Unavailable(err)
}
