package results

import (
	"errors"
	"math"
	"time"
)

// Totals is the sum of all operations of some loads, and the time that they took.
type Totals struct {
	Op
	// Unsent operations were planned and never left.
	Unsent     int64
	DurationNS int64
}

// Rate returns the operations that succeeded, a second.
func (t Totals) Rate() float64 { return t.PerSecond(t.Succeeded) }

// PerSecond returns a count over the duration; 0 if no time passed.
func (t Totals) PerSecond(count int64) float64 {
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

func (t *Totals) add(l *Load) error {
	if l.Plan != nil {
		t.Unsent += l.Plan.Unsent
	}
	var errs []error
	for _, op := range l.Ops {
		errs = append(errs, t.Add(op))
	}
	return errors.Join(errs...)
}

// Totals sums the load's operations.
func (l *Load) Totals() (Totals, error) {
	t := Totals{DurationNS: l.DurationNS}
	err := t.add(l)
	return t, err
}

// Headline returns the loads of a phase that count towards the result's rate
// and latency: those of the measured phases, without the canaries unless the
// result has nothing else.
func (r *Result) Headline(p *Phase) []*Load {
	onlyCanaries := true
	for _, phase := range r.Phases {
		for _, l := range phase.Loads {
			onlyCanaries = onlyCanaries && (!phase.Measured || l.Canary)
		}
	}
	var loads []*Load
	for i := range p.Loads {
		if p.Measured && (onlyCanaries || !p.Loads[i].Canary) {
			loads = append(loads, &p.Loads[i])
		}
	}
	return loads
}

// Totals sums the headline loads of all phases.
func (r *Result) Totals() (Totals, error) {
	var t Totals
	for i := range r.Phases {
		var longest int64
		for _, l := range r.Headline(&r.Phases[i]) {
			longest = max(longest, l.DurationNS)
			if err := t.add(l); err != nil {
				return t, err
			}
		}
		t.DurationNS += longest
	}
	return t, nil
}

// Summarize derives Requests, RatePerS and LatencyNS from the phases.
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
	t, err := r.Totals()
	r.RatePerS = t.Rate()
	r.LatencyNS = Percentiles{P50: t.Latency.P50, P99: t.Latency.P99, Max: t.Latency.Max}
	return err
}

// Until returns when a percentage of all the ports, failed ones too, was back.
// It reports false if that many never were.
func (b *Back) Until(percent float64) (ns int64, ok bool) {
	rank := int64(math.Ceil(float64(b.Ports) * percent / 100))
	times, err := b.Time.Recording()
	if err != nil || b.Time.Count == 0 || rank > b.Time.Count {
		return 0, false
	}
	return times.Percentile(100 * float64(rank) / float64(b.Time.Count)), true
}
