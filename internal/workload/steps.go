package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/mad"
	"ibstress/ring"
)

// Port is a CA port of the run.
type Port struct {
	GUID uint64
	GID  [16]byte
	LID  uint16
	// Index is its place in the session's Ports().All, and so in a slice of state for each port.
	Index int
}

// Op is one kind of request to the SA. Workers call its functions side by side
// for every MAD, so they should neither allocate nor block, nor keep the record.
// The peer is another port of the run, and the next one in each round.
type Op struct {
	// Name is the operation's in the result, such as "join".
	Name      string
	Method    mad.Method
	Attribute mad.Attribute
	Mask      mad.Mask
	// Fill, if not nil, writes the request's record, whose 200 bytes are zero.
	Fill func(record []byte, port, peer Port)
	// Size is the least number of bytes in the record of a good reply.
	Size int
	// Check, if not nil, reports whether the record of a reply with a good status
	// fits the request. For a table it gets all records.
	Check func(record []byte, port, peer Port) bool
	// Want, if not nil, overwrites the fields that it knows in the first Size bytes of that record.
	// If that changes one, the answer was wrong, and the run names the field. Fill will often do.
	Want func(record []byte, port, peer Port)
	// Expect, if not 0, is a refusal that is no failure. With Refused, a good status is a wrong answer.
	Expect  mad.Status
	Refused bool
	// Undoes says that it is refused the second time, as a Delete is anyway. After a timeout, a refusal is then no failure.
	Undoes bool
	// FromPort sends the request from the port itself, on a lab or the model, and not from the local one.
	FromPort bool
	// Then, if not nil, hears of a reply that was good or expected, and names the port's next
	// operation, or with "" ends its round. Without it, the next in the list follows.
	Then func(status mad.Status, port Port) string
}

func (op Op) writes() bool { return op.Method == mad.Set || op.Method == mad.Delete }

// refused returns the operation as one that must end with a status.
func (op Op) refused(status mad.Status) Op {
	op.Expect, op.Refused = status, true
	return op
}

// perhaps returns the operation as one of which only the status counts, and that may be a refusal.
func (op Op) perhaps(status mad.Status) Op {
	op.Expect, op.Want, op.Check = status, nil, nil
	return op
}

// inTurn has each operation follow only if the one before has not failed, as its answer would then mean nothing.
func inTurn(ops ...Op) []Op {
	for i := range ops {
		next := ""
		if i+1 < len(ops) {
			next = ops[i+1].Name
		}
		ops[i].Then = func(mad.Status, Port) string { return next }
	}
	return ops
}

func checkOps(ops []Op) error {
	if len(ops) == 0 {
		return errors.New("it needs an operation")
	}
	for i, op := range ops {
		if !job.NameForm.MatchString(op.Name) || indexOfOp(ops, op.Name) != i {
			return fmt.Errorf("the operation %q needs a name of its own, of small letters, digits and -", op.Name)
		}
		if known := op.writes() || op.Method == mad.Get || op.Method == mad.GetTable; !known || op.Attribute == 0 || op.Size < 0 {
			return fmt.Errorf("%s needs one of the four methods, an attribute, and no negative size", op.Name)
		}
		if op.Want != nil && (op.Size == 0 || op.Size > mad.DataSize) || op.Refused && op.Expect == mad.OK {
			return fmt.Errorf("%s needs a Size of up to %d for its Want, and an Expect to be Refused", op.Name, mad.DataSize)
		}
	}
	return nil
}

func indexOfOp(ops []Op, name string) int {
	for i := range ops {
		if ops[i].Name == name {
			return i
		}
	}
	return -1
}

// Sequence is a load in which every port goes through some operations in each round.
type Sequence struct {
	name string
	ops  []Op
}

// NewSequence returns such a load, unless an operation is bad.
func NewSequence(name string, ops []Op) (Sequence, error) {
	if err := checkOps(ops); err != nil {
		return Sequence{}, fmt.Errorf("load %s: %w", name, err)
	}
	return Sequence{name, slices.Clone(ops)}, nil
}

// Kind implements job.Load.
func (l Sequence) Kind() job.Kind {
	return job.Kind{Name: l.name, Safe: !slices.ContainsFunc(l.ops, Op.writes)}
}

// Prepare implements job.Load.
func (l Sequence) Prepare(ctx context.Context, s *job.Session) (job.Work, error) {
	return EachPort(ctx, s, l.ops...)
}

// EachPort returns the work in which every port starts with the first operation in each round.
// It names the ports that fail, and those that the SM does not know.
func EachPort(ctx context.Context, s *job.Session, ops ...Op) (job.Work, error) {
	if err := checkOps(ops); err != nil {
		return job.Work{}, exit.Usagef("load %s: %w", s.Kind.Name, err)
	}
	ports, err := findPorts(ctx, s)
	if err != nil {
		return job.Work{}, err
	}
	return ports.work(ops...), nil
}

// portSet is the ports that go through operations: in a load, and in passes around it.
type portSet struct {
	session *job.Session
	roster
	// ops are those that the ports go through, once work has been called.
	ops      []Op
	failures failures
}

