package workload

import (
	"maps"
	"runtime"
	"strings"
	"sync"
	"testing"

	"ibstress/internal/model"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/mad"
)

func TestPathAndQuery(t *testing.T) {
	onBoth(t, func(t *testing.T, on *target.Target) {
		for _, by := range []string{"by=gid", "by=lid"} {
			r := runOn(t, on, append(on.GUIDs()[:20], stranger), 1, "path", by)
			wantSucceeded(t, r, 20*19)
			wantFailed(t, r, map[uint64]string{stranger: "unknown to the SM"})
		}
		for name, record := range layouts {
			want := int64(singlesInRound)
			if record.byLID {
				want = testPorts
			}
			if op := measured(t, run(t, on, 0, "query", "record="+string(name))).Ops[0]; op.Succeeded != want || op.Records != want {
				t.Errorf("%s: %d replies held %d records, want %d", name, op.Succeeded, op.Records, want)
			}
		}
	})
}

func TestTablesCountTheirRecords(t *testing.T) {
	on := onModel(model.Faults{})
	for range 2 { // the second finds one service again, as the first has removed its own
		op := measured(t, run(t, on, 0, "query", "record=service", "table")).Ops[0]
		if op.Records != tablesInRound || op.Bytes != tablesInRound*mad.ServiceSize {
			t.Errorf("%d records in %d bytes", op.Records, op.Bytes)
		}
	}
}

func TestPatterns(t *testing.T) {
	type pair struct{ from, to uint64 }
	pairs := func(flags ...string) map[pair]int {
		var lock sync.Mutex
		seen := map[pair]int{}
		watch := &spy{filled: func(m mad.Message) {
			lock.Lock()
			defer lock.Unlock()
			seen[pair{mad.PathSGIDOf(m.Data()).GUID(), mad.PathDGIDOf(m.Data()).GUID()}]++
		}}
		runnertest.Run(t, onModel(model.Faults{}), 0, watch.kind("path"), append(flags, "timeout=5000")...)
		return seen
	}
	all := pairs("shard=0/3")
	maps.Copy(all, pairs("shard=1/3", "workers=2"))
	maps.Copy(all, pairs("shard=2/3"))
	for p, n := range all {
		if p.from == p.to || n != 1 || len(all) != testPorts*(testPorts-1) {
			t.Fatalf("all-to-all asked for %d pairs, and for %x %d times", len(all), p, n)
		}
	}
	for p := range pairs("pattern=incast") {
		if p.to != onModel(model.Faults{}).GUIDs()[0] {
			t.Fatalf("incast asked for %x", p)
		}
	}
	first := pairs("pattern=random", "rounds=5", "seed=7")
	if len(first) < 4*testPorts || !maps.Equal(first, pairs("pattern=random", "rounds=5", "seed=7", "workers=3")) || maps.Equal(first, pairs("pattern=random", "rounds=5", "seed=8")) {
		t.Error("the random pairs are not those of their seed")
	}
}

func TestWrongRepliesAreNoSuccess(t *testing.T) {
	for _, load := range [][]string{{"path"}, {"path", "by=lid"}, {"query"}, {"query", "record=service"}, {"mcm-rereg"}, {"mcm-churn"}} {
		watch := &spy{replied: func(m mad.Message) { clear(m.Data()) }}
		if r := runnertest.Run(t, onModel(model.Faults{}), 1, watch.kind(load[0]), load[1:]...); r.RatePerS != 0 || measured(t, r).Ops[0].Wrong == 0 {
			t.Errorf("%v: wrong replies gave a rate of %v", load, r.RatePerS)
		}
	}
}

