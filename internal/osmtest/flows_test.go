package osmtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"ibstress/engine"
	"ibstress/internal/inventory"
	"ibstress/internal/model"
	"ibstress/internal/target"
	"ibstress/mad"
	"ibstress/ring"
)

func TestAllFlowsPassOnTheModel(t *testing.T) {
	for rmpp, skipped := range map[bool][]string{true: nil, false: {"services/list by name", "validate/further whole tables"}} {
		t.Run(fmt.Sprint("RMPP ", rmpp), func(t *testing.T) {
			t.Parallel()
			r := newRig(All, model.Config{Ports: 65, RMPP: rmpp}) // three leaves and two spines
			r.Paths = 70 * 70
			assertOutcomes(t, r.run(t), skipped...)
			r.assertClean(t)
			if n := r.sa.UnansweredReports(); n > 0 {
				t.Errorf("%d Reports were not acknowledged", n)
			}
		})
	}
}

func TestTheGatePassesOnTheModel(t *testing.T) {
	r := newRig(Gate, small(true))
	r.Lease = 0
	assertOutcomes(t, r.run(t), "trees/a group outlives each spine")
	r.assertClean(t)
}

func saved(t *testing.T, inv *inventory.Inventory) string {
	t.Helper()
	var b strings.Builder
	if err := inv.Write(&b); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestEveryWayToAskGivesTheSameInventory(t *testing.T) {
	tables, scan, one := newRig(Create, small(true)), newRig(Create, small(false)), newRig(Create, small(true))
	one.OneQuery = true
	want := saved(t, tables.inventory(t))
	if n := strings.Count(want, "DEFINE_"); n != 7+71+49+12 {
		t.Errorf("%d records", n)
	}
	if saved(t, scan.inventory(t)) != want || saved(t, one.inventory(t)) != want {
		t.Error("the inventories differ")
	}
}

func TestAnUnlinkedNodeIsNamed(t *testing.T) {
	for _, rmpp := range []bool{true, false} {
		r := newRig(Validate, small(rmpp))
		file := saved(t, r.inventory(t))
		var err error
		if r.Inventory, err = inventory.Read(strings.NewReader(file), "file"); err != nil {
			t.Fatal(err)
		}
		guid := r.sa.GUIDs()[4]
		if err := r.sa.Unlink(guid); err != nil {
			t.Fatal(err)
		}
		report := r.run(t)
		assertProblem(t, report, "validate/all nodes", `node at LID 0x5 ("H4", port GUID 0x0002c90300000041): in the inventory, but not in the SA`)
		assertProblem(t, report, "validate/all ports", "port 5 of LID 0x7: port_state is ACTIVE in the inventory and DOWN in the SA")

		r.Inventory = r.inventory(t)
		if err := r.sa.Relink(guid); err != nil {
			t.Fatal(err)
		}
		report = r.run(t)
		assertProblem(t, report, "validate/all nodes", `("H4", port GUID 0x0002c90300000041): in the SA, but not in the inventory`)
		assertProblem(t, report, "validate/all paths", "path from LID 0x1 to LID 0x5: in the SA, but not")
	}
}

func TestPathsCanBeSampledOrLeftOut(t *testing.T) {
	r := newRig(Validate, model.Config{Ports: 100, RMPP: true})
	r.Paths = 500
	r.Inventory = r.inventory(t)
	sources := map[uint16]bool{}
	for _, p := range r.Inventory.Records[inventory.Path] {
		sources[p.Key().LID()] = true
	}
	if n := len(r.Inventory.Records[inventory.Path]); n != 500 || !r.Inventory.Sampled || len(sources) != 106 {
		t.Errorf("%d paths from %d sources", n, len(sources))
	}
	r.Paths = 50
	report := r.run(t)
	assertOutcomes(t, report, "validate/all paths")
	if got := find(t, report, "validate/paths by GID").Detail; got != "50 paths" {
		t.Error(got)
	}
	r.Paths = 0
	assertOutcomes(t, r.run(t), "validate/all paths", "validate/paths by LID", "validate/paths by GID")
}

func TestSpreadVisitsEachNumberOnce(t *testing.T) {
	for n := 1; n < 300; n++ {
		seen, pick := map[int]bool{}, spread(n)
		for i := range n {
			seen[pick(i)] = true
		}
		if len(seen) != n || slices.Max(slices.Collect(maps.Keys(seen))) != n-1 {
			t.Fatalf("%d of %d", len(seen), n)
		}
	}
}

func TestGuardsSpareIPoIBAndTheMLIDs(t *testing.T) {
	r := newRig(Multicast, model.Config{Ports: 6, RMPP: true})
	r.subnet.Guarded = true
	r.fault = func(q mad.Message, serve server) mad.Message {
		if q.Attribute() == mad.AttrMCMember && q.Method() != mad.Get && mad.MemberMGIDOf(q.Data()).IsIPoIB() {
			t.Errorf("method %#x to an IPoIB group", q.Method())
		}
		if n := len(r.sa.Groups()); n > 20 {
			t.Errorf("%d groups", n)
		}
		return serve(q)
	}
	assertOutcomes(t, r.run(t), "multicast/IPoIB broadcast group", "multicast/all MLIDs")
}

func TestFlowsRemoveOnlyWhatTheyMade(t *testing.T) {
	r := newRig(All, small(true))
	r.Lease = 0
	local, private := r.subnet.GID.GUID(), mad.MakeGID(0xff12_7777<<32, 1)
	if err := errors.Join(r.sa.HostJoin(local, mad.Broadcast), r.sa.HostJoin(local, private)); err != nil {
		t.Fatal(err)
	}
	var m ring.MAD
	(&mad.Service{ID: 1, GID: r.subnet.GID}).Put(mad.Request(&m, mad.Set, mad.AttrService, mad.ServiceID|mad.ServiceGID, 0).Data())
	r.serve(m[:])
	(&mad.Inform{Trap: mad.TrapPortUp, Subscribe: true}).Put(mad.Request(&m, mad.Set, mad.AttrInformInfo, 0, 0).Data())
	r.serve(m[:])
	before := r.sa.Groups()
	assertOutcomes(t, r.run(t))
	if after := r.sa.Groups(); !slices.Equal(before, after) {
		t.Errorf("groups before %v, after %v", before, after)
	}
	for _, attribute := range []mad.Attribute{mad.AttrService, mad.AttrInformInfoRecord} {
		if n := r.serve(mad.Request(&m, mad.GetTable, attribute, 0, 0)).Records(); n != 1 {
			t.Errorf("%d records of attribute %#x", n, attribute)
		}
	}
}

func TestAnInterruptedRunCleansUp(t *testing.T) {
	for _, rmpp := range []bool{true, false} {
		for writes := 1; ; writes = writes*3/2 + 1 {
			r := newRig(All, small(rmpp))
			ctx, cancel := context.WithCancel(t.Context())
			left := writes
			r.Lease, r.fault = 0, func(q mad.Message, serve server) mad.Message {
				if q.Method() == mad.Set {
					if left--; left == 0 {
						cancel()
					}
				}
				return serve(q)
			}
			report, err := Run(ctx, r.subnet, r.Config)
			cancel()
			r.assertClean(t)
			if left > 0 {
				break
			}
			if !errors.Is(err, context.Canceled) || !report.Partial || report.Failed > 0 || find(t, report, "sa/clean-up").Outcome != Pass {
				t.Fatalf("interrupted at write %d: %v\n%s", writes, err, text(report))
			}
		}
	}
}

func TestCleanRemovesWhatAKilledRunLeft(t *testing.T) {
	for _, last := range []string{"proxy", "traps 66 and 67"} {
		r := newRig(All, small(false))
		r.subnet.Guarded, r.Lease = true, 0
		// From the first leave of that check on, nothing that removes gets through.
		dead := on(mad.Delete, mad.AttrMCMember, answer(mad.Invalid))
		r.Begin = func(_, name string) {
			if name == last {
				r.fault = func(q mad.Message, serve server) mad.Message {
					return dead(q, func(q mad.Message) mad.Message {
						return on(mad.Delete, mad.AttrService, answer(mad.OK))(q, func(q mad.Message) mad.Message { return neverUnsubscribes(q, serve) })
					})
				}
			}
		}
		if report := r.run(t); !report.LeftBehind || len(r.sa.Groups()) < 5 {
			t.Fatalf("nothing was left:\n%s", text(report))
		}
		r.Flow, r.Begin, r.fault = Clean, nil, nil
		assertOutcomes(t, r.run(t))
		r.assertClean(t)
	}
}

func TestOnlyIdempotentRequestsAreRepeated(t *testing.T) {
	r := newRig(Multicast, small(true))
	sent := map[string]int{}
	r.Begin = func(_, name string) {
		clear(sent)
		r.fault = func(q mad.Message, serve server) mad.Message {
			id := string(q[3:4]) + string(q[16:])
			reply := serve(q)
			if sent[id]++; name == "clean-up" || q.Attribute() != mad.AttrMCMember || *mad.MemberMGIDOf(q.Data()) == (mad.GID{}) && q.Method() == mad.Delete {
				return reply // the engine's probes among them
			}
			if once := q.Method() == mad.Delete || q.Method() == mad.Set && *mad.MemberMGIDOf(q.Data()) == (mad.GID{}); once && sent[id] > 1 {
				t.Errorf("%s: method %#x was repeated", name, q.Method())
			}
			if sent[id] == 1 {
				return nil
			}
			return reply
		}
	}
	report := r.run(t)
	assertProblem(t, report, "multicast/MGIDs that the SA chooses", "no answer")
	if c := find(t, report, "multicast/named groups"); c.Outcome != Pass {
		t.Error(c.Text(false))
	}
	r.fault = nil
	r.assertClean(t)
}

func TestASilentSAEndsTheRun(t *testing.T) {
	r := newRig(Create, small(true))
	r.Begin = func(_, name string) {
		if name == "links" {
			r.fault = silence
		}
	}
	if report, err := Run(t.Context(), r.subnet, r.Config); !errors.Is(err, engine.ErrSilent) || report.Inventory != nil {
		t.Errorf("%v\n%s", err, text(report))
	}
}

func TestALeaseThatEndsTooSoonFails(t *testing.T) {
	r := newRig(Services, small(true))
	r.Lease = 3600
	r.fault = on(mad.Set, mad.AttrService, patched(func(q mad.Message) {
		if s := mad.ParseService(q.Data()); s.Lease == r.Lease {
			s.Lease = 0
			s.Put(q.Data())
		}
	}))
	assertProblem(t, r.run(t), "services/lease", "of its lease of 1h0m0s")
}

func TestWhatCannotBeCheckedIsSkipped(t *testing.T) {
	r := newRig(Events, small(true))
	r.subnet.Listen = func() (target.Conn, error) { return nil, errors.New("the kernel has them") }
	if c := r.run(t).Checks[1]; c.Outcome != Skip || !strings.Contains(c.Detail, "the kernel has them") {
		t.Error(c.Text(false))
	}
	r = newRig(QoS, small(true))
	r.fault = on(mad.Get, mad.AttrSLToVL, answer(mad.Unsupported))
	assertOutcomes(t, r.run(t), "qos/SL-to-VL")
	r = newRig(All, model.Config{Ports: 1, RMPP: true})
	r.Lease = 0
	assertOutcomes(t, r.run(t), "multicast/repeated joins of a second member", "multicast/proxy", "traps/traps 65 and 64")
}

type noCables struct{ target.Fabric }

func (noCables) NodeOf(uint64) (string, bool) { return "", false }

func TestTrapsWaitForSomeoneToPullACable(t *testing.T) {
	r := newRig(Traps, small(true))
	r.subnet.Fabric = noCables{}
	assertProblem(t, r.run(t), "traps/traps 65 and 64", "no Report came within 20ms")

	r.Config.Wait = time.Minute
	r.fault = func(q mad.Message, serve server) mad.Message {
		reply := serve(q)
		if q.Attribute() == mad.AttrInformInfo && mad.ParseInform(q.Data()).Trap == mad.TrapPortDown {
			if guid := r.sa.GUIDs()[3]; errors.Join(r.sa.Unlink(guid), r.sa.Relink(guid)) != nil {
				t.Error("cannot pull the cable")
			}
		}
		return reply
	}
	if c := find(t, r.run(t), "traps/traps 65 and 64"); c.Outcome != Pass || !strings.Contains(c.Detail, "trap 65 about fe80::2:c903:0:31") {
		t.Error(c.Text(false))
	}
}

func TestQoSTablesAreWritten(t *testing.T) {
	r := newRig(QoS, small(false))
	var b bytes.Buffer
	r.QoSTables = &b
	assertOutcomes(t, r.run(t))
	for _, want := range []string{
		"VLArb of LID 0x1, port 1, block 1: 0:4 1:4 2:4 3:4 4:4 5:4 6:4 7:4 0:0",
		"SL-to-VL of LID 0x7, port 2 to port 3: 0 1 2 3 4 5 6 7 0 1 2 3 4 5 6 7\n",
	} {
		if !strings.Contains(b.String(), want) {
			t.Errorf("no %q in\n%s", want, &b)
		}
	}
}

func TestStressModes(t *testing.T) {
	cas := []mad.GID{mad.MakeGID(mad.DefaultPrefix, 0x0002c90300000001), mad.MakeGID(mad.DefaultPrefix, 0x0002c90300000011), mad.MakeGID(mad.DefaultPrefix, 0x0002c90300000021)}
	for mode, want := range map[int]struct{ queries, records int64 }{1: {100_000, 1}, 2: {4000, 7}, 3: {20_007, 1}, 4: {100_000, 1}} {
		r := newRig(Stress, small(true))
		load := StressConfig{Mode: mode, LID: r.subnet.LID, SMLID: r.subnet.SMLID, RMPP: true, CAs: cas}.Load()
		task, w := &engine.Task{ID: 3}, load.Workload
		request := new(ring.MAD)
		w.Start(task)
		w.Fill(task, request)
		reply := r.serve(request[:])
		if verdict := w.Judge(task, reply); verdict != engine.VerdictSucceeded || load.Tasks != want.queries || int64(task.Records) != want.records {
			t.Errorf("-s%d: verdict %d, %d queries, %d records", mode, verdict, load.Tasks, task.Records)
		}
		if n := testing.AllocsPerRun(100, func() { w.Start(task); w.Fill(task, request); w.Judge(task, reply) }); n > 0 {
			t.Errorf("-s%d: %v allocations", mode, n)
		}
		if mode == StressWholeTables {
			reply = reply[:len(reply)-1]
		} else {
			clear(reply.Data())
		}
		if verdict := w.Judge(task, reply); verdict != engine.VerdictWrong {
			t.Errorf("-s%d: verdict %d on a wrong reply", mode, verdict)
		}
	}
}

func TestTheVerdictDoesNotDependOnIbsimsFault(t *testing.T) {
	unknownSubscriber := on(mad.Set, mad.AttrInformInfo, func(q mad.Message, serve server) mad.Message {
		if mad.ParseInform(q.Data()).Subscribe {
			return serve(q)
		}
		return answer(mad.Invalid)(q, serve)
	})
	for _, f := range []fault{nil, unknownSubscriber, on(mad.Set, mad.AttrInformInfo, neverUnsubscribes)} {
		r := newRig(All, small(true))
		r.Lease, r.subnet.ViaIbsim, r.fault = 0, true, f
		report := r.run(t)
		assertOutcomes(t, report, "validate/subscribe and unsubscribe", "events/none after unsubscribing")
		if got := find(t, report, "events/none after unsubscribing").Detail; got != IbsimFault {
			t.Error(got)
		}
	}
	r := newRig(Events, small(true))
	r.fault = unknownSubscriber
	assertProblem(t, r.run(t), "events/traps 66 and 67", "unsubscribing from trap 66: status 0x0200")
}

func TestAnSAThatDropsNodeRecordsIsExplained(t *testing.T) {
	for _, rmpp := range []bool{true, false} {
		t.Run(fmt.Sprint("RMPP ", rmpp), func(t *testing.T) {
			t.Parallel()
			r := newRig(Create, small(rmpp))
			r.fault = on(mad.Get, mad.AttrNode, silence)
			_, err := r.subnet.Discover(t.Context(), rmpp, r.subnet.LID)
			for _, want := range []string{"trust model", "--sm-key", "-F"} {
				if !strings.Contains(fmt.Sprint(err), want) {
					t.Errorf("no %q in %v", want, err)
				}
			}
			r.fault = silence
			if _, err := r.subnet.Discover(t.Context(), rmpp, r.subnet.LID); err == nil || strings.Contains(err.Error(), "trust") {
				t.Errorf("an SA that is all silent: %v", err)
			}
		})
	}
}