// findPorts returns those that the SM knows. Any that fail are named when the run ends.
func findPorts(ctx context.Context, s *job.Session) (*portSet, error) {
	ports, err := newRequests(s).resolve(ctx)
	if err != nil {
		return nil, err
	}
	p := &portSet{session: s, roster: ports, failures: make(failures, len(ports.mine))}
	s.Finally(func(context.Context, bool) error {
		p.failures.report(s, p.guids(), p.ops...)
		return nil
	})
	return p, nil
}

func (p *portSet) work(ops ...Op) job.Work {
	if len(p.mine) == 0 {
		return job.Work{}
	}
	p.ops = ops
	load := &engine.Load{Workload: portSteps{p}, Tasks: int64(len(p.mine)), Exclusive: len(ops) > 1 || ops[0].Then != nil}
	for _, op := range ops {
		load.Ops = append(load.Ops, op.Name)
	}
	return job.Work{SA: load}
}

// pass takes each port through some operations once, in an unmeasured phase, which is not its turn in the load.
func (p *portSet) pass(ctx context.Context, phase string, ops ...Op) error {
	own := &portSet{session: p.session, roster: p.roster, failures: make(failures, len(p.mine))}
	work := own.work(ops...)
	if work.IsEmpty() {
		return nil
	}
	_, err := p.session.Pass(ctx, phase, firmly(work.SA))
	for i, port := range p.mine {
		if failure, failed := own.failures.at(i); failed {
			p.session.FailPort(port.guid, "in the "+phase+": "+failure.cause(p.session, ops))
		}
	}
	return err
}

// cleanUp has a pass made when the run ends, even after an interrupt.
func (p *portSet) cleanUp(ops ...Op) {
	p.session.Finally(func(ctx context.Context, _ bool) error { return p.pass(ctx, "cleanup", ops...) })
}

// portSteps is the workload of EachPort. A task is a port, and its Step is the peer's index into all.
type portSteps struct{ *portSet }

func (w portSteps) Start(t *engine.Task) bool {
	t.Step = w.peer(int(t.ID), uint64(t.Round))
	return true
}

func (p *portSet) port(e *endpoint) Port {
	return Port{GUID: e.guid, GID: p.session.GID(e.guid), LID: e.lid, Index: int(e.index)}
}

func (w portSteps) Fill(t *engine.Task, request *ring.MAD) {
	op := &w.ops[t.Op]
	record := w.session.Request(request, op.Method, op.Attribute, op.Mask)
	t.SourceLID = 0
	if op.FromPort && w.session.Run.Target.OwnLIDs {
		t.SourceLID = w.mine[t.ID].lid
	}
	if op.Fill != nil {
		op.Fill(record, w.port(&w.mine[t.ID]), w.port(&w.all[t.Step]))
	}
}

func (w portSteps) Judge(t *engine.Task, reply []byte) engine.Verdict {
	op, status := &w.ops[t.Op], mad.Status(t.Status)
	switch {
	case status != mad.OK && status == op.Expect:
		return engine.VerdictExpected
	case status != mad.OK && (op.Undoes || op.Method == mad.Delete) && t.Unsure: // an earlier attempt may have taken effect
		return engine.VerdictExpected
	case status != mad.OK:
		return engine.VerdictRefused
	case !mad.Holds(reply, 0):
		return engine.VerdictMalformed
	case op.Refused:
		w.session.NotRefused(op.Attribute, op.Expect, mad.Message(reply).Data())
		return engine.VerdictWrong
	case !mad.Holds(reply, op.Size), op.Want != nil && !w.isWanted(t, mad.Message(reply).Data()):
		return engine.VerdictWrong
	case op.Check != nil && !op.Check(mad.Message(reply).Data(), w.port(&w.mine[t.ID]), w.port(&w.all[t.Step])):
		return engine.VerdictWrong
	}
	return engine.VerdictSucceeded
}

// isWanted lets Want overwrite the reply itself, and then puts that back: a copy for it would have to be allocated.
func (w portSteps) isWanted(t *engine.Task, record []byte) bool {
	op := &w.ops[t.Op]
	var got [mad.DataSize]byte
	n := copy(got[:], record)
	op.Want(record[:n], w.port(&w.mine[t.ID]), w.port(&w.all[t.Step]))
	same := w.session.Compare(op.Attribute, record[:op.Size], got[:op.Size])
	copy(record, got[:n])
	return same
}

func (w portSteps) Next(t *engine.Task, end engine.End) bool {
	op := &w.ops[t.Op]
	failed := w.failures.note(int(t.ID), stepOp, t, end)
	if op.Then == nil {
		t.Op++
		return t.Op < len(w.ops)
	}
	if failed {
		return false
	}
	next := op.Then(mad.Status(t.Status), w.port(&w.mine[t.ID]))
	if next == "" {
		return false
	}
	index := indexOfOp(w.ops, next)
	if index < 0 {
		w.failures.note(int(t.ID), stepUnknown, t, engine.Wrong)
		return false
	}
	t.Op = index
	return true
}
