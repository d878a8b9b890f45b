package workload

import (
	"cmp"
	"context"

	"ibstress/engine"
	"ibstress/internal/fabric"
	"ibstress/internal/job"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/ring"
)

// requests builds the MADs that several loads send, by patching templates.
type requests struct {
	session            *job.Session
	prefix, local, key uint64
	// group has the parameters with which a join creates its group.
	group                      mad.Member
	join, create, leave, check ring.MAD
	pathByGID, pathByLID       ring.MAD
	// anyPath may lead through any partition.
	anyPath ring.MAD
	// answers is nil unless the fabric is our own. strictJoins says that the SM refuses a join whose parameters are not its group's.
	answers     *fabric.Answers
	strictJoins bool
}

func newRequests(s *job.Session) *requests {
	local := s.Run.Target.Local
	r := &requests{session: s, prefix: local.Prefix, local: local.GUID, key: s.Plan.SMKey}
	status := s.Run.Target.Fabric.Status()
	r.strictJoins = status.Setup.Options["mcgroup_join_validation"] == ""
	if wiring := s.Run.Target.Wiring; wiring != nil {
		r.answers = wiring.Answers(status.PlainPaths)
	}
	member := mad.Member{JoinState: mad.FullMember}
	member.Put(mad.Request(&r.join, mad.Set, mad.AttrMCMember, mad.JoinMask, r.key).Data())
	member.Put(mad.Request(&r.leave, mad.Delete, mad.AttrMCMember, mad.JoinMask, r.key).Data())
	mad.Request(&r.check, mad.Get, mad.AttrMCMember, mad.MemberMGID|mad.MemberPortGID, r.key)
	r.setGroup(mad.Member{QKey: mad.IPoIBQKey, PKey: s.PKey()})

	path, mask := mad.Path{NumbPath: 1, Reversible: true}, mad.PathNumbPath|mad.PathReversible
	path.Put(mad.Request(&r.anyPath, mad.Get, mad.AttrPath, mask|mad.PathSGID|mad.PathDGID, r.key).Data())
	if s.Plan.PKey != 0 {
		path.PKey = s.PKey()
		mask |= mad.PathPKey
	}
	path.Put(mad.Request(&r.pathByGID, mad.Get, mad.AttrPath, mask|mad.PathSGID|mad.PathDGID, r.key).Data())
	path.Put(mad.Request(&r.pathByLID, mad.Get, mad.AttrPath, mask|mad.PathSLID|mad.PathDLID, r.key).Data())
	return r
}

// setGroup sets the parameters of the groups that joins create. An MTU or a
// rate of 0 is left to the SA, and so is the MLID.
func (r *requests) setGroup(g mad.Member) {
	mask := mad.CreateMask
	if g.MTU != 0 {
		g.MTU = mad.Exactly | g.MTU&0x3f
		mask |= mad.MemberMTUSelector | mad.MemberMTU
	}
	if g.Rate != 0 {
		g.Rate = mad.Exactly | g.Rate&0x3f
		mask |= mad.MemberRateSelector | mad.MemberRate
	}
	if g.HopLimit != 0 {
		mask |= mad.MemberHopLimit
	}
	g.MLID = 0
	g.JoinState = mad.FullMember
	g.Proxy = false
	r.group = g
	g.Put(mad.Request(&r.create, mad.Set, mad.AttrMCMember, mask, r.key).Data())
}

// broadcast asks for a partition's IPoIB broadcast group. Its MGID is zero if there is none.
func broadcast(ctx context.Context, s *job.Session, pkey uint16) (mad.Member, error) {
	q := sa.Question{Phase: "find-broadcast", Op: "get", Size: mad.MemberSize}
	want := mad.Member{MGID: mad.BroadcastOf(pkey)}
	want.Put(mad.Request(&q.Request, mad.Get, mad.AttrMCMember, mad.MemberMGID, 0).Data()) // the key would list its members
	reply, err := s.Client.Ask(ctx, q)
	if reply == nil || reply.Status() != mad.OK {
		return mad.Member{}, err
	}
	return mad.ParseMember(reply.Data()), err
}

// fitEveryPort gives new groups the broadcast group's MTU and rate, as hosts do, unless
// they have their own. The SA would take the first member's, and shut out slower ports.
func (r *requests) fitEveryPort(ctx context.Context) error {
	g := r.group
	b, err := broadcast(ctx, r.session, g.PKey)
	if err == nil && b.MGID == (mad.GID{}) && g.PKey != mad.DefaultPKey {
		b, err = broadcast(ctx, r.session, mad.DefaultPKey)
	}
	g.MTU, g.Rate = cmp.Or(g.MTU, b.MTU), cmp.Or(g.Rate, b.Rate)
	r.setGroup(g)
	return err
}

// member fills a request about a port's membership from one of the templates.
func (r *requests) member(request, template *ring.MAD, mgid *mad.GID, guid uint64) {
	*request = *template
	record := request[mad.HeaderSize:]
	*mad.MemberMGIDOf(record) = *mgid
	mad.MemberPortOf(record).Set(r.prefix, guid)
}

// losses tells a leave that an earlier attempt has carried out from one whose membership went
// with the SM. Both time out and are then refused, but a change of SM explains one for each member.
type losses struct {
	smChanges func() int
	explained []int32
}

func newLosses(s *job.Session, members int) losses {
	return losses{s.Run.SMChanges, make([]int32, members)}
}

// weigh corrects the verdict on the leave of member i.
func (l losses) weigh(t *engine.Task, verdict engine.Verdict, i int, sure bool) engine.Verdict {
	if sure && mad.Status(t.Status) == mad.Invalid {
		if n := int32(l.smChanges()); n > l.explained[i] {
			l.explained[i] = n
			return engine.VerdictFinal
		}
	}
	return verdict
}

// path fills a request for the path between two ports.
func (r *requests) path(request *ring.MAD, from, to uint64) {
	r.pathFrom(request, &r.pathByGID, from, to)
}

// pathFrom is path with another template.
func (r *requests) pathFrom(request, template *ring.MAD, from, to uint64) {
	*request = *template
	mad.PathSGIDOf(request[mad.HeaderSize:]).Set(r.prefix, from)
	mad.PathDGIDOf(request[mad.HeaderSize:]).Set(r.prefix, to)
}

// locate fills a request that fails with "no records" only if the SM no longer knows a port.
// A path to itself needs no route, and unlike a NodeRecord no search, but a limited member has none.
func (r *requests) locate(request *ring.MAD, port *endpoint) {
	if port.limited {
		(&mad.Node{PortGUID: port.guid}).Put(mad.Request(request, mad.Get, mad.AttrNode, mad.NodeByPortGUID, r.key).Data())
		return
	}
	*request = r.anyPath
	mad.PathSGIDOf(request[mad.HeaderSize:]).Set(r.prefix, port.guid)
	mad.PathDGIDOf(request[mad.HeaderSize:]).Set(r.prefix, port.guid)
}
