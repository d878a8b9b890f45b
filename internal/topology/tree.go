package topology

import (
	"slices"
	"sort"
	"strconv"

	"ibstress/mad"
)

// Users keep lists and inventories of the tree's GUIDs, so these never change.
const (
	firstPortGUID   = 0x0002c90300000001
	portGUIDStep    = 16
	FirstSwitchGUID = 0x200000
)

// DefaultRadix is the number of ports of a switch of today.
const DefaultRadix = 64

// NoNode is no node's number.
const NoNode = -1

// Pattern says how a fat tree is cabled, whatever its size.
type Pattern struct {
	// radix is the number of ports of a switch; hosts and uplinks are those of a leaf.
	radix, hosts, uplinks int
	// pods are the levels between the leaves and the top that a user's tree has. Further ones are non-blocking.
	pods []pod
	// topFan is the least number of top switches over which a switch spreads its uplinks.
	topFan int
}

// pod is a level's groups of switches. Each switch of a group is cabled to
// every one of so many groups below, whose switches each have fan such parents.
type pod struct{ children, fan, uplinks int }

// NewPattern returns the pattern of switches that have at least 4 ports, and
// so many hosts for each uplink of a leaf. That must be fewer than radix.
func NewPattern(radix, oversubscription int) Pattern {
	uplinks := radix / (oversubscription + 1)
	return Pattern{radix: radix, hosts: uplinks * oversubscription, uplinks: uplinks, topFan: 1}
}

// level is the switches at one height. They form groups, each above its own hosts.
// A switch's plane is its place in its group, and plane p has the parents in the planes from p*fan on.
type level struct {
	first          int // the node number of its first switch
	groups, planes int
	// children is the number of hosts, or of groups, below a group, with so many cables to each.
	children, cablesDown int
	uplinks, fan         int
}

func (l *level) downPorts() int { return l.children * l.cablesDown }

// Tree is a fat tree that is worked out, not stored. Nodes are numbered: the hosts H0, H1, ...
// of one port each, the leaves L0, L1, ..., the spines S0, S1, ... and, above those, the cores
// C0, C1, .... A switch's ports lead down first, and then up.
type Tree struct {
	// Hosts past the end of the LID space are not Cabled.
	Hosts, Cabled, Switches int
	radix                   int
	levels                  []level
}

// Tree returns the tree of so many hosts, in as few levels as will do.
func (p Pattern) Tree(hosts int) Tree {
	if hosts <= p.radix {
		p.hosts = p.radix
	}
	leavesFor := func(hosts int) int { return (hosts + p.hosts - 1) / p.hosts }
	overflows := func(hosts int) bool { return hosts+p.above(0, leavesFor(hosts)).Switches > mad.MaxLID }
	cabled := hosts
	if overflows(hosts) {
		cabled = sort.Search(hosts, overflows) - 1
	}
	t := p.above(hosts, leavesFor(cabled))
	t.Cabled = cabled
	return t
}

// above returns the tree on so many leaves.
func (p Pattern) above(hosts, leaves int) Tree {
	t := Tree{Hosts: hosts, Cabled: hosts, radix: p.radix}
	top := level{first: hosts, groups: leaves, planes: 1, children: p.hosts, cablesDown: 1, uplinks: p.uplinks}
	pods := p.pods
	for top.groups > 1 {
		var next pod
		switch {
		case len(pods) > 0:
			next, pods = pods[0], pods[1:]
		case top.groups > p.radix:
			next = pod{children: p.radix / 2, fan: top.uplinks, uplinks: p.radix / 2}
		default:
			next = pod{children: top.groups, fan: p.fewestParents(top)}
		}
		top.fan = next.fan
		t.levels = append(t.levels, top)
		top = level{
			first: top.first + top.groups*top.planes, groups: (top.groups + next.children - 1) / next.children,
			planes: top.planes * next.fan, children: next.children, cablesDown: top.uplinks / next.fan, uplinks: next.uplinks,
		}
	}
	top.uplinks = 0
	t.levels = append(t.levels, top)
	t.Switches = top.first + top.groups*top.planes - hosts
	return t
}

// fewestParents returns the least number of top switches that take the uplinks of each of a level's planes evenly.
func (p Pattern) fewestParents(l level) int {
	fan := min(p.topFan, l.uplinks)
	for l.uplinks%fan != 0 || l.groups*l.uplinks/fan > p.radix {
		fan++
	}
	return fan
}

// place is where a switch stands.
type place struct{ level, group, plane int }

func (t *Tree) placeOf(node int) place {
	i := len(t.levels) - 1
	for node < t.levels[i].first {
		i--
	}
	l := &t.levels[i]
	return place{i, (node - l.first) / l.planes, (node - l.first) % l.planes}
}

