package hbl

import (
	"cmp"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/engine"
	"ibstress/hbl/internal/driver"
	"ibstress/results"
)

const (
	// endless is a number of rounds, or a time, that is never reached.
	endless = math.MaxInt64 >> 2
	// The pause after EBUSY doubles from firstPause to longestPause, which is
	// also the longest that a worker sleeps without looking for a stop.
	firstPause, longestPause = int64(10 * time.Microsecond), int64(10 * time.Millisecond)
	// spin is how long before a planned call the worker stays awake. Waking up
	// takes as long as many a call, and would be counted as the device's latency.
	spin = int64(150 * time.Microsecond)
)

// worker runs its lanes in turn, one call at a time. A cycle allocates nothing.
type worker struct {
	*run
	lanes    []*lane
	calls    driver.Calls
	recorder *engine.Recorder
	answers  answers
	wrong    [stepCount]int64
	fills    []filling

	clock    engine.Clock
	now, end int64
	// took is how long the latest call lasted, and errno is what it returned.
	took     int64
	errno    driver.Errno
	paced    bool
	schedule engine.Schedule
	over     bool
	share    engine.Share
}

// answers is where queries put their values.
type answers struct {
	cq     driver.CQInfo
	qp     driver.QPInfo
	state  driver.QPState
	port   driver.PortAttr
	limits driver.PortLimits
	device driver.DeviceAttr
	caps   driver.DeviceCaps
}

func newWorker(r *run, lanes []*lane, progress *engine.Progress) *worker {
	return &worker{run: r, lanes: lanes, recorder: engine.NewRecorder(r.names, progress), end: endless}
}

// begin starts the clock and the schedule of worker index among count.
func (w *worker) begin(clock engine.Clock, index, count int) {
	w.clock, w.now = clock, clock.Now()
	if w.Duration > 0 {
		w.end = int64(w.Duration)
	}
	w.paced = w.QPS > 0
	if w.paced {
		w.schedule = w.Schedule(index, count)
		w.share.QPS = w.QPS / float64(count)
	}
}

func (w *worker) work() {
	cpu := engine.ThreadCPU()
	for more := true; more; {
		more = w.round()
	}
	w.share.DurationNS, w.share.CPUNS = w.clock.Now(), engine.ThreadCPU()-cpu
	w.recorder.Done()
}

// round runs one cycle on each lane that has one left, and reports whether to go on.
func (w *worker) round() (more bool) {
	for _, l := range w.lanes {
		if l.rounds == 0 || l.failure != nil {
			continue
		}
		// An open-loop load ends by its schedule, in await; any other between cycles.
		if w.over || w.stop.Load() || !w.paced && w.expired() {
			return false
		}
		if w.cycle(l) {
			w.recorder.TaskDone()
			l.cycled = true
		}
		l.rounds--
		more = true
	}
	return more
}

func (w *worker) expired() bool {
	if w.now < w.end && w.Released() {
		w.end = w.now
	}
	return w.now >= w.end
}

func (w *worker) cycle(l *lane) bool {
	switch {
	case l.op == Query:
		return w.build(l)
	case w.Fill > 0:
		return w.fill(l)
	case l.op == Context: // the next port cannot open one until this is closed
		defer w.release(l)
	}
	return w.build(l) && w.call(l, opTable[l.op].last)
}

func (w *worker) build(l *lane) bool {
	for _, s := range l.build {
		if !w.call(l, s) {
			return false
		}
	}
	return true
}

// await waits until the next call of an open-loop load is due, and reports whether to make it.
func (w *worker) await() bool {
	for !w.over {
		due := w.schedule.Due()
		switch {
		case w.stop.Load(), w.expired() && (due >= w.end || w.now >= w.end+int64(engine.Grace)):
			w.schedule.Forfeit(w.recorder, min(w.end, w.now), w.now, w.callsLeft())
			w.over = true
		case due <= w.now:
			return true
		case due-w.now <= spin:
			w.now = w.clock.Now()
		default:
			w.sleep(min(due-spin, w.end) - w.now)
		}
	}
	return false
}

// callsLeft returns the number of calls that the rounds still ask for.
func (w *worker) callsLeft() (n int64) {
	for _, l := range w.lanes {
		if l.failure == nil {
			n = min(n+l.planned, endless)
		}
	}
	return n
}

