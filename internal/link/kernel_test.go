package link

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/internal/fabric"
	"ibstress/internal/topology"
	"ibstress/mad"
	"ibstress/ring"
)

// bench is a kernel on a clock of the test's, with a switch and the hosts H0 and H1.
type bench struct {
	kernel
	t testing.TB
}

func newBench(t testing.TB, latency time.Duration) *bench {
	b := &bench{t: t}
	nodes := topology.NewPattern(8, 1).Tree(2).Nodes(topology.Link{Width: 4, Speed: topology.HDR})
	b.init(fabric.New(nodes, fabric.Config{}), latency)
	b.board = make([]inbox, b.fabric.Ports())
	return b
}

// user is a program's own end of its session.
type user struct {
	*session
	*bench
	kept *program
}

// open opens a host's port, with an agent for each class that takes Gets if answers is set.
func (b *bench) open(host string, answers bool, classes ...uint8) *user {
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		b.t.Fatal(err)
	}
	memory, fd, err := newMemory(sessionSize)
	if err != nil {
		b.t.Fatal(err)
	}
	defer unix.Close(fd)
	accepted, err := acceptSession(fd, sockets[1])
	if err != nil {
		b.t.Fatal(err)
	}
	u := &user{session: sessionIn(memory, sockets[0]), bench: b, kept: b.attach(accepted, b.fabric.Port(host, 1))}
	b.t.Cleanup(func() {
		u.close()
		if b.program(u.kept.id) != nil {
			b.detach(u.kept)
		}
	})
	for _, class := range classes {
		a := agent{class: class, classVersion: 1}
		if answers {
			a.methods[0] = 1 << mad.Get
		}
		if _, err := b.register(u.kept, a); err != nil {
			b.t.Fatal(err)
		}
	}
	return u
}

const attrNodeInfo, attrSMInfo = 0x11, 0x20

// get returns a directed Get that is sent again twice, each time after 100 ms.
func get(attribute uint8, path ...uint8) *record {
	r := &record{head: head{timeoutMS: 100, retries: 2, length: ring.FrameSize, lid: [2]byte{0xff, 0xff}}}
	r.mad = ring.MAD{1, fabric.ClassDirectedSMP, 1, uint8(mad.Get), 7: uint8(len(path)), 15: 42, 17: attribute}
	copy(r.mad[129:], path)
	return r
}

func (u *user) put(r *record) {
	u.out.write(bytesOf(r))
	u.out.written.Store(u.out.at)
}

// arrivals returns what has arrived by a time.
func (u *user) arrivals(by time.Duration) (records []record) {
	u.turn(by)
	for u.in.unread() > 0 {
		var r record
		if err := u.in.peekRecord(&r, u.in.unread()); err != nil {
			u.t.Fatal(err)
		}
		u.in.at += uint64(r.length)
		records = append(records, r)
	}
	return records
}

func TestANodeTakesItsLatency(t *testing.T) {
	u := newBench(t, time.Millisecond).open("H0", false, fabric.ClassDirectedSMP)
	u.put(get(attrNodeInfo, 1))
	if due := u.turn(0); due != time.Millisecond || u.arrivals(due-1) != nil || len(u.arrivals(due)) != 1 {
		t.Errorf("the answer is due at %v, or does not come then", due)
	}
}

func TestALostRequestIsSentAgainAndThenHandedBack(t *testing.T) {
	b := newBench(t, 0)
	u, cable := b.open("H0", false, fabric.ClassDirectedSMP), b.fabric.Port("H1", 1)
	b.fabric.SetCable(cable, false)
	u.put(get(attrNodeInfo, 1, 2))
	for _, at := range []time.Duration{0, 100 * time.Millisecond, 200 * time.Millisecond, 299 * time.Millisecond} {
		if got := u.arrivals(at); got != nil {
			t.Fatalf("at %v: %+v", at, got)
		}
	}
	if got := u.arrivals(300 * time.Millisecond); len(got) != 1 || got[0].status != uint32(unix.ETIMEDOUT) || got[0].mad[15] != 42 {
		t.Errorf("after the last timeout: %+v", got)
	}

	u.put(get(attrNodeInfo, 1, 2))
	u.turn(time.Second)
	b.fabric.SetCable(cable, true)
	if got := u.arrivals(1100 * time.Millisecond); len(got) != 1 || got[0].status != 0 || u.turn(2*time.Second) != fabric.Never {
		t.Errorf("once the cable is back: %+v", got)
	}
}

