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
	// maxStrays is the most arrivals that no request accounts for which a worker takes in one turn.
	maxStrays = 1 << 18
	// longestWait bounds a sleep, so that a worker soon sees a request to stop.
	longestWait = int64(25 * time.Millisecond)
	// shortestSleep is the least that pays for its system call and the waking.
	shortestSleep = int64(20 * time.Microsecond)
	// expiryGrace is how long past its timeout a request waits for the report
	// of a transport that Expires. Only a failed send never gets one.
	expiryGrace = int64(5 * time.Second)
	// stopGrace is how long a stopped phase waits for the replies in flight.
	stopGrace = int64(500 * time.Millisecond)
)

// worker owns a transport and everything that a request touches on its way.
type worker struct {
	transport Transport
	limits    Limits
	responder Responder
	persist   bool
	pending   pending
	out       *ring.Outbox
	staged    [batchSize]*Task // of out
	in        *ring.Inbox
	watch     watch
	born      time.Time
	fastest   int64 // round trip, in any phase
	// busyUntil holds the lanes of abandoned requests that the transport may still hold.
	busyUntil map[int32]time.Time

	// These belong to the phase.
	clock          Clock
	origin         int64 // of clock, from born
	hurry, guarded bool
	guard          guard
	streams        []*stream
	first          int       // the stream that staged last
	flights        []*flight // of the streams and the probes
	lanes          int32     // handed out or passed over
	strays         results.Strays
	outstanding    int   // requests staged or in flight
	timeout        int64 // the shortest of the streams'
	cpuStart       int64
	// emptyHanded says that the last look found nothing, so that waiting for a batch would be wasted too.
	emptyHanded bool
	// lookedAt is the last look for replies, and slept how long the worker has meant to sleep since.
	lookedAt, slept int64
	replies         int64         // of any kind, at the last look
	lastReply       *atomic.Int64 // when any worker last had one
	firstSerial     uint64        // the last one of the phase before
}

func newWorker(t Transport, c *Config, seed uint64) *worker {
	limits := t.Limits()
	w := &worker{
		transport: t, limits: limits, responder: c.Responder, persist: c.Persist && limits.Backlog == 0,
		pending: pending{offset: seed, mask: shortTID}, out: ring.NewOutbox(batchSize), in: ring.NewInbox(batchSize),
		watch: newWatch(c, max(limits.Backlog, 0)), born: time.Now(), fastest: never, busyUntil: map[int32]time.Time{},
	}
	if limits.WholeTID {
		w.pending.mask = wholeTID
	}
	return w
}

// probeRoom is the part of the Backlog that only probes may use.
func (w *worker) probeRoom() int { return max(w.limits.Backlog/16, 4) }

// room returns the most requests that the loads may have in flight.
func (w *worker) room() int {
	room := min(w.limits.MaxWindow, MaxWindow)
	if w.limits.Backlog > 0 {
		room = min(room, w.limits.Backlog-w.probeRoom())
	}
	return room
}

// backlogRoom returns how many more requests the transport's Backlog allows.
func (w *worker) backlogRoom() int {
	if w.limits.Backlog == 0 {
		return math.MaxInt32
	}
	return w.limits.Backlog - w.outstanding - w.watch.backlog()
}

// prepare allocates what a phase needs at its start.
func (w *worker) prepare(p *Phase, shares []share) error {
	w.streams, w.flights, w.lanes, w.strays, w.watch.probes = nil, nil, 0, results.Strays{}, results.Requests{}
	w.hurry, w.guarded, w.guard, w.timeout, w.first = p.Hurry, p.Guarded, guard{}, int64(time.Second), len(shares)
	w.watch.longest = 0
	w.replies, w.lookedAt, w.firstSerial = 0, 0, w.pending.serial
	for i, sh := range shares {
		s := newStream(sh)
		s.window.earlier = w.fastest
		if i < math.MaxUint8 {
			s.number = uint8(i + 1)
		}
		w.streams = append(w.streams, s)
		for j := range s.flights {
			f := &s.flights[j]
			w.flights, w.timeout = append(w.flights, f), min(w.timeout, f.timeout)
			w.watch.longest = max(w.watch.longest, min(f.timeout, int64(time.Hour))*int64(max(f.Copies, 1)))
		}
		w.widen(s, s.firstLanes())
	}
	for i := range w.watch.queues {
		q := &w.watch.queues[i]
		q.probe = Task{lane: w.newLane(), flight: &q.flight}
		w.flights = append(w.flights, &q.flight)
	}
	return w.reserve()
}

