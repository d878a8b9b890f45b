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
	// undo has the requests that remove all else, to be sent from the last to the first.
	undo []trial
}

func madeAnything() made {
	m := made{services: true, groups: true, subscriptions: map[uint16]bool{}}
	for trap := uint16(mad.TrapPortUp); trap <= mad.TrapGroupDeleted; trap++ {
		m.subscriptions[trap] = true
	}
	return m
}

func (m *made) anything() bool {
	return m.services || m.groups || m.broadcast != nil || m.subscriptions != nil || m.undo != nil
}

// cleanUp removes what bears the run's tag, and nothing else.
func (s *session) cleanUp() {
	// Writes wait in a queue of their own. One more goes through it, or a read could overtake them.
	s.ask(s.groups.leave(mad.GID{}, s.GID, mad.FullMember))
	for _, t := range slices.Backward(s.made.undo) {
		s.undo(t.what, t.request)
	}
	for _, trap := range slices.Sorted(maps.Keys(s.made.subscriptions)) {
		s.undo(fmt.Sprintf("the subscription to trap %d", trap), s.events.subscription(trap, false))
	}
	if s.made.broadcast != nil {
		s.undo("the membership of "+s.made.broadcast.String(), s.groups.leave(*s.made.broadcast, s.GID, mad.FullMember))
	}
	if s.made.services {
		s.services.remove()
	}
	if s.made.groups {
		s.groups.remove()
	}
}

// undo sends a request that removes something, which may be gone already, until it has an answer.
func (s *session) undo(what string, q sa.Request) {
	q.Once = false
	if r := s.ask(q); !r.Is(mad.OK) && !r.Is(mad.Invalid) && !r.Is(mad.NoRecords) {
		s.failf("%s may remain: %v", what, r)
	}
}
