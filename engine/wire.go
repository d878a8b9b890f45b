package engine

import (
	"encoding/binary"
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

// seal gives a filled request its slot and transaction id.
func (w *worker) seal(request *ring.MAD, lane, queue int) *ring.Slot {
	binary.BigEndian.PutUint64(request[offTID:], uint64(w.slots.Issue(lane)))
	method := request[offMethod]
	if method == methodSet {
		method = methodGet
	}
	slot := w.slots.At(lane)
	slot.Expect, slot.Queue = signature(request[:], method|methodResponse), uint8(queue)
	w.held++
	return slot
}

// stage fills the outbox with the requests that are due. Each stream gets a
// fair part of it, so that a storm cannot starve a load beside it.
func (w *worker) stage(now int64, hold bool) {
	for i, s := range w.streams {
		n := max(batchSize/len(w.streams), 1)
		if !s.load.open() && !s.window.sampled() {
			n = min(n, firstWindow) // or the time to send a batch would pass for the latency of an empty queue
		}
		for ; n > 0 && !w.out.Full() && w.mayStage(s, hold); n-- {
			t := s.next(now)
			if t == nil {
				break
			}
			lane := int(s.lanes.Pop())
			request := w.out.Add(ring.Envelope{Lane: lane, Timeout: time.Duration(s.timeout)})
			s.work.Fill(t, request)
			w.out.Envelopes[w.out.Len-1].SourceLID = t.SourceLID
			slot := w.seal(request, lane, w.responder.Queue(request))
			slot.Load, slot.Task = int16(i), t.index
			s.held++
		}
	}
}

func (w *worker) stageProbes() {
	for i := range w.watch.queues {
		q := &w.watch.queues[i]
		if !q.inDoubt() || q.probing || w.out.Full() || w.places() <= 0 {
			continue
		}
		if q.misses > 0 {
			w.transport.Refresh()
		}
		q.probing, q.probeTimeout = true, w.watch.nextProbeTimeout(q, w.timeout, w.places())
		request := w.out.Add(ring.Envelope{Lane: q.probeLane, Timeout: time.Duration(q.probeTimeout)})
		w.responder.Probe(i, request)
		w.seal(request, q.probeLane, i).Load = probeLoad
	}
}

// send hands the outbox to the transport. Only what it took is in flight.
func (w *worker) send() error {
	if w.out.Len == 0 {
		return nil
	}
	now := w.clock.Now()
	n, err := w.transport.Send(w.out)
	for _, e := range w.out.Envelopes[:n] {
		slot := w.slots.At(e.Lane)
		w.seq++
		slot.Sent, slot.Seq = now, w.seq
		if slot.Load == probeLoad {
			w.slots.Launch(&w.watch.queues[slot.Queue].probe, e.Lane)
			w.watch.probes.Sent++
			continue
		}
		s := w.streams[slot.Load]
		w.slots.Launch(&s.flight, e.Lane)
		s.sent(&s.pool[slot.Task], now)
	}
	w.out.Drop(n)
	return err
}

// collect takes what has arrived, and then times out what is overdue. Only
// time before the last look counts against a request, so that a worker that
// lost its CPU does not blame the responder.
func (w *worker) collect() error {
	w.emptyHanded = true
	for range ring.MaxSlots / batchSize { // bounded, or a flood of strays would stop the timers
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
			w.accept(&w.in.Arrivals[i], now)
		}
		if !more {
			w.expire(looked, now)
			return nil
		}
	}
	now := w.clock.Now()
	w.expire(now, now)
	return nil
}

func (w *worker) accept(a *ring.Arrival, now int64) {
	mad := a.MAD
	if len(mad) < headerSize {
		w.strays.Malformed++
		return
	}
	tid := binary.BigEndian.Uint32(mad[offTID+4:])
	if a.Expired {
		w.returned(tid, now)
		return
	}
	if mad[offMethod]&methodResponse == 0 {
		w.strays.Foreign++
		return
	}
	switch lane, match := w.slots.Find(tid); match {
	case ring.Current:
		w.reply(lane, mad, now)
	case ring.Late:
		w.strays.Late++
		w.watch.late(tid, w.origin+now)
	case ring.Repeated:
		w.strays.Repeated++
	case ring.Foreign:
		w.strays.Foreign++
	}
}

