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

// storm is one round of failover: it replaces the SM, starts the hosts, and reports what came of it.
type storm struct {
	*hosts
	// These two are in the result. Verification may later take ports out of reportedBack.
	record       results.Failover
	reportedBack results.Back
	// gaveUp says that it ended at --give-up, and collapsed that the SA was answering too late.
	gaveUp, collapsed bool
}

func newStorm(f *failover) *storm {
	record := results.Failover{Cause: string(cmp.Or(f.Cause, noCause)), OwnLIDs: f.ownLIDs, Notes: slices.Clone(f.notes)}
	return &storm{hosts: newHosts(f), record: record}
}

func (s *storm) work() job.Work {
	return job.Work{Beside: s.beside, Amend: s.amend, SA: &engine.Load{
		Workload:  s.hosts,
		Ops:       hostOps,
		Policies:  s.policies,
		Tasks:     int64(len(s.mine)),
		NewDriver: s.newDriver,
		Fanout:    s.requestsPerHost(),
		GiveUp:    s.giveUp,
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
	case status := <-s.firstRefusal:
		if s.policies[opJoinMain].Retries == engine.Forever {
			refusal := failure{stepJoin, engine.Refused, status}
			s.session.Run.UI.Note(fmt.Sprintf("%v; hosts try again until --give-up, at %v", refusal, s.giveUp))
		}
	case <-over:
	}
	return nil
}

// replaceSM has the lab change its master, and passes on to each host what the new one does to its port.
func (s *storm) replaceSM(ctx context.Context, start time.Time) error {
	since := func(t time.Time) int64 {
		if t.IsZero() {
			return 0
		}
		return max(int64(t.Sub(start)), 1)
	}
	unreached := make(map[uint64]int, len(s.mine))
	for i, port := range s.mine {
		unreached[port.guid] = i
	}
	var unasked []int
	takeover, err := s.session.Run.Target.Fabric.Do(ctx, lab.Action{Kind: string(s.Cause)}, func(port lab.Told) {
		i, first := unreached[port.GUID]
		delete(unreached, port.GUID)
		switch {
		case !first:
		case port.Reregister:
			s.notify(portEvent{host: i, kind: reregister, at: since(port.Time)})
		default:
			unasked = append(unasked, i)
		}
	})
	r := &s.record
	r.DownNS = since(takeover.Down)
	r.MasterNS = since(takeover.Master)
	r.FirstToldNS = since(takeover.FirstTold)
	r.LastToldNS = since(takeover.LastTold)
	r.OpenNS = since(takeover.Up)
	if err != nil {
		return err
	}
	s.saOpen.Store(r.OpenNS)
	for _, i := range unasked {
		s.notify(portEvent{host: i, kind: notAsked, at: r.OpenNS})
	}
	for _, i := range unreached {
		s.notify(portEvent{host: i, kind: notReached, at: r.OpenNS})
	}
	if len(unasked) > 0 {
		r.Notes = append(r.Notes,
			"the new master did not ask "+human.Plural(len(unasked), "host")+" to register again, so they sent nothing")
	}
	return nil
}

// amend completes the engine's record of the storm.
func (s *storm) amend(l *results.Load) {
	s.latest = s
	s.gaveUp = l.DurationNS >= int64(s.giveUp)
	s.collapsed = l.Collapse() > 0
	s.countBack()
	s.splitTime(l.DurationNS)
	if len(s.notes) == 0 && l.Plan != nil && l.Plan.BehindNS > int64(pathGap) {
		s.record.Notes = append(s.record.Notes, "ibstress fell up to "+human.Duration(l.Plan.BehindNS)+
			" behind their timing, so real hosts would press harder; with CPUs to spare, try more --workers")
	}
	l.Storm = true
	l.Back = &s.reportedBack
	l.Failover = &s.record
	l.LongestSilenceNS = max(l.LongestSilenceNS, s.outage(l.DurationNS))
	if len(l.Ops) > opClassPortInfo && l.Ops[opClassPortInfo].Requests.Sent == 0 { // all were back before it was due
		l.Ops = l.Ops[:opClassPortInfo]
	}
}

// outage returns for how long there was no SA. Hosts ask nothing until
// the new master has reached them, so their requests do not show all of it.
func (s *storm) outage(duration int64) int64 {
	if s.record.DownNS == 0 {
		return 0
	}
	return cmp.Or(s.record.OpenNS, duration) - s.record.DownNS
}

func (s *storm) countBack() {
	s.reportedBack = *s.back.result(s.guids())
	s.reportedBack.Ports = int64(s.listed) // those that the SM does not know are not back either
}

// splitTime says where the last port's time went. A storm that was cut short lasted to its end.
func (s *storm) splitTime(duration int64) {
	last := 0
	for i, port := range s.back {
		if port.at > s.back[last].at {
			last = i
		}
	}
	end := s.back[last].at
	if s.gaveUp || end == 0 {
		end = duration
	}
	r := &s.record
	if s.replacesSM() {
		r.TakeoverNS = min(cmp.Or(r.MasterNS, end), end)
		r.RoutingNS = max(min(cmp.Or(r.OpenNS, end), end)-r.TakeoverNS, 0)
	}
	withSA := end - r.TakeoverNS - r.RoutingNS
	r.AsleepNS = min(s.ports[last].asleep, withSA)
	r.QueueNS = withSA - r.AsleepNS
}

// errBacklog ends the checks after a storm that was given up: the SA may have minutes of work left.
var errBacklog = errors.New("the SA is still working off the storm")

// conclude names the ports that are not back, and verifies the others if the storm ran to its end.
func (s *storm) conclude(ctx context.Context, whole bool) (err error) {
	s.latest = nil
	lost := make([]bool, len(s.mine))
	if whole {
		err = s.examine(ctx, lost)
	}
	s.departures.report(s.session, &s.roster, s.failures)
	s.reportPorts(lost)
	s.countBack()
	clear(s.failures)
	return err
}

// examine marks the ports that came back and have lost a membership, and finds those that have left the fabric.
func (s *storm) examine(ctx context.Context, lost []bool) error {
	if s.gaveUp {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, hostTimeout, errBacklog)
		defer cancel()
	}
	if s.reportedBack.Time.Count == 0 { // then no one port is the cause
		return ignoreBacklog(s.departures.check(ctx, s.requests, &s.roster))
	}
	err := s.verify(ctx, lost)
	for i := range s.back {
		if lost[i] || !s.back[i].isBack() && !s.collapsed {
			s.departures[s.first+i].suspect.Store(true)
		}
	}
	if err == nil {
		err = s.departures.check(ctx, s.requests, &s.roster)
	}
	if errors.Is(err, errBacklog) {
		s.session.Find(results.FindingUnverified, 1, "the ports that came back are not all verified: "+errBacklog.Error())
	}
	return ignoreBacklog(err)
}

