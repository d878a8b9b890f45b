package engine

import (
	"cmp"
	"math"

	"ibstress/ring"
)

// rounds yields the IDs and rounds of a share's tasks. The zero value has none.
type rounds struct {
	first, limit int64 // task IDs
	count        int64 // of rounds
	// next and round name the next task that no earlier round of its own holds up.
	next, round int64
	taken       int64

	exclusive, lockstep bool
	// waiting holds the exclusive tasks that are ready for another round. Without
	// lockstep they go round at their own speed, so that a slow one holds up no other.
	waiting ring.Queue[waitingTask]
}

type waitingTask struct{ id, round int64 }

func newRounds(s *share) rounds {
	r := rounds{
		first: s.first, limit: s.limit, next: s.first,
		count:     cmp.Or(s.load.Rounds, math.MaxInt64),
		exclusive: s.load.Exclusive, lockstep: s.load.Lockstep,
	}
	if r.exclusive && r.count > 1 {
		r.waiting = ring.NewQueue[waitingTask](int(s.tasks()))
	}
	return r
}

// ready reports whether take has a task.
func (r *rounds) ready() bool {
	return r.next < r.limit || r.waitingMayStart()
}

func (r *rounds) waitingMayStart() bool {
	if r.waiting.Len() == 0 {
		return false
	}
	return !r.lockstep || r.waiting.At(0).round == r.round || r.waiting.Full()
}

func (r *rounds) take() (id, round int64) {
	r.taken++
	if r.next == r.limit {
		t := r.waiting.Pop()
		r.round = t.round
		return t.id, t.round
	}
	id, round = r.next, r.round
	r.next++
	if r.next == r.limit && !r.exclusive && r.round+1 < r.count {
		r.next = r.first
		r.round++
	}
	return id, round
}

// giveBack hears that a task has ended its round.
func (r *rounds) giveBack(t *Task) {
	if r.exclusive && t.Round+1 < r.count {
		r.waiting.Push(waitingTask{t.ID, t.Round + 1})
	}
}

// left returns how many tasks are still to be taken, or a huge number.
func (r *rounds) left() int64 {
	perRound := r.limit - r.first
	if perRound > 0 && r.count > never/perRound {
		return never
	}
	return r.count*perRound - r.taken
}
