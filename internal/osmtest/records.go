package osmtest

import (
	"bytes"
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

// recordSteps is the checks of the validate flow that need no inventory.
var recordSteps = []step{
	{"validate", "unknown LIDs", (*session).unknownLIDs},
	{"validate", "links by destination", (*session).linksByDestination},
	{"validate", "paths to groups and routers", (*session).unusualPaths},
	{"validate", "multipath", (*session).multiPath},
	{"validate", "bad multipath requests", (*session).badMultiPath},
	{"validate", "GUID info", (*session).guidInfo},
	{"validate", "P_Key table", (*session).pkeyTable},
	{"validate", "P_Key table without the key", func(s *session) {
		s.expectRefusal(trial{"Get without the SA key", sa.GetAt(mad.AttrPKeyTable, mad.ByLID, s.LID).Table().WithKey(0)})
	}},
	{"validate", "switch info", (*session).switchInfo},
	{"validate", "unicast forwarding", (*session).unicastForwarding},
	{"validate", "multicast forwarding", (*session).multicastForwarding},
	{"validate", "SM info", (*session).smInfo},
	{"validate", "further whole tables", (*session).furtherTables},
	{"validate", "read-only records", (*session).readOnly},
	{"validate", "wrong SM_Key", func(s *session) {
		if r := s.ask(sa.GetAt(mad.AttrPortInfo, mad.ByLID, s.LID).WithKey(s.Key ^ wrongKey).SentOnce()); r.Answered {
			s.failf("a PortInfoRecord Get with a wrong key: %v, expected no answer", r)
		}
	}},
}

// nodeAt returns the node that has a LID, or fails the check.
func (s *session) nodeAt(lid uint16) (mad.Node, bool) {
	record, ok := s.recordOf(inventory.Node.Name(inventory.MakeKey(lid, 0)), s.ask(sa.GetAt(mad.AttrNode, mad.ByLID, lid)), mad.NodeSize)
	if !ok {
		return mad.Node{}, false
	}
	return mad.ParseNode(record), true
}

func (s *session) unknownLIDs() {
	s.expectRefusal(
		trial{"the node at LID 0xFFFF", sa.GetAt(mad.AttrNode, mad.ByLID, noLID)},
		trial{"the port at LID 0xFFFF", sa.GetAt(mad.AttrPortInfo, mad.ByLID, noLID)},
		trial{"the GUIDs at LID 0xFFFF", sa.GetAt(mad.AttrGUIDInfo, mad.ByLID, noLID)},
		trial{"the path from here to LID 0xFFFF", byKey(inventory.Path, inventory.MakeKey(s.LID, noLID))},
		trial{"the path from LID 0xFFFF to itself", byKey(inventory.Path, inventory.MakeKey(noLID, noLID))},
	)
}

// linksByDestination asks for the local port's first link from both of its ends.
func (s *session) linksByDestination() {
	const fromPort, toPort, toLID = 2, 3, 4
	links := s.ask(sa.GetAt(mad.AttrLink, mad.ByLID, s.LID).Table())
	if s.Limited && links.Empty() {
		s.skip("the SA hides this port's switch from a limited member")
		return
	}
	out, ok := s.recordOf("the links from here", links, mad.LinkSize)
	if !ok {
		return
	}
	back := []byte{out[toLID], out[toLID+1], out[toPort], out[fromPort], out[0], out[1]}
	const byToPort = 1 << 2
	got, ok := s.recordOf("the link to here", s.ask(sa.Get(mad.AttrLink, byToPort|mad.LinkByToLID, back)), mad.LinkSize)
	if ok {
		for _, d := range inventory.FromWire(inventory.Link, back).Compare(got) {
			s.failf("the link to here: %s is %s, but %s by the link from here", d.Field, d.Got, d.Want)
		}
	}
	loop := sa.GetAt(mad.AttrLink, mad.ByLID|mad.LinkByToLID, s.LID, 0, 0, out[0], out[1])
	s.expect(mad.NoRecords, trial{"a link from here to here", loop})
}

// unusualPaths wants only an answer: whether there is a path depends on routers and partitions.
func (s *session) unusualPaths() {
	siteGroup := mad.Broadcast
	siteGroup[1] = 0x15
	var trials []trial
	for _, to := range []mad.GID{mad.Broadcast, siteGroup, mad.MakeGID(s.GID.Prefix()^0xff, s.GID.GUID()), mad.MakeGID(0xfec0<<48|1, s.GID.GUID())} {
		trials = append(trials, trial{"the path to " + to.String(), pathByGID(s.GID, to)})
	}
	for i, r := range s.try(trials) {
		if !r.Answered {
			s.failf("%s: %v", trials[i].what, r)
		}
	}
}

const multiPathCounts = mad.MultiPathSources | mad.MultiPathDestinations

func multiPathRequest(mask mad.Mask, paths uint8, sources, destinations []mad.GID) sa.Request {
	r := sa.Get(mad.AttrMultiPath, mask, nil).As(mad.GetMulti)
	mad.PutMultiPath(r.Record(), paths, sources, destinations)
	return r
}

func (s *session) lacksMultiPath() bool {
	lacks := s.capabilities&mad.CapMultiPath == 0
	if lacks {
		s.skip("the SM lacks MultiPathRecords")
	}
	return lacks
}

func (s *session) multiPath() {
	if s.lacksMultiPath() {
		return
	}
	sm, ok := s.nodeAt(s.SMLID)
	if !ok {
		return
	}
	from, to := s.GID, s.gidOf(sm.PortGUID)
	trials := []trial{
		{"one path to the SM", multiPathRequest(multiPathCounts, 0, []mad.GID{from}, []mad.GID{to})},
		{"two paths to the SM", multiPathRequest(multiPathCounts|mad.MultiPathNumbPath, 2, []mad.GID{from, from}, []mad.GID{to, to})},
	}
	for i, r := range s.try(trials) {
		if record, ok := s.recordOf(trials[i].what, r, mad.PathSize); ok {
			if p := mad.ParsePath(record); p.SGID != from || p.DGID != to {
				s.failf("%s: it runs from %v to %v, not from %v to %v", trials[i].what, p.SGID, p.DGID, from, to)
			}
		}
	}
}

func (s *session) badMultiPath() {
	here, group := []mad.GID{s.GID}, []mad.GID{mad.Broadcast}
	if !s.lacksMultiPath() {
		s.expectRefusal(
			trial{"no counts", multiPathRequest(0, 0, nil, nil)},
			trial{"no count of destinations", multiPathRequest(mad.MultiPathSources, 0, here, nil)},
			trial{"a group as destination", multiPathRequest(multiPathCounts, 0, here, group)},
			trial{"a group as source", multiPathRequest(multiPathCounts, 0, group, here)},
		)
	}
}

// tableOf returns the table in the reply to a request for one, which must echo the first keySize bytes of the request.
func (s *session) tableOf(what string, q *sa.Request, keySize int, r sa.Reply, size int) ([]byte, bool) {
	if s.unsupported(r) {
		return nil, false
	}
	record, ok := s.recordOf(what, r, size)
	if !ok {
		return nil, false
	}
	if !bytes.Equal(record[:keySize], q.Record()[:keySize]) {
		return nil, s.failf("%s: the reply is about 0x%X, not 0x%X", what, record[:keySize], q.Record()[:keySize])
	}
	return record[mad.TableOffset:], true
}

func (s *session) guidInfo() {
	q := sa.GetAt(mad.AttrGUIDInfo, mad.GUIDInfoByKey, s.LID, 0)
	if table, ok := s.tableOf("this port's GUIDs", &q, 3, s.ask(q), mad.GUIDInfoSize); ok && be.Uint64(table) != s.GID.GUID() {
		s.failf("this port's first GUID is %s in the SA, and %s at the port", human.GUID(be.Uint64(table)), human.GUID(s.GID.GUID()))
	}
}

func (s *session) pkeyTable() {
	const byBlock = 1 << 1
	q := sa.GetAt(mad.AttrPKeyTable, mad.ByLID|byBlock, s.LID).Table().WithKey(cmp.Or(s.Key, defaultKey))
	q.Once = s.Key == 0 // the default key may be wrong, which the SA says by silence
	r := s.ask(q)
	if !r.Answered && s.Key == 0 {
		s.skip("the SA does not take OpenSM's default key: give --sm-key")
		return
	}
	table, ok := s.tableOf("this port's P_Keys", &q, 4, r, mad.PKeyTableSize)
	for i := 0; ok && i < len(table); i += 2 {
		if be.Uint16(table[i:])&0x7fff == 0x7fff {
			return
		}
	}
	if ok {
		s.failf("this port's first P_Keys lack the default partition, through which it reaches the SA")
	}
}

func smInfoRequest(mask mad.Mask, info mad.SMInfo) sa.Request {
	return sa.GetLike(mad.AttrSMInfo, mask, &info)
}

func (s *session) smInfo() {
	node, ok := s.nodeAt(s.SMLID)
	r := s.ask(smInfoRequest(mad.ByLID, mad.SMInfo{LID: s.SMLID}))
	if !ok || s.unsupported(r) {
		return
	}
	record, ok := s.recordOf("the SM at its LID", r, mad.SMInfoSize)
	if !ok {
		return
	}
	sm := mad.ParseSMInfo(record)
	if sm.GUID != node.PortGUID || sm.State != mad.SMMaster {
		s.failf("the SM has GUID %s and state %d, expected %s and %d (master)", human.GUID(sm.GUID), sm.State, human.GUID(node.PortGUID), mad.SMMaster)
		return
	}
	s.expect(mad.OK,
		trial{"the SM by GUID", smInfoRequest(mad.SMInfoByGUID, sm)},
		trial{"the SM by state", smInfoRequest(mad.SMInfoByState, sm)},
		trial{"the SM by LID and priority", smInfoRequest(mad.ByLID|mad.SMInfoByPriority, sm)})
	sm.Priority, sm.State = sm.Priority^1, mad.SMMaster-1
	s.expect(mad.NoRecords,
		trial{"the SM by LID and another priority", smInfoRequest(mad.ByLID|mad.SMInfoByPriority, sm)},
		trial{"the SM by LID and another state", smInfoRequest(mad.ByLID|mad.SMInfoByState, sm)})
	s.note(fmt.Sprintf("master at LID 0x%X, priority %d", s.SMLID, sm.Priority^1))
}

// furtherTables checks that each table has records of the nodes that must be in it.
func (s *session) furtherTables() {
	if s.lacksRMPP() {
		return
	}
	switches, total := s.nodesOf(mad.NodeSwitch), 0
	for _, t := range []struct {
		name      string
		attribute mad.Attribute
		size      int
		nodes     []mad.Node
	}{
		{"GUIDInfoRecords", mad.AttrGUIDInfo, mad.GUIDInfoSize, []mad.Node{{LID: s.LID}}},
		{"SwitchInfoRecords", mad.AttrSwitchInfo, mad.SwitchInfoSize, switches},
		{"LFTRecords", mad.AttrLFT, mad.LFTSize, switches},
		{"MFTRecords", mad.AttrMFT, mad.MFTSize, nil},
		{"SMInfoRecords", mad.AttrSMInfo, mad.SMInfoSize, []mad.Node{{LID: s.SMLID}}},
	} {
		r := s.ask(sa.Get(t.attribute, 0, nil).Table())
		if r.Is(mad.Unsupported) || r.Is(mad.BadMethod) {
			continue
		}
		records, ok := s.recordsOf("the table of "+t.name, r, t.size)
		for _, n := range t.nodes {
			if ok && !slices.ContainsFunc(records, func(record []byte) bool { return mad.LIDOf(record) == n.LID }) {
				s.failf("the table of %s has none of LID 0x%X", t.name, n.LID)
			}
		}
		total += len(records)
	}
	s.note(human.Plural(total, "record"))
}

// readOnly takes silence for a refusal, since that is OpenSM's.
func (s *session) readOnly() {
	trials := []trial{
		{"a Set of an SMInfoRecord", sa.Get(mad.AttrSMInfo, 0, nil).As(mad.Set).SentOnce()},
		{"a Set of an InformInfoRecord", sa.Get(mad.AttrInformInfoRecord, 0, nil).As(mad.Set).SentOnce()},
	}
	for i, r := range s.try(trials) {
		if r.Is(mad.OK) {
			s.failf("%s: %v, expected a refusal or no answer", trials[i].what, r)
		}
	}
}
