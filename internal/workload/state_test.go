package workload

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ibstress/engine"
	"ibstress/internal/alloctest"
	"ibstress/internal/exit"
	"ibstress/internal/lab"
	"ibstress/internal/model"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/mad"
	"ibstress/ring"
)

var stateLoads = []string{"service", "alias-guid", "subscribe"}

func TestTheSAsOtherState(t *testing.T) {
	const n = 3 * testPorts
	onBoth(t, func(t *testing.T, on *target.Target) {
		wantSucceeded(t, run(t, on, 0, "service", "rounds=3"), n, n, n, n, n, 0)
		wantSucceeded(t, run(t, on, 0, "alias-guid", "rounds=3", "workers=2"), n, n, n, n, n, n, 0)
		r := run(t, on, 0, "subscribe", "rounds=3")
		wantSucceeded(t, r, n, n, n, n, n, n)
		if reports := finding(t, r, "reports").Value; reports < 2*n {
			t.Errorf("%v Reports", reports)
		}
	})
}

func TestLossLeavesNoStateBehind(t *testing.T) {
	t.Parallel()
	on := onModel(model.Faults{Loss: 0.05})
	for _, load := range stateLoads {
		run(t, on, 0, load, "rounds=2", "timeout=5", "retries=20")
		run(t, on, 0, load, "qps=500", "duration=10ms", "timeout=5", "retries=20") // ends in the middle of some rounds
	}
	sa := modelOf(on)
	sa.SetFaults(model.Faults{})
	wantNoGroups(t, on)
	var request ring.MAD
	for _, attribute := range []mad.Attribute{mad.AttrService, mad.AttrInformInfoRecord} {
		if status := mad.Message(sa.Handle(mad.Request(&request, mad.Get, attribute, 0, 0), 0, nil)).Status(); status != mad.NoRecords {
			t.Errorf("a Get of attribute %#x gives %v", attribute, status)
		}
	}
}

func TestWrongStateIsNamed(t *testing.T) {
	on := onModel(model.Faults{})
	wantWrongAnswer(t, on, "service", flip(112, 3), "Data is")
	wantWrongAnswer(t, on, "alias-guid", flip(0, 1), "LID is")
	for load, kept := range map[string]string{"service": "the status is 0x0000 (ok), expected 0x0300", "alias-guid": "GUID1 is", "subscribe": "list-ended"} {
		// The SA says that it has removed a record, and keeps it.
		keep := &spy{filled: func(m mad.Message) {
			if m.Method() == mad.Delete && m.Attribute() != mad.AttrMCMember {
				m.SetMask(m.Mask() &^ (0xff * mad.GUIDInfoFirst))
			}
			if m.Method() == mad.Delete && m.Attribute() == mad.AttrService {
				m.SetMethod(mad.Get)
			}
			if m.Attribute() == mad.AttrInformInfo {
				m.Data()[23] = 1
			}
		}}
		if load == "subscribe" {
			ends := 0
			keep.replied = func(m mad.Message) {
				if m.Attribute() == mad.AttrInformInfo {
					m.Data()[23] = byte(1 - ends%2)
					ends++
				}
			}
		}
		var summary strings.Builder
		_ = runnertest.Run(t, onModel(model.Faults{}), 1, keep.kind(load), "window=1", "timeout=5000").WriteText(&summary)
		if !strings.Contains(summary.String(), kept) {
			t.Errorf("%s does not say %q:\n%s", load, kept, &summary)
		}
	}
}

func TestAReportThatNeverComesFailsTheRun(t *testing.T) {
	t.Parallel()
	on := onModel(model.Faults{})
	var request ring.MAD
	end := mad.Inform{Trap: mad.TrapGroupDeleted, Mark: 0x1b57}
	end.Put(mad.Request(&request, mad.Set, mad.AttrInformInfo, 0, 0).Data())
	forget := &spy{filled: func(mad.Message) { modelOf(on).Handle(request[:], 0, nil) }}
	r := runnertest.Run(t, on, 1, forget.kind("subscribe"), "timeout=5000")
	if !slices.Equal(r.Errors, []string{"64 Reports of trap 67 never came, or named another group"}) {
		t.Errorf("%q", r.Errors)
	}
}

// withoutAliases is a lab whose SM never writes a port's table.
type withoutAliases struct{ target.Fabric }

func (withoutAliases) Aliases() map[uint64][]uint64 { return nil }

