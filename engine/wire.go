package engine

import (
	"encoding/binary"
	"slices"
	"time"

	"ibstress/ring"
)

// The common MAD header.
const (
	headerSize     = 24
	offClass       = 1
	offMethod      = 3
	offStatus      = 4
	offTID         = 8
	offAttribute   = 16
	methodGet      = 0x01
	methodSet      = 0x02
	methodGetMulti = 0x14
	methodResponse = 0x80
	statusBusy     = 0x0001
)

// signature packs a MAD's class and attribute with a method.
func signature(mad []byte, method byte) uint32 {
	attribute := binary.BigEndian.Uint16(mad[offAttribute:])
	if method == methodGetMulti|methodResponse { // it is answered with another attribute
		attribute = 0
	}
	return uint32(mad[offClass])<<24 | uint32(method)<<16 | uint32(attribute)
}

// seal enters a filled request, the last of the outbox, and gives it a transaction id.
func (w *worker) seal(t *Task, request *ring.MAD, queue int) {
	method := request[offMethod]
	if method == methodSet {
		method = methodGet
	}
	t.expect, t.queue, t.copies = signature(request[:], method|methodResponse), uint8(queue), 0
	w.pending.add(t)
	w.address(t, request)
}

// address completes the last request of the outbox.
func (w *worker) address(t *Task, request *ring.MAD) {
	binary.BigEndian.PutUint64(request[offTID:], w.pending.tid(t))
	last := w.out.Len - 1
	w.out.Envelopes[last] = ring.Envelope{Lane: int(t.lane), Timeout: time.Duration(t.flight.timeout), SourceLID: t.SourceLID}
	w.staged[last], t.state, t.returned = t, staged, false
	w.outstanding++
}

// stage fills the outbox with the requests that are due. Each stream gets a
// fair part of it, so that a storm cannot starve a load beside it.
func (w *worker) stage(now int64, hold bool) {
	// When the transport takes little, the next batch begins where this one ran out.
	for i := 0; i < len(w.streams) && !w.out.Full() && w.backlogRoom() > w.probeRoom(); i++ {
		if w.first++; w.first >= len(w.streams) {
			w.first = 0
		}
		s := w.streams[w.first]
		if !w.maySend(s, hold) {
			continue
		}
		n := min(max(batchSize/len(w.streams), 1), batchSize-w.out.Len, w.backlogRoom()-w.probeRoom())
		if !s.load.open() && !s.window.sampled() {
			n = min(n, firstWindow) // or the time to send a batch would pass for the latency of an empty queue
		}
		n -= w.stageCopies(s, (n+1)/2, now) // neither copies nor new requests starve the others
		for ; n > 0 && s.mayAdd(); n-- {
			t := s.next(now)
			if t == nil {
				break
			}
			t.lane, t.load, t.flight, t.Now = s.lanes.Pop(), s.number, s.flightOf(t), now
			s.held++
			request := w.out.Add(ring.Envelope{})
			s.work.Fill(t, request)
			w.seal(t, request, w.responder.Queue(request))
		}
		w.stageCopies(s, n, now)
	}
}

// stageCopies stages up to n copies that are due, and counts them.
func (w *worker) stageCopies(s *stream, n int, now int64) int {
	n = min(n, s.copies.len)
	for range n {
		t := s.copies.pop()
		t.latest, t.Now = w.pending.number(), now
		request := w.out.Add(ring.Envelope{})
		s.work.Fill(t, request)
		w.address(t, request)
	}
	return n
}

func (w *worker) stageProbes() {
	for i := range w.watch.queues {
		q := &w.watch.queues[i]
		if !q.stalled() || q.probing || w.out.Full() || w.backlogRoom() <= 0 {
			continue
		}
		if q.misses > 0 {
			w.transport.Refresh()
		}
		q.probing, q.flight.timeout = true, w.watch.nextProbeTimeout(q, w.timeout, w.backlogRoom())
		request := w.out.Add(ring.Envelope{})
		w.responder.Probe(i, request)
		w.seal(&q.probe, request, i)
	}
}

// send hands the outbox to the transport. Only what it took is in flight.
func (w *worker) send() error {
	if w.out.Len == 0 {
		return nil
	}
	now := w.clock.Now()
	n, err := w.transport.Send(w.out)
	for _, t := range w.staged[:n] {
		if s := t.flight.stream; s != nil {
			s.sent(t, now)
		} else {
			w.watch.probes.Sent++
		}
		t.sent, t.state = now, inFlight
		t.copies++
		t.flight.push(t)
	}
	copy(w.staged[:], w.staged[n:w.out.Len])
	w.out.Drop(n)
	return err
}

// collect takes what has arrived, and then times out what is overdue. Only
// time before the last look counts against a request, so that a worker that
// lost its CPU does not blame the responder.
func (w *worker) collect() error {
	w.emptyHanded = true
	strays := 0
	for {
		looked := w.clock.Now()
		more, err := w.transport.Receive(w.in)
		if err != nil {
			return err
		}
		now := w.clock.Now()
		for _, s := range w.streams {
			if !s.finished {
				s.recorder.Tick(now)
			}
		}
		for i := range w.in.Arrivals {
			w.emptyHanded = false
			if !w.accept(&w.in.Arrivals[i], now) {
				strays++
			}
		}
		// A flood of strays must not stop the timers.
		if strays++; !more || strays > maxStrays {
			w.expire(looked, now)
			w.noteLook(looked, now)
			return nil
		}
	}
}

