package lab

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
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
	nodes, warnings, err := guidlist.ReadFabric(name, r)
	if err != nil {
		return nil, err
	}
	f := &fabric{file: name, nodes: nodes, warnings: warnings}
	return f, f.settle()
}

func (f *fabric) warn(format string, args ...any) {
	f.warnings = append(f.warnings, f.file+": "+fmt.Sprintf(format, args...))
}

func (f *fabric) errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", f.file, line, fmt.Sprintf(format, args...))
}

// settle refuses a parsed fabric that would not come up whole, and fits the
// rest to ibsim.
func (f *fabric) settle() error {
	switch s := f.size(); {
	case s.caPorts == 0:
		return errors.New(f.file + ": no cabled CA port found; save the output of ibnetdiscover")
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
	if err := f.checkGUIDs(false); err != nil {
		return err
	}
	f.fitSpeeds(byName)
	f.recable(byName)
	f.alignGUIDs()
	if err := f.checkGUIDs(true); err != nil {
		return fmt.Errorf("%w, as ibsim gives each port its node's GUID plus the port number", err)
	}
	sm, _ := f.hosts()
	if sm == nil {
		return errors.New(f.file + ": all its CAs are SHARP aggregation nodes, so there is no host for OpenSM")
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
			far := portOf(peer, p.PeerPort)
			if far == nil || far.Peer != n.Name || far.PeerPort != p.Num {
				return f.errorAt(p.Line, "port %d of %q (line %d) does not lead back to port %d of %q",
					p.PeerPort, peer.Name, peer.Line, p.Num, n.Name)
			}
			far.Link = p.Link
		}
	}
	return nil
}

// portOf returns a cabled port of a node whose ports are sorted, or nil.
func portOf(n *topology.Node, num int) *topology.Port {
	if i, found := slices.BinarySearchFunc(n.Ports, num, func(p topology.Port, num int) int { return p.Num - num }); found {
		return &n.Ports[i]
	}
	return nil
}

var simLink = regexp.MustCompile(`^(?:1|2|4|8|12)x(?:[SDQFEH]DR|FDR10)$`)

// fitSpeeds turns into SDR, as ibsim would without a word, the links that it cannot simulate.
func (f *fabric) fitSpeeds(byName map[string]*topology.Node) {
	ends := map[string]int{}
	for _, n := range f.nodes {
		for i, p := range n.Ports {
			width, _, _ := strings.Cut(p.Link, "x")
			link := p.Link
			if n.Kind == topology.Router || byName[p.Peer].Kind == topology.Router || !simLink.MatchString(width+"xSDR") {
				link = topology.DefaultLink // ibsim reads no other at a router
			} else if !simLink.MatchString(link) {
				link = width + "xSDR"
			}
			if link != p.Link {
				ends[strings.Replace(p.Link, "???", " of unknown speed", 1)+" to "+link]++
				n.Ports[i].Link = link
			}
		}
	}
	var changes []string
	for _, change := range slices.Sorted(maps.Keys(ends)) {
		changes = append(changes, fmt.Sprintf("%d from %s", ends[change]/2, change))
	}
	if changes != nil {
		f.warn("links are slower in the lab, as ibsim knows no speed above HDR, and only SDR at a router: %s; "+
			"paths have those rates, and a group that needs more refuses their ports", strings.Join(changes, ", "))
	}
}

// hostsWanted is enough for OpenSM, a standby and the clients.
const hostsWanted = 3

// recable moves cables to port 1, the only one to which ibsim attaches a
// program, until there are enough hosts. The ports keep their GUIDs.
func (f *fabric) recable(byName map[string]*topology.Node) {
	hosts := 0
	for _, n := range f.nodes {
		if canHost(n) {
			hosts++
		}
	}
	var moved []string
	for _, n := range f.nodes {
		if hosts+len(moved) >= hostsWanted || !isHost(n) || canHost(n) {
			continue
		}
		shift := n.Ports[0].Num - 1
		var far []*topology.Port
		for _, p := range n.Ports {
			far = append(far, portOf(byName[p.Peer], p.PeerPort))
		}
		for i := range n.Ports {
			n.Ports[i].Num -= shift
			far[i].PeerPort -= shift
		}
		moved = append(moved, n.Name)
	}
	if moved != nil {
		f.warn("ibsim runs programs only on a CA's port 1, so that is the number of the first cabled port of %s", strings.Join(moved, ", "))
	}
}

// checkGUIDs refuses a repeated GUID. Those of nodes count only once they are aligned.
func (f *fabric) checkGUIDs(aligned bool) error {
	nodes, ports := map[uint64]int{}, map[uint64]int{}
	claim := func(seen map[uint64]int, guid uint64, line int) error {
		if first, taken := seen[guid]; taken {
			return f.errorAt(line, "GUID 0x%016x is already used on line %d", guid, first)
		}
		seen[guid] = line
		return nil
	}
	for _, n := range f.nodes {
		if err := claim(nodes, n.GUID, n.Line); err != nil && aligned {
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
	renumbered := 0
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
					renumbered++
				}
			}
		}
	}
	if renumbered > 0 {
		f.warn("ibsim numbers a CA's ports in a row, which changes %d of the file's port GUIDs", renumbered)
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
