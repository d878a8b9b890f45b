// Package engine runs loads of MAD requests on pinned workers: pacing, window,
// matching of replies, timeouts, retries and recording. It knows the common
// MAD header, but no attribute and no transport.
//
// Pace, Schedule, Recorder and RunPinned know nothing of MADs, and serve loads
// of any other kind too.
package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"ibstress/results"
	"ibstress/ring"
)

// ErrSilent ends a phase whose responder has stopped answering.
var ErrSilent = errors.New("no answer")

// Queues is the number of queues that a Responder may have.
const Queues = 2

// Responder is what the engine must know of the other side.
type Responder interface {
	// Queue says in which of its first-in, first-out queues a request waits.
	Queue(request *ring.MAD) int
	// Probe writes a harmless request that goes through a queue.
	Probe(queue int, request *ring.MAD)
	// StatusName puts a status into words.
	StatusName(status uint16) string
}

// Config describes an engine.
type Config struct {
	// Transports has one transport for each worker. The caller closes them.
	Transports []Transport
	Responder  Responder
	// CPUs are those to pin the workers to, in turn. With none they are not pinned.
	CPUs []int
	// Patience is how long the responder may answer nothing before the phase
	// ends with ErrSilent; 0 means DefaultPatience.
	Patience time.Duration
	// Persist goes on past Patience, and lets every task use up its retries.
	// It has no effect on a transport with a Backlog limit, which cannot go on.
	Persist bool
	// Excused, if set, reports whether the caller itself keeps the responder from
	// answering. Such time does not count against Patience. All workers call it, and often.
	Excused func() bool
}

func (c *Config) check() error {
	switch {
	case len(c.Transports) == 0 || slices.Contains(c.Transports, nil):
		return errors.New("an engine needs a transport for each worker, and one worker at least")
	case c.Responder == nil:
		return errors.New("an engine needs a responder")
	case c.Patience < 0:
		return errors.New("an engine's patience cannot be negative")
	case slices.ContainsFunc(c.CPUs, func(cpu int) bool { return cpu < 0 }):
		return errors.New("a CPU's number cannot be negative")
	}
	for _, t := range c.Transports {
		if l := t.Limits(); l.MaxWindow < 1 || l.OpenWindow < 0 || l.Backlog < 0 || l.Backlog > MaxWindow || l.LaneGroup < 0 {
			return fmt.Errorf("a transport needs a window, and limits in range: %+v", l)
		}
	}
	return nil
}

// DefaultPatience is the Patience of a Config that sets none.
const DefaultPatience = 30 * time.Second

// Engine runs phases, one at a time. It remembers unanswered requests from one to the next.
type Engine struct {
	cpus    []int
	workers []*worker
}

// New returns an engine with a worker for each transport.
func New(c Config) (*Engine, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	if c.Patience == 0 {
		c.Patience = DefaultPatience
	}
	e := &Engine{cpus: c.CPUs}
	for _, t := range c.Transports {
		e.workers = append(e.workers, newWorker(t, &c, rand.Uint64()))
	}
	return e, nil
}

// Phase is loads to run side by side.
type Phase struct {
	Name  string
	Loads []*Load
	// Hurry ends the phase with its loads. Otherwise it then waits until the
	// responder has worked off the requests that timed out.
	Hurry bool
	// Guarded spares a responder that others depend on. No load sends while its queue is
	// stalled, whatever its rate and window, and lasting timeouts end the phase with ErrOverload.
	Guarded bool
	// Unrecorded leaves the result empty, which saves encoding its histograms.
	Unrecorded bool
	// Begin, if set, is called when all is ready, and returns the phase's
	// origin, at once or after a wait. Loads outside the engine can share it.
	Begin func() Clock
}

// Run runs a phase until its loads are done, ctx ends, or a worker fails.
// Even with an error it returns what was recorded, and the counts add up.
func (e *Engine) Run(ctx context.Context, p Phase) (results.Phase, error) {
	shares, err := e.divide(p.Loads)
	lastReply := new(atomic.Int64)
	for i := 0; err == nil && i < len(e.workers); i++ {
		e.workers[i].lastReply = lastReply
		err = e.workers[i].prepare(&p, shares[i])
	}
	if err != nil {
		return results.Phase{Name: p.Name, Start: time.Now(), Loads: []results.Load{}}, err
	}
	var stop atomic.Bool
	defer context.AfterFunc(ctx, func() { stop.Store(true) })()
	if ctx.Err() != nil {
		stop.Store(true)
	}
	begin := Gate(len(e.workers), p.Begin)
	work := func(i int) error {
		err := e.workers[i].run(begin(), &stop)
		if err != nil {
			stop.Store(true)
		}
		return err
	}
	if e.workers[0].limits.VirtualTime {
		err = runAll(len(e.workers), work)
	} else {
		err = RunPinned(len(e.workers), e.cpus, work)
	}
	if err == nil && stop.Load() {
		err = context.Cause(ctx)
	}
	if p.Unrecorded {
		return results.Phase{}, err
	}
	phase, addErr := e.collect(p)
	return phase, errors.Join(err, addErr)
}

// Gate returns a function for n workers to call when they are ready. It
// returns when all are, with the clock that begin then makes; with a nil begin,
// a clock that starts then. Starting threads thus stays out of the figures.
func Gate(n int, begin func() Clock) func() Clock {
	var clock Clock
	var ready atomic.Int64
	open := make(chan struct{})
	return func() Clock {
		if ready.Add(1) == int64(n) {
			if clock = (Clock{Start: time.Now()}); begin != nil {
				clock = begin()
			}
			close(open)
		}
		<-open
		return clock
	}
}

func (e *Engine) collect(p Phase) (results.Phase, error) {
	phase := results.Phase{Name: p.Name, Start: e.workers[0].clock.Start, Loads: make([]results.Load, len(p.Loads))}
	for _, w := range e.workers {
		phase.Probes.Add(w.watch.probes)
		phase.Strays.Add(w.strays)
		for _, s := range w.streams {
			load := &phase.Loads[s.index]
			load.Name = s.load.Name
			if err := load.Add(s.result(w.responder, w.fastest), 0); err != nil {
				return phase, fmt.Errorf("add up %s: %w", load.Name, err)
			}
			phase.DurationNS = max(phase.DurationNS, load.DurationNS)
		}
		w.streams, w.flights, w.staged = nil, nil, [batchSize]*Task{}
	}
	return phase, nil
}
