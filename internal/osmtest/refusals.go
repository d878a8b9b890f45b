package osmtest

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"ibstress/internal/human"
	"ibstress/internal/sa"
	"ibstress/mad"
)

// refusalChecks sends well-formed requests that an SA must refuse, while it holds some records that they might harm.
type refusalChecks struct {
	*session
	group   mad.Member
	service mad.Service
	// before has the SA's records; nil unless the set-up has passed.
	before []table
}

const (
	// noBlock is past the end of any table, and noPartition a key that no port is likely to have.
	noBlock, noPartition = 200, 0xfb57
	badCode              = mad.Exactly | 60

	byPathMTU, byPathRate = mad.PathMTUSelector | mad.PathMTU, mad.PathRateSelector | mad.PathRate

	byMultiPathMTU, byMultiPathRate mad.Mask = 3 << 10, 3 << 12
	byMultiPathPKey                 mad.Mask = 1 << 7
)

func (c *refusalChecks) steps() []step {
	refusing := func(name string, trials func() []trial) step {
		return step{"refusals", name, func() { c.refuseAll(trials) }}
	}
	steps := []step{
		{"refusals", "set-up", c.setUp},
		refusing("unknown ports", c.unknownPorts),
		refusing("paths that cannot be", c.impossiblePaths),
		refusing("joins that do not fit", c.unfitJoins),
		refusing("creates that do not fit", c.unfitCreates),
		refusing("leaves that do not fit", c.unfitLeaves),
		refusing("alias GUIDs", c.badAliases),
		refusing("services", c.badServices),
		refusing("subscriptions", c.badSubscriptions),
		refusing("blocks out of range", c.badBlocks),
		{"refusals", "nothing has changed", c.unchanged},
	}
	if c.Flow == Refusals { // last, as OpenSM does not survive it
		steps = append(steps, refusing("port numbers out of range", c.badPortNumbers))
	}
	return steps
}

func (c *refusalChecks) alias() uint64     { return c.aliasGUID(aliasEntry) }
func (c *refusalChecks) stranger() mad.GID { return c.gidOf(c.alias() + 1) }

// hold makes something that the clean-up undoes.
func (c *refusalChecks) hold(what string, do, undo sa.Request) {
	c.made.undo = append(c.made.undo, trial{what, undo})
	c.expect(mad.OK, trial{what, do})
}

func (c *refusalChecks) join(what string, mask mad.Mask, m mad.Member) {
	c.hold(what, memberRequest(mask, m).As(mad.Set), c.groups.leave(m.MGID, m.PortGID, m.JoinState))
}

func (c *refusalChecks) broadcast() mad.Member {
	return mad.Member{MGID: mad.BroadcastOf(c.PKey), PortGID: c.GID, JoinState: mad.NonMember}
}

func (c *refusalChecks) setUp() {
	if c.lacksRMPP() {
		return
	}
	c.hold("an alias GUID", aliasRequest(mad.Set, c.LID, aliasEntry, c.alias()), aliasRequest(mad.Delete, c.LID, aliasEntry, 0))
	c.group = c.groups.numbered(guardedGroup)
	c.join("a group", mad.CreateMask, c.group)
	asAlias := c.group
	asAlias.PortGID = c.gidOf(c.alias())
	if !c.Simulated { // the model knows members by their ports
		c.join("the alias's membership", mad.JoinMask, asAlias)
	}
	b := c.broadcast()
	known := c.askAll(memberRequest(mad.MemberMGID, b).WithKey(0), memberRequest(mad.MemberMGID|mad.MemberPortGID, b))
	if known[0].Is(mad.OK) && known[1].Is(mad.NoRecords) {
		c.join("a place in the broadcast group", mad.JoinMask, b)
		c.made.broadcast = &b.MGID // the multicast flow may add a full membership to that
	}
	c.service = c.services.service(guardedService)
	c.hold("a service", serviceRequest(wholeService, c.service).As(mad.Set), serviceRequest(mad.ServiceIdentity, c.service).As(mad.Delete))
	c.hold("a subscription", c.events.subscription(mad.TrapPortDown, true), c.events.subscription(mad.TrapPortDown, false))
	if records := c.records(); !c.failed() {
		c.before = records
	}
}

