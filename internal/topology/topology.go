// Package topology describes a subnet's nodes and cables: those that a file
// names, the fat tree that the lab and the model share, and a user's tree at another size.
package topology

import (
	"slices"
	"strings"
)

const (
	// MaxNodePorts is the most outer ports that a node can have.
	MaxNodePorts = 254
	// DefaultLink is the width and speed of the links for which a file gives none.
	DefaultLink = "4xSDR"
)

// Kind is a node's type, spelled as ibnetdiscover does.
type Kind string

// The kinds of node.
const (
	CA     Kind = "Ca"
	Switch Kind = "Switch"
	Router Kind = "Rt"
)

// GUIDKey is the word with which ibnetdiscover gives each kind of node its GUID.
var GUIDKey = map[Kind]string{CA: "caguid", Switch: "switchguid", Router: "rtguid"}

// Node is a CA, a switch or a router.
type Node struct {
	Kind       Kind
	Name, Desc string
	GUID       uint64
	NumPorts   int
	Ports      []Port // the cabled ones
	Line       int    // of the file that it came from
}

// Port is one end of a cable.
type Port struct {
	Num      int
	GUID     uint64 // 0 on a switch
	Peer     string
	PeerPort int
	Link     string // width and speed
	Line     int
}

// IsAggregationNode reports whether a description is that of a SHARP
// aggregation node: a CA inside a switch, on which no program can run.
func IsAggregationNode(desc string) bool { return strings.Contains(desc, "Aggregation Node") }

// IsHost reports whether a program can run on n.
func (n *Node) IsHost() bool { return n.Kind == CA && len(n.Ports) > 0 && !IsAggregationNode(n.Desc) }

// Port returns a cabled port of a node whose ports are sorted, or nil.
func (n *Node) Port(num int) *Port {
	i, found := slices.BinarySearchFunc(n.Ports, num, func(p Port, num int) int { return p.Num - num })
	if !found {
		return nil
	}
	return &n.Ports[i]
}

// SortPorts puts the ports in the order of their numbers.
func (n *Node) SortPorts() { slices.SortFunc(n.Ports, func(a, b Port) int { return a.Num - b.Num }) }

// ByName indexes nodes.
func ByName(nodes []*Node) map[string]*Node {
	index := make(map[string]*Node, len(nodes))
	for _, n := range nodes {
		index[n.Name] = n
	}
	return index
}

// Levels sorts the switches by their distance from the nearest host: first those that have one.
func Levels(nodes []*Node) [][]*Node {
	byName := ByName(nodes)
	var level []*Node
	for _, n := range nodes {
		if n.Kind == Switch && slices.ContainsFunc(n.Ports, func(p Port) bool { return byName[p.Peer].IsHost() }) {
			level = append(level, n)
		}
	}
	var levels [][]*Node
	placed := map[*Node]bool{}
	for len(level) > 0 {
		levels = append(levels, level)
		for _, n := range level {
			placed[n] = true
		}
		var above []*Node
		for _, n := range level {
			for _, p := range n.Ports {
				if peer := byName[p.Peer]; peer.Kind == Switch && !placed[peer] {
					placed[peer] = true
					above = append(above, peer)
				}
			}
		}
		level = above
	}
	return levels
}
