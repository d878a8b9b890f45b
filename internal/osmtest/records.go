package osmtest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"ibstress/internal/human"
	"ibstress/internal/inventory"
	"ibstress/internal/sa"
	"ibstress/mad"
)

var be = binary.BigEndian

const (
	// noLID is the permissive LID, which no port has.
	noLID = 0xffff
	// defaultKey is OpenSM's SA key unless it is given another. osmtest always uses it.
	defaultKey = 1
	// wrongKey is made from the right one by exclusive or.
	wrongKey = 0x0bad_0bad_0bad_0bad
)

// recordChecks is the checks of the validate flow that need no inventory.
type recordChecks struct{ *session }

func (c *recordChecks) steps() []step {
	return []step{
		{"validate", "unknown LIDs", c.unknownLIDs},
		{"validate", "links by destination", c.linksByDestination},
		{"validate", "paths to groups and routers", c.unusualPaths},
		{"validate", "selectors of a path", c.pathSelectors},
		{"validate", "multipath", c.multiPath},
		{"validate", "bad multipath requests", c.badMultiPath},
		{"validate", "GUID info", c.guidInfo},
		{"validate", "P_Key table", c.pkeyTable},
		{"validate", "P_Key table without the key", func() {
			keyless := sa.GetAt(mad.AttrPKeyTable, mad.ByLID, c.LID).Table().WithKey(0)
			c.expectRefusal(trial{"Get without the SA key", keyless})
		}},
		{"validate", "switch info", c.switchInfo},
		{"validate", "unicast forwarding", c.unicastForwarding},
		{"validate", "multicast forwarding", c.multicastForwarding},
		{"validate", "SM info", c.smInfo},
		{"validate", "further whole tables", c.furtherTables},
		{"validate", "read-only records", c.readOnly},
		{"validate", "wrong SM_Key", func() {
			r := c.ask(sa.GetAt(mad.AttrPortInfo, mad.ByLID, c.LID).WithKey(c.Key ^ wrongKey).SentOnce())
			if r.Answered {
				c.failf("a PortInfoRecord Get with a wrong key: %v, expected no answer", r)
			}
		}},
	}
}

func (c *recordChecks) unknownLIDs() {
	c.expectRefusal(
		trial{"the node at LID 0xFFFF", sa.GetAt(mad.AttrNode, mad.ByLID, noLID)},
		trial{"the port at LID 0xFFFF", sa.GetAt(mad.AttrPortInfo, mad.ByLID, noLID)},
		trial{"the GUIDs at LID 0xFFFF", sa.GetAt(mad.AttrGUIDInfo, mad.ByLID, noLID)},
		trial{"the path from here to LID 0xFFFF", byKey(inventory.Path, inventory.MakeKey(c.LID, noLID))},
		trial{"the path from LID 0xFFFF to itself", byKey(inventory.Path, inventory.MakeKey(noLID, noLID))},
	)
}

// linksByDestination asks for the local port's first link from both of its ends.
func (c *recordChecks) linksByDestination() {
	const fromPort, toPort, toLID = 2, 3, 4
	links := c.ask(sa.GetAt(mad.AttrLink, mad.ByLID, c.LID).Table())
	if c.Limited && links.Empty() {
		c.skip("the SA hides this port's switch from a limited member")
		return
	}
	out, ok := c.recordOf("the links from here", links, mad.LinkSize)
	if !ok {
		return
	}
	back := []byte{out[toLID], out[toLID+1], out[toPort], out[fromPort], out[0], out[1]}
	const byToPort = 1 << 2
	got, ok := c.recordOf("the link to here", c.ask(sa.Get(mad.AttrLink, byToPort|mad.LinkByToLID, back)), mad.LinkSize)
	if ok {
		for _, d := range inventory.FromWire(inventory.Link, back).Compare(got) {
			c.failf("the link to here: %s is %s, but %s by the link from here", d.Field, d.Got, d.Want)
		}
	}
	loop := sa.GetAt(mad.AttrLink, mad.ByLID|mad.LinkByToLID, c.LID, 0, 0, out[0], out[1])
	c.expect(mad.NoRecords, trial{"a link from here to here", loop})
}

