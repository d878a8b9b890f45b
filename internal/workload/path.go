package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/mad"
	"ibstress/results"
	"ibstress/ring"
)

func init() {
	register(&job.Kind{
		Name: "path", SA: true, Usage: "ask for paths between ports, as the start of a job does",
		Help: "A round is every ordered pair (all-to-all), every port to the first (incast), or every port to a\n" +
			"random other. Without --rounds or --duration it runs one round, for 10 s at most.",
		New: func() job.Job { return new(paths) },
	})
}

// sampleLength ends a read-only load that has been given no length: on a large fabric one round takes hours.
const sampleLength = 10 * time.Second

// paths is the job and the workload of path. A task is a pair, worked out from its ID.
type paths struct {
	pattern, by string
	seed        uint64
	byLID       bool
	// rdmaCM says that requests carry serviceID and qosClass.
	rdmaCM    bool
	serviceID uint64
	qosClass  uint16
	// to returns the destination of port i of mine in a task, as an index into all; -1 if it has none.
	to func(t *engine.Task, i int) int

	*requests
	fabric
	failures failures
	blame    blame
	// fruitless counts the refusals since a port was last found gone.
	fruitless atomic.Int64
	// sls counts the paths of each service level, under rdmaCM.
	sls [16]atomic.Int64
}

// After a refused path, a task asks whether its far end is gone, and then its near one.
const opFindGone = 1

// When routes are missing and no port is, only the first few refusals and then one in many start a search.
const eagerSearches, searchEvery = 16, 64

func (p *paths) Options() []option.Option {
	return []option.Option{
		{Name: "pattern", Arg: "NAME", Default: "all-to-all", Usage: "all-to-all, incast or random", Parse: option.OneOf(&p.pattern, "all-to-all", "incast", "random")},
		{Name: "by", Arg: "ADDRESS", Default: "gid", Usage: "name the ports by gid or by lid", Parse: option.OneOf(&p.by, "gid", "lid")},
		{Name: "service-id", Arg: "ID", Usage: "ask as rdma_cm does, for this service: 0x0106 and the port for TCP, such as 0x01061144", Parse: option.Int(&p.serviceID, 0, math.MaxUint64)},
		{Name: "qos-class", Arg: "N", Usage: "ask as rdma_cm does, with this QoS class: the IPv4 ToS", Parse: option.Int(&p.qosClass, 0, 1<<12-1)},
	}
}

func (p *paths) Check(_ *settings.Run, l *job.Load) error {
	p.seed, p.byLID = l.Seed, p.by == "lid"
	if p.rdmaCM = l.Options.Given("service-id", "qos-class"); p.rdmaCM && p.byLID {
		return errors.New("rdma_cm names ports by GID, so --service-id and --qos-class cannot go with --by lid")
	}
	if !l.Options.Given("service-id") {
		p.serviceID = mad.TCPServiceID
	}
	switch p.pattern {
	case "incast":
		p.to = func(*engine.Task, int) int { return int(p.full[0]) }
	case "random":
		p.to = func(t *engine.Task, i int) int {
			return p.peer(i, draw(p.seed, uint64(t.Round), uint64(p.first+i)))
		}
	default: // every port asks for its next neighbour, then for the one after, and so on
		p.to = func(t *engine.Task, i int) int {
			if shift := uint64(t.ID) / uint64(len(p.mine)); shift < p.peers(i) {
				return p.peer(i, shift)
			}
			return -1
		}
	}
	return nil
}

func (p *paths) Prepare(ctx context.Context, s *job.Session, l *job.Load) (err error) {
	p.requests = newRequests(s)
	if p.fabric, err = p.resolve(ctx, s, l); err == nil && p.byLID {
		err = p.needLIDs()
	}
	if p.rdmaCM {
		path := mad.Path{ServiceID: p.serviceID, QoSClass: p.qosClass, PKey: s.Settings.PKey(), NumbPath: 1, Reversible: true}
		path.Put(mad.Request(&p.pathByGID, mad.Get, mad.AttrPath, mad.RDMACMPathMask|mad.PathQoSClass, p.key).Data())
	}
	p.failures, p.blame = make(failures, len(p.mine)), make(blame, len(p.all))
	return cmp.Or(err, p.explainLimited(s))
}

