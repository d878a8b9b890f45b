package model

import "ibstress/internal/mad"

const (
	firstPortGUID   = 0x0002c90300000001
	portGUIDStep    = 16
	firstSwitchGUID = 0x200000

	hostsPerLeaf = 200
	spineCount   = 2
	// maxCabled is the most hosts that fit the LID space together with their switches.
	maxCabled = (mad.MaxLID - spineCount) * hostsPerLeaf / (hostsPerLeaf + 1)

	// Every link is 4x SDR with an MTU of 2,048 bytes, as in the lab.
	linkMTU, linkRate = 4, 3
	packetLife        = 18

	smNode = 0
	noNode = -1
)

// fabric is a fat tree that is worked out, not stored. Nodes are numbered: the
// hosts, of one port each, then the leaves, then the spines. Hosts past the
// end of the LID space have neither a LID nor a cable.
type fabric struct {
	hosts, cabled, leaves, spines int
	adopted                       []uint64
	index                         map[uint64]int32 // of adopted
	unlinked                      map[int]bool     // hosts whose cables are out
}

func newFabric(ports int, guids []uint64) fabric {
	f := fabric{hosts: max(ports, 1)}
	if len(guids) > 0 {
		f.adopted, f.index = make([]uint64, 0, len(guids)), make(map[uint64]int32, len(guids))
		for _, guid := range guids {
			if _, seen := f.index[guid]; !seen {
				f.index[guid] = int32(len(f.adopted))
				f.adopted = append(f.adopted, guid)
			}
		}
		f.hosts = len(f.adopted)
	}
	f.cabled = min(f.hosts, maxCabled)
	if f.leaves = (f.cabled + hostsPerLeaf - 1) / hostsPerLeaf; f.leaves > 1 {
		f.spines = spineCount
	}
	return f
}

func (f *fabric) nodes() int             { return f.hosts + f.leaves + f.spines }
func (f *fabric) client() int            { return min(1, f.hosts-1) }
func (f *fabric) isSwitch(node int) bool { return node >= f.hosts }
func (f *fabric) topLID() uint16         { return uint16(f.cabled + f.leaves + f.spines) }
func (f *fabric) gid(node int) mad.GID   { return mad.MakeGID(mad.DefaultPrefix, f.guid(node)) }

// guid returns the GUID of a host's port, or of a switch's port 0.
func (f *fabric) guid(node int) uint64 {
	switch {
	case f.isSwitch(node):
		return firstSwitchGUID + uint64(node-f.hosts)
	case f.adopted != nil:
		return f.adopted[node]
	}
	return firstPortGUID + portGUIDStep*uint64(node)
}

// lid returns a node's LID, or 0 if it has none.
func (f *fabric) lid(node int) uint16 {
	switch {
	case f.isSwitch(node):
		return uint16(f.cabled + node - f.hosts + 1)
	case node < f.cabled:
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
	if f.adopted != nil {
		if node, ok := f.index[guid]; ok {
			return int(node)
		}
	} else if d := guid - firstPortGUID; d%portGUIDStep == 0 && d/portGUIDStep < uint64(f.hosts) {
		return int(d / portGUIDStep)
	}
	if d := guid - firstSwitchGUID; d < uint64(f.leaves+f.spines) {
		return f.hosts + int(d)
	}
	return noNode
}

// byLID returns the node that has a LID, or noNode.
func (f *fabric) byLID(lid uint16) int {
	switch {
	case lid == 0 || lid > f.topLID():
		return noNode
	case int(lid) <= f.cabled:
		return f.present(int(lid) - 1)
	}
	return f.hosts + int(lid) - f.cabled - 1
}

// span is the nodes from first up to limit.
type span struct{ first, limit int }

func (f *fabric) all() span { return span{0, f.nodes()} }

// only narrows a span to one node, or to none for noNode.
func (s span) only(node int) span { return span{max(s.first, node), min(s.limit, node+1)} }

// selected returns the nodes that a query for records that begin with a LID may be about.
func (f *fabric) selected(q *query) span {
	if q.has(mad.ByLID) {
		return f.all().only(f.byLID(mad.LIDOf(q.record)))
	}
	return f.all()
}

func (f *fabric) hostsOn(leaf int) int { return min(hostsPerLeaf, f.cabled-leaf*hostsPerLeaf) }

// ports returns the number of a node's outer ports, which count from 1.
func (f *fabric) ports(node int) int {
	switch leaf := node - f.hosts; {
	case leaf < 0:
		return 1
	case leaf < f.leaves:
		return f.hostsOn(leaf) + f.spines
	}
	return f.leaves
}

// peer returns the far end of the cable in an outer port of a node that has a LID.
func (f *fabric) peer(node, port int) (farNode, farPort int) {
	switch leaf := node - f.hosts; {
	case leaf < 0:
		return f.hosts + node/hostsPerLeaf, node%hostsPerLeaf + 1
	case leaf >= f.leaves:
		return f.hosts + port - 1, f.hostsOn(port-1) + leaf - f.leaves + 1
	case port <= f.hostsOn(leaf):
		return leaf*hostsPerLeaf + port - 1, 1
	default:
		return f.hosts + f.leaves + port - f.hostsOn(leaf) - 1, leaf + 1
	}
}
