package engine

import (
	"math"
	"math/rand/v2"
	"time"
)

// Pace says how long a load runs and when its operations are due.
type Pace struct {
	// Rounds and Duration end the load, whichever comes first. 0 is no limit.
	Rounds   int64
	Duration time.Duration
	// QPS, if not 0, makes the load open-loop: operations are due at this rate
	// whatever the responder does, and their latency runs from then.
	QPS float64
	// Poisson spaces them at random, from Seed, in place of evenly.
	Poisson bool
	Seed    uint64
	// Until also ends the load, once all of these have finished.
	Until []*Progress
}

// Released reports whether Until has ended the load.
func (p *Pace) Released() bool {
	for _, other := range p.Until {
		if !other.Finished() {
			return false
		}
	}
	return len(p.Until) > 0
}

// Grace is how long past its Duration an open-loop load may go on catching up.
const Grace = time.Second

// never is a time that does not come, and that a timeout can be added to.
const never = math.MaxInt64 / 2

// Schedule yields the planned times of one worker's share of an open-loop
// load, in nanoseconds from the start of the phase. It reads no clock.
type Schedule struct {
	// gap is the mean time between two operations, first when the first is due, and due when the next is.
	gap, first, due float64
	issued          int64
	random          *rand.Rand // nil for even gaps
}

// Schedule returns the plan of worker index among workers. Evenly paced workers interleave.
func (p *Pace) Schedule(index, workers int) Schedule {
	s := Schedule{gap: float64(workers) * 1e9 / p.QPS, first: float64(index) * 1e9 / p.QPS}
	s.due = s.first
	if p.Poisson {
		s.random = rand.New(rand.NewPCG(p.Seed, uint64(index)))
		s.due = s.random.ExpFloat64() * s.gap
	}
	return s
}

// Due returns when the next operation is planned.
func (s *Schedule) Due() int64 { return int64(min(s.due+0.5, never)) }

// Advance moves on to the next operation.
func (s *Schedule) Advance() {
	s.issued++
	if s.random != nil {
		s.due += s.random.ExpFloat64() * s.gap
	} else {
		s.due = s.first + float64(s.issued)*s.gap
	}
}

// postpone moves the rest of the plan, so that nothing is due before a time.
func (s *Schedule) postpone(until int64) {
	delay := max(float64(until)-s.due, 0)
	s.first += delay
	s.due += delay
}

// Forfeit gives up the operations planned before end, limit of them at most,
// and records each with its wait until now. For a random schedule it takes
// their expected number.
func (s *Schedule) Forfeit(r *Recorder, end, now, limit int64) {
	if s.Due() >= end {
		return
	}
	n := min(int64(math.Ceil((float64(end)-s.due)/s.gap)), limit)
	step := n/1000 + 1 // a plan can be billions behind
	for i := int64(0); i < n; i += step {
		count := min(step, n-i)
		middle := float64(i) + float64(count-1)/2
		r.unsent(now-int64(s.due+middle*s.gap), count)
	}
	s.issued += n
	s.due += float64(n) * s.gap
}