// trustedKey returns the SA's, without which it hides join states and P_Keys; 0 if that is not known.
func (c *refusalChecks) trustedKey() uint64 {
	if c.Key == 0 && c.Fabric.Status().Setup.Options["sa_key"] == "" {
		return defaultKey
	}
	return c.Key
}

// records returns what the refused requests must leave as it is.
func (c *refusalChecks) records() (all []table) {
	asAlias := mad.Member{PortGID: c.gidOf(c.alias())}
	for _, t := range []struct {
		name    string
		request sa.Request
		size    int
	}{
		{"groups", sa.Get(mad.AttrMCMember, 0, nil).WithKey(0), mad.MemberSize},
		{"this port's memberships", memberRequest(mad.MemberPortGID, c.group).WithKey(c.trustedKey()), mad.MemberSize},
		{"its alias's memberships", memberRequest(mad.MemberPortGID, asAlias).WithKey(c.trustedKey()), mad.MemberSize},
		{"services without a lease", sa.Get(mad.AttrService, 0, nil), mad.ServiceSize},
		{"subscriptions", sa.Get(mad.AttrInformInfoRecord, 0, nil), mad.InformRecordSize},
		{"GUIDs", sa.Get(mad.AttrGUIDInfo, 0, nil), mad.GUIDInfoSize},
	} {
		records, _ := c.recordsOf("the table of "+t.name, c.ask(t.request.Table()), t.size)
		if t.size == mad.ServiceSize {
			records = slices.DeleteFunc(records, func(r []byte) bool { return mad.ParseService(r).Lease != mad.Forever })
		}
		all = append(all, table{t.name, t.request.Attribute(), records})
	}
	return all
}

func (c *refusalChecks) isSetUp() bool {
	if c.before == nil {
		c.skip("the set-up has not passed")
	}
	return c.before != nil
}

func (c *refusalChecks) unchanged() {
	if !c.isSetUp() {
		return
	}
	tables := c.records()
	if c.failed() { // they are not all there
		return
	}
	for i, now := range tables {
		for _, change := range c.before[i].changesTo(now) {
			c.failf("in the table of %s, %s", now.name, change)
		}
	}
}

// refuseAll sends one request at a time, so that the last one sent is the one that has done harm.
// Each goes twice: a leak that happens once cannot be told from what OpenSM keeps until it ends.
func (c *refusalChecks) refuseAll(list func() []trial) {
	if !c.isSetUp() {
		return
	}
	trials := list()
	for _, t := range trials {
		for range 2 {
			r := c.ask(t.request)
			if !c.stillServes(t) {
				return
			}
			if !r.Answered || r.Status&mad.Busy != 0 || r.Status == mad.OK && !r.Empty() {
				c.failf("%s: %v, expected a refusal", t.what, r)
				break
			}
		}
	}
	c.note(human.Plural(len(trials), "request"))
}

// stillServes ends the run unless the SA answers a read and then a write, as it does not if it has kept its lock.
func (c *refusalChecks) stillServes(after trial) bool {
	for _, probe := range []sa.Request{sa.GetAt(mad.AttrNode, mad.ByLID, c.LID), c.groups.leave(mad.GID{}, c.GID, mad.FullMember)} {
		probe.Once = false
		if !c.ask(probe).Answered && c.ctx.Err() == nil {
			c.stopped = fmt.Errorf("%w after %s", errHung, after.what)
		}
	}
	return c.stopped == nil
}

var errHung = errors.New("the SA hangs, as if it had kept a lock,")

func (c *refusalChecks) unknownPorts() (trials []trial) {
	const unusedLID = mad.MaxLID
	for _, lid := range []uint16{unusedLID, mad.FirstMLID} {
		for _, attribute := range []mad.Attribute{
			mad.AttrNode, mad.AttrPortInfo, mad.AttrLink, mad.AttrSwitchInfo, mad.AttrSLToVL, mad.AttrVLArb, mad.AttrGUIDInfo,
			mad.AttrPKeyTable, mad.AttrLFT, mad.AttrMFT, mad.AttrSMInfo,
		} {
			trials = append(trials, described(sa.GetAt(attribute, mad.ByLID, lid)))
		}
	}
	here, stranger := []mad.GID{c.GID}, []mad.GID{c.stranger()}
	return append(trials,
		trial{"a path to an unknown port", pathByGID(c.GID, c.stranger())},
		trial{"a path from an unknown port", pathByGID(c.stranger(), c.GID)},
		trial{"a path to an unused LID", pathRequest(mad.PathSLID|mad.PathDLID, mad.Path{SLID: c.LID, DLID: unusedLID})},
		trial{"a path from an unused LID", pathRequest(mad.PathSLID|mad.PathDLID, mad.Path{SLID: unusedLID, DLID: c.LID})},
		trial{"a multipath to an unknown port", multiPathRequest(multiPathCounts, 0, here, stranger)},
		trial{"a multipath from an unknown port", multiPathRequest(multiPathCounts, 0, stranger, here)})
}