func (w *worker) newLane() int32 {
	for len(w.busyUntil) > 0 && time.Now().Before(w.busyUntil[w.lanes]) {
		w.lanes++
	}
	w.lanes++
	return w.lanes - 1
}

// widen gives a stream n lanes in all, and the tasks to fill them.
func (w *worker) widen(s *stream, n int) {
	if group := int32(w.limits.LaneGroup); group > 0 {
		w.lanes = (w.lanes + group - 1) / group * group
	}
	lanes := ring.NewQueue[int32](n)
	for s.lanes.Len() > 0 {
		lanes.Push(s.lanes.Pop())
	}
	for lanes.Len()+s.held < n {
		lanes.Push(w.newLane())
	}
	s.lanes = lanes
	s.growPool(n)
}

// reserve readies the table and the transport for all lanes that are handed out.
func (w *worker) reserve() error {
	w.pending.reserve(int(w.lanes))
	return w.transport.Reserve(int(w.lanes))
}

// grow doubles the memory of each stream whose window has outgrown it. It is the only allocation during a phase.
func (w *worker) grow() error {
	for _, s := range w.streams {
		if s.cramped() {
			w.widen(s, min(2*s.width(), s.share.window))
			if err := w.reserve(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *worker) run(clock Clock, stop *atomic.Bool) error {
	w.begin(clock)
	var err error
	for done := false; !done && err == nil && !stop.Load(); {
		if err = w.grow(); err == nil {
			done, err = w.turn()
		}
	}
	w.halt(err == nil || w.guard.overloaded())
	return err
}

func (w *worker) begin(clock Clock) {
	w.clock, w.origin, w.cpuStart = clock, int64(clock.Start.Sub(w.born)), ThreadCPU()
	for i := range w.watch.queues {
		w.watch.leaveTimeToProbe(&w.watch.queues[i], w.origin+clock.Now())
	}
	for _, s := range w.streams {
		if s.ports != nil {
			s.ports.origin = clock.Start
		}
	}
}

// cpu returns the CPU time that the worker has used in the phase.
func (w *worker) cpu() int64 {
	if w.limits.VirtualTime {
		return 0
	}
	return ThreadCPU() - w.cpuStart
}

// turn is one pass of the hot loop: send what is due, wait, take the replies, time out the rest.
func (w *worker) turn() (done bool, err error) {
	now := w.clock.Now()
	stalled, silent := w.watch.state(w.origin + now)
	if silent && !w.persist {
		return false, fmt.Errorf("%w for %v", ErrSilent, time.Duration(w.watch.patience))
	}
	if w.guarded && w.guard.overloaded() {
		return false, fmt.Errorf("%w, a quarter or more of them for %v", ErrOverload, overloadPeriods*time.Duration(overloadPeriod))
	}
	hold := stalled && !silent
	done = true
	for _, s := range w.streams {
		if w.hurry = w.hurry || now >= s.giveUp; s.finished {
			continue
		}
		if s.advance(now); s.overAt() <= now {
			w.finish(s, now)
			continue
		}
		done = false
		if silent && s.window.adaptive {
			s.window.resize(max(s.window.size, ampleWindow)) // nothing to spare, and much to give up
		}
	}
	if w.settle(hold && !w.hurry); done && (w.hurry || !hold) {
		return true, nil
	}
	if stalled {
		w.stageProbes()
	}
	w.stage(now, hold)
	if err := w.send(); err != nil {
		return false, err
	}
	w.noteSent(now, hold)
	if err := w.rest(now, hold); err != nil {
		return false, err
	}
	return false, w.collect()
}

// maySend reports whether the responder's state lets a stream send.
func (w *worker) maySend(s *stream, hold bool) bool {
	return !s.finished && (!hold || !s.window.adaptive && !w.guarded) && w.backlogRoom() > w.probeRoom()
}

// rest sleeps until a reply may have come or something else is due.
func (w *worker) rest(now int64, hold bool) error {
	due, gather, look := int64(never), int64(never), int64(never)
	w.slept = 0
	for _, s := range w.streams {
		if s.finished {
			continue
		}
		next := s.nextDue()
		switch {
		case !w.maySend(s, hold):
		case s.copies.len > 0:
			due = 0
		case s.held < s.window.size:
			due = min(due, next)
		}
		if len(s.asleep) > 0 {
			due = min(due, s.asleep[0].wake)
		}
		if p := s.ports; p != nil && p.unstarted > 0 && p.starter != nil {
			due = min(due, w.clock.Now()+starterPoll)
		}
		due, look = min(due, s.overAt()), min(look, s.silence.nextLook(now))
		if next == 0 && s.held >= s.window.size && !s.load.open() {
			gather = min(gather, s.window.gatherTime())
		} else {
			gather = 0
		}
	}
	if due == 0 && w.out.Len == 0 {
		return nil
	}
	for _, f := range w.flights {
		due = min(due, w.deadline(f))
	}
	now = w.clock.Now()
	wait := min(due-now, longestWait)
	if w.out.Len > 0 { // the transport is full, and gives no sign when it has room
		wait = int64(time.Millisecond)
	}
	gathers := gather >= shortestSleep && gather != never && !w.emptyHanded
	if gathers {
		wait = min(wait, gather)
	} else {
		wait = min(wait, look-now)
	}
	switch w.slept = max(wait, 0); {
	case wait <= 0:
	case !gathers:
		return w.transport.Wait(time.Duration(wait))
	case w.limits.VirtualTime:
		time.Sleep(time.Duration(wait))
	default:
		Sleep(time.Duration(wait))
	}
	return nil
}

// halt ends the phase, early or not, so that every request sent has its count.
func (w *worker) halt(listen bool) {
	for i := w.out.Len - 1; i >= 0; i-- {
		if t := w.staged[i]; t.copies == 0 {
			w.release(t, 0)
		}
	}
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
		if !s.finished {
			s.giveUp = never
			w.finish(s, now)
		}
	}
	w.settle(false)
	for i := range w.watch.queues {
		if q := &w.watch.queues[i]; q.probing {
			w.watch.probes.Abandoned++
			w.abandon(&q.probe, now)
		}
	}
}

func (w *worker) loadsInFlight() bool {
	for _, f := range w.flights {
		if f.len > 0 && f.stream != nil {
			return true
		}
	}
	return false
}

// finish ends a stream, and abandons the requests that it still has.
func (w *worker) finish(s *stream, now int64) {
	gaveUp := now >= s.giveUp && s.overAt() == s.giveUp
	for i := 0; i < len(s.pools) && s.active() > 0; i++ {
		for j := range s.pools[i] {
			t := &s.pools[i][j]
			if t.state != idle {
				if t.copies > 0 {
					s.recorder.Abandoned(t.Op)
				}
				w.abandon(t, now)
			}
			if t.inOp {
				s.cutShort(t, gaveUp, now)
			}
		}
	}
	w.fastest = min(w.fastest, s.window.fastest, s.window.min)
	w.noteBacklog(s)
	s.finish(now, w.cpu())
}

func (w *worker) abandon(t *Task, now int64) {
	if t.state == inFlight {
		if w.limits.Expires {
			w.busyUntil[t.lane] = w.clock.Start.Add(time.Duration(t.sent + t.flight.timeout + expiryGrace))
		}
		w.watch.giveUp(t, w.origin+t.sent, w.origin+now)
	}
	w.release(t, t.copies)
}
