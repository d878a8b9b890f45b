package fabric

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"ibstress/internal/topology"
	"ibstress/mad"
	"ibstress/results"
	"ibstress/ring"
)

// rig is the leaves L0 (H0, H1) and L1 (H2, H3) of 4 ports, and L2 (H4), under the spines S0 and S1. Its SM is on H0.
type rig struct {
	*Fabric
	t    testing.TB
	tree topology.Tree
	sm   PortID
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, tree: topology.NewPattern(4, 1).Tree(5)}
	r.Fabric = New(r.tree.Nodes(topology.Link{Width: 4, Speed: topology.HDR}), Config{})
	r.sm = r.Port("H0", 1)
	return r
}

// paths has the directed route to each node of a rig, in the tree's order. A node's LID is its index plus one.
var paths = [][]uint8{{}, {1, 2}, {1, 3, 2, 1}, {1, 3, 2, 2}, {1, 3, 3, 1}, {1}, {1, 3, 2}, {1, 3, 3}, {1, 3}, {1, 4}}

const leaf0, leaf1 = 5, 6

func directed(method mad.Method, attr attribute, modifier uint32, path []uint8, data ...byte) *ring.MAD {
	m := &ring.MAD{1, ClassDirectedSMP, 1, uint8(method), smpHopCount: uint8(len(path))}
	be.PutUint16(m[madAttribute:], uint16(attr))
	be.PutUint32(m[madModifier:], modifier)
	be.PutUint16(m[smpPathEndLID:], PermissiveLID)
	copy(m[smpData:], data)
	copy(m[smpPath+1:], path)
	return m
}

func statusOf(m *ring.MAD) status { return status(be.Uint16(m[madStatus:])) &^ returning }

// ask returns the attribute of a good answer.
func (r *rig) ask(method mad.Method, attr attribute, modifier uint32, node int, data ...byte) []byte {
	r.t.Helper()
	m := directed(method, attr, modifier, paths[node], data...)
	if fate := r.Send(r.sm, PermissiveLID, m).Fate; fate != Answered || statusOf(m) != statusOK {
		r.t.Fatalf("attribute %#x of node %d: fate %d, status %#x", attr, node, fate, statusOf(m))
	}
	return m[smpData:][:attributeSize]
}

func (r *rig) setPort(node int, number uint32, change func(*portInfo)) {
	r.t.Helper()
	info := (*portInfo)(r.ask(mad.Get, attrPortInfo, number, node))
	info.setStates(stateUnchanged, 0)
	change(info)
	r.ask(mad.Set, attrPortInfo, number, node, info[:]...)
}

// bringUp does what an SM would.
func (r *rig) bringUp() *rig {
	for node := range paths {
		r.setPort(node, 0, func(info *portInfo) {
			be.PutUint16(info[infoLID:], uint16(node+1))
			be.PutUint16(info[infoSMLID:], 1)
		})
		if r.tree.IsSwitch(node) {
			table := bytes.Repeat([]byte{0xff}, attributeSize)
			for to := range paths {
				table[to+1] = uint8(r.tree.Route(node, to))
			}
			r.ask(mad.Set, attrLinearTable, 0, node, table...)
			r.ask(mad.Set, attrSwitchInfo, 0, node, []byte{switchLinearTop + 1: uint8(len(paths)), switchFlags: portStateChange}...)
		}
	}
	for _, state := range []portState{stateArmed, stateActive} {
		for node := range paths {
			for port := 1; port <= r.tree.Ports(node); port++ {
				if far, _ := r.tree.Peer(node, port); far != topology.NoNode {
					r.setPort(node, uint32(port), func(info *portInfo) { info.setStates(state, 0) })
				}
			}
		}
	}
	return r
}

func TestAPacketNeedsCablesRoutesAndActivePorts(t *testing.T) {
	const lidOfH3 = 4
	for name, spoil := range map[string]func(*rig){
		"a pulled cable":  func(r *rig) { r.SetCable(r.Port("H3", 1), false) },
		"a lost switch":   func(r *rig) { r.SetCable(r.Port("L1", 0), false) },
		"a missing route": func(r *rig) { r.ask(mad.Set, attrLinearTable, 0, leaf1, []byte{lidOfH3: 0xff}...) },
		"a wrong route":   func(r *rig) { r.ask(mad.Set, attrLinearTable, 0, leaf1, []byte{lidOfH3: 1}...) },
		"a loop":          func(r *rig) { r.ask(mad.Set, attrLinearTable, 0, leaf1, []byte{lidOfH3: 3}...) },
		"a low table top": func(r *rig) { r.ask(mad.Set, attrSwitchInfo, 0, leaf0, []byte{switchLinearTop + 1: lidOfH3 - 1}...) },
		"a disabled port": func(r *rig) { r.setPort(leaf1, 2, func(p *portInfo) { p.setStates(stateUnchanged, physicalDisabled) }) },
		"a link that is new": func(r *rig) {
			r.SetCable(r.Port("L1", 2), false)
			r.SetCable(r.Port("L1", 2), true)
		},
	} {
		r := newRig(t).bringUp()
		if got := r.Route(r.sm, lidOfH3); got != r.Port("H3", 1) || r.PortOf(lidOfH3) != got {
			t.Fatalf("a whole fabric leads to port %d", got)
		}
		spoil(r)
		if got := r.Route(r.sm, lidOfH3); got != NoPort {
			t.Errorf("with %s it arrives at port %d", name, got)
		}
	}
}

