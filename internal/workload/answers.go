package workload

import (
	"cmp"
	"sync/atomic"

	"ibstress/engine"
	"ibstress/mad"
	"ibstress/ring"
)

// This file holds the SA's answers against their requests, against each other, and against a lab's fabric.

// judgeStatus weighs a reply by its status and its length alone.
func judgeStatus(t *engine.Task, reply []byte, size int) engine.Verdict {
	switch {
	case t.Status != 0:
		return engine.VerdictRefused
	case !mad.Holds(reply, size):
		return engine.VerdictMalformed
	}
	return engine.VerdictSucceeded
}

// judgeLookUp weighs the reply to a Get whose record may well not exist.
func judgeLookUp(t *engine.Task, reply []byte, size int) engine.Verdict {
	if mad.Status(t.Status) == mad.NoRecords {
		return engine.VerdictExpected
	}
	return judgeStatus(t, reply, size)
}

// judgePath weighs the reply to a request that path has filled.
func (r *requests) judgePath(t *engine.Task, reply []byte, from, to uint64) engine.Verdict {
	return r.judgePathOf(t, reply, &r.pathByGID, &endpoint{guid: from}, &endpoint{guid: to})
}

// judgePathOf weighs the reply to a request from a template. The ports' LIDs count if it names them.
func (r *requests) judgePathOf(t *engine.Task, reply []byte, template *ring.MAD, from, to *endpoint) engine.Verdict {
	if verdict := judgeStatus(t, reply, mad.PathSize); verdict != engine.VerdictSucceeded {
		return verdict
	}
	asked, record := mad.Message(template[:]), reply[mad.HeaderSize:]
	byGIDAlone := asked.Mask()&(mad.PathSLID|mad.PathPKey) == 0
	if r.answers == nil && byGIDAlone && mad.PathSGIDOf(record).GUID() == from.guid && mad.PathDGIDOf(record).GUID() == to.guid {
		return engine.VerdictSucceeded // no more is known
	}
	got := mad.ParsePath(record)
	want := got
	byLID := asked.Mask()&mad.PathSLID != 0
	if byLID {
		want.SLID, want.DLID = from.lid, to.lid
	}
	if !byLID || r.answers != nil && r.answers.SameAddresses() {
		want.SGID.Set(got.SGID.Prefix(), from.guid)
		want.DGID.Set(got.DGID.Prefix(), to.guid)
	}
	if asked.Mask()&mad.PathPKey != 0 {
		want.PKey = inPartition(mad.PathPKeyOf(asked.Data()), got.PKey)
	}
	if r.answers != nil {
		r.answers.CorrectPath(&want)
	}
	if want == got {
		return engine.VerdictSucceeded
	}
	var wanted, answered [mad.PathSize]byte
	want.Put(wanted[:])
	got.Put(answered[:])
	r.session.Compare(mad.AttrPath, wanted[:], answered[:])
	return engine.VerdictWrong
}

// inPartition returns the key of one partition, with the membership of another key.
func inPartition(pkey, membership uint16) uint16 {
	return pkey&^fullMembership | membership&fullMembership
}

// isAbout reports whether a good reply has the record of a group and a port.
func isAbout(t *engine.Task, reply []byte, mgid *mad.GID, guid uint64) bool {
	if t.Status != 0 || !mad.Holds(reply, mad.MemberSize) {
		return false
	}
	record := reply[mad.HeaderSize:]
	return *mad.MemberMGIDOf(record) == *mgid && mad.MemberPortOf(record).GUID() == guid
}

// judgeMember holds the record in a reply against a group and a port. correct overwrites any other field that is wrong.
func (r *requests) judgeMember(
	t *engine.Task, reply []byte, mgid *mad.GID, guid uint64, correct func(mad.Member) mad.Member,
) engine.Verdict {
	if verdict := judgeStatus(t, reply, mad.MemberSize); verdict != engine.VerdictSucceeded {
		return verdict
	}
	got := mad.ParseMember(reply[mad.HeaderSize:])
	want := correct(got)
	want.MGID = *mgid
	want.PortGID.Set(got.PortGID.Prefix(), guid)
	if want == got {
		return engine.VerdictSucceeded
	}
	var wanted, answered [mad.MemberSize]byte
	want.Put(wanted[:])
	got.Put(answered[:])
	r.session.Compare(mad.AttrMCMember, wanted[:], answered[:])
	return engine.VerdictWrong
}

