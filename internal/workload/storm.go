package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/results"
)

// storm is one round of failover: it replaces the SM, starts the hosts, and tells what came of it.
type storm struct {
	*hosts
	starter *engine.Starter
	story   results.Failover
	// back is in the result, and loses the ports that verification finds outside their groups.
	back *results.Back
	// gaveUp says that it ended at --give-up, and collapsed that the SA was answering too late.
	gaveUp, collapsed bool
}

func newStorm(f *failover) *storm {
	s := &storm{hosts: newHosts(f), story: results.Failover{Cause: f.cause, OwnLIDs: f.ownLIDs, Notes: slices.Clone(f.notes)}}
	if f.replacesSM() {
		s.starter = engine.NewStarter(len(f.mine))
	}
	return s
}

func (s *storm) work() job.Work {
	return job.Work{Beside: s.beside, Amend: s.amend, SA: &engine.Load{
		Workload: s.hosts, Ops: hostOps, Policies: s.policies, Tasks: int64(len(s.mine)), Parts: s.parts(),
		AtOnce: true, Starter: s.starter, GiveUp: s.giveUp,
	}}
}

// beside replaces the SM, and then says why a storm whose joins are refused goes on.
func (s *storm) beside(ctx context.Context, start time.Time, over <-chan struct{}) error {
	if s.replacesSM() {
		ctx, cancel := context.WithDeadline(ctx, start.Add(s.giveUp))
		defer cancel()
		if err := s.replaceSM(ctx, start); err != nil && ctx.Err() == nil {
			return labError(ctx, err)
		}
	}
	select {
	case status := <-s.refused:
		if s.policies[opJoinMain].Retries == engine.Forever {
			s.session.UI.Note(fmt.Sprintf("%v; hosts try again until --give-up, at %v", failure{stepJoin, engine.Refused, status}, s.giveUp))
		}
	case <-over:
	}
	return nil
}

// replaceSM starts each host when the new master tells it. One that is not asked
// to register again has nothing to do, and is back when the SA is. One that is not told never comes back.
func (s *storm) replaceSM(ctx context.Context, start time.Time) error {
	index := make(map[uint64]int, len(s.mine))
	for i, port := range s.mine {
		index[port.guid] = i
	}
	var untold []int
	took, err := s.session.Target.Fabric.Do(ctx, lab.Action{Kind: s.cause}, func(told lab.Told) {
		if i, ok := index[told.GUID]; ok && told.Reregister {
			s.starter.Start(int64(i), told.Time)
		} else if ok {
			untold = append(untold, i)
		}
		delete(index, told.GUID)
	})
	since := func(t time.Time) int64 {
		if t.IsZero() {
			return 0
		}
		return max(int64(t.Sub(start)), 1)
	}
	f := &s.story
	f.DownNS, f.MasterNS, f.FirstToldNS, f.LastToldNS, f.OpenNS = since(took.Down), since(took.Master), since(took.FirstTold), since(took.LastTold), since(took.Up)
	if err != nil {
		return err
	}
	s.open.Store(f.OpenNS)
	for _, i := range untold {
		s.ports[i].untold = true
		s.starter.Start(int64(i), took.Up)
	}
	for _, i := range index {
		s.ports[i].missed = true
		s.starter.Start(int64(i), took.Up)
	}
	if len(untold) > 0 {
		f.Notes = append(f.Notes, "the new master did not ask "+human.Plural(len(untold), "host")+" to register again, so they sent nothing")
	}
	return nil
}

func (s *storm) isBack(i int) bool { return int(s.ports[i].done) == s.needed() }

func (s *storm) amend(l *results.Load) {
	s.latest, s.back = s, new(results.Back)
	s.gaveUp, s.collapsed = l.DurationNS >= int64(s.giveUp), l.Collapse() > 0
	s.countBack()
	s.splitTime(l.DurationNS)
	if len(s.notes) == 0 && l.Plan != nil && l.Plan.BehindNS > int64(pathGap) {
		s.story.Notes = append(s.story.Notes, "ibstress fell up to "+human.Duration(l.Plan.BehindNS)+" behind their timing, so real hosts would press harder; with CPUs to spare, try more --workers")
	}
	l.Storm, l.Back, l.Failover = true, s.back, &s.story
	if len(l.Ops) > opClassPortInfo && l.Ops[opClassPortInfo].Requests.Sent == 0 { // all were back before it was due
		l.Ops = l.Ops[:opClassPortInfo]
	}
}

