package engine

import "time"

// reorderTime is how long after the reply to a later request one may still come to an earlier.
// The responder's threads can finish out of order, and one of them can lose its CPU.
const reorderTime = int64(100 * time.Millisecond)

// lossDetector finds the requests of a load with DetectLoss that the responder has dropped, as a
// new SM has all that were sent to the old one. Their timeout would otherwise set the load's figures.
type lossDetector struct {
	enabled bool
	// latest is the highest serial number that has had a reply, for each queue.
	latest [Queues]uint64
	// The requests below lostBelow that are still in flight at due are lost.
	lostBelow [Queues]uint64
	due       int64
}

func (d *lossDetector) answered(t *task, now int64) {
	if !d.enabled {
		return
	}
	d.latest[t.queue] = max(d.latest[t.queue], t.serial)
	if d.due == never {
		d.arm(now)
	}
}

// arm starts the wait for the requests that have been overtaken since the last one.
func (d *lossDetector) arm(now int64) {
	d.due = never
	if d.lostBelow != d.latest {
		d.lostBelow = d.latest
		d.due = now + reorderTime
	}
}

func (l *loop) expireLost(s *stream, now int64) {
	for i := range s.flights {
		for t := s.flights[i].head; t != nil; {
			next := t.next
			if t.lastSerial < s.loss.lostBelow[t.queue] {
				l.lose(t, now)
			}
			t = next
		}
	}
	s.loss.arm(now)
}

// lateExpiry is how long after its timeout a transport that Expires may still hold a request: its timer has ticks.
const lateExpiry = int64(50 * time.Millisecond)

// lose times a request out before its time. A transport that Expires keeps it until then, and so
// its lane is parked. It would also refuse a further copy, for which the request therefore waits.
func (l *loop) lose(t *task, now int64) {
	if l.wire.limits.Expires {
		if int(t.copies) < t.flight.Copies {
			return
		}
		t.flight.stream.lanes.park(&t.request, t.timeoutAt()+lateExpiry)
	}
	l.timeOut(t, now)
}

// mayHaveLost reports whether a stream that detects loss still waits for a request
// that it sent before a time. It then goes on sending, as only a later reply shows a loss.
func (s *stream) mayHaveLost(before int64) bool {
	for i := range s.flights {
		if oldest := s.flights[i].head; s.loss.enabled && oldest != nil && oldest.lastSent < before {
			return true
		}
	}
	return false
}
