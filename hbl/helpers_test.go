package hbl

import (
	"slices"
	"testing"

	"ibstress/engine"
	"ibstress/results"
)

func rounds(n int64) engine.Pace { return engine.Pace{Rounds: n} }

// mustRun runs a load in which no call may fail.
func mustRun(t *testing.T, s *Session, c Config) Outcome {
	t.Helper()
	o, err := s.Run(t.Context(), c)
	if err != nil || len(o.Failures) > 0 {
		t.Fatalf("run: %v, failures %v", err, o.Failures)
	}
	addsUp(t, o)
	return o
}

func addsUp(t *testing.T, o Outcome) {
	t.Helper()
	for _, op := range o.Load.Ops {
		q, ended := op.Requests, op.Succeeded+op.Expected+op.Failed+op.Unfinished
		if q.Sent != q.Answered || q.Sent != op.Attempt.Count || q.Sent-q.Retried != ended {
			t.Errorf("%s: %+v and %d timed attempts do not fit %d operations", op.Name, q, op.Attempt.Count, ended)
		}
	}
}

func opOf(t *testing.T, o Outcome, name string) results.Op {
	t.Helper()
	i := slices.IndexFunc(o.Load.Ops, func(op results.Op) bool { return op.Name == name })
	if i < 0 {
		t.Fatalf("no step %s", name)
	}
	return o.Load.Ops[i]
}

func wantFinding(t *testing.T, findings []results.Finding, name string, value float64) {
	t.Helper()
	if !slices.ContainsFunc(findings, func(f results.Finding) bool { return f.Name == name && f.Value == value }) {
		t.Errorf("no finding %s = %v in %v", name, value, findings)
	}
}