func ignoreBacklog(err error) error {
	if errors.Is(err, errBacklog) {
		return nil
	}
	return err
}

// verify asks the SA for every membership of the ports that are back, and marks those that lack one.
func (s *storm) verify(ctx context.Context, lost []bool) error {
	missing := make([]bool, s.memberships())
	isBack := func(i int) bool { return s.back[i].isBack() }
	err := s.lookUp(ctx, "verify", isBack, func(t *engine.Task, end engine.End) {
		i, _ := s.nth(t.ID)
		missing[t.ID] = end == engine.Expected
		s.failures.note(i, stepCheck, t, end)
	})
	for id := range missing {
		i, _ := s.nth(int64(id))
		lost[i] = lost[i] || missing[id]
	}
	return err
}

const (
	causeNotAsked = "no member at the end: the new master neither had the membership " +
		"nor asked the host to register again; check sa_db_file"
	causeNotReached = "the new master did not reach its port in its first sweep"
)

// reportPorts names each port that has failed with its cause, and no longer counts it as back.
func (s *storm) reportPorts(lost []bool) {
	causeLost, causeLate := causeOutside+lostBecause(s.session), s.causeLate()
	unreached := 0
	for i, port := range s.mine {
		failure, failed := s.failures.at(i)
		event := s.ports[i].event
		var cause string
		switch {
		case failed:
			cause = failure.String()
		case lost[i] && event == notAsked:
			cause = causeNotAsked
		case lost[i]:
			cause = causeLost
		case event == notReached:
			cause = causeNotReached
		case s.back[i].isBack(), s.departures.excuses(s.first + i):
			continue
		case s.gaveUp:
			cause = causeLate
		default:
			unreached++
			continue
		}
		s.session.FailPort(port.guid, cause)
		s.back[i].failed = true
	}
	s.session.Unreached(unreached)
}

// causeLate is the failure of the ports that were still trying at --give-up.
func (s *storm) causeLate() string {
	why := "the SA had not answered in time"
	switch {
	case s.replacesSM() && s.record.MasterNS == 0:
		why = "no SM had taken over"
	case s.replacesSM() && s.record.OpenNS == 0:
		why = "the new master had not opened its SA"
	case s.collapsed:
		why = "collapse: the SA kept answering, but too late for the hosts"
	}
	return fmt.Sprintf("not back by --give-up, at %v: %s", s.giveUp, why)
}