func TestAnAliasThatMissesItsPortFailsTheRun(t *testing.T) {
	on := onLab(t, lab.Config{Ports: 4})
	on.Fabric = withoutAliases{on.Fabric}
	if failed := run(t, on, 1, "alias-guid").Ports.Failed; len(failed) != 4 || !strings.Contains(failed[0].Cause, "entry 1 of its own table") {
		t.Errorf("%v", failed)
	}
}

// A phase makes a few allocations as it begins. One in any operation would come three times for each port.
func TestTheStateLoadsDoNotAllocate(t *testing.T) {
	for _, load := range stateLoads {
		stop := alloctest.Start()
		run(t, onModel(model.Faults{}), 0, load, "rounds=3", "window=8")
		if n := stop(); n.All-n.InModel >= testPorts/2 {
			t.Errorf("%s: %+v", load, n)
		}
	}
}

// before returns a spy that has the lab do something before the first request with a method and an attribute.
func before(t *testing.T, on *target.Target, method mad.Method, attribute mad.Attribute, action lab.Action) *spy {
	var once sync.Once
	return &spy{filled: func(m mad.Message) {
		if m.Method() == method && m.Attribute() == attribute {
			once.Do(func() {
				if _, err := on.Fabric.Do(t.Context(), action); err != nil {
					t.Error(err)
				}
				on.Fabric.Settle(t.Context(), time.Minute)
			})
		}
	}}
}

func TestARecordLostWithTheSMHasThatCause(t *testing.T) {
	t.Parallel()
	on := onLab(t, lab.Config{Ports: 4})
	restart := before(t, on, mad.Get, mad.AttrService, lab.Action{Kind: lab.Restart})
	r := runnertest.Run(t, on, 1, restart.kind("service"), "window=1", "timeout=5000")
	const want = "find refused with 0x0300 (no records); the SM changed"
	if failed := r.Ports.Failed; len(failed) != 1 || !strings.HasPrefix(failed[0].Cause, want) {
		t.Error(summary(t, r))
	}
}

func TestAHostThatGoesFailsNoOtherPortsAlias(t *testing.T) {
	t.Parallel()
	on := onLab(t, lab.Config{Ports: 4})
	unlink := before(t, on, mad.Set, mad.AttrGUIDInfo, lab.Action{Kind: lab.Unlink, Node: "H3"})
	r := runnertest.Run(t, on, 1, unlink.kind("alias-guid"), "timeout=250", "retries=1")
	if said := summary(t, r); !strings.Contains(said, "H3") || strings.Contains(said, "refused with") {
		t.Error(said)
	}
}

func TestReportsThatAreLateHoldTheLoadBack(t *testing.T) {
	var b reportBacklog
	admitted := func(now time.Duration) (groups int) {
		for task := (engine.Task{Now: int64(now)}); ; groups++ {
			if b.admit(&task); task.Sleep > 0 {
				return groups
			}
		}
	}
	b.take() // a repeat
	got := []int{admitted(ms), admitted(reportPatience)}
	b.take()
	b.take()
	got = append(got, admitted(time.Minute), admitted(time.Minute+reportPatience))
	if want := []int{mostReportsDue / 2, 0, 1, mostReportsDue / 2}; !slices.Equal(got, want) {
		t.Errorf("it admitted %v groups, and not %v", got, want)
	}
}

func TestNoMoreGroupsAreCreatedWhileTheirReportsAreDue(t *testing.T) {
	t.Parallel()
	on := onModel(model.Faults{})
	var request ring.MAD
	creates := 0
	forget := &spy{filled: func(m mad.Message) {
		for _, trap := range []uint16{mad.TrapGroupCreated, mad.TrapGroupDeleted} {
			end := mad.Inform{Trap: trap, Mark: 0x1b57}
			end.Put(mad.Request(&request, mad.Set, mad.AttrInformInfo, 0, 0).Data())
			modelOf(on).Handle(request[:], 0, nil)
		}
		if m.Method() == mad.Set && m.Attribute() == mad.AttrMCMember {
			creates++
		}
	}}
	ctx, stop := context.WithTimeoutCause(t.Context(), reportPatience/3, exit.ErrInterrupted)
	defer stop()
	_, _, _ = runnertest.Try(ctx, runnertest.Plan(t, on, forget.kind("subscribe"), "duration=1m", "timeout=5000"), on)
	if creates > mostReportsDue/2+testPorts {
		t.Errorf("%d groups were created", creates)
	}
}
