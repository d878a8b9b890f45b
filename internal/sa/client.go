// Package sa is the one client of the SA, for all that is no measured load:
// single requests, passes over many tasks, and the discovery of ports.
package sa

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/mad"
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

// Pass runs one round of set-up, verification or clean-up as an unmeasured
// phase. Its window adapts, so that no setting can make it overload the SM.
func (c *Client) Pass(ctx context.Context, name string, work *engine.Load) (results.Load, error) {
	work.Timeout, work.Retries = max(work.Timeout, c.Timeout), max(work.Retries, c.Retries)
	work.Window, work.Adapt = c.Window, true
	return c.run(ctx, name, work, false)
}

func (c *Client) run(ctx context.Context, name string, work *engine.Load, hurry bool) (results.Load, error) {
	work.Rounds, work.Progress = 1, new(engine.Progress)
	done := func(results.Phase) {}
	if c.Observe != nil {
		done = c.Observe(name, work)
	}
	phase, err := c.Engine.Run(ctx, engine.Phase{Name: name, Loads: []*engine.Load{work}, Hurry: hurry})
	if done(phase); len(phase.Loads) == 0 {
		return results.Load{}, exit.Unavailable(err)
	}
	return phase.Loads[0], Lost(err)
}

// Lost puts the engine's error into the user's terms.
func Lost(err error) error {
	if err == nil || exit.Code(err) == exit.CodeInterrupted {
		return err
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

// A single question decides a whole run, and so gets this much patience at least.
const (
	askTimeout = 500 * time.Millisecond
	askRetries = 3
)

// Ask sends a request in an unmeasured phase of its own, again after a timeout
// or for lack of resources. The reply may have any status, and is nil if none came.
func (c *Client) Ask(ctx context.Context, q Question) (reply mad.Message, err error) {
	work := &engine.Load{Ops: []string{q.Op}, Tasks: 1, Window: 1, Workload: &Steps{
		OnFill: func(_ *engine.Task, request *ring.MAD) { *request = q.Request },
		OnJudge: func(t *engine.Task, got []byte) engine.Verdict {
			if t.Status == 0 && !mad.Holds(got, q.Size) {
				return engine.VerdictMalformed
			}
			reply = slices.Clone(got)
			switch reply.Status() {
			case mad.OK:
				return engine.VerdictSucceeded
			case mad.NoResources:
				return engine.VerdictRefused
			}
			return engine.VerdictExpected
		},
	}}
	work.Timeout, work.Retries = max(q.Timeout, c.Timeout, askTimeout), max(c.Retries, askRetries)
	_, err = c.run(ctx, q.Phase, work, true)
	return reply, err
}
