package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ibstress/engine"
	"ibstress/hbl"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/results"
)

func init() {
	const length = "A round is one cycle of each operation on each port, and --qps counts calls. " +
		"Without a length it runs for 5s."
	register[HBL]("create and destroy CQs, QPs and more on Intel Gaudi, through its direct verbs",
		"It needs the card to itself, and the driver resets the card when the run ends. No Gaudi has run this yet:\n"+
			"begin with --check, or try --target sim.\n"+length)
	register[Verbs]("create and destroy CQs and QPs on any RDMA device, through libibverbs",
		"It sends no packets.\n"+length)
}

// Verbs is the load verbs: it creates and destroys CQs and QPs on any RDMA device.
type Verbs struct {
	Ops []hbl.Op
	// Entries is the size of each CQ, and SendRequests of each QP.
	Entries, SendRequests int
	QPState               hbl.QPState
	// Live objects of each kind stay on each port meanwhile.
	Live int
	// Fill creates objects until the device refuses, or holds FillMax.
	Fill    bool
	FillMax int
	// CheckOnce runs every operation once, and prints a report.
	CheckOnce bool

	Devices  []string
	Library  string
	GIDIndex uint8
}

// HBL is the load hbl: Verbs on Intel Gaudi, through its direct verbs.
type HBL struct {
	Verbs
	Accel                        string
	WorkQueues, WorkQueueEntries int
}

const (
	defaultFillMax = 10000
	verbsLength    = 5 * time.Second
)

func (l *Verbs) options() option.List {
	return slices.Concat(l.cycleOptions(true), l.deviceOptions("libibverbs"))
}
func (l *HBL) options() option.List { return slices.Concat(l.cycleOptions(false), l.deviceOptions()) }

func (l *Verbs) cycleOptions(generic bool) option.List {
	ops := "cq, cc-cq, qp, fifo, encap, query, or all of those; or context"
	if generic {
		ops = "cq, qp, all (both), context"
	}
	parseOps := func(text string) ([]hbl.Op, error) { return hbl.ParseOps(text, generic) }
	return option.In("Cycles", option.List{
		{Name: "ops", Arg: "LIST", Value: option.Commas(&l.Ops, parseOps), Usage: ops + " (default cq,qp)"},
		{Name: "cqe", Arg: "N", Value: option.Int(&l.Entries, 1, 1<<30), Default: fmt.Sprint(hbl.DefaultEntries),
			Usage: "entries of each CQ"},
		{Name: "send-wr", Arg: "N", Value: option.Int(&l.SendRequests, 1, 1<<30),
			Usage: fmt.Sprintf("work requests of each QP's send queue (default %d)", hbl.DefaultSendRequests)},
		{Name: "qp-state", Arg: "STATE", Value: option.One(&l.QPState, option.Form[hbl.QPState]{Parse: hbl.ParseQPState}),
			Default: "init", Usage: "take each QP to init, rtr or rts"},
		{Name: "live", Arg: "N", Value: option.Int(&l.Live, 0, hbl.MaxObjects),
			Usage: "keep N objects of each kind alive on each port while churning"},
		{Name: "fill", Value: option.Bool(&l.Fill),
			Usage: "create until the device refuses; report the limit, and latency against occupancy"},
		{Name: "fill-max", Arg: "N", Value: option.Int(&l.FillMax, 1, hbl.MaxObjects), Default: fmt.Sprint(defaultFillMax),
			Usage: "end a fill at N objects on a port, to spare the host's memory"},
		{Name: "check", Value: option.Bool(&l.CheckOnce),
			Usage: "run every operation once, check what queries return, and print a report"},
	})
}

func (l *Verbs) deviceOptions(library string) option.List {
	return option.In(job.GroupTarget, option.List{
		{Name: "devices", Arg: "LIST", Value: option.Commas(&l.Devices, parseDevices),
			Usage: "several devices in place of -C, or all; unset, the first"},
		{Name: "lib", Arg: "FILE", Value: option.Text(&l.Library), Traits: option.Path,
			Privilege: "name a library to load", Usage: "the " + library + " to load"},
		{Name: "gid-index", Arg: "N", Value: option.Int(&l.GIDIndex, 0, 255),
			Usage: "the port's GID that QPs connect to, from rtr on; a Gaudi's internal ports always use 0 (default 0)"},
	})
}

func (l *HBL) deviceOptions() option.List {
	return append(l.Verbs.deviceOptions("libhbl.so"), option.In(job.GroupTarget, option.List{
		{Name: "accel", Arg: "PATH", Value: option.Text(&l.Accel),
			Usage: "the accel node, or their folder (default " + hbl.DefaultAccel + ")"},
		{Name: "wqs", Arg: "N", Value: option.Int(&l.WorkQueues, 2, hbl.MaxObjects), Default: fmt.Sprint(hbl.DefaultWorkQueues),
			Usage: "work queues of each port, which holds one QP fewer, and at most 8,191"},
		{Name: "wqes", Arg: "N", Value: option.Int(&l.WorkQueueEntries, 16, 32768),
			Usage: fmt.Sprintf("entries of each work queue, a power of two (default %d)", hbl.DefaultWorkQueueEntries)},
	})...)
}

func parseDevices(list string) ([]string, error) {
	devices := strings.Fields(strings.ReplaceAll(list, ",", " "))
	if len(devices) == 0 {
		return nil, errors.New("it names no device")
	}
	return devices, nil
}

// Kind implements job.Load.
func (l Verbs) Kind() job.Kind {
	return job.Kind{Name: "verbs", Safe: true, Verbs: true, Options: l.options()}
}