// returned notes that the transport has given a request up. One that bounced
// at once still waits out its timeout, or its retries would go in an instant.
func (w *worker) returned(tid uint32, now int64) {
	lane, match := w.slots.Find(tid)
	if match != ring.Current {
		return
	}
	slot := w.slots.At(lane)
	slot.Returned = true
	if slot.Load != probeLoad {
		if s := w.streams[slot.Load]; now >= slot.Sent+s.timeout {
			w.timeOut(s, lane, now)
		}
	}
}

// reply settles the request in flight on a lane.
func (w *worker) reply(lane int, mad []byte, now int64) {
	slot := w.slots.At(lane)
	if signature(mad, mad[offMethod]) != slot.Expect {
		w.malformed(slot)
		return
	}
	q := &w.watch.queues[slot.Queue]
	if slot.Load == probeLoad {
		w.watch.probes.Answered++
		q.answer(slot.Seq, w.origin+now)
		w.slots.Land(&q.probe, lane)
		w.free(lane)
		for _, s := range w.streams {
			s.window.probed(now - slot.Sent)
		}
		return
	}
	s := w.streams[slot.Load]
	t := &s.pool[slot.Task]
	t.Status, t.Records, t.Bytes = binary.BigEndian.Uint16(mad[offStatus:]), 0, 0
	busy, verdict := t.Status&statusBusy != 0, VerdictRefused
	if !busy {
		if verdict = s.work.Judge(t, mad); verdict == VerdictMalformed {
			w.malformed(slot)
			return
		}
	}
	q.answer(slot.Seq, w.origin+now)
	w.slots.Land(&s.flight, lane)
	w.free(lane)
	s.window.answered(now - slot.Sent)
	s.recorder.Answered(t.Op, t.Status, now-slot.Sent)
	op := &s.recorder.ops[t.Op]
	switch verdict {
	case VerdictSucceeded:
		op.Records += int64(t.Records)
		op.Bytes += int64(t.Bytes)
		s.conclude(t, Succeeded, now)
	case VerdictExpected:
		s.conclude(t, Expected, now)
	default:
		if busy {
			s.recorder.Busy(t.Op)
		} else if verdict == VerdictWrong {
			op.Wrong++
		}
		s.retry(t, End(verdict), busy, now)
	}
}

// malformed counts an unusable reply. A transport that matched it to the request will report no expiry.
func (w *worker) malformed(slot *ring.Slot) {
	w.strays.Malformed++
	slot.Returned = slot.Returned || w.limits.Expires
}

// deadline returns when the oldest request of a flight times out.
func (w *worker) deadline(f *ring.Flight, timeout int64) int64 {
	if f.Len() == 0 {
		return never
	}
	slot := w.slots.At(f.Oldest())
	if w.limits.Expires && !slot.Returned {
		timeout += expiryGrace
	}
	return slot.Sent + timeout
}

// expire times out the requests that were overdue when the transport was last found empty.
func (w *worker) expire(looked, now int64) {
	for _, s := range w.streams {
		for w.deadline(&s.flight, s.timeout) <= looked {
			w.timeOut(s, s.flight.Oldest(), now)
		}
	}
	for i := range w.watch.queues {
		if q := &w.watch.queues[i]; w.deadline(&q.probe, q.probeTimeout) <= looked {
			w.watch.probes.TimedOut++
			q.misses++
			w.giveUp(&q.probe, q.probeLane)
		}
	}
}

func (w *worker) timeOut(s *stream, lane int, now int64) {
	t := &s.pool[w.slots.At(lane).Task]
	w.giveUp(&s.flight, lane)
	s.window.expired()
	s.recorder.TimedOut(t.Op)
	t.Unsure = true
	s.retry(t, TimedOut, false, now)
}

func (w *worker) giveUp(f *ring.Flight, lane int) {
	slot := w.slots.At(lane)
	slot.GiveUp()
	w.watch.giveUp(slot, w.origin+slot.Sent, w.origin+w.clock.Now())
	w.slots.Land(f, lane)
	w.free(lane)
}

// free returns a lane that is not in flight to its owner.
func (w *worker) free(lane int) {
	w.held--
	slot := w.slots.At(lane)
	if slot.Load == probeLoad {
		w.watch.queues[slot.Queue].probing = false
		return
	}
	s := w.streams[slot.Load]
	s.held--
	s.lanes.Push(int16(lane))
}
