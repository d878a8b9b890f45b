package engine

import "time"

// A Driver starts the tasks of one worker's share of a load when it sees fit, such as on
// events outside the engine. Only that worker calls it, so it needs no lock. It should not allocate.
type Driver interface {
	// Drive is called in each turn of the worker, with the time in the phase. If poll is not 0, the
	// next call comes within it. Once the share is over, its operations under way end as Unfinished.
	Drive(now int64) (poll time.Duration, over bool)
}

// A Retrier is a Driver that decides when each attempt of its tasks leaves.
type Retrier interface {
	// Admit reports whether a task's next attempt may leave now. If not, the task waits for Resume.
	Admit(t *Task) bool
	// Retry hears of an attempt that has failed and is not the last, and returns the pause before the next.
	Retry(t *Task, failure End) time.Duration
}

// Launcher starts the tasks of a Driver. Only that worker may use it: within
// Drive, a Retrier's methods, and the Workload's Next.
type Launcher struct {
	// The share has the IDs from First, and below Limit.
	First, Limit int64

	stream *stream
}

// Ticket stands for a launched task, until its Next has returned false or it is withdrawn.
type Ticket struct{ task *task }

// Launch hands a task to the Workload's Start, and queues it unless that skips it. Its first
// operation is due Sleep after its Now, which may have passed, and its latency runs from then.
func (l *Launcher) Launch(launched Task) Ticket {
	s := l.stream
	if s.pool.spare == nil { // the Driver exceeds its Fanout, or withdrawn tasks are still queued
		s.growPool(2 * s.pool.size)
	}
	t := s.pool.get()
	t.Task = launched
	t.held, t.withdrawn = false, false
	if s.load.Workload.Start(&t.Task) {
		s.queueOperation(t)
	} else {
		s.pool.put(t)
	}
	return Ticket{t}
}

// Resume queues a task that was not admitted, for a time in the phase.
func (l *Launcher) Resume(ticket Ticket, at int64) {
	t := ticket.task
	t.held = false
	t.due = at
	l.stream.queued.asleep.push(t)
}

// Withdraw ends a task that has no attempt under way, without a call of Next. Its operation is no failure.
func (l *Launcher) Withdraw(ticket Ticket, now int64) {
	t := ticket.task
	if t.begun {
		l.stream.record(t, Expected, now)
	}
	t.withdrawn = true // it leaves its queue when its turn comes
	if t.held {
		l.stream.pool.put(t)
	}
}

// Done counts one of the load's Tasks for its Progress.
func (l *Launcher) Done() { l.stream.recorder.TaskDone() }

// driving is a Driver, and what it last said.
type driving struct {
	Driver
	retrier  Retrier // the Driver, if it is one
	nextPoll int64
	over     bool
}

func newDriving(s *stream) *driving {
	d := &driving{Driver: s.load.NewDriver(&Launcher{First: s.first, Limit: s.limit, stream: s})}
	d.retrier, _ = d.Driver.(Retrier)
	return d
}

// admit reports whether the next attempt of a task that has left its queue is to be sent.
func (d *driving) admit(t *task, pool *pool) bool {
	if t.withdrawn {
		pool.put(t)
		return false
	}
	t.held = d.retrier != nil && !d.retrier.Admit(&t.Task)
	return !t.held
}

func (d *driving) drive(now int64) {
	poll, over := d.Drive(now)
	d.over = over
	d.nextPoll = never
	if poll > 0 {
		d.nextPoll = now + int64(poll)
	}
}
