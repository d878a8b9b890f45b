package workload

import (
	"context"
	"errors"
	"fmt"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/mad"
	"ibstress/ring"
)

// proxySamples is how many ports may fail the probe before it is believed.
const proxySamples = 4

// probeProxies calls TryProxy, once in a run.
func probeProxies(ctx context.Context, s *job.Session, guids []uint64) error {
	if s.Run.ProxyChecked {
		return nil
	}
	s.Run.ProxyChecked = true
	_, err := TryProxy(ctx, s, guids)
	return err
}

// TryProxy tells an SA that takes no proxy joins from one that is overloaded:
// it joins another port to a temporary group, takes it out again, and returns
// its GUID. Ports that the SM does not know, and those that get no answer, prove
// nothing: with only such ports it returns neither a GUID nor an error.
func TryProxy(ctx context.Context, s *job.Session, guids []uint64) (uint64, error) {
	groups, err := s.TemporaryGroups(0) // it is gone before any other is made
	if err != nil {
		return 0, err
	}
	r, mgid := newRequests(s), groups.MGID(int64(s.Plan.Rank.Index))
	// OpenSM takes a proxy join from outside the partition, but no leave: the membership would stay for good.
	if s.Plan.PKey != 0 {
		reply, err := r.visit(ctx, mgid, r.local)
		if err != nil {
			return 0, err
		}
		if reply != nil && reply.Status() == mad.Invalid {
			return 0, exit.Unavailable(fmt.Errorf("the local port cannot join a group of partition %#x, "+
				"and so could not take others out of one: check --pkey", s.PKey()))
		}
	}
	refusals, status := 0, mad.OK
	for i := range min(len(guids), proxySamples) {
		guid := guids[i*len(guids)/min(len(guids), proxySamples)]
		if guid == r.local {
			continue
		}
		reply, err := r.visit(ctx, mgid, guid)
		if reply == nil {
			return 0, err
		} else if reply.Status() == mad.OK {
			return guid, err
		}
		status = reply.Status()
		if status != mad.Invalid && status != mad.Denied {
			return 0, err
		}
		var path ring.MAD
		r.path(&path, r.local, guid)
		if reply, err = s.Ask(ctx, "probe-proxy", "path", &path); err != nil {
			return 0, err
		}
		if reply != nil && reply.Status() == mad.OK {
			refusals++
		}
	}
	if refusals > 0 {
		return 0, exit.Unavailable(fmt.Errorf("the SA answers, but refuses proxy requests: "+
			"a join on behalf of a port that it knows gets %v; check --sm-key and --pkey, and that the SM allows proxy joins", status))
	}
	return 0, nil
}

// visit joins a port to a group, takes it out again if it may be in, and returns the join's reply.
func (r *requests) visit(ctx context.Context, mgid mad.GID, guid uint64) (mad.Message, error) {
	var join, leave ring.MAD
	r.member(&join, &r.create, &mgid, guid)
	r.member(&leave, &r.leave, &mgid, guid)
	reply, err := r.session.Ask(ctx, "probe-proxy", "join", &join)
	if reply != nil && reply.Status() != mad.OK {
		return reply, err
	}
	_, leaveErr := r.session.Ask(context.WithoutCancel(ctx), "probe-proxy", "leave", &leave)
	return reply, errors.Join(err, leaveErr)
}
