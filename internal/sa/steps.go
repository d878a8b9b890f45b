package sa

import (
	"ibstress/engine"
	"ibstress/mad"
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
