package engine

import (
	"slices"
	"time"

	"ibstress/ring"
)

// laneSpace hands out the lanes of a worker's transport, anew in each phase.
type laneSpace struct {
	// used counts the lanes that are handed out or passed over.
	used int32
	// group is the transport's LaneGroup.
	group int32
	// busyUntil has the lanes of abandoned requests that the transport may still hold.
	busyUntil map[int32]time.Time
}

func (s *laneSpace) take() int32 {
	for len(s.busyUntil) > 0 && time.Now().Before(s.busyUntil[s.used]) {
		s.used++
	}
	s.used++
	return s.used - 1
}

// startGroup passes over the rest of a group of lanes, so that two loads never share one.
func (s *laneSpace) startGroup() {
	if s.group > 0 {
		s.used = (s.used + s.group - 1) / s.group * s.group
	}
}

// lanes are those of one stream. Each of its requests has one, from its staging to its end.
type lanes struct {
	free  ring.Queue[int32]
	inUse int
	// parked has the lanes of lost requests that the transport still holds.
	parked []parkedLane
}

type parkedLane struct {
	lane  int32
	until int64
}

// noLane is that of a request whose own has been parked.
const noLane = -1

func (l *lanes) taken() int { return l.inUse + len(l.parked) }
func (l *lanes) count() int { return l.taken() + l.free.Len() }

// grow adds lanes until there are n.
func (l *lanes) grow(n int, space *laneSpace) {
	old := l.free
	l.free = ring.NewQueue[int32](n)
	for old.Len() > 0 {
		l.free.Push(old.Pop())
	}
	space.startGroup()
	for l.count() < n {
		l.free.Push(space.take())
	}
}

func (l *lanes) take() int32 {
	l.inUse++
	return l.free.Pop()
}

func (l *lanes) giveBack(lane int32) {
	l.inUse--
	if lane != noLane {
		l.free.Push(lane)
	}
}

// park takes the lane of a request that is about to end, and keeps it out of use for a time.
func (l *lanes) park(r *request, until int64) {
	l.parked = append(l.parked, parkedLane{r.lane, until})
	r.lane = noLane
}

// unpark frees the lanes whose time is over.
func (l *lanes) unpark(now int64) {
	n := 0
	for ; n < len(l.parked) && l.parked[n].until <= now; n++ {
		l.free.Push(l.parked[n].lane)
	}
	l.parked = slices.Delete(l.parked, 0, n)
}
