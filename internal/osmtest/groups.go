package osmtest

import (
	"fmt"

	"ibstress/internal/sa"
	"ibstress/mad"
)

// The first halves of a run's MGIDs. The second is its tag and a number.
const (
	linkLocalGroups = 0xff12_a01c_fe80_0000
	wideGroups      = 0xff1f_a01c_fe80_0000
	wellKnownGroups = 0xff02_0000_0000_0000
	// saGroups begins the MGIDs that an SA makes up.
	saGroups = 0xff12_a01b
)

// The numbers of a run's groups, by what they are for.
const (
	incompleteGroup = iota + 1
	impossibleGroup
	joinedGroup
	namedGroup
	invalidGroup
	stateGroup
	foreignGroup
	proxyGroup
	reportedGroup
	unreportedGroup
	lastGroup
	// fillerGroups is the first of those that use up the MLIDs.
	fillerGroups = 0x10000
)

// mlids is the most MLIDs that a subnet has.
const mlids = 0xffff - mad.FirstMLID

func (c *Config) mgid(prefix uint64, number int) mad.GID {
	return mad.MakeGID(prefix, uint64(c.Tag)<<32|uint64(number))
}

func memberRequest(mask mad.Mask, m mad.Member) sa.Request {
	return sa.GetLike(mad.AttrMCMember, mask, &m)
}

// member returns the record with which the local port creates a group of the run's.
func (s *session) member(mgid mad.GID) mad.Member {
	return mad.Member{MGID: mgid, PortGID: s.GID, JoinState: mad.FullMember, QKey: s.Tag, PKey: s.PKey}
}

func (s *session) ownGroup(number int) mad.Member { return s.member(s.mgid(linkLocalGroups, number)) }

// join returns the request that joins or creates a group of the run's.
func (s *session) join(mask mad.Mask, m mad.Member) sa.Request {
	s.made.groups = true
	r := memberRequest(mask, m).As(mad.Set)
	r.Once = m.MGID == mad.GID{} // each makes another group
	return r
}

func (s *session) leave(mgid, port mad.GID, state uint8) sa.Request {
	return memberRequest(mad.JoinMask, mad.Member{MGID: mgid, PortGID: port, JoinState: state}).As(mad.Delete)
}

// memberOf returns the record in a reply, or fails the check.
func (s *session) memberOf(what string, r sa.Reply) (mad.Member, bool) {
	record, ok := s.recordOf(what, r, mad.MemberSize)
	if !ok {
		return mad.Member{}, false
	}
	return mad.ParseMember(record), true
}

func (s *session) create(m mad.Member) (mad.Member, bool) {
	return s.memberOf("creating "+m.MGID.String(), s.ask(s.join(mad.CreateMask, m)))
}

// otherCA returns a CA port on another node than the local port and, if there is one, than the SM.
func (s *session) otherCA() (other mad.Node, ok bool) {
	nodeAt := map[uint16]uint64{}
	cas := s.nodesOf(mad.NodeCA)
	for _, n := range cas {
		nodeAt[n.LID] = n.NodeGUID
	}
	for _, n := range cas {
		if n.NodeGUID != nodeAt[s.LID] {
			if other, ok = n, true; n.NodeGUID != nodeAt[s.SMLID] {
				break
			}
		}
	}
	return other, ok
}

// listGroups returns one record of each group. Without RMPP it asks for each MLID.
func (s *session) listGroups() (groups []mad.Member) {
	if s.RMPP {
		records, _ := s.recordsOf("the table of groups", s.ask(sa.Get(mad.AttrMCMember, 0, nil).Table().WithKey(0)), mad.MemberSize)
		for _, record := range records {
			groups = append(groups, mad.ParseMember(record))
		}
		return groups
	}
	n := mlids
	if info, _ := s.AnySwitch(s.ctx); info != nil && mad.MulticastCapOf(info) > 0 {
		n = min(n, int(mad.MulticastCapOf(info)))
	}
	byMLID := func(i int) sa.Request {
		return memberRequest(mad.MemberMLID, mad.Member{MLID: uint16(mad.FirstMLID + i)}).WithKey(0)
	}
	s.each(n, byMLID, func(i int, r sa.Reply) {
		if r.Is(mad.NoRecords) || r.Is(mad.TooManyRecords) { // IPv6 groups may share an MLID
			return
		}
		if g, ok := s.memberOf(fmt.Sprintf("the group at MLID 0x%X", mad.FirstMLID+i), r); ok {
			groups = append(groups, g)
		}
	})
	return groups
}

// groupFields is the fields that a group takes from its creator.
func groupFields(m *mad.Member) []field {
	return []field{
		{"MGID", m.MGID.String()}, {"Q_Key", fmt.Sprintf("0x%08x", m.QKey)}, {"partition", fmt.Sprintf("0x%04x", m.PKey&0x7fff)},
		{"SL", fmt.Sprint(m.SL)}, {"traffic class", fmt.Sprint(m.TClass)}, {"flow label", fmt.Sprint(m.FlowLabel)},
	}
}

// freshMLID fails the check unless a new group has an MLID that is not among those taken, and then takes it.
func (s *session) freshMLID(g *mad.Member, taken map[uint16]mad.GID) {
	switch other, shared := taken[g.MLID]; {
	case g.MLID < mad.FirstMLID || g.MLID == noLID:
		s.failf("group %v has LID 0x%X, which is no MLID", g.MGID, g.MLID)
	case shared:
		s.failf("groups %v and %v both have MLID 0x%X", other, g.MGID, g.MLID)
	}
	taken[g.MLID] = g.MGID
}
