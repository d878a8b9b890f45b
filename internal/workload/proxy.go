package workload

import (
	"context"
	"errors"
	"fmt"

	"ibstress/internal/job"
	"ibstress/internal/mad"
)

// proxySamples is how many ports may fail the probe before it is believed.
const proxySamples = 4

// probeProxies calls TryProxy, once in a run.
func probeProxies(ctx context.Context, s *job.Session, l *job.Load, guids []uint64) error {
	if s.Proxies {
		return nil
	}
	s.Proxies = true
	_, err := TryProxy(ctx, s, l, guids)
	return err
}

// TryProxy tells an SA that takes no proxy joins from one that is overloaded:
// it joins another port to a temporary group, takes it out again, and returns
// its GUID. Ports that the SM does not know, and those that get no answer, prove
// nothing: with only such ports it returns neither a GUID nor an error.
func TryProxy(ctx context.Context, s *job.Session, l *job.Load, guids []uint64) (joined uint64, err error) {
	groups, err := s.TemporaryGroups(0) // it is gone before any other is made
	if err != nil {
		return 0, err
	}
	r, mgid := newRequests(s), groups.MGID(int64(s.Settings.Shard.Rank))
	refusals, status := 0, mad.OK
	for i := range min(len(guids), proxySamples) {
		guid := guids[i*len(guids)/min(len(guids), proxySamples)]
		if guid == r.local {
			continue
		}
		join := job.Question{Phase: "probe-proxy", Op: "join"}
		r.member(&join.Request, &r.create, &mgid, guid)
		reply, err := s.Ask(ctx, l, join)
		if reply == nil || reply.Status() == mad.OK {
			leave := job.Question{Phase: "probe-proxy", Op: "leave"}
			r.member(&leave.Request, &r.leave, &mgid, guid)
			_, leaveErr := s.Ask(context.WithoutCancel(ctx), l, leave)
			if reply != nil {
				joined = guid
			}
			return joined, errors.Join(err, leaveErr)
		}
		if status = reply.Status(); status != mad.Invalid && status != mad.Denied {
			return 0, err
		}
		path := job.Question{Phase: "probe-proxy", Op: "path"}
		r.path(&path.Request, r.local, guid)
		if reply, err = s.Ask(ctx, l, path); err != nil {
			return 0, err
		}
		if reply != nil && reply.Status() == mad.OK {
			refusals++
		}
	}
	if refusals > 0 {
		return 0, job.Unavailable(fmt.Errorf("the SA answers, but refuses proxy requests: a join on behalf of a port that it knows gets %v; "+
			"check --sm-key and --pkey, and that the SM allows proxy joins", status))
	}
	return 0, nil
}
