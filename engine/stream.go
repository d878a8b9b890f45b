package engine

import (
	"slices"
	"time"
)

// stream is a worker's share of a load while it runs. It decides which task sends next.
type stream struct {
	share
	// number tells it from the worker's other streams in a late reply. It counts from 1, and 0 is none.
	number   uint8
	finished bool

	// Tasks come from the driver if there is one, and else from rounds.
	driver *driving
	rounds rounds
	plan   plan
	pool   pool
	queued queuedTasks

	window  window
	lanes   lanes
	flights []flight // one for each policy
	loss    lossDetector

	figures
	backlog backlog
}

// plan says when a stream's operations are due, and when it ends.
type plan struct {
	// paced says that the load has a rate, and so a schedule.
	paced    bool
	schedule Schedule
	// end is when no more tasks start, giveUp when those under way fail,
	// and released when the loads that it lasts Until were over.
	end, giveUp, released int64
	closed                bool // the end has come
}

// queuedTasks holds the tasks that are under way, but have no request in flight.
type queuedTasks struct {
	retries    list // to try again at once, outside the schedule
	operations list // ready for their next operation
	copies     list // due to send their request again
	asleep     sleepers
}

func newStream(sh share, limits *Limits) *stream {
	l := sh.load
	s := &stream{
		share:   sh,
		plan:    plan{paced: l.QPS > 0, end: never, giveUp: timeOrNever(l.GiveUp), released: never},
		window:  newWindow(l, sh.maxWindow, limits.BatchWindow),
		loss:    lossDetector{enabled: l.DetectLoss && !limits.Capped, due: never},
		figures: newFigures(l, sh.progress),
	}
	s.flights = newFlights(s)
	if s.plan.paced {
		s.plan.schedule = l.Schedule(sh.worker, sh.shares)
	}
	if l.driven() {
		s.driver = newDriving(s)
		s.plan.closed = true
	} else {
		s.rounds = newRounds(&sh)
		s.plan.end = timeOrNever(l.Duration)
	}
	return s
}

// timeOrNever returns a limit on time, of which 0 is none.
func timeOrNever(d time.Duration) int64 {
	if d == 0 {
		return never
	}
	return min(int64(d), never)
}

// pacedByDriver reports whether operations are due as soon as their tasks are ready.
func (s *stream) pacedByDriver() bool { return s.driver != nil && !s.plan.paced }

// mostTasks returns how many tasks can ever be under way together.
func (s *stream) mostTasks() int {
	n := min(s.tasks(), maxTasksAtOnce)
	switch {
	case s.driver != nil:
		n *= s.load.fanout()
	case !s.load.Exclusive:
		n *= min(s.rounds.count, maxTasksAtOnce)
	}
	return int(min(max(n, 1), maxTasksAtOnce))
}

// firstLanes returns the window that memory is made ready for. A window that was
// asked for gets all that it can use, so that its phase allocates nothing.
func (s *stream) firstLanes() int {
	n := min(s.maxWindow, s.mostTasks())
	switch {
	case s.driver != nil, s.load.Window > 0 && !s.window.adaptive:
		return n
	case s.plan.paced:
		return min(n, 8*batchSize)
	}
	return min(n, batchSize)
}

// widen gives the stream n lanes in all, and the tasks to fill them. The
// bound on tasks also holds a load back while they sleep after BUSY.
func (s *stream) widen(n int, space *laneSpace) {
	s.lanes.grow(n, space)
	if s.loss.enabled {
		s.lanes.parked = slices.Grow(s.lanes.parked, n)
	}
	if s.driver != nil {
		s.growPool(s.mostTasks())
	} else {
		s.growPool(min(2*n, s.mostTasks()))
	}
}

func (s *stream) growPool(size int) {
	if size > s.pool.size {
		s.pool.grow(size)
		s.queued.asleep = slices.Grow(s.queued.asleep, size-len(s.queued.asleep))
	}
}

func (s *stream) windowFull() bool { return s.lanes.taken() >= s.window.size }

