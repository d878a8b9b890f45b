package model

import "ibstress/mad"

const (
	portByCapabilities mad.Mask = 1 << 7
	capabilityIsSM              = 1 << 1
)

func (sa *SA) portInfo(q *query) mad.Status {
	nodes, wanted := sa.selected(q), be.Uint32(q.record[24:])
	for node := nodes.first; node < nodes.limit && q.wantsMore(); node++ {
		var capabilities uint32
		if node == smNode {
			capabilities = capabilityIsSM
		}
		if sa.lid(node) == 0 || sa.absent(node) || q.has(portByCapabilities) && capabilities&wanted != wanted {
			continue
		}
		first := 1
		if sa.IsSwitch(node) {
			first = 0
		}
		for port := first; port <= sa.Ports(node); port++ {
			if !q.has(mad.PortByNumber) || port == int(q.record[2]) {
				sa.putPortInfo(q.add(mad.PortInfoSize), node, port, capabilities)
			}
		}
	}
	return mad.OK
}

func (f *fabric) putPortInfo(r []byte, node, port int, capabilities uint32) {
	mad.PutLID(r, f.lid(node))
	r[2] = uint8(port)
	info := r[4:]
	if !f.IsSwitch(node) || port == 0 { // a switch's outer ports have no address
		be.PutUint64(info[8:], mad.DefaultPrefix)
		be.PutUint16(info[16:], f.lid(node))
		be.PutUint16(info[18:], f.lid(smNode))
		be.PutUint32(info[20:], capabilities)
	}
	info[28] = uint8(port)
	info[29], info[30], info[31] = 2, 3, 2    // widths: 4x enabled, 1x and 4x supported, 4x active
	info[32], info[33] = 1<<4|4, 5<<4|2       // SDR, active; link up, polling when down
	info[35], info[36] = 1<<4|1, linkMTU<<4   // SDR active and enabled; the neighbour's MTU
	info[37], info[39], info[40] = 4<<4, 8, 8 // 8 VLs, and the sizes of their arbitration tables
	info[41], info[43] = linkMTU, 4<<4        // the highest MTU; VLs in use
	info[50], info[51] = 32, packetLife       // GUIDs; the subnet's timeout
	if f.IsSwitch(node) && port > 0 {
		if far, _ := f.Peer(node, port); far == noNode || f.absent(far) {
			info[32], info[33] = 1<<4|1, 2<<4|2 // down, polling
		}
	}
}
