package workload

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/model"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/mad"
	"ibstress/ring"
)

const stranger = 0x1234

func TestRereg(t *testing.T) {
	onBoth(t, func(t *testing.T, on *target.Target) {
		guids := on.GUIDs()
		r := run(t, on, 0, "mcm-rereg", "rounds=3", "workers=2", "warmup=20ms")
		wantSucceeded(t, r, 3*testPorts, 3*testPorts)
		if back := measured(t, r).Back; back.Time.Count != testPorts || r.Ports.Total != testPorts {
			t.Errorf("%d of %d ports came back", back.Time.Count, r.Ports.Total)
		}
		wantSucceeded(t, run(t, on, 0, "mcm-rereg", "leave"), testPorts)
		if r := run(t, on, 0, "mcm-rereg", "leave"); r.RatePerS != 0 || measured(t, r).Ops[0].Expected != testPorts {
			t.Errorf("the leaves of non-members gave a rate of %v", r.RatePerS)
		}

		r = runOn(t, on, append([]uint64{stranger}, guids...), 1, "mcm-rereg", "private")
		wantFailed(t, r, map[uint64]string{stranger: "unknown to the SM"})
		wantSucceeded(t, r, testPorts, testPorts)

		wantFailed(t, runOn(t, on, []uint64{guids[0], stranger}, 1, "mcm-rereg", "leave"), map[uint64]string{stranger: "unknown to the SM"})

		r = runOn(t, on, guids[:1], 1, "mcm-rereg", "join", "group=ff12:1234::1")
		wantFailed(t, r, map[uint64]string{guids[0]: "does not exist"})
	})
}

// A group that the SA has named cannot be made again, so a join would fail if it had ever been empty.
func TestReregKeepsASmallGroup(t *testing.T) {
	onBoth(t, func(t *testing.T, on *target.Target) {
		for _, guids := range [][]uint64{on.GUIDs()[5:6], {on.Local.GUID}, on.GUIDs()[5:7], on.GUIDs()[5:10]} {
			words := strings.Fields(finding(t, runOn(t, on, guids, 0, "mcm-rereg", "create", "group=::"), "mgid").Text)
			group, n := "group="+words[len(words)-1], int64(len(guids))
			r := runOn(t, on, guids, 0, "mcm-rereg", group, "rounds=20", "workers=2", "retries=0")
			wantSucceeded(t, r, 20*n, 20*n)
			wantSucceeded(t, runOn(t, on, guids, 0, "mcm-rereg", group, "leave"), n)
			// With them gone the group is too: no anchor has stayed.
			wantFailed(t, runOn(t, on, guids[:1], 1, "mcm-rereg", group, "join"), map[uint64]string{guids[0]: "does not exist"})
		}
	})
}

func TestCreateSendsTheParameters(t *testing.T) {
	var got mad.Member
	var mask mad.Mask
	watch := &spy{filled: func(m mad.Message) { got, mask = mad.ParseMember(m.Data()), m.Mask() }}
	on := onModel(model.Faults{})
	runnertest.Run(t, on, 0, watch.kind("mcm-rereg"), "create", "group=ff12:1234::1", "rate=3", "mtu=4", "sl=2")
	want := mad.Member{MGID: mad.MakeGID(0xff12_1234<<32, 1), PortGID: got.PortGID, QKey: 0xb1b, PKey: 0xffff, Rate: 0x83, MTU: 0x84, SL: 2, JoinState: 1}
	if got != want || mask != 0x133f7 || len(modelOf(on).Members(want.MGID)) != testPorts {
		t.Errorf("sent %+v with mask %#x", got, mask)
	}
}

func TestLiveHostsAreNamed(t *testing.T) {
	on := onModel(model.Faults{})
	host := on.GUIDs()[7]
	if err := modelOf(on).HostJoin(host, mad.Broadcast); err != nil {
		t.Fatal(err)
	}
	for _, flags := range [][]string{nil, {"join"}, {"leave"}} {
		wantFailed(t, run(t, on, 1, "mcm-rereg", flags...), map[uint64]string{host: "a live host owns"})
	}
}

// The port stays a member throughout, so the final Get alone would pass it.
func TestARefusedLeaveIsNoReregistration(t *testing.T) {
	on := onModel(model.Faults{})
	watch := &spy{filled: func(m mad.Message) {
		if m.Method() == mad.Delete && mad.MemberPortOf(m.Data()).GUID() == on.GUIDs()[3] {
			setJoinState((*ring.MAD)(m), mad.NonMember)
		}
	}}
	wantFailed(t, runnertest.Run(t, on, 1, watch.kind("mcm-rereg")), map[uint64]string{on.GUIDs()[3]: "leave refused"})
}

