package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/inventory"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/osmtest"
	"ibstress/internal/output"
	"ibstress/internal/runner"
	"ibstress/internal/settings"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/internal/userfile"
	"ibstress/results"
	"ibstress/umadio"
)

// osmtestTimeout is osmtest's, in milliseconds.
const osmtestTimeout = "1000"

// measuringFlags only make sense for the flow that is a measured load.
var measuringFlags = []string{"rounds", "duration", "warmup", "qps", "arrivals", "seed", "require", "hlog", "bench", "workers", "cpus", "shard", "start-at", "interval"}

func init() {
	register(&command{
		name: "osmtest", category: toolCommands, usage: "check that the SA behaves, in the flows of OpenSM's osmtest",
		help: `-f c  write an inventory of the nodes, ports, links and paths
-f v  compare the SA with the inventory, and query its other records
-f s  service records and their leases
-f m  multicast groups, in the modes -M1 to -M4
-f q  SL-to-VL and VL arbitration tables
-f e  Reports of a group that is created and deleted
-f t  Reports of a port that goes and comes
-f f  a measured load of queries, in the modes -s1 to -s4; the flags of pace and workers are for it alone
-f a  all of them; it writes no inventory, and needs none. On a real port without --force: v and s, one request at a time`,
		options: func() []option.Option {
			_, kind := osmtest.NewJob()
			options := slices.DeleteFunc(option.Union(job.NewLoad(kind).Options, settings.New(true).Options),
				func(o option.Option) bool { return o.Name == "guids" })
			options[slices.IndexFunc(options, func(o option.Option) bool { return o.Name == "timeout" })].Default = osmtestTimeout
			return options
		},
		run: runOsmtest,
	})
}

// osmtestRun is one run of the command.
type osmtestRun struct {
	*invocation
	*osmtest.Job
	settings *settings.Run
	load     *job.Load
	// log and qos hold the files of those names until the end.
	log, qos bytes.Buffer
	// screen takes the text for people: standard output, unless a file goes there.
	screen watchedWriter
}

// watchedWriter keeps its first error.
type watchedWriter struct {
	io.Writer
	err error
}

func (w *watchedWriter) Write(b []byte) (int, error) {
	n, err := w.Writer.Write(b)
	w.err = cmp.Or(w.err, err)
	return n, err
}

func runOsmtest(in *invocation) error {
	j, kind := osmtest.NewJob()
	r := &osmtestRun{invocation: in, Job: j, settings: settings.New(true), load: job.NewLoad(kind)}
	r.settings.NoPorts = true
	if err := cmp.Or(r.load.Options.Set("timeout", osmtestTimeout), in.apply(r.settings.Options, r.load.Options)); err != nil {
		return err
	}
	plan := &job.Plan{Command: "osmtest", Settings: r.settings, Phases: []job.Phase{{Name: "load", Loads: []*job.Load{r.load}}}}
	if err := cmp.Or(r.Settle(r.load.Options.Given), plan.Check()); err != nil {
		return exit.Usage(err)
	}
	r.screen.Writer = r.ui.Stdout
	if slices.ContainsFunc(r.outputs(), func(o userfile.Output) bool { return userfile.IsStdout(o.Name) }) {
		r.screen.Writer = r.ui.Stderr
	}
	if r.ListPorts {
		return r.listPorts()
	}
	for _, check := range []func() error{r.checkMeasuring, r.checkFiles, r.readInventory, r.choosePort} {
		if err := check(); err != nil {
			return exit.Usage(err)
		}
	}
	defer in.catchSignals()()
	r.Say, r.Cleanup = r.say, r.cleanup
	if r.QoSFile != "" {
		r.QoSTables = &r.qos
	}
	r.End = func(c osmtest.Check) { r.print(c.Text(r.Verbose), c.Text(true)) }
	return r.conclude(runner.Run(r.ctx, plan, r.env()))
}

func (r *osmtestRun) checkMeasuring() error {
	for _, name := range measuringFlags {
		if r.settings.Options.Given(name) || r.load.Options.Given(name) {
			if r.Measuring = name; r.Flow != osmtest.Stress {
				return fmt.Errorf("--%s is for -f f, the flow that is measured", name)
			}
		}
	}
	return nil
}

// outputs returns the files that the run will write.
func (r *osmtestRun) outputs() []userfile.Output {
	all := append(r.settings.Outputs.Outputs(), []userfile.Output{
		{Name: r.JUnitFile, Kind: userfile.JUnit},
		{Name: r.LogFile, Kind: userfile.CheckLog},
		{Name: r.QoSFile, Kind: userfile.QoSTables},
	}...)
	if r.Flow == osmtest.Create {
		all = append(all, userfile.Output{Name: r.InventoryFile, Kind: userfile.Inventory})
	}
	return slices.DeleteFunc(all, func(o userfile.Output) bool { return o.Name == "" })
}

func (r *osmtestRun) checkFiles() error {
	inputs := []string{r.settings.Target.Lab.Topology}
	if r.Flow != osmtest.Create {
		inputs = append(inputs, r.InventoryFile)
	}
	return userfile.CheckOutputs(inputs, r.outputs()...)
}

