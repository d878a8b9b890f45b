// Package sa is the one client of the SA, for all that is no measured load:
// single requests, passes over many tasks, and the discovery of ports.
package sa

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/mad"
	"ibstress/results"
	"ibstress/ring"
)

// Client sends requests through an engine, one pass at a time.
type Client struct {
	Engine *engine.Engine
	Key    uint64
	// A pass has this timeout and so many retries unless it has more, and adapts its window up to this one.
	Timeout         time.Duration
	Retries, Window int
	// Observe, if set, is told of each pass as it begins. The function that it returns gets the record.
	Observe func(name string, work *engine.Load) (done func(results.Phase))
}

// NewClient returns a client for a few questions outside a run. The caller closes the transport.
func NewClient(t engine.Transport, local mad.GID) (*Client, error) {
	e, err := engine.New(engine.Config{Transports: []engine.Transport{t}, Responder: mad.SA{Local: local}})
	if err != nil {
		return nil, err
	}
	return &Client{Engine: e}, nil
}

// Pass runs one round of set-up, verification or clean-up as an unmeasured
// phase. Its window adapts, so that no setting can make it overload the SM.
func (c *Client) Pass(ctx context.Context, name string, work *engine.Load) (results.Load, error) {
	work.Timeout, work.Retries = max(work.Timeout, c.Timeout), max(work.Retries, c.Retries)
	work.Window, work.Adapt = c.Window, true
	return c.run(ctx, engine.Phase{Name: name}, work)
}

func (c *Client) run(ctx context.Context, p engine.Phase, work *engine.Load) (results.Load, error) {
	work.Rounds, work.Progress, p.Loads = 1, new(engine.Progress), []*engine.Load{work}
	done := func(results.Phase) {}
	if c.Observe != nil {
		done = c.Observe(p.Name, work)
	}
	phase, err := c.Engine.Run(ctx, p)
	if done(phase); len(phase.Loads) == 0 {
		return results.Load{}, exit.Unavailable(err) // nil if all went well, unrecorded
	}
	return phase.Loads[0], Lost(err)
}

// Lost puts the engine's error into the user's terms.
func Lost(err error) error {
	switch {
	case err == nil || exit.Code(err) == exit.CodeInterrupted:
		return err
	case errors.Is(err, engine.ErrOverload):
		return exit.Unavailable(fmt.Errorf("stopped to spare the SM: %w. Ask for less with --qps or --window, or wait longer with -t; --force lifts this guard", err))
	case errors.Is(err, engine.ErrSilent):
		err = fmt.Errorf("%w; --max-silence sets how long to wait", err)
	}
	return exit.Unavailable(fmt.Errorf("lost the SA: %w", err))
}

// Question is one request whose reply the caller wants to see.
type Question struct {
	// Phase and Op name it in the result.
	Phase, Op string
	Request   ring.MAD
	// Size is the least record that a good reply has.
	Size int
	// Timeout, if longer than the usual one, replaces it.
	Timeout time.Duration
}

// Ask sends a request in an unmeasured phase of its own, again after a timeout
// or for lack of resources. The reply may have any status, and is nil if none came.
func (c *Client) Ask(ctx context.Context, q Question) (mad.Message, error) {
	r, err := c.one(ctx, Batch{Phase: q.Phase, Op: q.Op, Size: q.Size, Timeout: q.Timeout}, Request{mad: q.Request, ownKey: true})
	return r.Message, err
}

// IsOpen asks for the ClassPortInfo every 50 ms, for 3 s at most, and reports whether the SA has answered.
// OpenSM drops all requests until its first sweep is over.
func (c *Client) IsOpen(ctx context.Context) (open bool, err error) {
	b := Batch{Op: "classportinfo", N: 1, Timeout: 50 * time.Millisecond, copies: 60, hurry: true}
	err = c.Each(ctx, b, func(int) Request { return Get(mad.AttrClassPortInfo, 0, nil) }, func(_ int, r Reply) { open = r.Is(mad.OK) })
	return open, err
}

// one sends a single request, and does not wait for the SA to work off a timeout.
func (c *Client) one(ctx context.Context, b Batch, q Request) (reply Reply, err error) {
	b.N, b.Patient, b.hurry = 1, true, true
	err = c.Each(ctx, b, func(int) Request { return q }, func(_ int, r Reply) {
		if r.Message = slices.Clone(r.Message); r.Message != nil || reply.Message == nil {
			reply = r
		}
	})
	return reply, err
}

// Batch describes N requests whose replies the caller wants to see.
type Batch struct {
	// Phase, Op, Size and Timeout are as a Question's.
	Phase, Op string
	N, Size   int
	Timeout   time.Duration
	// Once allows no retry. Patient is for requests that decide a whole run: they
	// get some patience whatever the client has, and also wait out a lack of resources.
	Once, Patient bool

	hurry bool
	// copies, if set, makes each request one attempt of so many copies, of which any may be answered.
	copies int
}

const (
	patientTimeout = 500 * time.Millisecond
	patientRetries = 3
)

// Each sends a batch, as many at a time as the SA bears. A reply is valid only
// within take, which several workers may call side by side.
func (c *Client) Each(ctx context.Context, b Batch, build func(i int) Request, take func(i int, r Reply)) error {
	work := &engine.Load{Ops: []string{b.Op}, Tasks: int64(b.N), Timeout: max(b.Timeout, c.Timeout), Retries: c.Retries, Window: c.Window, Adapt: true}
	if b.Patient {
		work.Timeout, work.Retries = max(work.Timeout, patientTimeout), max(work.Retries, patientRetries)
	} else if b.Once {
		work.Retries = 0
	}
	if b.copies > 0 {
		work.Policies = []engine.Policy{{Timeout: work.Timeout, Copies: b.copies}}
	}
	if b.hurry {
		work.Window, work.Adapt = 1, false
	}
	work.Workload = &Steps{
		OnFill: func(t *engine.Task, m *ring.MAD) {
			r := build(int(t.ID))
			r.Put(m, c.Key)
		},
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict {
			status := mad.Status(t.Status)
			if status == mad.OK && !mad.Holds(reply, b.Size) {
				return engine.VerdictMalformed
			}
			switch take(int(t.ID), Reply{true, status, reply}); {
			case status == mad.OK:
				return engine.VerdictSucceeded
			case status == mad.NoResources && b.Patient:
				return engine.VerdictRefused
			}
			return engine.VerdictExpected // whether it is, the caller says
		},
		OnNext: func(t *engine.Task, end engine.End) bool {
			switch end {
			case engine.TimedOut:
				take(int(t.ID), Reply{})
			case engine.Refused:
				take(int(t.ID), Reply{Answered: true, Status: mad.Status(t.Status)})
			}
			return false
		},
	}
	_, err := c.run(ctx, engine.Phase{Name: b.Phase, Hurry: b.hurry, Unrecorded: c.Observe == nil}, work)
	return err
}
