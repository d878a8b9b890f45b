package model

import "ibstress/mad"

const nodeByNodeGUID mad.Mask = 1 << 7

func (sa *SA) node(q *query) mad.Status {
	want, nodes := mad.ParseNode(q.record), sa.selected(q)
	if q.has(mad.NodeByPortGUID) {
		nodes = nodes.only(sa.byGUID(want.PortGUID))
	}
	for node := nodes.first; node < nodes.limit && q.wantsMore(); node++ {
		n := mad.Node{LID: sa.lid(node), Type: mad.NodeCA, Ports: uint8(sa.Ports(node)), Port: 1}
		n.PortGUID = sa.guid(node)
		n.NodeGUID = n.PortGUID - 1
		if sa.IsSwitch(node) {
			n.Type, n.NodeGUID = mad.NodeSwitch, n.PortGUID
		}
		if sa.absent(node) || q.has(mad.NodeByType) && n.Type != want.Type ||
			q.has(nodeByNodeGUID) && n.NodeGUID != want.NodeGUID {
			continue
		}
		r := q.add(mad.NodeSize)
		n.Put(r)
		r[4], r[5] = 1, 1 // versions
		be.PutUint64(r[8:], n.NodeGUID)
		be.PutUint16(r[32:], 64) // P_Keys
		sa.AppendName(r[44:44], node)
	}
	return mad.OK
}
