package engine

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"ibstress/results"
)

// worker is what one thread keeps from phase to phase.
type worker struct {
	wire      wire
	watch     watch
	responder Responder
	// fastest is its shortest round trip so far.
	fastest int64
}

func newWorker(t Transport, c *Config) *worker {
	w := &worker{wire: newWire(t), responder: c.Responder, fastest: never}
	w.watch = newWatch(c, w.wire.limits.Backlog)
	return w
}

// loop is a worker's run of one phase.
type loop struct {
	*worker
	clock    Clock
	cpuStart int64
	streams  []*stream
	flights  []*flight // of the streams and the probes
	// lastStaged indexes the stream that had the last part of a batch.
	lastStaged int
	// firstSerial is the first serial number that belongs to this phase.
	firstSerial uint64

	// hurry says that the phase ends without waiting for the responder's queues.
	hurry bool
	// holding says that a queue is stalled, and is still expected to recover.
	holding bool
	guard   guard
	look    look

	probes results.Requests
	strays results.Strays
}

// newLoop allocates what a phase needs at its start.
func newLoop(w *worker, p *Phase, shares []share, lastReply *atomic.Int64) (*loop, error) {
	l := &loop{
		worker:      w,
		lastStaged:  len(shares),
		firstSerial: w.wire.slots.Latest() + 1,
		hurry:       p.Hurry,
		guard:       guard{enabled: p.Guarded},
		look:        look{lastReply: lastReply},
	}
	w.wire.lanes.used = 0
	for i, sh := range shares {
		s := newStream(sh, &w.wire.limits)
		if i < math.MaxUint8 {
			s.number = uint8(i + 1)
		}
		s.widen(s.firstLanes(), &w.wire.lanes)
		l.streams = append(l.streams, s)
		for j := range s.flights {
			l.flights = append(l.flights, &s.flights[j])
		}
	}
	w.watch.setProbeTimeouts(l.flights)
	for i := range w.watch.queues {
		probe := &w.watch.queues[i].probe
		probe.task = task{request: request{lane: w.wire.lanes.take(), flight: &probe.flight}}
		l.flights = append(l.flights, &probe.flight)
	}
	return l, w.wire.reserve()
}

func (l *loop) run(clock Clock, stop *atomic.Bool) (err error) {
	l.clock = clock
	l.cpuStart = ThreadCPU()
	l.watch.begin(clock)
	for done := false; !done && err == nil && !stop.Load(); {
		done, err = l.turn()
	}
	l.halt(err == nil || l.guard.tripped())
	return err
}

// turn is one pass of the hot loop: send what is due, wait, take the replies, time out the rest.
func (l *loop) turn() (done bool, err error) {
	if err := l.growLanes(); err != nil {
		return false, err
	}
	now := l.clock.Now()
	stalled, silent := l.watch.state(now)
	if silent && !l.watch.persist {
		return false, fmt.Errorf("%w for %v", ErrSilent, time.Duration(l.watch.patience))
	}
	if l.guard.tripped() {
		return false, fmt.Errorf("%w, a quarter or more of them for %v", ErrOverload, overloadPeriods*overloadPeriod)
	}
	l.holding = stalled && !silent
	running := l.advance(now, silent)
	awaitQueues := l.holding && !l.hurry
	l.endLoads(awaitQueues)
	if !running && !awaitQueues {
		return true, nil
	}
	if stalled {
		l.stageProbes()
	}
	l.stage(now)
	if err := l.send(); err != nil {
		return false, err
	}
	l.noteWaits(now)
	if err := l.rest(now); err != nil {
		return false, err
	}
	return false, l.receive()
}

// growLanes doubles the memory of each stream whose window has outgrown it. It is the only allocation in a phase.
func (l *loop) growLanes() error {
	for _, s := range l.streams {
		if !s.needsLanes() {
			continue
		}
		s.widen(min(2*s.lanes.count(), s.maxWindow), &l.wire.lanes)
		if err := l.wire.reserve(); err != nil {
			return err
		}
	}
	return nil
}

// advance brings the streams up to now, finishes those that are over, and reports whether any still runs.
func (l *loop) advance(now int64, silent bool) (running bool) {
	for _, s := range l.streams {
		gaveUp := now >= s.plan.giveUp
		l.hurry = l.hurry || gaveUp
		if s.finished {
			continue
		}
		s.advance(now)
		if s.overAt() <= now {
			l.finish(s, now, gaveUp && s.hasWork())
			continue
		}
		running = true
		if silent && s.window.adaptive { // a small window would only make the timeouts take longer
			s.window.resize(max(s.window.size, ampleWindow))
		}
	}
	return running
}

// stopGrace is how long a stopped phase waits for the replies in flight.
const stopGrace = int64(500 * time.Millisecond)

// halt ends the phase, early or not, so that every request sent has its count.
func (l *loop) halt(awaitReplies bool) {
	for i := l.wire.out.Len - 1; i >= 0; i-- {
		if t := l.wire.staged[i]; t.copies == 0 {
			l.wire.releaseUnanswered(t)
		}
	}
	now := l.clock.Now()
	for _, s := range l.streams {
		if !s.finished {
			s.recorder.Tick(now)
			s.close(now)
		}
	}
	for limit := now + stopGrace; awaitReplies && l.loadsInFlight() && now < limit; now = l.clock.Now() {
		awaitReplies = l.wire.transport.Wait(time.Duration(longestWait)) == nil && l.receive() == nil
	}
	for _, s := range l.streams {
		if !s.finished {
			l.finish(s, now, false)
		}
	}
	l.endLoads(false)
	for i := range l.watch.queues {
		if t := &l.watch.queues[i].probe.task; t.state != idle {
			l.probes.Abandoned++
			l.abandon(t, now)
		}
	}
	clear(l.wire.staged[:]) // or they would keep the phase's memory
}

func (l *loop) loadsInFlight() bool {
	for _, f := range l.flights {
		if f.len > 0 && f.stream != nil {
			return true
		}
	}
	return false
}

// finish ends a stream, and with it the requests and operations that it still has.
func (l *loop) finish(s *stream, now int64, gaveUp bool) {
	if s.pool.active > 0 {
		for _, block := range s.pool.blocks {
			for i := range block {
				l.cutShort(s, &block[i], now, gaveUp)
			}
		}
	}
	for _, p := range s.lanes.parked {
		l.wire.lanes.busyUntil[p.lane] = l.clock.Start.Add(time.Duration(p.until))
	}
	l.fastest = min(l.fastest, s.window.fastestSoFar())
	s.backlog.note(&l.watch)
	s.finished = true
	s.endFigures(now, l.cpuTime())
}

func (l *loop) cutShort(s *stream, t *task, now int64, gaveUp bool) {
	if t.state != idle {
		if t.copies > 0 {
			s.recorder.Abandoned(t.Op)
		}
		l.abandon(t, now)
	}
	switch {
	case !t.begun:
	case gaveUp:
		s.giveUp(t, now)
	default:
		s.record(t, Unfinished, now)
	}
}

// abandon stops waiting for a request before its timeout.
func (l *loop) abandon(t *task, now int64) {
	if t.state == inFlight {
		if l.wire.limits.Expires {
			l.wire.lanes.busyUntil[t.lane] = l.clock.Start.Add(time.Duration(t.timeoutAt() + expiryGrace))
		}
		l.watch.unanswered(t, now)
	}
	l.wire.releaseUnanswered(t)
}

// cpuTime returns what the worker has used in the phase.
func (l *loop) cpuTime() int64 {
	if l.wire.limits.VirtualTime {
		return 0
	}
	return ThreadCPU() - l.cpuStart
}
