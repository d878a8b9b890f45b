package fabric

import (
	"fmt"
	"math/bits"
	"slices"
)

// channel is one virtual lane of the link that leaves a switch by a port.
type channel struct {
	port PortID
	lane uint8
}

// dependencies says for which channels of the next switch the packets in each channel wait.
// If they wait in a circle, a busy fabric stands still.
type dependencies struct {
	*Fabric
	lanes int
	// waits has, for each channel and each lane of the next, the bits of those ports' numbers.
	waits [][4]uint64
}

func newDependencies(f *Fabric, lanes int) *dependencies {
	return &dependencies{f, lanes, make([][4]uint64, len(f.ports)*lanes*lanes)}
}

func (d *dependencies) index(c channel) int { return int(c.port)*d.lanes + int(c.lane) }

func (d *dependencies) add(from channel, nextPort, nextLane uint8) {
	d.waits[d.index(from)*d.lanes+int(nextLane)][nextPort/64] |= 1 << (nextPort % 64)
}

// cycle names the channels of one circle, if there is any.
func (d *dependencies) cycle() (names []string) {
	search := cycleSearch{dependencies: d, done: make([]bool, len(d.ports)*d.lanes), open: make([]bool, len(d.ports)*d.lanes)}
	for i := range search.done {
		if search.visit(channel{PortID(i / d.lanes), uint8(i % d.lanes)}) {
			break
		}
	}
	for _, c := range search.path {
		name := d.portName(c.port)
		if d.lanes > 1 {
			name += fmt.Sprint(" VL", c.lane)
		}
		names = append(names, name)
	}
	return names
}

type cycleSearch struct {
	*dependencies
	// open marks the channels of path, and done those that lead to no circle.
	open, done []bool
	path       []channel
}

// visit reports whether a channel leads to a circle, which is then the path.
func (s *cycleSearch) visit(c channel) bool {
	i := s.index(c)
	if s.open[i] {
		s.path = s.path[slices.Index(s.path, c):]
		return true
	}
	if s.done[i] {
		return false
	}
	s.open[i], s.path = true, append(s.path, c)
	next := s.ports[s.ports[c.port].peer].first
	for lane := range s.lanes {
		for word, mask := range s.waits[i*s.lanes+lane] {
			for ; mask != 0; mask &= mask - 1 {
				if s.visit(channel{next + PortID(64*word+bits.TrailingZeros64(mask)), uint8(lane)}) {
					return true
				}
			}
		}
	}
	s.open[i], s.path = false, s.path[:len(s.path)-1]
	s.done[i] = true
	return false
}

// Path is the service level of the packets from one LID to another. Only the SA knows it.
type Path struct {
	From, To uint16
	SL       uint8
}

// HostLIDs returns those of the CA ports that are active.
func (f *Fabric) HostLIDs() (lids []uint16) {
	for id := range f.caPorts() {
		if info := &f.ports[id].info; info.state() == stateActive {
			lids = append(lids, info.lid())
		}
	}
	return lids
}

// CreditLoop names the channels of a credit loop among the paths between hosts, each on the lanes that
// the switches give its service level. There can be one only if CheckTables has found one on a single lane.
func (f *Fabric) CreditLoop(paths []Path) []string {
	d := newDependencies(f, dataVLs)
	for _, path := range paths {
		from, to := f.PortOf(path.From), f.PortOf(path.To)
		if from == to || to == NoPort || !f.isCA(to) || f.Route(from, path.To) != to {
			continue
		}
		var previous channel
		for at := f.ports[from].peer; at != to; at = f.ports[previous.port].peer {
			p := &f.ports[at]
			number := ^f.linearRow(p.table)[path.To]
			out := channel{port: p.first + PortID(number)}
			if out.lane = f.laneOf(at, out.port, path.SL); out.lane >= dataVLs {
				break // the switch drops it
			}
			if previous.port != NoPort {
				d.add(previous, number, out.lane)
			}
			previous = out
		}
	}
	return d.cycle()
}

// laneOf returns the lane on which a packet leaves a switch.
func (f *Fabric) laneOf(in, out PortID, sl uint8) uint8 {
	number := int(in - f.ports[in].first)
	tables := f.block(blockKey{out, attrSLToVL, uint16(number / slToVLsInBlock)})
	pair := tables[number%slToVLsInBlock*slToVLSize+int(sl%16/2)]
	if sl%2 == 0 {
		return pair >> 4
	}
	return pair & 0xf
}
