package fabric

import (
	"cmp"

	"ibstress/internal/topology"
	"ibstress/mad"
)

// Answers knows what an SA should say of a fabric. Each of its methods overwrites the fields of
// an answer that are wrong, and leaves the others. They allocate nothing, and may run side by side.
//
// An SM and its fabric differ for a while after each change. From then on, only what the change cannot explain is wrong.
type Answers struct {
	*Wiring
	plain bool
	began changes
	// hosts has the CA ports by their LIDs, as they were then, and mtu and rate what a path has if all links are alike.
	// Most answers need no more, and the ports themselves would not stay in a CPU's cache.
	hosts     []knownHost
	mtu, rate uint8
}

type knownHost struct {
	guid  uint64
	pkeys *pkeyList
}

// changes counts what an SA's answers depend on: links and routes; and LIDs and P_Keys.
type changes struct{ routes, addresses uint32 }

// Answers returns those from now on. plain says that the SM has no cause to choose
// another SL than 0, or to offer less than the MTU and the rate that a route has.
func (w *Wiring) Answers(plain bool) *Answers {
	a := &Answers{Wiring: w, plain: plain, began: w.changes, rate: mad.Exactly | mad.RateOf(w.fastest)}
	for lid := range mad.MaxLID + 1 {
		id := w.PortOf(uint16(lid))
		if p := &w.ports[id]; id != NoPort && !p.isSwitch() && int(p.pkeySet) < len(w.pkeyLists) {
			a.hosts = append(a.hosts, make([]knownHost, lid-len(a.hosts))...)
			a.hosts = append(a.hosts, knownHost{p.guid, &w.pkeyLists[p.pkeySet]})
			a.mtu = mad.Exactly | p.info[infoMTUCap]&0xf
		}
	}
	return a
}

// isUsual reports whether a path is plainly right. If not, it may still be.
func (a *Answers) isUsual(path *mad.Path) bool {
	if int(max(path.SLID, path.DLID)) >= len(a.hosts) || !a.SameAddresses() || !a.allRoutesAlike() {
		return false
	}
	from, to := &a.hosts[path.SLID], &a.hosts[path.DLID]
	return path.MTU == a.mtu && path.Rate == a.rate && path.SL == 0 &&
		from.guid == path.SGID.GUID() && to.guid == path.DGID.GUID() &&
		from.pkeys != nil && to.pkeys != nil && from.pkeys.meets(to.pkeys, path.PKey)
}

func (a *Answers) allRoutesAlike() bool { return a.slowest == a.fastest && !a.dropsSLs }

// SameAddresses reports whether all ports still have their LIDs and P_Keys.
func (a *Answers) SameAddresses() bool { return a.changes.addresses == a.began.addresses }

// laneMbps is the speed of one lane, as the SA counts it.
var laneMbps = [...]uint32{
	topology.SDR: 2500, topology.DDR: 5000, topology.QDR: 10_000, topology.FDR10: 10_000, topology.FDR: 14_000,
	topology.EDR: 25_000, topology.HDR: 50_000, topology.NDR: 100_000, topology.XDR: 200_000,
}

// find returns the port with a GUID, and corrects a LID that is not that port's.
func (a *Answers) find(guid uint64, lid *uint16) *port {
	if p := &a.ports[a.PortOf(*lid)]; p.guid == guid {
		return p
	}
	for i := 0; i < len(a.ports) && a.SameAddresses(); i++ {
		if p := &a.ports[i]; p.guid == guid && p.info.lid() != 0 {
			*lid = p.info.lid()
			return p
		}
	}
	return nil
}

// CorrectPath is for a path between two CA ports, which its GIDs name by their own GUIDs.
func (a *Answers) CorrectPath(path *mad.Path) {
	if a.isUsual(path) {
		return
	}
	from, to := a.find(path.SGID.GUID(), &path.SLID), a.find(path.DGID.GUID(), &path.DLID)
	if from == nil || to == nil || from.isSwitch() || to.isSwitch() {
		return
	}
	if pkey, known := a.sharedPKey(from, to, path.PKey); known && a.SameAddresses() {
		path.PKey = pkey
	}
	mtu := from.info[infoMTUCap] & 0xf // all ports have the same
	if got := path.MTU & mad.CodeBits; !a.plain && got >= 1 {
		mtu = min(mtu, got)
	}
	path.MTU = mad.Exactly | mtu

	r := a.bounds(from, to, path.DLID)
	got := mad.Mbps(path.Rate)
	if got == 0 || got > r.most || got < r.least && a.plain {
		path.Rate = cmp.Or(mad.RateOf(r.most), path.Rate)
	}
	path.Rate = mad.Exactly | path.Rate&mad.CodeBits
	if a.plain {
		path.SL = 0
	}
	for tried := 0; r.droppedSLs>>path.SL&1 != 0 && tried < 16; tried++ {
		path.SL = (path.SL + 1) % 16
	}
}

// routeBounds is what is known of a route: the Mb/s of its slowest link, and the SLs that it does not carry.
type routeBounds struct {
	least, most uint32
	droppedSLs  uint16
}

