package model

import (
	"slices"

	"ibstress/mad"
	"ibstress/ring"
)

const (
	// noReply is the status of a request that is dropped.
	noReply mad.Status = 0xffff
	// maxTable is the most bytes of a reply. A table of all paths grows with the square of the ports.
	maxTable = 256 << 20
)

// query is a request, and its reply as far as it is built.
type query struct {
	method mad.Method
	mask   mad.Mask
	key    uint64
	from   int    // the requester's node
	record []byte // the request's, mad.DataSize bytes

	reply   []byte
	size    int // of a record, with its padding
	records int
	limit   int // the length of reply from which further records are of no use
}

// has reports whether all of the components are masked in.
func (q *query) has(components mad.Mask) bool { return q.mask&components == components }

func (q *query) reads() bool { return q.method == mad.Get || q.method == mad.GetTable }

// add appends a record of zeros to the reply, and returns it.
func (q *query) add(size int) []byte {
	start := len(q.reply)
	q.size = (size + 7) &^ 7
	q.reply = slices.Grow(q.reply, q.size)[:start+q.size]
	q.records++
	clear(q.reply[start:])
	return q.reply[start:]
}

// wantsMore reports whether another record could change the reply.
func (q *query) wantsMore() bool {
	return q.records < 2 || q.method != mad.Get && len(q.reply) < q.limit
}

// dispatch adds a query's records, and returns its status.
func (sa *SA) dispatch(attribute mad.Attribute, q *query) mad.Status {
	switch attribute {
	case mad.AttrMCMember:
		return sa.member(q)
	case mad.AttrService:
		return sa.service(q)
	case mad.AttrInformInfo:
		return sa.inform(q)
	case mad.AttrGUIDInfo:
		return sa.guidInfo(q)
	}
	if q.method == mad.Set || q.method == mad.Delete {
		return noReply
	}
	var read func(*SA, *query) mad.Status
	switch attribute {
	case mad.AttrClassPortInfo:
		read = (*SA).classPortInfo
	case mad.AttrPath:
		read = (*SA).path
	case mad.AttrNode:
		read = (*SA).node
	case mad.AttrPortInfo:
		read = (*SA).portInfo
	case mad.AttrLink:
		read = (*SA).link
	case mad.AttrSwitchInfo:
		read = (*SA).switchInfo
	case mad.AttrInformInfoRecord:
		read = (*SA).informRecord
	case mad.AttrSLToVL:
		read = (*SA).slToVL
	case mad.AttrVLArb:
		read = (*SA).vlArb
	case mad.AttrPKeyTable:
		read = (*SA).pkeyTable
	case mad.AttrLFT:
		read = (*SA).lft
	case mad.AttrMFT:
		read = (*SA).mft
	case mad.AttrSMInfo:
		read = (*SA).smInfo
	case mad.AttrMultiPath:
		return sa.multiPath(q)
	default:
		return noReply
	}
	if !q.reads() {
		return mad.Unsupported
	}
	return read(sa, q)
}

// serve answers a request from a node, appending to reply[:0].
func (sa *SA) serve(request *ring.MAD, from int, reply []byte) []byte {
	m := mad.Message(request[:])
	isRequest := m[1] == mad.ClassSA && m[2] == mad.ClassVersion && m.Method()&mad.Response == 0
	wrongKey := m.Key() != 0 && m.Key() != Key
	if !isRequest || wrongKey || sa.ignores(m) {
		return reply[:0]
	}
	// The reply starts as a copy of the request, which is what a refusal is.
	reply = append(reply[:0], m...)
	q := &sa.query
	sa.asked = *request
	*q = query{
		method: m.Method(), mask: m.Mask(), key: m.Key(), from: from, record: sa.asked[mad.HeaderSize:],
		reply: reply[:mad.HeaderSize], limit: ring.MADSize,
	}
	if sa.rmpp {
		q.limit = maxTable
	}
	var status mad.Status
	switch {
	case sa.chance(sa.faults.Busy):
		status = mad.Busy
	case sa.chance(sa.faults.Refuse):
		status = mad.NoResources
	default:
		status = sa.dispatch(m.Attribute(), q)
	}
	reply = sa.finish(q, status)
	q.reply = nil
	return reply
}

// finish makes the reply to a query that has its records.
func (sa *SA) finish(q *query, status mad.Status) []byte {
	table := q.method == mad.GetTable || q.method == mad.GetMulti
	switch {
	case status == noReply:
		return q.reply[:0]
	case status != mad.OK:
	case !table && q.records == 0:
		status = mad.NoRecords
	case q.method == mad.Get && q.records > 1:
		status = mad.TooManyRecords
	case len(q.reply) >= maxTable:
		status = mad.NoResources
	}
	reply := mad.Message(q.reply)
	reply.SetMethod(q.method.Reply())
	reply.SetStatus(status)
	reply.SetKey(0)
	if status != mad.OK {
		return append(reply[:mad.HeaderSize], q.record...)
	}
	reply.SetRecordSize(q.size)
	if table {
		reply.MarkRMPP()
		if sa.rmpp {
			return reply
		}
		return reply[:min(len(reply), ring.MADSize)]
	}
	clear(reply[min(len(reply), ring.MADSize):ring.MADSize])
	return reply[:ring.MADSize]
}
