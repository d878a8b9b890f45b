package model

import "ibstress/mad"

// The components of a table record's key after its LID. What they are depends on the table.
const (
	bySecond mad.Mask = 1 << 1
	byThird  mad.Mask = 1 << 2
	// mftByBlock follows the position and some spare bits.
	mftByBlock mad.Mask = 1 << 3

	dataVLs = 8
	noRoute = 0xff
)

// addTable adds a record that has a key, and returns its table.
func (q *query) addTable(size int, key mad.TableKey) []byte {
	r := q.add(size)
	copy(r, key[:])
	return r[mad.TableOffset:size]
}

// narrow returns the numbers from first to last, or only the one wanted if its component is masked in.
func (q *query) narrow(first, last int, component mad.Mask, wanted int) span {
	if q.has(component) {
		return span{first, last + 1}.only(wanted)
	}
	return span{first, last + 1}
}

// eachNode visits the nodes that a query selects, of those from first on, while it wants more records.
func (sa *SA) eachNode(q *query, first int, visit func(node int)) mad.Status {
	nodes := sa.selected(q)
	for node := max(nodes.first, first); node < nodes.limit && q.wantsMore(); node++ {
		if sa.lid(node) != 0 && !sa.absent(node) {
			visit(node)
		}
	}
	return mad.OK
}

// portsOf returns the ports of a node that a component selects. For a host it selects nothing.
func (sa *SA) portsOf(q *query, node int, component mad.Mask, wanted uint8) span {
	if !sa.IsSwitch(node) {
		return span{1, 2}
	}
	return q.narrow(0, sa.Ports(node), component, int(wanted))
}

func (sa *SA) slToVL(q *query) mad.Status {
	return sa.eachNode(q, 0, func(node int) {
		ins, outs := span{0, 1}, span{0, 1}
		if sa.IsSwitch(node) {
			ins, outs = sa.portsOf(q, node, bySecond, q.record[2]), sa.portsOf(q, node, byThird, q.record[3])
		}
		for out := outs.first; out < outs.limit; out++ {
			for in := ins.first; in < ins.limit; in++ {
				table := q.addTable(mad.SLToVLSize, mad.MakeTableKey(sa.lid(node), uint8(in), uint8(out)))
				for i := range table {
					table[i] = uint8(2*i%dataVLs<<4 | (2*i+1)%dataVLs)
				}
			}
		}
	})
}

func (sa *SA) vlArb(q *query) mad.Status {
	return sa.eachNode(q, 0, func(node int) {
		ports, blocks := sa.portsOf(q, node, bySecond, q.record[2]), q.narrow(1, 4, byThird, int(q.record[3]))
		for port := ports.first; port < ports.limit; port++ {
			for block := blocks.first; block < blocks.limit; block++ {
				table := q.addTable(mad.VLArbSize, mad.MakeTableKey(sa.lid(node), uint8(port), uint8(block)))
				for vl := 0; vl < dataVLs && block == 1; vl++ {
					table[2*vl], table[2*vl+1] = uint8(vl), 4
				}
			}
		}
	})
}

func (sa *SA) pkeyTable(q *query) mad.Status {
	if q.key == 0 {
		return mad.Invalid
	}
	return sa.eachNode(q, 0, func(node int) {
		ports := sa.portsOf(q, node, byThird, q.record[4])
		for port := ports.first; port < ports.limit && (!q.has(bySecond) || be.Uint16(q.record[2:]) == 0); port++ {
			key := mad.MakeTableKey(sa.lid(node), 0, 0, uint8(port))
			be.PutUint16(q.addTable(mad.PKeyTableSize, key), mad.DefaultPKey)
		}
	})
}

func (sa *SA) lft(q *query) mad.Status {
	return sa.eachNode(q, sa.Hosts, func(node int) {
		blocks := q.narrow(0, int(sa.topLID())/mad.LFTBlock, bySecond, int(be.Uint16(q.record[2:])))
		for block := blocks.first; block < blocks.limit; block++ {
			table := q.addTable(mad.LFTSize, mad.MakeTableKey(sa.lid(node), uint8(block>>8), uint8(block)))
			for i := range table {
				table[i] = noRoute
				if to := sa.byLID(uint16(block*mad.LFTBlock + i)); to != noNode {
					table[i] = uint8(sa.Route(node, to))
				}
			}
		}
	})
}

// mft has the first block of each switch, empty: the model routes no multicast.
func (sa *SA) mft(q *query) mad.Status {
	return sa.eachNode(q, sa.Hosts, func(node int) {
		key := be.Uint16(q.record[2:])
		if (!q.has(bySecond) || key>>12 == 0) && (!q.has(mftByBlock) || key&0x1ff == 0) {
			q.addTable(mad.MFTSize, mad.MakeTableKey(sa.lid(node)))
		}
	})
}

func (sa *SA) smInfo(q *query) mad.Status {
	want, sm := mad.ParseSMInfo(q.record), mad.SMInfo{LID: sa.lid(smNode), GUID: sa.guid(smNode), State: mad.SMMaster}
	if (!q.has(mad.ByLID) || want.LID == sm.LID) && (!q.has(mad.SMInfoByGUID) || want.GUID == sm.GUID) &&
		(!q.has(mad.SMInfoByPriority) || want.Priority == sm.Priority) &&
		(!q.has(mad.SMInfoByState) || want.State == sm.State) {
		sm.Put(q.add(mad.SMInfoSize))
	}
	return mad.OK
}
