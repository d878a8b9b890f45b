package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/ring"
)

func (r *rereg) finish(ctx context.Context, whole bool) (err error) {
	s := r.session
	if r.reregisters() && !r.Private {
		err = r.restore(ctx, s)
	}
	if whole && err == nil {
		err = r.verify(ctx, s)
	}
	r.failures.report(s, r.guids)
	if r.anchor != 0 {
		var leave ring.MAD
		r.member(&leave, &r.leave, &r.mgid, r.anchor)
		if reply, _ := s.Ask(ctx, "anchor", "leave", &leave); reply == nil {
			s.Fail(fmt.Sprintf("%s held %v open, and may still be in it", human.GUID(r.anchor), r.mgid))
		}
	}
	if r.Private {
		left, leaveErr := r.leaveAll(ctx, len(r.guids), func(port int64) (mad.GID, endpoint, bool) {
			return r.mgid, endpoint{guid: r.guids[port]}, r.state[port] == member || r.state[port] == unsure
		})
		leftBehind(s, left)
		err = cmp.Or(err, leaveErr)
	}
	return err
}

func (r *rereg) isBroadcast() bool { return r.mgid == mad.BroadcastOf(r.session.PKey()) }

// sharesGroup reports whether another load of the run may take members out of the group.
func (r *rereg) sharesGroup() bool {
	return !r.Private && slices.ContainsFunc(r.session.Plan.Sessions(), func(other *job.Session) bool {
		load, ok := other.Pace.Load.(ipoibLoad)
		return other != r.session && (other.Kind.Name == r.session.Kind.Name || ok && load.changesIPoIB(other))
	})
}

// expectTree has a lab check that its switches carry the group to all that have joined, unless something else may have changed that.
func (r *rereg) expectTree() {
	s, mlid := r.session, r.facts.mlid()
	if mlid == 0 || s.Plan.Disturbs() || s.Plan.Rank.Of > 1 || r.sharesGroup() {
		return
	}
	var members []uint64
	for port, state := range r.state {
		if state == member {
			members = append(members, r.guids[port])
		}
	}
	s.ExpectGroup(mlid, members)
}

// restore joins the ports that were caught between their leave and their join.
func (r *rereg) restore(ctx context.Context, s *job.Session) error {
	var caught []int32
	for _, port := range r.live {
		if r.state[port] != member {
			caught = append(caught, port)
		}
	}
	if len(caught) == 0 {
		return nil
	}
	load, err := s.Pass(ctx, "restore", firmly(each(len(caught), []string{"join"}, &sa.Steps{
		OnFill: func(t *engine.Task, request *ring.MAD) {
			r.member(request, &r.create, &r.mgid, r.guids[caught[t.ID]])
		},
		OnNext: func(t *engine.Task, end engine.End) bool {
			if end.Failed() {
				r.failures.note(int(caught[t.ID]), stepJoin, t, end)
			} else {
				r.state[caught[t.ID]] = member
			}
			return false
		},
	})))
	if n := int64(len(caught)) - succeeded(load); n > 0 {
		s.Fail(fmt.Sprintf("%s may have left %v and not joined again; to join them: %s",
			human.Plural(n, "port"), r.mgid, r.rejoinCommand()))
	}
	return err
}

// What verification can find wrong with a port.
const (
	foundOutside = iota + 1
	foundOwned
	foundInside
	foundUnknown
)

var verifyCauses = [...]string{
	foundOutside: causeOutside,
	foundOwned:   "a live host owns this membership, and only that port may change it; --private avoids that",
	foundInside:  "still a member after its leave: a live host owns this membership, and only that port may change it",
	foundUnknown: causeUnknown,
}

// verify asks the SA about every port that the run has touched, and finds out why one was refused.
func (r *rereg) verify(ctx context.Context, s *job.Session) error {
	const get, path = 0, 1
	causes := make([]uint8, len(r.guids))
	_, err := s.Pass(ctx, "verify", each(len(r.guids), []string{"get", "path"}, &sa.Steps{
		OnStart: func(t *engine.Task) bool {
			failure, failed := r.failures.at(int(t.ID))
			return failure.refusedWith(mad.Invalid) || !failed && r.state[t.ID] != untouched
		},
		OnFill: func(t *engine.Task, request *ring.MAD) {
			if t.Op == get {
				r.member(request, &r.check, &r.mgid, r.guids[t.ID])
			} else {
				r.path(request, r.local, r.guids[t.ID])
			}
		},
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict {
			verdict := judgeLookUp(t, reply, mad.MemberSize)
			if verdict != engine.VerdictSucceeded || t.Op != get {
				return verdict
			}
			// Without the SA's key, the record names no port.
			return r.judgeMember(t, reply, &r.mgid, mad.MemberPortOf(reply[mad.HeaderSize:]).GUID(), func(m mad.Member) mad.Member {
				r.facts.correct(&m)
				return m
			})
		},
		OnNext: func(t *engine.Task, end engine.End) bool {
			_, refused := r.failures.at(int(t.ID))
			found, state := end == engine.Succeeded, r.state[t.ID]
			switch {
			case end.Failed():
				r.failures.note(int(t.ID), stepCheck, t, end)
			case t.Op == path && !found:
				causes[t.ID] = foundUnknown
			case t.Op == path:
			case (refused || state == absent) && !found:
				t.Op = path
				return true
			case refused && state == untouched:
				causes[t.ID] = foundOwned
			case found && (state == outside || state == absent):
				causes[t.ID] = foundInside
			case !found && state == member:
				causes[t.ID] = foundOutside
			}
			return false
		},
	}))
	texts := verifyCauses
	texts[foundOutside] += lostBecause(s)
	for port, cause := range causes {
		if cause != 0 {
			s.FailPort(r.guids[port], texts[cause])
		}
	}
	return err
}