// judgeJoin weighs the reply to a join from a template. group, if not nil, has what other members were told.
func (r *requests) judgeJoin(
	t *engine.Task, reply []byte, template *ring.MAD, mgid *mad.GID, guid uint64, group *groupFacts,
) engine.Verdict {
	if isAbout(t, reply, mgid, guid) {
		record := reply[mad.HeaderSize:]
		if group == nil && isAsCreated(record, template) || group != nil && group.isAsFirst(record) {
			return engine.VerdictSucceeded
		}
	}
	return r.judgeMember(t, reply, mgid, guid, func(m mad.Member) mad.Member {
		request := mad.Message(template[:])
		asked := mad.ParseMember(request.Data())
		m.JoinState |= asked.JoinState
		if !isMLID(m.MLID) {
			m.MLID = mad.FirstMLID
		}
		if r.strictJoins {
			takeAsked(&m, &asked, request.Mask())
		}
		if group != nil {
			group.correct(&m)
		}
		return m
	})
}

func isMLID(lid uint16) bool { return lid >= mad.FirstMLID && lid != 0xffff }

// isAsCreated reports whether a record has an MLID, and just the parameters and the join state of a create.
func isAsCreated(record []byte, create *ring.MAD) bool {
	const qkey, mtu, life, sl, state = 32, 38, 43, 44, 48
	asked := create[mad.HeaderSize:]
	return isMLID(mad.MemberMLIDOf(record)) && [4]byte(record[qkey:]) == [4]byte(asked[qkey:]) &&
		[life - mtu]byte(record[mtu:]) == [life - mtu]byte(asked[mtu:]) && [4]byte(record[sl:]) == [4]byte(asked[sl:]) &&
		record[state]&0xf == asked[state]&0xf
}

// takeAsked gives a member's record the parameters that its join has asked for.
func takeAsked(m, asked *mad.Member, mask mad.Mask) {
	if mask&mad.MemberPKey != 0 {
		m.PKey = inPartition(asked.PKey, m.PKey)
	}
	if mask&mad.CreateMask == mad.CreateMask {
		m.QKey, m.SL = asked.QKey, asked.SL
		m.TClass, m.FlowLabel = asked.TClass, asked.FlowLabel
	}
	if mask&mad.MemberMTU != 0 {
		m.MTU = cmp.Or(asked.MTU, m.MTU)
	}
	if mask&mad.MemberRate != 0 {
		m.Rate = cmp.Or(asked.Rate, m.Rate)
	}
}

// groupFacts is the first record of a group that the SA has given, with which all later ones must agree.
// Workers use it side by side.
type groupFacts struct {
	claimed, known atomic.Bool
	first          mad.Member
	encoded        [mad.MemberSize]byte
	// remade says that the group may have gone and come again, and smChanges counts what would have had that effect.
	remade    atomic.Bool
	smChanges func() int
}

// isAsFirst reports whether a record has the first one's bytes from its Q_Key to its join state, as nearly all do.
func (g *groupFacts) isAsFirst(record []byte) bool {
	const from, to = 32, 49
	return g.known.Load() && [to - from]byte(record[from:]) == [to - from]byte(g.encoded[from:])
}

func (g *groupFacts) correct(m *mad.Member) {
	if !g.known.Load() {
		if g.claimed.CompareAndSwap(false, true) {
			g.first = *m
			m.Put(g.encoded[:])
			g.known.Store(true)
		}
		return
	}
	want := g.first
	want.MGID, want.PortGID, want.Proxy = m.MGID, m.PortGID, m.Proxy
	want.Scope, want.JoinState = m.Scope, m.JoinState
	if want == *m || g.remade.Load() {
		return
	}
	if g.smChanges() > 0 {
		g.remade.Store(true)
		return
	}
	*m = want
}

// mlid returns the group's, if it is known to be the same still, and else 0.
func (g *groupFacts) mlid() uint16 {
	if !g.known.Load() || g.remade.Load() || g.smChanges() > 0 {
		return 0
	}
	return g.first.MLID
}

// judgeLeave weighs the reply to the leave of a port that is perhaps no member: because the
// caller is not sure, or because an earlier attempt may have taken effect.
func (r *requests) judgeLeave(t *engine.Task, reply []byte, mgid *mad.GID, guid uint64, sure bool) engine.Verdict {
	if mad.Status(t.Status) == mad.Invalid && (t.Unsure || !sure) {
		return engine.VerdictExpected
	}
	if isAbout(t, reply, mgid, guid) {
		return engine.VerdictSucceeded
	}
	return r.judgeMember(t, reply, mgid, guid, func(m mad.Member) mad.Member { return m })
}
