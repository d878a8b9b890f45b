package fabric

import "slices"

// SetPower turns the node of a port off or on. Off, it has no links, and forgets all that an SM has set.
func (f *Fabric) SetPower(id PortID, on bool) {
	n, zero := f.nodeOf(id), f.ports[id].first
	last := zero + PortID(f.ports[zero].last)
	n.off = !on
	for id := zero + 1; id <= last; id++ {
		f.train(id)
	}
	if on {
		return
	}
	f.changes.addresses++
	for id := zero; id <= last; id++ {
		f.ports[id].info.init(n.kind, int(id-zero), f.ends[id].link(), f.config.MTU)
		f.ports[id].pkeySet, f.ports[id].droppedSLs = 0, 0
		for _, table := range []attribute{attrPKeys, attrGUIDs, attrVLArbitration, attrSLToVL} {
			for index := range max(caPKeys/pkeysInBlock, uint16(last-zero)/slToVLsInBlock) + 1 {
				delete(f.blocks, blockKey{id, table, index})
			}
		}
	}
	f.traps.raised = slices.DeleteFunc(f.traps.raised, func(t trap) bool { return f.ports[t.port].first == zero })
	if p := &f.ports[zero]; p.isSwitch() {
		n.switchInfo, p.linearTop = newSwitchInfo(f.config.MLIDs), 0
		clear(f.linearRow(p.table)[:])
		for index := range (uint16(p.last)/portsInMask + 1) * multicastBlocks {
			delete(f.blocks, blockKey{zero, attrMulticastTable, index})
		}
	}
}

// HasUnseenChange reports whether a switch that an SM's port is cabled to, however far, has a
// change of a link that no SM has acknowledged. That is what a timed sweep would find.
func (f *Fabric) HasUnseenChange(sm PortID) bool {
	seen := make([]bool, f.switches)
	for queue := []PortID{sm}; len(queue) > 0; queue = queue[1:] {
		far := &f.ports[f.cross(queue[0], stateInit)]
		if far.first == NoPort || !far.isSwitch() || seen[far.table] {
			continue
		}
		if f.nodeOf(far.first).switchInfo[switchFlags]&portStateChange != 0 {
			return true
		}
		seen[far.table] = true
		for number := range PortID(far.last) {
			queue = append(queue, far.first+number+1)
		}
	}
	return false
}