func (p *paths) Work() job.Work {
	tasks := int64(len(p.mine))
	if tasks == 0 {
		return job.Work{}
	}
	if p.pattern == "all-to-all" {
		var most uint64
		for i := range p.mine {
			most = max(most, p.peers(i))
		}
		tasks *= int64(most)
	}
	return job.Work{
		SA: &engine.Load{Workload: p, Ops: []string{"path", "find-gone"}, Tasks: tasks}, Rounds: 1, Duration: sampleLength,
		Amend: func(l *results.Load) {
			all, limited := int64(len(p.all)), int64(len(p.all)-len(p.full))
			l.AllToAll = all*(all-1) - limited*(limited-1)
			if len(l.Ops) > opFindGone && l.Ops[opFindGone].Requests.Sent == 0 {
				l.Ops = l.Ops[:opFindGone]
			}
		},
	}
}

// Start leaves the source's index into mine in Step, and the destination's into all in Scratch.
func (p *paths) Start(t *engine.Task) bool {
	t.Step = int(t.ID % int64(len(p.mine)))
	to := p.to(t, t.Step)
	t.Scratch = uint64(to)
	return to >= 0
}

func (p *paths) Fill(t *engine.Task, request *ring.MAD) {
	switch from, to := &p.mine[t.Step], &p.all[t.Scratch]; {
	case t.Op == opFindGone:
		p.locate(request, to)
	case p.byLID:
		*request = p.pathByLID
		mad.PutPathLIDs(request[mad.HeaderSize:], from.lid, to.lid)
	default:
		p.path(request, from.guid, to.guid)
	}
}

func (p *paths) Judge(t *engine.Task, reply []byte) engine.Verdict {
	if t.Op == opFindGone {
		return p.blame.judge(t, reply, int(t.Scratch))
	}
	from, to := &p.mine[t.Step], &p.all[t.Scratch]
	if !p.byLID || t.Status != 0 || !mad.Holds(reply, mad.PathSize) {
		verdict := judgePath(t, reply, from.guid, to.guid)
		if p.rdmaCM && verdict == engine.VerdictSucceeded {
			p.sls[mad.PathSLOf(reply[mad.HeaderSize:])].Add(1)
		}
		return verdict
	}
	if slid, dlid := mad.PathLIDsOf(reply[mad.HeaderSize:]); slid != from.lid || dlid != to.lid {
		return engine.VerdictWrong
	}
	return engine.VerdictSucceeded
}

// Next looks for the end that is gone at once, since it may be back before the run ends.
func (p *paths) Next(t *engine.Task, end engine.End) bool {
	from, to := p.first+t.Step, int(t.Scratch)
	if t.Op == opFindGone {
		if t.Scratch = uint64(from); end == engine.Expected {
			p.fruitless.Store(0)
		}
		return end == engine.Succeeded && to != from
	}
	if end != engine.Refused || mad.Status(t.Status) != mad.NoRecords {
		p.failures.note(t.Step, stepPath, t, end)
		return false
	}
	if p.failures.note(t.Step, stepPath, t, engine.Expected); p.blame.noPath(from, to) { // it is not the asker's fault
		return false
	}
	n := p.fruitless.Add(1)
	t.Op = opFindGone
	return n <= eagerSearches || n%searchEvery == 0
}

func (p *paths) Finish(ctx context.Context, s *job.Session, l *job.Load, whole bool) (err error) {
	if whole {
		err = p.blame.check(ctx, l, p.requests, &p.fabric)
	}
	p.blame.report(s, &p.fabric, p.failures)
	p.failures.report(s, l, p.guids())
	if from, to, ok := p.blame.unexplained(); ok {
		s.Report.Fail(fmt.Sprintf("the SA had no path between ports that it knows, such as from %s to %s: it had no route, or they share no partition",
			human.GUID(p.all[from].guid), human.GUID(p.all[to].guid)))
	}
	p.reportSLs(s)
	return err
}

func (p *paths) reportSLs(s *job.Session) {
	var total int64
	for sl := range p.sls {
		total += p.sls[sl].Load()
	}
	for sl := range p.sls {
		if n := p.sls[sl].Load(); n > 0 {
			s.Report.Find("service_level", float64(sl), fmt.Sprintf("%s of the paths for service %#x and QoS class %d came back with SL %d",
				human.Percent(float64(n)/float64(total)), p.serviceID, p.qosClass, sl))
		}
	}
}
