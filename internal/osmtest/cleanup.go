package osmtest

import (
	"fmt"
	"maps"
	"slices"

	"ibstress/internal/sa"
	"ibstress/mad"
)

// made says what a run may have left in the SA. It is set before a request is sent.
type made struct {
	services, groups bool
	// broadcast is a group of IPoIB that the local port was not in.
	broadcast     *mad.GID
	subscriptions map[uint16]bool // by trap
}

func madeAnything() made {
	m := made{services: true, groups: true, subscriptions: map[uint16]bool{}}
	for trap := uint16(mad.TrapPortUp); trap <= mad.TrapGroupDeleted; trap++ {
		m.subscriptions[trap] = true
	}
	return m
}

func (m *made) anything() bool {
	return m.services || m.groups || m.broadcast != nil || m.subscriptions != nil
}

// cleanUp removes what bears the run's tag, and nothing else.
func (s *session) cleanUp() {
	// Writes wait in a queue of their own. One more goes through it, or a read could overtake them.
	s.ask(s.leave(mad.GID{}, s.GID, mad.FullMember))
	for _, trap := range slices.Sorted(maps.Keys(s.made.subscriptions)) {
		s.undo(fmt.Sprintf("the subscription to trap %d", trap), s.subscription(trap, false))
	}
	if s.made.broadcast != nil {
		s.undo("the membership of "+s.made.broadcast.String(), s.leave(*s.made.broadcast, s.GID, mad.FullMember))
	}
	if s.made.services {
		s.removeServices()
	}
	if s.made.groups {
		s.removeGroups()
	}
}

// undo sends a request that removes something, which may be gone already, until it has an answer.
func (s *session) undo(what string, q sa.Request) {
	q.Once = false
	if r := s.ask(q); !r.Is(mad.OK) && !r.Is(mad.Invalid) && !r.Is(mad.NoRecords) {
		s.failf("%s may remain: %v", what, r)
	}
}

func (s *session) removeServices() {
	s.each(services, func(i int) sa.Request { return serviceRequest(mad.ServiceIdentity, s.service(i)).As(mad.Delete) }, func(int, sa.Reply) {})
	for i, r := range s.askServices(mad.Get, mad.ServiceIdentity) {
		if service := s.service(i); !r.Is(mad.NoRecords) {
			s.failf("%s may remain: a Get after its Delete got %v", serviceName(&service), r)
		}
	}
}

// ownGroups returns the groups that have the run's Q_Key. Without RMPP that is the first few.
func (s *session) ownGroups() (mgids []mad.GID) {
	const what = "the list of this run's groups"
	r := s.ask(memberRequest(mad.MemberQKey, mad.Member{QKey: s.Tag}).Table().WithKey(0))
	if !s.RMPP {
		r = r.Beginning()
	}
	records, _ := s.recordsOf(what, r, mad.MemberSize)
	for _, record := range records {
		if g := mad.ParseMember(record); g.QKey == s.Tag {
			mgids = append(mgids, g.MGID)
		} else {
			s.failf("%s has %v, whose Q_Key is 0x%x and not 0x%x", what, g.MGID, g.QKey, s.Tag)
		}
	}
	return mgids
}

// removeGroups leaves the run's groups in each way that they may have been joined. A group goes with its last full member.
func (s *session) removeGroups() {
	type way struct {
		port  mad.GID
		state uint8
	}
	ways := []way{{s.GID, mad.FullMember}, {}, {s.GID, mad.NonMember}, {s.GID, mad.SendOnlyNonMember}}
	tried := map[mad.GID]int{}
	for mgids := s.ownGroups(); len(mgids) > 0; mgids = s.ownGroups() {
		var leaves []sa.Request
		for _, mgid := range mgids {
			if tried[mgid] == len(ways) {
				continue
			}
			w := ways[tried[mgid]]
			if w.state == 0 {
				other, _ := s.otherCA()
				w = way{s.gidOf(other.PortGUID), mad.FullMember}
			}
			tried[mgid]++
			leaves = append(leaves, s.leave(mgid, w.port, w.state))
		}
		if leaves == nil {
			for _, mgid := range mgids {
				s.failf("group %v remains after its members left", mgid)
			}
			return
		}
		s.each(len(leaves), func(i int) sa.Request { return leaves[i] }, func(int, sa.Reply) {})
	}
}
