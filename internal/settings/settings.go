// Package settings has the options of a run as a whole, and checks them.
package settings

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/guidlist"
	"ibstress/internal/human"
	"ibstress/internal/lab"
	"ibstress/internal/link"
	"ibstress/internal/model"
	"ibstress/internal/option"
	"ibstress/internal/output"
	"ibstress/internal/shard"
	"ibstress/internal/target"
	"ibstress/mad"
	"ibstress/results"
)

// Run is the options of a run as a whole.
type Run struct {
	Options *option.Set
	// Target's Name is empty until Plan.Check has chosen the default of an SA run.
	Target target.Config
	Ports  int
	// SMPerf profiles a lab's OpenSM in the measured phases.
	SMPerf bool
	GRH    bool
	Key    uint64
	// MaxSilence is 0 if the user has left it open.
	MaxSilence time.Duration
	// GUIDFile is the -F file, and GUIDs what it holds once the plan is checked.
	// A caller that runs several plans sets GUIDs, so that the file is read once.
	GUIDFile string
	GUIDs    *guidlist.List
	// Workers is 0 if the user has left it open. CPUs are those to pin them to.
	Workers int
	CPUs    []int
	Limits  []results.Limit
	Shard   shard.Shard
	StartAt time.Time
	Outputs output.Files
	// NoPorts says that the run takes no list of ports, so that none is read.
	NoPorts bool
	// ProfileFile is the file that the plan was read from, if any.
	ProfileFile string

	// Verbs is the devices that the loads have asked for.
	Verbs []*Verbs
}

// The headings of the options in help. A command may take some groups only.
const (
	GroupTarget  = "Target"
	GroupLab     = "Lab"
	GroupModel   = "Faults of the model"
	GroupWorkers = "Workers and hosts"
	GroupOutput  = "Output"
)

// DefaultPorts is the size of a lab or a model that is given none.
const DefaultPorts = 64

// MaxWorkers is the most workers that a run may have.
const MaxWorkers = 256

// New returns the defaults. The options of SA targets are there if sa is set.
func New(sa bool) *Run {
	s := &Run{Shard: shard.Shard{Of: 1}}
	t := &s.Target
	targets, usage := []string{"device", "sim"}, "device (the default); hbl alone also has sim, a fake Gaudi in the process"
	workers := "pinned workers; unset, one for each device"
	if sa {
		targets = []string{target.Umad, target.Ibsim, target.Lab, target.Model}
		usage = "umad (a real port; the default), ibsim (the default in a lab), lab or model"
		workers = "pinned workers; one is enough for most SMs"
	}
	lists := [][]option.Option{option.In(GroupTarget, []option.Option{
		{Name: "target", Arg: "NAME", Usage: usage, Parse: option.OneOf(&t.Name, targets...)},
		{Name: "ca", Short: "C", Arg: "DEVICE", Usage: "local device, such as mlx5_0", Parse: option.Text(&t.Device)},
		{Name: "port", Short: "P", Arg: "N", Usage: "local port number", Parse: option.Int(&t.Port, 0, 255)},
	}...)}
	if sa {
		lists = append(lists, s.saOptions(), LabOptions(&t.Lab), s.perfOption(), s.modelOptions())
	}
	lists = append(lists, option.In(GroupWorkers, []option.Option{
		{Name: "workers", Arg: "N", Usage: workers, Parse: option.Int(&s.Workers, 1, MaxWorkers)},
		{Name: "cpus", Arg: "LIST", Usage: "CPUs to pin them to, such as 2,4-7; without --workers, one on each", Parse: s.parseCPUs},
		{Name: "shard", Arg: "I/N", Unsaved: true, Usage: "be rank I of N, from 0; srun and mpirun say so themselves", Parse: s.Shard.Parse},
		{Name: "start-at", Arg: "TIME", Unsaved: true, Usage: "start measuring at a time: RFC 3339, or seconds since 1970", Parse: s.parseStartAt},
	}...), option.In(GroupOutput, append(s.Outputs.Options(), Require(&s.Limits))...))
	s.Options = option.NewSet(lists...)
	return s
}

