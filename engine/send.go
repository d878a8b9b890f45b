package engine

import (
	"math"

	"ibstress/ring"
)

// backlogRoom returns how many more requests the transport's Backlog allows.
func (w *worker) backlogRoom() int {
	if w.wire.limits.Backlog == 0 {
		return math.MaxInt32
	}
	return w.wire.limits.Backlog - w.wire.outstanding - w.watch.backlog()
}

// loadRoom is the part of backlogRoom that is not kept for probes.
func (w *worker) loadRoom() int { return w.backlogRoom() - w.wire.limits.probeRoom() }

// holds reports whether a stream must wait for a stalled queue.
func (l *loop) holds(s *stream) bool { return l.holding && (s.window.adaptive || l.guard.enabled) }

// stage fills the outbox with the requests that are due. Each stream gets a
// fair part of it, so that a storm cannot starve a load beside it.
func (l *loop) stage(now int64) {
	for range l.streams {
		room := min(batchSize-l.wire.out.Len, l.loadRoom())
		if room <= 0 {
			return // the next batch begins where this one ran out
		}
		l.lastStaged++
		if l.lastStaged >= len(l.streams) {
			l.lastStaged = 0
		}
		if s := l.streams[l.lastStaged]; !s.finished && !l.holds(s) {
			fairPart := max(batchSize/len(l.streams), 1)
			l.stageStream(s, min(room, fairPart), now)
		}
	}
}

// stageStream stages up to n requests. Copies get half of that first, so that neither they nor new ones starve.
func (l *loop) stageStream(s *stream, n int, now int64) {
	if !s.load.openLoop() && s.window.fastestSoFar() == never {
		n = min(n, firstWindow) // or the time to send a batch would pass for the latency of an empty queue
	}
	n -= l.stageCopies(s, (n+1)/2, now)
	n -= l.stageAttempts(s, n, now)
	l.stageCopies(s, n, now)
}

// stageAttempts stages up to n first copies, and counts them.
func (l *loop) stageAttempts(s *stream, n int, now int64) int {
	n = min(n, s.window.size-s.lanes.taken(), s.lanes.free.Len())
	count := 0
	for count < n {
		t := s.next(now)
		if t == nil {
			break
		}
		t.Now = now
		if s.driver != nil && !s.driver.admit(t, &s.pool) {
			continue
		}
		count++
		t.lane = s.lanes.take()
		t.flight = s.flightOf(t)
		request := l.wire.blank()
		s.load.Workload.Fill(&t.Task, request)
		l.wire.stage(t, l.responder.Queue(request))
		l.watch.asked(t)
	}
	return count
}

// stageCopies stages up to n further copies, and counts them.
func (l *loop) stageCopies(s *stream, n int, now int64) int {
	n = min(n, s.queued.copies.len)
	for range n {
		t := s.queued.copies.pop()
		t.Now = now
		s.load.Workload.Fill(&t.Task, l.wire.blank())
		l.wire.stageCopy(t)
		l.watch.asked(t)
	}
	return n
}

// stageProbes keeps one probe in each queue that is stalled.
func (l *loop) stageProbes() {
	for i := range l.watch.queues {
		q := &l.watch.queues[i]
		p := &q.probe
		if !q.stalled() || p.task.state != idle || l.wire.out.Full() || l.backlogRoom() <= 0 {
			continue
		}
		if p.misses > 0 {
			l.wire.transport.Refresh()
		} else {
			p.request = ring.MAD{}
		}
		p.flight.Timeout = l.watch.probeTimeout(q, l.backlogRoom())
		l.responder.Probe(i, &p.request)
		*l.wire.blank() = p.request
		l.wire.stage(&p.task, i)
	}
}

// send hands the outbox to the transport. Only what it took is in flight.
func (l *loop) send() error {
	if l.wire.out.Len == 0 {
		return nil
	}
	now := l.clock.Now()
	n, err := l.wire.transport.Send(l.wire.out)
	for _, t := range l.wire.staged[:n] {
		if s := t.flight.stream; s != nil {
			s.sent(t, now)
		} else {
			l.probes.Sent++
		}
	}
	l.wire.sent(n, now)
	return err
}
