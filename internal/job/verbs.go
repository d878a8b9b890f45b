package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"ibstress/hbl"
)

// Verbs is the devices of one kind of verbs load. They are opened before
// anything runs and stay open to the end, since closing a Gaudi resets it.
type Verbs struct {
	// Session is set while the plan runs.
	*hbl.Session
	options hbl.Options
	chosen  bool
	loads   []*hbl.Config
}

// UseVerbs is for a job's Check. It asks the runner to open devices for a
// load, and then to fill in the load's workers and CPUs. Options that the user
// has not chosen give way to those of another load.
func (s *Settings) UseVerbs(o hbl.Options, chosen bool, load *hbl.Config) (*Verbs, error) {
	i := slices.IndexFunc(s.verbs, func(v *Verbs) bool { return v.options.Generic == o.Generic })
	if i < 0 {
		i, s.verbs = len(s.verbs), append(s.verbs, &Verbs{options: o})
	}
	v := s.verbs[i]
	if chosen && !v.chosen {
		v.options, v.chosen = o, true
	}
	if chosen && !reflect.DeepEqual(v.options, o) {
		return nil, errors.New("loads of one kind share their open devices, so they must agree on devices, lib, accel, wqs and gid-index")
	}
	v.loads = append(v.loads, load)
	return v, load.Validate()
}

// withVerbs calls body while the devices are open, and then looks for leaks.
func (r *runner) withVerbs(ctx context.Context, all []*Verbs, body func() error) (err error) {
	if len(all) == 0 {
		return body()
	}
	v := all[0]
	if v.Session, err = hbl.Open(ctx, v.options); err != nil {
		return Unavailable(err)
	}
	r.describe(v)
	for _, load := range v.loads {
		r.place(load, v.Devices())
		err = cmp.Or(err, Usage(v.Accepts(*load)))
	}
	if err == nil {
		err = r.withVerbs(ctx, all[1:], body)
	}
	findings, leak := v.Audit(r.cleanup)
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
	set := r.Settings
	if r.placed == 0 && r.Target != nil {
		r.placed = max(set.Workers, 1)
	}
	first := r.placed % len(set.CPUs)
	load.Workers, load.CPUs = cmp.Or(set.Workers, devices), slices.Concat(set.CPUs[first:], set.CPUs[:first])
	r.placed += load.Workers
}

// describe names the devices as the run's target, unless an SA is that.
func (r *runner) describe(v *Verbs) {
	for _, warning := range v.Warnings() {
		r.Warn(warning)
	}
	result, name, note := r.Result, "device", fmt.Sprintf("%s, through %s", v, v.Library())
	if v.options.Simulated {
		name, note = "sim", fmt.Sprintf("%s, a fake Gaudi in the process: the figures measure ibstress only", v)
	}
	if r.Target != nil {
		r.UI.Note("verbs loads run on " + note)
		return
	}
	if result.TargetNote != "" {
		note = result.TargetNote + "\n" + note
	}
	result.Target, result.Settings["target"], result.Simulated, result.TargetNote = name, name, v.Simulated(), note
	result.Environment.Port = cmp.Or(result.Environment.Port, v.String())
	result.Ports.Total += v.Ports()
}
