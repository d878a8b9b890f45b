package fabric

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"ibstress/mad"
	"ibstress/results"
)

// Group is a multicast group, and the GUIDs of the ports that are to get its packets.
type Group struct {
	MLID    uint16
	Members []uint64
}

// lidChange is a CA's port getting another LID than the last that it had.
type lidChange struct {
	port PortID
	from uint16
	at   time.Time
}

// maxNamed bounds the names in all lists of missing routes together, which may be switches times hosts.
const maxNamed = 100_000

// CheckTables holds the tables against what the hosts need. Ports whose link is down need nothing.
// It looks for a credit loop as if all routes were on one lane; see CreditLoop. LIDs count as changed after a time.
func (f *Fabric) CheckTables(groups []Group, since time.Time) results.TableChecks {
	c := newRouteCheck(f)
	c.checkAll()
	checks := results.TableChecks{
		Ports: len(c.hosts), Groups: len(groups),
		CreditLoop: c.dependencies.cycle(), MulticastGaps: f.checkGroups(groups), LIDsChanged: f.lidsChanged(since),
	}
	for _, at := range slices.Sorted(maps.Keys(c.missing)) {
		checks.NoRoute = append(checks.NoRoute, *c.missing[at])
	}
	return checks
}

// name returns what a user calls a switch, or a CA's port.
func (f *Fabric) name(id PortID) string {
	if p := &f.ports[id]; !p.isSwitch() && p.last > 1 {
		return f.portName(id)
	}
	return f.nodeOf(id).description
}

func (f *Fabric) portName(id PortID) string {
	return fmt.Sprintf("%s port %d", f.nodeOf(id).description, id-f.ports[id].first)
}

// linkedHosts returns the CA ports whose link is up.
func (f *Fabric) linkedHosts() []PortID {
	return slices.DeleteFunc(slices.Collect(f.caPorts()), func(id PortID) bool { return f.ports[id].info.state() == stateDown })
}

// routeCheck follows the routes to one host after another. Each switch is visited once for each.
type routeCheck struct {
	*Fabric
	hosts []PortID // in the order of their LIDs
	// leaves has the active hosts of each switch that has any, and stranded the hosts that are neither that nor back to back.
	leaves   [][]PortID
	stranded []PortID
	// column has each switch's block of the LID at hand, since a switch's row is far from the next.
	column []block
	// lostAt is, for each switch that has been visited, the switch at which the packet gets no further; NoPort if it arrives.
	lostAt, visitedFor []PortID
	exit               []uint8
	dependencies       *dependencies
	missing            map[PortID]*results.MissingRoutes
	named              int
}

func newRouteCheck(f *Fabric) *routeCheck {
	c := &routeCheck{
		Fabric: f, hosts: f.linkedHosts(), column: make([]block, f.switches), exit: make([]uint8, f.switches),
		lostAt: make([]PortID, f.switches), visitedFor: make([]PortID, f.switches),
		dependencies: newDependencies(f, 1), missing: map[PortID]*results.MissingRoutes{},
	}
	slices.SortStableFunc(c.hosts, func(a, b PortID) int { return cmp.Compare(f.ports[a].info.lid(), f.ports[b].info.lid()) })
	c.leaves = make([][]PortID, f.switches)
	for _, id := range c.hosts {
		if far := f.cross(id, stateActive); far == NoPort {
			c.stranded = append(c.stranded, id)
		} else if row := f.ports[far].table; row != noTable {
			c.leaves[row] = append(c.leaves[row], id)
		}
	}
	c.leaves = slices.DeleteFunc(c.leaves, func(hosts []PortID) bool { return hosts == nil })
	return c
}

func (c *routeCheck) checkAll() {
	loaded := -1
	entries := make([]PortID, len(c.leaves))
	for i, hosts := range c.leaves {
		entries[i] = c.ports[hosts[0]].peer
	}
	for _, to := range c.hosts {
		lid := c.ports[to].info.lid()
		if first := int(lid) / attributeSize * attributeSize; first != loaded {
			loaded = first
			for row := range c.column {
				c.column[row] = block(c.linearRow(int32(row))[first:])
			}
		}
		for i, entry := range entries {
			if at := c.follow(entry, to, lid); at != NoPort {
				c.noteMissing(at, c.leaves[i], to)
			}
		}
		for i, from := range c.stranded {
			c.noteMissing(from, c.stranded[i:i+1], to)
		}
	}
}

