package lab

import (
	"bytes"
	"fmt"

	"ibstress/internal/topology"
	"ibstress/mad"
)

const maxLIDs = mad.MaxLID

// fabric is the nodes of a subnet, each cable named at both of its ends.
type fabric struct {
	file  string
	nodes []*topology.Node
	// warnings say what was passed over in the file, and how the lab differs from it.
	warnings []string
}

func fatTree(hosts int) *fabric { return &fabric{nodes: topology.NewTree(hosts).Nodes()} }

func isHost(n *topology.Node) bool {
	return n.Kind == topology.CA && len(n.Ports) > 0 && !topology.IsAggregationNode(n.Desc)
}

// canHost reports whether a program can run on n. ibsim attaches it to port 1.
func canHost(n *topology.Node) bool { return isHost(n) && n.Ports[0].Num == 1 }

// hosts returns the nodes of OpenSM and of the clients, or nil if none will do.
func (f *fabric) hosts() (sm, client *topology.Node) {
	for _, n := range f.nodes {
		if !canHost(n) {
			continue
		}
		if sm != nil {
			return sm, n
		}
		sm = n
	}
	return sm, sm
}

// size counts what ibsim and OpenSM must make room for.
type size struct{ nodes, switches, ports, caPorts, lids int }

func (f *fabric) size() size {
	s := size{nodes: len(f.nodes)}
	for _, n := range f.nodes {
		s.ports += n.NumPorts
		if n.Kind == topology.Switch {
			s.switches++
			s.ports++ // port 0
			s.lids++
			continue
		}
		s.lids += len(n.Ports)
		if n.Kind == topology.CA {
			s.caPorts += len(n.Ports)
		}
	}
	return s
}

func (f *fabric) guids() []uint64 {
	var guids []uint64
	for _, n := range f.nodes {
		if n.Kind == topology.CA {
			for _, p := range n.Ports {
				guids = append(guids, p.GUID)
			}
		}
	}
	return guids
}

// netFile spells the fabric for ibsim. A user's file is never passed on as it
// is: ibsim cuts long lines, obeys "include" and "do", and reads an "=" in a
// node's description as an option.
func (f *fabric) netFile() []byte {
	var b bytes.Buffer
	// ibsim searches its nodes from the top for the far end of each cable;
	// with the switches first, that takes half as long.
	for _, switches := range []bool{true, false} {
		for _, n := range f.nodes {
			if (n.Kind == topology.Switch) == switches {
				writeNode(&b, n)
			}
		}
	}
	return b.Bytes()
}

func writeNode(b *bytes.Buffer, n *topology.Node) {
	fmt.Fprintf(b, "%s=%#x\n%s %d \"%s\" # \"%s\"\n", topology.GUIDKey[n.Kind], n.GUID, n.Kind, n.NumPorts, n.Name, n.Desc)
	for _, p := range n.Ports {
		fmt.Fprintf(b, "[%d] \"%s\"[%d] # lid 0 %s\n", p.Num, p.Peer, p.PeerPort, p.Link)
	}
	b.WriteByte('\n')
}
