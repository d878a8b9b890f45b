package engine

import "time"

// backlog follows the requests that a finished stream has given up, and that may still wait at the
// responder. Its load is over only when they are worked off, so a canary that lasts Until then sees the wait too.
type backlog struct {
	// last is the serial number of the last such request, for each queue.
	last    [Queues]uint64
	cleared bool
	// lateFor is for how long after the stream's end late replies kept coming, and lastLate when the last came.
	lateFor, lastLate int64
	// skipRetries is set for a failing canary while it watches another stream's
	// backlog. Its retries would only lengthen the queue that it is there to time.
	skipRetries bool
}

// note marks what a stream that finishes now leaves in each queue.
func (b *backlog) note(w *watch) {
	for i := range b.last {
		b.last[i] = w.queues[i].timedOut
	}
}

func (b *backlog) remains(w *watch) bool {
	return w.queues[0].answered < b.last[0] || w.queues[1].answered < b.last[1]
}

// endLoads tells each finished stream's load that the share is over, at once or when its backlog has gone.
func (l *loop) endLoads(awaitBacklog bool) {
	waiting := false
	for _, s := range l.streams {
		switch {
		case !s.finished || s.backlog.cleared:
		case awaitBacklog && s.backlog.remains(&l.watch):
			waiting = true
		default:
			s.backlog.cleared = true
			if s.running.Add(-1) == 0 {
				s.progress.Finish()
			}
		}
	}
	for _, s := range l.streams {
		s.backlog.skipRetries = waiting && len(s.load.Until) > 0 && s.progress.Failed.Load() > 0
	}
}

// ownerOfLate returns the stream that a late reply was meant for, or nil. One to a
// request that is too old to be remembered goes to the stream with the most timeouts.
func (l *loop) ownerOfLate(number uint8, serial uint64) (owner *stream) {
	switch {
	case serial < l.firstSerial:
		return nil
	case number > 0:
		return l.streams[number-1]
	case l.wire.slots.Remembers(serial):
		return nil
	}
	for _, s := range l.streams {
		if owner == nil || s.recorder.timedOut > owner.recorder.timedOut {
			owner = s
		}
	}
	return owner
}

// maxLateGap is the longest time between two late replies of a responder that keeps answering.
const maxLateGap = int64(250 * time.Millisecond)

// lateReply counts a reply to a request that the stream had given up.
func (s *stream) lateReply(now int64) {
	if !s.finished {
		s.recorder.late++
		return
	}
	if gap := now - max(s.backlog.lastLate, s.duration); gap <= maxLateGap {
		s.backlog.lateFor += gap
	}
	s.backlog.lastLate = now
}