// Kind implements job.Load.
func (l HBL) Kind() job.Kind {
	return job.Kind{Name: "hbl", Safe: true, Verbs: true, Options: l.options()}
}

func simulates(target job.TargetName) bool { return target == job.Sim || target == job.Model }

// Check implements job.Checker.
func (l Verbs) Check(s *job.Session) error {
	if simulates(s.Plan.Target) {
		return fmt.Errorf("verbs needs a device, and --target %s has none; Soft-RoCE will do, and hbl can be simulated",
			s.Plan.Target)
	}
	return l.use(s, hbl.Options{Generic: true}, l.deviceOptions(""))
}

// Check implements job.Checker.
func (l HBL) Check(s *job.Session) error {
	simulated := simulates(s.Plan.Target)
	if simulated && (l.Library != "" || l.Accel != "") {
		return fmt.Errorf("--lib and --accel are for a device, and the target is %s", s.Plan.Target)
	}
	isHBL := func(other *job.Session) bool { return other.Kind.Name == s.Kind.Name }
	if slices.Contains(l.Ops, hbl.Context) && slices.ContainsFunc(s.Plan.Beside(s), isHBL) {
		return errors.New("ops context closes a Gaudi's only context, so no other hbl load can share its phase")
	}
	open := hbl.Options{
		Simulated: simulated, Accel: l.Accel,
		WorkQueues: cmp.Or(l.WorkQueues, hbl.DefaultWorkQueues), WorkQueueEntries: l.WorkQueueEntries,
	}
	return l.use(s, open, l.deviceOptions())
}

// use completes what to open, which these options describe, and asks the runner for it.
func (l Verbs) use(s *job.Session, open hbl.Options, describing option.List) (err error) {
	plan, pace := s.Plan, s.Pace
	ownsPort := !plan.NeedsSA() // else -C and -P are the SA's
	switch {
	case ownsPort && plan.Device != "" && l.Devices != nil:
		return errors.New("-C and --devices both name the devices: give one")
	case !l.Fill && l.FillMax != 0:
		return errors.New("--fill-max needs --fill")
	case l.CheckOnce && (pace.Rounds != 0 || pace.Duration != 0 || pace.Warmup != 0 || pace.QPS != 0):
		return errors.New("--check runs each operation once, so it takes no length or rate")
	}
	open.Devices = l.Devices
	open.Library = l.Library
	open.GIDIndex = l.GIDIndex
	if ownsPort && plan.Device != "" {
		open.Devices, err = parseDevices(plan.Device)
	}
	if ownsPort && plan.Port != 0 {
		open.Ports = []int{plan.Port}
	}
	if err = cmp.Or(err, open.Validate()); err != nil {
		return err
	}
	return job.UseVerbs(s, open, len(describing.Given()) > 0, l.config(open.Generic))
}

func (l Verbs) config(generic bool) hbl.Config {
	c := hbl.Config{
		Ops: l.Ops, Entries: cmp.Or(l.Entries, hbl.DefaultEntries), SendRequests: l.SendRequests,
		QPState: l.QPState, Live: l.Live, Check: l.CheckOnce,
	}
	if l.Fill {
		c.Fill = cmp.Or(l.FillMax, defaultFillMax)
	}
	if c.Check && c.Ops == nil {
		c.Ops = hbl.AllOps(generic)
	}
	return c
}

// Prepare implements job.Load.
func (l Verbs) Prepare(_ context.Context, s *job.Session) (job.Work, error) {
	v := &cycles{VerbsLoad: job.VerbsOf(s), session: s}
	s.Finally(v.finish)
	work := job.Work{Verbs: v.run, Tasks: v.Devices.Cycles(v.Config), Duration: verbsLength}
	if l.Fill || l.CheckOnce {
		work.Rounds, work.Duration = 1, 0
	}
	return work, nil
}

// cycles is a running verbs load.
type cycles struct {
	*job.VerbsLoad
	session *job.Session
	// last is the outcome of the latest phase, and failures those of all.
	last     hbl.Outcome
	failures []string
}

func (v *cycles) run(
	ctx context.Context, pace engine.Pace, progress *engine.Progress, begin job.Begin,
) (_ results.Load, err error) {
	c := v.Config
	c.Pace = pace
	c.Progress = progress
	c.Begin = begin
	v.last, err = v.Devices.Run(ctx, c)
	for _, failure := range v.last.Failures {
		if !slices.Contains(v.failures, failure.Error()) {
			v.failures = append(v.failures, failure.Error())
		}
	}
	return v.last.Load, err
}

// failuresShown keeps a fault of every port of every card from filling the screen.
const failuresShown = 10

func (v *cycles) finish(context.Context, bool) error {
	s := v.session
	var prefix string
	if s.Pace.Name != s.Kind.Name {
		prefix = s.Pace.Name + ": "
	}
	for _, f := range v.last.Findings {
		s.Find(f.Name, f.Value, prefix+f.Text)
	}
	for _, failure := range v.failures[:min(len(v.failures), failuresShown)] {
		s.Fail(prefix + failure)
	}
	if more := len(v.failures) - failuresShown; more > 0 {
		s.Fail(prefix + "and " + human.Plural(more, "more failure"))
	}
	if s.Run.Target == nil {
		s.Unreached(v.last.Unreached)
	}
	if v.last.Report != "" {
		ask := "To report on this device, send all of this output, and the file that --json writes."
		if v.Devices.Simulated() {
			ask = "All of this was simulated."
		}
		fmt.Fprintf(s.Plan.Output.Summary(s.Run.UI), "%s%s\n\n", v.last.Report, ask)
	}
	return nil
}
