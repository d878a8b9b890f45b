package job

import (
	"context"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/internal/mad"
	"ibstress/ring"
)

// Steps is a workload made of functions, for the passes around a measured load.
// Only OnFill is needed: by default every task runs, a good status is success,
// and a task is one operation.
type Steps struct {
	OnStart func(t *engine.Task) bool
	OnFill  func(t *engine.Task, request *ring.MAD)
	OnJudge func(t *engine.Task, reply []byte) engine.Verdict
	OnNext  func(t *engine.Task, end engine.End) bool
}

// Start implements engine.Workload.
func (s *Steps) Start(t *engine.Task) bool { return s.OnStart == nil || s.OnStart(t) }

// Fill implements engine.Workload.
func (s *Steps) Fill(t *engine.Task, request *ring.MAD) { s.OnFill(t, request) }

// Judge implements engine.Workload.
func (s *Steps) Judge(t *engine.Task, reply []byte) engine.Verdict {
	switch {
	case !mad.Holds(reply, 0):
		return engine.VerdictMalformed
	case s.OnJudge != nil:
		return s.OnJudge(t, reply)
	case t.Status != 0:
		return engine.VerdictRefused
	}
	return engine.VerdictSucceeded
}

// Next implements engine.Workload.
func (s *Steps) Next(t *engine.Task, end engine.End) bool { return s.OnNext != nil && s.OnNext(t, end) }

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
func (s *Session) Ask(ctx context.Context, l *Load, q Question) (reply mad.Message, err error) {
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
	work.Timeout, work.Retries = max(q.Timeout, l.Timeout, askTimeout), max(l.Retries, askRetries)
	_, err = s.aside(ctx, l, q.Phase, work, true)
	return reply, err
}