func (r *osmtestRun) readInventory() (err error) {
	if r.Flow != osmtest.Validate && r.Flow != osmtest.All {
		return nil
	}
	switch r.Inventory, err = inventory.Load(r.InventoryFile); {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case r.Flow == osmtest.All && !r.load.Options.Given("inventory"):
		r.ui.Note("there is no " + r.InventoryFile + ", so the SA is compared with an inventory taken now")
		return nil
	}
	return fmt.Errorf("there is no inventory %s: write one with -f c, or name one with -i", r.InventoryFile)
}

func (r *osmtestRun) choosePort() error {
	t := &r.settings.Target
	if r.PortGUID == 0 || t.Name != target.Umad {
		return nil
	}
	if r.settings.Options.Given("ca", "port") {
		return errors.New("-g chooses the local port, and so do -C and -P: give one or the other")
	}
	for _, p := range (umadio.Host{}).Ports() {
		if p.GUID() == r.PortGUID {
			t.Device, t.Port = p.Device, p.Number
			return nil
		}
	}
	return exit.Unavailable(fmt.Errorf("this host has no port %s; -p lists its ports", human.GUID(r.PortGUID)))
}

func (r *osmtestRun) listPorts() error {
	list := func(guid uint64, lid uint16, rest string) {
		r.say(fmt.Sprintf("%s  LID 0x%X  %s\n", human.GUID(guid), lid, rest))
	}
	if r.settings.Target.Name == target.Umad {
		ports := umadio.Host{}.Ports()
		for _, p := range ports {
			list(p.GUID(), p.LID, fmt.Sprintf("%v, %v, %s", p, p.State, p.LinkLayer))
		}
		if len(ports) > 0 {
			return r.screen.err
		}
	}
	t, err := r.settings.OpenTarget(r.ctx, r.ui) // on a host without ports, it says what to do
	if err != nil {
		return err
	}
	list(t.Local.GUID, t.Local.LID, t.Local.Name+", simulated")
	return errors.Join(r.screen.err, t.Close())
}

func (r *osmtestRun) print(shown, logged string) {
	fmt.Fprint(&r.screen, shown)
	r.log.WriteString(logged)
}

func (r *osmtestRun) say(text string) { r.print(text, text) }

func (r *osmtestRun) write(name string, content func(io.Writer) error) error {
	if name == "" {
		return nil
	}
	return userfile.Write(name, r.ui.Stdout, content)
}

func contentOf(b *bytes.Buffer) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := b.WriteTo(w)
		return err
	}
}

// saveMeasured gives the stress flow the outputs of any load.
func (r *osmtestRun) saveMeasured(result *results.Result, err error) error {
	code, screen := exit.ResultCode(result, err), r.ui
	if code == exit.CodeUnavailable {
		r.ui.Note(err.Error())
	}
	if r.settings.Outputs.Summary(r.ui) == r.ui.Stdout { // else one of its files goes there
		screen = &ui.UI{Stdout: &r.screen, Stderr: r.ui.Stderr}
	}
	r.settings.Outputs.Verbose = r.Verbose
	written := r.settings.Outputs.Write(result, screen)
	if err := errors.Join(written, r.screen.err, r.write(r.JUnitFile, r.Report.WriteJUnit), r.write(r.LogFile, result.WriteVerbose)); err != nil {
		return &exit.Error{Code: max(code, exit.CodeFailed), Err: err}
	}
	return exit.With(code)
}

// conclude writes the outputs of a flow that ended with err. Without a report, the flow never began.
func (r *osmtestRun) conclude(result *results.Result, err error) error {
	report := r.Report
	switch {
	case exit.Code(err) == exit.CodeUsage:
		return err
	case report == nil: // CI must still find a file that says so
		report = osmtest.NewReport(r.Flow)
		report.Target, report.Simulated = r.settings.Target.Name, r.settings.Target.Name == target.Model
		report.Finish(err)
		return errors.Join(err, r.write(r.JUnitFile, report.WriteJUnit))
	}
	if r.Conclude(result, err); r.Flow == osmtest.Stress && r.Measured() && result != nil {
		return r.saveMeasured(result, err)
	}
	var failures []error
	if report.Inventory != nil {
		if failures = append(failures, r.write(r.InventoryFile, report.Inventory.Write)); failures[0] == nil {
			r.say("wrote " + r.InventoryFile + "\n")
		}
	} else if r.Flow == osmtest.Create {
		r.say(r.InventoryFile + " was not written\n")
	}
	if r.qos.Len() > 0 && !report.Partial {
		failures = append(failures, r.write(r.QoSFile, contentOf(&r.qos)))
	}
	r.say(report.Summary())
	failures = append(failures, r.screen.err, output.Save(r.settings.Outputs.JSON, report.Partial, r.ui, report.WriteJSON),
		r.write(r.JUnitFile, report.WriteJUnit), r.write(r.LogFile, contentOf(&r.log)))
	if err = errors.Join(err, errors.Join(failures...)); err == nil && !report.OK() {
		return exit.With(exit.CodeFailed)
	}
	return err
}
