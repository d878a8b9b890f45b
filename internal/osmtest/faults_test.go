package osmtest

import (
	"slices"
	"strings"
	"testing"

	"ibstress/mad"
	"ibstress/ring"
)

type server = func(mad.Message) mad.Message

// on applies a fault to the requests of one method and attribute.
func on(method mad.Method, attribute mad.Attribute, f fault) fault {
	return func(q mad.Message, serve server) mad.Message {
		if q.Method() == method && q.Attribute() == attribute {
			return f(q, serve)
		}
		return serve(q)
	}
}

// answer makes a reply that echoes the request, and does nothing.
func answer(status mad.Status) fault {
	return func(q mad.Message, _ server) mad.Message {
		q.SetMethod(q.Method().Reply())
		q.SetStatus(status)
		return q
	}
}

func silence(mad.Message, server) mad.Message { return nil }

// rewrite changes good replies.
func rewrite(change func(reply mad.Message) mad.Message) fault {
	return func(q mad.Message, serve server) mad.Message {
		reply := serve(q)
		if len(reply) > 0 && reply.Status() == mad.OK {
			return change(reply)
		}
		return reply
	}
}

// flip changes bits of a byte in a reply's first record.
func flip(offset int, bits byte) fault {
	return rewrite(func(r mad.Message) mad.Message {
		r.Data()[offset] ^= bits
		return r
	})
}

// lenient turns every refusal into a success.
func lenient(q mad.Message, serve server) mad.Message {
	reply := serve(q)
	if len(reply) > 0 {
		reply.SetStatus(mad.OK)
	}
	return reply
}

// ignoring makes the SA overlook components.
func ignoring(components mad.Mask) fault {
	return func(q mad.Message, serve server) mad.Message {
		q.SetMask(q.Mask() &^ components)
		return serve(q)
	}
}

// patched changes requests before the SA sees them.
func patched(change func(q mad.Message)) fault {
	return func(q mad.Message, serve server) mad.Message {
		change(q)
		return serve(q)
	}
}

var (
	withoutLast = rewrite(func(r mad.Message) mad.Message { return r[:len(r)-r.RecordSize()] })
	cut         = rewrite(func(r mad.Message) mad.Message { return r[:len(r)-3] })
	lastTwice   = rewrite(func(r mad.Message) mad.Message { return append(r, r.Record(r.Records()-1)...) })
	trusting    = patched(func(q mad.Message) { q.SetKey(defaultKey) })
)

// neverUnsubscribes says yes, and keeps the subscription.
func neverUnsubscribes(q mad.Message, serve server) mad.Message {
	if q.Attribute() == mad.AttrInformInfo && !mad.ParseInform(q.Data()).Subscribe {
		return answer(mad.OK)(q, serve)
	}
	return serve(q)
}

// The places of selectors in their records.
const pathMTUAt, pathRateAt, memberMTUAt, memberRateAt = 54, 55, 38, 42

// mistaking makes the SA take one value of a request's byte for another.
func mistaking(offset int, value, other byte) fault {
	return patched(func(q mad.Message) {
		if q.Data()[offset] == value {
			q.Data()[offset] = other
		}
	})
}

// promisesAnyMTU gives a path just the MTU that is asked for.
func promisesAnyMTU(q mad.Message, serve server) mad.Message {
	wanted := q.Data()[pathMTUAt]
	if wanted&^codeBits != mad.Exactly {
		return serve(q)
	}
	reply := ignoring(byPathMTU)(q, serve)
	reply.Data()[pathMTUAt] = wanted
	return reply
}

// countsEveryJoin keeps a group for good once a port has joined it twice: a phantom joins too.
func countsEveryJoin() fault {
	joined := map[[2]mad.GID]bool{}
	return on(mad.Set, mad.AttrMCMember, func(q mad.Message, serve server) mad.Message {
		m := mad.ParseMember(q.Data())
		membership := [2]mad.GID{m.MGID, m.PortGID}
		if joined[membership] {
			phantom := slices.Clone(q)
			m.PortGID = mad.MakeGID(mad.DefaultPrefix, 0x0002c90300000051)
			m.Put(phantom.Data())
			serve(phantom)
		}
		joined[membership] = true
		return serve(q)
	})
}

// shiftsRanges moves the ends of each subscription's range of LIDs.
func shiftsRanges(begin, end int) fault {
	return on(mad.Set, mad.AttrInformInfo, patched(func(q mad.Message) {
		if lids := mad.InformRangeOf(q.Data()); lids.Begin != mad.AnyLID {
			mad.LIDRange{Begin: uint16(max(int(lids.Begin)+begin, 0)), End: uint16(max(int(lids.End)+end, 0))}.Put(q.Data())
		}
	}))
}

