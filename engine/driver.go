package engine

import "time"

// A Driver starts the tasks of one worker's share of a load when it sees fit, such as on
// events outside the engine. Only that worker calls it, so it needs no lock. It should not allocate.
type Driver interface {
	// Drive is called in each turn of the worker, with the time in the phase. If poll is not 0, the
	// next call comes within it. Once the share is over, its operations under way end as Unfinished.
	Drive(now int64) (poll time.Duration, over bool)
}

// Launcher starts the tasks of a Driver. It may be used within Drive, and
// within the Workload's Next for a task that it has launched.
type Launcher struct {
	// The share has the IDs from First, and below Limit.
	First, Limit int64

	stream *stream
}

// Launch hands a task to the Workload's Start, and queues it unless that skips it. Its first
// operation is due Sleep after its Now, which may have passed, and its latency runs from then.
func (l *Launcher) Launch(launched Task) {
	s := l.stream
	if s.pool.spare == nil { // the Driver exceeds its Fanout
		s.growPool(2 * s.pool.size)
	}
	t := s.pool.get()
	t.Task = launched
	if s.load.Workload.Start(&t.Task) {
		s.queueOperation(t)
	} else {
		s.pool.put(t)
	}
}

// Done counts one of the load's Tasks for its Progress.
func (l *Launcher) Done() { l.stream.recorder.TaskDone() }

// driving is a Driver, and what it last said.
type driving struct {
	Driver
	nextPoll int64
	over     bool
}

func (d *driving) drive(now int64) {
	poll, over := d.Drive(now)
	d.over = over
	d.nextPoll = never
	if poll > 0 {
		d.nextPoll = now + int64(poll)
	}
}