// needsLanes reports whether nothing but its memory keeps the stream from filling its window.
func (s *stream) needsLanes() bool {
	return s.lanes.free.Len() == 0 && !s.windowFull() && !s.finished && s.nextDue() != never
}

// advance wakes and launches tasks, and closes the plan, as the time passes.
func (s *stream) advance(now int64) {
	s.recorder.Tick(now)
	s.lanes.unpark(now)
	for s.queued.asleep.nextDue() <= now {
		t := s.queued.asleep.pop()
		switch {
		case t.Attempt > 0:
			s.queueRetry(t)
		case s.load.Wake != nil:
			t.Now = now
			s.load.Wake(&t.Task)
			s.queueOperation(t)
		default:
			s.queued.operations.push(t)
		}
	}
	if s.driver != nil {
		s.driver.drive(now)
	}
	p := &s.plan
	if p.closed {
		return
	}
	if p.released == never && s.load.Released() {
		p.released = now
	}
	if p.released != never && !s.mayHaveLost(p.released) {
		p.end = min(p.end, now)
	}
	if !p.paced {
		p.closed = now >= p.end
	} else if p.schedule.Due() >= p.end || now >= p.end+int64(Grace) {
		s.close(now)
	}
}

// close starts no more tasks, and counts those that were due as unsent.
func (s *stream) close(now int64) {
	p := &s.plan
	if p.paced && !p.closed {
		p.schedule.Forfeit(s.recorder, min(p.end, now), now, s.rounds.left())
	}
	p.closed = true
}

// next returns the task that should send now, if any.
func (s *stream) next(now int64) *task {
	if s.queued.retries.len > 0 {
		return s.queued.retries.pop()
	}
	p := &s.plan
	if p.paced && p.schedule.Due() > now {
		return nil
	}
	t := s.queued.operations.pop()
	if t == nil {
		t = s.start(now)
	}
	if t == nil || !p.paced {
		return t
	}
	if s.driver != nil { // time in which the driver had nothing to send is no backlog
		p.schedule.postpone(t.due)
	}
	t.planned = p.schedule.Due()
	p.schedule.Advance()
	return t
}

// canStart reports whether the rounds have a new task, whatever the schedule says.
func (s *stream) canStart() bool {
	if s.load.KeepOne && s.pool.active > 0 && int64(s.pool.active+1) == s.tasks() {
		return false
	}
	return !s.plan.closed && s.pool.spare != nil && s.rounds.ready()
}

// maxSkips bounds the search for a task, so that a workload that skips them all can still be stopped.
const maxSkips = 1 << 16

// start returns the next task of the rounds that the workload does not skip, or nil.
func (s *stream) start(now int64) *task {
	if s.plan.paced && s.plan.schedule.Due() >= s.plan.end {
		return nil
	}
	for skips := 0; skips < maxSkips && s.canStart(); skips++ {
		t := s.pool.get()
		t.Task = Task{Now: now}
		t.ID, t.Round = s.rounds.take()
		t.planned = unplanned
		if s.load.Workload.Start(&t.Task) {
			return t
		}
		s.rounds.giveBack(&t.Task)
		s.pool.put(t)
	}
	return nil
}

// nextDue returns when next could return a task, if no reply comes first.
func (s *stream) nextDue() int64 {
	switch {
	case s.queued.retries.len > 0:
		return 0
	case s.queued.operations.len == 0 && !s.canStart():
		return never
	case s.plan.paced:
		return s.plan.schedule.Due()
	}
	return 0
}

func (s *stream) hasWork() bool {
	if s.driver != nil {
		return !s.driver.over
	}
	return s.pool.active > 0 || !s.plan.closed && s.rounds.ready()
}

// overAt returns when the stream may finish. A paced one that has done its
// work waits out the last gap, or a short run would beat its own rate.
func (s *stream) overAt() int64 {
	switch {
	case s.hasWork():
		return s.plan.giveUp
	case s.plan.paced:
		return min(s.plan.schedule.Due(), s.plan.end)
	}
	return 0
}
