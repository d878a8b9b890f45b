package model_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"

	"ibstress/internal/model"
	"ibstress/mad"
	"ibstress/ring"
)

func pick[T comparable](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// rarely returns usual, or now and then one of the others.
func rarely[T comparable](r *rand.Rand, usual T, others ...T) T {
	if r.IntN(12) > 0 {
		return usual
	}
	return pick(r, others...)
}

func randomMemberRequest(r *rand.Rand, epoch int) ring.MAD {
	selector := func() uint8 { return uint8(r.IntN(4) << 6) }
	m := mad.Member{
		MGID: rarely(r, mgid(2*epoch+r.IntN(2)), mad.Broadcast, mad.GID{}, gid(0), mad.MakeGID(0xff22<<48, 1), mad.MakeGID(0xff12a01b<<32, 1),
			mad.MakeGID(0xff15a01b<<32, 1), mad.MakeGID(0xff12601bffff<<16, uint64(epoch)), mad.MakeGID(0xff12601b8001<<16, 1)),
		PortGID: rarely(r, gid(r.IntN(3)), gid(99), mad.MakeGID(1, guid(2))),
		QKey:    rarely[uint32](r, mad.IPoIBQKey, 0), PKey: rarely[uint16](r, mad.DefaultPKey, 0x7fff, 0x8000, 0x8001),
		MLID: rarely[uint16](r, 0, 0xc000, 0xc001, 0xc3ff, 0xc400, 5), MTU: selector() | uint8(r.IntN(7)), Rate: selector() | pick[uint8](r, 0, 2, 3, 5, 6, 16, 40),
		Life: rarely[uint8](r, 0, 0x92, 5), TClass: rarely[uint8](r, 0, 1), SL: rarely[uint8](r, 0, 1), FlowLabel: rarely[uint32](r, 0, 1),
		HopLimit: rarely[uint8](r, 0, 1), Scope: pick[uint8](r, 0, 2, 5), JoinState: pick(r, 1, 1, 2, 8, 9, uint8(r.IntN(16))),
	}
	method := pick(r, mad.Set, mad.Set, mad.Delete, mad.Delete, mad.Get, mad.GetTable)
	mask := pick(r, mad.JoinMask, mad.CreateMask)
	if method == mad.Get || method == mad.GetTable {
		mask = mad.MemberMGID | pick(r, 0, mad.MemberPortGID) // without it, the order of records differs
	}
	mask |= rarely(r, 0, mad.MemberMTU|mad.MemberMTUSelector) | rarely(r, 0, mad.MemberRate|mad.MemberRateSelector) | rarely(r, 0, mad.Mask(2)<<r.IntN(16))
	return keyed(request(method, mad.AttrMCMember, mask&^rarely(r, 0, mad.Mask(2)<<r.IntN(17)), m.Put), pick[uint64](r, 0, model.Key))
}

func TestRandomMemberRequestsGetOpenSMsBytes(t *testing.T) {
	openSM, ours := labClient(t, 8), modelClient(t, 8)
	r, seen := rand.New(rand.NewPCG(1, 2)), map[mad.Status]int{}
	for i := range 20000 {
		request := randomMemberRequest(r, i/100)
		want, got := openSM.ask(request), ours.ask(request)
		seen[want.Status()]++
		if want.Method() == mad.GetTable.Reply() && want.Records() > 1 { // in the order of GUIDs as a little-endian host reads them
			want, got = want[:mad.HeaderSize], got[:mad.HeaderSize]
		} else if want.Method() != mad.GetTable.Reply() || want.Status() != mad.OK { // ibsim does not clear the rest
			want, got = want[:mad.HeaderSize+mad.MemberSize], got[:mad.HeaderSize+mad.MemberSize]
		}
		if !bytes.Equal(got, want) {
			t.Fatalf("request %d, method %#x, mask %#x: %+v\nOpenSM %x\nmodel  %x", i, request[3], mad.Message(request[:]).Mask(),
				mad.ParseMember(request[mad.HeaderSize:]), want, got)
		}
	}
	for _, s := range []mad.Status{mad.OK, mad.Invalid, mad.NoRecords, mad.TooManyRecords, mad.BadGID, mad.TooFewComponents} {
		if seen[s] == 0 {
			t.Errorf("no request drew status %v", s)
		}
	}
}

// TestFabricRecordsAgree compares replies on a fabric with spines. The two SAs
// hand out LIDs in different orders, so LIDs are compared by their nodes.
func TestFabricRecordsAgree(t *testing.T) {
	const ports = 210
	guids := []uint64{guid(0), guid(1), guid(205), 0x200000, 0x200001, 0x200006, 0x200007}
	be := binary.BigEndian
	transcript := func(c *client) (lines []string) {
		lids, nodes := map[uint64]uint16{}, map[uint16]uint64{}
		for lid := range uint16(ports + 12) {
			if reply := c.ask(request(mad.Get, mad.AttrNode, mad.ByLID, (&mad.Node{LID: lid + 1}).Put)); reply.Status() == mad.OK {
				g := mad.ParseNode(reply.Data()).PortGUID
				lids[g], nodes[lid+1] = lid+1, g
			}
		}
		note := func(what string, request ring.MAD, fields func([]byte) string) {
			reply := c.ask(request)
			line := fmt.Sprintf("%s: %v, %d bytes, records of %d", what, reply.Status(), len(reply), reply.RecordSize())
			if reply.Status() == mad.OK && fields != nil {
				line += ": " + fields(reply.Data())
			}
			lines = append(lines, line)
		}
		node := func(b []byte) string {
			n := mad.ParseNode(b)
			return fmt.Sprintf("%x %d %d %x %x %q", nodes[n.LID], n.Type, n.Ports, n.NodeGUID, n.PortGUID, bytes.TrimRight(b[44:108], "\x00"))
		}
		path := func(b []byte) string {
			p := mad.ParsePath(b)
			return fmt.Sprintf("%x %x %x %x", nodes[p.SLID], nodes[p.DLID], b[:40], b[44:64])
		}
		note("class", request(mad.Get, mad.AttrClassPortInfo, 0, nil), func(b []byte) string { return fmt.Sprintf("%x", b[:72]) })
		note("class table", request(mad.GetTable, mad.AttrClassPortInfo, 0, nil), nil)
		for _, a := range []mad.Attribute{mad.AttrNode, mad.AttrPortInfo, mad.AttrLink, mad.AttrSwitchInfo} {
			for _, m := range []mad.Method{mad.Get, mad.GetTable} {
				note(fmt.Sprintf("%#x of all %#x", m, a), request(m, a, 0, nil), nil)
				note(fmt.Sprintf("%#x of %#x at an unused LID", m, a), request(m, a, mad.ByLID, (&mad.Node{LID: 900}).Put), nil)
				note(fmt.Sprintf("%#x of %#x at a host", m, a), request(m, a, mad.ByLID, (&mad.Node{LID: lids[guid(1)]}).Put), nil)
			}
		}
		note("routers", request(mad.GetTable, mad.AttrNode, mad.NodeByType, (&mad.Node{Type: mad.NodeRouter}).Put), nil)
		for _, g := range guids {
			what := func(s string) string { return fmt.Sprintf("%s of %#x", s, g) }
			note(what("node"), request(mad.Get, mad.AttrNode, mad.NodeByPortGUID, (&mad.Node{PortGUID: g}).Put), node)
			note(what("switch"), request(mad.Get, mad.AttrSwitchInfo, mad.ByLID, (&mad.Node{LID: lids[g]}).Put), func(b []byte) string { return fmt.Sprint(mad.LinearTopOf(b)) })
			for _, port := range []uint8{0, 1, 2, 11, 33, 64} {
				at := func(b []byte) { mad.PutLID(b, lids[g]); b[2] = port }
				note(what(fmt.Sprint("port ", port)), request(mad.Get, mad.AttrPortInfo, mad.ByLID|mad.PortByNumber, at), func(b []byte) string {
					return fmt.Sprintf("%x %d, state %d", nodes[mad.LIDOf(b)], b[2], b[36]&0xf)
				})
				note(what(fmt.Sprint("link ", port)), request(mad.Get, mad.AttrLink, mad.ByLID|mad.LinkByFromPort, at), func(b []byte) string {
					return fmt.Sprintf("%x %x %x", nodes[mad.LIDOf(b)], b[2:4], nodes[be.Uint16(b[4:])])
				})
			}
			p := mad.Path{SGID: gid(1), DGID: mad.MakeGID(mad.DefaultPrefix, g), SLID: lids[guid(1)], DLID: lids[g], NumbPath: 1}
			for _, mask := range []mad.Mask{mad.PathSGID | mad.PathDGID, mad.PathSLID | mad.PathDLID} {
				if g < guid(0) {
					break // ibsim's switches have a smaller MTU of their own
				}
				note(what("path"), request(mad.Get, mad.AttrPath, mask, p.Put), path)
				qos := p
				qos.ServiceID, qos.QoSClass, qos.TClass = 0x01061234, 3, 8
				note(what("rdma_cm's path"), request(mad.Get, mad.AttrPath, mask|mad.PathServiceID|mad.PathQoSClass, qos.Put), path)
				note(what("IPoIB's path"), request(mad.Get, mad.AttrPath, mask|mad.PathTClass, qos.Put), path)
				note(what("paths"), request(mad.GetTable, mad.AttrPath, mask|mad.PathNumbPath, p.Put), path)
			}
		}
		const ends, mtu, rate = mad.PathSGID | mad.PathDGID, 3 << 16, 3 << 18
		for i, c := range []struct {
			mask mad.Mask
			path mad.Path
		}{
			{ends, mad.Path{SGID: gid(999), DGID: gid(2)}},
			{ends, mad.Path{SGID: gid(2), DGID: gid(999)}},
			{ends, mad.Path{SGID: mad.MakeGID(1, guid(1)), DGID: gid(2)}},
			{ends, mad.Path{SGID: gid(2), DGID: mad.MakeGID(1, guid(1))}},
			{mad.PathSLID | mad.PathDLID, mad.Path{SLID: 1, DLID: 900}},
			{ends | mad.PathSLID, mad.Path{SGID: gid(2), DGID: gid(3), SLID: lids[guid(4)]}},
			{ends | 1, mad.Path{SGID: gid(2), DGID: gid(3)}},
			{ends | mad.PathPKey, mad.Path{SGID: gid(2), DGID: gid(3), PKey: 0x8001}},
			{ends | mad.PathPKey, mad.Path{SGID: gid(2), DGID: gid(3), PKey: mad.DefaultPKey}},
			{ends | mtu, mad.Path{SGID: gid(2), DGID: gid(3), MTU: mad.Exactly | 9}},
			{ends | mtu, mad.Path{SGID: gid(2), DGID: gid(3), MTU: mad.Exactly | 5}},
			{ends | mtu, mad.Path{SGID: gid(2), DGID: gid(3), MTU: mad.LessThan | 3}},
			{ends | rate, mad.Path{SGID: gid(2), DGID: gid(3), Rate: mad.GreaterThan | 3}},
			{mad.PathSGID, mad.Path{SGID: gid(2)}},
		} {
			note(fmt.Sprint("Get of path case ", i), request(mad.Get, mad.AttrPath, c.mask, c.path.Put), nil)
			note(fmt.Sprint("GetTable of path case ", i), request(mad.GetTable, mad.AttrPath, c.mask, c.path.Put), nil)
		}
		for selected := range 256 { // every selector, with every code that both know
			b := uint8(selected)
			masks := []mad.Mask{mad.PathLifeSelector | mad.PathLife, mtu}
			if b&mad.CodeBits <= 22 {
				masks = append(masks, rate)
			}
			for _, mask := range masks {
				p := mad.Path{SGID: gid(2), DGID: gid(3), MTU: b, Rate: b, Life: b}
				note(fmt.Sprintf("the path with %#x in the components %#x", b, mask), request(mad.Get, mad.AttrPath, ends|mask, p.Put), path)
			}
		}
		return lines
	}
	want, got := transcript(labClient(t, ports)), transcript(modelClient(t, ports))
	for i := range want {
		if got[i] != want[i] {
			t.Errorf("\nOpenSM: %s\nmodel:  %s", want[i], got[i])
		}
	}
}