func (s *Run) saOptions() []option.Option {
	t := &s.Target
	return option.In(GroupTarget, []option.Option{
		{Name: "guids", Short: "F", Arg: "FILE", Usage: "port GUIDs, - for standard input; unset, " + DefaultGUIDFile + " if there is one, else all CA ports", Parse: option.Text(&s.GUIDFile)},
		{Name: "ports", Arg: "N", Usage: fmt.Sprintf("CA ports of a lab or a model (default %d)", DefaultPorts), Parse: option.Int(&s.Ports, 1, model.MaxPorts)},
		{Name: "grh", Short: "G", Usage: "send every request with a GRH", Parse: option.Bool(&s.GRH)},
		{Name: "sm-key", Arg: "KEY", Unsaved: true, Usage: "the SA's key, for trusted requests", Parse: option.Secret(&s.Key)},
		{Name: "pkey", Arg: "PKEY", Usage: "partition (default 0xffff)", Parse: s.parsePKey},
		{Name: "sm-lid", Arg: "LID", Usage: "address the SA at this LID", Parse: option.Int(&t.SMLID, 1, mad.MaxLID)},
		{Name: "sm-gid", Arg: "GID", Usage: "address the SA at this GID, with a GRH, on any link layer", Parse: s.parseSMGID},
		{Name: "max-silence", Arg: "D", Usage: fmt.Sprintf("end with exit 3 when the SA has answered nothing for so long (default %v)", engine.DefaultPatience),
			Parse: option.Duration(&s.MaxSilence, 100*time.Millisecond, 24*time.Hour)},
		{Name: "force", Usage: "lift the guards that protect a production fabric", Parse: option.Bool(&t.Force)},
	}...)
}

// LabOptions returns the options of a lab, apart from its number of ports.
func LabOptions(c *lab.Config) []option.Option {
	return option.In(GroupLab, append([]option.Option{
		{Name: "lab-link", Arg: "LINK", Usage: "how SA requests reach OpenSM: direct (the default, wherever it can be had) or ibsim", Parse: option.OneOf(&c.Link, link.Direct, link.Ibsim)},
		{Name: "topology", Arg: "FILE", Usage: "simulate the fabric of a file from ibnetdiscover, iblinkinfo, OpenSM or ibdiagnet", Parse: option.Text(&c.Topology)},
		{Name: "opensm", Arg: "PATH", Usage: "your own build of OpenSM", Parse: option.Text(&c.OpenSM)},
		// OpenSM's arguments can hold its keys.
		{Name: "opensm-arg", Arg: "ARG", Many: true, Unsaved: true, Usage: "one more argument for OpenSM", Parse: func(arg string) error {
			c.OpenSMArgs = append(c.OpenSMArgs, arg)
			return nil
		}},
	}, smOptions(c)...)...)
}

func (s *Run) modelOptions() []option.Option {
	f := &s.Target.Model.Faults
	return option.In(GroupModel, []option.Option{
		{Name: "model-delay", Arg: "D", Usage: "delay every reply", Parse: option.Duration(&f.Delay, 0, time.Minute)},
		{Name: "model-rate", Arg: "N", Usage: "answer N requests a second at most", Parse: option.Float(&f.Rate, 1, 1e9)},
		{Name: "model-loss", Arg: "SHARE", Usage: "lose a share, such as 5%, of the MADs each way", Parse: option.Share(&f.Loss)},
		{Name: "model-repeat", Arg: "SHARE", Usage: "send a share of the replies twice", Parse: option.Share(&f.Repeat)},
		{Name: "model-late", Arg: "SHARE", Usage: "send a share of the replies after their timeout", Parse: option.Share(&f.Late)},
		{Name: "model-busy", Arg: "SHARE", Usage: "answer BUSY to a share of the requests", Parse: option.Share(&f.Busy)},
		{Name: "model-refuse", Arg: "SHARE", Usage: "refuse a share of the requests", Parse: option.Share(&f.Refuse)},
		{Name: "model-garbage", Arg: "SHARE", Usage: "send garbage ahead of a share of the replies", Parse: option.Share(&f.Garbage)},
		{Name: "model-silent", Arg: "GUID", Many: true, Usage: "never answer a request about this port", Parse: func(text string) error {
			f.Silent = append(f.Silent, 0)
			return option.Int(&f.Silent[len(f.Silent)-1], 1, math.MaxUint64)(text)
		}},
	}...)
}