func TestProbes(t *testing.T) {
	for want, harm := range map[string]func(*model.SA){
		"is silent":              (*model.SA).Freeze,
		"refuses proxy requests": func(sa *model.SA) { sa.RefuseProxies(true) },
	} {
		on := onModel(model.Faults{})
		harm(modelOf(on))
		r, code, err := runnertest.Try(t.Context(), runnertest.Plan(t, on, Find("mcm-rereg")), on)
		if code != exit.CodeUnavailable || !strings.Contains(fmt.Sprint(err), want) || r.Requests.Sent > 10 {
			t.Errorf("want %q, got exit %d after %d requests: %v", want, code, r.Requests.Sent, err)
		}
	}
}

func TestGuardsSpareIPoIB(t *testing.T) {
	on := onModel(model.Faults{})
	on.Name, on.Guarded = target.Umad, true
	r := run(t, on, 0, "mcm-rereg")
	if len(modelOf(on).Members(mad.Broadcast)) != 0 || !strings.Contains(fmt.Sprint(r.Warnings), "--private") {
		t.Errorf("the broadcast group was changed, or the user not told: %v", r.Warnings)
	}
	wantNoGroups(t, on)
}

func TestInterruptLeavesNothingHalfDone(t *testing.T) {
	for _, load := range [][]string{{"mcm-rereg"}, {"mcm-rereg", "private"}, {"mcm-churn", "groups=9", "members=5"}, {"failover", "paths=9"}} {
		for after := 1; after < 700; after += 41 {
			on := onModel(model.Faults{})
			ctx, interrupt := context.WithCancelCause(t.Context())
			sent := 0
			watch := &spy{filled: func(mad.Message) {
				if sent++; sent == after {
					interrupt(exit.ErrInterrupted)
					time.Sleep(5 * time.Millisecond)
				}
			}}
			flags := append([]string{"window=7"}, load[1:]...)
			if load[0] != "failover" {
				flags = append(flags, "duration=1m")
			}
			r, code, _ := runnertest.Try(ctx, runnertest.Plan(t, on, watch.kind(load[0]), flags...), on)
			if code != exit.CodeInterrupted || !r.Partial {
				t.Fatalf("%v after %d requests: exit %d", load, after, code)
			}
			if members := len(modelOf(on).Members(mad.Broadcast)); len(load) == 1 && members != testPorts {
				t.Errorf("after %d requests, %d ports are members", after, members)
			}
			wantNoGroups(t, on)
		}
	}
}

func TestLossLosesNoPort(t *testing.T) {
	for seed := range uint64(3) {
		on := onModel(model.Faults{Loss: 0.05, Repeat: 0.05, Late: 0.02, Garbage: 0.05, Busy: 0.02, Seed: seed})
		flags := []string{"timeout=3", "retries=20", "rounds=2"}
		if r := run(t, on, 0, "mcm-rereg", flags...); r.Requests.TimedOut == 0 || len(modelOf(on).Members(mad.Broadcast)) != testPorts {
			t.Errorf("%d members after %d timeouts", len(modelOf(on).Members(mad.Broadcast)), r.Requests.TimedOut)
		}
		run(t, on, 0, "mcm-churn", append(flags, "groups=8", "members=8")...)
		wantNoGroups(t, on)
	}
}

func TestGRHGoesToTheSMsPort(t *testing.T) {
	goesTo := func(on *target.Target, guid uint64) {
		t.Helper()
		got, _ := run(t, on, 0, "path", "grh", "pattern=incast").Finding("grh")
		if want := fmt.Sprint("requests carry a GRH to ", on.Local.GID(guid)); got.Text != want {
			t.Errorf("got %q, want %q", got.Text, want)
		}
	}
	on := onModel(model.Faults{})
	goesTo(on, on.GUIDs()[0])
	on = onModel(model.Faults{})
	on.Local.SMLID = 0x7777 // no node has it
	goesTo(on, mad.WellKnownSAGUID)
}

func TestCreateFindsAKnownPort(t *testing.T) {
	on := onModel(model.Faults{})
	var guids []uint64
	for i := range uint64(100) {
		guids = append(guids, stranger+i)
	}
	r := runOn(t, on, append(guids, on.GUIDs()[5]), 1, "mcm-rereg", "create", "group=::")
	if wantSucceeded(t, r, 1); len(r.Ports.Failed) != len(guids) {
		t.Errorf("%d ports failed", len(r.Ports.Failed))
	}
}

// OpenSM would take the joins, and refuse every leave.
func TestAForeignPartitionIsRefused(t *testing.T) {
	conf := filepath.Join(t.TempDir(), "partitions.conf")
	if err := os.WriteFile(conf, []byte("Default=0x7fff : ALL=full;\nred=2 : 0x0002c90300000021=full, 0x0002c90300000031=full;\nblue=3 : ALL=limited, 0x0002c90300000021=full;\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	on, err := target.OnLab(labtest.StartConfig(t, lab.Config{Ports: 4, OpenSMArgs: []string{"-P", conf}}))
	if err != nil {
		t.Fatal(err)
	}
	runOn(t, on, on.GUIDs()[2:], exit.CodeUnavailable, "mcm-rereg", "private", "pkey=2")
	wantSucceeded(t, runOn(t, on, on.GUIDs()[2:], 0, "mcm-rereg", "private", "pkey=3"), 2, 2)
}
