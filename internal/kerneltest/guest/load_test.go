package guest

import (
	"fmt"
	"os"
	"regexp"
	"syscall"
	"testing"
	"time"

	"ibstress/mad"
	"ibstress/ring"
)

func TestRereg4096(t *testing.T) {
	sa := serve(t, 4096, habits{})
	r := load(t, "mcm-rereg", "-F", guidFile(t, sa), "--force").wantExit(t, 0).result(t)
	if members := len(sa.Members(mad.Broadcast)); members != 4096 || r.Ports.Total != 4096 || len(r.Ports.Failed) > 0 {
		t.Errorf("the SA has %d members, and the result %+v", members, r.Ports)
	}
	// Each port joins, leaves, joins and is looked up.
	if seen := sa.requests.Load(); r.Requests.Sent != seen || r.Requests.Answered != seen || seen < 4*4096 {
		t.Errorf("the SA saw %d requests, and the result has %+v", seen, r.Requests)
	}
}

func TestGUIDsThroughRMPP(t *testing.T) {
	sa := serve(t, 4096, habits{})
	got := toSA(t, "guids").wantExit(t, 0).stdout.String()
	if sa.stop(); got != guidList(sa) || sa.tables != 1 || sa.requests.Load() > 10 {
		t.Errorf("%d requests and %d long tables gave\n%.500s", sa.requests.Load(), sa.tables, got)
	}
}

func TestQueryTableThroughRMPP(t *testing.T) {
	sa := serve(t, 200, habits{})
	r := load(t, "query", "--table", "--duration", "300ms").wantExit(t, 0).result(t)
	request := mad.Request(new(ring.MAD), mad.GetTable, mad.AttrNode, 0, 0)
	perTable := int64(mad.Message(sa.Handle(request, 0, nil)).Records())
	totals, err := r.Totals()
	check(t, err)
	if sa.stop(); sa.tables < 4 || totals.Records != int64(sa.tables)*perTable {
		t.Errorf("%d long tables gave %d records", sa.tables, totals.Records)
	}
}

func TestTimeoutsAmongReplies(t *testing.T) {
	var ignored int64
	sa := serve(t, 1024, habits{ignore: func(n int64, _ mad.Message) bool {
		if n%29 != 0 {
			return false
		}
		ignored++
		return true
	}})
	began := time.Now()
	r := load(t, "mcm-rereg", "-F", guidFile(t, sa), "--force", "-t", "300", "--retries", "10", "--window", "64").wantExit(t, 0).result(t)
	sa.stop()
	t.Logf("%d ignored in %v: %+v", ignored, time.Since(began), r.Requests)
	// A stalled emulator can add timeouts, but none may be missing.
	if r.Requests.TimedOut < ignored || r.Requests.Sent != sa.requests.Load() || len(sa.Members(mad.Broadcast)) != 1024 {
		t.Errorf("the SA saw %d requests and has %d members", sa.requests.Load(), len(sa.Members(mad.Broadcast)))
	}
}

func TestSixteenInFlightOnAnAgent(t *testing.T) {
	for _, window := range []int{17, 300, 65536} {
		t.Run(fmt.Sprint("window ", window), func(t *testing.T) {
			const ports = 450 // more would overflow the port's receive queue
			sa := serve(t, min(2*window, ports), habits{hold: 150 * time.Millisecond})
			load(t, "mcm-rereg", "-j", "--force", "-F", guidFile(t, sa), "--window", fmt.Sprint(window)).wantExit(t, 0)
			sa.stop()
			t.Logf("at most %d in flight, and %d on one agent", sa.mostHeld, sa.mostOfAgent)
			if sa.mostOfAgent != 16 || sa.mostHeld <= 16 || sa.mostHeld > window {
				t.Fail()
			}
		})
	}
}

