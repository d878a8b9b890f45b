package lab

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"ibstress/internal/guidlist"
	"ibstress/internal/topology"
	"ibstress/mad"
)

// subnet is the nodes of a lab, each cable named at both of its ends.
type subnet struct {
	file  string // empty if it is generated
	nodes []*topology.Node
	// warnings say what was passed over in the file, and how the lab differs from it.
	warnings []string
}

func loadTopology(path string) (*subnet, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return parseTopology(path, file)
}

func parseTopology(name string, r io.Reader) (*subnet, error) {
	nodes, warnings, err := guidlist.ReadFabric(name, r)
	if err != nil {
		return nil, err
	}
	s := &subnet{file: name, nodes: nodes, warnings: warnings}
	return s, s.check()
}

func (s *subnet) warn(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if s.file != "" {
		text = s.file + ": " + text
	}
	s.warnings = append(s.warnings, text)
}

func (s *subnet) errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", s.file, line, fmt.Sprintf(format, args...))
}

// size counts what a fabric and OpenSM must make room for.
type size struct{ nodes, switches, ports, caPorts, lids int }

func (s *subnet) size() size {
	total := size{nodes: len(s.nodes), caPorts: topology.CAPorts(s.nodes)}
	for _, n := range s.nodes {
		total.ports += n.NumPorts
		if n.Kind == topology.Switch {
			total.switches++
			total.ports++ // port 0
			total.lids++
		} else {
			total.lids += len(n.Ports)
		}
	}
	return total
}

// check refuses nodes that would not come up whole, and sorts their ports.
func (s *subnet) check() error {
	switch size := s.size(); {
	case size.caPorts == 0:
		return errors.New(s.file + ": no cabled CA port found; save the output of ibnetdiscover")
	case size.caPorts > MaxPorts:
		return fmt.Errorf("%s: %d CA ports; a lab has at most %d", s.file, size.caPorts, MaxPorts)
	case size.lids > mad.MaxLID:
		return fmt.Errorf("%s: it needs %d LIDs; a subnet has %d", s.file, size.lids, mad.MaxLID)
	}
	byName := make(map[string]*topology.Node, len(s.nodes))
	for _, n := range s.nodes {
		if first := byName[n.Name]; first != nil {
			return s.errorAt(n.Line, "node %q is already on line %d", n.Name, first.Line)
		}
		if len(n.Name) > maxNodeName || strings.ContainsFunc(n.Name, func(r rune) bool { return r < ' ' }) {
			return s.errorAt(n.Line, "node name %.60q: it may have %d bytes, and no control characters", n.Name, maxNodeName)
		}
		n.Desc, _, _ = strings.Cut(n.Desc[:min(len(n.Desc), maxDescription)], "\x00")
		n.SortPorts()
		byName[n.Name] = n
	}
	if err := cmp.Or(s.matchCables(byName), s.checkGUIDs()); err != nil {
		return err
	}
	first := slices.IndexFunc(s.nodes, (*topology.Node).IsHost)
	if first < 0 {
		return errors.New(s.file + ": all its CAs are SHARP aggregation nodes, so there is no host for OpenSM")
	}
	return s.checkReach(s.nodes[first], byName)
}

const maxNodeName, maxDescription = 128, 64

// matchCables checks that the two ends of each cable name each other, and gives them one width and speed.
func (s *subnet) matchCables(byName map[string]*topology.Node) error {
	for _, n := range s.nodes {
		for _, p := range n.Ports {
			peer := byName[p.Peer]
			if peer == nil {
				return s.errorAt(p.Line, "the cable leads to %.60q, which is not in the file; is the file cut short?", p.Peer)
			}
			far := peer.Port(p.PeerPort)
			if far == nil || far.Peer != n.Name || far.PeerPort != p.Num {
				return s.errorAt(p.Line, "port %d of %q (line %d) does not lead back to port %d of %q",
					p.PeerPort, peer.Name, peer.Line, p.Num, n.Name)
			}
			far.Link = p.Link
		}
	}
	return nil
}

// checkGUIDs refuses a repeated GUID.
func (s *subnet) checkGUIDs() error {
	nodes, ports := map[uint64]int{}, map[uint64]int{}
	claim := func(seen map[uint64]int, guid uint64, line int) error {
		if first, taken := seen[guid]; taken {
			return s.errorAt(line, "GUID 0x%016x is already used on line %d", guid, first)
		}
		seen[guid] = line
		return nil
	}
	for _, n := range s.nodes {
		err := claim(nodes, n.GUID, n.Line)
		if n.Kind == topology.Switch {
			err = cmp.Or(err, claim(ports, n.GUID, n.Line))
		} else {
			for _, p := range n.Ports {
				err = cmp.Or(err, claim(ports, p.GUID, p.Line))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkReach refuses CA ports that OpenSM, on the first cabled port of sm, would never find.
func (s *subnet) checkReach(sm *topology.Node, byName map[string]*topology.Node) error {
	reached, own := map[string]bool{}, sm.Ports[0]
	for queue := []topology.Port{own}; len(queue) > 0; queue = queue[1:] {
		if n := byName[queue[0].Peer]; n.Kind == topology.Switch && !reached[n.Name] {
			reached[n.Name] = true
			queue = append(queue, n.Ports...)
		}
	}
	for _, n := range s.nodes {
		for _, p := range n.Ports {
			backToBack := n == sm && p.Num == own.Num || p.Peer == sm.Name && p.PeerPort == own.Num
			if n.Kind == topology.CA && !reached[p.Peer] && !backToBack {
				return s.errorAt(p.Line, "port %d of %q has no path to %q, where OpenSM runs", p.Num, n.Name, sm.Name)
			}
		}
	}
	return nil
}

// fitLinks gives every cable a width and a speed, the latter no faster than the fastest that a program knows.
func (s *subnet) fitLinks(fastest topology.Speed, program string) {
	fitted, changedEnds := map[string]string{}, map[string]int{}
	for _, n := range s.nodes {
		for i, p := range n.Ports {
			if fitted[p.Link] == "" {
				link := topology.ParseLink(p.Link)
				link.Width = cmp.Or(link.Width, 4)
				link.Speed = min(cmp.Or(link.Speed, topology.SDR), fastest)
				fitted[p.Link] = link.String()
			}
			if fitted[p.Link] != p.Link {
				n.Ports[i].Link = fitted[p.Link]
				changedEnds[p.Link]++
			}
		}
	}
	for _, link := range slices.Sorted(maps.Keys(changedEnds)) {
		why := "the file does not say what they are"
		if topology.ParseLink(link).Speed > fastest {
			why = program + " knows no faster speed"
		}
		s.warn("the links of %s (%d) are %s in the lab, as %s; paths have that rate", link, changedEnds[link]/2, fitted[link], why)
	}
}

// netFile spells the subnet as ibnetdiscover would. ibsim never gets a user's file as it is: it cuts
// long lines, obeys "include" and "do", and reads an "=" in a node's description as an option.
func (s *subnet) netFile() []byte {
	var b bytes.Buffer
	// ibsim searches its nodes from the top for the far end of each cable;
	// with the switches first, that takes half as long.
	for _, switches := range []bool{true, false} {
		for _, n := range s.nodes {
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
		fmt.Fprintf(b, "[%d]", p.Num)
		if n.Kind != topology.Switch && p.GUID != n.GUID+uint64(p.Num) {
			fmt.Fprintf(b, "(%x)", p.GUID)
		}
		fmt.Fprintf(b, " \"%s\"[%d] # lid 0 %s\n", p.Peer, p.PeerPort, p.Link)
	}
	b.WriteByte('\n')
}
