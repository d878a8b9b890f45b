package job

import (
	"fmt"
	"strings"

	"ibstress/internal/lab"
	"ibstress/internal/link"
	"ibstress/internal/model"
	"ibstress/internal/option"
	"ibstress/internal/topology"
)

const groupLab = "Lab"

// LabOptions returns the settings of a lab.
func (s *Spec) LabOptions() option.List {
	c := &s.Lab
	return describing(option.In(groupLab, option.List{
		{Name: "ports", Arg: "N", Value: option.One(&s.Ports, PortsForm), Traits: option.Size, Targets: names(Lab, Model),
			Usage: fmt.Sprintf("CA ports of a lab or a model (default %d); with --topology, grow that to N", DefaultPorts)},
		{Name: "topology", Arg: "FILE", Value: option.Text(&c.Topology), Traits: option.Path, Replaces: "ports",
			Usage: "simulate the fabric of a file from ibnetdiscover, iblinkinfo, OpenSM or ibdiagnet"},
		{Name: "radix", Arg: "N", Value: option.Int(&c.Radix, lab.MinRadix, lab.MaxRadix),
			Usage: "ports of each generated switch (default 64)"},
		{Name: "oversubscription", Arg: "N", Value: option.Int(&c.Oversubscription, 1, lab.MaxOversubscription),
			Usage: "hosts of a generated leaf for each of its uplinks (default 1)"},
		{Name: "link-speed", Arg: "SPEED", Value: option.One(&c.LinkSpeed, speedForm),
			Usage: "of generated links, from sdr to xdr (default hdr)"},
		{Name: "port-mtu", Arg: "BYTES", Value: option.Int(&c.PortMTU, 256, 4096),
			Usage: "the largest MTU of every port (default 4096)"},
		{Name: "smp-latency", Arg: "D", Value: option.One(&c.SMPLatency, option.Duration(0, lab.MaxSMPLatency)),
			Usage: "what a node takes to answer an SMP, such as 100us (default 0)"},
		{Name: "client", Arg: "NODE", Value: option.Text(&c.Client),
			Usage: "the host that asks: a name, a description or a GUID; unset, one that sees all ports"},
		{Name: "standbys", Arg: "N", Value: option.Int(&c.Standbys, 0, lab.MaxStandbys),
			Usage: "SMs that stand by from the start, each on a host of its own"},
		{Name: "mlids", Arg: "N", Value: option.Int(&c.MLIDs, 1, model.MaxMLIDs), Targets: names(Lab, Model),
			Usage: fmt.Sprintf("multicast LIDs of a lab or a model (default %d)", model.MaxMLIDs)},
		{Name: "lab-link", Arg: "LINK", Value: option.OneOf(&c.Link, link.Direct, link.Ibsim),
			Targets: names(Lab, Ibsim),
			Usage:   "the fabric under OpenSM: direct (ibstress's own, the default) or ibsim"},
		{Name: "opensm", Arg: "PATH", Value: option.Text(&c.OpenSM), Traits: option.Incidental | option.Path,
			Privilege: "name a program to run", Usage: "your own build of OpenSM"},
		// OpenSM's arguments can hold its keys.
		{Name: "opensm-arg", Arg: "ARG", Value: option.Many(&c.OpenSMArgs, option.Verbatim),
			Traits: option.Unsaved | option.Accumulates, Privilege: "give arguments to a program",
			Usage: "one more argument for OpenSM"},
		{Name: "sm-option", Arg: "KEY=VALUE", Value: option.Many(&c.SMOptions, smOptionForm),
			Traits:    option.Incidental | option.Accumulates,
			Redact:    func(text string) string { return lab.SMOption(text).Redacted() },
			InProfile: func(text, folder string) (string, error) { return lab.SMOption(text).InProfile(folder) },
			Usage:     "a line of opensm.conf, for all the lab's SMs"},
		// A profile could name /etc/opensm, where a real SM would find the lab's opensm.conf.
		{Name: "keep-lab", Arg: "DIR", Value: option.Text(&c.Keep), Traits: option.Unsaved | option.Invariant,
			Privilege: "name a folder for OpenSM's files", Usage: "keep the lab's logs, dumps, opensm.conf and perf.data"},
	}), Lab)
}

func (s *Spec) perfOptions() option.List {
	return describing(option.List{{Name: "sm-perf", Group: groupLab, Value: option.Bool(&s.SMPerf),
		Usage: "show OpenSM's busiest functions, with Linux's perf"}}, Lab)
}

var speedForm = option.Form[topology.Speed]{
	Parse:  topology.ParseSpeed,
	Format: func(speed topology.Speed) string { return strings.ToLower(speed.String()) },
}

var smOptionForm = option.Form[lab.SMOption]{Parse: func(text string) (lab.SMOption, error) {
	return lab.SMOption(text), lab.SMOption(text).Check()
}}
