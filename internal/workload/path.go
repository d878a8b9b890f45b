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
	"ibstress/mad"
	"ibstress/results"
	"ibstress/ring"
)

func init() {
	register[Path]("ask for paths between ports, as the start of a job does",
		"A round is every ordered pair (all-to-all), every port to the first (incast), or every port to a\n"+
			"random other. Without --rounds or --duration it runs one round, for 10 s at most.")
}

// Path is the load path: PathRecord Gets between the run's ports.
type Path struct {
	Pattern Pattern
	By      Address
	// With ServiceID or QoSClass it asks as rdma_cm does.
	ServiceID *uint64
	QoSClass  *uint16
	// ResolveTimeout has it ask at rdma_cm's timing too.
	ResolveTimeout time.Duration
	// Window is as in Paced.
	Window int
}

// Pattern says who asks for the path to whom.
type Pattern string

// The patterns.
const (
	AllToAll Pattern = "all-to-all"
	Incast   Pattern = "incast"
	Random   Pattern = "random"
)

// Address says how a request names ports.
type Address string

// The addresses.
const (
	ByGID Address = "gid"
	ByLID Address = "lid"
)

func (l *Path) options() option.List {
	return option.List{
		{Name: "pattern", Arg: "NAME", Value: option.OneOf(&l.Pattern, AllToAll, Incast, Random),
			Default: string(AllToAll), Usage: "all-to-all, incast or random"},
		{Name: "by", Arg: "ADDRESS", Value: option.OneOf(&l.By, ByGID, ByLID), Default: string(ByGID),
			Usage: "name the ports by gid or by lid"},
		{Name: "service-id", Arg: "ID", Value: option.Optional(&l.ServiceID, option.Hex[uint64](0, math.MaxUint64)),
			Usage: "ask as rdma_cm does, for this service: 0x0106 and the port for TCP, such as 0x01061144"},
		{Name: "qos-class", Arg: "N", Value: option.Optional(&l.QoSClass, option.Whole[uint16](0, 1<<12-1)),
			Usage: "ask as rdma_cm does, with this QoS class: the IPv4 ToS"},
		{Name: "resolve-timeout", Arg: "D", Value: option.One(&l.ResolveTimeout, option.Duration(10*time.Millisecond, time.Minute)),
			Usage: "ask as rdma_cm does with this timeout, such as 2s: 11 copies a tenth of it apart, and no retry"},
	}
}

// Kind implements job.Load.
func (l Path) Kind() job.Kind {
	return job.Kind{Name: "path", Safe: true, Window: l.Window, Options: l.options()}
}

func (l Path) asRDMACM() bool {
	return l.ServiceID != nil || l.QoSClass != nil || l.ResolveTimeout != 0
}

// copyGap returns the time between two copies of a request at rdma_cm's timing.
func (l Path) copyGap() time.Duration { return l.ResolveTimeout / (hostCopies - 1) }

// Check implements job.Checker.
func (l Path) Check(*job.Session) error {
	if l.asRDMACM() && l.By == ByLID {
		return errors.New("rdma_cm names ports by GID, so --service-id, --qos-class and --resolve-timeout " +
			"cannot go with --by lid")
	}
	return nil
}

// Prepare implements job.Load.
func (l Path) Prepare(ctx context.Context, s *job.Session) (_ job.Work, err error) {
	p := &paths{requests: newRequests(s), byLID: l.By == ByLID, rdmaCM: l.asRDMACM()}
	if p.roster, err = p.resolve(ctx); err != nil {
		return job.Work{}, err
	}
	if p.byLID {
		err = p.needLIDs()
	}
	if err = cmp.Or(err, p.explainLimited(s)); err != nil || len(p.mine) == 0 {
		return job.Work{}, err
	}
	if p.rdmaCM {
		p.serviceID = *cmp.Or(l.ServiceID, new(uint64(mad.TCPServiceID)))
		p.qosClass = *cmp.Or(l.QoSClass, new(uint16))
		path := mad.Path{ServiceID: p.serviceID, QoSClass: p.qosClass, PKey: s.PKey(), NumbPath: 1, Reversible: true}
		path.Put(s.Request(&p.pathByGID, mad.Get, mad.AttrPath, mad.RDMACMPathMask|mad.PathQoSClass))
	}
	p.failures = make(failures, len(p.mine))
	p.departures = make(departures, len(p.all))
	s.Finally(p.finish)
	load := &engine.Load{Workload: p, Ops: []string{"path", "find-gone"}, Tasks: p.follow(l.Pattern)}
	if l.ResolveTimeout != 0 {
		query := engine.Policy{Timeout: l.copyGap(), Copies: hostCopies}
		load.Policies = []engine.Policy{query, query}
	}
	return job.Work{SA: load, Rounds: 1, Duration: sampleLength, Amend: p.amend}, nil
}