func TestAnSMPByLIDNeedsTheWayBack(t *testing.T) {
	r := newRig(t).bringUp()
	send := func() (Fate, *ring.MAD) {
		m := directed(mad.Get, attrNodeDescription, 0, nil)
		m[madClass] = ClassSMP
		return r.Send(r.sm, 4, m).Fate, m
	}
	if fate, m := send(); fate != Answered || string(m[smpData:][:3]) != "H3\x00" {
		t.Errorf("fate %d, description %q", fate, m[smpData:][:3])
	}
	r.ask(mad.Set, attrLinearTable, 0, leaf1, []byte{1: 0xff, 4: 2}...)
	if fate, _ := send(); fate != Lost {
		t.Errorf("without a route to the SM, the fate is %d", fate)
	}
}

func TestASwitchRepeatsItsTrapUntilRepressed(t *testing.T) {
	r := newRig(t).bringUp()
	var traps []ring.MAD
	sendTraps := func(now time.Duration) time.Duration {
		return r.SendTraps(now, func(from, to PortID, m *ring.MAD) {
			if from != r.Port("L1", 0) || to != r.sm || be.Uint16(m[smpData+4:]) != trapLinkChanged {
				t.Errorf("from %d to %d: % x", from, to, m[:80])
			}
			traps = append(traps, *m)
		})
	}
	r.SetCable(r.Port("H3", 0), false)
	again := sendTraps(0)
	sendTraps(again - 1)
	sendTraps(again)
	if len(traps) != 2 || traps[0] != traps[1] || r.ask(mad.Get, attrSwitchInfo, 0, leaf1)[switchFlags]&portStateChange == 0 {
		t.Fatalf("%d traps by %v", len(traps), again)
	}
	traps[0][madMethod] = uint8(MethodTrapRepress)
	r.Send(r.sm, leaf1+1, &traps[0])
	if next := sendTraps(time.Hour); len(traps) != 2 || next != Never {
		t.Errorf("%d traps, and another at %v", len(traps), next)
	}
}

func TestTablesKeepWhatIsSet(t *testing.T) {
	r := newRig(t)
	data := bytes.Repeat([]byte{0x21}, attributeSize)
	for _, c := range []struct {
		attr     attribute
		set, get uint32
		node     int
		size     int
	}{
		{attrPKeys, 3, 3, 1, 64},
		{attrPKeys, 2 << 16, 2 << 16, leaf0, 64},
		{attrGUIDs, 3, 3, 1, 64},
		{attrVLArbitration, 3<<16 | 4, 3<<16 | 4, leaf0, 64},
		{attrSLToVL, 0, 0, 1, 8},
		{attrSLToVL, 2<<8 | 3, 2<<8 | 3, leaf0, 8},
		{attrSLToVL, 1<<17 | 1, 4<<8 | 1, leaf0, 8},
		{attrSLToVL, 3 << 16, 3<<8 | 2, leaf1, 8},
		{attrMulticastTable, 511, 511, leaf0, 64},
		{attrLinearTable, 767, 767, leaf0, 64},
	} {
		before := bytes.Clone(r.ask(mad.Get, c.attr, c.get, c.node))
		r.ask(mad.Set, c.attr, c.set, c.node, data...)
		if after := r.ask(mad.Get, c.attr, c.get, c.node); !bytes.Equal(after[:c.size], data[:c.size]) || bytes.Equal(before, after) {
			t.Errorf("%+v: % x, and then % x", c, before, after)
		}
	}
	if guids := r.ask(mad.Set, attrGUIDs, 0, 1, data...); be.Uint64(guids) != r.tree.PortGUID(1) || guids[8] != 0x21 {
		t.Errorf("the GUIDs are % x", guids[:16])
	}
}

