package model

import "ibstress/mad"

func (sa *SA) switchInfo(q *query) mad.Status {
	nodes := sa.selected(q)
	for node := max(nodes.first, sa.Hosts); node < nodes.limit && q.wantsMore(); node++ {
		r := q.add(mad.SwitchInfoSize)
		mad.PutLID(r, sa.lid(node))
		be.PutUint16(r[4:], mad.MaxLID+1) // the sizes of the forwarding tables
		be.PutUint16(r[8:], uint16(len(sa.groups.byMLID)))
		be.PutUint16(r[10:], sa.topLID())
	}
	return mad.OK
}
