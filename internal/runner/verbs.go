package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"ibstress/hbl"
	"ibstress/internal/exit"
	"ibstress/internal/job"
)

// withVerbs calls body while the devices are open, and then looks for leaks.
func (r *runner) withVerbs(ctx context.Context, all []*job.Verbs, body func() error) (err error) {
	if len(all) == 0 {
		return body()
	}
	v := all[0]
	options := v.Options
	options.Note = r.UI.Note
	if v.Session, err = hbl.Open(ctx, options); err != nil {
		return exit.Unavailable(err)
	}
	r.describe(v)
	for _, load := range v.Loads {
		r.place(&load.Config, v.Devices())
		err = cmp.Or(err, exit.Usage(v.Accepts(load.Config)))
	}
	if err == nil {
		err = r.withVerbs(ctx, all[1:], body)
	}
	findings, leak := v.Audit(r.Cleanup)
	r.Result.Findings = append(r.Result.Findings, findings...)
	for _, fault := range []error{leak, v.Close()} {
		if fault != nil {
			r.Fail(fault.Error())
		}
	}
	return err
}

// place gives a load the CPUs that follow those of the SA's workers and of the
// load before it. On one CPU, their waiting for each other would pass for latency.
func (r *runner) place(load *hbl.Config, devices int) {
	set := r.plan
	if r.placed == 0 && r.Target != nil {
		r.placed = max(set.Workers, 1)
	}
	first := r.placed % len(set.CPUs)
	load.Workers = cmp.Or(set.Workers, devices)
	load.CPUs = slices.Concat(set.CPUs[first:], set.CPUs[:first])
	r.placed += load.Workers
}

// describe names the devices as the run's target, unless an SA is that.
func (r *runner) describe(v *job.Verbs) {
	for _, warning := range v.Warnings() {
		r.Warn(warning)
	}
	result := r.Result
	name, note := job.Device, fmt.Sprintf("%s, through %s", v, v.Library())
	if v.Options.Simulated {
		name, note = job.Sim, fmt.Sprintf("%s, a fake Gaudi in the process: the figures measure ibstress only", v)
	}
	if r.Target != nil {
		r.UI.Note("verbs loads run on " + note)
		return
	}
	if result.TargetNote != "" {
		note = result.TargetNote + "\n" + note
	}
	result.Target = string(name)
	result.Settings["target"] = result.Target
	result.Simulated = v.Simulated()
	result.TargetNote = note
	result.Environment.Port = cmp.Or(result.Environment.Port, v.String())
	result.Ports.Total += v.Ports()
}
