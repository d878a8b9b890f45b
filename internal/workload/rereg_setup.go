package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/ring"
)

// Prepare implements job.Load.
func (l Rereg) Prepare(ctx context.Context, s *job.Session) (job.Work, error) {
	ports, err := s.Ports(ctx)
	if err != nil {
		return job.Work{}, err
	}
	outwaitRouting(s, len(ports.All))
	n := len(ports.Mine)
	r := &rereg{
		Rereg: l, mgid: l.groupIn(s), requests: newRequests(s), guids: ports.Mine,
		state: make([]membership, n), failures: make(failures, n), losses: newLosses(s, n), back: make(backTimes, n),
	}
	r.facts.smChanges = s.Run.SMChanges
	qkey := *cmp.Or(l.QKey, new(uint32(mad.IPoIBQKey)))
	r.setGroup(mad.Member{QKey: qkey, PKey: s.PKey(), Rate: l.Rate, MTU: l.MTU, SL: l.SL})
	if err := r.chooseGroup(s); err != nil {
		return job.Work{}, err
	}
	r.facts.remade.Store(!r.isBroadcast() && (r.sharesGroup() || s.Plan.Disturbs() || n == 1))
	s.Finally(r.finish)
	err = r.setUp(ctx, s)
	return r.work(), err
}

// setUp brings the group to where the first round begins.
func (r *rereg) setUp(ctx context.Context, s *job.Session) (err error) {
	switch {
	case r.Leave:
		r.ops = []step{stepLeave}
	case r.reregisters():
		r.ops = []step{stepLeave, stepJoin}
	case r.Join && !r.Private, r.mgid == mad.GID{}:
		r.ops = []step{stepJoin}
	default:
		r.ops = []step{stepCreate}
	}
	if r.Private {
		err = r.fitEveryPort(ctx)
	}
	if err == nil && (!r.Leave || r.Private) {
		err = probeProxies(ctx, s, r.guids)
	}
	if err == nil && r.mgid == (mad.GID{}) {
		err = r.askForGroup(ctx, s)
	}
	if err == nil && r.ops[0] == stepLeave && (r.Private || !r.Leave) {
		err = r.joinAll(ctx, s)
	}
	if err != nil {
		return err
	}
	r.live = make([]int32, 0, len(r.guids))
	for port := range r.guids {
		if _, failed := r.failures.at(port); !failed {
			r.live = append(r.live, int32(port))
		}
	}
	for _, port := range r.live {
		r.failures[port].Store(0) // set-up was not its turn
	}
	if r.reregisters() && len(r.live) == 1 && !r.mgid.IsIPoIB() {
		return r.dropAnchor(ctx, s)
	}
	return nil
}

// OpenSM answers nothing while it reroutes a group. In a lab of more than largeLab
// ports that outlasts the usual timeout, so that most leaves would be sent twice.
const largeLab, largeLabTimeout = 1 << 14, 3 * time.Second

// outwaitRouting gives a load on a large lab a longer timeout, unless the user has chosen one.
func outwaitRouting(s *job.Session, ports int) {
	if ports <= largeLab || !s.Plan.Config.IsLab() || s.Pace.Timeout != 0 {
		return
	}
	s.Warn(fmt.Sprintf("the timeout is %d ms, as OpenSM answers nothing while it reroutes a group of %s; -t sets another",
		largeLabTimeout.Milliseconds(), human.Plural(ports, "port")))
	s.Pace.Timeout = largeLabTimeout
	s.Client.Timeout = largeLabTimeout
}

func (r *rereg) chooseGroup(s *job.Session) error {
	if s.Guarded() && r.mgid.IsIPoIB() && !r.Private {
		r.Private = true
		s.Warn(fmt.Sprintf("running as --private, on a temporary group: "+
			"the default, %v, is the live IPoIB one; --force uses it", r.mgid))
	}
	if r.Private {
		groups, err := s.TemporaryGroups(1)
		r.mgid = groups.MGID(0)
		s.Announce(fmt.Sprintf("%s in the temporary group %v", human.Plural(len(r.guids), "port"), r.mgid))
		return err
	}
	if describesGroup := r.Rate|r.MTU|r.SL != 0 || r.QKey != nil; describesGroup && !r.Create {
		s.Warn("-r, -m, -s and --qkey describe a new group, and have no effect without -c or --private")
	}
	text := fmt.Sprintf("%s in the group %v", human.Plural(len(r.guids), "port"), r.mgid)
	if r.reregisters() {
		text += "; after a kill, join them again with: " + r.rejoinCommand()
	}
	s.Announce(text)
	return nil
}

