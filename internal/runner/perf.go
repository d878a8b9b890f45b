package runner

import (
	"fmt"

	"ibstress/internal/exit"
	"ibstress/results"
)

// startProfile attaches perf to the lab's SM, if the user has asked for that.
func (r *runner) startProfile() (err error) {
	if r.plan.SMPerf {
		r.profiler, err = r.Target.Fabric.Profile()
	}
	return exit.Unavailable(err)
}

// profile turns the profiler on or off, if there is one.
func (r *runner) profile(on bool) {
	if r.profiler != nil {
		r.profiler.Measure(on)
	}
}

// fewSamples is the number below which a share is uncertain by more than about five points.
const fewSamples = 400

// finishProfile ends the profiler, and returns nil if there is no profile.
func (r *runner) finishProfile() *results.SMProfile {
	if r.profiler == nil {
		return nil
	}
	p, err := r.profiler.Finish()
	if r.profiler = nil; err != nil {
		r.Fail(err.Error())
		return nil
	}
	if p.Samples < fewSamples {
		r.Warn(fmt.Sprintf("perf took only %d samples of OpenSM, so the shares are rough: measure for longer, with --rounds or --duration", p.Samples))
	}
	profile := &results.SMProfile{Hot: []results.HotFunction{}, BusiestThread: p.BusiestThread, Samples: p.Samples, Unnamed: p.Unnamed}
	for _, hot := range p.Hot {
		profile.Hot = append(profile.Hot, results.HotFunction(hot))
	}
	return profile
}
