package fabric

import (
	"ibstress/mad"
	"ibstress/ring"
)

// Management classes.
const (
	ClassSMP         = mad.ClassSMP
	ClassDirectedSMP = mad.ClassDirectedSMP
	classPerformance = 0x04
)

// Methods beside those of the SA.
const (
	MethodTrap        mad.Method = 0x05
	MethodTrapRepress mad.Method = 0x07
)

// PermissiveLID is the address of a packet that is routed by its path.
const PermissiveLID = mad.PermissiveLID

// Offsets in a MAD's common header, and in an SMP.
const (
	madBaseVersion  = 0
	madClass        = 1
	madClassVersion = 2
	madMethod       = 3
	madStatus       = 4
	madTID          = 8
	madAttribute    = 16
	madModifier     = 20

	smpHopPointer = 6
	smpHopCount   = 7
	smpMKey       = 24
	smpPathEndLID = 34
	smpData       = 64
	smpPath       = 128
	smpReturnPath = 192

	attributeSize = 64
)

type status uint16

const (
	statusOK             status = 0
	badVersion           status = 1 << 2
	unsupportedMethod    status = 2 << 2
	unsupportedAttribute status = 3 << 2
	badValue             status = 7 << 2
	// returning is the direction bit of a directed SMP.
	returning status = 1 << 15
)

type attribute uint16

const (
	attrNotice          attribute = 0x02
	attrNodeDescription attribute = 0x10
	attrNodeInfo        attribute = 0x11
	attrSwitchInfo      attribute = 0x12
	attrGUIDs           attribute = 0x14
	attrPortInfo        attribute = 0x15
	attrPKeys           attribute = 0x16
	attrSLToVL          attribute = 0x17
	attrVLArbitration   attribute = 0x18
	attrLinearTable     attribute = 0x19
	attrMulticastTable  attribute = 0x1b
	attrSMInfo          attribute = 0x20
)

// Fate is what becomes of a MAD.
type Fate uint8

// The fates of a MAD.
const (
	Lost Fate = iota
	// Answered says that a node has turned it into its reply, which has come back.
	Answered
	// Arrived says that it is for a program on a port.
	Arrived
)

// Outcome is what became of a MAD, and where.
type Outcome struct {
	Fate Fate
	Port PortID
	work work
}

// IsSMP reports whether a MAD is of subnet management.
func IsSMP(m *ring.MAD) bool { return m[madClass] == ClassSMP || m[madClass] == ClassDirectedSMP }

// IsReply reports whether a MAD answers another.
func IsReply(m *ring.MAD) bool {
	method := mad.Method(m[madMethod])
	return method&mad.Response != 0 || method == MethodTrapRepress
}

// Send sends a MAD from a port of a CA to a LID. It allocates only when a table gets a block that it has not had.
func (f *Fabric) Send(from PortID, lid uint16, m *ring.MAD) Outcome {
	switch {
	case m[madBaseVersion] != 1:
		return Outcome{}
	case m[madClass] == ClassDirectedSMP && IsReply(m):
		return arrival(f.retrace(from, m))
	case m[madClass] == ClassDirectedSMP:
		return f.sendDirected(from, lid, m)
	}
	least := stateActive
	if m[madClass] == ClassSMP {
		least = stateInit
	}
	ingress := f.route(from, lid, least)
	to := f.endPort(ingress)
	outcome := arrival(to)
	switch {
	case to == NoPort:
	case m[madClass] == ClassSMP && mad.Method(m[madMethod]) == MethodTrapRepress:
		f.traps.repress(to, be.Uint64(m[madTID:]))
	case IsReply(m):
	case m[madClass] == ClassSMP:
		outcome = f.receive(from, ingress, m)
	case m[madClass] == classPerformance:
		outcome.Fate = f.counters(to, m)
	}
	if outcome.Fate == Answered && f.route(to, f.ports[from].info.lid(), least) != from {
		outcome.Fate = Lost
	}
	return outcome
}

func arrival(at PortID) Outcome {
	if at == NoPort {
		return Outcome{}
	}
	return Outcome{Fate: Arrived, Port: at}
}

// sendDirected takes an SMP along its path. With a LID, the path begins at the switch that has it.
func (f *Fabric) sendDirected(from PortID, lid uint16, m *ring.MAD) Outcome {
	hops := int(m[smpHopCount])
	if hops >= maxHops || m[smpHopPointer] != 0 || status(be.Uint16(m[madStatus:]))&returning != 0 {
		return Outcome{}
	}
	start := from
	if lid != PermissiveLID && lid != 0 {
		start = f.route(from, lid, stateInit)
		if start == NoPort || f.route(f.endPort(start), f.ports[from].info.lid(), stateInit) != from {
			return Outcome{}
		}
	}
	at := start
	for hop := 1; hop <= hops; hop++ {
		if at = f.step(at, m[smpPath+hop], hop == 1); at == NoPort {
			return Outcome{}
		}
		m[smpReturnPath+hop] = uint8(at - f.ports[at].first)
	}
	if further := be.Uint16(m[smpPathEndLID:]); further != PermissiveLID && further != 0 {
		if at = f.route(f.endPort(at), further, stateInit); at == NoPort {
			return Outcome{}
		}
	}
	outcome := f.receive(from, at, m)
	switch outcome.Fate {
	case Arrived:
		m[smpHopPointer] = uint8(hops + 1)
	case Answered:
		m[madStatus] |= uint8(returning >> 8)
	}
	if hops == 0 && at == from && attribute(be.Uint16(m[madAttribute:])) == attrNodeInfo {
		outcome.work = workBegin
	}
	return outcome
}