func (r *rereg) rejoinCommand() string {
	return r.session.Plan.CommandLine("mcm-rereg", "-j", "--force", "-g", r.mgid.String())
}

// createTimeout is long, since a create without an MGID that is sent twice makes two groups.
const createTimeout = 2 * time.Second

// askForGroup has the SA name a new group, with the first port that it accepts as its member.
func (r *rereg) askForGroup(ctx context.Context, s *job.Session) error {
	var last failure
	port := 0 // goes on past those that the SM does not know
	work := each(1, []string{"create"}, &sa.Steps{
		OnFill: func(_ *engine.Task, request *ring.MAD) {
			r.member(request, &r.create, &mad.GID{}, r.guids[port])
		},
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict {
			if t.Status != 0 {
				return engine.VerdictRefused
			} else if !mad.Holds(reply, mad.MemberSize) {
				return engine.VerdictMalformed
			}
			r.mgid = *mad.MemberMGIDOf(mad.Message(reply).Data())
			r.state[port] = member
			return engine.VerdictSucceeded
		},
		OnNext: func(t *engine.Task, end engine.End) bool {
			last = failure{step: stepCreate, end: end, status: mad.Status(t.Status)}
			if t.Unsure || !last.refusedWith(mad.Invalid) || port+1 == len(r.guids) {
				return false
			}
			port++
			return true
		},
	})
	work.Timeout = createTimeout
	load, err := s.Pass(ctx, "create", work)
	if len(load.Ops) > 0 && load.Ops[0].Requests.TimedOut+load.Ops[0].Requests.Abandoned > 0 {
		s.Warn("a create had no answer, and may have left a group whose only member is " + human.GUID(r.guids[port]))
	}
	if r.mgid == (mad.GID{}) {
		return cmp.Or(err, errors.New("the SA made no group: "+last.String()))
	}
	s.Find("mgid", 1, fmt.Sprintf("the SA has made the group %v", r.mgid))
	return err
}

// joinAll makes every port a member, and learns the group's parameters so that
// a join can create it again as it was.
func (r *rereg) joinAll(ctx context.Context, s *job.Session) error {
	template, op := &r.join, stepJoin
	if r.Private {
		template, op = &r.create, stepCreate
	}
	var learned atomic.Bool
	var group mad.Member
	_, err := s.Pass(ctx, "setup", each(len(r.guids), []string{"join"}, &sa.Steps{
		OnFill: func(t *engine.Task, request *ring.MAD) {
			r.state[t.ID] = unsure
			r.member(request, template, &r.mgid, r.guids[t.ID])
		},
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict {
			verdict := r.judgeJoin(t, reply, template, &r.mgid, r.guids[t.ID], &r.facts)
			if verdict == engine.VerdictSucceeded && !learned.Load() && learned.CompareAndSwap(false, true) {
				group = mad.ParseMember(mad.Message(reply).Data())
			}
			return verdict
		},
		OnNext: func(t *engine.Task, end engine.End) bool {
			if !r.failures.note(int(t.ID), op, t, end) {
				r.state[t.ID] = member
			} else if end == engine.Refused && !t.Unsure {
				r.state[t.ID] = untouched
			}
			return false
		},
	}))
	if learned.Load() {
		r.setGroup(group)
	}
	return err
}

// dropAnchor joins the local port or the SM's, unless it is a member, since a
// group goes when its last member leaves. With more ports the engine keeps one in.
func (r *rereg) dropAnchor(ctx context.Context, s *job.Session) (err error) {
	anchor := r.local
	if anchor == r.guids[r.live[0]] {
		if anchor, err = s.Client.SMGUID(ctx, s.Run.Target.Local.SMLID); err != nil {
			return err
		}
	}
	if anchor != 0 && !slices.Contains(r.guids, anchor) {
		var check, join ring.MAD
		r.member(&check, &r.check, &r.mgid, anchor)
		r.member(&join, &r.join, &r.mgid, anchor)
		reply, err := s.Ask(ctx, "anchor", "get", &check)
		if err == nil && reply != nil && reply.Status() == mad.NoRecords {
			r.anchor = anchor
			reply, err = s.Ask(ctx, "anchor", "join", &join)
		}
		if err != nil || reply != nil && reply.Status() == mad.OK {
			return err
		}
	}
	if r.Private {
		return nil // its join makes it again
	}
	return fmt.Errorf("the leave of the only port could destroy %v, and no other port can hold it open: "+
		"list two ports or more", r.mgid)
}
