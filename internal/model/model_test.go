package model_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"ibstress/internal/model"
	"ibstress/mad"
	"ibstress/ring"
)

func handle(sa *model.SA, request ring.MAD, from uint16) mad.Message {
	return sa.Handle(request[:], from, nil)
}

func TestOwnership(t *testing.T) {
	sa := model.New(model.Config{Ports: 8})
	if err := sa.HostJoin(guid(3), mad.Broadcast); err != nil {
		t.Fatal(err)
	}
	const host3, host4 = 4, 5 // LIDs
	for _, step := range []struct {
		what    string
		request ring.MAD
		from    uint16
		want    mad.Status
	}{
		{"a proxy leaves a live host", leave(mad.Broadcast, 3, 1), 0, mad.Invalid},
		{"a proxy with the key joins it", keyed(join(mad.Broadcast, 3, 1), model.Key), 0, mad.Invalid},
		{"the host joins again", join(mad.Broadcast, 3, 1), host3, mad.OK},
		{"a proxy joins another first", join(mad.Broadcast, 4, 1), 0, mad.OK},
		{"that host joins later", join(mad.Broadcast, 4, 1), host4, mad.OK},
		{"the proxy cuts it off", leave(mad.Broadcast, 4, 1), 0, mad.OK},
	} {
		if got := handle(sa, step.request, step.from).Status(); got != step.want {
			t.Errorf("%s: %v, want %v", step.what, got, step.want)
		}
	}
	if got := sa.Members(mad.Broadcast); !maps.Equal(got, map[uint64]uint8{guid(3): 1}) {
		t.Errorf("members: %x", got)
	}
	if reply := handle(sa, join(mad.Broadcast, 5, 1), 99); len(reply) > 0 {
		t.Error("an unknown LID was answered")
	}
	sa.RefuseProxies(true)
	if other, own := handle(sa, join(mad.Broadcast, 5, 1), 0), handle(sa, join(mad.Broadcast, 1, 1), 0); other.Status() != mad.Invalid || own.Status() != mad.OK {
		t.Errorf("without proxies: %v for another port, %v for the client's", other.Status(), own.Status())
	}
}

func TestTablesAreWholeWithRMPP(t *testing.T) {
	const hosts, switches, cables = 450, 15 + 8, 450 + 15*32
	sa := model.New(model.Config{Ports: hosts, RMPP: true})
	for attribute, want := range map[mad.Attribute]int{
		mad.AttrNode: hosts + switches, mad.AttrSwitchInfo: switches, mad.AttrLink: 2 * cables,
		mad.AttrPortInfo: hosts + 65*switches, mad.AttrPath: (hosts + switches) * (hosts + switches),
	} {
		if got := handle(sa, request(mad.GetTable, attribute, 0, nil), 0).Records(); got != want {
			t.Errorf("attribute %#x: %d records, want %d", attribute, got, want)
		}
	}
}

func TestPortsPastTheLIDSpaceJoinAndResolve(t *testing.T) {
	sa, last := model.New(model.Config{Ports: model.MaxPorts}), model.MaxPorts-1
	path := handle(sa, request(mad.Get, mad.AttrPath, mad.PathSGID|mad.PathDGID, (&mad.Path{SGID: gid(1), DGID: gid(last)}).Put), 0)
	if p := mad.ParsePath(path.Data()); path.Status() != mad.OK || p.DGID != gid(last) || p.DLID == 0 {
		t.Errorf("path: %v, %+v", path.Status(), p)
	}
	if got := handle(sa, join(mad.Broadcast, last, 1), 0).Status(); got != mad.OK || sa.Members(mad.Broadcast)[guid(last)] != 1 {
		t.Errorf("join: %v", got)
	}
	if got := handle(sa, join(mad.Broadcast, last+1, 1), 0).Status(); got != mad.Invalid {
		t.Errorf("join of one port too far: %v", got)
	}
}

func TestAdoptsGUIDs(t *testing.T) {
	sa := model.New(model.Config{Ports: 9, GUIDs: []uint64{guid(70), guid(5), guid(70)}})
	if local, _, _ := sa.Local(); local != guid(5) || len(sa.GUIDs()) != 2 {
		t.Errorf("the client is %#x of %#x", local, sa.GUIDs())
	}
	if known, unknown := handle(sa, join(mad.Broadcast, 70, 1), 0), handle(sa, join(mad.Broadcast, 1, 1), 0); known.Status() != mad.OK || unknown.Status() != mad.Invalid {
		t.Errorf("joins: %v and %v", known.Status(), unknown.Status())
	}
}

func TestAFrozenSAAnswersAfterThaw(t *testing.T) {
	sa := model.New(model.Config{Ports: 8})
	c := newClient(t, sa.Connect())
	sa.Freeze()
	if reply := c.await(join(mad.Broadcast, 2, 1), 5*time.Millisecond); reply != nil || len(sa.Members(mad.Broadcast)) > 0 {
		t.Fatal("a frozen SA worked")
	}
	sa.Thaw()
	if _, err := c.transport.Receive(c.in); err != nil || len(c.in.Arrivals) != 1 || len(sa.Members(mad.Broadcast)) != 1 {
		t.Errorf("after the thaw: %d replies, %v", len(c.in.Arrivals), err)
	}
}

