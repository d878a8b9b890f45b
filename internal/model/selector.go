package model

import (
	"cmp"

	"ibstress/mad"
)

const (
	selectorBits = 0xc0
	maxMTU       = 5
)

// speeds holds the speed of each rate code, in units of 100 Mb/s.
var speeds = [64]int{
	2: 25, 100, 300, 50, 200, 400, 600, 800, 1200, 140, 560, 1120, 1680, 250, 1000, 2000, 3000, 280, 500, 4000, 6000,
}

// linkCarries reports whether the fabric's links allow an MTU and a rate, given as codes.
func linkCarries(mtu, rate uint8) bool { return mtu <= linkMTU && speeds[rate] <= speeds[linkRate] }

// code returns an MTU, rate or packet life without its selector.
func code(b uint8) uint8 { return b &^ selectorBits }

func validMTU(b uint8) bool  { return code(b) >= 1 && code(b) <= maxMTU }
func validRate(b uint8) bool { return speeds[code(b)] != 0 }

// inPartition reports whether a P_Key is the default partition's, the only one that the fabric has.
func inPartition(pkey uint16) bool { return pkey|fullMembership == mad.DefaultPKey }

const fullMembership = 0x8000

// admits reports whether the selector in wanted accepts a value that compares so with the one wanted.
func admits(wanted uint8, order int) bool {
	switch wanted & selectorBits {
	case mad.GreaterThan:
		return order > 0
	case mad.LessThan:
		return order < 0
	case mad.Exactly:
		return order == 0
	}
	return true
}

func admitsMTU(wanted, mtu uint8) bool { return admits(wanted, cmp.Compare(code(mtu), code(wanted))) }

func admitsRate(wanted, rate uint8) bool {
	return admits(wanted, cmp.Compare(speeds[code(rate)], speeds[code(wanted)]))
}

// fitMTU returns the MTU for a new group or a path, or 0 if the links have none
// that is wanted. An exact wish is taken at its word.
func fitMTU(masked bool, wanted uint8) uint8 {
	if masked && wanted&selectorBits == mad.Exactly {
		return code(wanted)
	}
	mtu := uint8(linkMTU)
	for masked && mtu > 0 && !admitsMTU(wanted, mtu) {
		mtu--
	}
	return mtu
}

// fitRate is fitMTU for rates.
func fitRate(masked bool, wanted uint8) uint8 {
	if masked && wanted&selectorBits == mad.Exactly {
		return code(wanted)
	}
	for _, rate := range [...]uint8{linkRate, 5, 2} { // 10, 5 and 2.5 Gb/s
		if !masked || admitsRate(wanted, rate) {
			return rate
		}
	}
	return 0
}

// fitLife returns a path's packet lifetime, which is shortened to fit a selector and never made longer.
func fitLife(masked bool, wanted uint8, loopback bool) (life uint8, fits bool) {
	if !loopback {
		life = packetLife
	}
	switch {
	case !masked || admits(wanted, cmp.Compare(life, code(wanted))):
		return life, true
	case wanted&selectorBits == mad.Exactly:
		return code(wanted), code(wanted) < life
	}
	return code(wanted) - 1, wanted&selectorBits == mad.LessThan && code(wanted) > 1
}
