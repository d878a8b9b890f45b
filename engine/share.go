package engine

import (
	"cmp"
	"errors"
	"fmt"
	"sort"
	"sync/atomic"
)

// chosenWindow is the most that a worker chooses for itself, unless a Driver paces the load.
// It bounds the memory of a plan that the responder cannot keep up with.
const chosenWindow = 1 << 18

// divided is what the shares of a load have in common.
type divided struct {
	load     *Load
	index    int // of the load in its phase
	shares   int
	progress *Progress
	// running counts the shares that are not over.
	running atomic.Int32
}

// share is one worker's part of a load.
type share struct {
	*divided
	worker       int
	first, limit int64 // task IDs
	maxWindow    int
	// cappedByLink says that the transport set maxWindow, and not the load.
	cappedByLink bool
}

func (s *share) tasks() int64 { return s.limit - s.first }

// divide returns each worker's shares of the loads.
func divide(loads []*Load, workers []*worker) ([][]share, error) {
	if len(workers) == 0 {
		return nil, errors.New("an engine must be made by New")
	}
	shares := make([][]share, len(workers))
	for index, l := range loads {
		if l == nil {
			return nil, fmt.Errorf("load %d of the phase is nil", index)
		}
		if err := l.check(); err != nil {
			return nil, fmt.Errorf("load %s %w", l.Name, err)
		}
		d := &divided{load: l, index: index, shares: l.usableWorkers(len(workers))}
		d.progress = cmp.Or(l.Progress, new(Progress))
		d.running.Store(int32(d.shares))
		for i := range d.shares {
			s := d.share(i, &workers[i].wire.limits)
			if s.maxWindow == 0 {
				return nil, fmt.Errorf("load %s needs a window, as its transport has no OpenWindow", l.Name)
			}
			shares[i] = append(shares[i], s)
		}
	}
	for i, w := range workers {
		if err := fit(shares[i], w.wire.limits.room()); err != nil {
			return nil, err
		}
	}
	return shares, nil
}

// usableWorkers returns how many workers can each have a task and a request in flight.
func (l *Load) usableWorkers(workers int) int {
	n := min(int64(workers), l.Tasks)
	if l.Window > 0 {
		n = min(n, int64(l.Window))
	}
	if l.KeepOne { // each worker keeps one of its own idle
		n = min(n, l.Tasks/2)
	}
	return int(max(n, 1))
}

func (d *divided) share(worker int, limits *Limits) share {
	l := d.load
	s := share{divided: d, worker: worker}
	s.first, s.limit = d.part(l.Tasks, worker)
	s.cappedByLink = l.Window == 0 && (l.Adapt || l.openLoop())
	switch {
	case l.Window > 0:
		first, limit := d.part(int64(l.Window), worker)
		s.maxWindow = int(limit - first)
	case l.QPS > 0:
		s.maxWindow = min(limits.OpenWindow, chosenWindow)
	case l.driven():
		s.maxWindow = limits.OpenWindow
	case l.Adapt:
		s.maxWindow = min(cmp.Or(limits.OpenWindow, ampleWindow), chosenWindow)
	default:
		s.maxWindow = ampleWindow
	}
	return s
}

// part returns a worker's range of so many things. The first workers get the odd ones.
func (d *divided) part(total int64, worker int) (first, limit int64) {
	each, odd := total/int64(d.shares), total%int64(d.shares)
	start := func(i int64) int64 { return i*each + min(i, odd) }
	return start(int64(worker)), start(int64(worker) + 1)
}

// fit shrinks the largest windows until all fit in room, so that no load waits for another's requests.
func fit(shares []share, room int) error {
	if len(shares) > room {
		return fmt.Errorf("%d loads side by side need more than the %d requests that a worker may have in flight",
			len(shares), room)
	}
	ceiling := sort.Search(room, func(ceiling int) bool {
		total := 0
		for _, s := range shares {
			total += min(s.maxWindow, ceiling+1)
		}
		return total > room
	})
	for i := range shares {
		if s := &shares[i]; s.maxWindow > ceiling {
			s.maxWindow = ceiling
			s.cappedByLink = true
		}
	}
	return nil
}
