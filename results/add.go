package results

import (
	"cmp"
	"errors"
	"slices"
)

// Add adds other's counts to r.
func (r *Requests) Add(other Requests) {
	r.Sent += other.Sent
	r.Answered += other.Answered
	r.TimedOut += other.TimedOut
	r.Abandoned += other.Abandoned
	r.Retried += other.Retried
	r.Busy += other.Busy
}

// Add adds other's counts to s.
func (s *Strays) Add(other Strays) {
	s.Late += other.Late
	s.Repeated += other.Repeated
	s.Foreign += other.Foreign
	s.Malformed += other.Malformed
}

// Add merges the same operation of other workers, ranks or phases into o.
func (o *Op) Add(others ...Op) error {
	var attempts, latencies []Histogram
	for _, other := range others {
		o.addCounts(other)
		attempts, latencies = append(attempts, other.Attempt), append(latencies, other.Latency)
	}
	return errors.Join(o.Attempt.Add(attempts...), o.Latency.Add(latencies...))
}

func (o *Op) addCounts(other Op) {
	o.Requests.Add(other.Requests)
	o.Succeeded += other.Succeeded
	o.Expected += other.Expected
	o.Failed += other.Failed
	o.Unfinished += other.Unfinished
	o.Wrong += other.Wrong
	o.Records += other.Records
	o.Bytes += other.Bytes
	o.Statuses = slices.Clone(o.Statuses)
	for _, s := range other.Statuses {
		if i := slices.IndexFunc(o.Statuses, func(x Status) bool { return x.Code == s.Code }); i >= 0 {
			o.Statuses[i].Count += s.Count
		} else {
			o.Statuses = append(o.Statuses, s)
		}
	}
	slices.SortFunc(o.Statuses, func(a, b Status) int { return cmp.Compare(a.Code, b.Code) })
}

// Add merges the share of the same load that another worker or rank ran into
// l, which may be the zero Load. The other's phase began shift nanoseconds
// (0 or more) after l's: its ports' times move by that, and its timeline to the nearest
// steps of l's. The load's name, kind and settings stay l's, and l keeps no reference to other.
func (l *Load) Add(other Load, shift int64) error {
	var err error
	if other.Back, err = other.Back.later(shift); err != nil {
		return err
	}
	if err := l.pool(&other); err != nil {
		return err
	}
	l.DurationNS = max(l.DurationNS, other.DurationNS+shift)
	l.Workers += other.Workers
	l.Window.Min += other.Window.Min
	l.Window.Max += other.Window.Max
	l.Window.Final += other.Window.Final
	l.Held.beside(other.Held)
	if other.Plan != nil {
		l.Plan.QPS += other.Plan.QPS
	}
	l.Timeline, err = regrid(l.DurationNS, slices.Concat(l.Timeline, shifted(other.Timeline, shift)))
	return err
}

// pool adds what adds in the same way whether the others ran beside l or after it.
func (l *Load) pool(others ...*Load) error {
	ops := map[string][]Op{}
	var stalls []Histogram
	for _, other := range others {
		l.Unit, l.Storm = cmp.Or(l.Unit, other.Unit), l.Storm || other.Storm
		l.LongestSilenceNS, stalls = max(l.LongestSilenceNS, other.LongestSilenceNS), append(stalls, other.Stalls)
		l.CPUShare = max(l.CPUShare, other.CPUShare)
		l.Failover = l.Failover.slower(other.Failover)
		l.LateAfterNS = max(l.LateAfterNS, other.LateAfterNS)
		l.AllToAll = max(l.AllToAll, other.AllToAll)
		l.Window.Adaptive = l.Window.Adaptive || other.Window.Adaptive
		if other.Plan != nil {
			l.Plan = cmp.Or(l.Plan, new(Plan))
			l.Plan.BehindNS = max(l.Plan.BehindNS, other.Plan.BehindNS)
			l.Plan.Unsent += other.Plan.Unsent
		}
		for _, op := range other.Ops {
			if !slices.ContainsFunc(l.Ops, func(x Op) bool { return x.Name == op.Name }) {
				l.Ops = append(l.Ops, Op{Name: op.Name, Statuses: []Status{}})
			}
			ops[op.Name] = append(ops[op.Name], op)
		}
	}
	for i, op := range l.Ops {
		if err := l.Ops[i].Add(ops[op.Name]...); err != nil {
			return err
		}
	}
	var err error
	l.Back, err = poolBacks(append([]*Load{l}, others...))
	return errors.Join(err, l.Stalls.Add(stalls...))
}

// later returns the record as seen from an origin that is shift earlier. b may be nil.
func (b *Back) later(shift int64) (*Back, error) {
	if b == nil || shift == 0 || b.Time.Count == 0 {
		return b, nil
	}
	times, err := b.Time.Recording()
	if err != nil {
		return nil, err
	}
	moved, movedTimes := *b, NewRecording()
	for _, bar := range times.buckets.Distribution() {
		movedTimes.Record(min(bar.To, b.Time.Max)+shift, bar.Count)
	}
	moved.Time = movedTimes.Histogram()
	moved.Stragglers = slices.Clone(b.Stragglers)
	for i := range moved.Stragglers {
		moved.Stragglers[i].TimeNS += shift
	}
	return &moved, nil
}

// poolBacks returns nil if no load has a Back. A port's wait starts with the storm of its own round.
func poolBacks(loads []*Load) (*Back, error) {
	var sum Back
	var times []Histogram
	for _, l := range loads {
		if b := l.Back; b != nil {
			sum.Ports, sum.FirstTry = sum.Ports+b.Ports, sum.FirstTry+b.FirstTry
			sum.Stragglers, times = append(sum.Stragglers, b.Stragglers...), append(times, b.Time)
		}
	}
	if times == nil {
		return nil, nil
	}
	slices.SortStableFunc(sum.Stragglers, func(x, y Straggler) int { return cmp.Compare(y.TimeNS, x.TimeNS) })
	sum.Stragglers = sum.Stragglers[:min(len(sum.Stragglers), MaxStragglers)]
	if err := sum.Time.Add(times...); err != nil {
		return nil, err
	}
	return &sum, nil
}

func shifted(timeline []Interval, shift int64) []Interval {
	timeline = slices.Clone(timeline)
	for i := range timeline {
		timeline[i].OffsetNS += shift
	}
	return timeline
}

// regrid returns a timeline of the given duration, with each of the intervals
// added to the step that holds its middle.
func regrid(duration int64, intervals []Interval) ([]Interval, error) {
	var grid []Interval
	for offset := int64(0); offset == 0 || offset < duration; {
		_, length := IntervalAt(offset)
		grid = append(grid, Interval{OffsetNS: offset, LengthNS: min(length, duration-offset)})
		offset += length
	}
	latencies := make([][]Histogram, len(grid))
	for _, from := range intervals {
		start, _ := IntervalAt(from.OffsetNS + from.LengthNS/2)
		i, _ := slices.BinarySearchFunc(grid, start, func(x Interval, at int64) int {
			return cmp.Compare(x.OffsetNS, at)
		})
		i = min(i, len(grid)-1)
		to := &grid[i]
		to.Sent += from.Sent
		to.Succeeded += from.Succeeded
		to.Failed += from.Failed
		to.TimedOut += from.TimedOut
		to.Answered += from.Answered
		to.Late += from.Late
		latencies[i] = append(latencies[i], from.Latency)
	}
	for i, parts := range latencies {
		if err := grid[i].Latency.Add(parts...); err != nil {
			return nil, err
		}
	}
	return grid, nil
}
