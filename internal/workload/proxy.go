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

// probeProxies tells an SA that takes no proxy joins from one that is overloaded:
// it joins another port to a temporary group, and takes it out again. Ports that
// the SM does not know, and those that get no answer, prove nothing.
func probeProxies(ctx context.Context, s *job.Session, l *job.Load, guids []uint64) error {
	if s.Proxies {
		return nil
	}
	s.Proxies = true
	groups, err := s.TemporaryGroups(0) // it is gone before any other is made
	if err != nil {
		return err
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
			return errors.Join(err, leaveErr)
		}
		if status = reply.Status(); status != mad.Invalid && status != mad.Denied {
			return err
		}
		path := job.Question{Phase: "probe-proxy", Op: "path"}
		r.path(&path.Request, r.local, guid)
		if reply, err = s.Ask(ctx, l, path); err != nil {
			return err
		}
		if reply != nil && reply.Status() == mad.OK {
			refusals++
		}
	}
	if refusals > 0 {
		return job.Unavailable(fmt.Errorf("the SA answers, but refuses proxy requests: a join on behalf of a port that it knows gets %v; "+
			"check --sm-key and --pkey, and that the SM allows proxy joins", status))
	}
	return nil
}
