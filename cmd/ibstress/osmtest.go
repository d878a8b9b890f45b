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
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/internal/userfile"
	"ibstress/results"
	"ibstress/umadio"
)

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
-f a  all of them; it writes no inventory, and needs none. On a real port without --force: v and s, one request at a time
-f r  on a lab only, and no part of a: requests that must be refused, and change nothing`,
		new: func() action { return new(osmtestRun) },
	})
}

// osmtestRun is one run of the command.
type osmtestRun struct {
	*invocation
	osmtest.Job
	spec job.Spec
	pace job.Paced
	plan *job.Plan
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

// measuringOptions only make sense for the flow that is a measured load.
func (r *osmtestRun) measuringOptions() option.List {
	outputs := r.spec.OutputOptions().Where(func(o option.Option) bool { return o.Name != r.spec.JSONOption().Name })
	return option.Union(outputs, r.pace.LengthOptions(), r.spec.WorkerOptions(true))
}

func (r *osmtestRun) options() option.List {
	options := option.Union(r.Options(), r.spec.Options(true), r.pace.Options(true))
	options.Find("timeout").Default = fmt.Sprint(osmtest.Timeout.Milliseconds())
	return options.Where(func(o option.Option) bool { return o.Name != "guids" })
}

func (r *osmtestRun) run(in *invocation) (err error) {
	r.invocation = in
	if err := cmp.Or(r.ChooseFlow(), r.checkMeasuring(), r.choosePort()); err != nil {
		return exit.Usage(err)
	}
	r.pace.Load = &r.Job
	r.pace.Timeout = cmp.Or(r.pace.Timeout, osmtest.Timeout)
	r.spec.Loads = []job.Load{r.pace}
	r.spec.Output.Verbose = r.Verbose
	if r.plan, err = job.NewPlan(r.spec, nil); err != nil {
		return err
	}
	r.screen.Writer = r.ui.Stdout
	if slices.ContainsFunc(r.outputs(), func(o userfile.Output) bool { return userfile.IsStdout(o.Name) }) {
		r.screen.Writer = r.ui.Stderr
	}
	if r.ListPorts {
		return r.listPorts()
	}
	for _, check := range []func() error{r.checkFiles, r.readInventory} {
		if err := check(); err != nil {
			return exit.Usage(err)
		}
	}
	defer in.catchSignals()()
	r.Say = r.say
	if r.QoSFile != "" {
		r.QoSTables = &r.qos
	}
	r.End = func(c osmtest.Check) { r.print(c.Text(r.Verbose), c.Text(true)) }
	return r.conclude(runner.Run(r.ctx, r.plan, r.env()))
}

func (r *osmtestRun) checkMeasuring() error {
	given := r.measuringOptions().Given()
	if len(given) == 0 {
		return nil
	}
	r.Measuring = given[0].Name
	if r.Flow != osmtest.Stress {
		return fmt.Errorf("--%s is for -f f, the flow that is measured", r.Measuring)
	}
	return nil
}

func (r *osmtestRun) inventoryFile() string { return cmp.Or(r.InventoryFile, osmtest.DefaultInventory) }

// outputs returns the files that the run will write.
func (r *osmtestRun) outputs() []userfile.Output {
	all := append(r.plan.Output.Outputs(), []userfile.Output{
		{Name: r.JUnitFile, Kind: userfile.JUnit},
		{Name: r.LogFile, Kind: userfile.CheckLog},
		{Name: r.QoSFile, Kind: userfile.QoSTables},
	}...)
	if r.Flow == osmtest.Create {
		all = append(all, userfile.Output{Name: r.inventoryFile(), Kind: userfile.Inventory})
	}
	return slices.DeleteFunc(all, func(o userfile.Output) bool { return o.Name == "" })
}

func (r *osmtestRun) checkFiles() error {
	inputs := []string{r.plan.Lab.Topology}
	if r.Flow != osmtest.Create {
		inputs = append(inputs, r.inventoryFile())
	}
	return userfile.CheckOutputs(inputs, r.outputs()...)
}

func (r *osmtestRun) readInventory() (err error) {
	if r.Flow != osmtest.Validate && r.Flow != osmtest.All {
		return nil
	}
	r.Inventory, err = inventory.Load(r.inventoryFile())
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case r.Flow == osmtest.All && r.InventoryFile == "":
		r.ui.Note("there is no " + r.inventoryFile() + ", so the SA is compared with an inventory taken now")
		return nil
	}
	return fmt.Errorf("there is no inventory %s: write one with -f c, or name one with -i", r.inventoryFile())
}

func (r *osmtestRun) choosePort() error {
	t := &r.spec
	if r.PortGUID == 0 || cmp.Or(string(t.Target), target.Default()) != target.Umad {
		return nil
	}
	if t.Device != "" || t.Port != 0 {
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
	if r.plan.Target == job.Umad {
		ports := umadio.Host{}.Ports()
		for _, p := range ports {
			list(p.GUID(), p.LID, fmt.Sprintf("%v, %v, %s", p, p.State, p.LinkLayer))
		}
		if len(ports) > 0 {
			return r.screen.err
		}
	}
	t, err := r.plan.OpenTarget(r.ctx, r.ui) // on a host without ports, it says what to do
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
	if r.plan.Output.Summary(r.ui) == r.ui.Stdout { // else one of its files goes there
		screen = &ui.UI{Stdout: &r.screen, Stderr: r.ui.Stderr}
	}
	written := r.plan.Output.Write(result, screen)
	if err := errors.Join(written, r.screen.err, r.write(r.JUnitFile, r.Report.WriteJUnit), r.write(r.LogFile, result.WriteVerbose)); err != nil {
		return &exit.Error{Code: max(code, exit.CodeFailed), Err: err}
	}
	return exit.With(code)
}

// conclude writes the outputs of a flow that ended with err. Without a report, the flow never began.
func (r *osmtestRun) conclude(result *results.Result, err error) error {
	report := r.Report
	switch {
	case exit.Code(err) == exit.CodeUsage, r.plan.DryRun:
		return err
	case report == nil: // CI must still find a file that says so
		report = osmtest.NewReport(r.Flow)
		report.Target, report.Simulated = string(r.plan.Target), r.plan.Target == job.Model
		report.Finish(err)
		return errors.Join(err, r.write(r.JUnitFile, report.WriteJUnit))
	}
	r.Conclude(result, err)
	if r.Flow == osmtest.Stress && r.Measured() && result != nil {
		return r.saveMeasured(result, err)
	}
	var failures []error
	if report.Inventory != nil {
		failures = append(failures, r.write(r.inventoryFile(), report.Inventory.Write))
		if failures[0] == nil {
			r.say("wrote " + r.inventoryFile() + "\n")
		}
	} else if r.Flow == osmtest.Create {
		r.say(r.inventoryFile() + " was not written\n")
	}
	if r.qos.Len() > 0 && !report.Partial {
		failures = append(failures, r.write(r.QoSFile, contentOf(&r.qos)))
	}
	r.say(report.Summary())
	failures = append(failures, r.screen.err, output.Save(r.plan.Output.JSON, report.Partial, r.ui, report.WriteJSON),
		r.write(r.JUnitFile, report.WriteJUnit), r.write(r.LogFile, contentOf(&r.log)))
	if err = errors.Join(err, errors.Join(failures...)); err == nil && !report.OK() {
		return exit.With(exit.CodeFailed)
	}
	return err
}
