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
	"ibstress/internal/settings"
	"ibstress/internal/target"
	"ibstress/results"
)

func init() {
	const length = "A round is one cycle of each operation on each port, and --qps counts calls. Without a length it runs for 5s."
	register(&job.Kind{
		Name: "hbl", Usage: "create and destroy CQs, QPs and more on Intel Gaudi, through its direct verbs",
		Help: "It needs the card to itself, and the driver resets the card when the run ends. No Gaudi has run this yet:\n" +
			"begin with --check, or try --target sim.\n" + length,
		New: func() job.Job { return new(verbs) },
	})
	register(&job.Kind{
		Name: "verbs", Usage: "create and destroy CQs and QPs on any RDMA device, through libibverbs",
		Help: "It sends no packets.\n" + length,
		New:  func() job.Job { return &verbs{open: hbl.Options{Generic: true}} },
	})
}

// verbs is the job of both kinds.
type verbs struct {
	open    hbl.Options
	config  hbl.Config
	fill    bool
	fillMax int

	devices *settings.Verbs
	// last is the outcome of the latest phase, and failures those of all.
	last     hbl.Outcome
	failures []string
}

func (v *verbs) Options() []option.Option {
	c, o := &v.config, &v.open
	ops, library := "cq, cc-cq, qp, fifo, encap, query, or all of those; or context", "libhbl.so"
	if o.Generic {
		ops, library = "cq, qp, all (both), context", "libibverbs"
	}
	device := []option.Option{
		{Name: "devices", Arg: "LIST", Usage: "several devices in place of -C, or all; unset, the first", Parse: v.parseDevices},
		{Name: "lib", Arg: "FILE", Usage: "the " + library + " to load", Parse: option.Text(&o.Library)},
		{Name: "gid-index", Arg: "N", Usage: "the port's GID that QPs connect to, from rtr on; a Gaudi's internal ports always use 0 (default 0)", Parse: option.Int(&o.GIDIndex, 0, 255)},
	}
	if !o.Generic {
		device = append(device, []option.Option{
			{Name: "accel", Arg: "PATH", Usage: "the accel node, or their folder (default " + hbl.DefaultAccel + ")", Parse: option.Text(&o.Accel)},
			{Name: "wqs", Arg: "N", Default: fmt.Sprint(hbl.DefaultWorkQueues), Usage: "work queues of each port, which holds one QP fewer, and at most 8,191", Parse: option.Int(&o.WorkQueues, 2, hbl.MaxObjects)},
			{Name: "wqes", Arg: "N", Usage: fmt.Sprintf("entries of each work queue, a power of two (default %d)", hbl.DefaultWorkQueueEntries), Parse: option.Int(&o.WorkQueueEntries, 16, 32768)},
		}...)
	}
	return append(option.In("Cycles", []option.Option{
		{Name: "ops", Arg: "LIST", Usage: ops + " (default cq,qp)", Parse: func(s string) (err error) {
			c.Ops, err = hbl.ParseOps(s, o.Generic)
			return err
		}},
		{Name: "cqe", Arg: "N", Default: fmt.Sprint(hbl.DefaultEntries), Usage: "entries of each CQ", Parse: option.Int(&c.Entries, 1, 1<<30)},
		{Name: "send-wr", Arg: "N", Usage: fmt.Sprintf("work requests of each QP's send queue (default %d)", hbl.DefaultSendRequests), Parse: option.Int(&c.SendRequests, 1, 1<<30)},
		{Name: "qp-state", Arg: "STATE", Default: "init", Usage: "take each QP to init, rtr or rts", Parse: func(s string) (err error) {
			c.QPState, err = hbl.ParseQPState(s)
			return err
		}},
		{Name: "live", Arg: "N", Usage: "keep N objects of each kind alive on each port while churning", Parse: option.Int(&c.Live, 0, hbl.MaxObjects)},
		{Name: "fill", Usage: "create until the device refuses; report the limit, and latency against occupancy", Parse: option.Bool(&v.fill)},
		{Name: "fill-max", Arg: "N", Default: "10000", Usage: "end a fill at N objects on a port, to spare the host's memory", Parse: option.Int(&v.fillMax, 1, hbl.MaxObjects)},
		{Name: "check", Usage: "run every operation once, check what queries return, and print a report", Parse: option.Bool(&c.Check)},
	}...), option.In(settings.GroupTarget, device...)...)
}

