package runner

import (
	"context"
	"slices"
	"time"

	"ibstress/internal/human"
)

// phaseGap is the time that ranks allow for ending a phase and making the next ready.
const phaseGap = 250 * time.Millisecond

// starts is what a run knows of when its phases begin.
type starts struct {
	// measuring says that the first measured phase has begun, after any wait for --start-at.
	measuring bool
	// due is when the next phase is to begin on all ranks; zero if that cannot be known.
	due time.Time
	// waiter, if set, is told when the next phase begins.
	waiter func(time.Time)
}

func (s *starts) tell(start time.Time) {
	if waiter := s.waiter; waiter != nil {
		s.waiter = nil
		waiter(start)
	}
}

// awaitStart waits for a phase's start. The first measured one begins at --start-at.
// Ranks do not talk to each other, so they can begin a later one together only
// while all before it have had a fixed length.
func (r *runner) awaitStart(ctx context.Context, rd round) {
	s := &r.starts
	onlyCanaries := !slices.ContainsFunc(rd.entries, func(e entry) bool { return !e.Pace.Canary })
	switch at := r.plan.StartAt; {
	case rd.measured && !s.measuring && !at.IsZero():
		s.measuring = true
		if r.plan.Rank.Of > 1 {
			s.due = at
		}
		if wait := time.Until(at); wait < 0 {
			r.Warn("--start-at had passed " + human.Duration(int64(-wait)) + " before set-up was done, so this rank starts late")
		} else {
			r.UI.Note("ready; starting in " + human.Duration(int64(wait)))
		}
		waitUntil(ctx, at)
	case rd.measured && !onlyCanaries: // canaries watch without a break
		waitUntil(ctx, s.due)
	}
	var length time.Duration
	for _, e := range rd.entries {
		length = max(length, e.pace.Duration)
		if e.pace.Rounds > 0 {
			s.due = time.Time{}
		}
	}
	if !s.due.IsZero() {
		s.due = s.due.Add(length + phaseGap)
	}
}

func waitUntil(ctx context.Context, at time.Time) {
	if wait := time.Until(at); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}