// follow returns the switch at which a packet for a host gets no further, from where it enters one; NoPort if it arrives.
func (c *routeCheck) follow(ingress, to PortID, lid uint16) PortID {
	p := &c.ports[ingress]
	row := p.table
	if c.visitedFor[row] == to {
		return c.lostAt[row]
	}
	// Until it is known to get further it is lost here, which is also right if it comes back.
	c.visitedFor[row], c.lostAt[row] = to, p.first
	out := ^c.column[row][lid%attributeSize]
	c.exit[row] = out
	if lid == 0 || lid > c.ports[p.first].linearTop || out == 0 || out > p.last {
		return p.first
	}
	switch next := c.cross(p.first+PortID(out), stateActive); {
	case next == to:
		c.lostAt[row] = NoPort
	case next != NoPort && c.ports[next].isSwitch():
		c.lostAt[row] = c.follow(next, to, lid)
		if c.lostAt[row] == NoPort {
			c.dependencies.add(channel{p.first + PortID(out), 0}, c.exit[c.ports[next].table], 0)
		}
	}
	return c.lostAt[row]
}

// noteMissing counts the hosts that may talk to one, and whose packets for it end at a switch, or at their own port.
func (c *routeCheck) noteMissing(at PortID, sources []PortID, to PortID) {
	var pairs int64
	var example PortID
	for _, from := range sources {
		if from != to && c.sharePartition(from, to) {
			pairs++
			example = cmp.Or(example, from)
		}
	}
	if pairs == 0 {
		return
	}
	m := c.missing[at]
	if m == nil {
		m = &results.MissingRoutes{LostAt: c.name(at), From: c.name(example)}
		c.missing[at] = m
	}
	m.Pairs += pairs
	if c.named >= maxNamed && len(m.To) > 0 {
		return
	}
	if name := c.name(to); len(m.To) == 0 || m.To[len(m.To)-1] != name {
		m.To = append(m.To, name)
		c.named++
	}
}

func (f *Fabric) checkGroups(groups []Group) (gaps []results.MulticastGap) {
	byGUID := map[uint64]PortID{}
	for _, id := range f.linkedHosts() {
		if f.ports[f.ports[id].peer].isSwitch() { // two hosts back to back need no tree
			byGUID[f.ports[id].guid] = id
		}
	}
	reached := make([]bool, len(f.ports))
	for _, g := range groups {
		members := slices.DeleteFunc(slices.Clone(g.Members), func(guid uint64) bool { return byGUID[guid] == NoPort })
		if len(members) < 2 || g.MLID < mad.FirstMLID { // a group of one has nobody to hear from
			continue
		}
		tree, loop := f.tree(g.MLID - mad.FirstMLID)
		gap := results.MulticastGap{MLID: g.MLID}
		for _, id := range tree {
			reached[id] = true
		}
		switches := map[PortID]bool{}
		for _, guid := range members {
			if id := byGUID[guid]; !reached[id] {
				gap.Missed = append(gap.Missed, f.name(id))
				switches[f.endPort(f.ports[id].peer)] = true
			}
		}
		for _, id := range slices.Sorted(maps.Keys(switches)) {
			gap.Switches = append(gap.Switches, f.name(id))
		}
		for _, id := range tree {
			reached[id] = false
		}
		if loop != NoPort {
			gap.LoopAt = f.name(loop)
		}
		if gap.Missed != nil || loop != NoPort {
			gaps = append(gaps, gap)
		}
	}
	return gaps
}

// lidsChanged returns the ports whose LID is not the one that they had at a time.
func (f *Fabric) lidsChanged(since time.Time) (changed []results.LIDChange) {
	first := map[PortID]uint16{}
	for _, change := range slices.Backward(f.lidChanges) {
		if change.at.After(since) {
			first[change.port] = change.from
		}
	}
	for _, id := range slices.Sorted(maps.Keys(first)) {
		if now := f.ends[id].lastLID; now != first[id] {
			changed = append(changed, results.LIDChange{Port: f.name(id), From: first[id], To: now})
		}
	}
	return changed
}