func (s *storm) countBack() {
	back, times := results.Back{Ports: int64(s.listed)}, results.NewRecording()
	var order []int
	for i, port := range s.ports {
		if s.isBack(i) {
			order = append(order, i)
			if times.Record(port.end, 1); !port.retried {
				back.FirstTry++
			}
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(s.ports[b].end, s.ports[a].end) })
	for _, i := range order[:min(len(order), results.MaxStragglers)] {
		back.Stragglers = append(back.Stragglers, results.Straggler{GUID: human.GUID(s.mine[i].guid), TimeNS: s.ports[i].end})
	}
	back.Time = times.Histogram()
	*s.back = back
}

// splitTime says where the last port's time went. A storm that was cut short lasted to its end.
func (s *storm) splitTime(duration int64) {
	last := slices.MaxFunc(s.ports, func(a, b host) int { return cmp.Compare(a.end, b.end) })
	f, end := &s.story, last.end
	if s.gaveUp || end == 0 {
		end = duration
	}
	if s.replacesSM() {
		f.TakeoverNS = min(cmp.Or(f.MasterNS, end), end)
		f.RoutingNS = max(min(cmp.Or(f.OpenNS, end), end)-f.TakeoverNS, 0)
	}
	open := end - f.TakeoverNS - f.RoutingNS
	f.AsleepNS = min(last.asleep, open)
	f.QueueNS = open - f.AsleepNS
}

// errBacklog ends the checks after a storm that was given up: the SA may have minutes of work left.
var errBacklog = errors.New("the SA is still working off the storm")

// conclude names the ports that are not back, and verifies the others if the storm ran to its end.
func (s *storm) conclude(ctx context.Context, l *job.Load, whole bool) (err error) {
	s.latest = nil
	session, lost := s.session, make([]bool, len(s.ports))
	if s.gaveUp {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, hostTimeout, errBacklog)
		defer cancel()
	}
	if whole {
		err = s.verify(ctx, l, lost)
		for i := range s.ports {
			if lost[i] || !s.isBack(i) && !s.collapsed && s.back.Time.Count > 0 {
				s.blame[s.first+i].suspect.Store(true)
			}
		}
	}
	if whole && err == nil {
		err = s.blame.check(ctx, l, s.requests, &s.fabric)
	}
	if errors.Is(err, errBacklog) {
		if err = nil; s.back.Time.Count > 0 {
			session.Report.Warn("the ports that came back are not all verified: " + errBacklog.Error())
		}
	}
	s.blame.report(session, &s.fabric, s.failures)
	causeLost, causeLate, unreached := lostBecause(session), s.causeLate(), 0
	for i, port := range s.mine {
		switch failure, failed := s.failures.at(i); {
		case failed:
			session.Report.FailPort(port.guid, failure.String())
		case lost[i] && s.ports[i].untold:
			session.Report.FailPort(port.guid, "no member at the end: the new master neither had the membership nor asked the host to register again; check sa_db_file")
		case lost[i]:
			session.Report.FailPort(port.guid, causeOutside+causeLost)
		case s.ports[i].missed:
			session.Report.FailPort(port.guid, "the new master did not reach its port in its first sweep")
		case s.isBack(i), s.blame.excuses(s.first + i):
			continue
		case s.gaveUp:
			session.Report.FailPort(port.guid, causeLate)
		default:
			unreached++
		}
		s.ports[i].done = 0
	}
	session.Report.Unreached(unreached)
	s.countBack()
	clear(s.failures)
	return err
}

// causeLate is the failure of the ports that were still trying at --give-up.
func (s *storm) causeLate() string {
	why := "the SA had not answered in time"
	switch {
	case s.replacesSM() && s.story.MasterNS == 0:
		why = "no SM had taken over"
	case s.replacesSM() && s.story.OpenNS == 0:
		why = "the new master had not opened its SA"
	case s.collapsed:
		why = "collapse: the SA kept answering, but too late for the hosts"
	}
	return fmt.Sprintf("not back by --give-up, at %v: %s", s.giveUp, why)
}

// verify asks the SA for every membership of the ports that are back, and marks those that lack one.
func (s *storm) verify(ctx context.Context, l *job.Load, lost []bool) error {
	if s.back.Time.Count == 0 {
		return nil
	}
	missing := make([]bool, s.memberships())
	err := s.lookUp(ctx, l, "verify", s.isBack, func(t *engine.Task, end engine.End) {
		i, _ := s.nth(t.ID)
		missing[t.ID] = end == engine.Expected
		s.failures.note(i, stepCheck, t, end)
	})
	for id, gone := range missing {
		i, _ := s.nth(int64(id))
		lost[i] = lost[i] || gone
	}
	return err
}
