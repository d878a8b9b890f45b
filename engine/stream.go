package engine

import (
	"slices"
	"time"

	"ibstress/results"
	"ibstress/ring"
)

// stream is a worker's share of a load while it runs. It decides which task
// sends next, and moves tasks on when their attempts end.
type stream struct {
	share
	work     Workload
	recorder *Recorder
	window   window
	source   source
	schedule Schedule
	back     *backRecord
	ports    *ports // if the load has Parts or a Starter
	number   uint8  // among the worker's streams, from 1

	paced, atOnce bool
	end           int64 // of the plan
	giveUp        int64
	closed        bool // no more tasks start
	finished      bool
	duration, cpu int64

	hindrances hindrances
	silence    silence
	// These are for the backlog that it leaves, or watches.
	backlog             [Queues]uint64
	settled, sparing    bool
	lastLate, lateAfter int64

	pools     [][]Task
	poolSize  int
	spare     stack
	maxActive int
	started   int64
	retries   list // ready to try again, outside the schedule
	steps     list // ready for their next operation
	copies    list // due to send their request again
	asleep    sleepers

	lanes   ring.Queue[int32] // the free ones
	held    int               // lanes in use
	flights []flight          // one for each policy
}

func newStream(sh share) *stream {
	l := sh.load
	s := &stream{
		share: sh, work: l.Workload, recorder: NewRecorder(l.Ops, sh.progress), source: newSource(sh),
		paced: l.QPS > 0, atOnce: l.AtOnce && l.QPS == 0, end: never, giveUp: never,
		window:  newWindow(sh.window, l.Adapt && !l.open(), int64(l.Timeout)),
		flights: make([]flight, max(len(l.Policies), 1)),
	}
	s.window.batchLimit = sh.batchWindow
	for i := range s.flights {
		f := &s.flights[i]
		if f.pauseOnBusy = len(l.Policies) == 0 || l.Policies[i].Timeout == 0; f.pauseOnBusy {
			f.Policy = Policy{Timeout: l.Timeout, Retries: l.Retries, Backoff: l.Backoff}
		} else {
			f.Policy = l.Policies[i]
		}
		f.stream, f.timeout = s, min(int64(f.Timeout), never/2)
	}
	if s.paced {
		s.schedule = l.Schedule(sh.worker, sh.of)
	}
	if l.Duration > 0 {
		s.end = min(int64(l.Duration), never)
	}
	if l.Rounds == 0 {
		s.window.beginSingly(int64(l.Duration))
	}
	if l.GiveUp > 0 {
		s.giveUp = int64(l.GiveUp)
	}
	if s.silence.since = never; !l.open() {
		s.silence.stalls = results.NewRecording()
	}
	if l.PortName != nil {
		s.back = &backRecord{time: series{into: results.NewRecording()}}
	}
	if l.hasPorts() {
		s.ports = newPorts(sh)
	}
	return s
}

// mostTasks returns how many tasks can ever be under way together.
func (s *stream) mostTasks() int {
	n := min(s.limit-s.first, maxAtOnce)
	switch {
	case s.load.AtOnce || s.load.Exclusive:
		n *= int64(max(len(s.load.Parts), 1))
	case s.load.Rounds > 0:
		n *= min(s.load.Rounds, maxAtOnce)
	default:
		n = maxAtOnce
	}
	return int(min(max(n, 1), maxAtOnce))
}

// firstLanes returns the window that memory is made ready for. A window that was
// asked for gets all that it can use, so that its phase allocates nothing.
func (s *stream) firstLanes() int {
	n := min(s.share.window, s.mostTasks())
	switch {
	case s.load.AtOnce || s.load.Window > 0 && !s.window.adaptive:
		return n
	case s.paced:
		return min(n, 8*batchSize)
	}
	return min(n, batchSize)
}

// width returns the window that the stream has the memory for.
func (s *stream) width() int { return s.held + s.lanes.Len() }

// cramped reports whether nothing but its memory keeps the stream from filling its window.
func (s *stream) cramped() bool {
	return s.lanes.Len() == 0 && s.held < s.window.size && !s.finished && s.nextDue() != never
}

// mayAdd reports whether the window has room for another request.
func (s *stream) mayAdd() bool { return s.held < s.window.size && s.lanes.Len() > 0 }

