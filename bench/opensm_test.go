package bench

import (
	"fmt"
	"testing"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/internal/workload"
	"ibstress/mad"
	"ibstress/ring"
)

const (
	labPorts = 4096
	window   = 128
)

// rig is a lab with both clients: ibstress, and the bare loop.
type rig struct {
	*target.Target
	lab  *lab.Lab
	bare interface {
		run(b *testing.B, total int, fill func(i int, request *ring.MAD)) time.Duration
	}
	guids []uint64
}

func newRig(b *testing.B, over string) rig {
	l := labtest.StartConfig(b, lab.Config{Ports: labPorts, Link: over})
	t, err := target.OnLab(l)
	if err != nil {
		b.Fatal(err)
	}
	r := rig{Target: t, lab: l, guids: l.GUIDs()}
	if over == link.Direct {
		r.bare = dialBareDirect(b, l, t.Local.LID)
	} else {
		r.bare = dialBare(b, l, t.Local.SMLID, window)
	}
	return r
}

// tally adds up the turns of one side.
type tally struct {
	mads int64
	time time.Duration
}

func (t *tally) add(mads int64, d time.Duration) { t.mads, t.time = t.mads+mads, t.time+d }
func (t *tally) rate() float64                   { return float64(t.mads) / t.time.Seconds() }

// ours is load with the bare loop's window.
func (r rig) ours(b *testing.B, into *tally, kind string, flags ...string) {
	r.load(b, into, kind, append(flags, fmt.Sprint("window=", window), "timeout=1000")...)
}

// load runs a load as the command does, and adds what its headline counts.
func (r rig) load(b *testing.B, into *tally, kind string, flags ...string) {
	result := runnertest.Run(b, r.Target, 0, workload.Find(kind), flags...)
	totals, err := result.Totals()
	if err != nil {
		b.Fatal(err)
	}
	into.add(totals.Succeeded, time.Duration(totals.DurationNS))
}

// barePaths asks for the same paths as "path --pattern incast".
func (r rig) barePaths(b *testing.B, into *tally, rounds int) {
	total := rounds * len(r.guids)
	into.add(int64(total), r.bare.run(b, total, func(i int, request *ring.MAD) {
		path := mad.Path{SGID: r.Local.GID(r.guids[i%len(r.guids)]), DGID: r.Local.GID(r.guids[0]), NumbPath: 1, Reversible: true}
		path.Put(mad.Request(request, mad.Get, mad.AttrPath, mad.PathSGID|mad.PathDGID|mad.PathNumbPath|mad.PathReversible, 0).Data())
	}))
}

// bareRereg has a windowful of ports leave, then join, and so on: the order in
// which a closed loop sends them. OpenSM keeps that order, so none need wait.
func (r rig) bareRereg(b *testing.B, into *tally, rounds int) {
	member := func(method mad.Method, port int, request *ring.MAD) {
		record := mad.Member{MGID: mad.Broadcast, PortGID: r.Local.GID(r.guids[port%len(r.guids)]), JoinState: mad.FullMember}
		record.Put(mad.Request(request, method, mad.AttrMCMember, mad.JoinMask, 0).Data())
	}
	r.bare.run(b, len(r.guids), func(i int, request *ring.MAD) { member(mad.Set, i, request) })
	total := 2 * rounds * len(r.guids)
	into.add(int64(total), r.bare.run(b, total, func(i int, request *ring.MAD) {
		member([]mad.Method{mad.Delete, mad.Set}[i/window%2], i/(2*window)*window+i%window, request)
	}))
}

// versus gives the two sides turns, so that a change in the machine's load meets both.
func versus(b *testing.B, other string, ours, floor func(*tally)) {
	var us, them tally
	for b.Loop() {
		ours(&us)
		floor(&them)
		floor(&them)
		ours(&us)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(us.rate(), "ibstress-MADs/s")
	b.ReportMetric(them.rate(), other+"-MADs/s")
	b.ReportMetric(us.rate()/them.rate(), "ratio")
}

// BenchmarkOpenSM sets ibstress beside the bare loop, through ibsim and with one window.
func BenchmarkOpenSM(b *testing.B) {
	r := newRig(b, link.Ibsim)
	b.Run("mcm-rereg", func(b *testing.B) {
		versus(b, "bare", func(t *tally) { r.ours(b, t, "mcm-rereg", "rounds=2") }, func(t *tally) { r.bareRereg(b, t, 2) })
	})
	b.Run("path", func(b *testing.B) {
		versus(b, "bare", func(t *tally) { r.ours(b, t, "path", "pattern=incast", "rounds=8") }, func(t *tally) { r.barePaths(b, t, 8) })
	})
	b.Run("engine-alone", func(b *testing.B) {
		var alone, gets tally
		for b.Loop() {
			const mads = 4_000_000
			alone.add(mads, runEngine(b, mads))
			r.barePaths(b, &gets, 8)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(alone.rate(), "engine-MADs/s")
		b.ReportMetric(gets.rate(), "OpenSM-Gets/s")
		b.ReportMetric(alone.rate()/gets.rate(), "ratio")
	})
}
