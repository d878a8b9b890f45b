package lab

import (
	"errors"
	"fmt"
)

// settle refuses a parsed fabric that would not come up whole, and fits the
// rest to ibsim.
func (f *fabric) settle() error {
	switch s := f.size(); {
	case s.caPorts == 0:
		return errors.New("no cabled CA port found; save the output of ibnetdiscover, run without options")
	case s.caPorts > MaxPorts:
		return fmt.Errorf("%d CA ports; a lab has at most %d", s.caPorts, MaxPorts)
	case s.lids > maxLIDs:
		return fmt.Errorf("it needs %d LIDs; a subnet has %d", s.lids, maxLIDs)
	}
	byName := make(map[string]*node, len(f.nodes))
	for _, n := range f.nodes {
		if first := byName[n.name]; first != nil {
			return errorAt(n.line, "node %q is already on line %d", n.name, first.line)
		}
		byName[n.name] = n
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
		return errors.New("no CA has a cable in port 1, the only port on which ibsim can run OpenSM")
	}
	return f.checkReach(sm, byName)
}

// matchCables checks that the two ends of each cable name each other, and
// gives them one width and speed.
func (f *fabric) matchCables(byName map[string]*node) error {
	for _, n := range f.nodes {
		for _, p := range n.ports {
			peer := byName[p.peer]
			if peer == nil {
				return errorAt(p.line, "the cable leads to %.60q, which is not in the file; is the file cut short?", p.peer)
			}
			i, found := peer.search(p.peerPort)
			if !found || peer.ports[i].peer != n.name || peer.ports[i].peerPort != p.num {
				return errorAt(p.line, "port %d of %q (line %d) does not lead back to port %d of %q",
					p.peerPort, peer.name, peer.line, p.num, n.name)
			}
			peer.ports[i].link = p.link
			if n.kind == kindRouter || peer.kind == kindRouter {
				peer.ports[i].link = defaultLink // ibsim reads no other at a router
			}
		}
	}
	return nil
}

func (f *fabric) checkGUIDs() error {
	nodes, ports := map[uint64]int{}, map[uint64]int{}
	claim := func(seen map[uint64]int, guid uint64, line int) error {
		if first, taken := seen[guid]; taken {
			return errorAt(line, "GUID 0x%016x is already used on line %d", guid, first)
		}
		seen[guid] = line
		return nil
	}
	for _, n := range f.nodes {
		if err := claim(nodes, n.guid, n.line); err != nil {
			return err
		}
		if n.kind == kindSwitch {
			if err := claim(ports, n.guid, n.line); err != nil {
				return err
			}
			continue
		}
		for _, p := range n.ports {
			if err := claim(ports, p.guid, p.line); err != nil {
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
	aligned := func(n *node) uint64 {
		if n.kind != kindCA || len(n.ports) == 0 || n.ports[0].guid <= uint64(n.ports[0].num) {
			return n.guid
		}
		return n.ports[0].guid - uint64(n.ports[0].num)
	}
	before, after := map[uint64]bool{}, map[uint64]bool{}
	for _, n := range f.nodes {
		before[n.guid], after[aligned(n)] = true, true
	}
	for _, n := range f.nodes {
		if guid := aligned(n); len(after) == len(f.nodes) || !before[guid] {
			n.guid, before[guid] = guid, true
		}
		for i, p := range n.ports {
			if guid := n.guid + uint64(p.num); n.kind != kindSwitch && p.guid != guid {
				n.ports[i].guid = guid
				if n.kind == kindCA {
					f.renumbered++
				}
			}
		}
	}
}

// checkReach refuses CA ports that OpenSM, on port 1 of sm, would never find.
func (f *fabric) checkReach(sm *node, byName map[string]*node) error {
	reached := map[string]bool{}
	for queue := []port{sm.ports[0]}; len(queue) > 0; queue = queue[1:] {
		if n := byName[queue[0].peer]; n.kind == kindSwitch && !reached[n.name] {
			reached[n.name] = true
			queue = append(queue, n.ports...)
		}
	}
	for _, n := range f.nodes {
		for _, p := range n.ports {
			backToBack := n == sm && p.num == 1 || p.peer == sm.name && p.peerPort == 1
			if n.kind == kindCA && !reached[p.peer] && !backToBack {
				return errorAt(p.line, "port %d of %q has no path to %q, where OpenSM runs", p.num, n.name, sm.name)
			}
		}
	}
	return nil
}