func (t *Tree) switchAt(at place) int {
	l := &t.levels[at.level]
	return l.first + at.group*l.planes + at.plane
}

// Len returns the number of nodes.
func (t *Tree) Len() int { return t.Hosts + t.Switches }

// IsSwitch reports whether a node is a switch.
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
	if d := guid - FirstSwitchGUID; d < uint64(t.Switches) {
		return t.Hosts + int(d)
	}
	return NoNode
}

// AppendName appends a node's name.
func (t *Tree) AppendName(to []byte, node int) []byte {
	letter := byte('H')
	if t.IsSwitch(node) {
		const letters = "LSC"
		kind := min(t.placeOf(node).level, len(letters)-1)
		letter, node = letters[kind], node-t.levels[kind].first
	}
	return strconv.AppendInt(append(to, letter), int64(node), 10)
}

// Ports returns the number of a node's outer ports, which count from 1.
func (t *Tree) Ports(node int) int {
	if t.IsSwitch(node) {
		return t.radix
	}
	return 1
}

// Peer returns the far end of the cable in an outer port, or NoNode if it has none.
func (t *Tree) Peer(node, port int) (farNode, farPort int) {
	if leaves := &t.levels[0]; node < t.Cabled {
		return t.Hosts + node/leaves.children, node%leaves.children + 1
	} else if !t.IsSwitch(node) {
		return NoNode, 0
	}
	at := t.placeOf(node)
	l := &t.levels[at.level]
	if uplink := port - 1 - l.downPorts(); uplink >= l.uplinks {
		return NoNode, 0
	} else if uplink >= 0 {
		above := &t.levels[at.level+1]
		parent := place{at.level + 1, at.group / above.children, at.plane*l.fan + uplink/above.cablesDown}
		return t.switchAt(parent), at.group%above.children*above.cablesDown + uplink%above.cablesDown + 1
	}
	child := at.group*l.children + (port-1)/l.cablesDown
	if at.level == 0 && child < t.Cabled {
		return child, 1
	}
	if at.level == 0 || child >= t.levels[at.level-1].groups {
		return NoNode, 0
	}
	below := &t.levels[at.level-1]
	uplink := at.plane%below.fan*l.cablesDown + (port-1)%l.cablesDown
	return t.switchAt(place{at.level - 1, child, at.plane / below.fan}), below.downPorts() + uplink + 1
}

// groupAbove returns the group that is above a switch on a level, which is not lower than its own.
func (t *Tree) groupAbove(at place, level int) int {
	for _, l := range t.levels[at.level+1 : level+1] {
		at.group /= l.children
	}
	return at.group
}

// planeBelow returns the plane that a switch's cables lead down to on a level, which is not higher than its own.
func (t *Tree) planeBelow(at place, level int) int {
	for _, l := range t.levels[level:at.level] {
		at.plane /= l.fan
	}
	return at.plane
}

// Route returns the port by which a switch reaches a cabled node.
func (t *Tree) Route(from, to int) int {
	last, lastPort := to, 0
	if !t.IsSwitch(to) {
		last, lastPort = t.Peer(to, 1)
	}
	if from == last {
		return lastPort
	}
	at, goal := t.placeOf(from), t.placeOf(last)
	l, lower := &t.levels[at.level], min(at.level, goal.level)
	switch {
	case t.planeBelow(at, lower) != t.planeBelow(goal, lower): // planes meet only further down
		return 1
	case at.level > goal.level && t.groupAbove(goal, at.level) == at.group:
		return t.groupAbove(goal, at.level-1)%l.children*l.cablesDown + 1
	case at.level < goal.level:
		return l.downPorts() + t.planeBelow(goal, at.level+1)%l.fan*(l.uplinks/l.fan) + 1
	}
	return l.downPorts() + to%l.uplinks + 1
}

// Nodes spells out a tree whose hosts are all cabled.
func (t Tree) Nodes(link Link) []*Node {
	nodes := make([]*Node, t.Len())
	for i := range nodes {
		nodes[i] = &Node{Kind: Switch, Name: string(t.AppendName(nil, i)), GUID: t.PortGUID(i), NumPorts: t.Ports(i)}
	}
	spelled := link.String()
	for i, n := range nodes {
		n.Ports = slices.Grow(n.Ports, n.NumPorts)
		for port := 1; port <= n.NumPorts; port++ {
			if far, farPort := t.Peer(i, port); far != NoNode {
				n.Ports = append(n.Ports, Port{Num: port, Peer: nodes[far].Name, PeerPort: farPort, Link: spelled})
			}
		}
		if !t.IsSwitch(i) {
			n.Kind = CA
			n.Ports[0].GUID = n.GUID
			n.GUID--
		}
	}
	return nodes
}