func TestAReplyReachesOnlyTheProgramThatAsked(t *testing.T) {
	b := newBench(t, 0)
	sm := b.open("H1", true, fabric.ClassDirectedSMP)
	askers := []*user{b.open("H0", false, fabric.ClassDirectedSMP), b.open("H0", false, fabric.ClassDirectedSMP)}
	askers[0].put(get(attrSMInfo, 1, 2))
	b.turn(0)
	askers[1].put(get(attrSMInfo, 1, 2)) // with the same transaction id
	asked := sm.arrivals(0)
	if len(asked) != 2 {
		t.Fatalf("the SM got %+v", asked)
	}
	asked[1].mad[madMethod] = uint8(mad.Get.Reply())
	sm.put(&asked[1])
	sm.put(&asked[1]) // nobody awaits a second
	if first, second := askers[0].arrivals(0), askers[1].arrivals(0); len(first) != 0 || len(second) != 1 {
		t.Errorf("they got %d and %d replies", len(first), len(second))
	}
	if _, err := b.register(b.open("H1", false).kept, sm.kept.agents[0]); err == nil {
		t.Error("a port took a second SM")
	}
}

func TestAnSMPsAnswerIsUnderTheCapOfTheSAsQueue(t *testing.T) {
	b := newBench(t, 0)
	sm := b.open("H0", true, fabric.ClassDirectedSMP, fabric.ClassSMP, mad.ClassSA)
	sm.kept.inbox.admit(MaxUnread - 1)
	sm.put(get(attrNodeInfo))
	sm.put(get(attrNodeInfo))
	if got := sm.arrivals(time.Hour); len(got) != 1 || got[0].ticket != MaxUnread-1 || b.droppedSMPs != 1 || b.turn(2*time.Hour) != fabric.Never {
		t.Errorf("%d dropped, and got %+v", b.droppedSMPs, got)
	}
}

func TestAnSMPAllocatesNothing(t *testing.T) {
	for _, latency := range []time.Duration{0, time.Microsecond} {
		sm := newBench(t, latency).open("H0", true, fabric.ClassDirectedSMP, fabric.ClassSMP, mad.ClassSA)
		request, now := get(attrNodeInfo, 1, 2), time.Duration(0)
		allocations := testing.AllocsPerRun(1000, func() {
			sm.put(request)
			now += time.Second
			sm.turn(now)
		})
		if allocations != 0 || sm.smps != 1001 {
			t.Errorf("%v allocations for each of %d", allocations, sm.smps)
		}
	}
}

// FuzzProgram has a program write anything at all. It may lose its session, and nothing else may happen.
func FuzzProgram(f *testing.F) {
	f.Add(bytesOf(get(attrNodeInfo, 1, 2)))
	f.Add(bytesOf(get(attrSMInfo, 1, 2))[:100])
	long := get(attrSMInfo)
	long.length, long.mad[rmppFlags] = 2*ring.FrameSize, rmppActive
	f.Add(append(bytesOf(long), bytesOf(long)...))
	f.Fuzz(func(t *testing.T, written []byte) {
		b := newBench(t, 0)
		bad, good := b.open("H0", true, fabric.ClassDirectedSMP, mad.ClassSA), b.open("H1", false, fabric.ClassDirectedSMP)
		bad.kept.agents[0].rmpp = true
		bad.out.write(written)
		bad.out.written.Store(bad.out.at)
		b.turn(0)
		good.put(get(attrNodeInfo))
		if got := good.arrivals(time.Second); len(got) != 1 {
			t.Errorf("another program got %d records", len(got))
		}
	})
}
