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

func (r *rereg) Prepare(ctx context.Context, s *job.Session, l *job.Load) error {
	ports, err := s.Ports.For(ctx, l)
	if err != nil {
		return err
	}
	if err := outwaitRouting(s, l, len(ports.All)); err != nil {
		return err
	}
	r.requests, r.guids = newRequests(s), ports.Mine
	r.state, r.failures = make([]membership, len(r.guids)), make(failures, len(r.guids))
	r.losses = newLosses(s, len(r.guids))
	r.back = make(backTimes, len(r.guids))
	r.setGroup(mad.Member{QKey: r.qkey, PKey: s.Settings.PKey(), Rate: r.rate, MTU: r.mtu, SL: r.sl})
	if err := r.chooseGroup(s, l); err != nil {
		return err
	}
	switch {
	case r.leave:
		r.ops = []step{stepLeave}
	case r.reregisters():
		r.ops = []step{stepLeave, stepJoin}
	case r.join && !r.private, r.mgid == mad.GID{}:
		r.ops = []step{stepJoin}
	default:
		r.ops = []step{stepCreate}
	}
	if r.private {
		err = r.fitEveryPort(ctx, l)
	}
	if err == nil && (!r.leave || r.private) {
		err = probeProxies(ctx, s, l, r.guids)
	}
	if err == nil && r.mgid == (mad.GID{}) {
		err = r.askForGroup(ctx, s, l)
	}
	if err == nil && r.ops[0] == stepLeave && (r.private || !r.leave) {
		err = r.joinAll(ctx, l)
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
		return r.dropAnchor(ctx, s, l)
	}
	return nil
}

// OpenSM answers nothing while it reroutes a group. In a lab of more than largeLab
// ports that outlasts the usual timeout, so that most leaves would be sent twice.
const largeLab, largeLabTimeout = 1 << 14, "3000"

// outwaitRouting gives a load on a large lab a longer timeout, unless the user has chosen one.
func outwaitRouting(s *job.Session, l *job.Load, ports int) error {
	if ports <= largeLab || !s.Settings.Target.IsLab() || l.Options.Given("timeout") {
		return nil
	}
	s.Report.Warn(fmt.Sprintf("the timeout is %s ms, as OpenSM answers nothing while it reroutes a group of %s; -t sets another", largeLabTimeout, human.Plural(ports, "port")))
	err := l.Options.Set("timeout", largeLabTimeout)
	l.Client.Timeout = l.Timeout
	return err
}

func (r *rereg) chooseGroup(s *job.Session, l *job.Load) error {
	if s.Target.Guarded && r.mgid.IsIPoIB() && !r.private {
		r.private = true
		s.Report.Warn(fmt.Sprintf("running as --private, on a temporary group: the default, %v, is the live IPoIB one; --force uses it", r.mgid))
	}
	if r.private {
		groups, err := s.Groups.New(1)
		r.mgid = groups.MGID(0)
		s.Report.Announce(fmt.Sprintf("%s in the temporary group %v", human.Plural(len(r.guids), "port"), r.mgid))
		return err
	}
	if !r.create && l.Options.Given("rate", "mtu", "sl", "qkey") {
		s.Report.Warn("-r, -m, -s and --qkey describe a new group, and have no effect without -c or --private")
	}
	text := fmt.Sprintf("%s in the group %v", human.Plural(len(r.guids), "port"), r.mgid)
	if r.reregisters() {
		text += "; after a kill, join them again with: " + s.Settings.Command("mcm-rereg", "-j", "--force", "-g", r.mgid.String())
	}
	s.Report.Announce(text)
	return nil
}

// createTimeout is long, since a create without an MGID that is sent twice makes two groups.
const createTimeout = 2 * time.Second

// askForGroup has the SA name a new group, with the first port that it accepts as its member.
func (r *rereg) askForGroup(ctx context.Context, s *job.Session, l *job.Load) error {
	var last failure
	port := 0 // goes on past those that the SM does not know
	work := each(1, []string{"create"}, &sa.Steps{
		OnFill: func(_ *engine.Task, request *ring.MAD) {
			r.member(request, &r.requests.create, &mad.GID{}, r.guids[port])
		},
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict {
			if t.Status != 0 {
				return engine.VerdictRefused
			} else if !mad.Holds(reply, mad.MemberSize) {
				return engine.VerdictMalformed
			}
			r.mgid, r.state[port] = *mad.MemberMGIDOf(mad.Message(reply).Data()), member
			return engine.VerdictSucceeded
		},
		OnNext: func(t *engine.Task, end engine.End) bool {
			last = failure{stepCreate, end, mad.Status(t.Status)}
			if t.Unsure || !last.refusedWith(mad.Invalid) || port+1 == len(r.guids) {
				return false
			}
			port++
			return true
		},
	})
	work.Timeout = createTimeout
	load, err := l.Client.Pass(ctx, "create", work)
	if len(load.Ops) > 0 && load.Ops[0].Requests.TimedOut+load.Ops[0].Requests.Abandoned > 0 {
		s.Report.Warn("a create had no answer, and may have left a group whose only member is " + human.GUID(r.guids[port]))
	}
	if r.mgid == (mad.GID{}) {
		return cmp.Or(err, errors.New("the SA made no group: "+last.String()))
	}
	s.Report.Find("mgid", 1, fmt.Sprintf("the SA has made the group %v", r.mgid))
	return err
}

// joinAll makes every port a member, and learns the group's parameters so that
// a join can create it again as it was.
func (r *rereg) joinAll(ctx context.Context, l *job.Load) error {
	template, op := &r.requests.join, stepJoin
	if r.private {
		template, op = &r.requests.create, stepCreate
	}
	var learned atomic.Bool
	var group mad.Member
	_, err := l.Client.Pass(ctx, "setup", each(len(r.guids), []string{"join"}, &sa.Steps{
		OnFill: func(t *engine.Task, request *ring.MAD) {
			r.state[t.ID] = unsure
			r.member(request, template, &r.mgid, r.guids[t.ID])
		},
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict {
			verdict := judgeMember(t, reply, &r.mgid, r.guids[t.ID])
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
func (r *rereg) dropAnchor(ctx context.Context, s *job.Session, l *job.Load) (err error) {
	anchor := r.local
	if anchor == r.guids[r.live[0]] {
		if anchor, err = l.Client.SMGUID(ctx, s.Target.Local.SMLID); err != nil {
			return err
		}
	}
	if anchor != 0 && !slices.Contains(r.guids, anchor) {
		check, join := sa.Question{Phase: "anchor", Op: "get"}, sa.Question{Phase: "anchor", Op: "join"}
		r.member(&check.Request, &r.check, &r.mgid, anchor)
		r.member(&join.Request, &r.requests.join, &r.mgid, anchor)
		reply, err := l.Client.Ask(ctx, check)
		if err == nil && reply != nil && reply.Status() == mad.NoRecords {
			r.anchor = anchor
			reply, err = l.Client.Ask(ctx, join)
		}
		if err != nil || reply != nil && reply.Status() == mad.OK {
			return err
		}
	}
	if r.private {
		return nil // its join makes it again
	}
	return fmt.Errorf("the leave of the only port could destroy %v, and no other port can hold it open: list two ports or more", r.mgid)
}
