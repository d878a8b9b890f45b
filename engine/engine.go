// Package engine runs loads of MAD requests on pinned workers: pacing, window,
// matching of replies, timeouts, retries and recording. It knows the common
// MAD header, but no attribute and no transport.
//
// Pace, Schedule, Recorder and RunPinned know nothing of MADs, and serve loads
// of any other kind too.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"ibstress/results"
)

// ErrSilent ends a phase whose responder has stopped answering.
var ErrSilent = errors.New("no answer")

// DefaultPatience is the Patience of a Config that sets none.
const DefaultPatience = 30 * time.Second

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
	case len(c.CPUs) > 0 && slices.Min(c.CPUs) < 0:
		return errors.New("a CPU's number cannot be negative")
	}
	for _, t := range c.Transports {
		if limits := t.Limits(); !limits.valid() {
			return fmt.Errorf("a transport needs a window, and limits in range: %+v", limits)
		}
	}
	return nil
}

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
	c.Patience = cmp.Or(c.Patience, DefaultPatience)
	e := &Engine{cpus: c.CPUs}
	for _, t := range c.Transports {
		e.workers = append(e.workers, newWorker(t, &c))
	}
	return e, nil
}

// Room returns the most requests that the engine can have in flight.
func (e *Engine) Room() int {
	room := 0
	for _, w := range e.workers {
		room += w.wire.limits.room()
	}
	return room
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
	loops, err := e.prepare(&p)
	if err != nil {
		return results.Phase{Name: p.Name, Start: time.Now(), Loads: []results.Load{}}, err
	}
	err = e.runLoops(ctx, loops, p.Begin)
	if p.Unrecorded {
		return results.Phase{}, err
	}
	phase, sumErr := sumUp(&p, loops)
	return phase, errors.Join(err, sumErr)
}

// prepare gives each worker a loop over its shares of the loads.
func (e *Engine) prepare(p *Phase) ([]*loop, error) {
	shares, err := divide(p.Loads, e.workers)
	if err != nil {
		return nil, err
	}
	lastReply := new(atomic.Int64)
	loops := make([]*loop, len(e.workers))
	for i, w := range e.workers {
		loops[i], err = newLoop(w, p, shares[i], lastReply)
		if err != nil {
			return nil, err
		}
	}
	return loops, nil
}

// runLoops runs the loops side by side. The end of ctx, or an error in one, stops all.
func (e *Engine) runLoops(ctx context.Context, loops []*loop, begin func() Clock) (err error) {
	var stop atomic.Bool
	stop.Store(ctx.Err() != nil)
	defer context.AfterFunc(ctx, func() { stop.Store(true) })()
	awaitOthers := Gate(len(loops), begin)
	work := func(i int) error {
		err := loops[i].run(awaitOthers(), &stop)
		if err != nil {
			stop.Store(true)
		}
		return err
	}
	if e.workers[0].wire.limits.VirtualTime {
		err = runAll(len(loops), work)
	} else {
		err = RunPinned(len(loops), e.cpus, work)
	}
	if err == nil && stop.Load() {
		return context.Cause(ctx)
	}
	return err
}

// sumUp adds up what the workers have recorded.
func sumUp(p *Phase, loops []*loop) (results.Phase, error) {
	phase := results.Phase{Name: p.Name, Start: loops[0].clock.Start, Loads: make([]results.Load, len(p.Loads))}
	for _, l := range loops {
		phase.Probes.Add(l.probes)
		phase.Strays.Add(l.strays)
		for _, s := range l.streams {
			load := &phase.Loads[s.index]
			load.Name = s.load.Name
			if err := load.Add(s.result(l.responder, l.fastest), 0); err != nil {
				return phase, fmt.Errorf("add up %s: %w", load.Name, err)
			}
			phase.DurationNS = max(phase.DurationNS, load.DurationNS)
		}
	}
	return phase, nil
}