// unusualPaths wants only an answer: whether there is a path depends on routers and partitions.
func (c *recordChecks) unusualPaths() {
	siteGroup := mad.Broadcast
	siteGroup[1] = 0x15
	var trials []trial
	otherSubnet := mad.MakeGID(c.GID.Prefix()^0xff, c.GID.GUID())
	siteLocal := mad.MakeGID(0xfec0<<48|1, c.GID.GUID())
	for _, to := range []mad.GID{mad.Broadcast, siteGroup, otherSubnet, siteLocal} {
		trials = append(trials, trial{"the path to " + to.String(), pathByGID(c.GID, to)})
	}
	for i, r := range c.try(trials) {
		if !r.Answered {
			c.failf("%s: %v", trials[i].what, r)
		}
	}
}

const multiPathCounts = mad.MultiPathSources | mad.MultiPathDestinations

func multiPathRequest(mask mad.Mask, paths uint8, sources, destinations []mad.GID) sa.Request {
	r := sa.Get(mad.AttrMultiPath, mask, nil).As(mad.GetMulti)
	mad.PutMultiPath(r.Record(), paths, sources, destinations)
	return r
}

func (c *recordChecks) lacksMultiPath() bool {
	lacks := c.capabilities&mad.CapMultiPath == 0
	if lacks {
		c.skip("the SM lacks MultiPathRecords")
	}
	return lacks
}

func (c *recordChecks) multiPath() {
	if c.lacksMultiPath() {
		return
	}
	sm, ok := c.view.nodeAt(c.SMLID)
	if !ok {
		return
	}
	from, to := c.GID, c.gidOf(sm.PortGUID)
	trials := []trial{
		{"one path to the SM", multiPathRequest(multiPathCounts, 0, []mad.GID{from}, []mad.GID{to})},
		{"two paths to the SM", multiPathRequest(multiPathCounts|mad.MultiPathNumbPath, 2,
			[]mad.GID{from, from}, []mad.GID{to, to})},
	}
	for i, r := range c.try(trials) {
		if record, ok := c.recordOf(trials[i].what, r, mad.PathSize); ok {
			if p := mad.ParsePath(record); p.SGID != from || p.DGID != to {
				c.failf("%s: it runs from %v to %v, not from %v to %v", trials[i].what, p.SGID, p.DGID, from, to)
			}
		}
	}
}

func (c *recordChecks) badMultiPath() {
	here, group := []mad.GID{c.GID}, []mad.GID{mad.Broadcast}
	if !c.lacksMultiPath() {
		c.expectRefusal(
			trial{"no counts", multiPathRequest(0, 0, nil, nil)},
			trial{"no count of destinations", multiPathRequest(mad.MultiPathSources, 0, here, nil)},
			trial{"a group as destination", multiPathRequest(multiPathCounts, 0, here, group)},
			trial{"a group as source", multiPathRequest(multiPathCounts, 0, group, here)},
		)
	}
}

func (c *recordChecks) guidInfo() {
	q := sa.GetAt(mad.AttrGUIDInfo, mad.GUIDInfoByKey, c.LID, 0)
	table, ok := c.tableOf("this port's GUIDs", &q, 3, c.ask(q), mad.GUIDInfoSize)
	if ok && be.Uint64(table) != c.GID.GUID() {
		c.failf("this port's first GUID is %s in the SA, and %s at the port",
			human.GUID(be.Uint64(table)), human.GUID(c.GID.GUID()))
	}
}

func (c *recordChecks) pkeyTable() {
	const byBlock = 1 << 1
	q := sa.GetAt(mad.AttrPKeyTable, mad.ByLID|byBlock, c.LID).Table().WithKey(cmp.Or(c.Key, defaultKey))
	q.Once = c.Key == 0 // the default key may be wrong, which the SA says by silence
	r := c.ask(q)
	if !r.Answered && c.Key == 0 {
		c.skip("the SA does not take OpenSM's default key: give --sm-key")
		return
	}
	table, ok := c.tableOf("this port's P_Keys", &q, 4, r, mad.PKeyTableSize)
	for i := 0; ok && i < len(table); i += 2 {
		if be.Uint16(table[i:])&0x7fff == 0x7fff {
			return
		}
	}
	if ok {
		c.failf("this port's first P_Keys lack the default partition, through which it reaches the SA")
	}
}

