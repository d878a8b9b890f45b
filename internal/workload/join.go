package workload

import (
	"context"

	"ibstress/engine"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/sa"
	"ibstress/internal/settings"
	"ibstress/mad"
	"ibstress/ring"
)

func init() {
	register(&job.Kind{
		Name: "mcm-join", SA: true, Usage: "repeat one join, to watch the SA's queue of joins",
		Help: "The local port joins one temporary group, 1,000 times in a round. A repeated join waits with all\n" +
			"other joins and takes the SM's lock, but reroutes nothing, and so makes a good canary.",
		New: func() job.Job { return new(rejoin) },
	})
}

// rejoin is the job and the workload of mcm-join.
type rejoin struct {
	*requests
	mgid mad.GID
}

func (*rejoin) Options() []option.Option             { return nil }
func (*rejoin) Check(*settings.Run, *job.Load) error { return nil }

func (j *rejoin) Prepare(ctx context.Context, s *job.Session, l *job.Load) error {
	groups, err := s.Groups.New(1)
	if err != nil {
		return err
	}
	j.requests, j.mgid = newRequests(s), groups.MGID(int64(s.Settings.Shard.Rank))
	first := sa.Question{Phase: "setup", Op: "join"} // or the first measured one would create the group
	j.Fill(nil, &first.Request)
	_, err = l.Client.Ask(ctx, first)
	return err
}

func (j *rejoin) Work() job.Work {
	return job.Work{SA: &engine.Load{Workload: j, Ops: []string{"join"}, Tasks: singlesInRound}, Rounds: 1, Duration: sampleLength}
}

func (*rejoin) Start(*engine.Task) bool            { return true }
func (*rejoin) Next(*engine.Task, engine.End) bool { return false }

func (j *rejoin) Fill(_ *engine.Task, request *ring.MAD) {
	j.member(request, &j.create, &j.mgid, j.local)
}

func (j *rejoin) Judge(t *engine.Task, reply []byte) engine.Verdict {
	return judgeMember(t, reply, &j.mgid, j.local)
}

func (j *rejoin) Finish(ctx context.Context, s *job.Session, l *job.Load, _ bool) error {
	if j.requests == nil || s.OwnTarget {
		return nil
	}
	left, err := j.leaveAll(ctx, l, 1, func(int64) (mad.GID, endpoint, bool) { return j.mgid, endpoint{guid: j.local}, true })
	leftBehind(s, left)
	return err
}
