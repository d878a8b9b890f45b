package engine

import (
	"time"

	"ibstress/results"
	"ibstress/ring"
)

// queueWatch follows one of the responder's queues. They are first in, first
// out, so a reply proves that all earlier requests have left the queue.
type queueWatch struct {
	answered uint64 // the highest serial number that had a reply
	timedOut uint64 // the highest that was given up
	// backlog lists the requests that timed out and may still wait in the
	// queue, if the transport limits them.
	backlog ring.Queue[uint64]
	// quietSince is the last reply, or the sending of the first request after
	// it that timed out, in nanoseconds on the worker's own clock.
	quietSince int64

	probe   Task
	flight  flight // of the probe
	probing bool   // staged or in flight
	misses  int    // probes in a row without a reply
}

// stalled reports whether a request has timed out that no later reply has overtaken.
func (q *queueWatch) stalled() bool { return q.timedOut > q.answered }

// watch tells a slow or lost request from a responder that has stalled. While
// a queue is stalled, probes go through it, and adaptive loads hold still and keep their retries.
type watch struct {
	queues   [Queues]queueWatch
	patience int64
	limited  bool // by the transport's Backlog
	// longest is the longest that an attempt of the phase waits.
	longest int64
	excused func() bool
	probes  results.Requests
}

func newWatch(c *Config, backlog int) watch {
	w := watch{patience: int64(c.Patience), excused: c.Excused, limited: backlog > 0}
	for i := range w.queues {
		w.queues[i].backlog = ring.NewQueue[uint64](backlog)
	}
	return w
}

func (w *watch) backlog() int { return w.queues[0].backlog.Len() + w.queues[1].backlog.Len() }

// answer notes a reply, in time or late, to the request with a serial number.
func (q *queueWatch) answer(serial uint64, at int64) {
	q.quietSince, q.misses = at, 0
	q.answered = max(q.answered, serial)
	for q.backlog.Len() > 0 && q.backlog.At(0) <= q.answered {
		q.backlog.Pop()
	}
}

// lastChance is how long probes are tried before any silence ends a phase.
const lastChance = int64(2 * time.Second)

// leaveTimeToProbe keeps a silence in which nothing was asked from ending the
// phase at once: the time between two phases, or one long timeout.
func (w *watch) leaveTimeToProbe(q *queueWatch, at int64) {
	q.quietSince = max(q.quietSince, at-w.patience+min(lastChance, w.patience/2))
}

// giveUp notes that the latest copy of a request, which left at sent, had no reply until at.
func (w *watch) giveUp(t *Task, sent, at int64) {
	q := &w.queues[t.queue]
	if t.latest <= q.answered {
		return // overtaken, and so lost
	}
	if !q.stalled() {
		q.quietSince = max(q.quietSince, sent)
		w.leaveTimeToProbe(q, at)
	}
	// Probes alone must not keep a queue stalled whose replies take longer than they wait, unless they fill its backlog.
	if t != &q.probe || w.limited {
		q.timedOut = max(q.timedOut, t.latest)
	}
	if !t.returned && !q.backlog.Full() {
		q.backlog.Push(t.latest)
	}
}

// state reports whether any queue is stalled, and whether one has been silent past all patience.
func (w *watch) state(at int64) (stalled, silent bool) {
	for i := range w.queues {
		if q := &w.queues[i]; q.stalled() {
			if w.excused != nil && w.excused() {
				q.quietSince = at
			}
			stalled = true
			silent = silent || at-q.quietSince >= w.patience
		}
	}
	return stalled, silent
}

// nextProbeTimeout doubles from the loads' timeout up to a second, or as long as they wait.
// Unanswered probes stay in the backlog, so those that it has room for must last out the patience.
func (w *watch) nextProbeTimeout(q *queueWatch, timeout int64, room int) int64 {
	doubled := min(timeout<<min(q.misses, 16), max(int64(time.Second), min(w.longest, w.patience/4)))
	return max(doubled, w.patience/3/int64(room))
}
