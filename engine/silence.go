package engine

import (
	"time"

	"ibstress/results"
)

// silence follows the times in which a stream waits and has no reply.
type silence struct {
	since int64 // never while it waits for nothing
	// These are the counts at since.
	replies, late, timedOut int64

	longest int64
	stalls  *results.Recording // nil for an open loop, whose latencies show a stall
}

const (
	shortestStall = int64(time.Millisecond)
	// shortestLook is the longest sleep at the start of a silence.
	shortestLook = int64(2 * time.Millisecond)
	// heardEvery keeps the workers from writing to shared memory in every turn.
	heardEvery = int64(100 * time.Microsecond)
)

// nextLook returns when to look for replies at the latest. A silence counts
// only until then, so that a worker that lost its CPU does not blame the responder.
func (s *silence) nextLook(now int64) int64 {
	if s.since == never {
		return never
	}
	return now + max(shortestLook, (now-s.since)/2)
}

// noteLook follows the silences after a look for replies, which began at looked.
func (w *worker) noteLook(looked, now int64) {
	heard := w.lastReply.Load()
	replies := w.strays.Late + w.watch.probes.Answered
	stalled := w.watch.queues[0].stalled() || w.watch.queues[1].stalled()
	for _, s := range w.streams {
		r, q := s.recorder, &s.silence
		if replies += r.answered; s.finished {
			continue
		}
		end := looked
		if !w.emptyHanded {
			end = min(now, max(w.lookedAt, q.since)+w.slept)
		}
		q.longest = max(q.longest, end-max(q.since, heard))
		own := r.answered + r.late + w.watch.probes.Answered
		if waits := s.held > 0 || stalled; own != q.replies || !waits {
			s.endSilence(end)
			if q.replies = own; waits {
				q.since = now
			}
		}
	}
	if replies != w.replies && now-heard >= heardEvery {
		w.lastReply.Store(now)
	}
	w.replies, w.lookedAt = replies, now
}

// endSilence records a closed loop's stall. One timeout that no late reply follows is a lost request, and no stall.
func (s *stream) endSilence(end int64) {
	q, r := &s.silence, s.recorder
	length := end - q.since
	lost := r.timedOut > q.timedOut && r.late == q.late && length < s.window.timeout*3/2
	if q.stalls != nil && length >= shortestStall && !lost {
		q.stalls.Record(length, 1)
	}
	q.since, q.late, q.timedOut = never, r.late, r.timedOut
}
