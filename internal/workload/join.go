package workload

import (
	"context"

	"ibstress/engine"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/mad"
	"ibstress/ring"
)

func init() {
	register[Join]("repeat one join, to watch the SA's queue of joins",
		"The local port joins one temporary group, 1,000 times in a round. A repeated join waits with all\n"+
			"other joins and takes the SM's lock, but reroutes nothing, and so makes a good canary.")
}

// Join is the load mcm-join: the local port joins one temporary group again and again.
type Join struct{}

func (*Join) options() option.List { return nil }

// Kind implements job.Load.
func (Join) Kind() job.Kind { return job.Kind{Name: "mcm-join", Safe: true} }

// Prepare implements job.Load.
func (Join) Prepare(ctx context.Context, s *job.Session) (job.Work, error) {
	groups, err := s.TemporaryGroups(1)
	if err != nil {
		return job.Work{}, err
	}
	j := &rejoin{requests: newRequests(s), mgid: groups.MGID(int64(s.Plan.Rank.Index))}
	j.facts.smChanges = s.Run.SMChanges
	j.facts.remade.Store(s.Plan.Disturbs() || !s.Run.Target.Disposable) // the one member may be dropped unseen
	if !s.Run.OwnTarget {
		s.Finally(j.leaveGroup)
	}
	var first ring.MAD // or the first measured one would create the group
	j.Fill(nil, &first)
	_, err = s.Ask(ctx, "setup", "join", &first)
	load := &engine.Load{Workload: j, Ops: []string{"join"}, Tasks: singlesInRound}
	return job.Work{SA: load, Rounds: 1, Duration: sampleLength}, err
}

// rejoin is the workload of Join.
type rejoin struct {
	*requests
	mgid  mad.GID
	facts groupFacts
}

func (*rejoin) Start(*engine.Task) bool            { return true }
func (*rejoin) Next(*engine.Task, engine.End) bool { return false }

func (j *rejoin) Fill(_ *engine.Task, request *ring.MAD) {
	j.member(request, &j.create, &j.mgid, j.local)
}

func (j *rejoin) Judge(t *engine.Task, reply []byte) engine.Verdict {
	return j.judgeJoin(t, reply, &j.create, &j.mgid, j.local, &j.facts)
}

func (j *rejoin) leaveGroup(ctx context.Context, _ bool) error {
	left, err := j.leaveAll(ctx, 1, func(int64) (mad.GID, endpoint, bool) { return j.mgid, endpoint{guid: j.local}, true })
	leftBehind(j.session, left)
	return err
}
