package fabric

// The sizes of the tables, as on the adapters and switches of today.
const (
	caPKeys, switchPKeys = 128, 32
	caGUIDs              = 32

	pkeysInBlock = 32
	guidsInBlock = 8
	mlidsInBlock = 32
	// portsInMask is the number of ports in one position of the multicast table.
	portsInMask = 16
	// An SL-to-VL table has slToVLSize bytes, and a block holds those of so many input ports.
	slToVLSize, slToVLsInBlock = 8, 8
)

func pkeysOf(p *port) int {
	if p.isSwitch() {
		return switchPKeys
	}
	return caPKeys
}

// block is a part of a table, as one SMP carries it. The fabric keeps only those that have been changed.
type block = [attributeSize]byte

type blockKey struct {
	port  PortID
	table attribute
	index uint16
}

// block returns a block as it stands.
func (f *Fabric) block(key blockKey) block {
	b, changed := f.blocks[key]
	if changed {
		return b
	}
	switch {
	case key.table == attrPKeys && key.index == 0:
		be.PutUint16(b[:], 0xffff)
	case key.table == attrGUIDs && key.index == 0:
		be.PutUint64(b[:], f.ports[key.port].guid)
	case key.table == attrSLToVL:
		for i := range b {
			b[i] = uint8(2*i%dataVLs<<4 | (2*i+1)%dataVLs)
		}
	case key.table == attrVLArbitration && key.index == 1:
		for vl := range uint8(arbitrationEntries) {
			b[2*vl], b[2*vl+1] = vl, 4
		}
	}
	return b
}

// access gets or sets a whole block.
func (f *Fabric) access(s *smp, key blockKey) status {
	if current := f.block(key); !s.set {
		*s.data = current
	} else if current != *s.data {
		f.blocks[key] = *s.data
	}
	return statusOK
}

// tablePort returns the port whose table is meant: on a switch the one with a number, and else the one that was asked.
func (f *Fabric) tablePort(s *smp, number uint32) PortID {
	switch p := &f.ports[s.ingress]; {
	case !p.isSwitch():
		return s.ingress
	case number > uint32(p.last):
		return NoPort
	default:
		return p.first + PortID(number)
	}
}

func (f *Fabric) pkeyTable(s *smp) status {
	s.work = workPartitions
	id, index := f.tablePort(s, s.modifier>>16), uint16(s.modifier)
	if id == NoPort || int(index)*pkeysInBlock >= pkeysOf(&f.ports[id]) {
		return badValue
	}
	f.access(s, blockKey{id, attrPKeys, index})
	if s.set && !f.ports[id].isSwitch() {
		f.classifyPKeys(id)
	}
	return statusOK
}

// guidTable holds the alias GUIDs. The first is the port's own, and cannot be set.
func (f *Fabric) guidTable(s *smp) status {
	id := f.endPort(s.ingress)
	p := &f.ports[id]
	if uint64(s.modifier)*guidsInBlock >= uint64(p.info[infoGUIDCap]) {
		return badValue
	}
	if s.modifier == 0 {
		be.PutUint64(s.data[:], p.guid)
	}
	return f.access(s, blockKey{id, attrGUIDs, uint16(s.modifier)})
}

func (f *Fabric) arbitrationTable(s *smp) status {
	s.work = workQoS
	id, index := f.tablePort(s, s.modifier&0xff), uint16(s.modifier>>16)
	if id == NoPort || index < 1 || index > 4 {
		return badValue
	}
	return f.access(s, blockKey{id, attrVLArbitration, index})
}

