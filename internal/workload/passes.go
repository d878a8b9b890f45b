package workload

import (
	"context"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/results"
	"ibstress/ring"
)

// each returns the engine's load for one pass of steps over so many tasks.
func each(tasks int, ops []string, steps *sa.Steps) *engine.Load {
	return &engine.Load{Tasks: int64(tasks), Ops: ops, Workload: steps}
}

// cleanupRetries is the least patience of a pass that puts things right, whatever --retries says.
const cleanupRetries = 8

// firmly gives a pass that puts things right more patience than the user may have given the load.
func firmly(work *engine.Load) *engine.Load {
	work.Retries = cleanupRetries
	work.Timeout = job.DefaultTimeout
	return work
}

// succeeded counts the operations of a pass that did not fail.
func succeeded(load results.Load) (n int64) {
	for _, op := range load.Ops {
		n += op.Succeeded + op.Expected
	}
	return n
}

// leaveAll ends memberships, and returns how many may remain. Of each of so many, at names
// the group and the port, and says whether it may be a member. A port with a LID leaves by itself.
func (r *requests) leaveAll(ctx context.Context, count int, at func(i int64) (mad.GID, endpoint, bool)) (int64, error) {
	var open int64
	for i := range int64(count) {
		if _, _, maybe := at(i); maybe {
			open++
		}
	}
	if open == 0 {
		return 0, nil
	}
	load, err := r.session.Pass(ctx, "cleanup", firmly(each(count, []string{"leave"}, &sa.Steps{
		OnStart: func(t *engine.Task) bool {
			_, port, maybe := at(t.ID)
			t.SourceLID = port.lid
			return maybe
		},
		OnFill: func(t *engine.Task, request *ring.MAD) {
			mgid, port, _ := at(t.ID)
			r.member(request, &r.leave, &mgid, port.guid)
		},
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict {
			mgid, port, _ := at(t.ID)
			return r.judgeLeave(t, reply, &mgid, port.guid, false)
		},
	})))
	return open - succeeded(load), err
}

// leftBehind tells how to remove memberships that clean-up could not.
func leftBehind(s *job.Session, n int64) {
	if n > 0 {
		s.Fail(human.Plural(n, "membership") + " of temporary groups may remain; to remove them: " + s.GroupRemoval())
	}
}
