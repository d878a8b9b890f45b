package engine

import (
	"time"

	"ibstress/results"
	"ibstress/ring"
)

// debt is a request that timed out and may still wait at the responder.
type debt struct {
	tid uint32
	seq uint64
}

// maxDebts is how many debts a queue remembers if the transport does not limit them.
const maxDebts = 256

// queueWatch follows one of the responder's queues. They are first in, first
// out, so a reply proves that all earlier requests have left the queue.
type queueWatch struct {
	answered uint64 // the highest Seq that had a reply
	doubted  uint64 // the highest Seq that was given up
	debts    ring.Queue[debt]
	// quietSince is the last reply, or the sending of the first request after
	// it that timed out, in nanoseconds on the worker's own clock.
	quietSince int64

	probe        ring.Flight
	probeLane    int
	probing      bool // staged or in flight
	probeTimeout int64
	misses       int // probes in a row without a reply
}

func (q *queueWatch) inDoubt() bool { return q.doubted > q.answered }

// watch tells a slow or lost request from a responder that has stalled. While
// a queue is in doubt, probes go through it; adaptive loads hold still and keep
// their retries; and its debts count against the transport's Backlog.
type watch struct {
	queues   [Queues]queueWatch
	patience int64
	probes   results.Requests
}

func newWatch(patience time.Duration, backlog int) watch {
	w := watch{patience: int64(patience)}
	for i := range w.queues {
		w.queues[i].debts = ring.NewQueue[debt](max(backlog, maxDebts))
	}
	return w
}

func (w *watch) debts() int { return w.queues[0].debts.Len() + w.queues[1].debts.Len() }

// answer notes a reply to the request numbered seq.
func (q *queueWatch) answer(seq uint64, at int64) {
	q.quietSince, q.misses = at, 0
	q.answered = max(q.answered, seq)
	for q.debts.Len() > 0 && q.debts.At(0).seq <= q.answered {
		q.debts.Pop()
	}
}

// late notes a reply to a request that was given up.
func (w *watch) late(tid uint32, at int64) {
	for i := range w.queues {
		q := &w.queues[i]
		for j := range q.debts.Len() {
			if d := q.debts.At(j); d.tid == tid {
				q.answer(d.seq, at)
				return
			}
		}
	}
	// It is older than the debts remembered: the responder is far behind, but alive.
	for i := range w.queues {
		w.queues[i].quietSince = at
	}
}

// lastChance is how long probes are tried before any silence ends a phase.
const lastChance = int64(2 * time.Second)

// reprieve keeps a silence in which nothing was asked from ending the phase
// unheard: the time between two phases, or one long timeout.
func (w *watch) reprieve(q *queueWatch, at int64) {
	q.quietSince = max(q.quietSince, at-w.patience+min(lastChance, w.patience/2))
}

// giveUp notes a request that left at sent and had no reply until at.
func (w *watch) giveUp(slot *ring.Slot, sent, at int64) {
	q := &w.queues[slot.Queue]
	if slot.Seq <= q.answered {
		return // overtaken, and so lost
	}
	if !q.inDoubt() {
		q.quietSince = max(q.quietSince, sent)
		w.reprieve(q, at)
	}
	q.doubted = max(q.doubted, slot.Seq)
	if slot.Returned {
		return
	}
	if q.debts.Full() {
		q.debts.Pop()
	}
	q.debts.Push(debt{slot.TID(), slot.Seq})
}

// state reports whether any queue is in doubt, and whether one has been silent past all patience.
func (w *watch) state(at int64) (doubt, silent bool) {
	for i := range w.queues {
		if q := &w.queues[i]; q.inDoubt() {
			doubt = true
			silent = silent || at-q.quietSince >= w.patience
		}
	}
	return doubt, silent
}

// nextProbeTimeout doubles from the loads' timeout up to a second. Unanswered
// probes use places up for good, so the last ones must last out the patience.
func (w *watch) nextProbeTimeout(q *queueWatch, timeout int64, places int) int64 {
	doubled := min(min(timeout, int64(time.Second))<<min(q.misses, 10), int64(time.Second))
	return max(doubled, w.patience/int64(3*places))
}
