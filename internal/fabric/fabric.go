// Package fabric simulates an InfiniBand subnet: its ports, its cables, and all that a subnet
// manager sets in them. It answers SMPs as switches and adapters do, and says where any other
// packet ends up. It does no I/O, and is used by one goroutine at a time.
package fabric

import (
	"cmp"
	"encoding/binary"
	"time"

	"ibstress/internal/topology"
	"ibstress/mad"
)

var be = binary.BigEndian

const (
	// DefaultMTU is the largest MTU that the architecture has, in bytes.
	DefaultMTU = 4096
	// MaxMLIDs is the most multicast LIDs that it allows.
	MaxMLIDs = 0xffff - mad.FirstMLID
)

// Config is what all nodes have in common. Zero means the default.
type Config struct {
	// MTU is a power of two from 256 to DefaultMTU.
	MTU   int
	MLIDs int
	// Memory is where the Wiring is to lie: WiringSize bytes of zeros, aligned to 8.
	Memory []byte
	// Now gives events and changes of LIDs their times.
	Now func() time.Time
	// OnPortSet is called whenever an SM has set the PortInfo of a CA's port.
	OnPortSet func(port, sender PortID)
}

// Fabric is a subnet.
type Fabric struct {
	*Wiring
	config Config
	nodes  []node
	byName map[string]int32
	// ends has what no other process needs to know of each port.
	ends   []cableEnd
	blocks map[blockKey]block
	// pkeySets has each set of P_Keys that a CA's port has had, the default one first, and pkeySetOf their tables.
	pkeySets  [][]uint16
	pkeySetOf map[[2 * caPKeys]byte]int32
	// multicastSwitches has, for each block of MLIDs, the switches that it has been set on.
	multicastSwitches [multicastBlocks][]PortID
	treeWalk          treeWalk
	lidChanges        []lidChange
	traps             trapQueue
	watch             *watch // nil unless somebody does
}

type node struct {
	kind        uint8
	guid        uint64
	description string
	first       PortID // its port 0, which only a switch has
	off         bool
	// switchInfo is the attribute, without the top of the linear table.
	switchInfo [switchInfoSize]byte
}

type cableEnd struct {
	node int32
	// lastLID is the one that it has, or had before it lost its power.
	lastLID      uint16
	width, speed uint8
	// pulled says that the cable has been pulled at this end.
	pulled bool
}

func (e *cableEnd) link() topology.Link {
	return topology.Link{Width: int(e.width), Speed: topology.Speed(e.speed)}
}

var nodeKinds = map[topology.Kind]uint8{
	topology.CA: mad.NodeCA, topology.Switch: mad.NodeSwitch, topology.Router: mad.NodeRouter,
}

// New returns a fabric that has just been powered on: its links are up, and it has no LIDs and no routes.
// The two ends of each of the nodes' cables must name each other, their link be known, and ports be sorted.
func New(nodes []*topology.Node, c Config) *Fabric {
	c.MTU = cmp.Or(c.MTU, DefaultMTU)
	c.MLIDs = cmp.Or(c.MLIDs, MaxMLIDs)
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.Memory == nil {
		c.Memory = make([]byte, WiringSize(nodes))
	}
	f := &Fabric{
		Wiring: newWiring(c.Memory, nodes), config: c,
		nodes: make([]node, len(nodes)), byName: make(map[string]int32, len(nodes)), blocks: map[blockKey]block{},
	}
	f.ends = make([]cableEnd, len(f.ports))
	f.pkeySets, f.pkeySetOf = [][]uint16{{mad.DefaultPKey}}, map[[2 * caPKeys]byte]int32{}
	f.pkeyLists[0] = pkeyList{mad.DefaultPKey}
	f.treeWalk.seen = make([]uint32, f.switches)
	first, switches := NoPort+1, int32(0)
	for i, n := range nodes {
		f.nodes[i] = node{kind: nodeKinds[n.Kind], guid: n.GUID, description: cmp.Or(n.Desc, n.Name), first: first}
		f.byName[n.Name] = int32(i)
		table := int32(noTable)
		if n.Kind == topology.Switch {
			table = switches
			switches++
			f.nodes[i].switchInfo = newSwitchInfo(c.MLIDs)
		}
		for number := range n.NumPorts + 1 {
			id := first + PortID(number)
			f.ports[id] = port{first: first, table: table, last: uint8(n.NumPorts), guid: n.GUID}
			f.ends[id].node = int32(i)
		}
		first += PortID(n.NumPorts + 1)
	}
	for i, n := range nodes {
		f.plugIn(&f.nodes[i], n)
	}
	return f
}

