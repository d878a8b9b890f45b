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
	guardedGroup
	treeGroup
	selectedGroup
	sharedGroup
	// rejoinedGroups and rangeGroups are each the first of a few.
	rejoinedGroups, rangeGroups = 0x100, 0x200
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

// ownGroups makes and removes the groups that bear the run's tag.
type ownGroups struct{ *session }

// member returns the record with which the local port creates a group of the run's.
func (o *ownGroups) member(mgid mad.GID) mad.Member {
	return mad.Member{MGID: mgid, PortGID: o.GID, JoinState: mad.FullMember, QKey: o.Tag, PKey: o.PKey}
}

func (o *ownGroups) numbered(number int) mad.Member { return o.member(o.mgid(linkLocalGroups, number)) }

// join returns the request that joins or creates a group of the run's.
func (o *ownGroups) join(mask mad.Mask, m mad.Member) sa.Request {
	o.made.groups = true
	r := memberRequest(mask, m).As(mad.Set)
	r.Once = m.MGID == mad.GID{} // each makes another group
	return r
}

func (o *ownGroups) leave(mgid, port mad.GID, state uint8) sa.Request {
	return memberRequest(mad.JoinMask, mad.Member{MGID: mgid, PortGID: port, JoinState: state}).As(mad.Delete)
}

// memberOf returns the record in a reply, or fails the check.
func (o *ownGroups) memberOf(what string, r sa.Reply) (mad.Member, bool) {
	record, ok := o.recordOf(what, r, mad.MemberSize)
	if !ok {
		return mad.Member{}, false
	}
	return mad.ParseMember(record), true
}

func (o *ownGroups) create(m mad.Member) (mad.Member, bool) {
	return o.memberOf("creating "+m.MGID.String(), o.ask(o.join(mad.CreateMask, m)))
}

// listAll returns one record of each group. Without RMPP it asks for each MLID.
func (o *ownGroups) listAll() (groups []mad.Member) {
	if o.RMPP {
		table := o.ask(sa.Get(mad.AttrMCMember, 0, nil).Table().WithKey(0))
		records, _ := o.recordsOf("the table of groups", table, mad.MemberSize)
		for _, record := range records {
			groups = append(groups, mad.ParseMember(record))
		}
		return groups
	}
	n := mlids
	if info, _ := o.AnySwitch(o.ctx); info != nil && mad.MulticastCapOf(info) > 0 {
		n = min(n, int(mad.MulticastCapOf(info)))
	}
	byMLID := func(i int) sa.Request {
		return memberRequest(mad.MemberMLID, mad.Member{MLID: uint16(mad.FirstMLID + i)}).WithKey(0)
	}
	o.each(n, byMLID, func(i int, r sa.Reply) {
		if r.Is(mad.NoRecords) || r.Is(mad.TooManyRecords) { // IPv6 groups may share an MLID
			return
		}
		if g, ok := o.memberOf(fmt.Sprintf("the group at MLID 0x%X", mad.FirstMLID+i), r); ok {
			groups = append(groups, g)
		}
	})
	return groups
}

// groupFields is the fields that a group takes from its creator.
func groupFields(m *mad.Member) []field {
	return []field{
		{"MGID", m.MGID.String()}, {"Q_Key", fmt.Sprintf("0x%08x", m.QKey)},
		{"partition", fmt.Sprintf("0x%04x", m.PKey&0x7fff)},
		{"SL", fmt.Sprint(m.SL)}, {"traffic class", fmt.Sprint(m.TClass)}, {"flow label", fmt.Sprint(m.FlowLabel)},
	}
}

// chosenFields is those that the SA may choose for a group, and must then tell every member.
func chosenFields(m *mad.Member) []field {
	return []field{
		{"MLID", fmt.Sprintf("0x%X", m.MLID)}, {"scope", fmt.Sprint(m.Scope)}, {"MTU code", fmt.Sprint(m.MTU & codeBits)},
		{"rate code", fmt.Sprint(m.Rate & codeBits)}, {"packet lifetime", fmt.Sprint(m.Life & codeBits)},
	}
}

// freshMLID fails the check unless a new group has an MLID that is not among those taken, and then takes it.
func (o *ownGroups) freshMLID(g *mad.Member, taken map[uint16]mad.GID) {
	switch other, shared := taken[g.MLID]; {
	case g.MLID < mad.FirstMLID || g.MLID == noLID:
		o.failf("group %v has LID 0x%X, which is no MLID", g.MGID, g.MLID)
	case shared:
		o.failf("groups %v and %v both have MLID 0x%X", other, g.MGID, g.MLID)
	}
	taken[g.MLID] = g.MGID
}

// selecting returns a join that selects an MTU or a rate, whichever is not zero.
func (o *ownGroups) selecting(mask mad.Mask, m mad.Member, mtu, rate uint8) sa.Request {
	m.MTU, m.Rate = mtu, rate
	if mtu != 0 {
		mask |= byMTU
	}
	if rate != 0 {
		mask |= byRate
	}
	return o.join(mask, m)
}

func (o *ownGroups) destroy(m *mad.Member) bool {
	return o.expect(mad.OK, trial{"leaving " + m.MGID.String(), o.leave(m.MGID, o.GID, mad.FullMember)})
}

// list returns the groups that have the run's Q_Key. Without RMPP that is the first few.
func (o *ownGroups) list() (mgids []mad.GID) {
	const what = "the list of this run's groups"
	r := o.ask(memberRequest(mad.MemberQKey, mad.Member{QKey: o.Tag}).Table().WithKey(0))
	if !o.RMPP {
		r = r.Beginning()
	}
	records, _ := o.recordsOf(what, r, mad.MemberSize)
	for _, record := range records {
		if g := mad.ParseMember(record); g.QKey == o.Tag {
			mgids = append(mgids, g.MGID)
		} else {
			o.failf("%s has %v, whose Q_Key is 0x%x and not 0x%x", what, g.MGID, g.QKey, o.Tag)
		}
	}
	return mgids
}

// remove leaves the run's groups in each way that they may have been joined. A group goes with its last full member.
func (o *ownGroups) remove() {
	type way struct {
		port  mad.GID
		state uint8
	}
	ways := []way{{o.GID, mad.FullMember}, {}, {o.GID, mad.NonMember}, {o.GID, mad.SendOnlyNonMember}}
	tried := map[mad.GID]int{}
	for mgids := o.list(); len(mgids) > 0; mgids = o.list() {
		var leaves []sa.Request
		for _, mgid := range mgids {
			if tried[mgid] == len(ways) {
				continue
			}
			w := ways[tried[mgid]]
			if w.state == 0 {
				other, _ := o.view.otherCA()
				w = way{o.gidOf(other.PortGUID), mad.FullMember}
			}
			tried[mgid]++
			leaves = append(leaves, o.leave(mgid, w.port, w.state))
		}
		if leaves == nil {
			for _, mgid := range mgids {
				o.failf("group %v remains after its members left", mgid)
			}
			return
		}
		o.each(len(leaves), func(i int) sa.Request { return leaves[i] }, func(int, sa.Reply) {})
	}
}
