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

// follow makes ready to follow the entries. It must be called before their workers are made.
func (r *runner) follow(phase string, entries []entry, gauges []ui.Gauge, measured bool) *follower {
	f := &follower{begun: make(chan struct{}), hideBars: func() {}}
	measuredLoads := r.measuredLoads()
	onlyCanaries := !slices.ContainsFunc(measuredLoads, func(l *job.Load) bool { return !l.Canary })
	var names []string
	for i, e := range entries {
		f.loads = append(f.loads, ui.Load{Sampler: new(engine.Sampler), Headline: onlyCanaries || !e.load.Canary})
		names = append(names, gauges[i].Name)
	}
	if every := r.Settings.Outputs.Interval; every > 0 {
		f.listeners = append(f.listeners, ui.Lines(every, names, r.printLive))
	} else if r.UI.Terminal() {
		latencies := make([]ui.Text, len(gauges))
		for i := range gauges {
			gauges[i].Latency = &latencies[i]
		}
		f.listeners = append(f.listeners, ui.Latencies(func(i int, text string) { latencies[i].Store(&text) }))
		f.hideBars = r.UI.Watch(gauges, f.begun)
	}
	if r.log != nil && measured {
		var tags []string
		if len(measuredLoads) > 1 {
			tags = r.tags(phase, entries)
		}
		f.listeners = append(f.listeners, r.log.Listener(tags, slices.ContainsFunc(f.loads, func(l ui.Load) bool { return l.Headline })))
	}
	if len(f.listeners) > 0 { // else the workers take no samples
		for i, e := range entries {
			e.progress.Sampler = f.loads[i].Sampler
		}
	}
	return f
}

// tags returns the entries' tags in the interval log.
func (r *runner) tags(phase string, entries []entry) (tags []string) {
	var phases, loads []string
	for _, p := range r.plan.Phases {
		if !p.Unmeasured {
			phases = append(phases, p.Name)
		}
	}
	for _, e := range entries {
		loads = append(loads, e.load.Name)
	}
	for _, load := range loads {
		tags = append(tags, human.DistinctWord(phase, phases)+"/"+human.DistinctWord(load, loads))
	}
	return tags
}

// begin starts following at the phase's origin.
func (f *follower) begin(origin time.Time) {
	if close(f.begun); len(f.listeners) > 0 {
		f.watcher = ui.Follow(origin, f.loads, f.listeners...)
	}
}

// end shows the rest of a phase that lasted duration.
func (f *follower) end(duration time.Duration) {
	if f.hideBars(); f.watcher != nil {
		f.watcher.Stop(duration)
	}
}

// printLive prints a line of --interval. Ranks may share one log, so each names itself.
func (r *runner) printLive(line string) {
	if shard := r.Settings.Shard; shard.Of > 1 {
		line = fmt.Sprintf("rank %d: %s", shard.Rank, line)
	}
	if r.Result.Simulated {
		line += "  (simulated)"
	}
	r.UI.Note(line)
}

// showEvent prints an event as it happens, under --interval. Any goroutine may call it.
func (r *runner) showEvent(e results.Event) {
	if r.Settings.Outputs.Interval > 0 {
		r.printLive(e.Time.Local().Format(time.TimeOnly) + "  event: " + e.String())
	}
}

// closeLog ends the interval log, if the run has begun one or was cut off before it could.
func (r *runner) closeLog() {
	if r.log.Begun() || r.Result.Partial {
		r.Settings.Outputs.Logged(r.log.Close())
	}
}

func (r *runner) measuredLoads() (loads []*job.Load) {
	for _, p := range r.plan.Phases {
		if !p.Unmeasured {
			loads = append(loads, p.Loads...)
		}
	}
	return loads
}
