package model

import "ibstress/mad"

// The capabilities that OpenSM announces.
const (
	capabilities  = 0x2602
	capabilities2 = 0xb5e8
	responseTime  = 16
)

func (sa *SA) classPortInfo(q *query) mad.Status {
	if q.method != mad.Get {
		return mad.Invalid
	}
	r := q.add(mad.ClassPortInfoSize)
	q.size = 0 // it is no record
	r[0], r[1] = 1, mad.ClassVersion
	be.PutUint16(r[2:], capabilities)
	be.PutUint32(r[4:], capabilities2<<5|responseTime)
	be.PutUint32(r[32:], 1) // the QP to redirect to, with its Q_Key
	be.PutUint32(r[36:], generalQKey)
	be.PutUint32(r[68:], generalQKey)
	return mad.OK
}

// generalQKey is the Q_Key of every general services QP.
const generalQKey = 0x80010000
