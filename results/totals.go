package results

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// Totals is the sum of all operations of some loads, and the time that they took.
type Totals struct {
	Op
	// Unsent operations were planned and never left.
	Unsent     int64
	DurationNS int64
	// LongestSilenceNS is the loads' longest. Stalls is all of theirs, which fell
	// within WorkerNS: each load's duration times its workers.
	LongestSilenceNS int64
	Stalls           Histogram
	WorkerNS         int64
}

// Rate returns the operations that succeeded, a second.
func (t Totals) Rate() float64 { return t.perSecond(t.Succeeded) }

// perSecond returns a count over the duration; 0 if no time passed.
func (t Totals) perSecond(count int64) float64 {
	if t.DurationNS <= 0 {
		return 0
	}
	return float64(count) / time.Duration(t.DurationNS).Seconds()
}

// Failures counts the operations that were given up or never sent.
func (t Totals) Failures() int64 { return t.Failed + t.Unfinished + t.Unsent }

// Operations counts all operations, however they ended.
func (t Totals) Operations() int64 { return t.Succeeded + t.Expected + t.Failures() }

// FailureShare returns Failures over Operations, from 0 to 1.
func (t Totals) FailureShare() float64 {
	return float64(t.Failures()) / float64(max(t.Operations(), 1))
}

// TimeoutShare returns the part of the attempts that timed out, from 0 to 1.
func (t Totals) TimeoutShare() float64 {
	return float64(t.Requests.TimedOut) / float64(max(t.Requests.Sent, 1))
}

func totalOf(duration int64, loads ...*Load) (Totals, error) {
	t := Totals{DurationNS: duration}
	var ops []Op
	var stalls []Histogram
	for _, l := range loads {
		t.LongestSilenceNS, stalls = max(t.LongestSilenceNS, l.LongestSilenceNS), append(stalls, l.Stalls)
		t.WorkerNS += l.DurationNS * int64(l.Workers)
		ops = append(ops, l.Ops...)
		if l.Plan != nil {
			t.Unsent += l.Plan.Unsent
		}
	}
	err := errors.Join(t.Add(ops...), t.Stalls.Add(stalls...))
	return t, err
}

// Totals sums the load's operations.
func (l *Load) Totals() (Totals, error) { return totalOf(l.DurationNS, l) }

// Headline returns the loads of a phase that count towards the result's rate
// and latency: those of the measured phases, without the canaries unless the
// result has nothing else.
func (r *Result) Headline(p *Phase) []*Load {
	onlyCanaries := r.onlyCanaries()
	var loads []*Load
	for i := range p.Loads {
		if p.Measured && (onlyCanaries || !p.Loads[i].Canary) {
			loads = append(loads, &p.Loads[i])
		}
	}
	return loads
}

func (r *Result) onlyCanaries() bool {
	return !slices.ContainsFunc(r.Phases, func(phase Phase) bool {
		return phase.Measured && slices.ContainsFunc(phase.Loads, func(l Load) bool { return !l.Canary })
	})
}

// headline returns the headline loads of all phases, and the time that they took.
func (r *Result) headline() (loads []*Load, duration int64) {
	for i := range r.Phases {
		var longest int64
		for _, l := range r.Headline(&r.Phases[i]) {
			loads, longest = append(loads, l), max(longest, l.DurationNS)
		}
		duration += longest
	}
	return loads, duration
}

// Totals sums the headline loads of all phases.
func (r *Result) Totals() (Totals, error) {
	loads, duration := r.headline()
	return totalOf(duration, loads...)
}

// Summarize derives the headline from the phases: its figures and whose they are.
// It then judges the limits, and sets Findings to those of Diagnose.
func (r *Result) Summarize() error {
	r.Requests = Requests{}
	for _, p := range r.Phases {
		r.Requests.Add(p.Probes)
		for _, l := range p.Loads {
			for _, op := range l.Ops {
				r.Requests.Add(op.Requests)
			}
		}
	}
	e, err := r.evidence()
	if err != nil {
		return err
	}
	t := e.total
	r.RatePerS = t.Rate()
	r.LatencyNS = Percentiles{P50: t.Latency.P50, P99: t.Latency.P99, Max: t.Latency.Max}
	e.recordBottlenecks()
	err = e.judgeLimits()
	d := e.diagnose()
	r.Findings, r.Outcome = d.Findings, d.Verdict.Outcome
	return err
}

