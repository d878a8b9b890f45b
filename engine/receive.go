package engine

import (
	"encoding/binary"

	"ibstress/ring"
)

// maxStrays bounds the arrivals in one turn that no request accounts for, so that a flood cannot stop the timers.
const maxStrays = 1 << 18

// receive takes what has arrived, and then times out what is overdue. Only time before the
// last look counts against a request: a worker that lost its CPU has not seen the responder fail.
func (l *loop) receive() error {
	l.look.empty = true
	for strays := 0; ; strays++ { // each batch counts too, in case the transport promises more for ever
		looked := l.clock.Now()
		more, err := l.wire.transport.Receive(l.wire.in)
		if err != nil {
			return err
		}
		now := l.clock.Now()
		strays += l.acceptAll(l.wire.in.Arrivals, now)
		if !more || strays >= maxStrays {
			l.expire(looked, now)
			l.noteSilences(looked, now)
			return nil
		}
	}
}

// acceptAll takes a batch of arrivals, and counts those that no request accounts for.
func (l *loop) acceptAll(arrivals []ring.Arrival, now int64) (strays int) {
	for _, s := range l.streams {
		if !s.finished {
			s.recorder.Tick(now)
		}
	}
	l.look.empty = l.look.empty && len(arrivals) == 0
	for i := range arrivals {
		if !l.accept(&arrivals[i], now) {
			strays++
		}
	}
	return strays
}

// accept takes an arrival, and reports whether a request of this worker's accounts for it.
func (l *loop) accept(a *ring.Arrival, now int64) bool {
	if len(a.MAD) < headerSize {
		l.strays.Malformed++
		return false
	}
	serial, queue, t := l.wire.find(a.MAD)
	isReply := a.MAD[offMethod]&methodResponse != 0
	switch {
	case a.Expired:
		return t != nil && l.acceptReturned(t, now)
	case serial == 0, !isReply, t != nil && t.copies == 0:
		l.strays.Foreign++
		return false
	case t != nil:
		return l.acceptReply(t, a.MAD, now)
	}
	owner, late := l.wire.slots.TakeLate(serial)
	if !late {
		l.strays.Repeated++
		return false
	}
	l.strays.Late++
	l.watch.queues[queue].answer(serial, now)
	if s := l.ownerOfLate(owner, serial); s != nil {
		s.lateReply(now)
	}
	return l.wire.slots.Remembers(serial)
}

// acceptReturned notes that the transport has given a request up. One that bounced
// at once still waits out its timeout, or its retries would go in an instant.
func (l *loop) acceptReturned(t *task, now int64) bool {
	if t.state != inFlight || t.returned {
		return false
	}
	t.returned = true
	if t.flight.stream != nil && now >= t.timeoutAt() {
		l.timeOut(t, now)
	}
	return true
}

// acceptReply ends a request, unless what came is malformed.
func (l *loop) acceptReply(t *task, reply []byte, now int64) bool {
	verdict := judge(t, reply, now)
	if verdict == VerdictMalformed {
		l.strays.Malformed++
		// A transport that has matched it to the request will report no expiry.
		t.returned = t.returned || l.wire.limits.Expires
		return false
	}
	l.watch.queues[t.queue].answer(t.serial, now)
	if t.copies > 1 && t.state == inFlight { // the reply may be an earlier copy's, and the last still wait
		l.watch.unanswered(t, now)
	}
	// Replies to its other copies are surplus, and so have no owner for whom they come too late.
	l.wire.release(t, ring.Unanswered{Copies: t.copies - 1})
	if s := t.flight.stream; s != nil {
		l.guard.answered++
		s.answered(t, verdict, now)
		return true
	}
	l.probes.Answered++
	for _, s := range l.streams {
		s.window.probed(now - t.lastSent)
	}
	return true
}

// judge checks a reply's header, and leaves the rest to the task's workload.
func judge(t *task, reply []byte, now int64) Verdict {
	if signatureOf(reply, reply[offMethod]) != t.expect {
		return VerdictMalformed
	}
	s := t.flight.stream
	if s == nil { // any reply to a probe will do
		return VerdictSucceeded
	}
	t.Status = binary.BigEndian.Uint16(reply[offStatus:])
	t.Records, t.Bytes = 0, 0
	t.Now = now
	if isBusy(t.Status) {
		return VerdictRefused
	}
	return s.load.Workload.Judge(&t.Task, reply)
}

// expire times out the requests that were overdue, or lost, when the transport was last found empty.
func (l *loop) expire(looked, now int64) {
	for _, f := range l.flights {
		for l.wire.deadline(f) <= looked {
			l.timeOut(f.head, now)
		}
	}
	for _, s := range l.streams {
		if s.loss.due <= looked {
			l.expireLost(s, now)
		}
	}
}

// timeOut ends the wait for a request in flight. Its next copy is then due, or the attempt has failed.
func (l *loop) timeOut(t *task, now int64) {
	l.watch.unanswered(t, now)
	s := t.flight.stream
	if s == nil {
		l.probes.TimedOut++
		l.watch.queues[t.queue].probe.misses++
		l.wire.releaseUnanswered(t)
		return
	}
	l.guard.timeOut(t.lastSent, now)
	t.Unsure = true
	if int(t.copies) < t.flight.Copies {
		l.wire.land(t)
		t.state = betweenCopies
		t.due = now
		s.queued.copies.push(t)
		return
	}
	l.wire.releaseUnanswered(t)
	s.timedOut(t, now)
}
