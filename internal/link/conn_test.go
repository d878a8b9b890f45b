package link_test

import (
	"encoding/binary"
	"os"
	"slices"
	"testing"

	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/mad"
	"ibstress/ring"
)

// One thread for the SA keeps its replies in order, so a later reply proves that an earlier request got none.
var inOrder = []lab.SMOption{"single_thread=TRUE", "max_msg_fifo_timeout=0"}

const (
	hosts = 64
	nodes = hosts + 1
)

var allNodes, allPaths = request(mad.GetTable, mad.AttrNode, 0, nil), request(mad.GetTable, mad.AttrPath, 0, nil)

func membership(method mad.Method, port mad.GID) *ring.MAD {
	member := mad.Member{MGID: mad.Broadcast, PortGID: port, JoinState: mad.FullMember}
	return request(method, mad.AttrMCMember, mad.JoinMask, member.Put)
}

// behavesAsTheKernel runs on a lab of so many hosts, with the options inOrder.
func behavesAsTheKernel(t *testing.T, l *lab.Lab) {
	sm, local, other := portOf(t, l, "H0"), portOf(t, l, "H1"), portOf(t, l, "H2")

	t.Run("tables arrive whole", func(t *testing.T) {
		c := dial(t, local)
		var guids []uint64
		for table, i := c.ask(allNodes, 0), 0; i < table.Records(); i++ {
			if node := mad.ParseNode(table.Record(i)); node.Type == mad.NodeCA {
				guids = append(guids, node.PortGUID)
			}
		}
		if slices.Sort(guids); !slices.Equal(guids, l.GUIDs()) {
			t.Errorf("the table has the ports %x", guids)
		}
		c.send(allPaths, 0, 5) // each is several chunks long
		c.receive(5, func(table mad.Message) {
			pairs := map[[2]uint16]bool{}
			for i := range table.Records() {
				from, to := mad.PathLIDsOf(table.Record(i))
				pairs[[2]uint16{from, to}] = true
			}
			if len(pairs) != nodes*nodes || table.Records() != len(pairs) {
				t.Errorf("%d records, of %d pairs", table.Records(), len(pairs))
			}
		})
		none := c.ask(request(mad.GetTable, mad.AttrService, 0, nil), 0)
		if len(none) != mad.HeaderSize || [3]byte(none[24:]) != [3]byte{1, 1, 7} {
			t.Errorf("an empty table is % x", none)
		}
	})

	t.Run("a GRH travels", func(t *testing.T) {
		for gid, arrives := range map[mad.GID]bool{sm.GID: true, mad.MakeGID(mad.DefaultPrefix, mad.WellKnownSAGUID): true, other.GID: false} {
			routed := local
			routed.GRH = gid
			c := dial(t, routed)
			if !arrives {
				c.unanswered(dial(t, local), "to another port's GID")
			} else if c.served(); c.in.Frames[0].Head[32] != 1 {
				t.Errorf("the reply from %v has no GRH", gid)
			}
		}
	})

	t.Run("a port asks as itself", func(t *testing.T) {
		c := dial(t, local)
		for _, step := range []struct {
			method mad.Method
			from   uint16
			want   mad.Status
		}{{mad.Set, other.LID, mad.OK}, {mad.Delete, 0, mad.Invalid}, {mad.Delete, other.LID, mad.OK}} {
			if got := c.ask(membership(step.method, other.GID), step.from).Status(); got != step.want {
				t.Errorf("%v from LID %d: %v, want %v", step.method, step.from, got, step.want)
			}
		}
	})

	t.Run("what the SA has not registered for", func(t *testing.T) {
		c := dial(t, local)
		old, unknown := *classPortInfo, *classPortInfo
		old[2], unknown[3] = 1, 0x33
		c.send(&unknown, 0, 1)
		if got := c.ask(&old, 0).Status(); got != mad.Unsupported {
			t.Errorf("class version 1 gets %v", got)
		}
	})

	t.Run("Reports reach their subscriber, until answered", func(t *testing.T) {
		const portGone = 65
		c, listener, bystander := dial(t, local), listen(t, local), listen(t, other)
		listener.served()
		bystander.served()
		subscribe := func(on bool) {
			if got := c.ask(request(mad.Set, mad.AttrInformInfo, 0, (&mad.Inform{Trap: portGone, Subscribe: on}).Put), 0).Status(); got != mad.OK {
				t.Fatalf("subscribing %v: %v", on, got)
			}
		}
		subscribe(true)
		check(t, l.Unlink("H9"))
		var reports []mad.Message
		listener.receive(2, func(m mad.Message) { reports = append(reports, slices.Clone(m)) })
		if reports[0].Method() != mad.Report || mad.ParseNotice(reports[0].Data()).Trap != portGone || !slices.Equal(reports[0], reports[1]) {
			t.Errorf("the listener got % x and % x", reports[0][:72], reports[1][:72])
		}
		subscribe(false)
		bystander.served()
		check(t, l.Relink("H9"))
		eventually(t, "H9 is back", func() bool { return c.ask(allNodes, 0).Records() == nodes })
	})
}