// sampleLength ends a read-only load that has been given no length: on a large fabric one round takes hours.
const sampleLength = 10 * time.Second

// paths is the workload of Path. A task is a pair, worked out from its ID.
type paths struct {
	*requests
	roster
	byLID bool
	// rdmaCM says that requests carry serviceID and qosClass.
	rdmaCM    bool
	serviceID uint64
	qosClass  uint16
	// to returns the destination of port i of mine in a task, as an index into all; -1 if it has none.
	to func(t *engine.Task, i int) int

	failures   failures
	departures departures
	// fruitless counts the refusals since a port was last found gone.
	fruitless atomic.Int64
	// sls counts the paths of each service level, under rdmaCM.
	sls [16]atomic.Int64
}

// After a refused path, a task asks whether its far end is gone, and then its near one.
const opFindGone = 1

// When routes are missing and no port is, only the first few refusals and then one in many start a search.
const eagerSearches, searchEvery = 16, 64

// follow chooses the pairs, and returns the tasks of a round.
func (p *paths) follow(pattern Pattern) int64 {
	switch seed := p.session.Seed(); pattern {
	case Incast:
		p.to = func(*engine.Task, int) int { return int(p.full[0]) }
		return int64(len(p.mine))
	case Random:
		p.to = func(t *engine.Task, i int) int { return p.peer(i, draw(seed, uint64(t.Round), uint64(p.first+i))) }
		return int64(len(p.mine))
	}
	// Every port asks for its next neighbour, then for the one after, and so on.
	p.to = func(t *engine.Task, i int) int {
		if shift := uint64(t.ID) / uint64(len(p.mine)); shift < p.peers(i) {
			return p.peer(i, shift)
		}
		return -1
	}
	var most uint64
	for i := range p.mine {
		most = max(most, p.peers(i))
	}
	return int64(len(p.mine)) * int64(most)
}

func (p *paths) amend(l *results.Load) {
	all := int64(len(p.all))
	limited := all - int64(len(p.full))
	l.AllToAll = all*(all-1) - limited*(limited-1)
	if len(l.Ops) > opFindGone && l.Ops[opFindGone].Requests.Sent == 0 {
		l.Ops = l.Ops[:opFindGone]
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
		return p.departures.judge(t, reply, int(t.Scratch))
	}
	from, to := &p.mine[t.Step], &p.all[t.Scratch]
	template := &p.pathByGID
	if p.byLID {
		template = &p.pathByLID
	}
	verdict := p.judgePathOf(t, reply, template, from, to)
	if p.rdmaCM && verdict == engine.VerdictSucceeded {
		p.sls[mad.PathSLOf(reply[mad.HeaderSize:])].Add(1)
	}
	return verdict
}

// Next looks for the end that is gone at once, since it may be back before the run ends.
func (p *paths) Next(t *engine.Task, end engine.End) bool {
	from, to := p.first+t.Step, int(t.Scratch)
	if t.Op == opFindGone {
		t.Scratch = uint64(from)
		if end == engine.Expected {
			p.fruitless.Store(0)
		}
		return end == engine.Succeeded && to != from
	}
	if end != engine.Refused || mad.Status(t.Status) != mad.NoRecords {
		p.failures.note(t.Step, stepPath, t, end)
		return false
	}
	p.failures.note(t.Step, stepPath, t, engine.Expected) // it is not the asker's fault
	if p.departures.noPath(from, to) {
		return false
	}
	n := p.fruitless.Add(1)
	t.Op = opFindGone
	return n <= eagerSearches || n%searchEvery == 0
}

func (p *paths) finish(ctx context.Context, whole bool) (err error) {
	s := p.session
	if whole {
		err = p.departures.check(ctx, p.requests, &p.roster)
	}
	p.departures.report(s, &p.roster, p.failures)
	p.failures.report(s, p.guids())
	if from, to, ok := p.departures.unexplained(); ok {
		s.Fail(fmt.Sprintf("the SA had no path between ports that it knows, such as from %s to %s: "+
			"it had no route, or they share no partition", human.GUID(p.all[from].guid), human.GUID(p.all[to].guid)))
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
			s.Find("service_level", float64(sl),
				fmt.Sprintf("%s of the paths for service %#x and QoS class %d came back with SL %d",
					human.Percent(float64(n)/float64(total)), p.serviceID, p.qosClass, sl))
		}
	}
}
