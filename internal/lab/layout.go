package lab

import (
	"slices"
	"strings"

	"ibstress/internal/topology"
)

// layout is what a running lab keeps of its fabric.
type layout struct {
	// hosts can run an SM, the first master's first.
	hosts []string
	guids []uint64
	// switchOf has every node, and for a host the node at the far end of its first cable.
	switchOf map[string]string
	nodeOf   map[uint64]string
	// examples names some nodes, for a user who has named none of them.
	examples string
}

func newLayout(f *fabric) *layout {
	y := &layout{guids: f.guids(), switchOf: map[string]string{}, nodeOf: map[uint64]string{}}
	var switches []string
	for _, n := range f.nodes {
		y.switchOf[n.Name] = ""
		if canHost(n) {
			y.hosts, y.switchOf[n.Name] = append(y.hosts, n.Name), n.Ports[0].Peer
		}
		switch n.Kind {
		case topology.Switch:
			switches = append(switches, n.Name)
		case topology.CA:
			for _, p := range n.Ports {
				y.nodeOf[p.GUID] = n.Name
			}
		default:
		}
	}
	if y.examples = "the hosts " + some(y.hosts); switches != nil {
		y.examples += ", and the switches " + some(switches)
	}
	return y
}

// some returns a list of names with its middle left out.
func some(names []string) string {
	if len(names) > 4 {
		names = slices.Concat(names[:2], []string{"..."}, names[len(names)-1:])
	}
	return strings.Join(names, ", ")
}

// GUIDs returns the CA port GUIDs, in the topology's order.
func (y *layout) GUIDs() []uint64 { return slices.Clone(y.guids) }

// NodeOf returns the name of the node that has a CA port.
func (y *layout) NodeOf(portGUID uint64) (string, bool) {
	node, ok := y.nodeOf[portGUID]
	return node, ok
}
