package engine

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"ibstress/results"
	"ibstress/ring"
)

const (
	batchSize = 128
	// longestWait bounds a sleep, so that a worker soon sees a request to stop.
	longestWait = int64(25 * time.Millisecond)
	// expiryGrace is how long past its timeout a request waits for the report
	// of a transport that Expires. Only a failed send never gets one.
	expiryGrace = int64(5 * time.Second)
	// stopGrace is how long a stopped phase waits for the replies in flight.
	stopGrace = int64(500 * time.Millisecond)
	// probeLoad is the Slot.Load of a probe.
	probeLoad = -1
)

// worker owns a transport and everything that a request touches on its way.
type worker struct {
	transport Transport
	limits    Limits
	responder Responder
	persist   bool
	slots     *ring.Slots
	out       *ring.Outbox
	in        *ring.Inbox
	seq       uint64
	watch     watch
	born      time.Time
	// busyUntil holds the lanes of abandoned requests that the transport may still hold.
	busyUntil map[int]time.Time

	// These belong to the phase.
	clock    Clock
	origin   int64 // of clock, from born
	streams  []*stream
	strays   results.Strays
	held     int   // slots staged or in flight
	timeout  int64 // the shortest of the streams'
	cpuStart int64
	// emptyHanded says that the last look found nothing, so that a nap would be wasted too.
	emptyHanded bool
}

func newWorker(t Transport, c *Config, seed uint32) *worker {
	limits := t.Limits()
	return &worker{
		transport: t, limits: limits, responder: c.Responder, persist: c.Persist && limits.Backlog == 0,
		slots: ring.NewSlots(seed), out: ring.NewOutbox(batchSize), in: ring.NewInbox(batchSize),
		watch: newWatch(c.Patience, limits.Backlog), born: time.Now(), busyUntil: map[int]time.Time{},
	}
}

// probePlaces is the part of the Backlog that only probes may use.
func (w *worker) probePlaces() int { return max(w.limits.Backlog/16, 4) }

// room returns the most requests that the loads may have in flight.
func (w *worker) room() int {
	room := min(w.limits.MaxWindow, ring.MaxSlots/2)
	if w.limits.Backlog > 0 {
		room = min(room, w.limits.Backlog-w.probePlaces())
	}
	return room
}

// places returns how many more requests the transport's Backlog allows.
func (w *worker) places() int {
	if w.limits.Backlog == 0 {
		return math.MaxInt32
	}
	return w.limits.Backlog - w.held - w.watch.debts()
}

// prepare allocates all that a phase needs, and hands out the lanes.
func (w *worker) prepare(shares []share) error {
	w.streams, w.strays, w.watch.probes, w.timeout = nil, results.Strays{}, results.Requests{}, int64(time.Second)
	next := 0
	lane := func() int {
		for time.Now().Before(w.busyUntil[next]) {
			next++
		}
		next++
		return next - 1
	}
	for _, sh := range shares {
		s := newStream(sh)
		if group := w.limits.LaneGroup; group > 0 {
			next = (next + group - 1) / group * group
		}
		for range sh.window {
			s.lanes.Push(int16(lane()))
		}
		w.streams, w.timeout = append(w.streams, s), min(w.timeout, s.timeout)
	}
	for i := range w.watch.queues {
		w.watch.queues[i].probeLane = lane()
	}
	if next > ring.MaxSlots {
		return fmt.Errorf("the loads need %d lanes, and a worker has %d", next, ring.MaxSlots)
	}
	return w.transport.Reserve(next)
}

func (w *worker) run(clock Clock, stop *atomic.Bool, hurry bool) error {
	w.begin(clock)
	var err error
	for done := false; !done && err == nil && !stop.Load(); {
		done, err = w.turn(hurry)
	}
	w.halt(err == nil)
	return err
}

func (w *worker) begin(clock Clock) {
	w.clock, w.origin, w.cpuStart = clock, int64(clock.Start.Sub(w.born)), ThreadCPU()
	for i := range w.watch.queues {
		w.watch.reprieve(&w.watch.queues[i], w.origin+clock.Now())
	}
}