func described(r sa.Request) trial { return trial{"a " + r.String(), r} }

func (c *refusalChecks) impossiblePaths() []trial {
	sm, _ := c.view.nodeAt(c.SMLID)
	from, to := c.GID, c.gidOf(sm.PortGUID)
	path := func(mask mad.Mask, p mad.Path) sa.Request {
		p.SGID, p.DGID = from, to
		return pathRequest(mad.PathSGID|mad.PathDGID|mask, p)
	}
	trials := []trial{
		{"a path in a partition that does not exist", path(mad.PathPKey, mad.Path{PKey: noPartition})},
		{"a path with an MTU above 4,096", path(byPathMTU, mad.Path{MTU: mad.GreaterThan | mtu4096})},
		{"a path with an MTU below 256", path(byPathMTU, mad.Path{MTU: mad.LessThan | mtu256})},
		{"a path with an MTU above code 0", path(byPathMTU, mad.Path{MTU: mad.GreaterThan})},
		{"a path with an MTU below code 60", path(byPathMTU, mad.Path{MTU: mad.LessThan | badCode&codeBits})},
		{"a path with rate code 60", path(byPathRate, mad.Path{Rate: badCode})},
		{"a path with a rate above code 0", path(byPathRate, mad.Path{Rate: mad.GreaterThan})},
		{"a path with a rate below 2.5 Gb/s", path(byPathRate, mad.Path{Rate: mad.LessThan | rate2G5})},
		{"a path with half a ServiceID", path(1, mad.Path{})},
	}
	if c.LID != c.SMLID {
		trials = append(trials,
			trial{"a path whose SGID and SLID are different ports", path(mad.PathSLID, mad.Path{SLID: c.SMLID})},
			trial{"a path whose DGID and DLID are different ports", path(mad.PathDLID, mad.Path{DLID: c.LID})})
	}
	if c.Simulated { // the model's multipaths know no further components
		return trials
	}
	const pkeyAt, mtuAt, rateAt = 6, 10, 11
	for _, ends := range []int{1, 2} { // two and two ask for alternate paths, which an SA may choose by other code
		multi := func(what string, mask mad.Mask, at int, value ...byte) {
			sources, destinations := slices.Repeat([]mad.GID{from}, ends), slices.Repeat([]mad.GID{to}, ends)
			r := multiPathRequest(multiPathCounts|mad.MultiPathNumbPath|mask, uint8(ends), sources, destinations)
			copy(r.Record()[at:], value)
			trials = append(trials, trial{fmt.Sprintf("a multipath of %s %s", human.Plural(ends, "path"), what), r})
		}
		multi("in a partition that does not exist", byMultiPathPKey, pkeyAt, noPartition>>8, noPartition&0xff)
		multi("with MTU code 60", byMultiPathMTU, mtuAt, badCode)
		multi("with rate code 60", byMultiPathRate, rateAt, badCode)
	}
	return trials
}

// misfits returns requests of which each has one thing wrong.
type misfits struct {
	base   mad.Member
	mask   mad.Mask
	method mad.Method
	name   string
	trials []trial
}

func (m *misfits) add(what string, mask mad.Mask, change func(*mad.Member)) {
	record := m.base
	change(&record)
	m.trials = append(m.trials, trial{m.name + " " + what, memberRequest(m.mask|mask, record).As(m.method)})
}

// addCommon adds what no join, create or leave may have.
func (m *misfits) addCommon(c *refusalChecks) {
	m.add("for an unknown port", 0, func(r *mad.Member) { r.PortGID = c.stranger() })
	m.add("for a port of another subnet", 0, func(r *mad.Member) { r.PortGID.Set(c.GID.Prefix()^0xb57, c.GID.GUID()) })
	m.add("with no join state", 0, func(r *mad.Member) { r.JoinState = 0 })
	m.add("with MTU code 60", byMTU, func(r *mad.Member) { r.MTU = badCode })
	m.add("with rate code 60", byRate, func(r *mad.Member) { r.Rate = badCode })
}

