package mad

import "ibstress/ring"

// SA tells the engine how a subnet administrator queues its work: reads in one
// queue, and Sets and Deletes in another.
type SA struct {
	// Local is the requester's own GID.
	Local GID
	Key   uint64
}

const (
	readQueue = iota
	writeQueue
)

// Queue says which queue a request waits in.
func (SA) Queue(request *ring.MAD) int {
	if method := Method(request[3]); method == Set || method == Delete {
		return writeQueue
	}
	return readQueue
}

// Probe writes a request that passes through a queue and changes nothing. For
// writes that is a leave of the zero MGID, which no group has.
//
// The leave names the local port, as a hardened SA drops what is asked for others. After
// such a probe was missed it names no port, so that one ignored port is no silent SA.
func (sa SA) Probe(queue int, request *ring.MAD) {
	if queue == readQueue {
		Request(request, Get, AttrClassPortInfo, 0, sa.Key)
		return
	}
	leave := Member{PortGID: sa.Local, JoinState: FullMember}
	if missed := MemberPortOf(Message(request[:]).Data()); *missed == sa.Local {
		leave.PortGID = MakeGID(sa.Local.Prefix(), 0)
	}
	leave.Put(Request(request, Delete, AttrMCMember, JoinMask, sa.Key).Data())
}

// StatusName puts a status into words.
func (SA) StatusName(status uint16) string { return Status(status).Name() }
