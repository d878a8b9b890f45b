package topology

import (
	"fmt"
	"slices"

	"ibstress/mad"
)

// CAPorts counts the cabled ports of CAs.
func CAPorts(nodes []*Node) (ports int) {
	for _, n := range nodes {
		if n.Kind == CA {
			ports += len(n.Ports)
		}
	}
	return ports
}

// Resize returns a fat tree with so many CA ports, or says why the nodes are none. Their cables must match,
// and their ports be sorted; it changes them. New cables are as their like in the tree, unless speed is given.
//
// Hosts stay in their ports. A smaller tree loses the last of them, and the leaves that this empties.
// A larger one gets further leaves like its fullest, and its switches are cabled anew in its own pattern.
func Resize(nodes []*Node, ports int, speed Speed) ([]*Node, error) {
	have := CAPorts(nodes)
	if ports == have {
		return nodes, nil
	}
	u := newUserTree(nodes)
	pattern, fullest, err := u.pattern()
	if err != nil {
		return nil, fmt.Errorf("it is no fat tree that could have %d ports in place of its %d: %w", ports, have, err)
	}
	if ports < have {
		return u.cut(nodes, ports), nil
	}
	g := &growth{userTree: u, nodes: nodes, speed: speed, guids: map[uint64]bool{}}
	return g.grow(pattern, fullest, ports-have)
}

// cut keeps so many CA ports, those of hosts first.
func (u *userTree) cut(nodes []*Node, ports int) []*Node {
	gone := map[*Node]bool{}
	for _, hosts := range []bool{true, false} {
		for _, n := range nodes {
			if n.Kind == CA && n.IsHost() == hosts {
				n.Ports = n.Ports[:min(len(n.Ports), ports)]
				ports -= len(n.Ports)
				gone[n] = len(n.Ports) == 0
			}
		}
	}
	leadsNowhere := func(p Port) bool {
		peer := u.byName[p.Peer]
		return gone[peer] || peer.Port(p.PeerPort) == nil
	}
	for height, level := range u.levels {
		for _, n := range level {
			n.Ports = slices.DeleteFunc(n.Ports, leadsNowhere)
			gone[n] = len(n.Ports) == len(u.cables(n, 1)) && height < len(u.levels)-1 || len(n.Ports) == 0
		}
	}
	for _, n := range nodes {
		n.Ports = slices.DeleteFunc(n.Ports, func(p Port) bool { return gone[u.byName[p.Peer]] })
	}
	return slices.DeleteFunc(nodes, func(n *Node) bool { return gone[n] })
}

// growth is a user's tree while it grows.
type growth struct {
	*userTree
	nodes []*Node
	speed Speed
	guids map[uint64]bool // those in use
	// hosts and switches count the names that have been tried for new nodes.
	hosts, switches int
}

func (g *growth) grow(pattern Pattern, fullest *Node, more int) ([]*Node, error) {
	newLeaves := (more + pattern.hosts - 1) / pattern.hosts
	tree := pattern.above(0, len(g.levels[0])+newLeaves)
	if lids := CAPorts(g.nodes) + more + tree.Switches; lids > mad.MaxLID {
		return nil, fmt.Errorf("at that size it needs %d LIDs; a subnet has %d", lids, mad.MaxLID)
	}
	for _, n := range g.nodes {
		g.guids[n.GUID] = true
		for _, p := range n.Ports {
			g.guids[p.GUID] = true
		}
	}
	hostPorts := g.hostPorts(fullest)
	links := g.uplinkSpeeds(len(tree.levels))
	switches, free := g.takeSwitches(&tree, fullest)
	for i := range more {
		leaf := switches[len(g.levels[0])+i/len(hostPorts)]
		like := hostPorts[i%len(hostPorts)]
		host := g.addHost()
		join(leaf, like.Num, host, 1, g.like(like.Link))
		host.Ports[0].GUID = host.GUID + 1
	}
	for i, n := range switches {
		height := tree.placeOf(i).level
		l := &tree.levels[height]
		for uplink := range l.uplinks {
			far, _ := tree.Peer(i, l.downPorts()+uplink+1)
			parent := switches[far]
			if len(free[n]) == 0 || len(free[parent]) == 0 { // the user's switch has fewer ports than its like
				continue
			}
			join(n, free[n][0], parent, free[parent][0], links[height])
			free[n], free[parent] = free[n][1:], free[parent][1:]
		}
	}
	for _, n := range g.nodes {
		n.SortPorts()
	}
	return g.nodes, nil
}