func (c *refusalChecks) unfitJoins() (trials []trial) {
	for _, base := range []mad.Member{c.group, c.broadcast()} {
		base.JoinState = mad.SendOnlyNonMember
		m := misfits{base: base, mask: mad.JoinMask, method: mad.Set, name: "a join of " + base.MGID.String()}
		m.addCommon(c)
		m.add("with an MTU below 256", byMTU, func(r *mad.Member) { r.MTU = mad.LessThan | mtu256 })
		m.add("with a rate below 2.5 Gb/s", byRate, func(r *mad.Member) { r.Rate = mad.LessThan | rate2G5 })
		m.add("with P_Key 0", mad.MemberPKey, func(r *mad.Member) { r.PKey = 0 })
		if c.Fabric.Status().Setup.Options["mcgroup_join_validation"] == "" {
			m.add("with another Q_Key", mad.MemberQKey, func(r *mad.Member) { r.QKey = c.Tag + 1 })
			m.add("with another P_Key", mad.MemberPKey, func(r *mad.Member) { r.PKey = noPartition })
			m.add("with another SL", mad.MemberSL, func(r *mad.Member) { r.SL = 13 })
			m.add("with another traffic class", mad.MemberTClass, func(r *mad.Member) { r.TClass = 0xb5 })
			m.add("with another flow label", mad.MemberFlowLabel, func(r *mad.Member) { r.FlowLabel = 0x1b57 })
			m.add("with another hop limit", mad.MemberHopLimit, func(r *mad.Member) { r.HopLimit = 0xb5 })
		}
		trials = append(trials, m.trials...)
	}
	return trials
}

func (c *refusalChecks) unfitCreates() []trial {
	c.made.groups = true
	m := misfits{base: c.groups.numbered(impossibleGroup), mask: mad.CreateMask, method: mad.Set, name: "a create"}
	m.addCommon(c)
	m.add("with P_Key 0", 0, func(r *mad.Member) { r.PKey = 0 })
	m.add("in a partition that the port is not in", 0, func(r *mad.Member) { r.PKey = noPartition })
	m.add("that is faster than the port", byRate, func(r *mad.Member) { r.Rate = mad.Exactly | rate1200G })
	m.add("of an IPoIB group without a broadcast group", 0, func(r *mad.Member) { r.MGID = mad.AllNodes(noPartition) })
	return m.trials
}

func (c *refusalChecks) unfitLeaves() []trial {
	m := misfits{base: c.group, mask: mad.JoinMask, method: mad.Delete, name: "a leave"}
	m.addCommon(c)
	m.add("of a group that does not exist", 0, func(r *mad.Member) { r.MGID = c.mgid(linkLocalGroups, foreignGroup) })
	m.add("of a state that the port lacks", 0, func(r *mad.Member) { r.JoinState = mad.NonMember })
	m.add("of more states than the port has", 0, func(r *mad.Member) { r.JoinState = mad.FullMember | mad.NonMember })
	return m.trials
}

func (c *refusalChecks) badAliases() (trials []trial) {
	// The SA lists as many blocks as the port has.
	blocks, _ := c.recordsOf("this port's GUIDs", c.ask(sa.GetAt(mad.AttrGUIDInfo, mad.ByLID, c.LID).Table()), mad.GUIDInfoSize)
	for method, name := range map[mad.Method]string{mad.Set: "a Set", mad.Delete: "a Delete"} {
		add := func(what string, lid uint16, entry int) {
			trials = append(trials, trial{name + " of " + what, aliasRequest(method, lid, entry, c.stranger().GUID())})
		}
		add("an alias at an unused LID", mad.MaxLID, aliasEntry)
		add("the port's own GUID", c.LID, 0)
		add("an alias in the block after the last", c.LID, len(blocks)*mad.GUIDsInBlock)
		add("an alias in block 200", c.LID, noBlock*mad.GUIDsInBlock)
		trials = append(trials, trial{name + " of an alias without a block", sa.GetAt(mad.AttrGUIDInfo, mad.ByLID, c.LID).As(method)})
	}
	if !c.Simulated {
		trials = append(trials, trial{"a Delete of an alias that is in a group", aliasRequest(mad.Delete, c.LID, aliasEntry, 0)})
	}
	return trials
}

