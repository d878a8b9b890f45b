package model

import "ibstress/mad"

const linkByToPort mad.Mask = 1 << 2

func (sa *SA) link(q *query) mad.Status {
	nodes := sa.selected(q)
	for node := nodes.first; node < nodes.limit && q.wantsMore(); node++ {
		for port := 1; port <= sa.Ports(node) && sa.lid(node) != 0; port++ {
			far, farPort := sa.Peer(node, port)
			if far == noNode || sa.absent(node) || sa.absent(far) ||
				q.has(mad.LinkByFromPort) && port != int(q.record[2]) || q.has(linkByToPort) && farPort != int(q.record[3]) ||
				q.has(mad.LinkByToLID) && sa.lid(far) != be.Uint16(q.record[4:]) {
				continue
			}
			r := q.add(mad.LinkSize)
			mad.PutLID(r, sa.lid(node))
			r[2], r[3] = uint8(port), uint8(farPort)
			be.PutUint16(r[4:], sa.lid(far))
		}
	}
	return mad.OK
}
