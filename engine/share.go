package engine

import (
	"cmp"
	"errors"
	"fmt"
	"sort"
	"sync/atomic"
)

// chosenWindow is the most that a worker chooses for itself, but for a storm.
// It bounds the memory of a plan that the responder cannot keep up with.
const chosenWindow = 1 << 18

// share is one worker's part of a load.
type share struct {
	load         *Load
	index        int // of the load in its phase
	worker, of   int
	first, limit int64 // task IDs
	window       int
	batchWindow  int  // the transport's
	cappedByLink bool // the transport set the window
	progress     *Progress
	running      *atomic.Int32 // shares of the load that have not finished
}

// part returns where part i of n begins, of total things.
func part(total int64, i, n int) int64 {
	return total/int64(n)*int64(i) + min(int64(i), total%int64(n))
}

// Room returns the most requests that the engine can have in flight.
func (e *Engine) Room() int {
	room := 0
	for _, w := range e.workers {
		room += w.room()
	}
	return room
}

// divide splits the loads among the workers.
func (e *Engine) divide(loads []*Load) ([][]share, error) {
	if len(e.workers) == 0 {
		return nil, errors.New("an engine must be made by New")
	}
	shares := make([][]share, len(e.workers))
	for index, l := range loads {
		if l == nil {
			return nil, fmt.Errorf("load %d of the phase is nil", index)
		}
		if err := l.check(); err != nil {
			return nil, fmt.Errorf("load %s %w", l.Name, err)
		}
		n := int64(len(e.workers))
		if l.Window > 0 {
			n = min(n, int64(l.Window))
		}
		if l.KeepOne {
			n = min(n, l.Tasks/2)
		}
		of := int(max(min(n, l.Tasks), 1))
		s := share{load: l, index: index, of: of, progress: l.Progress, running: new(atomic.Int32)}
		if s.progress == nil {
			s.progress = new(Progress)
		}
		s.running.Store(int32(of))
		for s.worker = range of {
			s.first, s.limit = part(l.Tasks, s.worker, of), part(l.Tasks, s.worker+1, of)
			switch {
			case l.Window > 0:
				s.window = int(part(int64(l.Window), s.worker+1, of) - part(int64(l.Window), s.worker, of))
			case l.QPS > 0:
				s.window = min(e.workers[s.worker].limits.OpenWindow, chosenWindow)
			case l.AtOnce:
				s.window = e.workers[s.worker].limits.OpenWindow
			case l.Adapt:
				s.window = min(cmp.Or(e.workers[s.worker].limits.OpenWindow, ampleWindow), chosenWindow)
				s.batchWindow = e.workers[s.worker].limits.BatchWindow
			default:
				s.window = ampleWindow
			}
			s.cappedByLink = l.Window == 0 && (l.Adapt || l.open())
			if s.window == 0 {
				return nil, fmt.Errorf("load %s needs a window, as its transport has no OpenWindow", l.Name)
			}
			shares[s.worker] = append(shares[s.worker], s)
		}
	}
	for i, w := range e.workers {
		if len(shares[i]) > w.room() {
			return nil, fmt.Errorf("%d loads side by side need more than the %d requests that a worker may have in flight", len(shares[i]), w.room())
		}
		fit(shares[i], w.room())
	}
	return shares, nil
}

// fit shrinks the largest windows until all fit in room, so that no load waits for another's requests.
func fit(shares []share, room int) {
	ceiling := sort.Search(room, func(below int) bool {
		total := 0
		for _, s := range shares {
			total += min(s.window, below+1)
		}
		return total > room
	})
	for i := range shares {
		if s := &shares[i]; s.window > ceiling {
			s.window, s.cappedByLink = ceiling, true
		}
	}
}
