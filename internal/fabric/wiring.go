package fabric

import (
	"errors"
	"structs"
	"unsafe"

	"ibstress/internal/topology"
	"ibstress/mad"
)

// PortID numbers the ports of a fabric. Those of a node follow one another, from its port 0.
type PortID int32

// NoPort is where a lost packet ends up.
const NoPort PortID = 0

// Wiring is the part of a fabric that decides where a packet goes: ports, cables and linear
// forwarding tables. It has no pointers, so other threads and processes can map it, and follow a
// route themselves while the fabric changes it. Each field that they read is written in one piece.
type Wiring struct {
	*wiringHead
	ports []port
	// linear has a row for each switch. Its ports are inverted, so that untouched memory has no routes.
	linear []byte
}

type wiringHead struct {
	_                   structs.HostLayout
	portCount, switches int64
	// byLID has the port that was last given each LID.
	byLID [lidCount]PortID
	// The rest is for Answers. pkeyLists has the first of the fabric's pkeySets.
	changes          changes
	slowest, fastest uint32 // links, in Mb/s
	dropsSLs         bool
	pkeyLists        [1024]pkeyList
}

type port struct {
	_ structs.HostLayout
	// peer is the far end of its cable, plugged in or not, and first is its node's port 0.
	peer, first PortID
	table       int32 // its switch's row
	// linearTop, of a switch's port 0, is the highest LID that it forwards.
	linearTop uint16
	last      uint8 // its node's highest port number
	guid      uint64
	// pkeySet is a CA port's, mbps its link's speed, and droppedSLs has a bit for each SL that it does not send.
	pkeySet    int32
	mbps       uint32
	droppedSLs uint16
	info       portInfo
}

const (
	lidCount = mad.MaxLID + 1
	noTable  = -1
	// maxHops ends a packet that goes round in circles.
	maxHops = 64
)

func (p *port) isSwitch() bool { return p.table != noTable }

func (w *Wiring) linearRow(table int32) *[lidCount]byte {
	return (*[lidCount]byte)(w.linear[int(table)*lidCount:])
}

func wiringSize(ports, switches int64) int64 {
	return int64(unsafe.Sizeof(wiringHead{})) + ports*int64(unsafe.Sizeof(port{})) + switches*lidCount
}

func countPorts(nodes []*topology.Node) (ports, switches int64) {
	ports = int64(NoPort + 1)
	for _, n := range nodes {
		ports += int64(n.NumPorts + 1)
		if n.Kind == topology.Switch {
			switches++
		}
	}
	return ports, switches
}

// WiringSize returns the bytes that the wiring of some nodes spans. Those of LIDs that are not in use stay untouched.
func WiringSize(nodes []*topology.Node) int { return int(wiringSize(countPorts(nodes))) }

func newWiring(memory []byte, nodes []*topology.Node) *Wiring {
	head := (*wiringHead)(unsafe.Pointer(&memory[0]))
	head.portCount, head.switches = countPorts(nodes)
	return wiringIn(memory)
}

func wiringIn(memory []byte) *Wiring {
	head := (*wiringHead)(unsafe.Pointer(&memory[0]))
	return &Wiring{
		wiringHead: head,
		ports:      unsafe.Slice((*port)(unsafe.Pointer(&memory[unsafe.Sizeof(*head)])), head.portCount),
		linear:     memory[wiringSize(head.portCount, 0):],
	}
}

// OpenWiring returns the wiring that a fabric keeps in its Config.Memory.
func OpenWiring(memory []byte) (*Wiring, error) {
	if size := int64(len(memory)); size > wiringSize(0, 0) {
		head := (*wiringHead)(unsafe.Pointer(&memory[0]))
		if size == wiringSize(head.portCount, head.switches) {
			return wiringIn(memory), nil
		}
	}
	return nil, errors.New("the lab is of another release of ibstress")
}

// Ports returns one more than the highest PortID.
func (w *Wiring) Ports() int { return len(w.ports) }

// Address is how a port is reached, and whom it asks.
type Address struct {
	GUID, Prefix uint64
	LID, SMLID   uint16
	Active       bool
}

// Address returns the address of a port of a CA, or of a switch's port 0.
func (w *Wiring) Address(id PortID) Address {
	p := &w.ports[id]
	return Address{
		GUID: p.guid, Prefix: be.Uint64(p.info[infoPrefix:]), LID: p.info.lid(), SMLID: p.info.smLID(),
		Active: p.info.state() == stateActive,
	}
}

// PortOf returns the port that has a LID, or NoPort.
func (w *Wiring) PortOf(lid uint16) PortID {
	if lid > mad.MaxLID || !w.ports[w.byLID[lid]].info.hasLID(lid) {
		return NoPort
	}
	return w.byLID[lid]
}

// Route returns the port at which a data packet for a LID ends up, by the cables and the tables as they stand.
func (w *Wiring) Route(from PortID, lid uint16) PortID {
	return w.endPort(w.route(from, lid, stateActive))
}

// Reaches reports whether a request gets from one port to another, and its reply back.
func (w *Wiring) Reaches(from, to PortID) bool {
	return from != NoPort && to != NoPort &&
		w.Route(from, w.ports[to].info.lid()) == to && w.Route(to, w.ports[from].info.lid()) == from
}

// endPort returns the port that has the address of a port: itself, or its switch's port 0.
func (w *Wiring) endPort(id PortID) PortID {
	if id != NoPort && w.ports[id].isSwitch() {
		return w.ports[id].first
	}
	return id
}

// route returns the port by which a packet enters the node that has a LID.
// The packet can leave only a port that is in the state least, or beyond.
func (w *Wiring) route(from PortID, lid uint16, least portState) PortID {
	if from == NoPort || lid > mad.MaxLID {
		return NoPort
	}
	at := from
	if source := &w.ports[from]; source.info.hasLID(lid) {
		return from
	} else if !source.isSwitch() {
		at = w.cross(from, least)
	}
	for hops := 0; at != NoPort && hops < maxHops; hops++ {
		p := &w.ports[at]
		end := p
		if p.isSwitch() {
			end = &w.ports[p.first]
			out := ^w.linearRow(p.table)[lid]
			if lid > end.linearTop || out > p.last {
				return NoPort
			}
			if out != 0 {
				at = w.cross(p.first+PortID(out), least)
				continue
			}
		}
		if end.info.hasLID(lid) {
			return at
		}
		break
	}
	return NoPort
}

// cross returns the far end of a port's link, if a packet gets there. An armed port takes data, but sends none.
func (w *Wiring) cross(from PortID, least portState) PortID {
	p := &w.ports[from]
	if p.info.state() < least || w.ports[p.peer].info.state() < min(least, stateArmed) {
		return NoPort
	}
	return p.peer
}
