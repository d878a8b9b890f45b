package topology

import (
	"strconv"

	"ibstress/mad"
)

// Users keep lists and inventories of the tree's GUIDs, so these never change.
const (
	firstPortGUID   = 0x0002c90300000001
	portGUIDStep    = 16
	FirstSwitchGUID = 0x200000
)

const (
	// OpenSM's first sweep grows with switches times LIDs, so the leaves are
	// as wide as lets the largest lab fit two levels.
	hostsPerLeaf = 200
	spineCount   = 2
	// maxCabled is the most hosts that fit the LID space together with their switches.
	maxCabled = (mad.MaxLID - spineCount) * hostsPerLeaf / (hostsPerLeaf + 1)
)

// NoNode is no node's number.
const NoNode = -1

// Tree is a fat tree that is worked out, not stored. Nodes are numbered: the
// hosts H0, H1, ... of one port each, then the leaves L0, L1, ..., then, if
// there is more than one leaf, the spines S0 and S1, each cabled to every leaf.
// Hosts past the end of the LID space have no cable.
type Tree struct{ Hosts, Cabled, Leaves, Spines int }

// NewTree returns the tree of so many hosts.
func NewTree(hosts int) Tree {
	t := Tree{Hosts: hosts, Cabled: min(hosts, maxCabled)}
	if t.Leaves = (t.Cabled + hostsPerLeaf - 1) / hostsPerLeaf; t.Leaves > 1 {
		t.Spines = spineCount
	}
	return t
}

// Len returns the number of nodes.
func (t *Tree) Len() int { return t.Hosts + t.Leaves + t.Spines }

// IsSwitch reports whether a node is a leaf or a spine.
func (t *Tree) IsSwitch(node int) bool { return node >= t.Hosts }

// PortGUID returns the GUID of a host's port, or of a switch's port 0.
func (t *Tree) PortGUID(node int) uint64 {
	if t.IsSwitch(node) {
		return FirstSwitchGUID + uint64(node-t.Hosts)
	}
	return firstPortGUID + portGUIDStep*uint64(node)
}

// Find returns the node that has a port GUID, or NoNode.
func (t *Tree) Find(guid uint64) int {
	if d := guid - firstPortGUID; d%portGUIDStep == 0 && d/portGUIDStep < uint64(t.Hosts) {
		return int(d / portGUIDStep)
	}
	if d := guid - FirstSwitchGUID; d < uint64(t.Leaves+t.Spines) {
		return t.Hosts + int(d)
	}
	return NoNode
}

// AppendName appends a node's name.
func (t *Tree) AppendName(to []byte, node int) []byte {
	letter := byte('H')
	if node >= t.Hosts+t.Leaves {
		letter, node = 'S', node-t.Hosts-t.Leaves
	} else if node >= t.Hosts {
		letter, node = 'L', node-t.Hosts
	}
	return strconv.AppendInt(append(to, letter), int64(node), 10)
}

func (t *Tree) hostsOn(leaf int) int { return min(hostsPerLeaf, t.Cabled-leaf*hostsPerLeaf) }

// Ports returns the number of a node's outer ports, which count from 1.
func (t *Tree) Ports(node int) int {
	switch leaf := node - t.Hosts; {
	case leaf < 0:
		return 1
	case leaf < t.Leaves:
		return t.hostsOn(leaf) + t.Spines
	}
	return t.Leaves
}

// Peer returns the far end of the cable in an outer port.
func (t *Tree) Peer(node, port int) (farNode, farPort int) {
	switch leaf := node - t.Hosts; {
	case leaf < 0:
		return t.Hosts + node/hostsPerLeaf, node%hostsPerLeaf + 1
	case leaf >= t.Leaves:
		return t.Hosts + port - 1, t.hostsOn(port-1) + leaf - t.Leaves + 1
	case port <= t.hostsOn(leaf):
		return leaf*hostsPerLeaf + port - 1, 1
	default:
		return t.Hosts + t.Leaves + port - t.hostsOn(leaf) - 1, leaf + 1
	}
}

// Route returns the port by which a switch reaches a node.
func (t *Tree) Route(from, to int) int {
	leaf, far := from-t.Hosts, to-t.Hosts // far is the switch that is, or holds, the node
	if far < 0 {
		far = to / hostsPerLeaf
	}
	switch {
	case to == from:
		return 0
	case leaf >= t.Leaves:
		return far%t.Leaves + 1
	case far == leaf:
		return to%hostsPerLeaf + 1
	case far >= t.Leaves:
		return t.hostsOn(leaf) + far - t.Leaves + 1
	}
	return t.hostsOn(leaf) + to%t.Spines + 1
}

// Nodes spells out a tree whose hosts are all cabled.
func (t Tree) Nodes() []*Node {
	name := func(node int) string { return string(t.AppendName(nil, node)) }
	nodes := make([]*Node, t.Len())
	for i := range nodes {
		n := &Node{Kind: Switch, Name: name(i), GUID: t.PortGUID(i), NumPorts: t.Ports(i)}
		for port := 1; port <= n.NumPorts; port++ {
			far, farPort := t.Peer(i, port)
			n.Ports = append(n.Ports, Port{Num: port, Peer: name(far), PeerPort: farPort, Link: DefaultLink})
		}
		if !t.IsSwitch(i) {
			n.Kind, n.Ports[0].GUID, n.GUID = CA, n.GUID, n.GUID-1
		}
		nodes[i] = n
	}
	return nodes
}