// growPool makes the tasks for a window. A bounded pool also holds a load back while its tasks sleep after BUSY.
func (s *stream) growPool(window int) {
	size := min(2*window, s.mostTasks())
	if s.load.AtOnce {
		size = s.mostTasks()
	}
	pool := make([]Task, size-s.poolSize)
	for i := range slices.Backward(pool) {
		s.spare.push(&pool[i])
	}
	s.pools, s.poolSize, s.maxActive = append(s.pools, pool), size, size
	s.asleep = slices.Grow(s.asleep, size-len(s.asleep))
	if tasks := s.limit - s.first; s.load.KeepOne && tasks > 1 {
		s.maxActive = int(min(int64(size), tasks-1))
	}
}

func (s *stream) flightOf(t *Task) *flight {
	if len(s.flights) == 1 {
		return &s.flights[0]
	}
	return &s.flights[t.Op]
}

func (s *stream) active() int { return s.poolSize - s.spare.len }

// canStart reports whether a new task is to be had, whatever the schedule says.
func (s *stream) canStart() bool {
	if s.ports != nil {
		return s.ports.ready()
	}
	return !s.closed && s.source.ready() && s.active() < s.maxActive
}

// again lets a task retry. The ports of a storm take turns, or those that retry for ever would starve the others.
func (s *stream) again(t *Task) {
	if s.ports != nil && !s.paced {
		s.steps.push(t)
	} else {
		s.retries.push(t)
	}
}

// advance wakes tasks and closes the stream as the time passes.
func (s *stream) advance(now int64) {
	s.recorder.Tick(now)
	for len(s.asleep) > 0 && s.asleep[0].wake <= now {
		if t := s.asleep.pop(); t.Attempt > 0 {
			s.again(t)
		} else {
			s.steps.push(t)
		}
	}
	if s.closed || s.ports != nil {
		return
	}
	if s.end > now && s.load.Released() {
		s.end = now
	}
	if !s.paced {
		s.closed = now >= s.end
	} else if s.schedule.Due() >= s.end || now >= s.end+int64(Grace) {
		s.close(now)
	}
}

// close starts no more tasks, and counts those that were due as unsent.
func (s *stream) close(now int64) {
	if s.paced && !s.closed && s.ports == nil {
		s.schedule.Forfeit(s.recorder, min(s.end, now), now, s.source.left(s.started))
	}
	s.closed = true
}

// next returns the task that should send now, if any.
func (s *stream) next(now int64) *Task {
	if s.retries.len > 0 {
		return s.retries.pop()
	}
	if s.paced && s.schedule.Due() > now {
		return nil
	}
	var t *Task
	switch {
	case s.ports != nil:
		t = s.nextPort(now)
	case s.atOnce || s.steps.len == 0: // all of a storm's first operations were due before any second
		t = s.start(now)
	}
	if t == nil {
		t = s.steps.pop()
	}
	if t != nil && s.paced {
		if s.ports != nil { // the plan waits for ports that have nothing to ask yet
			s.schedule.postpone(t.wake)
		}
		t.planned = s.schedule.Due()
		s.schedule.Advance()
	}
	return t
}

// maxSkips bounds the search for a task, so that a workload that skips them all can still be stopped.
const maxSkips = 1 << 16

func (s *stream) start(now int64) *Task {
	for skips := 0; skips < maxSkips && s.canStart() && (!s.paced || s.schedule.Due() < s.end); skips++ {
		t := s.spare.pop()
		*t = Task{}
		t.Now, t.planned = now, unplanned
		t.ID, t.Round = s.source.take()
		s.started++
		if s.work.Start(t) {
			if s.atOnce {
				t.planned = 0
			}
			return t
		}
		s.source.giveBack(t)
		s.spare.push(t)
	}
	return nil
}

// nextDue returns when next could return a task, if no reply comes first.
func (s *stream) nextDue() int64 {
	switch {
	case s.retries.len > 0:
		return 0
	case s.steps.len == 0 && !s.canStart():
		return never
	case s.paced:
		return s.schedule.Due()
	}
	return 0
}

