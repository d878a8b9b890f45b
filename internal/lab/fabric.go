package lab

import (
	"bytes"
	"fmt"
	"strconv"
)

const (
	firstHostGUID   = 0x0002c90300000000
	firstSwitchGUID = 0x200000

	// OpenSM's first sweep grows with switches times LIDs, so the leaves are
	// as wide as lets MaxPorts fit two levels.
	hostsPerLeaf = 200
	spines       = 2

	maxNodePorts = 254
	maxLIDs      = 0xbfff
	// maxNodeName is what fits in ibsim's CONNECT message.
	maxNodeName = 31
	defaultLink = "4xSDR"
)

// kind is a node's type, spelled as in a topology file.
type kind string

const (
	kindCA     kind = "Ca"
	kindSwitch kind = "Switch"
	kindRouter kind = "Rt"
)

var guidKey = map[kind]string{kindCA: "caguid", kindSwitch: "switchguid", kindRouter: "rtguid"}

type node struct {
	kind       kind
	name, desc string
	guid       uint64
	numPorts   int
	ports      []port // the cabled ones
	line       int
}

type port struct {
	num      int
	guid     uint64 // 0 on a switch
	peer     string
	peerPort int
	link     string // width and speed
	line     int
}

// fabric is the nodes of a subnet, each cable named at both of its ends.
type fabric struct {
	nodes []*node
	// renumbered counts the CA ports that could not keep the GUID of the file.
	renumbered int
}

// fatTree makes hosts H0, H1, ... of one port each, under leaves L0, L1, ...
// More than one leaf gets spines S0 and S1, each cabled to every leaf.
func fatTree(hosts int) *fabric {
	f := &fabric{}
	add := func(k kind, prefix string, i int, guid uint64) *node {
		n := &node{kind: k, name: prefix + strconv.Itoa(i), guid: guid}
		f.nodes = append(f.nodes, n)
		return n
	}
	cable := func(a, b *node) {
		a.numPorts++
		b.numPorts++
		a.ports = append(a.ports, port{num: a.numPorts, peer: b.name, peerPort: b.numPorts, link: defaultLink})
		b.ports = append(b.ports, port{num: b.numPorts, peer: a.name, peerPort: a.numPorts, link: defaultLink})
	}
	var leaves []*node
	for i := range hosts {
		if i%hostsPerLeaf == 0 {
			leaves = append(leaves, add(kindSwitch, "L", len(leaves), firstSwitchGUID+uint64(len(leaves))))
		}
		host := add(kindCA, "H", i, firstHostGUID+16*uint64(i))
		cable(host, leaves[len(leaves)-1])
		host.ports[0].guid = host.guid + 1
	}
	if len(leaves) > 1 {
		for i := range spines {
			spine := add(kindSwitch, "S", i, firstSwitchGUID+uint64(len(leaves)+i))
			for _, leaf := range leaves {
				cable(spine, leaf)
			}
		}
	}
	return f
}

// canHost reports whether a program can run on n. ibsim attaches it to port 1.
func (n *node) canHost() bool {
	return n.kind == kindCA && len(n.ports) > 0 && n.ports[0].num == 1
}

// hosts returns the nodes of OpenSM and of the clients, or nil if none will do.
func (f *fabric) hosts() (sm, client *node) {
	for _, n := range f.nodes {
		if !n.canHost() {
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
		s.ports += n.numPorts
		if n.kind == kindSwitch {
			s.switches++
			s.ports++ // port 0
			s.lids++
			continue
		}
		s.lids += len(n.ports)
		if n.kind == kindCA {
			s.caPorts += len(n.ports)
		}
	}
	return s
}

func (f *fabric) guids() []uint64 {
	var guids []uint64
	for _, n := range f.nodes {
		if n.kind == kindCA {
			for _, p := range n.ports {
				guids = append(guids, p.guid)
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
			if (n.kind == kindSwitch) == switches {
				n.write(&b)
			}
		}
	}
	return b.Bytes()
}

func (n *node) write(b *bytes.Buffer) {
	fmt.Fprintf(b, "%s=%#x\n%s %d \"%s\" # \"%s\"\n", guidKey[n.kind], n.guid, n.kind, n.numPorts, n.name, n.desc)
	for _, p := range n.ports {
		fmt.Fprintf(b, "[%d] \"%s\"[%d] # lid 0 %s\n", p.num, p.peer, p.peerPort, p.link)
	}
	b.WriteByte('\n')
}