func TestAMalformedSMPIsRefusedOrDropped(t *testing.T) {
	const dropped = status(0xffff)
	with := func(m *ring.MAD, offset int, value uint8) *ring.MAD {
		m[offset] = value
		return m
	}
	nodeInfo := func(path ...uint8) *ring.MAD { return directed(mad.Get, attrNodeInfo, 0, path) }
	for name, c := range map[string]struct {
		m    *ring.MAD
		want status
	}{
		"a base version":        {with(nodeInfo(1), madBaseVersion, 2), dropped},
		"a class version":       {with(nodeInfo(1), madClassVersion, 2), badVersion},
		"a method":              {with(nodeInfo(1), madMethod, 0x12), unsupportedMethod},
		"a hop pointer":         {with(nodeInfo(1), smpHopPointer, 1), dropped},
		"too many hops":         {with(nodeInfo(1), smpHopCount, 64), dropped},
		"no such exit":          {nodeInfo(1, 5), dropped},
		"an exit with no cable": {nodeInfo(1, 3, 4), dropped},
		"a path through a CA":   {nodeInfo(1, 2, 1), dropped},
		"a Set of NodeInfo":     {directed(mad.Set, attrNodeInfo, 0, nil), unsupportedAttribute},
		"a CA's SwitchInfo":     {directed(mad.Get, attrSwitchInfo, 0, nil), unsupportedAttribute},
		"no such port":          {directed(mad.Get, attrPortInfo, 5, paths[leaf0]), badValue},
		"no such block":         {directed(mad.Set, attrLinearTable, 768, paths[leaf0]), badValue},
		"no such position":      {directed(mad.Get, attrMulticastTable, 1<<28, paths[leaf0]), badValue},
		"no such P_Keys":        {directed(mad.Get, attrPKeys, 4, nil), badValue},
		"no such input":         {directed(mad.Get, attrSLToVL, 200<<8|200, paths[leaf0]), badValue},
		"active before armed":   {directed(mad.Set, attrPortInfo, 0, nil, []byte{infoSpeedsState: 4}...), badValue},
		"a multicast LID":       {directed(mad.Set, attrPortInfo, 0, nil, []byte{infoLID: 0xc0}...), badValue},
	} {
		r := newRig(t)
		fate, got := r.Send(r.sm, PermissiveLID, c.m).Fate, statusOf(c.m)
		if fate == Lost {
			got = dropped
		}
		if got != c.want {
			t.Errorf("%s: status %#x, want %#x", name, got, c.want)
		}
	}
}

func TestAnMKeyProtectsAPort(t *testing.T) {
	for protection, want := range []string{"2 shown, 0", "2 hidden, 0", "0, 0"} {
		r := newRig(t)
		r.setPort(1, 0, func(info *portInfo) { info[infoMKey], info[infoProtectLMC] = 7, uint8(protection<<6) })
		m := directed(mad.Get, attrPortInfo, 0, paths[1])
		got := "0"
		if r.Send(r.sm, PermissiveLID, m).Fate == Answered {
			got = map[uint8]string{7: "2 shown", 0: "2 hidden"}[m[smpData]]
		}
		got += fmt.Sprint(", ", r.Send(r.sm, PermissiveLID, directed(mad.Set, attrPKeys, 0, paths[1])).Fate)
		if got != want {
			t.Errorf("protection %d: %s, want %s", protection, got, want)
		}
	}
}

// sendAnything fails if a MAD makes the fabric panic, or answer with what is no reply to it.
func sendAnything(r *rig, lid uint16, m ring.MAD) {
	sent := m
	if r.Send(r.sm, lid, &m).Fate == Answered && (!IsReply(&m) || !bytes.Equal(m[madTID:smpMKey], sent[madTID:smpMKey])) {
		r.t.Errorf("% x\nis answered with\n% x", sent, m)
	}
	r.SendTraps(0, func(_, _ PortID, _ *ring.MAD) {})
	r.Route(r.PortOf(lid), 1)
}

func TestRandomSMPsDoNoHarm(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	for range 200 {
		r := newRig(t).bringUp()
		for range 500 {
			modifier := random.Uint32() & random.Uint32() & []uint32{7, 0x3_0707, 0xffff_ffff}[random.IntN(3)]
			m := directed(mad.Method(1+random.IntN(2)), attribute(0x10+random.IntN(17)), modifier, paths[random.IntN(len(paths))])
			for range random.IntN(12) {
				m[smpData+8+random.IntN(attributeSize-8)] = uint8(random.Uint32())
			}
			m[random.IntN(ring.MADSize)] ^= 1 << random.IntN(8)
			if random.IntN(4) == 0 {
				m[madClass] = []uint8{ClassSMP, classPerformance}[random.IntN(2)]
			}
			sendAnything(r, []uint16{PermissiveLID, uint16(random.IntN(12))}[random.IntN(2)], *m)
		}
	}
}

func FuzzSend(f *testing.F) {
	for attr := attrNodeDescription; attr <= attrSMInfo; attr++ {
		f.Add(uint16(PermissiveLID), append(directed(mad.Set, attr, 1, paths[leaf1])[:], directed(mad.Get, attr, 1, paths[3])[:]...))
	}
	f.Fuzz(func(t *testing.T, lid uint16, mads []byte) {
		r := newRig(t).bringUp()
		for ; len(mads) >= ring.MADSize; mads = mads[ring.MADSize:] {
			sendAnything(r, lid, ring.MAD(mads))
		}
	})
}

