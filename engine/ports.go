package engine

import (
	"sync"
	"sync/atomic"
	"time"
)

// Part describes one of the tasks that each port of a load runs side by side.
type Part struct {
	// AfterFirst starts the task when its port's first part has succeeded, and not with the port.
	AfterFirst bool
	// Delay puts its first operation off.
	Delay time.Duration
	// Background says that the port is back without it. Its operations are
	// never failures, and it is dropped when the worker's other tasks are over.
	Background bool
}

// Starter lets any goroutine say when each port of a load starts, before or during its phase.
type Starter struct {
	mu      sync.Mutex // guards started, and the appending to log
	started []bool
	log     []portStart
	count   atomic.Int64 // of log
}

type portStart struct {
	port int64
	at   time.Time
}

// NewStarter returns a starter for one phase of a load with so many Tasks.
func NewStarter(ports int) *Starter {
	return &Starter{started: make([]bool, ports), log: make([]portStart, ports)}
}

// Start starts a port at a time. It ignores a port that has been started, and one that the load does not have.
func (s *Starter) Start(port int64, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if port >= 0 && port < int64(len(s.started)) && !s.started[port] {
		s.started[port], s.log[s.count.Load()] = true, portStart{port, at}
		s.count.Add(1)
	}
}

// starterPoll is how often a worker looks for ports that have been started.
const starterPoll = int64(time.Millisecond)

// port is the state of a task with Parts.
type port struct {
	open            int32 // parts that it waits for
	failed, retried bool
}

// ports starts the tasks of a stream with Parts, and follows each port until it is back.
type ports struct {
	parts   []Part
	starter *Starter
	origin  time.Time
	state   []port
	fresh   list  // tasks whose first operation is due
	read    int64 // entries of the starter's log
	// unstarted counts ports, and unfinished those that are neither back nor failed.
	unstarted, unfinished int64
}

func newPorts(sh share) *ports {
	n := sh.limit - sh.first
	p := &ports{parts: sh.load.Parts, starter: sh.load.Starter, state: make([]port, n), unstarted: n, unfinished: n}
	if len(p.parts) == 0 {
		p.parts = []Part{{}}
	}
	return p
}

// ready reports whether nextPort may have a task.
func (p *ports) ready() bool {
	return p.fresh.len > 0 || p.unstarted > 0 && (p.starter == nil || p.read < p.starter.count.Load())
}

// nextPort returns a task whose first operation is due, and starts a port if it must.
func (s *stream) nextPort(now int64) *Task {
	p := s.ports
	for p.fresh.len == 0 && p.ready() {
		id, at := s.limit-p.unstarted, int64(0)
		if p.starter != nil {
			start := &p.starter.log[p.read]
			id, at = start.port, max(int64(start.at.Sub(p.origin)), 0)
			if p.read++; id < s.first || id >= s.limit {
				continue
			}
		}
		p.unstarted--
		p.state[id-s.first].open = 1
		if !s.startParts(id, false, at, now) {
			s.startParts(id, true, at, now)
		}
		s.partOver(id, now)
	}
	return p.fresh.pop()
}

// startParts starts the parts of a port that wait for its first, or the others. It reports whether the first is among them.
func (s *stream) startParts(id int64, afterFirst bool, at, now int64) (first bool) {
	for i, part := range s.ports.parts {
		if part.AfterFirst != afterFirst {
			continue
		}
		t := s.spare.pop()
		*t = Task{ID: id, Part: i, Now: now, background: part.Background}
		if !s.work.Start(t) {
			s.spare.push(t)
			continue
		}
		first = first || i == 0
		if !part.Background {
			s.ports.state[id-s.first].open++
		}
		t.wake = at + int64(part.Delay)
		switch t.planned = t.wake; {
		case t.wake > now:
			s.asleep.push(t)
		case afterFirst:
			s.steps.push(t)
		default:
			s.ports.fresh.push(t)
		}
	}
	return first
}

// retirePart ends a task of a port.
func (s *stream) retirePart(t *Task, now int64) {
	if t.background {
		return
	}
	if t.Part == 0 && !t.failed {
		s.startParts(t.ID, true, now, now)
	}
	state := &s.ports.state[t.ID-s.first]
	state.failed, state.retried = state.failed || t.failed, state.retried || t.retried
	s.partOver(t.ID, now)
}

func (s *stream) partOver(id, now int64) {
	state := &s.ports.state[id-s.first]
	if state.open--; state.open > 0 {
		return
	}
	s.ports.unfinished--
	s.recorder.TaskDone()
	if s.back != nil && !state.failed {
		s.back.add(id, state.retried, now)
	}
}