func (c *refusalChecks) badServices() []trial {
	foreign, unknown, absent := c.service, c.service, c.service
	foreign.PKey, unknown.GID = noPartition, c.stranger()
	absent.ID++
	return []trial{
		{"a service in a partition that the port is not in", serviceRequest(wholeService, foreign).As(mad.Set)},
		{"a service of an unknown port", serviceRequest(wholeService, unknown).As(mad.Set)},
		{"a service without an ID", serviceRequest(wholeService&^mad.ServiceID, absent).As(mad.Set)},
		{"a service without a GID", serviceRequest(wholeService&^mad.ServiceGID, absent).As(mad.Set)},
		{"a Delete of an unknown service", serviceRequest(mad.ServiceIdentity, absent).As(mad.Delete)},
		{"a Delete of a service in another partition", serviceRequest(mad.ServiceIdentity, foreign).As(mad.Delete)},
		{"a Delete of an unknown port's service", serviceRequest(mad.ServiceIdentity, unknown).As(mad.Delete)},
	}
}

func (c *refusalChecks) badSubscriptions() []trial {
	const gidAt, firstLIDAt, subscribeAt, badMKeyTrap = 0, 16, 23, 256
	with := func(at int, value ...byte) sa.Request {
		r := c.events.subscription(mad.TrapPortDown, true)
		copy(r.Record()[at:], value)
		return r
	}
	stranger := c.stranger()
	trials := []trial{
		{"a subscription whose Subscribe is 2", with(subscribeAt, 2)},
		{"the end of a subscription that was never made", c.events.subscription(mad.TrapGroupDeleted, false)},
	}
	if c.Simulated {
		return trials
	}
	return append(trials,
		trial{"a subscription to an unknown port's traps", with(gidAt, stranger[:]...)},
		trial{"a subscription to the traps of unused LIDs", with(firstLIDAt, mad.MaxLID>>8, mad.MaxLID&0xff)},
		trial{"a subscription to a security trap without the key", c.events.subscription(badMKeyTrap, true).WithKey(0)})
}

// anySwitch returns one, or else the local port's node.
func (c *refusalChecks) anySwitch() mad.Node {
	return append(c.view.nodesOf(mad.NodeSwitch), mad.Node{LID: c.LID})[0]
}

func (c *refusalChecks) badBlocks() []trial {
	lid := c.anySwitch().LID
	// OpenSM makes up an empty block of P_Keys, so any answer will do.
	const byBlock = 1 << 1
	pkeys := described(sa.GetAt(mad.AttrPKeyTable, mad.ByLID|byBlock, c.LID, noBlock).WithKey(c.trustedKey()))
	if r := c.ask(pkeys.request); c.stillServes(pkeys) && !r.Answered {
		c.failf("%s: %v", pkeys.what, r)
	}
	return []trial{
		described(sa.GetAt(mad.AttrGUIDInfo, mad.GUIDInfoByKey, c.LID, noBlock)),
		described(sa.GetAt(mad.AttrVLArb, mad.VLArbByKey, lid, 1, noBlock)),
		described(sa.GetAt(mad.AttrLFT, mad.LFTByKey, lid, noBlock)),
		described(sa.GetAt(mad.AttrMFT, mad.MFTByKey, lid, 0xf0, 0)),
	}
}

// badPortNumbers tries several, as it is a matter of luck what a read past a switch's ports finds.
func (c *refusalChecks) badPortNumbers() (trials []trial) {
	sw := c.anySwitch()
	if sw.Type != mad.NodeSwitch {
		c.skip("the SA shows this port no switch")
		return nil
	}
	for _, port := range []uint8{200, sw.Ports + 1, 100, 150, 254, math.MaxUint8} {
		if port <= sw.Ports {
			continue
		}
		trials = append(trials,
			described(sa.GetAt(mad.AttrSLToVL, mad.SLToVLByKey, sw.LID, port, port)),
			described(sa.GetAt(mad.AttrVLArb, mad.VLArbByKey, sw.LID, port, 1)),
			described(sa.GetAt(mad.AttrPortInfo, mad.ByLID|mad.PortByNumber, sw.LID, port)),
			described(sa.GetAt(mad.AttrLink, mad.ByLID|mad.LinkByFromPort, sw.LID, port)))
	}
	return trials
}
