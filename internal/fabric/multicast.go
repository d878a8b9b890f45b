package fabric

import (
	"math/bits"
	"slices"

	"ibstress/mad"
)

const multicastBlocks = (MaxMLIDs + 1) / mlidsInBlock

// multicastKey names the block of a switch that has an MLID's index, and a port's number.
func multicastKey(zero PortID, index uint16, number int) blockKey {
	return blockKey{zero, attrMulticastTable, uint16(number/portsInMask*multicastBlocks) + index/mlidsInBlock}
}

func (f *Fabric) multicastTable(s *smp) status {
	s.work = workMulticast
	p := &f.ports[s.ingress]
	firstPort, firstIndex := int(s.modifier>>28)*portsInMask, uint16(s.modifier%multicastBlocks)*mlidsInBlock
	if firstPort > int(p.last) || int(firstIndex) >= f.config.MLIDs {
		return badValue
	}
	key := multicastKey(p.first, firstIndex, firstPort)
	before := f.block(key)
	if !s.set || before == *s.data {
		*s.data = before
		return statusOK
	}
	f.blocks[key] = *s.data
	switches := &f.multicastSwitches[firstIndex/mlidsInBlock]
	if i, listed := slices.BinarySearch(*switches, p.first); !listed {
		*switches = slices.Insert(*switches, i, p.first)
	}
	for i := range uint16(mlidsInBlock) {
		if be.Uint16(before[2*i:]) != be.Uint16(s.data[2*i:]) {
			f.noteTreeChanged(firstIndex + i)
		}
	}
	return statusOK
}

// noteMulticastTop notes the MLIDs that a switch begins or ceases to forward. A top of 0 means all.
func (f *Fabric) noteMulticastTop(before, after uint16) {
	if before == after || f.watch == nil {
		return
	}
	if min(before, after) < mad.FirstMLID-1 {
		f.watch.allWritten = f.config.Now()
		return
	}
	for mlid := int(min(before, after)) + 1; mlid <= int(max(before, after)); mlid++ {
		f.noteTreeChanged(uint16(mlid - mad.FirstMLID))
	}
}

// multicastMask returns the bits of a switch's ports, from a multiple of portsInMask on, that forward an MLID.
func (f *Fabric) multicastMask(zero PortID, index uint16, first int) uint16 {
	top := be.Uint16(f.nodeOf(zero).switchInfo[switchMulticastTop:])
	if top != 0 && mad.FirstMLID+index > top {
		return 0
	}
	b := f.blocks[multicastKey(zero, index, first)]
	return be.Uint16(b[index%mlidsInBlock*2:])
}

func (f *Fabric) forwardsMulticast(id PortID, index uint16) bool {
	zero := f.ports[id].first
	number := int(id - zero)
	return f.multicastMask(zero, index, number)>>(number%portsInMask)&1 != 0
}

// treeWalk is the memory of tree, which it would else allocate each time.
type treeWalk struct {
	// seen has the number of the latest walk that has reached each switch.
	seen            []uint32
	number          uint32
	entered         []PortID
	current, widest []PortID
}

// tree returns the CA ports that a multicast packet reaches, until the next call. If the switches have several
// trees for the MLID, that is the one with the most. If any has a loop, it also returns a switch in it.
func (f *Fabric) tree(index uint16) (ports []PortID, loop PortID) {
	w := &f.treeWalk
	w.number++
	w.widest = w.widest[:0]
	for _, root := range f.multicastSwitches[index/mlidsInBlock] {
		if w.seen[f.ports[root].table] == w.number {
			continue
		}
		w.seen[f.ports[root].table] = w.number
		w.entered, w.current = append(w.entered[:0], root), w.current[:0]
		for i := 0; i < len(w.entered); i++ { //nolint:intrange // forward appends to it
			loop = max(loop, f.forward(w.entered[i], index))
		}
		if len(w.current) > len(w.widest) {
			w.current, w.widest = w.widest, w.current
		}
	}
	return w.widest, loop
}

// forward takes a walk through the switch that it has entered by a port. It returns any that it comes to a second time.
// A link between switches counts only if both of its ends forward the MLID.
func (f *Fabric) forward(ingress PortID, index uint16) (again PortID) {
	w, p := &f.treeWalk, &f.ports[ingress]
	for first := 0; first <= int(p.last); first += portsInMask {
		for mask := f.multicastMask(p.first, index, first); mask != 0; mask &= mask - 1 {
			number := first + bits.TrailingZeros16(mask)
			if number > int(p.last) || p.first+PortID(number) == ingress {
				continue
			}
			far := f.cross(p.first+PortID(number), stateActive)
			switch {
			case far == NoPort:
			case f.isCA(far):
				w.current = append(w.current, far)
			case !f.ports[far].isSwitch() || !f.forwardsMulticast(far, index):
			case w.seen[f.ports[far].table] == w.number:
				again = f.ports[far].first
			default:
				w.seen[f.ports[far].table] = w.number
				w.entered = append(w.entered, far)
			}
		}
	}
	return again
}
