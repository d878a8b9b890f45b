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
	"ibstress/mad"
	"ibstress/ring"
)

func init() {
	register[Remove]("remove the temporary groups that a killed run has left",
		"It asks for each port's groups, and leaves those of the run that -g names. A run on a real fabric\n"+
			"prints this command before it starts. No other group can be named.")
}

// Remove is the load mcm-remove: it takes the ports out of the temporary groups of an earlier run.
type Remove struct {
	// Group is any of that run's MGIDs, or their prefix.
	Group      mad.GID
	LeaveState uint8
}

func parseTemporaryGroup(text string) (mad.GID, error) {
	mgid, err := mad.ParseGID(text)
	if err == nil && (!mgid.IsMulticast() || mgid.Signature() != job.PrivateSignature) {
		err = fmt.Errorf("%s is no temporary group of ibstress: those begin with ff12:%x", text, job.PrivateSignature)
	}
	return mgid, err
}

func (l *Remove) options() option.List {
	return option.List{
		{Name: "group", Short: "g", Arg: "MGID", Value: option.One(&l.Group, option.Form[mad.GID]{Parse: parseTemporaryGroup}),
			Usage: "any temporary MGID of the run, or their prefix, such as ff12:1b57:1a2b:3c4d::"},
		{Name: "leave-state", Arg: "BITS", Value: option.Int(&l.LeaveState, 1, 15), Default: "1",
			Usage: "the join state that the run gave its members"},
	}
}

// Kind implements job.Load.
func (l Remove) Kind() job.Kind {
	return job.Kind{Name: "mcm-remove", Safe: true, Options: l.options()}
}

// Check implements job.Checker.
func (l Remove) Check(*job.Session) error {
	if l.Group == (mad.GID{}) {
		return errors.New("-g must name the run's groups, as it printed them before it began")
	}
	return nil
}

// Prepare implements job.Load.
func (l Remove) Prepare(ctx context.Context, s *job.Session) (job.Work, error) {
	l.options().FillDefaults()
	ports, err := s.Ports(ctx)
	if err != nil {
		return job.Work{}, err
	}
	r := &remove{requests: newRequests(s), run: l.Group, guids: ports.Mine, wholeTables: s.Run.Target.RMPP}
	if !slices.Contains(r.guids, r.local) { // a run's probes and canaries join it, listed or not
		r.guids = append(slices.Clone(r.guids), r.local)
	}
	r.failures = make(failures, len(r.guids))
	setJoinState(&r.leave, l.LeaveState)
	s.Finally(r.finish)
	return job.Work{SA: &engine.Load{
		Workload: r, Ops: []string{"list", "leave"}, Tasks: int64(len(r.guids)), Exclusive: true, Window: tableWindow,
	}}, nil
}

// remove is the workload of Remove. A task is a port, which lists its
// groups and leaves one, until it is in none of the run's.
type remove struct {
	*requests
	run      mad.GID
	guids    []uint64
	failures failures
	// wholeTables is false on ibsim, where cut says that a list may have gone on.
	wholeTables bool
	cut         atomic.Bool
}

const opList, opRemove = 0, 1

func (r *remove) Start(*engine.Task) bool { return true }

// group returns the MGID that the latest list has left in Scratch.
func (r *remove) group(t *engine.Task) mad.GID { return mad.MakeGID(r.run.Prefix(), t.Scratch) }

func (r *remove) Fill(t *engine.Task, request *ring.MAD) {
	if t.Op == opList {
		record := r.session.Request(request, mad.GetTable, mad.AttrMCMember, mad.MemberPortGID)
		mad.MemberPortOf(record).Set(r.prefix, r.guids[t.ID])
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
		return r.judgeLeave(t, reply, &mgid, r.guids[t.ID], true)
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
	t.Step = -1
	if !r.wholeTables && len(table.Data())+table.RecordSize() > mad.DataSize && table.Records() > 0 {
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

func (r *remove) finish(context.Context, bool) error {
	r.failures.report(r.session, r.guids)
	if r.cut.Load() {
		r.session.Fail("ibsim has cut the list of a port's groups short, so some of the run's may remain")
	}
	return nil
}
