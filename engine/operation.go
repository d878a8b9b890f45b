package engine

import "time"

// operation is the state of what a task is doing: one or more attempts, until one succeeds or none is left.
type operation struct {
	// planned is when its latency starts.
	planned int64
	// due is when its next attempt or copy may leave.
	due int64
	// begun says that its first request has left.
	begun bool
	// held says that its Retrier has not admitted it, and withdrawn that its Driver no longer wants it.
	held, withdrawn bool
	// lastFailure is how its latest attempt ended, if there was one before this.
	lastFailure End
}

// unplanned is the planned time of a closed loop's operation, whose latency starts when it leaves.
const unplanned = -1

// flight lists the requests in flight under one policy. They share a timeout, and so time out in their order.
type flight struct {
	list
	Policy
	stream *stream // nil for a probe
}

func newFlights(s *stream) []flight {
	policies := s.load.Policies
	if policies == nil {
		policies = []Policy{{Timeout: s.load.Timeout, Retries: s.load.Retries}}
	}
	flights := make([]flight, len(policies))
	for i, policy := range policies {
		policy.Timeout = min(policy.Timeout, never/2)
		flights[i] = flight{Policy: policy, stream: s}
	}
	return flights
}

func (s *stream) flightOf(t *task) *flight {
	if len(s.flights) == 1 {
		return &s.flights[0]
	}
	return &s.flights[t.Op]
}

// queueOperation queues a task whose workload has set up an operation.
func (s *stream) queueOperation(t *task) {
	t.due = t.Now + int64(t.Sleep)
	t.planned = unplanned
	if s.pacedByDriver() {
		t.planned = t.due
	}
	if t.Sleep > 0 {
		t.Sleep = 0
		s.queued.asleep.push(t)
	} else {
		s.queued.operations.push(t)
	}
}

// queueRetry lets a task try again. A driver's tasks take turns, or
// those that retry for ever would keep the others out of a full window.
func (s *stream) queueRetry(t *task) {
	if s.pacedByDriver() {
		s.queued.operations.push(t)
	} else {
		s.queued.retries.push(t)
	}
}

// sent records that a request left at now.
func (s *stream) sent(t *task, now int64) {
	s.recorder.Sent(t.Op, t.begun)
	switch {
	case t.copies > 0:
		s.recorder.TimedOut(t.Op) // the copy before
		s.recorder.Behind(now - t.due)
	case t.begun:
	case t.planned == unplanned:
		t.planned = now
	default:
		s.recorder.Behind(now - t.planned)
	}
	t.begun = true
}

// answered ends an attempt that has had a reply.
func (s *stream) answered(t *task, verdict Verdict, now int64) {
	latency := now - t.firstSent
	s.window.answered(latency)
	s.loss.answered(t, now)
	s.recorder.Answered(t.Op, t.Status, latency)
	op := &s.recorder.ops[t.Op]
	switch {
	case verdict == VerdictSucceeded:
		op.Records += int64(t.Records)
		op.Bytes += int64(t.Bytes)
		s.conclude(t, Succeeded, now)
	case verdict == VerdictExpected:
		s.conclude(t, Expected, now)
	case verdict == VerdictFinal:
		s.conclude(t, Refused, now)
	case verdict == VerdictWrong:
		op.Wrong++
		s.retry(t, Wrong, now)
	case isBusy(t.Status):
		s.recorder.Busy(t.Op)
		s.retry(t, Refused, now)
	default:
		s.retry(t, Refused, now)
	}
}

// timedOut ends an attempt of which no copy has had a reply.
func (s *stream) timedOut(t *task, now int64) {
	s.window.timedOut()
	s.recorder.TimedOut(t.Op)
	if s.backlog.skipRetries {
		s.conclude(t, TimedOut, now)
	} else {
		s.retry(t, TimedOut, now)
	}
}

// retry follows a failed attempt with another, or ends the operation if none is left.
func (s *stream) retry(t *task, failure End, now int64) {
	if retries := t.flight.Retries; retries < Forever && int(t.Attempt) >= retries {
		s.conclude(t, failure, now)
		return
	}
	t.lastFailure = failure
	t.Now = now
	if t.Attempt < Forever {
		t.Attempt++
	}
	pause := s.backoff(t)
	if pause == 0 {
		s.queueRetry(t)
		return
	}
	t.due = now + int64(pause)
	s.queued.asleep.push(t)
}

// maxBusyPause is the longest pause after a BUSY reply.
const maxBusyPause = time.Second

// backoff returns the pause before a task's retry. Without a policy
// there is one only after BUSY, which doubles from half the timeout.
func (s *stream) backoff(t *task) time.Duration {
	switch {
	case s.driver != nil && s.driver.retrier != nil:
		return s.driver.retrier.Retry(&t.Task, t.lastFailure)
	case t.flight.Backoff != nil:
		return t.flight.Backoff(int(t.Attempt))
	case s.load.Policies == nil && t.lastFailure == Refused && isBusy(t.Status):
		quarter := min(t.flight.Timeout, maxBusyPause) / 4
		return min(quarter<<min(t.Attempt, 12), maxBusyPause)
	}
	return 0
}

// record counts the end of a task's operation.
func (s *stream) record(t *task, end End, now int64) {
	if end.Failed() && t.flight.Optional {
		end = Expected
	}
	s.recorder.Ended(t.Op, end, now-t.planned)
	t.begun = false
	t.Now = now
}

// conclude ends a task's operation, and moves the task on to its next or retires it.
func (s *stream) conclude(t *task, end End, now int64) {
	s.record(t, end, now)
	if s.load.Workload.Next(&t.Task, end) {
		t.Attempt = 0
		t.Unsure = false
		s.queueOperation(t)
		return
	}
	if s.driver == nil {
		s.recorder.TaskDone()
		s.rounds.giveBack(&t.Task)
	}
	s.pool.put(t)
}

// giveUp fails an operation at its load's GiveUp, in the way that its last attempt failed.
func (s *stream) giveUp(t *task, now int64) {
	end := TimedOut
	if t.Attempt > 0 {
		end = t.lastFailure
	}
	s.record(t, end, now)
	s.load.Workload.Next(&t.Task, end)
}
