package engine

import (
	"math"

	"ibstress/ring"
)

// turn is a task's next round.
type turn struct {
	offset uint32 // from the share's first ID
	round  int64
}

// source yields the IDs and rounds of a share's tasks.
type source struct {
	first, limit int64
	rounds       int64
	next, round  int64
	exclusive    bool
	lockstep     bool
	// idle holds the exclusive tasks that wait for another round. Without lockstep
	// they go round at their own speed, so that a slow one holds up no other.
	idle ring.Queue[turn]
}

func newSource(s share) source {
	src := source{first: s.first, limit: s.limit, next: s.first, rounds: s.load.Rounds, exclusive: s.load.Exclusive, lockstep: s.load.Lockstep}
	if src.rounds == 0 {
		src.rounds = math.MaxInt64
	}
	if src.exclusive && src.rounds > 1 {
		src.idle = ring.NewQueue[turn](int(s.limit - s.first))
	}
	return src
}

func (s *source) ready() bool {
	return s.next < s.limit || s.idle.Len() > 0 && (!s.lockstep || s.idle.At(0).round == s.round || s.idle.Full())
}

func (s *source) take() (id, round int64) {
	if s.next == s.limit {
		t := s.idle.Pop()
		s.round = t.round
		return s.first + int64(t.offset), t.round
	}
	id, round = s.next, s.round
	if s.next++; s.next == s.limit && !s.exclusive && s.round+1 < s.rounds {
		s.next, s.round = s.first, s.round+1
	}
	return id, round
}

func (s *source) giveBack(t *Task) {
	if s.exclusive && t.Round+1 < s.rounds {
		s.idle.Push(turn{uint32(t.ID - s.first), t.Round + 1})
	}
}

// left returns how many tasks remain after started ones, or a huge number.
func (s *source) left(started int64) int64 {
	if n := s.limit - s.first; n == 0 || s.rounds <= never/n {
		return s.rounds*n - started
	}
	return never
}

// list is a queue of tasks, any of which can leave it at once.
type list struct {
	head, tail *Task
	len        int
}

func (l *list) push(t *Task) {
	if t.prev, t.next = l.tail, nil; l.tail == nil {
		l.head = t
	} else {
		l.tail.next = t
	}
	l.tail = t
	l.len++
}

func (l *list) remove(t *Task) {
	if t.prev == nil {
		l.head = t.next
	} else {
		t.prev.next = t.next
	}
	if t.next == nil {
		l.tail = t.prev
	} else {
		t.next.prev = t.prev
	}
	l.len--
}

// pop returns the first task, or nil.
func (l *list) pop() *Task {
	t := l.head
	if t != nil {
		l.remove(t)
	}
	return t
}

// stack holds spare tasks. The one used last is used next, while it is in the cache.
type stack struct {
	top *Task
	len int
}

func (s *stack) push(t *Task) {
	t.next, s.top = s.top, t
	s.len++
}

func (s *stack) pop() *Task {
	t := s.top
	s.top = t.next
	s.len--
	return t
}

// flight lists requests in flight that have one timeout, and so time out in their order.
type flight struct {
	list
	Policy
	timeout int64
	// pauseOnBusy says that the policy is the load's own.
	pauseOnBusy bool
	stream      *stream // nil for a probe
}

// sleepers is a binary heap of tasks, the one to wake first on top.
// container/heap would allocate for each push.
type sleepers []*Task

func (h *sleepers) push(t *Task) {
	*h = append(*h, t)
	heap := *h
	for i := len(heap) - 1; i > 0 && heap[i].wake < heap[(i-1)/2].wake; i = (i - 1) / 2 {
		heap[i], heap[(i-1)/2] = heap[(i-1)/2], heap[i]
	}
}

func (h *sleepers) pop() *Task {
	heap := *h
	top := heap[0]
	heap[0] = heap[len(heap)-1]
	heap = heap[:len(heap)-1]
	for i := 0; ; {
		child := 2*i + 1
		if child+1 < len(heap) && heap[child+1].wake < heap[child].wake {
			child++
		}
		if child >= len(heap) || heap[i].wake <= heap[child].wake {
			break
		}
		heap[i], heap[child] = heap[child], heap[i]
		i = child
	}
	*h = heap
	return top
}