func (s *Run) parsePKey(text string) error {
	if option.Int(&s.Target.PKey, 1, math.MaxUint16)(text) != nil || s.Target.PKey == 0x8000 {
		return fmt.Errorf("%q is not a P_Key, such as 0xffff or 0x8001", text)
	}
	return nil
}

func (s *Run) parseSMGID(text string) (err error) {
	s.Target.SMGID, err = mad.ParseGID(text)
	if err != nil || s.Target.SMGID == (mad.GID{}) || s.Target.SMGID.IsMulticast() {
		return fmt.Errorf("%q is not a port's GID in IPv6 form, such as fe80::2:c903:0:1", text)
	}
	return nil
}

func (s *Run) parseCPUs(text string) error {
	allowed, err := engine.AllowedCPUs()
	if err != nil {
		return err
	}
	s.CPUs = nil
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(part), "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.Atoi(from)
		last, errLast := strconv.Atoi(to)
		if errFirst != nil || errLast != nil || last < first {
			return fmt.Errorf("%q is not a list of CPUs, such as 2,4-7", text)
		}
		for cpu := first; cpu <= last; cpu++ {
			if !slices.Contains(allowed, cpu) {
				return fmt.Errorf("this process may not use CPU %d, only %v", cpu, slices.Sorted(slices.Values(allowed)))
			}
			if !slices.Contains(s.CPUs, cpu) {
				s.CPUs = append(s.CPUs, cpu)
			}
		}
	}
	return nil
}

// PKey returns the partition that groups and paths are in, as a full member's key.
func (s *Run) PKey() uint16 { return cmp.Or(s.Target.PKey, mad.DefaultPKey) | 0x8000 }

// Guarded reports whether the run must spare a production fabric.
func (s *Run) Guarded() bool { return s.Target.Name == target.Umad && !s.Target.Force }

// OnIbsim reports whether the run's MADs are to go through ibsim. A new lab may yet fall back on it.
func (s *Run) OnIbsim() bool {
	return s.Target.PlannedLink() == link.Ibsim
}

// latestStart is how far ahead --start-at may be. More is likely a wrong unit.
const latestStart = 24 * time.Hour

func (s *Run) parseStartAt(text string) error {
	at, err := time.Parse(time.RFC3339, text)
	if seconds, errSeconds := time.ParseDuration(text + "s"); errSeconds == nil {
		at, err = time.Unix(0, int64(seconds)), nil
	}
	switch {
	case err != nil:
		return fmt.Errorf("%q is neither a time such as 2030-01-31T14:00:00Z nor seconds since 1970, as from `date -d '+30 seconds' +%%s`", text)
	case time.Until(at).Abs() > latestStart:
		return fmt.Errorf("%s is more than a day from now", at.Format(time.RFC3339))
	}
	s.StartAt = at
	return nil
}

// Require returns the option that adds a limit.
func Require(into *[]results.Limit) option.Option {
	return option.Option{
		Name: "require", Arg: "LIMIT", Many: true, Unsaved: true,
		Usage: "exit 4 unless a limit holds, such as 'p99<50ms', 'timeouts<0.1%' or 'qps>10000'",
		Parse: func(s string) error {
			limit, err := results.ParseLimit(s)
			if err == nil {
				*into = append(*into, limit)
			}
			return err
		},
	}
}

// GuardedGroups is the most groups of its own that a run holds on a production fabric.
const GuardedGroups = 256

// CheckGroups refuses to hold more groups than a production fabric can spare.
func (s *Run) CheckGroups(held int) error {
	if s.Guarded() && held > GuardedGroups {
		return exit.Usagef("the run would hold %d groups, and on a real fabric it holds %d at most, as MLIDs are scarce; --force lifts that", held, GuardedGroups)
	}
	return nil
}

// Command returns a shell command that runs ibstress with args on this run's fabric and ports.
func (s *Run) Command(args ...string) string {
	saved := s.Options.Saved()
	for _, name := range []string{"target", "ca", "port", "pkey", "sm-lid", "sm-gid", "guids"} {
		if value := saved[name]; value != "" && value != "-" {
			args = append(args, "--"+name, value)
		}
	}
	if s.GRH {
		args = append(args, "-G")
	}
	return human.ShellLine(append([]string{"ibstress"}, args...))
}
