package model

import (
	"ibstress/internal/topology"
	"ibstress/mad"
)

const (
	// Every link is 4x SDR with an MTU of 2,048 bytes.
	linkMTU, linkRate = 4, 3
	packetLife        = 18

	smNode = 0
	noNode = topology.NoNode
)

// fabric is the fat tree with LIDs, in the order of its nodes; hosts without a
// cable have none. Its hosts may have adopted a user's GUIDs.
type fabric struct {
	topology.Tree
	adopted  []uint64
	index    map[uint64]int32 // of adopted
	unlinked map[int]bool     // hosts whose cables are out
	aliases  aliases
}

func newFabric(ports int, guids []uint64) fabric {
	f := fabric{}
	if len(guids) > 0 {
		f.adopted, f.index = make([]uint64, 0, len(guids)), make(map[uint64]int32, len(guids))
		for _, guid := range guids {
			if _, seen := f.index[guid]; !seen {
				f.index[guid] = int32(len(f.adopted))
				f.adopted = append(f.adopted, guid)
			}
		}
		ports = len(f.adopted)
	}
	f.Tree = topology.NewPattern(topology.DefaultRadix, 1).Tree(max(ports, 1))
	return f
}

func (f *fabric) client() int          { return min(1, f.Hosts-1) }
func (f *fabric) topLID() uint16       { return uint16(f.Cabled + f.Switches) }
func (f *fabric) gid(node int) mad.GID { return mad.MakeGID(mad.DefaultPrefix, f.guid(node)) }

// guid returns the GUID of a host's port, or of a switch's port 0.
func (f *fabric) guid(node int) uint64 {
	if node < len(f.adopted) {
		return f.adopted[node]
	}
	return f.PortGUID(node)
}

// lid returns a node's LID, or 0 if it has none.
func (f *fabric) lid(node int) uint16 {
	switch {
	case f.IsSwitch(node):
		return uint16(f.Cabled + node - f.Hosts + 1)
	case node < f.Cabled:
		return uint16(node + 1)
	}
	return 0
}

// byGUID returns the node that has a port GUID, or noNode.
func (f *fabric) byGUID(guid uint64) int { return f.present(f.numberOf(guid)) }

// absent reports whether a node is unlinked.
func (f *fabric) absent(node int) bool { return len(f.unlinked) > 0 && f.unlinked[node] }

func (f *fabric) present(node int) int {
	if f.absent(node) {
		return noNode
	}
	return node
}

func (f *fabric) numberOf(guid uint64) int {
	if len(f.aliases.nodeOf) > 0 {
		if node, ok := f.aliases.nodeOf[guid]; ok {
			return node
		}
	}
	if f.adopted == nil {
		return f.Find(guid)
	}
	if node, ok := f.index[guid]; ok {
		return int(node)
	}
	if node := f.Find(guid); f.IsSwitch(node) {
		return node
	}
	return noNode
}

// byLID returns the node that has a LID, or noNode.
func (f *fabric) byLID(lid uint16) int {
	switch {
	case lid == 0 || lid > f.topLID():
		return noNode
	case int(lid) <= f.Cabled:
		return f.present(int(lid) - 1)
	}
	return f.Hosts + int(lid) - f.Cabled - 1
}

// span is the nodes from first up to limit.
type span struct{ first, limit int }

func (f *fabric) all() span { return span{0, f.Len()} }

// only narrows a span to one node, or to none for noNode.
func (s span) only(node int) span { return span{max(s.first, node), min(s.limit, node+1)} }

// selected returns the nodes that a query for records that begin with a LID may be about.
func (f *fabric) selected(q *query) span {
	if q.has(mad.ByLID) {
		return f.all().only(f.byLID(mad.LIDOf(q.record)))
	}
	return f.all()
}