// accept takes an arrival, and reports whether a request of this worker's accounts for it.
func (w *worker) accept(a *ring.Arrival, now int64) bool {
	mad := a.MAD
	if len(mad) < headerSize {
		w.strays.Malformed++
		return false
	}
	tid := binary.BigEndian.Uint64(mad[offTID:])
	serial, t := w.pending.find(tid)
	switch {
	case a.Expired:
		return t != nil && w.returned(t, now)
	case serial == 0 || mad[offMethod]&methodResponse == 0 || t != nil && t.copies == 0:
		w.strays.Foreign++
		return false
	case t != nil:
		return w.reply(t, mad, now)
	}
	load, late := w.pending.late(serial)
	if !late {
		w.strays.Repeated++
		return false
	}
	w.strays.Late++
	w.noteLate(load, serial, now)
	w.watch.queues[tid&1].answer(serial, w.origin+now)
	return serial >= w.pending.oldest()
}

// returned notes that the transport has given a request up. One that bounced
// at once still waits out its timeout, or its retries would go in an instant.
func (w *worker) returned(t *Task, now int64) bool {
	if t.state != inFlight || t.returned {
		return false
	}
	t.returned = true
	if t.flight.stream != nil && now >= t.sent+t.flight.timeout {
		w.timeOut(t, now)
	}
	return true
}

// reply settles a request, unless what came is malformed.
func (w *worker) reply(t *Task, mad []byte, now int64) bool {
	if signature(mad, mad[offMethod]) != t.expect {
		return w.malformed(t)
	}
	s, q := t.flight.stream, &w.watch.queues[t.queue]
	if s == nil {
		w.watch.probes.Answered++
		q.answer(t.serial, w.origin+now)
		w.release(t, 0)
		for _, s := range w.streams {
			s.window.probed(now - t.sent)
		}
		return true
	}
	t.Status, t.Records, t.Bytes, t.Now = binary.BigEndian.Uint16(mad[offStatus:]), 0, 0, now
	busy, verdict := t.Status&statusBusy != 0, VerdictRefused
	if !busy {
		if verdict = s.work.Judge(t, mad); verdict == VerdictMalformed {
			return w.malformed(t)
		}
	}
	q.answer(t.serial, w.origin+now)
	if t.copies > 1 && t.state == inFlight { // its latest copy may still wait
		w.watch.giveUp(t, w.origin+t.sent, w.origin+now)
	}
	t.load = 0 // replies to its other copies are surplus, and came too late for nobody
	w.release(t, t.copies-1)
	w.guard.answered++
	s.window.answered(now - t.began)
	s.recorder.Answered(t.Op, t.Status, now-t.began)
	op := &s.recorder.ops[t.Op]
	switch verdict {
	case VerdictSucceeded:
		op.Records += int64(t.Records)
		op.Bytes += int64(t.Bytes)
		s.conclude(t, Succeeded, now)
	case VerdictExpected:
		s.conclude(t, Expected, now)
	case VerdictFinal:
		s.conclude(t, Refused, now)
	default:
		if busy {
			s.recorder.Busy(t.Op)
		} else if verdict == VerdictWrong {
			op.Wrong++
		}
		s.retry(t, End(verdict), busy, now)
	}
	return true
}

// malformed counts an unusable reply. A transport that matched it to the request will report no expiry.
func (w *worker) malformed(t *Task) bool {
	w.strays.Malformed++
	t.returned = t.returned || w.limits.Expires
	return false
}

// deadline returns when the oldest request of a flight times out.
func (w *worker) deadline(f *flight) int64 {
	switch {
	case f.len == 0:
		return never
	case w.limits.Expires && !f.head.returned:
		return f.head.sent + f.timeout + expiryGrace
	}
	return f.head.sent + f.timeout
}

// expire times out the requests that were overdue when the transport was last found empty.
func (w *worker) expire(looked, now int64) {
	for _, f := range w.flights {
		for w.deadline(f) <= looked {
			w.timeOut(f.head, now)
		}
	}
}

// timeOut ends the wait for a request in flight. Its next copy is then due, or the attempt has failed.
func (w *worker) timeOut(t *Task, now int64) {
	w.watch.giveUp(t, w.origin+t.sent, w.origin+now)
	s := t.flight.stream
	if s == nil {
		w.watch.probes.TimedOut++
		w.watch.queues[t.queue].misses++
		w.release(t, 1)
		return
	}
	w.guard.timeOut(t.sent, now)
	if t.Unsure = true; int(t.copies) < t.flight.Copies {
		t.flight.remove(t)
		w.outstanding--
		t.state, t.wake = betweenCopies, now
		s.copies.push(t)
		return
	}
	w.release(t, t.copies)
	s.window.expired()
	s.recorder.TimedOut(t.Op)
	s.retry(t, TimedOut, false, now)
}

// release forgets a request, whatever its state, and frees its lane. Replies are still due to late of its copies.
func (w *worker) release(t *Task, late uint8) {
	s := t.flight.stream
	switch t.state {
	case inFlight:
		t.flight.remove(t)
		w.outstanding--
	case betweenCopies:
		s.copies.remove(t)
	default:
		w.unstage(t)
	}
	t.state = idle
	w.pending.remove(t, late)
	if s == nil {
		w.watch.queues[t.queue].probing = false
		return
	}
	s.held--
	s.lanes.Push(t.lane)
}

// unstage takes a request out of the outbox.
func (w *worker) unstage(t *Task) {
	i, end := slices.Index(w.staged[:w.out.Len], t), w.out.Len
	copy(w.staged[i:], w.staged[i+1:end])
	copy(w.out.Frames[i:], w.out.Frames[i+1:end])
	copy(w.out.Envelopes[i:], w.out.Envelopes[i+1:end])
	w.out.Len--
	w.outstanding--
}
