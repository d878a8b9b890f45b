package guest

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"ibstress/mad"
)

func TestTimeoutsAmongReplies(t *testing.T) {
	var ignored int64
	sa := serve(t, 256, habits{ignore: func(n int64, _ mad.Message) bool {
		if n%29 != 0 {
			return false
		}
		ignored++
		return true
	}})
	began := time.Now()
	r := load(t, "mcm-rereg", "-F", guidFile(t, sa.GUIDs()), "--force", "-t", "300", "--retries", "10", "--window", "64").wantExit(t, 0).result(t)
	sa.stop()
	t.Logf("%d ignored in %v: %+v", ignored, time.Since(began), r.Requests)
	// A stalled emulator can add timeouts, but none may be missing.
	if r.Requests.TimedOut < ignored || r.Requests.Sent != sa.requests.Load() || len(sa.Members(mad.Broadcast)) != 256 {
		t.Errorf("the SA saw %d requests and has %d members", sa.requests.Load(), len(sa.Members(mad.Broadcast)))
	}
}

func TestSixteenInFlightOnAnAgent(t *testing.T) {
	for _, window := range []int{17, 300, 65536} {
		t.Run(fmt.Sprint("window ", window), func(t *testing.T) {
			const ports = 450 // more would overflow the port's receive queue
			sa := serve(t, min(2*window, ports), habits{hold: 150 * time.Millisecond})
			load(t, "mcm-rereg", "-j", "--force", "-F", guidFile(t, sa.GUIDs()), "--window", fmt.Sprint(window)).wantExit(t, 0)
			sa.stop()
			t.Logf("at most %d in flight, and %d on one agent", sa.mostHeld, sa.mostOfAgent)
			if sa.mostOfAgent != 16 || sa.mostHeld <= 16 || sa.mostHeld > window {
				t.Fail()
			}
		})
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
	sa := serve(t, 64, habits{})
	p := load(t, "mcm-rereg", "-F", guidFile(t, sa.GUIDs()), "--duration", "5m")
	check(t, p.Start())
	await(t, "the load", func() bool { return sa.requests.Load() > 600 })
	removeDevice(t)
	r := p.wantExit(t, 3).wantSaid(t, "the device was removed").result(t)
	if !r.Partial || r.Requests.Answered < 300 || r.RatePerS == 0 {
		t.Errorf("partial %v, rate %v, %+v", r.Partial, r.RatePerS, r.Requests)
	}
	ibstress(t, "mcm-rereg").wantExit(t, 3).wantSaid(t, "no InfiniBand device", "--target model")
}