// bounds follows a route, unless all are alike.
func (a *Answers) bounds(from, to *port, lid uint16) routeBounds {
	ends := min(from.mbps, to.mbps)
	unknown := routeBounds{least: a.slowest, most: ends}
	if a.allRoutesAlike() {
		return unknown
	}
	r := routeBounds{most: ends}
	for out, hops := from, 0; from != to; hops++ {
		in := &a.ports[out.peer]
		r.most = min(r.most, out.mbps, in.mbps)
		r.droppedSLs |= out.droppedSLs
		if in == to {
			break
		}
		if out.peer == NoPort || !in.isSwitch() || hops == maxHops {
			return unknown
		}
		number := ^a.linearRow(in.table)[lid]
		if number > in.last {
			return unknown
		}
		out = &a.ports[in.first+PortID(number)]
	}
	if a.changes.routes != a.began.routes {
		return unknown
	}
	r.least = r.most
	return r
}

// sharedPKey returns a key with which two ports may talk: the one offered if it is such, or else any, or 0.
func (a *Answers) sharedPKey(from, to *port, offered uint16) (pkey uint16, known bool) {
	if int(max(from.pkeySet, to.pkeySet)) >= len(a.pkeyLists) {
		return 0, false
	}
	mine, theirs := &a.pkeyLists[from.pkeySet], &a.pkeyLists[to.pkeySet]
	if mine.meets(theirs, offered) {
		return offered, true
	}
	for _, pkey := range mine {
		if pkey != 0 && mine.meets(theirs, pkey) {
			return pkey, true
		}
	}
	return 0, true
}

// pkeyList is a set of P_Keys, padded with zeros.
type pkeyList [caPKeys]uint16

// membership returns a key's bits as the list has them, with the full member's if it has both; 0 if neither.
func (l *pkeyList) membership(pkey uint16) (held uint16) {
	for i := 0; i < len(l) && l[i] != 0 && held&fullMember == 0; i++ {
		if l[i]|fullMember == pkey|fullMember {
			held = l[i]
		}
	}
	return held
}

func (l *pkeyList) meets(other *pkeyList, pkey uint16) bool {
	mine, theirs := l.membership(pkey), other.membership(pkey)
	return mine != 0 && theirs != 0 && (mine|theirs)&fullMember != 0
}

// CorrectRecord is for the NodeRecord, PortInfoRecord or LinkRecord of the CA port whose LID it begins with.
func (a *Answers) CorrectRecord(attribute mad.Attribute, record []byte) {
	id := a.PortOf(mad.LIDOf(record))
	p := &a.ports[id]
	if id == NoPort || p.isSwitch() || !a.SameAddresses() {
		return
	}
	number := uint8(id - p.first)
	switch attribute {
	case mad.AttrNode:
		node := mad.ParseNode(record)
		node.Ports, node.Port = p.last, number
		node.NodeGUID, node.PortGUID = a.ports[p.first].guid, p.guid
		node.Put(record)
	case mad.AttrPortInfo:
		info := record[4:]
		record[2] = number
		copy(info[infoPrefix:infoSMLID], p.info[infoPrefix:]) // and the LID
		info[infoWidthActive] = p.info[infoWidthActive]
	case mad.AttrLink:
		record[2], record[3] = number, uint8(p.peer-a.ports[p.peer].first)
		be.PutUint16(record[4:], a.ports[a.endPort(p.peer)].info.lid())
	}
}

// noteDroppedSLs notes the SLs that a port sends on no data lane, wherever a packet has come from.
func (f *Fabric) noteDroppedSLs(id PortID, latest []byte) {
	p := &f.ports[id]
	dropped := droppedBy(latest)
	for in := 0; p.isSwitch() && dropped != 0 && in <= int(p.last); in++ {
		tables := f.block(blockKey{id, attrSLToVL, uint16(in / slToVLsInBlock)})
		dropped &= droppedBy(tables[in%slToVLsInBlock*slToVLSize:])
	}
	if dropped != p.droppedSLs {
		f.changes.routes++
		p.droppedSLs, f.dropsSLs = dropped, true
	}
}

func droppedBy(table []byte) (sls uint16) {
	const managementVL = 15
	for sl := range 16 {
		if table[sl/2]>>(4-sl%2*4)&0xf == managementVL {
			sls |= 1 << sl
		}
	}
	return sls
}

// Aliases returns the table of GUIDs of each CA port that has any but its own, by that one.
func (f *Fabric) Aliases() map[uint64][]uint64 {
	all := map[uint64][]uint64{}
	for key, b := range f.blocks {
		if key.table != attrGUIDs {
			continue
		}
		guid := f.ports[key.port].guid
		if all[guid] == nil {
			all[guid] = make([]uint64, caGUIDs)
		}
		for i := range guidsInBlock {
			all[guid][int(key.index)*guidsInBlock+i] = be.Uint64(b[8*i:])
		}
	}
	return all
}