// keepsOldAliases moves an alias that is overwritten to another block, where it still resolves.
func keepsOldAliases(q mad.Message, serve server) mad.Message {
	if q.Method() != mad.Set || q.Attribute() != mad.AttrGUIDInfo {
		return serve(q)
	}
	get := slices.Clone(q)
	get.SetMethod(mad.Get)
	old := mad.GUIDOf(serve(get).Data(), overwrittenEntry)
	reply := serve(q)
	if old != 0 {
		var keep ring.MAD
		set := aliasRequest(mad.Set, mad.LIDOf(q.Data()), mad.GUIDsInBlock, old)
		set.Put(&keep, 0)
		serve(keep[:])
	}
	return reply
}

// breakages has, for each check, a way to break the SA and what the check must then say.
var breakages = []struct {
	check string
	fault fault
	says  string
	// during names the check during which the SA is broken, if that is another.
	during string
}{
	{check: "sa/class port info", fault: flip(1, 1), says: "class version 3"},
	{check: "sa/clean-up", fault: on(mad.Delete, mad.AttrMCMember, answer(mad.OK)), says: "remains after its members left"},
	{check: "sa/clean-up", fault: on(mad.Delete, mad.AttrService, answer(mad.OK)), says: "may remain"},

	{check: "create/nodes", fault: cut, says: "cut within record 7"},
	{check: "create/ports", fault: lastTwice, says: "port 64 of LID 0x7: the SA lists it twice"},
	{check: "create/links", fault: answer(mad.NoResources), says: "0x0100"},
	{check: "create/paths", fault: on(mad.GetTable, mad.AttrPath, silence), says: "no answer"},

	{check: "validate/all nodes", fault: withoutLast, says: `node at LID 0x7 ("L0", port GUID 0x0000000000200000): in the inventory, but not in the SA`},
	{check: "validate/all nodes", fault: lastTwice, says: "lists it twice"},
	{check: "validate/nodes by LID", fault: flip(35, 7), says: "device_id is 0x0 in the inventory and 0x7 in the SA"},
	{check: "validate/all ports", fault: flip(36, 6), says: "port 1 of LID 0x1: port_state is ACTIVE in the inventory and INIT in the SA"},
	{check: "validate/ports by number", fault: flip(35, 3), says: "link_width_active is 0x2 in the inventory and 0x1 in the SA"},
	{check: "validate/all links", fault: flip(2, 2), says: "link from port 3 of LID 0x1: in the SA, but not in the inventory"},
	{check: "validate/links by port", fault: flip(5, 1), says: "to_lid is 0x7 in the inventory and 0x6 in the SA"},
	{check: "validate/all paths", fault: on(mad.GetTable, mad.AttrPath, withoutLast), says: "path from LID 0x1 to LID 0x7: in the inventory, but"},
	{check: "validate/paths by LID", fault: flip(50, 0x80), says: "pkey is 0xFFFF in the inventory and 0x7FFF in the SA"},
	{check: "validate/paths by GID", fault: flip(41, 0x10), says: "dlid is 0x1 in the inventory and 0x11 in the SA"},
	{check: "validate/unknown LIDs", fault: lenient, says: "LID 0xFFFF: status 0x0000 (ok), expected a refusal"},
	{check: "validate/links by destination", fault: on(mad.Get, mad.AttrLink, flip(2, 1)), says: "from_port_num is 0x3, but 0x2"},
	{check: "validate/paths to groups and routers", fault: on(mad.Get, mad.AttrPath, silence), says: "no answer"},
	{check: "validate/selectors of a path", fault: mistaking(pathRateAt, mad.GreaterThan|3, mad.Exactly|3), says: "rate greater than code 3: the reply has code 3, which the selector excludes"},
	{check: "validate/selectors of a path", fault: mistaking(pathMTUAt, mad.LessThan|4, mad.Exactly|4), says: "MTU less than code 4: the reply has code 4"},
	{check: "validate/selectors of a path", fault: mistaking(pathMTUAt, mad.Exactly|4, mad.GreaterThan|4), says: "MTU exactly code 4: status 0x0300"},
	{check: "validate/selectors of a path", fault: mistaking(pathMTUAt, mad.Best|3, mad.Exactly|3), says: "code 3, which is not the best"},
	{check: "validate/selectors of a path", fault: ignoring(mad.PathLife), says: "packet lifetime exactly code 17: the reply has code 18"},
	{check: "validate/selectors of a path", fault: on(mad.Get, mad.AttrPath, promisesAnyMTU), says: "code 5, which the route cannot carry"},
	{check: "validate/multipath", fault: on(mad.GetMulti, mad.AttrMultiPath, flip(23, 1)), says: "it runs from"},
	{check: "validate/bad multipath requests", fault: lenient, says: "a group as source"},
	{check: "validate/GUID info", fault: flip(15, 1), says: "first GUID is 0x0002c90300000010"},
	{check: "validate/P_Key table", fault: flip(9, 1), says: "lack the default partition"},
	{check: "validate/P_Key table without the key", fault: trusting, says: "expected a refusal"},
	{check: "validate/switch info", fault: flip(11, 4), says: "forwards LIDs up to 0x3"},
	{check: "validate/unicast forwarding", fault: flip(mad.TableOffset+2, 0xf0), says: "sends this port's LID 0x2 to port 242"},
	{check: "validate/multicast forwarding", fault: ignoring(mad.ByLID), says: "the CA at LID 0x1"},
	{check: "validate/SM info", fault: on(mad.Get, mad.AttrSMInfo, flip(24, 1)), says: "state 2"},
	{check: "validate/SM info", fault: ignoring(mad.SMInfoByPriority), says: "another priority"},
	{check: "validate/further whole tables", fault: withoutLast, says: "LFTRecords has none of LID 0x7"},
	{check: "validate/read-only records", fault: answer(mad.OK), says: "a Set of an SMInfoRecord"},
	{check: "validate/wrong SM_Key", fault: trusting, says: "expected no answer"},
	{check: "validate/subscribe and unsubscribe", fault: lenient, says: "unsubscribing again"},
	{check: "validate/list of subscriptions", fault: on(mad.GetTable, mad.AttrInformInfoRecord, withoutLast), says: "does not list"},
	{check: "validate/list of subscriptions", fault: neverUnsubscribes, says: "still lists"},
	{check: "validate/Get of InformInfo", fault: lenient, says: "expected a refusal"},

	{check: "services/register", fault: flip(25, 1), says: "P_Key is 0xfffe, expected 0xffff"},
	{check: "services/find by ID", fault: ignoring(mad.ServiceID), says: "too many records"},
	{check: "services/find by name", fault: flip(48, 1), says: `name is "hbstress.`},
	{check: "services/list by name", fault: withoutLast, says: "has 1 record,"},
	{check: "services/find by key", fault: trusting, says: "shows its key"},
	{check: "services/find by data", fault: ignoring(mad.ServiceData), says: "too many records"},
	{check: "services/no false matches", fault: ignoring(mad.ServiceKey), says: "a wrong key"},
	{check: "services/replace", fault: on(mad.Set, mad.AttrService, answer(mad.OK)), says: "its old name"},
	{check: "services/delete", fault: on(mad.Delete, mad.AttrService, answer(mad.OK)), says: "a Get after the Delete"},
	{check: "services/delete an absent one", fault: lenient, says: "expected a refusal"},
	{check: "services/lease", during: "services/register", fault: ignoring(mad.ServiceLease), says: "is still there"},
	{check: "services/lease", fault: answer(mad.NoRecords), says: "with an endless lease"},

	{check: "multicast/list of groups", fault: lastTwice, says: "twice"},
	{check: "multicast/IPoIB broadcast group", fault: on(mad.Set, mad.AttrMCMember, flip(35, 1)), says: "Q_Key is 0x00000b1a"},
	{check: "multicast/groups that cannot exist", fault: ignoring(mad.MemberMLID), says: "MLID 0"},
	{check: "multicast/incomplete creates", fault: patched(func(q mad.Message) { q.SetMask(q.Mask() | mad.MemberSL) }), says: "a create without SL"},
	{check: "multicast/impossible creates", fault: ignoring(byMTU), says: "an MTU above 4,096"},
	{check: "multicast/impossible joins", fault: ignoring(byRate), says: "a rate above the group's"},
	{check: "multicast/MGIDs that the SA chooses", fault: flip(3, 1), says: "does not begin ff12:a01b"},
	{check: "multicast/MGIDs that the SA chooses", fault: ignoring(byMTU), says: "an MTU of 256: the group has MTU code 4"},
	{check: "multicast/named groups", fault: flip(39, 8), says: "traffic class is 8, expected 0"},
	{check: "multicast/invalid creates", fault: patched(func(q mad.Message) { q.Data()[48] |= mad.FullMember }), says: "join state 4"},
	{check: "multicast/join states", fault: on(mad.Delete, mad.AttrMCMember, flip(48, 2)), says: "a leave with 2 in state 3 gives state 3, expected 1"},
	{check: "multicast/selectors of a join", fault: mistaking(memberMTUAt, mad.GreaterThan|4, mad.Exactly|4), says: "MTU greater than code 4: status 0x0000"},
	{check: "multicast/selectors of a join", fault: mistaking(memberRateAt, mad.Best|5, mad.Exactly|5), says: "rate best, with code 5: status 0x0200"},
	{check: "multicast/repeated joins", fault: countsEveryJoin(), says: "joined with the states [1 1], and left: status 0x0000"},
	{check: "multicast/repeated joins of a second member", fault: countsEveryJoin(), says: "and both left: status 0x0000"},
	{check: "multicast/leave without a join", fault: lenient, says: "expected 0x0200"},
	{check: "multicast/proxy", fault: on(mad.Delete, mad.AttrMCMember, answer(mad.Invalid)), says: "the other port's leave"},
	{check: "multicast/all MLIDs", fault: on(mad.Delete, mad.AttrMCMember, answer(mad.OK)), says: "a create after the groups were left: status 0x0100"},
	{check: "multicast/all MLIDs", fault: lenient, says: "which is no MLID"},
	{check: "multicast/other groups unchanged", fault: flip(2, 0xff), says: "came during the flow"},

	{check: "qos/VL arbitration", fault: on(mad.Get, mad.AttrVLArb, flip(3, 3)), says: "block 1: the reply's Block is 2, expected 1"},
	{check: "qos/SL-to-VL", fault: on(mad.Get, mad.AttrSLToVL, flip(3, 1)), says: "LID 0x1: the reply's OutputPortNum is 1, expected 0"},
	{check: "qos/SL-to-VL", fault: ignoring(1 << 1), says: "too many records"},
	{check: "events/traps 66 and 67", fault: on(mad.Set, mad.AttrInformInfo, answer(mad.OK)), says: "no Report of trap 66"},
	{check: "events/traps 66 and 67", fault: on(mad.Delete, mad.AttrMCMember, answer(mad.OK)), says: "no Report of trap 67"},
	{check: "events/none after unsubscribing", fault: neverUnsubscribes, says: "after its subscription ended"},
	{check: "reports/ranges of LIDs", fault: shiftsRanges(0, -1), says: "LIDs 0x0 to 0x1 got no Report"},
	{check: "reports/ranges of LIDs", fault: shiftsRanges(1, 0), says: "LIDs 0x1 to 0x2 got no Report"},
	{check: "reports/ranges of LIDs", fault: shiftsRanges(0, 1), says: "LIDs 0x0 to 0x0 got a Report"},
	{check: "reports/ranges of LIDs", fault: shiftsRanges(-1, 0), says: "LIDs 0x2 to 0x2 got a Report"},
	{check: "aliases/an overwritten alias is free", fault: keepsOldAliases, says: "the path to an alias that was overwritten, 0x021b571234abcd10: status 0x0000"},
	{check: "aliases/an overwritten alias is free", fault: keepsOldAliases, says: "a Set of an alias that was overwritten: entry 4 is 0x0000000000000000"},
	{check: "traps/traps 65 and 64", fault: on(mad.Set, mad.AttrInformInfo, answer(mad.OK)), says: "no Report of trap 65"},
}

