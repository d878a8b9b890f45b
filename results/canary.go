package results

import (
	"fmt"
	"slices"
	"time"

	"ibstress/internal/human"
)

// Canary tells what a storm did to a load that only watched: the canaries of
// one name, in the measured phases before, during and after the other loads.
type Canary struct {
	Name string
	// Baseline and During are its latencies before and beside the storm.
	Baseline, During Histogram
	// Watched is how long it went on after the storm's end; 0 if it did not.
	WatchedNS int64
	// Recovered says that it was back at its baseline, RecoveryNS after the storm's end.
	Recovered  bool
	RecoveryNS int64
	// UnwatchedNS is the end of that time in which it did not run, so that it may have been back sooner.
	UnwatchedNS int64
}

// A canary is back at its baseline once nothing has been lost, and no step of
// its timeline has had a median above calmFactor times the baseline's p99, for
// calmTime or until the end.
const (
	calmFactor = 2
	calmTime   = time.Second
	// phaseGap is more than passes between two phases if the second has nothing to wait for.
	phaseGap = 250 * time.Millisecond
)

// Canaries returns a record of each canary that has a baseline from before a storm.
func (r *Result) Canaries() ([]Canary, error) {
	var begin, end time.Time
	var names []string
	for _, l := range r.measured() {
		if l.Canary {
			if !slices.Contains(names, l.Name) {
				names = append(names, l.Name)
			}
			continue
		}
		if begin.IsZero() {
			begin = l.phase.Start
		}
		if last := l.phase.Start.Add(time.Duration(l.DurationNS)); last.After(end) {
			end = last
		}
	}
	var canaries []Canary
	for _, name := range names {
		c := Canary{Name: name}
		var after []Interval // offsets run from the storm's end
		for _, l := range r.measured() {
			if !l.Canary || l.Name != name {
				continue
			}
			t, err := l.Totals()
			switch {
			case err != nil:
			case l.phase.Start.Before(begin):
				err = c.Baseline.Add(t.Latency)
			case l.phase.Start.Before(end):
				err = c.During.Add(t.Latency)
			}
			if err != nil {
				return nil, err
			}
			for _, step := range l.Timeline {
				step.OffsetNS += int64(l.phase.Start.Sub(end))
				if step.OffsetNS >= 0 {
					after = append(after, step)
				}
			}
		}
		if c.Baseline.Count > 0 {
			c.watch(after)
			canaries = append(canaries, c)
		}
	}
	return canaries, nil
}

func (c *Canary) watch(after []Interval) {
	calmSince := int64(-1)
	for _, step := range after {
		if gap := step.OffsetNS - c.WatchedNS; !c.Recovered && gap > int64(phaseGap) {
			c.RecoveryNS, c.UnwatchedNS = step.OffsetNS, gap
		}
		c.WatchedNS = step.OffsetNS + step.LengthNS
		switch {
		case c.Recovered && step.OffsetNS-calmSince >= int64(calmTime):
		case step.Failed+step.TimedOut > 0 || step.Latency.P50 > calmFactor*c.Baseline.P99:
			c.Recovered = false
			c.RecoveryNS, c.UnwatchedNS = c.WatchedNS, 0
		case step.Latency.Count > 0 && !c.Recovered: // an empty step may be a stall, and shows nothing
			c.Recovered, calmSince = true, step.OffsetNS
		}
	}
}

// String returns the record as a sentence.
func (c Canary) String() string {
	s := fmt.Sprintf("baseline p50 %s, p99 %s", human.Duration(c.Baseline.P50), human.Duration(c.Baseline.P99))
	if c.During.Count > 0 {
		s += fmt.Sprintf("; in the storm p50 %s, p99 %s", human.Duration(c.During.P50), human.Duration(c.During.P99))
	}
	switch {
	case c.WatchedNS == 0:
		return s
	case !c.Recovered:
		return s + "; still not back at its baseline " + human.Duration(c.WatchedNS) + " after the storm"
	case c.RecoveryNS == 0:
		return s + "; back at its baseline as soon as the storm ended"
	case c.UnwatchedNS > c.RecoveryNS/10:
		return s + "; back at its baseline " + human.Duration(c.RecoveryNS) +
			" after the storm at the latest; it did not run in the last " + human.Duration(c.UnwatchedNS) + " of that"
	}
	return s + "; back at its baseline " + human.Duration(c.RecoveryNS) + " after the storm"
}
