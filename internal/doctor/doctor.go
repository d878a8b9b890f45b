package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"ibstress/hbl"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/runner"
	"ibstress/internal/target"
	"ibstress/umadio"
)

var (
	moduleCheck     = Check{Name: "module", Title: "ib_umad loaded", vital: true}
	portCheck       = Check{Name: "port", Title: "port ready", vital: true}
	permissionCheck = Check{Name: "permission", Title: "permission", vital: true}
	verbsCheck      = Check{Name: "verbs", Title: "verbs devices"}
)

// Doctor is one examination.
type Doctor struct {
	Plan *job.Plan

	host   umadio.Host
	report Report
	sa     visit
}

// New returns an examination of a Spec's target, with the timeout and the retries of pace.
func New(spec job.Spec, pace job.Paced) (_ *Doctor, err error) {
	d := &Doctor{report: Report{Ports: []Port{}, Verbs: []hbl.Device{}}}
	pace.Load = job.Errand{Name: "doctor", Do: d.sa.examine}
	spec.Loads = []job.Load{pace}
	d.Plan, err = job.NewPlan(spec, nil)
	return d, err
}

// Run makes all checks that the target allows. What fails is in the report: the
// error is an interrupt, or a bad setting that shows only now.
func (d *Doctor) Run(ctx context.Context, env runner.Env) (*Report, error) {
	r, config := &d.report, d.Plan.Config
	r.Target = config.Name
	var err error
	switch {
	case config.Name != target.Umad:
		reason := "not used by the target " + config.Name
		r.skip(reason, moduleCheck, portCheck, permissionCheck)
		r.skipRegistrations(reason)
		err = d.checkSA(ctx, env)
	case d.checkHost(config):
		err = d.checkSA(ctx, env)
	default:
		r.skip("needs a port that is ready and may be opened", answerCheck, proxyCheck, smpCheck)
	}
	r.checkVerbs()
	return r, err
}

// checkHost reports whether requests can leave this host.
func (d *Doctor) checkHost(c target.Config) bool {
	r, all := &d.report, d.host.Ports()
	if err := d.host.CheckDriver(); err != nil {
		r.add(moduleCheck.fail(err, "sudo modprobe ib_umad"))
	} else {
		r.add(moduleCheck.pass("the kernel offers umad devices"))
	}
	port, err := d.host.Find(c.Want())
	if err == nil {
		_, err = port.RouteToSA(c.PKey)
	}
	ready := r.add(checkPort(port, err, len(all) > 0))
	for _, p := range all {
		// Registration needs no SA, so any port that matches the flags will do for it.
		if port.Node == "" && p.Node != "" && c.Want().Names(p) {
			port = p
		}
		r.Ports = append(r.Ports, Port{
			Device: p.Device, Number: p.Number, State: p.State.String(), LinkLayer: p.LinkLayer, LID: p.LID, SMLID: p.SMLID,
			GUID: human.GUID(p.GUID()), Node: p.Node, Chosen: p.Node != "" && p.Node == port.Node,
		})
	}
	if port.Node == "" {
		r.skip("needs a port", permissionCheck)
		r.skipRegistrations("needs a port")
		return false
	}
	if !r.add(checkPermission(port)) {
		r.skipRegistrations("needs permission")
		return false
	}
	for _, way := range registrations {
		r.add(way.check(port))
	}
	return ready
}

func checkPort(p umadio.Port, err error, hostHasPorts bool) Check {
	switch {
	case err == nil:
		return portCheck.pass(p.String())
	case errors.Is(err, umadio.ErrNoPKey):
		return portCheck.fail(err, "give --pkey one of the port's keys, or add the port to the partition in the SM's configuration")
	case errors.Is(err, umadio.ErrNoSubnet):
		return portCheck.fail(err, "a port that is Down needs a cable, an Initializing one an SM, an Ethernet one InfiniBand mode; or address an SA with --sm-lid or --sm-gid")
	case hostHasPorts:
		return portCheck.fail(err, "load ib_umad, and give -C and -P a port of the table")
	}
	return portCheck.fail(err, "load the adapter's driver, such as mlx5_ib; without hardware, use --target lab or --target model")
}

func checkPermission(p umadio.Port) Check {
	switch err := p.CheckAccess(); {
	case errors.Is(err, umadio.ErrPermission):
		return permissionCheck.fail(err, `use sudo, or a udev rule such as KERNEL=="umad*", GROUP="rdma", MODE="0660"; a container needs --device `+p.Node)
	case err != nil:
		return permissionCheck.fail(err, "udev creates the node; a container needs --device "+p.Node)
	}
	return permissionCheck.pass(p.Node + " opens")
}

// checkVerbs lists the verbs devices. SA loads need none, so having none is no failure.
func (r *Report) checkVerbs() {
	devices, err := hbl.Devices()
	var names []string
	for _, device := range devices {
		if device.Accel != "" {
			names = append(names, fmt.Sprintf("%s (Gaudi, %s)", device.Name, device.Accel))
		} else {
			names = append(names, device.Name)
		}
	}
	r.Verbs = append(r.Verbs, devices...)
	switch {
	case err != nil:
		r.add(verbsCheck.fail(err, "make sure that /sys is mounted and readable"))
	case len(devices) == 0:
		r.add(verbsCheck.skip("none; only the commands verbs and hbl need one"))
	default:
		r.add(verbsCheck.pass(strings.Join(names, ", ")))
	}
}
