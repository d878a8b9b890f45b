package engine_test

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"ibstress/engine"
	"ibstress/internal/alloctest"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/model"
	"ibstress/mad"
	"ibstress/umadio"
)

// wasteful is a storm that allocates.
type wasteful struct {
	*storm
	last []byte
}

func (w *wasteful) Start(*engine.Task) bool {
	w.last = make([]byte, 64)
	return true
}

// allocations runs a rig, and counts what its workers allocate from its first request to its last.
func (r *rig) allocations() (int64, outcome) {
	stop := alloctest.Start()
	o := r.run()
	return stop().All, o
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	const ports, rounds = 64, 50
	check := func(t *testing.T, rig *rig) {
		rig.load.Rounds, rig.load.Adapt, rig.load.DetectLoss = rounds, true, true
		rig.run() // the model's group gets its members
		if n, o := rig.allocations(); n != 0 || o.Succeeded != 2*ports*rounds {
			t.Errorf("%d allocations; %d operations succeeded", n, o.Succeeded)
		}
	}
	virtual := func(name string, test func(t *testing.T)) { t.Run(name, func(t *testing.T) { synctest.Test(t, test) }) }
	virtual("an allocation is seen", func(t *testing.T) {
		rig := newRig(t, ports, 1, model.Faults{})
		rig.load.Workload = &wasteful{storm: rig.work}
		if n, _ := rig.allocations(); n < ports {
			t.Errorf("%d allocations", n)
		}
	})
	virtual("model", func(t *testing.T) { check(t, newRig(t, ports, 1, model.Faults{})) })
	virtual("paced, with faults", func(t *testing.T) {
		rig := newRig(t, ports, 1, model.Faults{Loss: 0.01, Late: 0.01, Repeat: 0.01, Busy: 0.01, Garbage: 0.01})
		rig.load.Timeout, rig.load.Retries, rig.load.QPS, rig.load.Poisson = time.Millisecond, 30, 40000, true
		check(t, rig)
	})
	t.Run("ibsim", func(t *testing.T) {
		l := labtest.StartOnIbsim(t, ports)
		sim, err := umadio.DialSim(umadio.SimConfig{Socket: l.SockName(), Host: l.Host()})
		if err != nil {
			t.Fatal(err)
		}
		defer sim.Close()
		rig := rigOn(t, model.Config{Ports: ports}, 0)
		rig.taps, rig.work.guids = []*tap{{Transport: sim, limits: sim.Limits()}}, l.GUIDs()
		rig.config.Responder = mad.SA{Local: mad.MakeGID(sim.Port().Prefix, sim.Port().GUID)}
		check(t, rig)
	})
}

// paths is a storm without its joins.
type paths struct{ *storm }

func (paths) Start(t *engine.Task) bool {
	t.Op = opPath
	return true
}

func TestAWholeFabricInFlight(t *testing.T) {
	const window = 262144
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t, window/8, 1, model.Faults{Delay: time.Second})
		rig.load.Workload, rig.load.Exclusive, rig.load.Rounds, rig.load.Window = paths{rig.work}, false, 16, window
		n, o := rig.allocations()
		if n != 0 || rig.taps[0].deepest != window || o.Succeeded != 2*window || o.Totals.DurationNS != 2e9 || o.Loads[0].Window.Max != window {
			t.Errorf("%d allocations, %d in flight; %d succeeded in %d ns", n, rig.taps[0].deepest, o.Succeeded, o.Totals.DurationNS)
		}
		// Now each reply comes while another request has its place in the window.
		rig.load.Timeout, rig.load.Retries = 700*time.Millisecond, 0
		if o = rig.run(); o.Requests.Answered != 0 || o.Strays.Late < 2*window || o.Strays.Repeated+o.Strays.Foreign != 0 {
			t.Errorf("%+v; %+v", o.Requests, o.Strays)
		}
	})
}

func TestMemoryFollowsTheWindowInUse(t *testing.T) {
	allocated := func(rig *rig) (uint64, outcome) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		o := rig.run()
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc, o
	}
	synctest.Test(t, func(t *testing.T) {
		few := newRig(t, 64, 1, model.Faults{})
		few.load.Window = engine.MaxWindow
		if bytes, _ := allocated(few); bytes > 12<<20 {
			t.Errorf("64 ports took %d bytes", bytes)
		}
		paced := newRig(t, 64, 1, model.Faults{Delay: 100 * time.Millisecond})
		paced.load.Exclusive, paced.load.Workload, paced.load.Pace = false, paths{paced.work}, engine.Pace{QPS: 50000, Duration: 150 * time.Millisecond}
		if bytes, o := allocated(paced); bytes > 24<<20 || paced.taps[0].deepest < 5000 || o.Loads[0].Plan.BehindNS > 0 {
			t.Errorf("%d in flight took %d bytes; %+v", paced.taps[0].deepest, bytes, o.Loads[0].Plan)
		}
	})
}