// recordBottlenecks sets the fields that say whose the headline figures are.
func (e *evidence) recordBottlenecks() {
	e.LimitedBy, e.UnloadedLatencyNS = "", 0
	e.OwnQueue = false
	e.LongestSilenceNS = e.longestSilence()
	for _, l := range e.headline {
		e.LimitedBy = cmp.Or(e.LimitedBy, l.by)
		e.OwnQueue = e.OwnQueue || l.Window.Adaptive && l.ownQueue()
		if l.Unit == "" {
			e.UnloadedLatencyNS = least(e.UnloadedLatencyNS, l.unloaded())
		}
	}
}

// Until returns when a percentage of all the ports, failed ones too, was back.
// It reports false if that many never were.
func (b *Back) Until(percent float64) (ns int64, ok bool) {
	rank := rankOf(percent, b.Ports) + b.lost
	times, err := b.Time.Recording()
	if err != nil || rank > b.Time.Count {
		return 0, false
	}
	return times.atRank(rank), true
}

// Back returns the records of the headline loads that brought ports back, added
// up; nil if there is none, or if one is damaged, which Read rules out.
func (r *Result) Back() *Back {
	loads, _ := r.headline()
	back, _ := poolBacks(loads)
	return back.without(len(r.Ports.Failed))
}

// without takes the run's failed ports out of those that are back, whenever they failed. b may be nil.
func (b *Back) without(failed int) *Back {
	if b != nil {
		b.lost = min(max(int64(failed)-(b.Ports-b.Time.Count), 0), b.Time.Count)
	}
	return b
}

// AllBack returns the time until all ports were back, if they ever were.
func (r *Result) AllBack() (ns int64, ok bool) {
	if back := r.Back(); back != nil {
		return back.Until(100)
	}
	return 0, false
}

// FailureShare returns the share of the operations or of the ports that failed, whichever is larger.
// A port can also fail in set-up or verification, which are not among the measured operations.
func (r *Result) FailureShare(t Totals) float64 {
	return max(t.FailureShare(), float64(len(r.Ports.Failed))/float64(max(r.Ports.Total, 1)))
}

// IsStorm reports whether a run's answer is when its ports were back.
func (r *Result) IsStorm() bool {
	loads, _ := r.headline()
	return slices.ContainsFunc(loads, func(l *Load) bool { return l.Storm })
}

// IsPaced reports whether all that a run measures has a set rate.
func (r *Result) IsPaced() bool {
	loads, _ := r.headline()
	return !slices.ContainsFunc(loads, func(l *Load) bool { return !l.hasRate() })
}

// Failover returns that of a run's first storm; nil if it has none, or was saved without one.
func (r *Result) Failover() *Failover {
	loads, _ := r.headline()
	for _, l := range loads {
		if l.Failover != nil {
			return l.Failover
		}
	}
	return nil
}

// Name returns the run's profile, or else its command.
func (r *Result) Name() string { return cmp.Or(r.Profile, r.Command) }

// Unit returns what the result's rate counts, in the plural: MADs or calls.
func (r *Result) Unit() string {
	unit := ""
	loads, _ := r.headline()
	for _, l := range loads {
		if unit != "" && unit != l.unit() {
			return "operations"
		}
		unit = l.unit()
	}
	return cmp.Or(unit, mads)
}

const mads = "MADs"

func (l *Load) unit() string { return cmp.Or(l.Unit, mads) }

// Timeline returns the timeline of a phase's headline loads, added up.
func (r *Result) Timeline(p *Phase) ([]Interval, error) {
	var duration int64
	var intervals []Interval
	for _, l := range r.Headline(p) {
		duration, intervals = max(duration, l.DurationNS), append(intervals, l.Timeline...)
	}
	if intervals == nil {
		return nil, nil
	}
	return regrid(duration, intervals)
}