func smInfoRequest(mask mad.Mask, info mad.SMInfo) sa.Request {
	return sa.GetLike(mad.AttrSMInfo, mask, &info)
}

func (c *recordChecks) smInfo() {
	node, ok := c.view.nodeAt(c.SMLID)
	r := c.ask(smInfoRequest(mad.ByLID, mad.SMInfo{LID: c.SMLID}))
	if !ok || c.unsupported(r) {
		return
	}
	record, ok := c.recordOf("the SM at its LID", r, mad.SMInfoSize)
	if !ok {
		return
	}
	sm := mad.ParseSMInfo(record)
	if sm.GUID != node.PortGUID || sm.State != mad.SMMaster {
		c.failf("the SM has GUID %s and state %d, expected %s and %d (master)",
			human.GUID(sm.GUID), sm.State, human.GUID(node.PortGUID), mad.SMMaster)
		return
	}
	c.expect(mad.OK,
		trial{"the SM by GUID", smInfoRequest(mad.SMInfoByGUID, sm)},
		trial{"the SM by state", smInfoRequest(mad.SMInfoByState, sm)},
		trial{"the SM by LID and priority", smInfoRequest(mad.ByLID|mad.SMInfoByPriority, sm)})
	sm.Priority, sm.State = sm.Priority^1, mad.SMMaster-1
	c.expect(mad.NoRecords,
		trial{"the SM by LID and another priority", smInfoRequest(mad.ByLID|mad.SMInfoByPriority, sm)},
		trial{"the SM by LID and another state", smInfoRequest(mad.ByLID|mad.SMInfoByState, sm)})
	c.note(fmt.Sprintf("master at LID 0x%X, priority %d", c.SMLID, sm.Priority^1))
}

// furtherTables checks that each table has records of the nodes that must be in it.
func (c *recordChecks) furtherTables() {
	if c.lacksRMPP() {
		return
	}
	switches, total := c.view.nodesOf(mad.NodeSwitch), 0
	for _, t := range []struct {
		name      string
		attribute mad.Attribute
		size      int
		nodes     []mad.Node
	}{
		{"GUIDInfoRecords", mad.AttrGUIDInfo, mad.GUIDInfoSize, []mad.Node{{LID: c.LID}}},
		{"SwitchInfoRecords", mad.AttrSwitchInfo, mad.SwitchInfoSize, switches},
		{"LFTRecords", mad.AttrLFT, mad.LFTSize, switches},
		{"MFTRecords", mad.AttrMFT, mad.MFTSize, nil},
		{"SMInfoRecords", mad.AttrSMInfo, mad.SMInfoSize, []mad.Node{{LID: c.SMLID}}},
	} {
		r := c.ask(sa.Get(t.attribute, 0, nil).Table())
		if r.Is(mad.Unsupported) || r.Is(mad.BadMethod) {
			continue
		}
		records, ok := c.recordsOf("the table of "+t.name, r, t.size)
		for _, n := range t.nodes {
			if ok && !slices.ContainsFunc(records, func(record []byte) bool { return mad.LIDOf(record) == n.LID }) {
				c.failf("the table of %s has none of LID 0x%X", t.name, n.LID)
			}
		}
		total += len(records)
	}
	c.note(human.Plural(total, "record"))
}

// readOnly takes silence for a refusal, since that is OpenSM's.
func (c *recordChecks) readOnly() {
	trials := []trial{
		{"a Set of an SMInfoRecord", sa.Get(mad.AttrSMInfo, 0, nil).As(mad.Set).SentOnce()},
		{"a Set of an InformInfoRecord", sa.Get(mad.AttrInformInfoRecord, 0, nil).As(mad.Set).SentOnce()},
	}
	for i, r := range c.try(trials) {
		if r.Is(mad.OK) {
			c.failf("%s: %v, expected a refusal or no answer", trials[i].what, r)
		}
	}
}
