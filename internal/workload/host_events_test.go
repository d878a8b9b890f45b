package workload

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/model"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/mad"
)

// timed is something that a test does at a time in the storm.
type timed struct {
	at time.Duration
	do func()
}

// scripted returns a failover in which the steps stand for the phase's events, and that shows its requests to filled.
func scripted(filled func(at time.Duration, m mad.Message), steps ...timed) *Entry {
	return wrap("failover", func(s *job.Session, work *job.Work) {
		var start time.Time
		var done atomic.Int64
		s.Run.EventsDue = func() int { return len(steps) - int(done.Load()) }
		watch := &spy{Workload: work.SA.Workload, filled: func(m mad.Message) {
			if start.IsZero() {
				start = time.Now()
				for _, step := range steps {
					time.AfterFunc(step.at, func() {
						step.do()
						done.Add(1)
					})
				}
			}
			if filled != nil {
				filled(time.Since(start), m)
			}
		}}
		work.SA.Workload = watch
	})
}

func isBroadcastJoin(m mad.Message, guid uint64) bool {
	r := mad.ParseMember(m.Data())
	return m.Attribute() == mad.AttrMCMember && r.MGID == mad.Broadcast && r.PortGID.GUID() == guid
}

// firstCopies keeps the times at which attempts began: those that come more than a gap after the one before.
func firstCopies(times []time.Duration, gap time.Duration) (firsts []time.Duration) {
	for i, at := range times {
		if i == 0 || at-times[i-1] > gap+ms {
			firsts = append(firsts, at.Round(100*ms))
		}
	}
	return firsts
}

func TestAHostRegistersAgainEveryTime(t *testing.T) {
	virtually(t, model.Config{Ports: 8, Faults: model.Faults{Delay: 10 * ms}}, func(t *testing.T, on *target.Target, sa *model.SA) {
		r := runnertest.Run(t, on, 0, scripted(nil, timed{100500 * time.Microsecond, sa.Reregister}, timed{300500 * time.Microsecond, sa.Reregister}))
		wantBack(t, r, 321*ms)
		if ops := measured(t, r).Ops; ops[opJoinMain].Succeeded != 3*8 || ops[opHostPath].Succeeded != 3*4*8 {
			t.Error(summary(t, r))
		}
	})
}

// The second event finds the first join under way: Linux repeats that, leaves, and joins anew.
func TestASecondTakeoverInMidStorm(t *testing.T) {
	virtually(t, model.Config{Ports: 8, Faults: model.Faults{Delay: 100 * ms}}, func(t *testing.T, on *target.Target, sa *model.SA) {
		wantBack(t, runnertest.Run(t, on, 0, scripted(nil, timed{50 * ms, sa.Reregister})), 500*ms)
	})
}

func TestAnEventEndsTheBackOff(t *testing.T) {
	virtually(t, model.Config{Ports: 4, Faults: model.Faults{Delay: ms}}, func(t *testing.T, on *target.Target, sa *model.SA) {
		var joins []time.Duration
		filled := func(at time.Duration, m mad.Message) {
			if at == 0 {
				sa.SetFaults(model.Faults{Loss: 1})
			}
			if isBroadcastJoin(m, 0x0002c90300000021) {
				joins = append(joins, at)
			}
		}
		open := func() { sa.SetFaults(model.Faults{Delay: ms}) }
		r := runnertest.Run(t, on, 0, scripted(filled, timed{70 * time.Second, sa.Reregister}, timed{74 * time.Second, open}), "max-silence=2m")
		want := []time.Duration{0, 5300 * ms, 12600 * ms, 23900 * ms, 43200 * ms, 62500 * ms, 70000 * ms, 75300 * ms}
		if got := firstCopies(joins, joinGap); !slices.Equal(got, want) {
			t.Errorf("the joins began at %v, and not at %v\n%s", got, want, summary(t, r))
		}
	})
}

func TestAFailedPathWaitsForTCPsNextSegment(t *testing.T) {
	virtually(t, model.Config{Ports: 2, Faults: model.Faults{Delay: ms}}, func(t *testing.T, on *target.Target, sa *model.SA) {
		var asks []time.Duration
		filled := func(at time.Duration, m mad.Message) {
			if at == 0 {
				sa.SetFaults(model.Faults{Loss: 1})
			}
			if m.Attribute() == mad.AttrPath && mad.PathSGIDOf(m.Data()).GUID() == 0x0002c90300000011 {
				asks = append(asks, at)
			}
		}
		runnertest.Run(t, on, 0, scripted(filled, timed{10 * time.Second, func() { sa.SetFaults(model.Faults{Delay: ms}) }}))
		want := []time.Duration{0, 1400 * ms, 3000 * ms, 6200 * ms, 12600 * ms}
		if got := firstCopies(asks, pathGap); !slices.Equal(got, want) {
			t.Errorf("it asked at %v, and not at %v", got, want)
		}
	})
}

