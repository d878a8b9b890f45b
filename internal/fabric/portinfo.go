package fabric

import (
	"math/bits"

	"ibstress/internal/topology"
	"ibstress/mad"
)

// portInfo is the attribute PortInfo, in wire format.
type portInfo [attributeSize]byte

// Offsets in a portInfo. A name of two fields has the first in the upper bits.
const (
	infoMKey              = 0
	infoPrefix            = 8
	infoLID               = 16
	infoSMLID             = 18
	infoCapabilities      = 20
	infoMKeyLease         = 26
	infoLocalPort         = 28
	infoWidthEnabled      = 29
	infoWidthSupported    = 30
	infoWidthActive       = 31
	infoSpeedsState       = 32 // the speeds supported
	infoPhysicalDefault   = 33
	infoProtectLMC        = 34
	infoSpeedEnabled      = 35 // the speed active, and those enabled
	infoNeighborMTUSMSL   = 36
	infoVLCap             = 37
	infoVLHighLimit       = 38
	infoVLArbitrationCaps = 39 // two bytes
	infoMTUCap            = 41
	infoStallLife         = 42
	infoVLsEnforcement    = 43
	infoMKeyViolations    = 44 // those of P_Keys and Q_Keys follow
	infoGUIDCap           = 50
	infoReregisterTimeout = 51
	infoResponseTime      = 52
	infoErrorThresholds   = 53
	infoExtendedSpeeds2   = 56
	infoCapabilities2     = 60
	infoExtendedSpeeds    = 62 // the one active, and those supported
	infoExtendedEnabled   = 63

	reregisterBit    = 0x80
	subnetTimeoutMax = 0x1f
	enforcementBits  = 0x0c
)

type portState uint8

const (
	stateUnchanged portState = iota
	stateDown
	stateInit
	stateArmed
	stateActive
)

// Physical states.
const (
	physicalPolling  = 2
	physicalDisabled = 3
	physicalUp       = 5
)

// Bits of the two capability masks.
const (
	capIsSM           = 1 << 1
	capTraps          = 1 << 3
	capSLMapping      = 1 << 6
	capSystemImage    = 1 << 11
	capExtendedSpeeds = 1 << 14
	capMask2          = 1 << 15
	capConnections    = 1 << 16
	capMaskNotice     = 1 << 22
	capReregister     = 1 << 25
	capMulticastTop   = 1 << 30
	capsOfAll         = capTraps | capSLMapping | capSystemImage | capExtendedSpeeds | capMask2 | capMaskNotice

	cap2Width2x = 1 << 4
	cap2HDR     = 1 << 5
	cap2NDR     = 1 << 10
	cap2XDR     = 1<<11 | 1<<12
)

const (
	// eightVLs is the code for VL0 to VL7.
	eightVLs = 4
	dataVLs  = 8
	// arbitrationEntries is the length of each of the two VL arbitration tables.
	arbitrationEntries = 8
)

// speedCodes has the bit of each speed among the first speeds and the extended ones, and the capabilities that it needs.
// FDR10 is QDR to all but one vendor's own attribute.
var speedCodes = [...]struct {
	first, extended uint8
	capabilities2   uint16
}{
	topology.SDR:   {1, 0, 0},
	topology.DDR:   {2, 0, 0},
	topology.QDR:   {4, 0, 0},
	topology.FDR10: {4, 0, 0},
	topology.FDR:   {4, 1, 0},
	topology.EDR:   {4, 2, 0},
	topology.HDR:   {4, 4, cap2HDR},
	topology.NDR:   {4, 8, cap2HDR | cap2NDR},
	topology.XDR:   {4, 8, cap2HDR | cap2NDR | cap2XDR},
}

var widthCodes = [...]uint8{1: 1, 4: 2, 8: 4, 12: 8, 2: 16}

// init makes the PortInfo of a port without a cable.
func (p *portInfo) init(kind uint8, number int, link topology.Link, mtu int) {
	*p = portInfo{}
	mtuCode := uint8(bits.Len(uint(mtu >> 8)))
	p[infoNeighborMTUSMSL] = mtuCode << 4
	p[infoMTUCap] = mtuCode
	p[infoVLCap] = eightVLs << 4
	p[infoVLsEnforcement] = eightVLs << 4
	p[infoVLArbitrationCaps], p[infoVLArbitrationCaps+1] = arbitrationEntries, arbitrationEntries
	p[infoPhysicalDefault] = physicalPolling
	p[infoLocalPort] = uint8(number)
	p.setStates(stateDown, physicalPolling)
	p.setLink(link)
	if kind == mad.NodeSwitch && number > 0 {
		return
	}
	be.PutUint64(p[infoPrefix:], mad.DefaultPrefix)
	p[infoReregisterTimeout] = 18 // about a second
	p[infoResponseTime] = 16
	if kind == mad.NodeSwitch {
		be.PutUint32(p[infoCapabilities:], capsOfAll|capMulticastTop)
		p[infoGUIDCap] = 1
		p.setStates(stateActive, physicalUp)
	} else {
		be.PutUint32(p[infoCapabilities:], capsOfAll|capConnections|capReregister)
		p[infoGUIDCap] = caGUIDs
	}
}

