package engine

import (
	"time"

	"ibstress/ring"
)

// watch tells a slow or lost request from a responder that has stalled. While
// a queue is stalled, probes go through it, and adaptive loads hold still and keep their retries.
type watch struct {
	queues [Queues]queueWatch
	// origin is the start of the phase whose clock the times are on.
	origin time.Time

	// These are as in the Config.
	patience int64
	persist  bool
	excused  func() bool
	// limited says that the transport has a Backlog limit.
	limited bool

	// A probe's timeout doubles from minProbe up to maxProbe.
	minProbe, maxProbe time.Duration
}

// queueWatch follows one of the responder's queues. They are first in, first
// out, so a reply proves that all earlier requests have left the queue.
type queueWatch struct {
	// These are the highest serial numbers that a load has sent, that had a reply, and that were given up.
	asked, answered, timedOut uint64
	// backlog lists the requests that timed out and may still wait in the queue, if the transport limits them.
	backlog ring.Queue[uint64]
	// quietSince is the last reply, or the sending of the first request after it that timed out.
	quietSince int64
	probe      probe
}

// probe is the harmless request that asks whether a stalled queue moves again.
type probe struct {
	task    task
	flight  flight
	request ring.MAD
	// misses counts the probes in a row that had no reply.
	misses int
}

func newWatch(c *Config, backlog int) watch {
	w := watch{origin: time.Now(), patience: int64(c.Patience), excused: c.Excused, limited: backlog > 0}
	w.persist = c.Persist && !w.limited
	for i := range w.queues {
		w.queues[i].backlog = ring.NewQueue[uint64](backlog)
	}
	return w
}

// begin moves the watch to the clock of a new phase.
func (w *watch) begin(clock Clock) {
	for i := range w.queues {
		q := &w.queues[i]
		q.quietSince -= int64(clock.Start.Sub(w.origin))
		w.leaveTimeToProbe(q, clock.Now())
	}
	w.origin = clock.Start
}

// setProbeTimeouts has probes wait as briefly as the loads at first, and in the end a second or as long as they.
func (w *watch) setProbeTimeouts(flights []*flight) {
	w.minProbe = time.Second
	var longestAttempt time.Duration
	for _, f := range flights {
		w.minProbe = min(w.minProbe, f.Timeout)
		attempt := min(f.Timeout, time.Hour) * time.Duration(max(f.Copies, 1))
		longestAttempt = max(longestAttempt, attempt)
	}
	w.maxProbe = max(time.Second, min(longestAttempt, time.Duration(w.patience/4)))
}

// fewRequests are too few to be a backlog. If no more are unanswered, they are likely lost.
const fewRequests = 8

// probeTimeout returns the timeout of a queue's next probe. Unanswered
// probes stay in the backlog, so those that it has room for must last out the patience.
func (w *watch) probeTimeout(q *queueWatch, room int) time.Duration {
	first := w.minProbe
	if q.timedOut-q.answered <= fewRequests { // the wait for a lost probe would count as the responder's silence
		first = max(first/16, min(first, time.Millisecond))
	}
	doubled := min(first<<min(q.probe.misses, 16), w.maxProbe)
	return max(doubled, time.Duration(w.patience/3/int64(room)))
}

func (w *watch) backlog() int { return w.queues[0].backlog.Len() + w.queues[1].backlog.Len() }

// stalled reports whether a request has timed out that no later reply has overtaken.
func (q *queueWatch) stalled() bool { return q.timedOut > q.answered }

func (w *watch) stalled() bool { return w.queues[0].stalled() || w.queues[1].stalled() }

// repliesDue reports whether a request has been sent that no later reply has overtaken.
func (w *watch) repliesDue() bool {
	return w.queues[0].asked > w.queues[0].answered || w.queues[1].asked > w.queues[1].answered
}

// asked notes that a load has staged a request.
func (w *watch) asked(t *task) { w.queues[t.queue].asked = t.lastSerial }

// answer notes a reply, in time or late, to the request with a serial number.
func (q *queueWatch) answer(serial uint64, now int64) {
	q.quietSince = now
	q.probe.misses = 0
	q.answered = max(q.answered, serial)
	for q.backlog.Len() > 0 && q.backlog.At(0) <= q.answered {
		q.backlog.Pop()
	}
}

// unanswered notes that the last copy of a request has had no reply until now.
func (w *watch) unanswered(t *task, now int64) {
	q := &w.queues[t.queue]
	if t.lastSerial <= q.answered {
		return // overtaken, and so lost
	}
	if !q.stalled() {
		q.quietSince = max(q.quietSince, t.lastSent)
		w.leaveTimeToProbe(q, now)
	}
	// Probes alone must not keep a queue stalled whose replies take longer than they wait,
	// unless they fill its backlog.
	if t != &q.probe.task || w.limited {
		q.timedOut = max(q.timedOut, t.lastSerial)
	}
	if !t.returned && !q.backlog.Full() {
		q.backlog.Push(t.lastSerial)
	}
}

// lastChance is how long probes are tried before any silence ends a phase.
const lastChance = int64(2 * time.Second)

// leaveTimeToProbe keeps a silence in which nothing was asked from ending the
// phase at once: the time between two phases, or one long timeout.
func (w *watch) leaveTimeToProbe(q *queueWatch, now int64) {
	timeLeft := min(lastChance, w.patience/2)
	q.quietSince = max(q.quietSince, now+timeLeft-w.patience)
}

// state reports whether any queue is stalled, and whether one has been silent past all patience.
func (w *watch) state(now int64) (stalled, silent bool) {
	for i := range w.queues {
		q := &w.queues[i]
		if !q.stalled() {
			continue
		}
		if w.excused != nil && w.excused() {
			q.quietSince = now
		}
		stalled = true
		silent = silent || now-q.quietSince >= w.patience
	}
	return stalled, silent
}