func (w *worker) sleep(ns int64) {
	engine.Sleep(time.Duration(min(ns, longestPause)))
	w.now = w.clock.Now()
	w.recorder.Tick(w.now)
}

// call runs one step, waiting out EBUSY, and reports whether it succeeded.
func (w *worker) call(l *lane, s step) bool {
	if w.paced && !w.await() {
		return false
	}
	op := w.index[s]
	first := w.attempt(l, s, false)
	planned := first
	if w.paced {
		planned = w.schedule.Due()
		w.schedule.Advance()
		l.planned--
		w.recorder.Behind(first - planned)
	}
	end := engine.Succeeded
	if w.errno != 0 {
		end = w.refused(l, s, first)
	}
	if w.check != nil && end != engine.Unfinished {
		end = w.check.judge(w, l, s, end)
	}
	w.recorder.Ended(op, end, w.now-planned)
	return end == engine.Succeeded
}

// attempt times one call, and returns when it began. Nothing else lies between the two readings of the clock.
func (w *worker) attempt(l *lane, s step, retry bool) int64 {
	if s == contextOpen || s == contextClose {
		openLock.Lock()
		defer openLock.Unlock()
	}
	start := w.clock.Now()
	w.errno = w.invoke(l, s)
	w.now = w.clock.Now()
	w.took = w.now - start
	w.account(l, s)
	w.recorder.Tick(w.now)
	w.recorder.Sent(w.index[s], retry)
	w.recorder.Answered(w.index[s], uint16(w.errno), w.took)
	return start
}

// refused deals with a step whose first attempt, at first, did not succeed.
func (w *worker) refused(l *lane, s step, first int64) engine.End {
	last := s // the step of the latest call
	// A destroy is never repeated: the library has let go of the object either
	// way. Nor is a port's set-up: a second would get EPERM, and hide the cause.
	if !l.destroys(s) && s != portSetup {
		if w.Fill > 0 && w.full(l, s) {
			return engine.Expected
		}
		resets := !w.session.options.Generic && (s == qpRTR || s == qpRTS)
		for pause := firstPause; w.errno == unix.EBUSY; pause = min(2*pause, longestPause) {
			w.recorder.Busy(w.index[last])
			if resets && last != qpInit {
				w.resets.Add(1)
			}
			if w.stop.Load() {
				return engine.Unfinished
			}
			if w.now-first > int64(w.session.options.Patience) {
				break
			}
			w.sleep(pause)
			if resets { // the QP is in RESET, and gets another number
				last = qpInit
			}
			w.attempt(l, last, true)
			for w.errno == 0 && last < s {
				last++
				w.attempt(l, last, true)
			}
		}
	}
	if w.errno == 0 {
		return engine.Succeeded
	}
	l.fail(last, w.errno)
	return engine.Refused
}

// release destroys a lane's objects outside the record.
func (w *worker) release(l *lane) {
	if l.op == Context {
		openLock.Lock()
		defer openLock.Unlock()
	}
	for s := opTable[l.op].last; l.held.Len() > 0; {
		w.errno = w.invoke(l, s)
		w.account(l, s)
		if w.errno != 0 {
			l.fail(s, w.errno)
		}
	}
}

func (l *lane) destroys(s step) bool { return l.op != Query && s == opTable[l.op].last }

// fail ends the lane. Its first failure is the one to report.
func (l *lane) fail(s step, errno driver.Errno) {
	l.failure = cmp.Or[error](l.failure, &CallError{
		Step: stepNames[s], Where: l.port.String(), Errno: errno, Live: l.port.alive(l.op), noun: opTable[l.op].noun,
	})
}

func (w *worker) result() results.Load {
	w.share.StatusName = func(code uint16) string { return errnoName(driver.Errno(code)) }
	load := w.recorder.Load(w.share)
	for s, n := range w.wrong {
		load.Ops[w.index[s]].Wrong += n
	}
	return load
}

// measureOverhead returns the median that attempt would record of a call that does nothing.
func measureOverhead(calls driver.Calls) int64 {
	clock := engine.Clock{Start: time.Now()}
	took := make([]int64, 2001)
	for i := range took {
		start := clock.Now()
		calls.Nothing()
		took[i] = clock.Now() - start
	}
	return results.Median(took)
}
