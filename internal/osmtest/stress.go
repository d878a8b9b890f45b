package osmtest

import (
	"cmp"

	"ibstress/engine"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/ring"
)

// osmtest's stress modes.
const (
	StressPortTable = iota + 1
	StressWholeTables
	StressPairTables
	StressPathGet
)

// stressModes has osmtest's number of queries in each mode, and what they ask for.
var stressModes = [...]struct {
	queries int64
	asks    string
}{
	StressPortTable:   {100_000, "this port's record"},
	StressWholeTables: {4000, "whole tables, of which that of the paths grows with the square of the ports"},
	StressPairTables:  {20_000, "the paths of each pair of CA ports"},
	StressPathGet:     {100_000, "the path to the SM"},
}

// NeedsRMPP is why StressWholeTables cannot run on ibsim.
const NeedsRMPP = "needs RMPP, which the target lacks"

// StressConfig describes a stress load.
type StressConfig struct {
	Mode int
	// Queries, if not 0, replaces osmtest's count for the mode.
	Queries    int64
	Key        uint64
	LID, SMLID uint16
	RMPP       bool
	// CAs are the ends of the paths of StressPairTables.
	CAs []mad.GID
}

// stress is the workload of all modes. Task n sends template n, counting round and round.
type stress struct {
	StressConfig
	templates []ring.MAD
	sizes     []int
}

// Load returns the workload's side of the load, of which one round is the whole.
func (c StressConfig) Load() *engine.Load {
	w, l := &stress{StressConfig: c}, &engine.Load{Tasks: stressModes[c.Mode].queries}
	add := func(op string, size int, r sa.Request) {
		var m ring.MAD
		r.Put(&m, c.Key)
		l.Ops = append(l.Ops, op)
		w.sizes = append(w.sizes, size)
		w.templates = append(w.templates, m)
	}
	switch c.Mode {
	case StressPortTable:
		add("port-table", mad.PortInfoSize, sa.GetAt(mad.AttrPortInfo, mad.ByLID, c.LID).Table())
	case StressWholeTables:
		add("node-table", mad.NodeSize, sa.Get(mad.AttrNode, 0, nil).Table())
		add("path-table", mad.PathSize, sa.Get(mad.AttrPath, 0, nil).Table())
		add("port-table", mad.PortInfoSize, sa.Get(mad.AttrPortInfo, 0, nil).Table())
		// The SM builds each table whole, and that of the paths grows with the square of the ports.
		l.Window = len(l.Ops)
	case StressPairTables:
		allPaths := pathRequest(mad.PathSGID|mad.PathDGID|mad.PathNumbPath, mad.Path{NumbPath: 127})
		add("path-table", mad.PathSize, allPaths.Table())
		pairs := int64(len(c.CAs)) * int64(len(c.CAs))
		l.Tasks = (l.Tasks + pairs - 1) / pairs * pairs
	case StressPathGet:
		add("path", mad.PathSize, pathRequest(mad.PathSLID|mad.PathDLID, mad.Path{SLID: c.LID, DLID: c.SMLID}))
	}
	l.Workload, l.Tasks = w, cmp.Or(c.Queries, l.Tasks)
	return l
}

func (w *stress) Start(t *engine.Task) bool {
	t.Op = int(t.ID % int64(len(w.templates)))
	return true
}

func (w *stress) pair(t *engine.Task) (from, to mad.GID) {
	n := int64(len(w.CAs))
	return w.CAs[t.ID/n%n], w.CAs[t.ID%n]
}

func (w *stress) Fill(t *engine.Task, m *ring.MAD) {
	*m = w.templates[t.Op]
	if w.Mode == StressPairTables {
		p := mad.Path{NumbPath: 127}
		p.SGID, p.DGID = w.pair(t)
		p.Put(m[mad.HeaderSize:])
	}
}

func (w *stress) Judge(t *engine.Task, reply []byte) engine.Verdict {
	m, size := mad.Message(reply), w.sizes[t.Op]
	switch table := w.Mode != StressPathGet; {
	case !mad.Holds(m, 0):
		return engine.VerdictMalformed
	case t.Status != 0:
		return engine.VerdictRefused
	case w.Mode == StressPairTables && (m.RecordSize() == 0 || len(m.Data()) == 0):
		return engine.VerdictExpected // the two share no partition
	case !mad.Holds(m, size), table && m.RecordSize() < size, !w.fits(t, m.Data()):
		return engine.VerdictWrong
	case table && w.RMPP:
		if len(m.Data())%m.RecordSize() != 0 {
			return engine.VerdictWrong
		}
		t.Records, t.Bytes = int32(m.Records()), int32(len(m.Data()))
	default:
		t.Records, t.Bytes = 1, int32(size)
	}
	return engine.VerdictSucceeded
}

// fits reports whether a reply's first record is one that the task asked for.
func (w *stress) fits(t *engine.Task, record []byte) bool {
	switch w.Mode {
	case StressPortTable:
		return mad.LIDOf(record) == w.LID
	case StressPairTables:
		from, to := w.pair(t)
		p := mad.ParsePath(record)
		return p.SGID == from && p.DGID == to
	case StressPathGet:
		p := mad.ParsePath(record)
		return p.SLID == w.LID && p.DLID == w.SMLID
	}
	return true
}

func (*stress) Next(*engine.Task, engine.End) bool { return false }