// setLink has the port run at a width and a speed, and support all lower ones.
func (p *portInfo) setLink(link topology.Link) {
	upTo := func(bit uint8) uint8 { return max(2*bit, 1) - 1 }
	speed, width := speedCodes[link.Speed], widthCodes[link.Width]
	widths := width | widthCodes[1]
	if link.Width >= 4 {
		widths = upTo(width)
	}
	p[infoWidthEnabled], p[infoWidthSupported] = widths, widths
	p[infoWidthActive] = width
	p[infoSpeedsState] = upTo(speed.first)<<4 | p[infoSpeedsState]&0xf
	p[infoSpeedEnabled] = speed.first<<4 | upTo(speed.first)
	p[infoExtendedSpeeds] = speed.extended<<4 | upTo(speed.extended)
	p[infoExtendedEnabled] = upTo(speed.extended)
	p[infoExtendedSpeeds2] = 0
	if link.Speed == topology.XDR {
		p[infoExtendedSpeeds2] = 1<<5 | 1<<3 | 1 // active, supported and enabled
	}
	be.PutUint16(p[infoCapabilities2:], speed.capabilities2|cap2Width2x)
}

func (p *portInfo) lid() uint16          { return be.Uint16(p[infoLID:]) }
func (p *portInfo) smLID() uint16        { return be.Uint16(p[infoSMLID:]) }
func (p *portInfo) lids() uint16         { return 1 << (p[infoProtectLMC] & 7) }
func (p *portInfo) capabilities() uint32 { return be.Uint32(p[infoCapabilities:]) }
func (p *portInfo) state() portState     { return portState(p[infoSpeedsState] & 0xf) }
func (p *portInfo) physicalState() uint8 { return p[infoPhysicalDefault] >> 4 }

func (p *portInfo) hasLID(lid uint16) bool {
	base := p.lid()
	return base != 0 && lid-base < p.lids()
}

func (p *portInfo) setStates(state portState, physical uint8) {
	p[infoSpeedsState] = p[infoSpeedsState]&0xf0 | uint8(state)
	p[infoPhysicalDefault] = physical<<4 | p[infoPhysicalDefault]&0xf
}

// take copies some bits of a byte.
func (p *portInfo) take(from *portInfo, offset int, mask uint8) {
	p[offset] = p[offset]&^mask | from[offset]&mask
}

// takeGiven is take for a field in which 0 changes nothing.
func (p *portInfo) takeGiven(from *portInfo, offset int, mask uint8) {
	if from[offset]&mask != 0 {
		p.take(from, offset, mask)
	}
}

// takeEnabled is takeGiven for a field in which all ones stand for what is supported.
func (p *portInfo) takeEnabled(from *portInfo, offset int, mask, supported uint8) {
	p.takeGiven(from, offset, mask)
	if from[offset]&mask == mask {
		p[offset] = p[offset]&^mask | supported
	}
}

// allows reports whether the port can do what a Set asks of it.
func (p *portInfo) allows(set *portInfo) bool {
	switch state := set.state(); {
	case state == stateInit || state > stateActive:
		return false
	case state >= stateArmed && p.state() != state-1:
		return false
	}
	return set.physicalState() <= physicalDisabled && set[infoNeighborMTUSMSL]>>4 <= p[infoMTUCap]&0xf &&
		set[infoVLsEnforcement]>>4 <= p[infoVLCap]>>4
}

// portInfo answers for the port that the modifier names. On a CA, 0 is the port that was asked.
func (f *Fabric) portInfo(s *smp) status {
	const extendedSpeedsKnown = 1 << 31
	asked := &f.ports[s.ingress]
	number := s.modifier &^ extendedSpeedsKnown
	if number > uint32(asked.last) {
		return badValue
	}
	id := asked.first + PortID(number)
	if number == 0 {
		id = f.endPort(s.ingress)
	}
	result := statusOK
	if s.set {
		result = f.setPortInfo(s, id)
	}
	*s.data = f.ports[id].info
	s.data[infoLocalPort] = uint8(s.ingress - asked.first)
	if !s.hasKey {
		be.PutUint64(s.data[infoMKey:], 0)
	}
	return result
}