// slToVLTable has a table for each pair of a switch's ports. The optimised Set is for all inputs, or all outputs.
func (f *Fabric) slToVLTable(s *smp) status {
	const allOutputs, allInputs = 1 << 16, 1 << 17
	s.work = workQoS
	p := &f.ports[s.ingress]
	firstOut, in := f.tablePort(s, s.modifier&0xff), f.tablePort(s, s.modifier>>8&0xff)
	if firstOut == NoPort || in == NoPort {
		return badValue
	}
	firstIn := int(in - p.first)
	lastOut, lastIn := firstOut, firstIn
	if s.set && p.isSwitch() && s.modifier&allOutputs != 0 {
		firstOut, lastOut = p.first, p.first+PortID(p.last)
	}
	if s.set && p.isSwitch() && s.modifier&allInputs != 0 {
		firstIn, lastIn = 0, int(p.last)
	}
	table := s.data[:slToVLSize]
	for out := firstOut; out <= lastOut; out++ {
		for index := firstIn / slToVLsInBlock; index <= lastIn/slToVLsInBlock; index++ {
			key := blockKey{out, attrSLToVL, uint16(index)}
			before := f.block(key)
			after := before
			for in := max(firstIn, index*slToVLsInBlock); in <= lastIn && in/slToVLsInBlock == index; in++ {
				if entry := after[in%slToVLsInBlock*slToVLSize:]; s.set {
					copy(entry, table)
				} else {
					copy(table, entry)
				}
			}
			if after != before {
				f.blocks[key] = after
			}
		}
		if s.set {
			f.noteDroppedSLs(out, table)
		}
	}
	clear(s.data[slToVLSize:])
	return statusOK
}

func (f *Fabric) linearTable(s *smp) status {
	s.work = workTables
	if s.modifier >= lidCount/attributeSize {
		return badValue
	}
	stored := (*block)(f.linearRow(f.ports[s.ingress].table)[s.modifier*attributeSize:])
	from, to := stored, s.data
	if s.set {
		from, to = s.data, stored
	}
	before := *stored
	for i := 0; i < attributeSize; i += 8 {
		be.PutUint64(to[i:], ^be.Uint64(from[i:]))
	}
	if before != *stored {
		f.noteRoutesChanged()
	}
	return statusOK
}

// Offsets in a SwitchInfo, and bits there.
const (
	switchLinearCap    = 0
	switchMulticastCap = 4
	switchLinearTop    = 6
	switchDefaultPorts = 8 // three bytes
	switchFlags        = 11
	switchPKeyCap      = 14
	switchFilters      = 16
	switchMulticastTop = 18
	switchInfoSize     = 20

	lifeTimeBits    = 0xf8
	portStateChange = 0x04
	optimizedSLToVL = 0x01
	allFilters      = 0xf0 // P_Keys and raw packets, in and out
)

func newSwitchInfo(mlids int) (info [switchInfoSize]byte) {
	be.PutUint16(info[switchLinearCap:], lidCount)
	be.PutUint16(info[switchMulticastCap:], uint16(mlids))
	be.PutUint16(info[switchPKeyCap:], switchPKeys)
	info[switchFlags] = portStateChange | optimizedSLToVL
	info[switchFilters] = allFilters
	return info
}

func (f *Fabric) switchInfo(s *smp) status {
	info, zero := &f.nodeOf(s.ingress).switchInfo, &f.ports[f.endPort(s.ingress)]
	result := statusOK
	if top := be.Uint16(s.data[switchLinearTop:]); s.set && top >= lidCount {
		result = badValue
	} else if s.set {
		acknowledged := s.data[switchFlags] & portStateChange
		s.work = workTables
		if acknowledged != 0 && top == zero.linearTop {
			s.work = workAcknowledge
		}
		if top != zero.linearTop {
			f.noteRoutesChanged()
		}
		f.noteMulticastTop(be.Uint16(info[switchMulticastTop:]), be.Uint16(s.data[switchMulticastTop:]))
		zero.linearTop = top
		copy(info[switchDefaultPorts:switchFlags], s.data[switchDefaultPorts:])
		info[switchFlags] = info[switchFlags]&^(lifeTimeBits|acknowledged) | s.data[switchFlags]&lifeTimeBits
		copy(info[switchMulticastTop:], s.data[switchMulticastTop:])
	}
	clear(s.data[:])
	copy(s.data[:], info[:])
	be.PutUint16(s.data[switchLinearTop:], zero.linearTop)
	return result
}
