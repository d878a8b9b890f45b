package lab

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"ibstress/internal/guidlist"
	"ibstress/internal/topology"
)

// maxNodeName is what fits in ibsim's CONNECT message.
const maxNodeName = 31

func loadTopology(path string) (*fabric, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return parseTopology(path, file)
}

func parseTopology(name string, r io.Reader) (*fabric, error) {
	nodes, _, err := guidlist.ReadFabric(name, r)
	if err != nil {
		return nil, err
	}
	f := &fabric{file: name, nodes: nodes}
	return f, f.settle()
}

func (f *fabric) errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", f.file, line, fmt.Sprintf(format, args...))
}

// settle refuses a parsed fabric that would not come up whole, and fits the
// rest to ibsim.
func (f *fabric) settle() error {
	switch s := f.size(); {
	case s.caPorts == 0:
		return errors.New(f.file + ": no cabled CA port found; save the output of ibnetdiscover, run without options")
	case s.caPorts > MaxPorts:
		return fmt.Errorf("%s: %d CA ports; a lab has at most %d", f.file, s.caPorts, MaxPorts)
	case s.lids > maxLIDs:
		return fmt.Errorf("%s: it needs %d LIDs; a subnet has %d", f.file, s.lids, maxLIDs)
	}
	byName := make(map[string]*topology.Node, len(f.nodes))
	for _, n := range f.nodes {
		if first := byName[n.Name]; first != nil {
			return f.errorAt(n.Line, "node %q is already on line %d", n.Name, first.Line)
		}
		if len(n.Name) > maxNodeName || strings.ContainsFunc(n.Name, func(r rune) bool { return r < ' ' || r == '#' || r == '@' }) {
			return f.errorAt(n.Line, "node name %.60q: ibsim takes at most %d bytes, and no # or @", n.Name, maxNodeName)
		}
		n.Desc, _, _ = strings.Cut(n.Desc[:min(len(n.Desc), 64)], "\x00")
		slices.SortFunc(n.Ports, func(a, b topology.Port) int { return a.Num - b.Num })
		byName[n.Name] = n
	}
	if err := f.matchCables(byName); err != nil {
		return err
	}
	if err := f.checkGUIDs(); err != nil {
		return err
	}
	f.alignGUIDs()
	if err := f.checkGUIDs(); err != nil {
		return fmt.Errorf("%w, as ibsim gives each port its node's GUID plus the port number", err)
	}
	sm, _ := f.hosts()
	if sm == nil {
		return errors.New(f.file + ": no CA has a cable in port 1, the only port on which ibsim can run OpenSM")
	}
	return f.checkReach(sm, byName)
}

// matchCables checks that the two ends of each cable name each other, and
// gives them one width and speed.
func (f *fabric) matchCables(byName map[string]*topology.Node) error {
	for _, n := range f.nodes {
		for _, p := range n.Ports {
			peer := byName[p.Peer]
			if peer == nil {
				return f.errorAt(p.Line, "the cable leads to %.60q, which is not in the file; is the file cut short?", p.Peer)
			}
			i, found := slices.BinarySearchFunc(peer.Ports, p.PeerPort, func(p topology.Port, num int) int { return p.Num - num })
			if !found || peer.Ports[i].Peer != n.Name || peer.Ports[i].PeerPort != p.Num {
				return f.errorAt(p.Line, "port %d of %q (line %d) does not lead back to port %d of %q",
					p.PeerPort, peer.Name, peer.Line, p.Num, n.Name)
			}
			peer.Ports[i].Link = p.Link
			if n.Kind == topology.Router || peer.Kind == topology.Router {
				peer.Ports[i].Link = topology.DefaultLink // ibsim reads no other at a router
			}
		}
	}
	return nil
}

func (f *fabric) checkGUIDs() error {
	nodes, ports := map[uint64]int{}, map[uint64]int{}
	claim := func(seen map[uint64]int, guid uint64, line int) error {
		if first, taken := seen[guid]; taken {
			return f.errorAt(line, "GUID 0x%016x is already used on line %d", guid, first)
		}
		seen[guid] = line
		return nil
	}
	for _, n := range f.nodes {
		if err := claim(nodes, n.GUID, n.Line); err != nil {
			return err
		}
		if n.Kind == topology.Switch {
			if err := claim(ports, n.GUID, n.Line); err != nil {
				return err
			}
			continue
		}
		for _, p := range n.Ports {
			if err := claim(ports, p.GUID, p.Line); err != nil {
				return err
			}
		}
	}
	return nil
}

// alignGUIDs fits ibsim's rule that a port's GUID is its node's plus the port
// number. It keeps port GUIDs, which users' lists name, by moving a CA's own GUID
// to suit its first port. If that makes two nodes alike, it moves only those it can.
func (f *fabric) alignGUIDs() {
	aligned := func(n *topology.Node) uint64 {
		if n.Kind != topology.CA || len(n.Ports) == 0 || n.Ports[0].GUID <= uint64(n.Ports[0].Num) {
			return n.GUID
		}
		return n.Ports[0].GUID - uint64(n.Ports[0].Num)
	}
	before, after := map[uint64]bool{}, map[uint64]bool{}
	for _, n := range f.nodes {
		before[n.GUID], after[aligned(n)] = true, true
	}
	for _, n := range f.nodes {
		if guid := aligned(n); len(after) == len(f.nodes) || !before[guid] {
			n.GUID, before[guid] = guid, true
		}
		for i, p := range n.Ports {
			if guid := n.GUID + uint64(p.Num); n.Kind != topology.Switch && p.GUID != guid {
				n.Ports[i].GUID = guid
				if n.Kind == topology.CA {
					f.renumbered++
				}
			}
		}
	}
}

// checkReach refuses CA ports that OpenSM, on port 1 of sm, would never find.
func (f *fabric) checkReach(sm *topology.Node, byName map[string]*topology.Node) error {
	reached := map[string]bool{}
	for queue := []topology.Port{sm.Ports[0]}; len(queue) > 0; queue = queue[1:] {
		if n := byName[queue[0].Peer]; n.Kind == topology.Switch && !reached[n.Name] {
			reached[n.Name] = true
			queue = append(queue, n.Ports...)
		}
	}
	for _, n := range f.nodes {
		for _, p := range n.Ports {
			backToBack := n == sm && p.Num == 1 || p.Peer == sm.Name && p.PeerPort == 1
			if n.Kind == topology.CA && !reached[p.Peer] && !backToBack {
				return f.errorAt(p.Line, "port %d of %q has no path to %q, where OpenSM runs", p.Num, n.Name, sm.Name)
			}
		}
	}
	return nil
}