// step takes a directed SMP out of the node that it is in, by a port. A CA sends only its own, by their own port.
func (f *Fabric) step(at PortID, out uint8, isSender bool) PortID {
	p := &f.ports[at]
	exit := p.first + PortID(out)
	if out == 0 || out > p.last || !p.isSwitch() && (!isSender || exit != at) {
		return NoPort
	}
	return f.cross(exit, stateInit)
}

// retrace returns where a program's reply to a directed SMP ends up.
func (f *Fabric) retrace(from PortID, m *ring.MAD) PortID {
	hops := int(m[smpHopCount])
	if hops >= maxHops {
		return NoPort
	}
	at := from
	for hop := hops; hop > 0 && at != NoPort; hop-- {
		at = f.step(at, m[smpReturnPath+hop], hop == hops)
	}
	m[smpHopPointer] = 0
	if lid := be.Uint16(m[smpPathEndLID:]); at != NoPort && lid != PermissiveLID && lid != 0 {
		return f.endPort(f.route(f.endPort(at), lid, stateInit))
	}
	return f.endPort(at)
}

// smp is a Get or a Set at the node that it is for.
type smp struct {
	sender, ingress PortID
	set             bool
	// hasKey says that it may see the port's M_Key.
	hasKey   bool
	modifier uint32
	data     *[attributeSize]byte
	work     work
}

// receive has a node deal with an SMP that has entered it by a port.
func (f *Fabric) receive(sender, ingress PortID, m *ring.MAD) Outcome {
	method, attr := mad.Method(m[madMethod]), attribute(be.Uint16(m[madAttribute:]))
	outcome := Outcome{Fate: Answered, Port: f.endPort(ingress)}
	if method == MethodTrap || attr == attrSMInfo {
		outcome.Fate = Arrived
		return outcome
	}
	s := smp{
		sender: sender, ingress: ingress, set: method == mad.Set,
		modifier: be.Uint32(m[madModifier:]), data: (*[attributeSize]byte)(m[smpData:]),
	}
	if !f.checkKey(&s, be.Uint64(m[smpMKey:])) {
		return Outcome{}
	}
	result := unsupportedMethod
	if m[madClassVersion] != 1 {
		result = badVersion
	} else if method == mad.Get || method == mad.Set {
		result = f.answer(attr, &s)
	}
	m[madMethod] = uint8(mad.Get.Reply())
	be.PutUint16(m[madStatus:], uint16(result))
	outcome.work = s.work
	if !s.set {
		outcome.work = workRead
	}
	return outcome
}

// checkKey reports whether an SMP with an M_Key is to be answered, and counts a violation if not.
func (f *Fabric) checkKey(s *smp, key uint64) bool {
	info := &f.ports[f.endPort(s.ingress)].info
	own, protection := be.Uint64(info[infoMKey:]), info[infoProtectLMC]>>6
	matches := own == 0 || key == own
	s.hasKey = matches || protection == 0
	if matches || !s.set && protection < 2 {
		return true
	}
	if violations := be.Uint16(info[infoMKeyViolations:]); violations < 0xffff {
		be.PutUint16(info[infoMKeyViolations:], violations+1)
	}
	return false
}

func (f *Fabric) answer(attr attribute, s *smp) status {
	isSwitch := f.ports[s.ingress].isSwitch()
	switch {
	case attr == attrLinearTable && isSwitch:
		return f.linearTable(s)
	case attr == attrPortInfo:
		return f.portInfo(s)
	case attr == attrNodeInfo && !s.set:
		f.nodeInfo(s.ingress, s.data)
		return statusOK
	case attr == attrNodeDescription && !s.set:
		clear(s.data[:])
		copy(s.data[:], f.nodeOf(s.ingress).description)
		return statusOK
	case attr == attrSwitchInfo && isSwitch:
		return f.switchInfo(s)
	case attr == attrMulticastTable && isSwitch:
		return f.multicastTable(s)
	case attr == attrPKeys:
		return f.pkeyTable(s)
	case attr == attrGUIDs:
		return f.guidTable(s)
	case attr == attrSLToVL:
		return f.slToVLTable(s)
	case attr == attrVLArbitration:
		return f.arbitrationTable(s)
	}
	return unsupportedAttribute
}

// nodeInfo names no vendor and no device, so that an SM asks for no vendor's own attributes.
func (f *Fabric) nodeInfo(ingress PortID, data *[attributeSize]byte) {
	p, n := &f.ports[ingress], f.nodeOf(ingress)
	*data = [attributeSize]byte{1, 1, n.kind, p.last} // the two versions first
	be.PutUint64(data[4:], n.guid)                    // of the system image
	be.PutUint64(data[12:], n.guid)
	be.PutUint64(data[20:], p.guid)
	be.PutUint16(data[28:], uint16(pkeysOf(p)))
	data[36] = uint8(ingress - p.first)
}

// counters answers the performance class. The fabric carries no data and has no errors, so all of them are 0.
func (f *Fabric) counters(at PortID, m *ring.MAD) Fate {
	const classPortInfo, portCounters, extendedCounters = 0x01, 0x12, 0x1d
	const allPorts, capAllPorts, capExtended = 0xff, 1 << 8, 1 << 9
	if method := mad.Method(m[madMethod]); method != mad.Get && method != mad.Set {
		return Lost
	}
	result, data := statusOK, m[smpData:]
	switch be.Uint16(m[madAttribute:]) {
	case classPortInfo:
		clear(data)
		data[0], data[1] = 1, 1
		be.PutUint16(data[2:], capAllPorts|capExtended)
	case portCounters, extendedCounters:
		if data[1] > f.ports[at].last && data[1] != allPorts {
			result = badValue
		}
		clear(data[2:])
	default:
		result = unsupportedAttribute
	}
	m[madMethod] = uint8(mad.Get.Reply())
	be.PutUint16(m[madStatus:], uint16(result))
	return Answered
}