var flowOf = map[string]Flow{
	"sa": All, "create": Create, "validate": Validate, "services": Services, "multicast": Multicast,
	"qos": QoS, "events": Events, "traps": Traps, "reports": Gate, "aliases": Gate,
}

func TestChecksNoticeABrokenSA(t *testing.T) {
	for _, b := range breakages {
		t.Run(b.check, func(t *testing.T) {
			t.Parallel()
			flow, _, _ := strings.Cut(b.check, "/")
			r := newRig(flowOf[flow], small(true))
			r.Inventory, r.Lease = r.inventory(t), 0
			r.Begin = func(flow, name string) {
				if r.fault = nil; flow+"/"+name == b.during || b.during == "" && flow+"/"+name == b.check {
					r.fault = b.fault
				}
			}
			assertProblem(t, r.run(t), b.check, b.says)
		})
	}
}

func TestEveryCheckHasABreakage(t *testing.T) {
	var broken []string
	for _, b := range breakages {
		broken = append(broken, b.check)
	}
	r := newRig(All, small(true))
	r.Lease = 0
	checks := r.run(t).Checks
	for _, c := range checks {
		if !slices.Contains(broken, c.id()) {
			t.Errorf("no breakage makes %s fail", c.id())
		}
	}
	if want := len(newSession(t.Context(), r.subnet, r.Config).steps()) + 1; len(checks) != want {
		t.Errorf("%d checks ran, of %d", len(checks), want)
	}
}
