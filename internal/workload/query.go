package workload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/sa"
	"ibstress/internal/settings"
	"ibstress/mad"
	"ibstress/ring"
)

func init() {
	register(&job.Kind{
		Name: "query", SA: true, Usage: "ask for records, one to a request or as whole tables",
		Help: "A round asks for each port's node, port or link record, or 1,000 times for the broadcast group, for a\n" +
			"temporary service or for the SA's ClassPortInfo; with --table, 100 times for all records. Without\n" +
			"--rounds or --duration it runs one round, for 10 s at most.",
		New: func() job.Job { return new(query) },
	})
}

// record is a kind of record that can be asked for.
type record struct {
	attribute mad.Attribute
	size      int
	// byLID says that each port has one.
	byLID bool
}

var records = map[string]record{
	"node":          {mad.AttrNode, mad.NodeSize, true},
	"port":          {mad.AttrPortInfo, mad.PortInfoSize, true},
	"link":          {mad.AttrLink, mad.LinkSize, true},
	"mcmember":      {mad.AttrMCMember, mad.MemberSize, false},
	"service":       {mad.AttrService, mad.ServiceSize, false},
	"classportinfo": {mad.AttrClassPortInfo, mad.ClassPortInfoSize, false},
}

const (
	singlesInRound, tablesInRound = 1000, 100
	// tableWindow is the most tables that are in flight unasked: more can fill the port's receive queue.
	tableWindow = 8
)

// query is the job and the workload of query.
type query struct {
	name  string
	table bool

	record
	fabric
	failures failures
	template ring.MAD
	// echoed is how many leading bytes of the request's record a reply must repeat.
	echoed int
	// service is set while the temporary service may be registered.
	service *mad.Service
}

func (q *query) Options() []option.Option {
	return []option.Option{
		{Name: "record", Arg: "KIND", Default: "node", Usage: "node, port, link, mcmember, service or classportinfo",
			Parse: option.OneOf(&q.name, "node", "port", "link", "mcmember", "service", "classportinfo")},
		{Name: "table", Usage: "ask for all records at once, over RMPP; -t must cover the whole transfer", Parse: option.Bool(&q.table)},
	}
}

var errNoTables = errors.New("--table needs RMPP, and ibsim cuts a table to its first MAD: use a lab's direct link, a real port or --target model")

func (q *query) Check(s *settings.Run, _ *job.Load) error {
	q.record = records[q.name]
	switch {
	case q.table && q.attribute == mad.AttrClassPortInfo:
		return errors.New("there is only one ClassPortInfo, and no table of them")
	case q.table && s.OnIbsim():
		return errNoTables
	}
	return nil
}

func (q *query) Prepare(ctx context.Context, s *job.Session, l *job.Load) (err error) {
	if q.attribute == mad.AttrService {
		err = q.register(ctx, s, l)
	}
	key := s.Settings.Key
	switch {
	case err != nil:
	case q.table && !s.Target.RMPP:
		err = exit.Unavailable(errNoTables)
	case q.table:
		q.byLID = false
		mad.Request(&q.template, mad.GetTable, q.attribute, 0, key)
	case q.byLID:
		mad.Request(&q.template, mad.Get, q.attribute, mad.ByLID, key)
		if q.fabric, err = newRequests(s).resolve(ctx, s, l); err == nil {
			err = q.needLIDs()
		}
		q.failures = make(failures, len(q.mine))
	case q.attribute == mad.AttrMCMember: // with the key there would be a record for each member, and not one for the group
		group := mad.Member{MGID: mad.BroadcastOf(s.Settings.PKey())}
		group.Put(mad.Request(&q.template, mad.Get, q.attribute, mad.MemberMGID, 0).Data())
		q.echoed = len(group.MGID)
	case q.attribute == mad.AttrService:
		q.service.Put(mad.Request(&q.template, mad.Get, q.attribute, mad.ServiceIdentity, key).Data())
		q.echoed = 8 + len(q.service.GID)
	default:
		mad.Request(&q.template, mad.Get, q.attribute, 0, key)
	}
	return err
}