func TestChurn(t *testing.T) {
	onBoth(t, func(t *testing.T, on *target.Target) {
		r := run(t, on, 0, "mcm-churn", "rounds=3")
		wantSucceeded(t, r, 3*testPorts, 0, 3*testPorts, 0)
		if n := finding(t, r, "distinct_mlids").Value; n != testPorts {
			t.Errorf("a group for each port took %v MLIDs", n)
		}
		wantSucceeded(t, run(t, on, 0, "mcm-churn", "groups=3", "members=4", "rounds=5", "join-state=9", "leave-state=1"), 15, 45, 60, 60)
		if r := run(t, on, 1, "mcm-churn", "groups=1100"); measured(t, r).Ops[0].Failed != 1100-1023 || finding(t, r, "first_refusal").Value != 1023 || finding(t, r, "leaked_mlids").Value != 0 {
			t.Errorf("running out of MLIDs gave %v", r.Findings)
		}
		run(t, on, 0, "mcm-churn", "groups=1", "rounds=1500", "join-state=1", "leave-state=1")
		r = run(t, on, 1, "mcm-churn", "groups=1", "rounds=1500", "join-state=9", "leave-state=1")
		if finding(t, r, "leaked_mlids").Value != 1023 || !strings.Contains(r.Errors[0], "leak") {
			t.Errorf("the leak gave %v, %v", r.Findings, r.Errors)
		}
	})
}

func TestFailoverAndRemove(t *testing.T) {
	onBoth(t, func(t *testing.T, on *target.Target) {
		r := run(t, on, 0, "failover", "groups=3", "paths=5", "rounds=2")
		wantSucceeded(t, r, testPorts, 4*testPorts, 5*testPorts)
		if totals, _ := r.Totals(); totals.Succeeded != 2*10*testPorts || measured(t, r).Back.FirstTry != testPorts {
			t.Errorf("two storms made %d operations", totals.Succeeded)
		}
		run(t, on, 0, "mcm-rereg", "create", "group=ff12:1b57:1:2::1")
		run(t, on, 0, "mcm-rereg", "create", "group=ff12:1b57:1:3::1")
		wantSucceeded(t, run(t, on, 0, "mcm-remove", "group=ff12:1b57:1:2::"), 2*testPorts, testPorts)
		wantSucceeded(t, run(t, on, 0, "mcm-remove", "group=ff12:1b57:1:3::"), 2*testPorts, testPorts)
		// All MLIDs are to be had again, so no group of either remains.
		run(t, on, 0, "mcm-churn", "groups=1023")
	})
}

// The runtime and the lab allocate now and then, so one clean stretch is the proof.
func TestLoadsDoNotAllocate(t *testing.T) {
	const stretch, stretches = 600, 12
	onBoth(t, func(t *testing.T, on *target.Target) {
		for _, load := range [][]string{
			{"mcm-rereg", "rounds=60"}, {"path", "rounds=2"}, {"path", "pattern=random", "by=lid", "rounds=120"}, {"query", "rounds=120"},
			{"query", "record=mcmember", "rounds=8"}, {"mcm-churn", "members=2", "rounds=30"}, {"failover", "groups=60", "paths=63"},
		} {
			var stats runtime.MemStats
			var before uint64
			sent, least := 0, ^uint64(0)
			watch := &spy{filled: func(mad.Message) {
				if sent++; sent%stretch == 0 {
					runtime.ReadMemStats(&stats)
					least, before = min(least, stats.Mallocs-before), stats.Mallocs
				}
			}}
			if runnertest.Run(t, on, 0, watch.kind(load[0]), append(load[1:], "timeout=5000")...); least != 0 || sent < stretch*stretches {
				t.Errorf("%v: %d allocations in the best %d of %d requests", load, least, stretch, sent)
			}
		}
	})
}

func TestPortsWithoutATurnAreNotDone(t *testing.T) {
	for _, kind := range []string{"mcm-churn", "path", "query"} {
		r := run(t, onModel(model.Faults{}), 0, kind, "qps=1", "duration=20ms")
		if r.Ports.Unreached != testPorts-1 {
			t.Errorf("%s: %d ports unreached", kind, r.Ports.Unreached)
		}
	}
}
