package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"ibstress/engine"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/mad"
	"ibstress/ring"
)

func init() {
	register(&job.Kind{
		Name: "mcm-remove", SA: true, Usage: "remove the temporary groups that a killed run has left",
		Help: "It asks for each port's groups, and leaves those of the run that -g names. A run on a real fabric\n" +
			"prints this command before it starts. No other group can be named.",
		New: func() job.Job { return new(remove) },
	})
}

// remove is the job and the workload of mcm-remove. A task is a port, which
// lists its groups and leaves one, until it is in none of the run's.
type remove struct {
	run   mad.GID
	state uint8

	*requests
	guids    []uint64
	failures failures
	// wholeTables is false on ibsim, where cut says that a list may have gone on.
	wholeTables bool
	cut         atomic.Bool
}

const opList, opRemove = 0, 1

func (r *remove) Options() []option.Option {
	return []option.Option{
		{Name: "group", Short: "g", Arg: "MGID", Usage: "any temporary MGID of the run, or their prefix, such as ff12:1b57:1a2b:3c4d::", Parse: func(s string) (err error) {
			if r.run, err = mad.ParseGID(s); err == nil && (!r.run.IsMulticast() || r.run.Signature() != job.PrivateSignature) {
				err = fmt.Errorf("%s is no temporary group of ibstress: those begin with ff12:%x", s, job.PrivateSignature)
			}
			return err
		}},
		{Name: "leave-state", Arg: "BITS", Default: "1", Usage: "the join state that the run gave its members", Parse: option.Int(&r.state, 1, 15)},
	}
}

func (r *remove) Check(_ *settings.Run, l *job.Load) error {
	if !l.Options.Given("group") {
		return errors.New("-g must name the run's groups, as its plan has printed them")
	}
	return nil
}

func (r *remove) Prepare(ctx context.Context, s *job.Session, l *job.Load) error {
	ports, err := s.Ports.For(ctx, l)
	r.requests, r.guids, r.wholeTables = newRequests(s), ports.Mine, s.Target.RMPP
	if !slices.Contains(r.guids, r.local) { // a run's probes and canaries join it, listed or not
		r.guids = append(slices.Clone(r.guids), r.local)
	}
	r.failures = make(failures, len(r.guids))
	setJoinState(&r.leave, r.state)
	return err
}

func (r *remove) Work() job.Work {
	return job.Work{SA: &engine.Load{Workload: r, Ops: []string{"list", "leave"}, Tasks: int64(len(r.guids)), Exclusive: true, Window: tableWindow}}
}

func (r *remove) Start(*engine.Task) bool { return true }

// group returns the MGID that the latest list has left in Scratch.
func (r *remove) group(t *engine.Task) mad.GID { return mad.MakeGID(r.run.Prefix(), t.Scratch) }

func (r *remove) Fill(t *engine.Task, request *ring.MAD) {
	if t.Op == opList {
		mad.MemberPortOf(mad.Request(request, mad.GetTable, mad.AttrMCMember, mad.MemberPortGID, r.key).Data()).Set(r.prefix, r.guids[t.ID])
		return
	}
	mgid := r.group(t)
	r.member(request, &r.leave, &mgid, r.guids[t.ID])
}

// Judge sets Step to the operation that follows a list, or to -1 for none.
func (r *remove) Judge(t *engine.Task, reply []byte) engine.Verdict {
	table := mad.Message(reply)
	switch mgid := r.group(t); {
	case t.Op == opRemove:
		return judgeLeave(t, reply, &mgid, r.guids[t.ID], true)
	case t.Status != 0:
		return engine.VerdictRefused
	case !mad.Holds(reply, 0) || table.Records() > 0 && table.RecordSize() < mad.MemberSize:
		return engine.VerdictMalformed
	}
	for i := range table.Records() {
		if mgid := mad.MemberMGIDOf(table.Record(i)); mgid.Prefix() == r.run.Prefix() {
			t.Step, t.Scratch = opRemove, mgid.GUID()
			return engine.VerdictSucceeded
		}
	}
	if t.Step = -1; !r.wholeTables && len(table.Data())+table.RecordSize() > mad.DataSize && table.Records() > 0 {
		r.cut.Store(true)
	}
	return engine.VerdictSucceeded
}

func (r *remove) Next(t *engine.Task, end engine.End) bool {
	if r.failures.note(int(t.ID), [...]step{stepQuery, stepLeave}[t.Op], t, end) {
		return false
	}
	t.Op, t.Step = t.Step, opList
	return t.Op >= 0
}

func (r *remove) Finish(_ context.Context, s *job.Session, l *job.Load, _ bool) error {
	if r.failures.report(s, l, r.guids); r.cut.Load() {
		s.Report.Fail("ibsim has cut the list of a port's groups short, so some of the run's may remain")
	}
	return nil
}
