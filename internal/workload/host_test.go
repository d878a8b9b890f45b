package workload

import (
	"context"
	"slices"
	"testing"
	"time"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/lab"
	"ibstress/internal/model"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/mad"
)

// Linux's joins start at 0, 5.3, 12.6, 23.9 and 43.2 s, and then every 19.3 s.
func TestAHostsBackOffDoublesTo16Seconds(t *testing.T) {
	virtually(t, model.Config{Ports: 1, Faults: model.Faults{Delay: ms}}, func(t *testing.T, on *target.Target, sa *model.SA) {
		var start time.Time
		var joins, classes []time.Duration
		watch := &spy{filled: func(m mad.Message) {
			if start.IsZero() {
				start = time.Now()
				sa.SetFaults(model.Faults{Loss: 1})
				time.AfterFunc(80*time.Second, func() { sa.SetFaults(model.Faults{Delay: ms}) })
			}
			if m.Attribute() == mad.AttrMCMember {
				joins = append(joins, time.Since(start))
			} else {
				classes = append(classes, time.Since(start))
			}
		}}
		runnertest.Run(t, on, 0, watch.kind("failover"), "paths=0", "groups=0", "solicited-node=false", "max-silence=5m")
		attempts := func(copies []time.Duration) (first []time.Duration) {
			for attempt := range slices.Chunk(copies, hostCopies) {
				first = append(first, attempt[0])
			}
			return first
		}
		want := []time.Duration{0, 5300 * ms, 12600 * ms, 23900 * ms, 43200 * ms, 62500 * ms, 81800 * ms}
		if got := attempts(joins); !slices.Equal(got, want) {
			t.Errorf("joins began at %v", got)
		}
		want = []time.Duration{1000 * ms, 5300 * ms, 9600 * ms, 13900 * ms}
		if got := attempts(classes); !slices.Equal(got, want) {
			t.Errorf("Gets of the ClassPortInfo began at %v", got)
		}
	})
}

// slowTakeover is a model whose SM is gone for a time, and then tells every host at once.
type slowTakeover struct {
	target.ModelFabric
	outage time.Duration
}

func (slowTakeover) Prepare(context.Context, lab.Action) error { return nil }

func (f slowTakeover) Do(ctx context.Context, _ lab.Action) (lab.Takeover, error) {
	took := lab.Takeover{Down: time.Now()}
	select {
	case <-ctx.Done():
		return took, ctx.Err()
	case <-time.After(f.outage):
	}
	took.Master, took.Up = time.Now(), time.Now()
	f.SA.Reregister()
	return took, nil
}

func TestTheTimeWithoutAnSMIsSilence(t *testing.T) {
	for giveUp, want := range map[string]time.Duration{"5m": time.Minute, "20s": 20 * time.Second} {
		virtually(t, model.Config{Ports: 8, Faults: model.Faults{Delay: ms}}, func(t *testing.T, on *target.Target, sa *model.SA) {
			on.Name, on.Fabric = target.Lab, slowTakeover{target.ModelFabric{SA: sa}, time.Minute}
			r := linux(t, on, exit.CodeLimit, "cause=crash", "give-up="+giveUp, "require=silence<1s")
			if got := time.Duration(r.LongestSilenceNS).Round(10 * ms); got != want {
				t.Errorf("with --give-up %s the silence is %v", giveUp, got)
			}
		})
	}
}

func TestOneSilentPortFailsAlone(t *testing.T) {
	for _, port := range []int{0, 1, 7} {
		virtually(t, model.Config{Ports: 8}, func(t *testing.T, on *target.Target, sa *model.SA) {
			silent := sa.GUIDs()[port]
			sa.SetFaults(model.Faults{Delay: ms, Silent: []uint64{silent}})
			wantFailed(t, run(t, on, 1, "mcm-rereg", "timeout=100"), map[uint64]string{silent: "no answer"})
		})
	}
}

func TestALatencyLimitIsMetUnlessTheSAStalls(t *testing.T) {
	for stall, code := range map[time.Duration]int{0: 0, 80 * ms: exit.CodeLimit} {
		virtually(t, model.Config{Ports: 16, Faults: model.Faults{Rate: 5000}}, func(t *testing.T, on *target.Target, sa *model.SA) {
			time.AfterFunc(500*ms, sa.Freeze)
			time.AfterFunc(500*ms+stall+1, sa.Thaw)
			run(t, on, code, "path", "duration=1s", "require=p99<5ms")
		})
	}
}

// Only the first measured round counts, and in it a port's last operation and its retries.
func TestWhenReregisteredPortsAreBack(t *testing.T) {
	virtually(t, model.Config{Ports: 16, Faults: model.Faults{Delay: 10 * ms}}, func(t *testing.T, on *target.Target, sa *model.SA) {
		var joins int
		watch := &spy{replied: func(reply mad.Message) {
			if reply.Method() == mad.Get.Reply() {
				joins++
				if joins == 1 {
					mad.MemberMGIDOf(reply.Data())[15]++
				}
			}
		}}
		back := measured(t, runnertest.Run(t, on, 1, watch.kind("mcm-rereg"), "rounds=5", "window=16")).Back
		if back.Time.Count != 16 || back.FirstTry != 15 || back.Time.Min != int64(20*ms) || back.Time.Max != int64(40*ms) {
			t.Errorf("%+v", back)
		}
		if last := back.Stragglers[0]; last.GUID != human.GUID(sa.GUIDs()[15]) || last.TimeNS != back.Time.Max {
			t.Errorf("the stragglers are %+v", back.Stragglers)
		}
	})
}

func TestOtherGroupsWaitForTheBroadcastGroup(t *testing.T) {
	virtually(t, model.Config{Ports: 4, Faults: model.Faults{Delay: ms}}, func(t *testing.T, on *target.Target, _ *model.SA) {
		watch := &spy{judged: func(t *engine.Task) { t.Status = uint16(mad.NoResources) }}
		ops := measured(t, runnertest.Run(t, on, 1, watch.kind("failover"), "paths=0", "retries=0")).Ops
		if ops[opJoinMain].Failed != 4 || ops[opJoinOther].Requests.Sent != 0 {
			t.Errorf("%d first joins failed, and %d others were sent", ops[opJoinMain].Failed, ops[opJoinOther].Requests.Sent)
		}
	})
}
