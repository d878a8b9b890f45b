package runner

import (
	"context"
	"slices"
	"time"

	"ibstress/internal/human"
)

// phaseGap is the time that ranks allow for ending a phase and making the next ready.
const phaseGap = 250 * time.Millisecond

// awaitStart waits for a phase's start. The first measured one begins at --start-at.
// Ranks do not talk to each other, so they can begin a later one together only
// while all before it have had a fixed length.
func (r *runner) awaitStart(ctx context.Context, entries []entry, measured bool) {
	switch at := r.Settings.StartAt; {
	case measured && !r.measuring && !at.IsZero():
		if r.measuring = true; r.Settings.Shard.Of > 1 {
			r.due = at
		}
		if wait := time.Until(at); wait < 0 {
			r.Report.Warn("--start-at had passed " + human.Duration(int64(-wait)) + " before set-up was done, so this rank starts late")
		} else {
			r.UI.Note("ready; starting in " + human.Duration(int64(wait)))
		}
		waitUntil(ctx, at)
	case measured && slices.ContainsFunc(entries, func(e entry) bool { return !e.load.Canary }): // canaries watch without a break
		waitUntil(ctx, r.due)
	}
	var length time.Duration
	for _, e := range entries {
		if length = max(length, e.pace.Duration); e.pace.Rounds > 0 {
			r.due = time.Time{}
		}
	}
	if !r.due.IsZero() {
		r.due = r.due.Add(length + phaseGap)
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