func TestGuardsSpareIPoIB(t *testing.T) {
	touched := false
	sa := serve(t, 32, habits{ignore: func(_ int64, m mad.Message) bool {
		writes := m.Method() == mad.Set || m.Method() == mad.Delete
		touched = touched || writes && mad.MemberMGIDOf(m.Data()).IsIPoIB()
		return false
	}})
	guids := guidFile(t, sa)
	for _, action := range []string{"-j", "-l"} {
		load(t, "mcm-rereg", "-F", guids, action).wantExit(t, 2).wantSaid(t, "IPoIB", "--force")
	}
	if n := sa.requests.Load(); n != 0 {
		t.Errorf("refused runs sent %d requests", n)
	}
	toSA(t, "mcm-rereg", "-F", guids, "-t", "20000").wantExit(t, 0).wantSaid(t, "--private", "plan: temporary groups", "ibstress mcm-remove -g ff12:1b57:")
	if sa.stop(); touched || len(sa.Groups()) != 1 || sa.requests.Load() < 3*32 {
		t.Errorf("IPoIB touched: %v; %d requests left the groups %v", touched, sa.requests.Load(), sa.Groups())
	}
}

func TestSilentSA(t *testing.T) {
	sa := serve(t, 8, habits{ignore: func(int64, mad.Message) bool { return true }})
	toSA(t, "mcm-rereg", "-F", guidFile(t, sa)).wantExit(t, 3).wantSaid(t, "is silent")
}

func TestGuardsStopWhenTheSAFallsSilent(t *testing.T) {
	sa := serve(t, 32, habits{ignore: func(n int64, _ mad.Message) bool { return n > 200 }})
	p := load(t, "mcm-rereg", "-F", guidFile(t, sa), "--duration", "1h", "-t", "1000")
	if r := p.wantExit(t, 3).wantSaid(t, "no answer for 30s", "mcm-remove").result(t); !r.Partial || r.Requests.Answered != 200 {
		t.Errorf("partial %v, %+v", r.Partial, r.Requests)
	}
}

func TestGuardsLimitGroups(t *testing.T) {
	sa := serve(t, 32, habits{})
	load(t, "mcm-churn", "-F", guidFile(t, sa), "--groups", "257").wantExit(t, 2).wantSaid(t, "256", "--force")
}

func TestPlanRemovesGroupsAfterAKill(t *testing.T) {
	sa := serve(t, 32, habits{})
	p := load(t, "mcm-rereg", "-F", guidFile(t, sa), "--duration", "1h")
	check(t, p.Start())
	await(t, "the load", func() bool { return sa.requests.Load() > 200 })
	check(t, p.Process.Kill())
	command := regexp.MustCompile(`ibstress mcm-remove .*`).FindString(p.wantExit(t, -1).stderr.String())
	before := len(sa.Groups())
	if shell(t, command); before != 2 || len(sa.Groups()) != 1 {
		t.Errorf("of %d groups, %q left %v", before, command, sa.Groups())
	}
}

// asNobody makes a process run without privileges.
func asNobody(p *process) *process {
	p.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	return p
}

func TestPermission(t *testing.T) {
	serve(t, 8, habits{})
	node := port(t).Node
	check(t, os.Chmod(node, 0o600))
	asNobody(load(t, "mcm-rereg")).wantExit(t, 3).wantSaid(t, "no permission", node)
	check(t, os.Chmod(node, 0o666))
	asNobody(load(t, "mcm-rereg")).wantExit(t, 0)
}

func TestBadPorts(t *testing.T) {
	port(t)
	ibstress(t, "mcm-rereg").wantExit(t, 3).wantSaid(t, "rxe0 port 1 is Ethernet")
	load(t, "mcm-rereg", "-C", "mlx5_0").wantExit(t, 3).wantSaid(t, "this host has rxe0 port 1")
	load(t, "mcm-rereg", "--pkey", "0x8001").wantExit(t, 3).wantSaid(t, "lacks P_Key 0x8001; it has 0xffff")
}

func TestRemovalInMidRun(t *testing.T) {
	sa := serve(t, 256, habits{})
	p := load(t, "mcm-rereg", "-F", guidFile(t, sa), "--duration", "5m")
	check(t, p.Start())
	await(t, "the load", func() bool { return sa.requests.Load() > 2000 })
	removeDevice(t)
	r := p.wantExit(t, 3).wantSaid(t, "the device was removed").result(t)
	if !r.Partial || r.Requests.Answered < 1000 || r.RatePerS == 0 {
		t.Errorf("partial %v, rate %v, %+v", r.Partial, r.RatePerS, r.Requests)
	}
	ibstress(t, "mcm-rereg").wantExit(t, 3).wantSaid(t, "no InfiniBand device", "--target model")
}