func TestAnSMPAllocatesNothingOnceItsTableExists(t *testing.T) {
	r := newRig(t).bringUp()
	for attr := attrNodeDescription; attr <= attrSMInfo; attr++ {
		for _, method := range []mad.Method{mad.Get, mad.Set} {
			request, m := directed(method, attr, 1<<16, paths[leaf1]), new(ring.MAD)
			allocations := testing.AllocsPerRun(20, func() {
				request[smpData+60]++
				request[smpData]++
				*m = *request
				r.Send(r.sm, PermissiveLID, m)
			})
			if allocations != 0 {
				t.Errorf("method %d of attribute %#x: %v allocations", method, attr, allocations)
			}
		}
	}
}

func TestSweepsAreDividedIntoStages(t *testing.T) {
	const pause, end = work(100), work(101)
	for want, sequence := range map[string][]work{
		"discover 2/3 partitions 1/1 lids 2/2 routing 11/0 tables 1/2 qos 2/2 multicast 1/1 links 3/3 ": {
			workBegin, workRead, workAcknowledge, workPartitions, workAddress, workAddress, pause, workAcknowledge, workTables,
			workQoS, workQoS, workMulticast, workLinks, workAddress, workLinks, workMulticast, workLinks,
		},
		"discover 1/2 routing 11/0 ":              {workRead, workBegin, workRead, pause, end, workMulticast, workRead},
		"discover 0/1 routing 1/0 multicast 0/1 ": {workBegin, workMulticast, end, pause, workMulticast},
		"discover 1/2 discover 1/2 routing 11/0 ": {workBegin, workRead, pause, workBegin, workRead, pause, end},
	} {
		var sweeps Sweeps
		var now time.Duration
		for _, w := range sequence {
			switch now++; w {
			case pause:
				now += 9
			case end:
				sweeps.End(now)
			default:
				sweeps.Note(Outcome{Fate: Answered, work: w}, now)
			}
		}
		got := ""
		for _, stage := range sweeps.Stages(time.Time{}) {
			got += fmt.Sprintf("%s %d/%d ", stage.Name, stage.DurationNS, stage.SMPs)
		}
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestTheChecksNameWhatIsMissing(t *testing.T) {
	r := newRig(t).bringUp()
	if checks := r.CheckTables(nil, time.Time{}); checks.Ports != 5 || checks.NoRoute != nil || checks.CreditLoop != nil {
		t.Fatalf("a whole fabric: %+v", checks)
	}
	table := r.ask(mad.Get, attrLinearTable, 0, leaf1)
	table[4] = 0xff // H3
	r.ask(mad.Set, attrLinearTable, 0, leaf1, table...)
	want := []results.MissingRoutes{{LostAt: "L1", Pairs: 4, From: "H0", To: []string{"H3"}}}
	if got := r.CheckTables(nil, time.Time{}).NoRoute; !reflect.DeepEqual(got, want) {
		t.Errorf("without a route to H3: %+v", got)
	}
	for _, host := range []int{3, 4} {
		r.ask(mad.Set, attrPKeys, 0, host, 0x7f, 0xff)
	}
	r.SetCable(r.Port("H1", 0), false)
	if got := r.CheckTables(nil, time.Time{}).NoRoute; got[0].Pairs != 2 {
		t.Errorf("with two limited members, and a host without a cable: %+v", got)
	}

	forward := func(node int, ports ...int) {
		var mask uint16
		for _, port := range ports {
			mask |= 1 << port
		}
		r.ask(mad.Set, attrMulticastTable, 0, node, uint8(mask>>8), uint8(mask))
	}
	gaps := func(want ...results.MulticastGap) {
		t.Helper()
		group := Group{mad.FirstMLID, []uint64{r.tree.PortGUID(0), r.tree.PortGUID(1), r.tree.PortGUID(2), r.tree.PortGUID(3)}}
		if got := r.CheckTables([]Group{group}, time.Time{}).MulticastGaps; !reflect.DeepEqual(got, want) {
			t.Errorf("the gaps are %+v, want %+v", got, want)
		}
	}
	const spine0, spine1 = 8, 9
	forward(leaf0, 1, 3, 4)
	forward(leaf1, 1, 2, 3, 4)
	gaps(results.MulticastGap{MLID: mad.FirstMLID, Missed: []string{"H0"}, Switches: []string{"L0"}})
	forward(spine0, 1, 2)
	gaps()
	forward(spine1, 1, 2)
	gaps(results.MulticastGap{MLID: mad.FirstMLID, LoopAt: "S1"})
}