func TestDirectLink(t *testing.T) {
	l := labtest.StartConfig(t, lab.Config{Ports: hosts, Link: link.Direct, SMOptions: inOrder})
	local := portOf(t, l, "H1")

	t.Run("only the lab's user can connect", func(t *testing.T) {
		for _, path := range []string{local.Dir, dial(t, local).Socket()} {
			if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s: %v, %v", path, info, err)
			}
		}
	})

	t.Run("a MAD allocates nothing, and memory follows the backlog", func(t *testing.T) {
		c := dial(t, local)
		ignore := func(mad.Message) {}
		// The mean is rounded down, which forgives what the lab allocates meanwhile, but not one for each batch.
		allocs := testing.AllocsPerRun(2000, func() {
			c.send(classPortInfo, 0, 4)
			c.receive(4, ignore)
		})
		if allocs != 0 || c.ChunksTouched() > 2 {
			t.Errorf("%v allocations for a batch, and %d chunks of memory", allocs, c.ChunksTouched())
		}
	})

	t.Run("200,000 unread requests are kept, of all clients together", func(t *testing.T) {
		const early, late = 150_000, 112_144
		first := dial(t, local)
		first.served()
		check(t, l.FreezeSM())
		second := dial(t, local) // the stopped SM has not admitted it
		first.send(classPortInfo, 0, early)
		second.send(classPortInfo, 0, late)
		check(t, l.ThawSM())
		if dropped := local.Drops.Requests.Load(); dropped != early+late-link.MaxUnread {
			t.Errorf("%d were dropped", dropped)
		}
		for c, kept := range map[*client][2]uint64{first: {early, early}, second: {link.MaxUnread - early, late}} {
			next := c.tid - kept[1]
			c.receive(int(kept[0]), func(m mad.Message) {
				if next++; binary.BigEndian.Uint64(m[8:]) != next {
					t.Fatalf("the TID %x came in place of %x", m[8:16], next)
				}
			})
			c.served()
		}
	})

	t.Run("the requests of all clients are read in the order of their sending", func(t *testing.T) {
		first, second := dial(t, local), dial(t, local)
		first.served()
		second.served()
		check(t, l.FreezeSM())
		for range 100 { // a leave is refused unless it follows a join
			first.send(membership(mad.Set, local.GID), 0, 1)
			second.send(membership(mad.Delete, local.GID), 0, 1)
		}
		check(t, l.ThawSM())
		second.receive(100, func(m mad.Message) {
			if m.Status() != mad.OK {
				t.Fatalf("a leave overtook its join: %v", m.Status())
			}
		})
	})

	t.Run("a pulled cable loses requests at once, and the replies to earlier ones", func(t *testing.T) {
		c, witness := dial(t, portOf(t, l, "H5")), dial(t, local)
		c.served()
		check(t, l.FreezeSM()) // so it cannot be OpenSM that takes the port away
		c.send(classPortInfo, 0, 1)
		check(t, l.Unlink("H5"))
		c.send(classPortInfo, 0, 100)
		if unread := c.Unread(); unread > 10 { // beside the first request there are traps
			t.Errorf("%d MADs wait for OpenSM", unread)
		}
		check(t, l.ThawSM())
		c.unanswered(witness, "from a host without a cable")
		check(t, l.Relink("H5"))
		eventually(t, "H5 is back", func() bool { return c.Address().Active })
		l.Settle(t.Context(), patience)
		c.served()
	})

	t.Run("a client follows the master, and meanwhile loses its requests", func(t *testing.T) {
		local.Drops = new(link.Drops)
		pinned := local
		pinned.SMLID = portOf(t, l, "H0").LID
		c, fixed := dial(t, local), dial(t, pinned)
		c.CountDroppedReplies(3)
		c.served()
		fixed.served()
		check(t, l.KillSM())
		c.send(classPortInfo, 0, link.MaxUnread+1000)
		dial(t, local).send(classPortInfo, 0, 1)
		check(t, l.StartSM(t.Context(), "H7"))
		c.served()
		c.CountDroppedReplies(1)
		c.served()
		fixed.unanswered(c, "to the old SM's LID")
		if requests, replies := local.Drops.Requests.Load(), local.Drops.Replies.Load(); requests != 0 || replies != 3+1 {
			t.Errorf("%d requests and %d replies count as dropped", requests, replies)
		}
	})
}
