package engine

import (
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

	paced, atOnce bool
	timeout       int64
	end           int64 // of the plan
	closed        bool  // no more tasks start
	finished      bool
	duration, cpu int64

	pool      []Task
	spare     []*Task
	maxActive int
	started   int64
	retries   ring.Queue[*Task] // ready to try again, outside the schedule
	steps     ring.Queue[*Task] // ready for their next operation
	asleep    sleepers

	lanes  ring.Queue[int16] // free slots; taking turns keeps each one's transaction ids fresh
	flight ring.Flight
	held   int // slots staged or in flight
}

func newStream(sh share) *stream {
	l := sh.load
	s := &stream{
		share: sh, work: l.Workload, recorder: NewRecorder(l.Ops, sh.progress), source: newSource(sh),
		paced: l.QPS > 0, atOnce: l.AtOnce && l.QPS == 0, timeout: int64(l.Timeout), end: never,
		window: newWindow(sh.window, l.Adapt && !l.open(), int64(l.Timeout)),
		lanes:  ring.NewQueue[int16](sh.window),
	}
	if s.paced {
		s.schedule = l.Schedule(sh.worker, sh.of)
	}
	if l.Duration > 0 {
		s.end = int64(l.Duration)
	}
	if l.PortName != nil {
		s.back = &backRecord{time: series{into: results.NewRecording()}}
	}
	// A bounded pool also holds a load back while its tasks sleep after BUSY.
	tasks, size := int(min(sh.limit-sh.first, 1<<30)), 2*sh.window
	if l.AtOnce {
		size = tasks
	}
	if s.maxActive = size; l.KeepOne && tasks > 1 {
		s.maxActive = min(size, tasks-1)
	}
	s.pool, s.spare, s.asleep = make([]Task, size), make([]*Task, size), make(sleepers, 0, size)
	s.retries, s.steps = ring.NewQueue[*Task](size), ring.NewQueue[*Task](size)
	for i := range s.pool {
		s.pool[i].index = int32(i)
		s.spare[size-1-i] = &s.pool[i]
	}
	return s
}

func (s *stream) active() int { return len(s.pool) - len(s.spare) }

// canStart reports whether a new task is to be had, whatever the schedule says.
func (s *stream) canStart() bool { return !s.closed && s.source.ready() && s.active() < s.maxActive }

// advance wakes tasks and closes the stream as the time passes.
func (s *stream) advance(now int64) {
	s.recorder.Tick(now)
	for len(s.asleep) > 0 && s.asleep[0].wake <= now {
		if t := s.asleep.pop(); t.Attempt > 0 {
			s.retries.Push(t)
		} else {
			s.steps.Push(t)
		}
	}
	if s.closed {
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
	if s.paced && !s.closed {
		s.schedule.Forfeit(s.recorder, min(s.end, now), now, s.source.left(s.started))
	}
	s.closed = true
}

// next returns the task that should send now, if any.
func (s *stream) next(now int64) *Task {
	if s.retries.Len() > 0 {
		return s.retries.Pop()
	}
	if s.paced && s.schedule.Due() > now {
		return nil
	}
	var t *Task
	if s.atOnce || s.steps.Len() == 0 { // all of a storm's first operations were due before any second
		t = s.start()
	}
	if t == nil && s.steps.Len() > 0 {
		t = s.steps.Pop()
	}
	if t != nil && s.paced {
		t.planned = s.schedule.Due()
		s.schedule.Advance()
	}
	return t
}

// maxSkips bounds the search for a task, so that a workload that skips them all can still be stopped.
const maxSkips = 1 << 16

func (s *stream) start() *Task {
	for skips := 0; skips < maxSkips && s.canStart() && (!s.paced || s.schedule.Due() < s.end); skips++ {
		t := s.spare[len(s.spare)-1]
		*t = Task{index: t.index, planned: unplanned}
		t.ID, t.Round = s.source.take()
		s.started++
		if s.work.Start(t) {
			s.spare = s.spare[:len(s.spare)-1]
			if s.atOnce {
				t.planned = 0
			}
			return t
		}
		s.source.giveBack(t)
	}
	return nil
}

// nextDue returns when next could return a task, if no reply comes first.
func (s *stream) nextDue() int64 {
	switch {
	case s.retries.Len() > 0:
		return 0
	case s.steps.Len() == 0 && !s.canStart():
		return never
	case s.paced:
		return s.schedule.Due()
	}
	return 0
}

// sent records that an attempt left at now.
func (s *stream) sent(t *Task, now int64) {
	s.recorder.Sent(t.Op, t.Attempt > 0)
	if t.inOp {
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
	if int(t.Attempt) >= s.load.Retries {
		s.conclude(t, end, now)
		return
	}
	t.Attempt++
	t.retried = true
	var pause time.Duration
	if s.load.Backoff != nil {
		pause = s.load.Backoff(int(t.Attempt))
	} else if busy {
		pause = min(min(s.load.Timeout, busyPause)/4<<min(t.Attempt, 12), busyPause)
	}
	if pause == 0 {
		s.retries.Push(t)
		return
	}
	t.wake = now + int64(pause)
	s.asleep.push(t)
}

// conclude ends the task's operation, and moves it on.
func (s *stream) conclude(t *Task, end End, now int64) {
	s.recorder.Ended(t.Op, end, now-t.planned)
	t.failed = t.failed || end.Failed()
	t.inOp = false
	if !s.work.Next(t, end) {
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
		s.steps.Push(t)
	}
}

func (s *stream) retire(t *Task, now int64) {
	s.recorder.TaskDone()
	if s.back != nil && t.Round == 0 && !t.failed {
		s.back.add(t, now)
	}
	s.source.giveBack(t)
	s.spare = append(s.spare, t)
}

// overAt returns when the stream may finish. A paced one that has done its
// work waits out the last gap, or a short run would beat its own rate.
func (s *stream) overAt() int64 {
	switch {
	case s.active() > 0 || !s.closed && s.source.ready():
		return never
	case s.paced:
		return min(s.schedule.Due(), s.end)
	}
	return 0
}

// finish ends the stream. Operations still under way count as unfinished.
func (s *stream) finish(now, cpu int64) {
	for i := range s.pool {
		if t := &s.pool[i]; t.inOp {
			s.recorder.Ended(t.Op, Unfinished, now-t.planned)
		}
	}
	s.finished, s.duration, s.cpu = true, now, cpu
	if s.running.Add(-1) == 0 {
		s.progress.Finish()
	}
}

func (s *stream) result(r Responder) results.Load {
	load := s.recorder.Load(Share{DurationNS: s.duration, CPUNS: s.cpu, QPS: s.load.QPS / float64(s.of), StatusName: r.StatusName})
	load.Window = results.Window{Adaptive: s.window.adaptive, Min: s.window.low, Max: s.window.high, Final: s.window.size}
	if s.atOnce {
		load.Plan = &s.recorder.plan
	}
	if s.back != nil {
		load.Back = s.back.result(s.limit-s.first, s.load.PortName)
	}
	return load
}