// sent records that a request left at now.
func (s *stream) sent(t *Task, now int64) {
	s.recorder.Sent(t.Op, t.inOp)
	if t.copies > 0 {
		s.recorder.TimedOut(t.Op) // the copy before
		s.recorder.Behind(now - t.wake)
		return
	}
	if t.began = now; t.inOp {
		return
	}
	t.inOp = true
	if t.planned == unplanned {
		t.planned = now
	} else {
		s.recorder.Behind(now - t.planned)
	}
}

// busyPause is the longest pause after a BUSY reply.
const busyPause = time.Second

// retry ends an attempt that failed, and the operation if it was the last.
func (s *stream) retry(t *Task, end End, busy bool, now int64) {
	f := t.flight
	if t.lastEnd = end; int(t.Attempt) >= f.Retries && f.Retries < Forever || s.sparing && end == TimedOut {
		s.conclude(t, end, now)
		return
	}
	t.Attempt, t.retried = min(t.Attempt, Forever-1)+1, true
	var pause time.Duration
	if f.Backoff != nil {
		pause = f.Backoff(int(t.Attempt))
	} else if busy && f.pauseOnBusy {
		pause = min(min(f.Timeout, busyPause)/4<<min(t.Attempt, 12), busyPause)
	}
	if pause == 0 {
		s.again(t)
		return
	}
	t.wake = now + int64(pause)
	s.asleep.push(t)
}

// record counts the end of the task's operation.
func (s *stream) record(t *Task, end End, now int64) {
	if t.background && end.Failed() {
		end = Expected
	}
	s.recorder.Ended(t.Op, end, now-t.planned)
	t.failed, t.inOp, t.Now = t.failed || end.Failed(), false, now
}

// conclude ends the task's operation, and moves it on.
func (s *stream) conclude(t *Task, end End, now int64) {
	if s.record(t, end, now); !s.work.Next(t, end) {
		s.retire(t, now)
		return
	}
	t.Attempt, t.Unsure, t.planned = 0, false, unplanned
	t.wake = now + int64(t.Sleep)
	if s.atOnce {
		t.planned = t.wake
	}
	if t.Sleep > 0 {
		t.Sleep = 0
		s.asleep.push(t)
	} else {
		s.steps.push(t)
	}
}

// cutShort ends an operation with its stream. If that has given up, it fails as its last attempt did.
func (s *stream) cutShort(t *Task, gaveUp bool, now int64) {
	if !gaveUp {
		s.record(t, Unfinished, now)
		return
	}
	end := TimedOut
	if t.Attempt > 0 {
		end = t.lastEnd
	}
	s.record(t, end, now)
	s.work.Next(t, end)
}

func (s *stream) retire(t *Task, now int64) {
	if s.ports != nil {
		s.retirePart(t, now)
	} else {
		s.recorder.TaskDone()
		if s.back != nil && t.Round == 0 && !t.failed {
			s.back.add(t.ID, t.retried, now)
		}
		s.source.giveBack(t)
	}
	s.spare.push(t)
}

// overAt returns when the stream may finish. A paced one that has done its
// work waits out the last gap, or a short run would beat its own rate.
func (s *stream) overAt() int64 {
	switch {
	case s.ports != nil && s.ports.unfinished > 0, s.ports == nil && (s.active() > 0 || !s.closed && s.source.ready()):
		return min(s.giveUp, never)
	case s.paced:
		return min(s.schedule.Due(), s.end)
	}
	return 0
}

func (s *stream) finish(now, cpu int64) {
	s.finished, s.duration, s.cpu = true, now, cpu
	s.hindrances.note(s, unhindered, now)
	s.endSilence(now)
	s.recorder.Done()
}

func (s *stream) result(r Responder, fastest int64) results.Load {
	load := s.recorder.Load(Share{DurationNS: s.duration, CPUNS: s.cpu, QPS: s.load.QPS / float64(s.of), StatusName: r.StatusName})
	load.Window = results.Window{Adaptive: s.window.adaptive, Min: s.window.low, Max: s.window.high, Final: s.window.size}
	load.Held, load.LongestSilenceNS, load.LateAfterNS = s.hindrances.result(fastest), s.silence.longest, s.lateAfter
	if s.silence.stalls != nil {
		load.Stalls = s.silence.stalls.Histogram()
	}
	if s.atOnce {
		load.Plan = &s.recorder.plan
	}
	if s.back != nil {
		load.Back = s.back.result(s.limit-s.first, s.load.PortName)
	}
	return load
}