// cycle returns a function that sends a batch and receives its replies, all of which must be good.
func cycle(tb testing.TB, sa *model.SA, fill func(n int) ring.MAD) func() {
	conn, out, in, n := sa.Connect(), ring.NewOutbox(128), ring.NewInbox(128), 0
	return func() {
		for out.Len = 0; !out.Full(); n++ {
			*out.Add(ring.Envelope{}) = fill(n)
		}
		sent, _ := conn.Send(out)
		if _, _ = conn.Receive(in); sent != out.Len || len(in.Arrivals) != sent {
			tb.Fatalf("%d sent, %d received", sent, len(in.Arrivals))
		}
		for _, a := range in.Arrivals {
			if status := mad.Message(a.MAD).Status(); status != mad.OK {
				tb.Fatalf("status %v", status)
			}
		}
	}
}

// loads patch templates, so that they allocate nothing themselves.
func loads(ports int) map[string]func(n int) ring.MAD {
	pair := [2]ring.MAD{create(mad.Broadcast, 0, 1), leave(mad.Broadcast, 0, 1)}
	path := request(mad.Get, mad.AttrPath, mad.PathSGID|mad.PathDGID, nil)
	node := request(mad.Get, mad.AttrNode, mad.NodeByPortGUID, nil)
	return map[string]func(int) ring.MAD{
		"rereg": func(n int) ring.MAD {
			m := pair[n/ports%2]
			*mad.MemberPortOf(m[mad.HeaderSize:]) = gid(n % ports)
			return m
		},
		"churn": func(n int) ring.MAD {
			m, group := pair[n/500%2], n/1000*500+n%500
			*mad.MemberMGIDOf(m[mad.HeaderSize:]), *mad.MemberPortOf(m[mad.HeaderSize:]) = mgid(group), gid(group%ports)
			return m
		},
		"path": func(n int) ring.MAD {
			(&mad.Path{SGID: gid(n % ports), DGID: gid(n * 7 % ports)}).Put(path[mad.HeaderSize:])
			return path
		},
		"node": func(n int) ring.MAD {
			(&mad.Node{PortGUID: guid(n % ports)}).Put(node[mad.HeaderSize:])
			return node
		},
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	for name, fill := range loads(4096) {
		batch := cycle(t, model.New(model.Config{Ports: 4096}), fill)
		if n := testing.AllocsPerRun(1, func() { // it runs once more beforehand, to warm up
			for range 1000 {
				batch()
			}
		}); n != 0 {
			t.Errorf("%s: %v allocations in 128,000 requests", name, n)
		}
	}
}

func BenchmarkModel(b *testing.B) {
	for _, ports := range []int{4096, model.MaxPorts} {
		for _, name := range []string{"rereg", "churn", "path"} {
			b.Run(fmt.Sprintf("load=%s/ports=%d", name, ports), func(b *testing.B) {
				batch := cycle(b, model.New(model.Config{Ports: ports}), loads(ports)[name])
				for b.Loop() {
					batch()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/128, "ns/MAD")
			})
		}
	}
}

// FuzzHandle sends a row of requests to one SA.
func FuzzHandle(f *testing.F) {
	first, second := create(mgid(1), 2, 9), leave(mgid(1), 2, 1)
	f.Add(append(first[:], second[:]...), uint16(0), false)
	for attribute := range mad.Attribute(0x100) {
		for _, method := range []mad.Method{mad.Get, mad.Set, mad.GetTable, mad.GetMulti, mad.Delete} {
			if m := request(method, attribute, 0, nil); len(handle(model.New(model.Config{MLIDs: 1}), m, 0)) > 0 {
				f.Add(m[:], uint16(1), true)
			}
		}
	}
	f.Fuzz(func(t *testing.T, row []byte, from uint16, rmpp bool) {
		sa := model.New(model.Config{Ports: 4, MLIDs: 3, RMPP: rmpp})
		for ; len(row) > 0; row = row[min(len(row), ring.MADSize):] {
			request := mad.Message(row[:min(len(row), ring.MADSize)])
			reply := mad.Message(sa.Handle(request, from, nil))
			if len(reply) > 0 && (!mad.Holds(reply, 0) || reply.TID() != request.TID() || reply.Method() != request.Method().Reply() ||
				reply.Key() != 0 || !rmpp && len(reply) > ring.MADSize) {
				t.Fatalf("request %x\nreply %x", []byte(request), []byte(reply))
			}
		}
		if groups := sa.Groups(); len(groups) == 0 || groups[0].MGID != mad.Broadcast {
			t.Errorf("groups: %v", groups)
		}
	})
}
