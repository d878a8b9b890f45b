package workload

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/model"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/mad"
)

func onLab(t *testing.T, c lab.Config) *target.Target {
	t.Helper()
	on, err := target.OnLab(labtest.StartConfig(t, c))
	if err != nil {
		t.Fatal(err)
	}
	return on
}

func testdata(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// In one order or the other, a fast port is the first to join.
func TestGroupsFitTheSlowestPort(t *testing.T) {
	on := onLab(t, lab.Config{Topology: testdata(t, "mixed-speeds.txt")})
	guids := on.GUIDs()
	for range 2 {
		slices.Reverse(guids)
		runOn(t, on, guids, 0, "mcm-rereg", "private")
		runOn(t, on, guids, 0, "failover")
		runOn(t, on, guids, 0, "mcm-churn", "members=8")
	}
}

func TestLimitedMembersAskForTheFullOne(t *testing.T) {
	on := onLab(t, lab.Config{Ports: 8, OpenSMArgs: []string{"-P", testdata(t, "limited-members.conf")}})
	guids := on.GUIDs()
	slices.Reverse(guids) // the full member is the last
	for pattern, want := range map[string]int64{"incast": 8, "random": 8, "all-to-all": 2 * 7} {
		r := runOn(t, on, guids, 0, "path", "pkey=0x0123", "pattern="+pattern)
		if wantSucceeded(t, r, want); !strings.Contains(fmt.Sprint(r.Warnings), "7 limited members") || measured(t, r).AllToAll != 2*7 {
			t.Errorf("%s: %v", pattern, r.Warnings)
		}
	}
	run(t, on, 0, "failover", "pkey=0x0123", "paths=0")
	run(t, on, 0, "failover", "pkey=0x0123")
	run(t, on, 0, "query", "pkey=0x0123")
}

func TestPathAsksAsRDMACM(t *testing.T) {
	on := onLab(t, lab.Config{Ports: 4, OpenSMArgs: []string{"-Q", "-Y", testdata(t, "qos-policy.conf")}})
	for service, want := range map[string]float64{"0x01061144": 3, "0x01060801": 0} {
		watch := &spy{filled: func(m mad.Message) {
			if m.Mask() != 0x780f || mad.ParsePath(m.Data()).QoSClass != 8 {
				t.Errorf("sent %+v with mask %#x", mad.ParsePath(m.Data()), m.Mask())
			}
		}}
		r := runnertest.Run(t, on, 0, watch.kind("path"), "timeout=5000", "service-id="+service, "qos-class=8")
		if f := finding(t, r, "service_level"); f.Value != want || !strings.HasPrefix(f.Text, "100%") {
			t.Errorf("%s: %v", service, f)
		}
	}
}

func TestTheEndThatIsGoneIsBlamed(t *testing.T) {
	for _, pattern := range []string{"all-to-all", "incast", "random"} {
		for _, ports := range [][]int{{9}, {2}, {20, 21, 22, 23, 24, 25}} {
			for _, relink := range []bool{false, true} {
				on, sent, want := onModel(model.Faults{}), 0, map[uint64]string{}
				watch := &spy{filled: func(mad.Message) {
					for _, port := range ports {
						if guid := on.GUIDs()[port]; sent == 100 {
							want[guid], _ = causeGone, modelOf(on).Unlink(guid)
						} else if relink && sent == 3000 {
							_ = modelOf(on).Relink(guid)
						}
					}
					sent++
				}}
				rounds := map[bool]string{true: "rounds=1", false: "rounds=63"}[pattern == "all-to-all"]
				list := "guids=" + guidFile(t, on.GUIDs()[2:]) // incast's root is port 2
				wantFailed(t, runnertest.Run(t, on, 1, watch.kind("path"), "timeout=5000", "pattern="+pattern, rounds, list), want)
			}
		}
	}
}

func TestAMissingRouteBlamesNoPort(t *testing.T) {
	on, replies := onModel(model.Faults{}), 0
	watch := &spy{judged: func(task *engine.Task) {
		if replies++; task.Op != opFindGone && replies%2 == 0 {
			task.Status = uint16(mad.NoRecords)
		}
	}}
	r := runnertest.Run(t, on, 1, watch.kind("path"), "timeout=5000", "retries=0")
	ops := measured(t, r).Ops
	if len(r.Ports.Failed) > 0 || !strings.Contains(fmt.Sprint(r.Errors), "no route") || ops[opFindGone].Requests.Sent > ops[0].Failed/10 {
		t.Error(summary(t, r))
	}
}

func TestChurnUsesTheRealSolicitedNodeGroups(t *testing.T) {
	onBoth(t, func(t *testing.T, on *target.Target) {
		for _, guarded := range []bool{false, true} {
			on.Guarded = guarded
			watch := &spy{filled: func(m mad.Message) {
				if r := mad.ParseMember(m.Data()); (r.MGID == mad.SolicitedNode(mad.DefaultPKey, r.PortGID.GUID())) == guarded {
					t.Errorf("guarded %v: the group is %v", guarded, r.MGID)
				}
			}}
			wantSucceeded(t, runnertest.Run(t, on, 0, watch.kind("mcm-churn"), "timeout=5000", "solicited-node", "rounds=2"), 2*testPorts, 0, 2*testPorts, 0)
		}
	})
}

func TestJoinRepeatsOneJoin(t *testing.T) {
	on := onModel(model.Faults{})
	wantSucceeded(t, run(t, on, 0, "mcm-join"), singlesInRound)
	wantNoGroups(t, on)
}

// The leaves that are under way time out while no SM answers, and are then refused.
func TestMembershipsLostWithTheSMAreNoExpectedRefusals(t *testing.T) {
	on := onLab(t, lab.Config{Ports: testPorts})
	var restart sync.WaitGroup
	var once sync.Once
	ctx, stop := context.WithCancelCause(t.Context())
	var up atomic.Bool
	sent := 0
	watch := &spy{filled: func(mad.Message) {
		once.Do(func() {
			before := len(on.Fabric.Status().Events)
			restart.Go(func() {
				if _, err := on.Fabric.Do(t.Context(), lab.Action{Kind: lab.Restart}); err != nil {
					t.Error(err)
				}
				up.Store(true)
			})
			for len(on.Fabric.Status().Events) < before+2 && !up.Load() { // until the new master is there, with its SA still closed
				time.Sleep(ms)
			}
		})
		if up.Load() {
			if sent++; sent == 20*testPorts {
				stop(exit.ErrInterrupted)
			}
		}
	}}
	r, _, _ := runnertest.Try(ctx, runnertest.Plan(t, on, watch.kind("mcm-rereg"), "qps=2000", "duration=1m", "retries=1000", "timeout=250"), on)
	restart.Wait()
	leave := measured(t, r).Ops[0]
	if leave.Failed != testPorts || len(r.Ports.Failed) != testPorts || !strings.Contains(r.Ports.Failed[0].Cause, "the SM changed") {
		t.Error(summary(t, r))
	}
}
