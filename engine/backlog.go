package engine

import "time"

// A stream that has finished may leave a backlog: requests that it gave up, and
// that still wait at the responder. Its load is over for those that last Until
// then only when that is worked off, so a canary watches the wait too.

// noteBacklog notes what a stream that finishes leaves in each queue.
func (w *worker) noteBacklog(s *stream) {
	for i := range s.backlog {
		s.backlog[i] = w.watch.queues[i].timedOut
	}
}

// settle ends the loads whose backlog has gone, or all that have finished if wait is false.
func (w *worker) settle(wait bool) {
	waiting := false
	for _, s := range w.streams {
		if !s.finished || s.settled {
			continue
		}
		if q := &w.watch.queues; wait && (q[0].answered < s.backlog[0] || q[1].answered < s.backlog[1]) {
			waiting = true
		} else if s.settled = true; s.running.Add(-1) == 0 {
			s.progress.Finish()
		}
	}
	for _, s := range w.streams {
		// Retries that have proved futile would only lengthen the backlog that a canary is there to time.
		s.sparing = waiting && len(s.load.Until) > 0 && s.progress.Failed.Load() > 0
	}
}

// lateGap is the longest time between two late replies of a responder that keeps answering.
const lateGap = int64(250 * time.Millisecond)

// noteLate credits a reply to a request that was given up to its stream, which
// is numbered from 1. One too old to be remembered goes to the stream with the most timeouts.
func (w *worker) noteLate(number uint8, serial uint64, now int64) {
	var s *stream
	switch {
	case serial <= w.firstSerial:
	case number > 0:
		s = w.streams[number-1]
	case serial < w.pending.oldest():
		for _, other := range w.streams {
			if s == nil || other.recorder.timedOut > s.recorder.timedOut {
				s = other
			}
		}
	}
	switch {
	case s == nil:
	case !s.finished:
		s.recorder.late++
	default:
		if gap := now - max(s.lastLate, s.duration); gap <= lateGap {
			s.lateAfter += gap
		}
		s.lastLate = now
	}
}
