package runner

import (
	"fmt"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/ui"
	"ibstress/results"
)

// follower shows one run of a phase while it goes: progress bars or --interval, and --hlog.
type follower struct {
	loads     []ui.Load
	listeners []*ui.Listener
	watcher   *ui.Watcher
	begun     chan struct{}
	hideBars  func()
}

// newLines returns the listener of --interval for a phase, which lasts through all its rounds; nil without that.
func (r *runner) newLines(rd round) *ui.Listener {
	if r.plan.Output.Interval == 0 {
		return nil
	}
	var names []string
	for _, e := range rd.entries {
		names = append(names, rd.label(e))
	}
	return ui.Lines(r.plan.Output.Interval, names, r.printLive)
}

// follow makes ready to follow a round. It must be called before its workers are made.
func (r *runner) follow(rd round, lines *ui.Listener) *follower {
	f := &follower{begun: make(chan struct{}), hideBars: func() {}}
	measuredLoads := r.measuredLoads()
	onlyCanaries := !slices.ContainsFunc(measuredLoads, func(s *job.Session) bool { return !s.Pace.Canary })
	for _, e := range rd.entries {
		f.loads = append(f.loads, ui.Load{Sampler: new(engine.Sampler), Headline: onlyCanaries || !e.Pace.Canary})
	}
	if lines != nil {
		f.listeners = append(f.listeners, lines)
	} else if r.UI.Terminal() {
		var gauges []ui.Gauge
		for _, e := range rd.entries {
			gauges = append(gauges, ui.Gauge{
				Name: rd.label(e), Progress: e.progress, Duration: e.pace.Duration, Tasks: e.tasks(), Latency: new(ui.Text),
			})
		}
		f.listeners = append(f.listeners, ui.Latencies(func(i int, text string) { gauges[i].Latency.Store(&text) }))
		f.hideBars = r.UI.Watch(gauges, f.begun)
	}
	if r.log != nil && rd.measured {
		var tags []string
		if len(measuredLoads) > 1 {
			tags = r.tags(rd)
		}
		hasHeadline := slices.ContainsFunc(f.loads, func(l ui.Load) bool { return l.Headline })
		f.listeners = append(f.listeners, r.log.Listener(tags, hasHeadline))
	}
	if len(f.listeners) > 0 { // else the workers take no samples
		for i, e := range rd.entries {
			e.progress.Sampler = f.loads[i].Sampler
		}
	}
	return f
}

// tags returns the entries' tags in the interval log.
func (r *runner) tags(rd round) (tags []string) {
	var phases, loads []string
	for _, p := range r.plan.Stages {
		if !p.Unmeasured {
			phases = append(phases, p.Name)
		}
	}
	for _, e := range rd.entries {
		loads = append(loads, e.Pace.Name)
	}
	for _, load := range loads {
		tags = append(tags, human.DistinctWord(rd.name, phases)+"/"+human.DistinctWord(load, loads))
	}
	return tags
}

// begin starts following at the phase's origin.
func (f *follower) begin(origin time.Time) {
	close(f.begun)
	if len(f.listeners) > 0 {
		f.watcher = ui.Follow(origin, f.loads, f.listeners...)
	}
}

// end shows the rest of a phase that lasted duration.
func (f *follower) end(duration time.Duration) {
	f.hideBars()
	if f.watcher != nil {
		f.watcher.Stop(duration)
	}
}

// printLive prints a line of --interval. Ranks may share one log, so each names itself.
func (r *runner) printLive(line string) {
	if rank := r.plan.Rank; rank.Of > 1 {
		line = fmt.Sprintf("rank %d: %s", rank.Index, line)
	}
	if r.Result.Simulated {
		line += "  (simulated)"
	}
	r.UI.Note(line)
}

// showEvent prints an event as it happens, under --interval. Any goroutine may call it.
func (r *runner) showEvent(e results.Event) {
	if r.plan.Output.Interval > 0 {
		r.printLive(e.Time.Local().Format(time.TimeOnly) + "  event: " + human.Printable(e.String()))
	}
}

// closeLog ends the interval log, if the run has begun one or was cut off before it could.
func (r *runner) closeLog() {
	if r.log.Begun() || r.Result.Partial {
		r.plan.Output.Logged(r.log.Close())
	}
}

func (r *runner) measuredLoads() (loads []*job.Session) {
	for _, p := range r.plan.Stages {
		if !p.Unmeasured {
			loads = append(loads, p.Sessions...)
		}
	}
	return loads
}
