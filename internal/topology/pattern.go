package topology

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// userTree is a user's fabric, seen as a fat tree.
type userTree struct {
	byName map[string]*Node
	levels [][]*Node
	height map[*Node]int // of each switch: its index in levels
}

func newUserTree(nodes []*Node) *userTree {
	u := &userTree{byName: ByName(nodes), levels: Levels(nodes), height: map[*Node]int{}}
	for height, level := range u.levels {
		for _, n := range level {
			u.height[n] = height
		}
	}
	return u
}

// cables returns the ports of a switch that lead to switches so many levels higher.
func (u *userTree) cables(n *Node, rise int) []Port {
	return slices.DeleteFunc(slices.Clone(n.Ports), func(p Port) bool {
		peer := u.byName[p.Peer]
		return peer.Kind != Switch || u.height[peer] != u.height[n]+rise
	})
}

func (u *userTree) hostPorts(leaf *Node) []Port {
	return slices.DeleteFunc(slices.Clone(leaf.Ports), func(p Port) bool { return !u.byName[p.Peer].IsHost() })
}

func countPeers(ports []Port) int {
	peers := map[string]bool{}
	for _, p := range ports {
		peers[p.Peer] = true
	}
	return len(peers)
}

// usual returns the count that most of the switches have, since a real tree lacks a cable here and there.
func usual(switches []*Node, count func(*Node) int) int {
	tally := map[int]int{}
	for _, n := range switches {
		tally[count(n)]++
	}
	best := 0
	for _, value := range slices.Sorted(maps.Keys(tally)) {
		if tally[value] >= tally[best] {
			best = value
		}
	}
	return best
}

// pattern returns the pattern of the tree, or why it has none. Its leaves are to be like the fullest, which it returns too.
func (u *userTree) pattern() (p Pattern, fullest *Node, err error) {
	if len(u.levels) == 0 {
		return p, nil, errors.New("it has no switch")
	}
	for _, n := range slices.Concat(u.levels...) {
		if level := u.cables(n, 0); len(level) > 0 {
			return p, nil, fmt.Errorf("the switches %q and %q are cabled to each other and are equally far from a host, "+
				"as in a ring, a mesh or a dragonfly, or where a spine has hosts", n.Name, level[0].Peer)
		}
	}
	if len(u.levels) == 1 {
		return p, nil, errors.New("it has one switch, and so no uplinks")
	}
	for height, level := range u.levels[:len(u.levels)-1] {
		uplinks := usual(level, func(n *Node) int { return len(u.cables(n, 1)) })
		fan := usual(level, func(n *Node) int { return countPeers(u.cables(n, 1)) })
		if uplinks == 0 || fan == 0 || uplinks%fan != 0 {
			return p, nil, fmt.Errorf("most switches of level %d have %d uplinks to %d switches, which is no even spread",
				height+1, uplinks, fan)
		}
		children, ports := 0, MaxNodePorts
		for _, parent := range u.levels[height+1] {
			children = max(children, countPeers(u.cables(parent, -1)))
			ports = min(ports, parent.NumPorts)
		}
		if height == 0 {
			p.uplinks = uplinks
		} else {
			p.pods[height-1].uplinks = uplinks
		}
		if height < len(u.levels)-2 {
			p.pods = append(p.pods, pod{children: children, fan: fan})
		} else if children < 2 && len(level) > fan {
			return p, nil, fmt.Errorf("no switch of level %d joins two of those below", height+2)
		}
		p.radix, p.topFan = ports, fan
	}
	for _, leaf := range u.levels[0] {
		if hosts := len(u.hostPorts(leaf)); hosts > p.hosts && len(u.cables(leaf, 1)) == p.uplinks {
			p.hosts, fullest = hosts, leaf
		}
	}
	if p.radix < 4 {
		return p, nil, fmt.Errorf("its top switches have %d ports, too few for a further level", p.radix)
	}
	return p, fullest, nil
}