func (v *verbs) parseDevices(list string) error {
	v.open.Devices = strings.Fields(strings.ReplaceAll(list, ",", " "))
	if len(v.open.Devices) == 0 {
		return errors.New("it names no device")
	}
	return nil
}

func (v *verbs) Check(s *settings.Run, l *job.Load) (err error) {
	c, o := &v.config, &v.open
	o.Simulated = s.Target.Name == "sim" || s.Target.Name == target.Model
	besideSA := !slices.Contains([]string{"", "device", "sim"}, s.Target.Name) // -C and -P are then the SA's
	switch {
	case o.Simulated && o.Generic:
		return fmt.Errorf("verbs needs a device, and --target %s has none; Soft-RoCE will do, and hbl can be simulated", s.Target.Name)
	case o.Simulated && l.Options.Given("lib", "accel"):
		return fmt.Errorf("--lib and --accel are for a device, and the target is %s", s.Target.Name)
	case !besideSA && s.Target.Device != "" && o.Devices != nil:
		return errors.New("-C and --devices both name the devices: give one")
	case !v.fill && l.Options.Given("fill-max"):
		return errors.New("--fill-max needs --fill")
	case c.Check && l.Options.Given("rounds", "duration", "warmup", "qps"):
		return errors.New("--check runs each operation once, so it takes no length or rate")
	}
	if !besideSA && s.Target.Device != "" {
		err = v.parseDevices(s.Target.Device)
	}
	if !besideSA && s.Target.Port != 0 {
		o.Ports = []int{s.Target.Port}
	}
	if v.fill {
		c.Fill = v.fillMax
	}
	if c.Check && c.Ops == nil {
		c.Ops = hbl.AllOps(o.Generic)
	}
	if err = cmp.Or(err, o.Validate()); err == nil {
		v.devices, err = s.UseVerbs(*o, l.Options.Given("devices", "lib", "accel", "wqs", "wqes", "gid-index"), c)
	}
	return err
}

// Beside implements job.Exclusive.
func (v *verbs) Beside(other job.Job) error {
	if o, ok := other.(*verbs); ok && !v.open.Generic && !o.open.Generic && slices.Contains(v.config.Ops, hbl.Context) {
		return errors.New("ops context closes a Gaudi's only context, so no other hbl load can share its phase")
	}
	return nil
}

func (*verbs) Prepare(context.Context, *job.Session, *job.Load) error { return nil }

func (v *verbs) Work() job.Work {
	work := job.Work{Local: v.run, Tasks: v.devices.Cycles(v.config), Duration: 5 * time.Second}
	if v.fill || v.config.Check {
		work.Rounds, work.Duration = 1, 0
	}
	return work
}

func (v *verbs) run(ctx context.Context, pace engine.Pace, progress *engine.Progress, begin func() engine.Clock) (_ results.Load, err error) {
	c := v.config
	c.Pace, c.Progress, c.Begin = pace, progress, begin
	v.last, err = v.devices.Run(ctx, c)
	for _, failure := range v.last.Failures {
		if !slices.Contains(v.failures, failure.Error()) {
			v.failures = append(v.failures, failure.Error())
		}
	}
	return v.last.Load, err
}

// failuresShown keeps a fault of every port of every card from filling the screen.
const failuresShown = 10

func (v *verbs) Finish(_ context.Context, s *job.Session, l *job.Load, _ bool) error {
	var prefix string
	if l.Name != l.Kind.Name {
		prefix = l.Name + ": "
	}
	for _, f := range v.last.Findings {
		s.Report.Find(f.Name, f.Value, prefix+f.Text)
	}
	for _, failure := range v.failures[:min(len(v.failures), failuresShown)] {
		s.Report.Fail(prefix + failure)
	}
	if more := len(v.failures) - failuresShown; more > 0 {
		s.Report.Fail(prefix + "and " + human.Plural(more, "more failure"))
	}
	if s.Target == nil && !l.Canary {
		s.Report.Unreached(v.last.Unreached)
	}
	if v.last.Report != "" {
		ask := "To report on this device, send all of this output, and the file that --json writes."
		if v.devices.Simulated() {
			ask = "All of this was simulated."
		}
		fmt.Fprintf(s.Settings.Outputs.Summary(s.UI), "%s%s\n\n", v.last.Report, ask)
	}
	return nil
}
