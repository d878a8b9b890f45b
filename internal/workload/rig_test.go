package workload

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ibstress/engine"
	"ibstress/internal/guidlist"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/model"
	"ibstress/internal/option"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/mad"
	"ibstress/results"
	"ibstress/ring"
)

const testPorts, testMLIDs = 64, 1024

func onModel(faults model.Faults) *target.Target {
	return target.OnModel(model.New(model.Config{Ports: testPorts, MLIDs: testMLIDs, RMPP: true, Faults: faults}))
}

// onBoth runs a test on the model and on OpenSM.
func onBoth(t *testing.T, test func(t *testing.T, on *target.Target)) {
	t.Run("model", func(t *testing.T) { test(t, onModel(model.Faults{})) })
	t.Run("opensm", func(t *testing.T) {
		on, err := target.OnLab(labtest.StartConfig(t, lab.Config{Ports: testPorts, MLIDs: testMLIDs}))
		if err != nil {
			t.Fatal(err)
		}
		test(t, on)
	})
}

// run runs a load, with a timeout that a busy machine does not reach unless the flags set another.
func run(t *testing.T, on *target.Target, code int, kind string, flags ...string) *results.Result {
	t.Helper()
	return runnertest.Run(t, on, code, Find(kind), append([]string{"timeout=5000"}, flags...)...)
}

// runOn is run for some ports only.
func runOn(t *testing.T, on *target.Target, guids []uint64, code int, kind string, flags ...string) *results.Result {
	t.Helper()
	return run(t, on, code, kind, append(flags, "guids="+guidFile(t, guids))...)
}

func guidFile(t *testing.T, guids []uint64) string {
	t.Helper()
	var text bytes.Buffer
	path := filepath.Join(t.TempDir(), "guids.list")
	if err := errors.Join(guidlist.Write(&text, guids), os.WriteFile(path, text.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func measured(t *testing.T, r *results.Result) results.Load {
	t.Helper()
	i := slices.IndexFunc(r.Phases, func(p results.Phase) bool { return p.Measured })
	if i < 0 {
		t.Fatal("nothing was measured")
	}
	return r.Phases[i].Loads[0]
}

// wantSucceeded checks how often each operation of the measured load succeeded.
func wantSucceeded(t *testing.T, r *results.Result, want ...int64) {
	t.Helper()
	var got []int64
	for _, op := range measured(t, r).Ops {
		got = append(got, op.Succeeded)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the operations succeeded %v times, want %v", got, want)
	}
}

// wantFailed checks that exactly these ports are named, each with the words in its cause.
func wantFailed(t *testing.T, r *results.Result, want map[uint64]string) {
	t.Helper()
	for guid, words := range want {
		if !slices.ContainsFunc(r.Ports.Failed, func(p results.FailedPort) bool { return p.GUID == human.GUID(guid) && strings.Contains(p.Cause, words) }) {
			t.Errorf("%#x is not named with %q", guid, words)
		}
	}
	if t.Failed() || len(r.Ports.Failed) != len(want) {
		t.Errorf("failed ports: %v", r.Ports.Failed)
	}
}

func finding(t *testing.T, r *results.Result, name string) results.Finding {
	t.Helper()
	i := slices.IndexFunc(r.Findings, func(f results.Finding) bool { return f.Name == name })
	if i < 0 {
		t.Fatalf("no finding %s in %v", name, r.Findings)
	}
	return r.Findings[i]
}

// wantNoGroups checks that the model has its broadcast group and no other.
func wantNoGroups(t *testing.T, on *target.Target) {
	t.Helper()
	if groups := modelOf(on).Groups(); len(groups) != 1 {
		t.Errorf("groups remain: %v", groups[1:])
	}
}

// spy lets a test watch the requests of a measured load, and change their replies.
type spy struct {
	engine.Workload
	filled  func(request mad.Message)
	replied func(reply mad.Message)
	judged  func(t *engine.Task)
}

func (s *spy) Fill(t *engine.Task, request *ring.MAD) {
	if s.Workload.Fill(t, request); s.filled != nil {
		s.filled(request[:])
	}
}

func (s *spy) Judge(t *engine.Task, reply []byte) engine.Verdict {
	if s.replied != nil {
		s.replied(reply)
	}
	if s.judged != nil {
		s.judged(t)
	}
	return s.Workload.Judge(t, reply)
}

// wrapped is a load whose set-up a test can watch, and whose work it can change.
type wrapped struct {
	job.Load
	prepared func(s *job.Session, work *job.Work)
}

func (w wrapped) Check(s *job.Session) error {
	if checker, ok := w.Load.(job.Checker); ok {
		return checker.Check(s)
	}
	return nil
}

func (w wrapped) Prepare(ctx context.Context, s *job.Session) (job.Work, error) {
	work, err := w.Load.Prepare(ctx, s)
	w.prepared(s, &work)
	return work, err
}

func wrap(name string, prepared func(s *job.Session, work *job.Work)) *Entry {
	return &Entry{new: func() (job.Load, option.List) {
		load, options := Find(name).New()
		return wrapped{load, prepared}, options
	}}
}

func (s *spy) kind(name string) *Entry {
	return wrap(name, func(_ *job.Session, work *job.Work) { s.Workload, work.SA.Workload = work.SA.Workload, s })
}

func modelOf(on *target.Target) *model.SA { return on.Fabric.(target.ModelFabric).SA }