// turn is one pass of the hot loop: send what is due, wait, take the replies, time out the rest.
func (w *worker) turn(hurry bool) (done bool, err error) {
	now := w.clock.Now()
	doubt, silent := w.watch.state(w.origin + now)
	if silent && !w.persist {
		return false, fmt.Errorf("%w for %v", ErrSilent, time.Duration(w.watch.patience))
	}
	hold := doubt && !silent
	done = true
	for _, s := range w.streams {
		if s.finished {
			continue
		}
		if s.advance(now); s.overAt() <= now {
			s.finish(now, ThreadCPU()-w.cpuStart)
			continue
		}
		done = false
		if silent && s.window.adaptive {
			s.window.resize(s.window.limit) // nothing to spare, and much to give up
		}
	}
	if done && (hurry || !hold) {
		return true, nil
	}
	if doubt {
		w.stageProbes()
	}
	w.stage(now, hold)
	if err := w.send(); err != nil {
		return false, err
	}
	if err := w.rest(hold); err != nil {
		return false, err
	}
	return false, w.collect()
}

// mayStage reports whether the stream has room for another request.
func (w *worker) mayStage(s *stream, hold bool) bool {
	return !s.finished && s.held < s.window.size && (!hold || !s.window.adaptive) && w.places() > w.probePlaces()
}

// rest sleeps until a reply may have come or something else is due.
func (w *worker) rest(hold bool) error {
	due, nap := int64(never), int64(never)
	for _, s := range w.streams {
		if s.finished {
			continue
		}
		next := s.nextDue()
		if w.mayStage(s, hold) {
			due = min(due, next)
		}
		if len(s.asleep) > 0 {
			due = min(due, s.asleep[0].wake)
		}
		due = min(due, s.overAt(), w.deadline(&s.flight, s.timeout))
		if next == 0 && s.held >= s.window.size && !s.load.open() {
			nap = min(nap, s.window.nap())
		} else {
			nap = 0
		}
	}
	if due == 0 && w.out.Len == 0 {
		return nil
	}
	for i := range w.watch.queues {
		q := &w.watch.queues[i]
		due = min(due, w.deadline(&q.probe, q.probeTimeout))
	}
	wait := min(due-w.clock.Now(), longestWait)
	if w.out.Len > 0 { // the transport is full, and gives no sign when it has room
		wait = int64(time.Millisecond)
	}
	if wait <= 0 {
		return nil
	}
	if nap > 0 && nap != never && !w.emptyHanded {
		Sleep(time.Duration(min(nap, wait)))
		return nil
	}
	return w.transport.Wait(time.Duration(wait))
}

// halt ends the phase, early or not, so that every request sent has its count.
func (w *worker) halt(listen bool) {
	for _, e := range w.out.Envelopes[:w.out.Len] {
		w.free(e.Lane)
	}
	w.out.Len = 0
	now := w.clock.Now()
	for _, s := range w.streams {
		if !s.finished {
			s.recorder.Tick(now)
			s.close(now)
		}
	}
	for limit := now + stopGrace; listen && w.loadsInFlight() && now < limit; now = w.clock.Now() {
		listen = w.transport.Wait(time.Duration(longestWait)) == nil && w.collect() == nil
	}
	for _, s := range w.streams {
		for s.flight.Len() > 0 {
			s.recorder.Abandoned(s.pool[w.slots.At(s.flight.Oldest()).Task].Op)
			w.abandon(&s.flight, s.timeout)
		}
		if !s.finished {
			s.finish(now, ThreadCPU()-w.cpuStart)
		}
	}
	for i := range w.watch.queues {
		if q := &w.watch.queues[i]; q.probe.Len() > 0 {
			w.watch.probes.Abandoned++
			w.abandon(&q.probe, q.probeTimeout)
		}
	}
}

func (w *worker) loadsInFlight() bool {
	for _, s := range w.streams {
		if s.flight.Len() > 0 {
			return true
		}
	}
	return false
}

func (w *worker) abandon(f *ring.Flight, timeout int64) {
	lane := f.Oldest()
	if w.limits.Expires {
		w.busyUntil[lane] = w.clock.Start.Add(time.Duration(w.deadline(f, timeout)))
	}
	w.giveUp(f, lane)
}
