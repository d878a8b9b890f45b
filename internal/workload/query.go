package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/ring"
)

func init() {
	register[Query]("ask for records, one to a request or as whole tables",
		"A round asks for each port's node, port or link record, or 1,000 times for the broadcast group, for a\n"+
			"temporary service or for the SA's ClassPortInfo; with --table, 100 times for all records. Without\n"+
			"--rounds or --duration it runs one round, for 10 s at most.")
}

// Query is the load query: Gets, or with Table GetTables, of one kind of record.
type Query struct {
	Record Record
	Table  bool
	// Window is as in Paced.
	Window int
}

// Record is a kind of record that can be asked for.
type Record string

// The records.
const (
	NodeRecord     Record = "node"
	PortInfoRecord Record = "port"
	LinkRecord     Record = "link"
	MCMemberRecord Record = "mcmember"
	ServiceRecord  Record = "service"
	ClassPortInfo  Record = "classportinfo"
)

// layout is how a record is asked for.
type layout struct {
	attribute mad.Attribute
	size      int
	// byLID says that each port has one.
	byLID bool
}

var layouts = map[Record]layout{
	NodeRecord:     {mad.AttrNode, mad.NodeSize, true},
	PortInfoRecord: {mad.AttrPortInfo, mad.PortInfoSize, true},
	LinkRecord:     {mad.AttrLink, mad.LinkSize, true},
	MCMemberRecord: {mad.AttrMCMember, mad.MemberSize, false},
	ServiceRecord:  {mad.AttrService, mad.ServiceSize, false},
	ClassPortInfo:  {mad.AttrClassPortInfo, mad.ClassPortInfoSize, false},
}

const (
	singlesInRound, tablesInRound = 1000, 100
	// tableWindow is the most tables that are in flight unasked: more can fill the port's receive queue.
	tableWindow = 8
)

func (l *Query) options() option.List {
	return option.List{
		{Name: "record", Arg: "KIND", Default: string(NodeRecord),
			Value: option.OneOf(&l.Record, NodeRecord, PortInfoRecord, LinkRecord, MCMemberRecord, ServiceRecord, ClassPortInfo),
			Usage: "node, port, link, mcmember, service or classportinfo"},
		{Name: "table", Value: option.Bool(&l.Table),
			Usage: "ask for all records at once, over RMPP; -t must cover the whole transfer"},
	}
}

// Kind implements job.Load.
func (l Query) Kind() job.Kind {
	return job.Kind{Name: "query", Safe: true, Window: l.Window, Options: l.options()}
}

var errNoTables = errors.New("--table needs RMPP, and ibsim cuts a table to its first MAD: " +
	"use a lab's direct link, a real port or --target model")

// Check implements job.Checker.
func (l Query) Check(s *job.Session) error {
	switch {
	case l.Table && l.Record == ClassPortInfo:
		return errors.New("there is only one ClassPortInfo, and no table of them")
	case l.Table && s.Plan.OnIbsim():
		return errNoTables
	}
	return nil
}

// Prepare implements job.Load.
func (l Query) Prepare(ctx context.Context, s *job.Session) (_ job.Work, err error) {
	l.options().FillDefaults()
	q := &query{requests: newRequests(s), layout: layouts[l.Record], table: l.Table}
	q.ofFabric = q.byLID
	load := &engine.Load{Workload: q, Ops: []string{string(l.Record)}, Tasks: singlesInRound}
	var service mad.Service
	if l.Record == ServiceRecord {
		service, err = temporaryService(ctx, s)
	}
	switch {
	case err != nil:
	case l.Table && !s.Run.Target.RMPP:
		err = exit.Unavailable(errNoTables)
	case l.Table:
		q.byLID = false
		s.Request(&q.template, mad.GetTable, q.attribute, 0)
		load = &engine.Load{Workload: q, Ops: []string{load.Ops[0] + "-table"}, Tasks: tablesInRound, Window: tableWindow}
	case q.byLID:
		err = q.askForEachPort(ctx, s)
		load.Tasks = int64(len(q.mine))
	case l.Record == MCMemberRecord: // with the key there would be a record for each member, and not one for the group
		group := mad.Member{MGID: mad.BroadcastOf(s.PKey())}
		group.Put(mad.Request(&q.template, mad.Get, q.attribute, mad.MemberMGID, 0).Data())
		q.echoed = len(group.MGID)
	case l.Record == ServiceRecord:
		service.Put(s.Request(&q.template, mad.Get, q.attribute, mad.ServiceIdentity))
		q.echoed = 8 + len(service.GID)
	default:
		s.Request(&q.template, mad.Get, q.attribute, 0)
	}
	if err != nil || load.Tasks == 0 {
		return job.Work{}, err
	}
	return job.Work{SA: load, Rounds: 1, Duration: sampleLength}, nil
}