// plugIn gives a node's ports their cables and their capabilities.
func (f *Fabric) plugIn(n *node, described *topology.Node) {
	fastest := topology.Link{Width: 4, Speed: topology.SDR}
	links := map[string]topology.Link{}
	for _, p := range described.Ports {
		if _, parsed := links[p.Link]; !parsed {
			links[p.Link] = topology.ParseLink(p.Link)
			fastest.Speed = max(fastest.Speed, links[p.Link].Speed)
		}
	}
	for number := range described.NumPorts + 1 {
		id, link := n.first+PortID(number), fastest
		p := &f.ports[id]
		if n.kind != mad.NodeSwitch {
			p.guid += uint64(number)
		}
		if cable := described.Port(number); cable != nil {
			link = links[cable.Link]
			p.peer = f.Port(cable.Peer, cable.PeerPort)
			p.guid = cmp.Or(cable.GUID, p.guid)
		}
		f.ends[id].width, f.ends[id].speed = uint8(link.Width), uint8(link.Speed)
		p.info.init(n.kind, number, link, f.config.MTU)
		p.mbps = uint32(link.Width) * laneMbps[link.Speed]
		if p.peer != NoPort {
			p.info.setStates(stateInit, physicalUp)
			f.slowest, f.fastest = min(cmp.Or(f.slowest, p.mbps), p.mbps), max(f.fastest, p.mbps)
		}
	}
}

// Port returns a port of the node with a name, or NoPort.
func (f *Fabric) Port(node string, number int) PortID {
	i, known := f.byName[node]
	if !known || number < 0 || number > int(f.ports[f.nodes[i].first].last) {
		return NoPort
	}
	return f.nodes[i].first + PortID(number)
}

func (f *Fabric) nodeOf(id PortID) *node { return &f.nodes[f.ends[id].node] }

// SetCable pulls the cable out of a port, or plugs it in again. Port 0 stands for all of its node's.
// A link is up when its cable is in at both ends.
func (f *Fabric) SetCable(id PortID, in bool) {
	last := id
	if p := &f.ports[id]; id == p.first {
		id, last = id+1, id+PortID(p.last)
	}
	for ; id <= last; id++ {
		f.ends[id].pulled = !in
		f.train(id)
	}
}

// train brings a port's link up or down, as its cable and the two ports allow.
func (f *Fabric) train(id PortID) {
	peer := f.ports[id].peer
	usable := func(end PortID) bool {
		return !f.ends[end].pulled && !f.nodeOf(end).off && f.ports[end].info.physicalState() != physicalDisabled
	}
	if peer != NoPort {
		f.setLinkState(id, usable(id) && usable(peer))
	}
}

// setLinkState takes both ends of a link up or down. A switch reports a change to its SM.
func (f *Fabric) setLinkState(id PortID, up bool) {
	for _, end := range [...]PortID{id, f.ports[id].peer} {
		p := &f.ports[end]
		if up == (p.info.state() != stateDown) {
			continue
		}
		switch {
		case up:
			p.info.setStates(stateInit, physicalUp)
		case p.info.physicalState() == physicalDisabled:
			p.info.setStates(stateDown, physicalDisabled)
		default:
			p.info.setStates(stateDown, physicalPolling)
		}
		if p.isSwitch() {
			f.nodeOf(end).switchInfo[switchFlags] |= portStateChange
			f.raise(p.first, trapLinkChanged)
		}
		if up {
			f.report(end, LinkUp)
		} else {
			f.report(end, LinkDown)
			f.noteLinkChanged()
		}
	}
}

// SetIsSM says whether an SM runs on a port. The port reports a change to the SM that it knows, if that is another.
func (f *Fabric) SetIsSM(id PortID, isSM bool) {
	info := &f.ports[id].info
	before := info.capabilities()
	after := before &^ capIsSM
	if isSM {
		after |= capIsSM
	}
	be.PutUint32(info[infoCapabilities:], after)
	if after != before && info.smLID() != info.lid() {
		f.raise(id, trapCapabilitiesChanged)
	}
}

// Adapter is what a host's driver knows of one of its ports.
type Adapter struct {
	NodeInfo, PortInfo [attributeSize]byte
	// PKeys is in wire format.
	PKeys [2 * caPKeys]byte
}

// Adapter describes a port of a CA.
func (f *Fabric) Adapter(id PortID) Adapter {
	a := Adapter{PortInfo: f.ports[id].info, PKeys: f.pkeyTableOf(id)}
	f.nodeInfo(id, &a.NodeInfo)
	return a
}
