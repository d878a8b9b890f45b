// Package topology describes a subnet's nodes and cables: those that a file
// names, and the fat tree that the lab and the model share.
package topology

import "strings"

const (
	// MaxNodePorts is the most outer ports that a node can have.
	MaxNodePorts = 254
	// DefaultLink is the width and speed of the fat tree's links, and of those for which a file gives none.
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