// like returns the link of a new cable that is like one of the user's.
func (g *growth) like(text string) string {
	if g.speed == 0 {
		return text
	}
	return Link{Width: ParseLink(text).Width, Speed: g.speed}.String()
}

// uplinkSpeeds returns the link of the uplinks of each of so many levels.
func (g *growth) uplinkSpeeds(levels int) []string {
	links := make([]string, levels)
	for height := range links {
		tally := map[string]int{}
		for _, n := range g.levels[min(height, len(g.levels)-2)] {
			for _, p := range g.cables(n, 1) {
				link := g.like(p.Link)
				tally[link]++
				if tally[link] > tally[links[height]] {
					links[height] = link
				}
			}
		}
	}
	return links
}

// takeSwitches returns a node for each switch of the tree, the user's as far as they go, without cables between them.
// It also returns the ports that each has for such cables: first those that had one.
func (g *growth) takeSwitches(tree *Tree, fullest *Node) (switches []*Node, free map[*Node][]int) {
	free = map[*Node][]int{}
	for _, n := range slices.Concat(g.levels...) {
		for _, p := range slices.Concat(g.cables(n, -1), g.cables(n, 1)) {
			free[n] = append(free[n], p.Num)
		}
		for num := 1; num <= n.NumPorts; num++ {
			if n.Port(num) == nil {
				free[n] = append(free[n], num)
			}
		}
		n.Ports = slices.DeleteFunc(n.Ports, func(p Port) bool { return g.byName[p.Peer].Kind == Switch })
	}
	for height, l := range tree.levels {
		var own []*Node
		if height < len(g.levels) {
			own = g.levels[height]
		}
		count := l.groups * l.planes
		switches = append(switches, own[:min(len(own), count)]...)
		for range count - len(own) {
			n := g.addSwitch()
			if height == 0 {
				n.NumPorts, free[n] = fullest.NumPorts, free[fullest]
			} else {
				n.NumPorts = max(tree.radix, l.downPorts()+l.uplinks)
				for num := range n.NumPorts {
					free[n] = append(free[n], num+1)
				}
			}
			switches = append(switches, n)
		}
	}
	return switches, free
}

// addHost adds a host with the name and GUID of one of a generated tree.
func (g *growth) addHost() *Node {
	for ; ; g.hosts++ {
		guid := firstPortGUID - 1 + portGUIDStep*uint64(g.hosts)
		if n := (&Node{Kind: CA, Name: fmt.Sprint("H", g.hosts), GUID: guid, NumPorts: 1}); !g.guids[guid+1] && g.add(n) {
			return n
		}
	}
}

func (g *growth) addSwitch() *Node {
	for ; ; g.switches++ {
		if n := (&Node{Kind: Switch, Name: fmt.Sprint("SW", g.switches), GUID: FirstSwitchGUID + uint64(g.switches)}); g.add(n) {
			return n
		}
	}
}

// add adds a node, unless its name or GUID is taken.
func (g *growth) add(n *Node) bool {
	if g.byName[n.Name] != nil || g.guids[n.GUID] {
		return false
	}
	g.byName[n.Name], g.guids[n.GUID] = n, true
	g.nodes = append(g.nodes, n)
	return true
}

func join(a *Node, aPort int, b *Node, bPort int, link string) {
	a.Ports = append(a.Ports, Port{Num: aPort, Peer: b.Name, PeerPort: bPort, Link: link})
	b.Ports = append(b.Ports, Port{Num: bPort, Peer: a.Name, PeerPort: aPort, Link: link})
}