func (f *Fabric) setPortInfo(s *smp, id PortID) status {
	p, set := &f.ports[id], (*portInfo)(s.data)
	info, hasAddress := &p.info, id == f.endPort(id)
	if !info.allows(set) || hasAddress && (id != f.endPort(s.ingress) || max(set.lid(), set.smLID()) > mad.MaxLID) {
		return badValue
	}
	switch {
	case set.state() != stateUnchanged:
		s.work = workLinks
	case hasAddress:
		s.work = workAddress
	case (info[infoVLsEnforcement]^set[infoVLsEnforcement])&enforcementBits != 0:
		s.work = workPartitions
	default:
		s.work = workLinks
	}
	if hasAddress {
		f.setAddress(id, set)
	}
	// The widths and speeds enabled are kept, but a link stays as its cable was described.
	info.takeEnabled(set, infoWidthEnabled, 0xff, info[infoWidthSupported])
	info.takeEnabled(set, infoSpeedEnabled, 0x0f, info[infoSpeedsState]>>4)
	info.takeEnabled(set, infoExtendedEnabled, 0x1f, info[infoExtendedSpeeds]&0xf)
	info.takeGiven(set, infoPhysicalDefault, 0x0f)
	info.takeGiven(set, infoNeighborMTUSMSL, 0xf0)
	info.takeGiven(set, infoVLsEnforcement, 0xf0)
	info.take(set, infoVLsEnforcement, 0x0f)
	for _, offset := range [...]int{infoVLHighLimit, infoStallLife, infoErrorThresholds} {
		info[offset] = set[offset]
	}
	if id != p.first {
		f.setPortStates(id, set)
	}
	if set[infoReregisterTimeout]&reregisterBit != 0 {
		f.report(id, Reregister)
	}
	if f.isCA(id) && f.config.OnPortSet != nil {
		f.config.OnPortSet(id, s.sender)
	}
	return statusOK
}

// setAddress takes the fields that a switch's outer ports do not have.
func (f *Fabric) setAddress(id PortID, set *portInfo) {
	info := &f.ports[id].info
	before := *info
	if set.lid() != before.lid() || set.lids() != before.lids() {
		f.changes.addresses++
	}
	for _, offset := range [...]int{infoMKey, infoPrefix} {
		be.PutUint64(info[offset:], be.Uint64(set[offset:]))
	}
	for _, offset := range [...]int{infoLID, infoSMLID, infoMKeyLease, infoMKeyViolations} {
		be.PutUint16(info[offset:], be.Uint16(set[offset:]))
	}
	info[infoProtectLMC] = set[infoProtectLMC]
	info.take(set, infoNeighborMTUSMSL, 0x0f)
	info.take(set, infoReregisterTimeout, subnetTimeoutMax)
	for lid := info.lid(); info.hasLID(lid) && lid <= mad.MaxLID; lid++ {
		f.byLID[lid] = id
	}
	if end := &f.ends[id]; info.lid() != 0 && info.lid() != end.lastLID {
		if end.lastLID != 0 && f.isCA(id) {
			f.lidChanges = append(f.lidChanges, lidChange{port: id, from: end.lastLID, at: f.config.Now()})
		}
		end.lastLID = info.lid()
	}
	if info.lid() != before.lid() {
		f.noteRoutesChanged()
		f.report(id, LIDChange)
	}
	if info.smLID() != before.smLID() {
		f.report(id, SMChange)
	}
}

// setPortStates moves an outer port on, or takes its link down. The link then comes up anew, unless it is disabled.
func (f *Fabric) setPortStates(id PortID, set *portInfo) {
	p := &f.ports[id]
	physical := set.physicalState()
	if set.state() >= stateArmed {
		p.info.setStates(set.state(), physicalUp)
	}
	if set.state() == stateActive {
		f.noteLinkChanged()
		f.report(id, PortActive)
	}
	if set.state() != stateDown && physical == 0 {
		return
	}
	if p.peer != NoPort {
		f.setLinkState(id, false)
	}
	if physical == physicalDisabled {
		p.info.setStates(stateDown, physicalDisabled)
	} else if physical != 0 {
		p.info.setStates(stateDown, physicalPolling)
	}
	f.train(id)
}