func TestAHostComesBackAfterARelink(t *testing.T) {
	virtually(t, model.Config{Ports: 8, Faults: model.Faults{Delay: 10 * ms}}, func(t *testing.T, on *target.Target, sa *model.SA) {
		guid := sa.GUIDs()[5]
		unlink, relink := func() { _ = sa.Unlink(guid) }, func() { _ = sa.Relink(guid) }
		r := runnertest.Run(t, on, 0, scripted(nil, timed{100 * ms, unlink}, timed{599500 * time.Microsecond, relink}))
		wantBack(t, r, 620*ms)
		l := measured(t, r)
		if half, _ := l.Back.Until(50); half > int64(21*ms) || l.Failover.PortNS != int64(599500*time.Microsecond) {
			t.Error(summary(t, r))
		}
	})
}

// With a round trip of 10 ms, a stack that allows n requests needs one for each n of a host's 256 paths and 4 joins.
func TestAHostKeepsToItsStacksLimit(t *testing.T) {
	for stack, roundTrips := range map[HostStack]time.Duration{Linux: 3, OFED: 17} {
		virtually(t, model.Config{Ports: 300, Faults: model.Faults{Delay: 10 * ms}}, func(t *testing.T, on *target.Target, _ *model.SA) {
			wantBack(t, linux(t, on, 0, "paths=256", "host-stack="+string(stack)), roundTrips*10*ms)
		})
	}
}

// The last of 64 paths has waited 1.5 s for its turn, and so has expired. TCP sends again after 3 s.
func TestOFEDLetsWaitingRequestsExpire(t *testing.T) {
	virtually(t, model.Config{Ports: 65, Faults: model.Faults{Delay: 500 * ms}}, func(t *testing.T, on *target.Target, _ *model.SA) {
		var last time.Duration
		filled := func(at time.Duration, m mad.Message) {
			if m.Attribute() == mad.AttrPath {
				last = at
			}
		}
		r := runnertest.Run(t, on, 0, scripted(filled), "paths=64", "host-stack=ofed", "groups=0", "solicited-node=false")
		if ops := measured(t, r).Ops; ops[opHostPath].Succeeded != 65*64 || last < 1500*ms {
			t.Errorf("the last path was asked for at %v\n%s", last, summary(t, r))
		}
	})
}

func TestOnlyTheHostThatStaysAwayFails(t *testing.T) {
	virtually(t, model.Config{Ports: 16, Faults: model.Faults{Delay: 10 * ms}}, func(t *testing.T, on *target.Target, sa *model.SA) {
		gone := sa.GUIDs()[9]
		r := runnertest.Run(t, on, exit.CodeFailed, scripted(nil, timed{5 * ms, func() { _ = sa.Unlink(gone) }}, timed{30 * ms, sa.Reregister}), "paths=15")
		wantFailed(t, r, map[uint64]string{gone: causeGone})
		if l := measured(t, r); l.Back.Time.Count != 15 || l.DurationNS > int64(5*time.Second) {
			t.Error(summary(t, r))
		}
	})
}

// The events find requests in every state: under way, asleep, held back by the stack, and leaving.
func TestHostsComeBackFromAnyRunOfEvents(t *testing.T) {
	for seed := range uint64(8) {
		faults := model.Faults{Delay: 20 * ms, Loss: 0.05, Busy: 0.05, Seed: seed}
		virtually(t, model.Config{Ports: 24, Faults: faults}, func(t *testing.T, on *target.Target, sa *model.SA) {
			random := rand.New(rand.NewPCG(seed, 0))
			var steps []timed
			var at time.Duration
			next := func(do func()) {
				at += time.Duration(1+random.IntN(80)) * ms
				steps = append(steps, timed{at, do})
			}
			for range 6 {
				guid := sa.GUIDs()[2+random.IntN(22)]
				next(sa.Reregister)
				next(func() { _ = sa.Unlink(guid) })
				next(func() { _ = sa.Relink(guid) })
			}
			next(func() { sa.SetFaults(model.Faults{Delay: faults.Delay}) })
			r := runnertest.Run(t, on, 0, scripted(nil, steps...), "paths=23", "host-stack=ofed")
			if back := measured(t, r).Back; back.Time.Count != 24 {
				t.Errorf("seed %d:\n%s", seed, summary(t, r))
			}
			wantNoGroups(t, on)
		})
	}
}