// temporaryService gives the SA a service to find, since "no records" would be a refusal and not an answer.
func temporaryService(ctx context.Context, s *job.Session) (mad.Service, error) {
	id := job.PrivateSignature<<32 | uint64(rand.Uint32())
	service := mad.Service{ID: id, GID: s.LocalGID(), PKey: s.PKey(), Lease: mad.Forever}
	copy(service.Name[:], "ibstress.query")
	s.Announce(fmt.Sprintf("a temporary service, ibstress.query, with the ID %#x", id))
	s.Finally(func(ctx context.Context, _ bool) error {
		var remove ring.MAD
		service.Put(s.Request(&remove, mad.Delete, mad.AttrService, mad.ServiceIdentity))
		reply, err := s.Ask(ctx, "cleanup", "service", &remove)
		if reply == nil {
			s.Fail(fmt.Sprintf("the temporary service %#x may remain", id))
		}
		return err
	})
	var set ring.MAD
	service.Put(s.Request(&set, mad.Set, mad.AttrService, mad.ServiceIdentity|mad.ServiceLease|mad.ServiceName))
	reply, err := s.Ask(ctx, "register", "service", &set)
	switch {
	case err != nil:
	case reply == nil:
		err = exit.Unavailable(errors.New("the SA does not answer the registration of a temporary service"))
	case reply.Status() != mad.OK:
		err = fmt.Errorf("the SA refuses a temporary service with %v", reply.Status())
	}
	return service, err
}

// query is the workload of Query.
type query struct {
	*requests
	layout
	// ofFabric says that the records describe ports.
	table, ofFabric bool
	roster
	failures failures
	template ring.MAD
	// echoed is how many leading bytes of the request's record a reply must repeat.
	echoed int
}

func (q *query) askForEachPort(ctx context.Context, s *job.Session) (err error) {
	s.Request(&q.template, mad.Get, q.attribute, mad.ByLID)
	if q.roster, err = q.resolve(ctx); err != nil {
		return err
	}
	if err := q.needLIDs(); err != nil {
		return err
	}
	if q.attribute == mad.AttrLink {
		if err := q.leaveOutHiddenLinks(ctx, s); err != nil {
			return err
		}
	}
	q.failures = make(failures, len(q.mine))
	s.Finally(func(context.Context, bool) error {
		q.failures.report(s, q.guids())
		return nil
	})
	return nil
}

// leaveOutHiddenLinks drops the limited members of which the SA shows no link. OpenSM gives a switch's
// port the P_Keys of its host, and shows a link only if its ends share a partition, which two limited members do not.
func (q *query) leaveOutHiddenLinks(ctx context.Context, s *job.Session) error {
	if len(q.full) == len(q.all) {
		return nil
	}
	shown := slices.Clone(q.mine)
	_, err := s.Pass(ctx, "probe-links", each(len(q.mine), []string{string(LinkRecord)}, &sa.Steps{
		OnStart: func(t *engine.Task) bool { return q.mine[t.ID].limited },
		OnFill:  q.Fill,
		OnJudge: func(t *engine.Task, _ []byte) engine.Verdict {
			if mad.Status(t.Status) == mad.NoRecords {
				shown[t.ID] = endpoint{}
			}
			return engine.VerdictExpected // the load itself judges any other answer
		},
	}))
	shown = slices.DeleteFunc(shown, endpoint.missing)
	switch hidden := len(q.mine) - len(shown); {
	case err != nil:
	case hidden == len(q.all):
		err = exit.Usagef("all of these ports are limited members, whose links the SA does not show: list a full member too")
	case hidden > 0:
		s.Warn(fmt.Sprintf("the SA does not show the links of %s, so they are not asked for", human.Plural(hidden, "limited member")))
	}
	q.mine = shown
	return err
}

func (q *query) Start(*engine.Task) bool { return true }

func (q *query) Fill(t *engine.Task, request *ring.MAD) {
	*request = q.template
	if q.byLID {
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
	case q.table && m.Records() > 0 && m.RecordSize() < q.size, !q.table && !q.isRight(t, m.Data()):
		return engine.VerdictWrong
	case q.table:
		for i := 0; q.answers != nil && q.ofFabric && i < m.Records(); i++ {
			if !q.isRight(t, m.Record(i)) {
				return engine.VerdictWrong
			}
		}
		t.Records, t.Bytes = int32(m.Records()), int32(m.Records()*m.RecordSize())
	default:
		t.Records, t.Bytes = 1, int32(q.size+7)&^7
	}
	return engine.VerdictSucceeded
}

// isRight holds a record against the request, and against a lab's fabric.
func (q *query) isRight(t *engine.Task, record []byte) bool {
	echoes := string(record[:q.echoed]) == string(q.template[mad.HeaderSize:][:q.echoed])
	if q.answers == nil && echoes && (!q.byLID || mad.LIDOf(record) == q.mine[t.ID].lid) {
		return true // no more is known
	}
	var room [mad.DataSize]byte
	want := room[:copy(room[:], record[:q.size])]
	copy(want, q.template[mad.HeaderSize:][:q.echoed])
	if q.byLID {
		mad.PutLID(want, q.mine[t.ID].lid)
	}
	if q.answers != nil && q.ofFabric {
		q.answers.CorrectRecord(q.attribute, want)
	}
	return q.session.Compare(q.attribute, want, record[:q.size])
}

func (q *query) Next(t *engine.Task, end engine.End) bool {
	if q.byLID {
		q.failures.note(int(t.ID), stepQuery, t, end)
	}
	return false
}
