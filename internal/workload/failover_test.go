package workload

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ibstress/internal/alloctest"
	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/model"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/mad"
	"ibstress/results"
)

const ms = time.Millisecond

// virtually runs a test on a model whose clock stands still while anything can run, so that every time is exact.
func virtually(t *testing.T, c model.Config, test func(t *testing.T, on *target.Target, sa *model.SA)) {
	synctest.Test(t, func(t *testing.T) {
		c.VirtualTime, c.RMPP = true, true
		sa := model.New(c)
		test(t, target.OnModel(sa), sa)
	})
}

// linux runs failover with the hosts' own timing.
func linux(t *testing.T, on *target.Target, code int, flags ...string) *results.Result {
	t.Helper()
	return runnertest.Run(t, on, code, Find("failover"), flags...)
}

func summary(t *testing.T, r *results.Result) string {
	t.Helper()
	var text strings.Builder
	if err := r.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func wantBack(t *testing.T, r *results.Result, want time.Duration) {
	t.Helper()
	if back := measured(t, r).Back; back.Time.Count != back.Ports || back.Time.Max != int64(want) {
		t.Errorf("%d of %d ports were back, after %v and not %v", back.Time.Count, back.Ports, time.Duration(back.Time.Max), want)
	}
}

func TestAStormTakesTwoRoundTrips(t *testing.T) {
	for _, ports := range []int{1, 64, 16000} {
		virtually(t, model.Config{Ports: ports, Faults: model.Faults{Delay: 10 * ms}}, func(t *testing.T, on *target.Target, _ *model.SA) {
			r := linux(t, on, 0)
			wantBack(t, r, 20*ms)
			if _, limited := r.Finding(results.FindingWindowLimit); limited || finding(t, r, results.FindingAmplification).Value != 1 {
				t.Errorf("%d ports: %v", ports, r.Findings)
			}
			wantNoGroups(t, on)
		})
	}
}

func TestHostsSendLinuxsRequests(t *testing.T) {
	virtually(t, model.Config{Ports: 8, Faults: model.Faults{Delay: 950 * ms}}, func(t *testing.T, on *target.Target, sa *model.SA) {
		sent, members := map[string]int{}, 0
		watch := &spy{filled: func(m mad.Message) {
			switch r := mad.ParseMember(m.Data()); {
			case m.Attribute() == mad.AttrPath:
				sent[fmt.Sprintf("path %x", m.Mask())]++
			case m.Attribute() == mad.AttrClassPortInfo:
				sent["class"]++
			case r.PortGID.GUID() == on.Fabric.GUIDs()[3]:
				sent[fmt.Sprintf("%v %x", r.MGID, m.Mask())]++
			}
			members = len(sa.Members(mad.Broadcast))
		}}
		r := runnertest.Run(t, on, 0, watch.kind("failover"), "solicited-node", "paths=2")
		want := map[string]int{
			"ff12:401b:ffff::ffff:ffff 10083": 4, "ff12:401b:ffff::1 173f7": 4, "ff12:601b:ffff::1 173f7": 4, "ff12:601b:ffff::1:ff00:31 173f7": 4,
			"path 340c": 8 * 2 * 10, "class": 8 * 3,
		}
		if sent["class"] = min(sent["class"], 8*3); !maps.Equal(sent, want) || members != 8 || measured(t, r).Failover.Notes != nil || !measured(t, r).Failover.OwnLIDs { // the fourth is due as the storm ends
			t.Errorf("sent %v\n%s", sent, summary(t, r))
		}
		wantBack(t, r, 1900*ms)
	})
}

func TestFourCopiesUnderADelayOfASecond(t *testing.T) {
	virtually(t, model.Config{Ports: 64, Faults: model.Faults{Delay: time.Second}}, func(t *testing.T, on *target.Target, _ *model.SA) {
		r := linux(t, on, 0, "paths=0")
		if ops := measured(t, r).Ops; ops[opJoinMain].Requests.Sent != 4*64 || ops[opJoinOther].Requests.Sent != 4*3*64 {
			t.Error(summary(t, r))
		}
		wantBack(t, r, 2*time.Second)

		r = linux(t, on, 0, "paths=0", "timeout=1500", "window=32")
		if text := summary(t, r); measured(t, r).Ops[opJoinMain].Requests.Sent != 64 || !strings.Contains(text, "not Linux's hosts: their timing is set by --timeout, --window") {
			t.Error(text)
		}
	})
}

// 1,024 hosts with 16 peers each offer 163,840 path queries a second while they wait.
func TestACollapseBelowSomeRateAndNoneAbove(t *testing.T) {
	for rate, code := range map[float64]int{5000: 1, 200000: 0} {
		virtually(t, model.Config{Ports: 1024, Faults: model.Faults{Rate: rate}}, func(t *testing.T, on *target.Target, sa *model.SA) {
			r := linux(t, on, code, "paths=16", "give-up=8s")
			if _, collapsed := r.Finding(results.FindingCollapse); collapsed != (code == 1) || len(r.Errors) > 0 {
				t.Fatal(summary(t, r))
			}
			l := measured(t, r)
			if code == 1 && (l.DurationNS != 8e9 || int(l.Back.Time.Count)+len(r.Ports.Failed) != 1024 || !strings.Contains(r.Ports.Failed[0].Cause, "collapse")) {
				t.Error(summary(t, r))
			}
			if wantNoGroups(t, on); len(sa.Members(mad.Broadcast)) > 0 {
				t.Error("hosts remain in the broadcast group")
			}
		})
	}
}

// Against a silent SA, joins start at 0, 5.3 and 12.6 s.
func TestHostsSleepInTheirBackOff(t *testing.T) {
	virtually(t, model.Config{Ports: 4, Faults: model.Faults{Delay: ms}}, func(t *testing.T, on *target.Target, sa *model.SA) {
		var once bool
		watch := &spy{filled: func(mad.Message) {
			if !once {
				once = true
				sa.SetFaults(model.Faults{Loss: 1})
				time.AfterFunc(9*time.Second, func() { sa.SetFaults(model.Faults{Delay: ms}) })
			}
		}}
		r := runnertest.Run(t, on, 0, watch.kind("failover"))
		wantBack(t, r, 12602*ms)
		if f := measured(t, r).Failover; f.AsleepNS != 6e9 || f.QueueNS != int64(6602*ms) || measured(t, r).Back.FirstTry != 0 {
			t.Error(summary(t, r))
		}
	})
}

func TestHostsPastTheLastMLID(t *testing.T) {
	virtually(t, model.Config{Ports: 16, MLIDs: 13, Faults: model.Faults{Delay: ms}}, func(t *testing.T, on *target.Target, _ *model.SA) {
		for _, flag := range []string{"give-up=1m", "retries=1"} {
			r := linux(t, on, 1, "solicited-node", flag)
			if len(r.Ports.Failed) != 6 || !strings.Contains(r.Ports.Failed[0].Cause, "out of MLIDs") || measured(t, r).Back.Time.Count != 10 {
				t.Error(summary(t, r))
			}
			wantNoGroups(t, on)
		}
	})
}

// failoverThen calls a function when a load's storms are over, before its checks and its clean-up.
func failoverThen(do func()) *Entry {
	return wrap("failover", func(s *job.Session, _ *job.Work) { atEnd(s, do) })
}

func atEnd(s *job.Session, do func()) {
	s.Finally(func(context.Context, bool) error {
		do()
		return nil
	})
}

func TestLostMembershipsAreNotDone(t *testing.T) {
	virtually(t, model.Config{Ports: 8, Faults: model.Faults{Delay: ms}}, func(t *testing.T, on *target.Target, sa *model.SA) {
		r := runnertest.Run(t, on, exit.CodeLimit, failoverThen(sa.LoseMemberships), "require=back<1s")
		if len(r.Ports.Failed) != 8 || !strings.Contains(r.Ports.Failed[0].Cause, "no member at the end") {
			t.Error(summary(t, r))
		}
	})
}

func TestFailoverBlamesTheHostThatIsGone(t *testing.T) {
	virtually(t, model.Config{Ports: 16, Faults: model.Faults{Delay: ms}}, func(t *testing.T, on *target.Target, sa *model.SA) {
		gone := sa.GUIDs()[9]
		watch := &spy{filled: func(mad.Message) { _ = sa.Unlink(gone) }}
		wantFailed(t, runnertest.Run(t, on, 1, watch.kind("failover"), "paths=15", "give-up=10s"), map[uint64]string{gone: causeGone})
		wantNoGroups(t, on)
	})
}

func TestAnInterruptBetweenRoundsIsNoError(t *testing.T) {
	virtually(t, model.Config{Ports: 64, Faults: model.Faults{Delay: 10 * ms}}, func(t *testing.T, on *target.Target, _ *model.SA) {
		for after := 100 * ms; after < 500*ms; after += 53 * ms {
			ctx, interrupt := context.WithCancelCause(t.Context())
			time.AfterFunc(after, func() { interrupt(exit.ErrInterrupted) })
			r, code, _ := runnertest.Try(ctx, runnertest.Plan(t, on, Find("failover"), "rounds=100"), on)
			if code != exit.CodeInterrupted || len(r.Errors)+len(r.Ports.Failed) > 0 {
				t.Fatalf("after %v: exit %d\n%s", after, code, summary(t, r))
			}
			wantNoGroups(t, on)
		}
	})
}

func TestEarlierMembersArePutBack(t *testing.T) {
	virtually(t, model.Config{Ports: 8, Faults: model.Faults{Delay: ms}}, func(t *testing.T, on *target.Target, sa *model.SA) {
		runOn(t, on, sa.GUIDs()[2:5], 0, "mcm-rereg", "join")
		if linux(t, on, 0, "rounds=2"); len(sa.Members(mad.Broadcast)) != 3 {
			t.Errorf("the members are %v", sa.Members(mad.Broadcast))
		}
		run(t, on, 0, "mcm-rereg") // they are still a proxy's to change
	})
}

func TestOnARealPortHostsAreAProxys(t *testing.T) {
	virtually(t, model.Config{Ports: 8, Faults: model.Faults{Delay: ms}}, func(t *testing.T, on *target.Target, _ *model.SA) {
		on.Name, on.Guarded, on.OwnLIDs = target.Umad, true, false
		watch := &spy{filled: func(m mad.Message) {
			if m.Attribute() == mad.AttrMCMember && mad.MemberMGIDOf(m.Data()).Signature() != job.PrivateSignature {
				t.Errorf("joined %v", mad.MemberMGIDOf(m.Data()))
			}
		}}
		if text := summary(t, runnertest.Run(t, on, 0, watch.kind("failover"), "solicited-node")); !strings.Contains(text, "proxy") || !strings.Contains(text, "temporary") {
			t.Error(text)
		}
		wantNoGroups(t, on)
	})
}

func TestALargeStormDoesNotAllocate(t *testing.T) {
	virtually(t, model.Config{Ports: 40000, Faults: model.Faults{Delay: 350 * ms}}, func(t *testing.T, on *target.Target, _ *model.SA) {
		var count alloctest.Count
		metered := wrap("failover", func(s *job.Session, _ *job.Work) {
			stop := alloctest.Start()
			atEnd(s, func() { count = stop() })
		})
		r := runnertest.Run(t, on, 0, metered, "solicited-node=false") // there are too few MLIDs
		// Only the model allocates: its groups grow with their members, and its queue with the copies.
		if wantBack(t, r, 700*ms); count.All != count.InModel || count.InModel == 0 {
			t.Errorf("%+v", count)
		}
	})
}

var quickTakeover = []lab.SMOption{"sminfo_polling_timeout=300", "polling_retry_number=2"}

func TestEachCauseOnOpenSM(t *testing.T) {
	const ports = 32
	l := labtest.StartConfig(t, lab.Config{Ports: ports, SMOptions: quickTakeover})
	on, err := target.OnLab(l)
	if err != nil {
		t.Fatal(err)
	}
	members := func() int {
		out, err := labtest.Command(t, l, "saquery", "--smkey", "1", "MCMR").Output()
		if err != nil {
			t.Fatal(err)
		}
		return bytes.Count(out, []byte("PortGid"))
	}
	for _, cause := range []string{lab.Restart, lab.Crash, lab.Handover} {
		var joined int
		r := runnertest.Run(t, on, 0, failoverThen(func() { joined = members() }), "cause="+cause, "solicited-node", "give-up=1m")
		load := measured(t, r)
		f := load.Failover
		if joined != 4*ports || members() != 0 || strings.Contains(fmt.Sprint(f.Notes), "proxy") || f.DownNS == 0 || !slices.IsSorted([]int64{f.DownNS, f.MasterNS, f.LastToldNS}) ||
			f.TakeoverNS+f.RoutingNS+f.PortNS+f.QueueNS+f.AsleepNS+f.TablesNS != load.Back.Time.Max || load.Back.Time.Min < f.FirstToldNS {
			t.Errorf("saquery listed %d memberships\n%s", joined, summary(t, r))
		}
	}
}

// unlinking pulls a host's cable just before the SM is replaced.
type unlinking struct {
	*lab.Lab
	node string
}

func (u unlinking) Do(ctx context.Context, a lab.Action) (lab.Takeover, error) {
	if err := u.Unlink(u.node); err != nil {
		return lab.Takeover{}, err
	}
	return u.Lab.Do(ctx, a)
}

func TestNobodyWaitsForAHostThatTheNewMasterMisses(t *testing.T) {
	l := labtest.Start(t, 8)
	on, err := target.OnLab(l)
	if err != nil {
		t.Fatal(err)
	}
	on.Fabric = unlinking{l, "H5"}
	r := linux(t, on, 1, "cause=restart", "paths=0", "give-up=1m")
	wantFailed(t, r, map[uint64]string{l.GUIDs()[5]: causeGone})
	if load := measured(t, r); load.Back.Time.Count != 7 || load.DurationNS >= int64(time.Minute) {
		t.Error(summary(t, r))
	}
}

func TestHostsThatAreNotAskedToRegisterAgain(t *testing.T) {
	quiet := []lab.SMOption{"no_clients_rereg=TRUE"}
	r := linux(t, onLab(t, lab.Config{Ports: 8, SMOptions: quiet}), 1, "cause=restart")
	if len(r.Ports.Failed) != 8 || !strings.Contains(r.Ports.Failed[0].Cause, "sa_db_file") {
		t.Error(summary(t, r))
	}
	saved := []lab.SMOption{quiet[0], "sa_db_dump=TRUE", "sa_db_file=opensm-sa.dump"}
	r = linux(t, onLab(t, lab.Config{Ports: 8, SMOptions: saved}), 0, "cause=restart")
	if totals, _ := r.Totals(); totals.Requests.Sent != 0 || measured(t, r).Back.Time.Count != 8 {
		t.Error(summary(t, r))
	}
}

func TestNoHostComesBackWithoutABroadcastGroup(t *testing.T) {
	partitions := lab.SMOption("partition_config_file=testdata/no-ipoib.conf")
	on, err := target.OnLab(labtest.StartConfig(t, lab.Config{Ports: 4, SMOptions: []lab.SMOption{partitions}}))
	if err != nil {
		t.Fatal(err)
	}
	want := map[uint64]string{}
	for _, guid := range on.GUIDs() {
		want[guid] = "no IPoIB broadcast group"
	}
	wantFailed(t, runnertest.Run(t, on, exit.CodeFailed, Find("failover"), "cause=restart"), want)
	wantFailed(t, runnertest.Run(t, on, exit.CodeLimit, Find("failover"), "require=back<1m"), want)
}