// register gives the SA a service to find, since "no records" would be a refusal and not an answer.
func (q *query) register(ctx context.Context, s *job.Session, l *job.Load) error {
	const forever = 1<<32 - 1
	q.service = &mad.Service{ID: job.PrivateSignature<<32 | uint64(rand.Uint32()), GID: s.Target.Local.GID(s.Target.Local.GUID), PKey: s.Settings.PKey(), Lease: forever}
	copy(q.service.Name[:], "ibstress.query")
	s.Report.Announce(fmt.Sprintf("a temporary service, ibstress.query, with the ID %#x", q.service.ID))
	set := sa.Question{Phase: "register", Op: "service"}
	q.service.Put(mad.Request(&set.Request, mad.Set, mad.AttrService, mad.ServiceIdentity|mad.ServiceLease|mad.ServiceName, s.Settings.Key).Data())
	reply, err := l.Client.Ask(ctx, set)
	switch {
	case err != nil:
		return err
	case reply == nil:
		return exit.Unavailable(errors.New("the SA does not answer the registration of a temporary service"))
	case reply.Status() != mad.OK:
		return fmt.Errorf("the SA refuses a temporary service with %v", reply.Status())
	}
	return nil
}

func (q *query) Work() job.Work {
	load := &engine.Load{Workload: q, Ops: []string{q.name}, Tasks: singlesInRound}
	if q.table {
		load.Ops, load.Tasks, load.Window = []string{q.name + "-table"}, tablesInRound, tableWindow
	} else if q.byLID {
		load.Tasks = int64(len(q.mine))
	}
	if load.Tasks == 0 {
		return job.Work{}
	}
	return job.Work{SA: load, Rounds: 1, Duration: sampleLength}
}

func (q *query) Start(*engine.Task) bool { return true }

func (q *query) Fill(t *engine.Task, request *ring.MAD) {
	if *request = q.template; q.byLID {
		mad.PutLID(request[mad.HeaderSize:], q.mine[t.ID].lid)
	}
}

func (q *query) Judge(t *engine.Task, reply []byte) engine.Verdict {
	m := mad.Message(reply)
	switch {
	case t.Status != 0:
		return engine.VerdictRefused
	case !mad.Holds(reply, 0), !q.table && !mad.Holds(reply, q.size):
		return engine.VerdictMalformed
	case q.table && m.Records() > 0 && m.RecordSize() < q.size,
		q.byLID && mad.LIDOf(m.Data()) != q.mine[t.ID].lid,
		!bytes.Equal(m.Data()[:q.echoed], q.template[mad.HeaderSize:][:q.echoed]):
		return engine.VerdictWrong
	case q.table:
		t.Records, t.Bytes = int32(m.Records()), int32(m.Records()*m.RecordSize())
	default:
		t.Records, t.Bytes = 1, int32(q.size+7)&^7
	}
	return engine.VerdictSucceeded
}

func (q *query) Next(t *engine.Task, end engine.End) bool {
	if q.byLID {
		q.failures.note(int(t.ID), stepQuery, t, end)
	}
	return false
}

func (q *query) Finish(ctx context.Context, s *job.Session, l *job.Load, _ bool) error {
	q.failures.report(s, l, q.guids())
	if q.service == nil {
		return nil
	}
	remove := sa.Question{Phase: "cleanup", Op: "service"}
	q.service.Put(mad.Request(&remove.Request, mad.Delete, mad.AttrService, mad.ServiceIdentity, s.Settings.Key).Data())
	reply, err := l.Client.Ask(ctx, remove)
	if reply == nil {
		s.Report.Fail(fmt.Sprintf("the temporary service %#x may remain", q.service.ID))
	}
	return err
}
