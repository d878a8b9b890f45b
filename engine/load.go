package engine

import (
	"errors"
	"math"
	"slices"
	"time"

	"ibstress/ring"
)

// Workload is the protocol side of a load: it makes tasks, small state
// machines that each run one operation after another. Workers call it side by
// side, for different tasks. None of its methods should allocate.
type Workload interface {
	// Start sets up the first operation of a task that has only ID, Round,
	// Part and Now set. It returns false to skip the task in this round, and must not skip all for good.
	Start(t *Task) bool
	// Fill writes the whole request of the task's operation, for each attempt and copy.
	// The engine adds the transaction id.
	Fill(t *Task, request *ring.MAD)
	// Judge weighs a reply that has at least a MAD's common header, echoes the
	// request's class and attribute, and is not BUSY. t.Status holds its status.
	Judge(t *Task, reply []byte) Verdict
	// Next hears how the operation ended. It sets up the next one and returns
	// true, or ends the task. It is not called for an Unfinished operation.
	// At a load's GiveUp the task ends whatever it returns.
	Next(t *Task, end End) bool
}

// Verdict is a workload's opinion of a reply.
type Verdict uint8

// The verdicts. Those that share a name with an End lead to it; a refused or
// wrong operation is first tried again while it has retries left.
const (
	VerdictSucceeded = Verdict(Succeeded)
	VerdictExpected  = Verdict(Expected)
	VerdictRefused   = Verdict(Refused)
	VerdictWrong     = Verdict(Wrong)
	// VerdictMalformed says that this is no reply at all: the request stays in flight.
	VerdictMalformed = Verdict(Unfinished + 1)
	// VerdictFinal is a refusal that is not tried again.
	VerdictFinal = Verdict(Unfinished + 2)
)

// Task is one unit of a load, such as a port or a pair of ports.
type Task struct {
	// ID is below the load's Tasks, and Round counts from 0.
	ID, Round int64
	// Part indexes the load's Parts, if it has any.
	Part int
	// Now is the time in the phase, in nanoseconds, whenever the workload is called.
	Now int64
	// Op indexes the load's Ops. Step and Scratch are the workload's own.
	Op, Step int
	Scratch  uint64
	// Sleep, set by Next, delays the next operation.
	Sleep time.Duration
	// Records and Bytes, set by Judge, are the payload of a reply that succeeded.
	Records, Bytes int32
	// Attempt counts from 0 within the operation.
	Attempt int32
	// Status is the latest reply's.
	Status uint16
	// SourceLID, set by Start, Next or Fill, is the port that the task's requests come
	// from, on a transport whose Limits say AnySource. 0 is the local port.
	SourceLID uint16
	// Unsure says that an attempt of this operation timed out, and so may have taken effect.
	Unsure bool

	inOp, failed, retried, background bool
	lastEnd                           End   // of the latest attempt that failed
	planned                           int64 // when the operation's latency starts; unplanned until it leaves
	wake                              int64
	// A task is in one list at most.
	prev, next *Task

	// These describe its request.
	flight         *flight
	serial, latest uint64 // the numbers of its first and its latest copy
	began, sent    int64  // when those left
	lane           int32
	expect         uint32 // the part of its header that a reply must echo
	state          requestState
	copies         uint8 // sent so far
	queue, load    uint8
	returned       bool // the transport has given it up
}

type requestState uint8

const (
	idle requestState = iota
	staged
	inFlight
	betweenCopies
)

const unplanned = -1

// Forever is a number of retries that is never used up.
const Forever = math.MaxInt32

// Policy says how an operation is asked for.
type Policy struct {
	// Timeout is the wait after each copy. With 0 the operation has the load's Timeout, Retries and Backoff.
	Timeout time.Duration
	// Copies, up to 255, is how often an attempt is sent, with one transaction id. A reply to
	// any copy ends the attempt. Each copy counts as a request, and all but the last as timed out.
	Copies int
	// Retries bounds the further attempts.
	Retries int
	// Backoff gives the pause before retry n, from 1. With nil there is none, even after BUSY.
	Backoff func(n int) time.Duration
}

// Load is a stream of tasks with its own pacing and window.
type Load struct {
	Name     string
	Workload Workload
	// Ops names the operations.
	Ops []string
	// Tasks is the number of tasks in a round.
	Tasks int64
	// Exclusive keeps a task from starting its next round before it has ended this one.
	Exclusive bool
	// Lockstep keeps the tasks of an Exclusive load from starting a round before
	// all of their worker's have ended the last one. It cannot go with KeepOne.
	Lockstep bool
	// KeepOne leaves at least one task of an Exclusive load idle at all times,
	// if there are two: a group whose ports leave and join then never empties.
	KeepOne bool
	// AtOnce makes the load open-loop with every task of its one round due at
	// the start, unless it has a QPS.
	AtOnce bool
	// PortName, if set, says that a task is a port and names it. The result then tells when the ports were back.
	PortName func(id int64) string
	// Parts, if set, gives each of the Tasks so many tasks side by side, with its ID. It is back when
	// all have succeeded. Starter, if set, says when each starts. Both need AtOnce and one round.
	Parts   []Part
	Starter *Starter
	// GiveUp, if not 0, is when the operations under way fail and the load ends, from the
	// start of the phase. The phase then does not wait for the responder to work off its queues.
	GiveUp time.Duration

	Pace
	// Timeout bounds one attempt, and Retries the further attempts.
	Timeout time.Duration
	Retries int
	// Backoff, if set, gives the pause before retry n, from 1.
	Backoff func(n int) time.Duration
	// Policies, if set, has an entry for each of Ops.
	Policies []Policy
	// Window limits the requests in flight on all workers together; 0 leaves it
	// to the engine. With Adapt it is the most that the engine may choose.
	Window int
	Adapt  bool
	// LatencyLimit, if not 0, keeps an adaptive window so small that its own queue cannot cause this latency.
	LatencyLimit time.Duration
	// DetectLoss times a request out early once the responder has answered later ones of the load.
	// It suits a load whose requests all cost the same, and has no effect on a transport that Expires.
	DetectLoss bool

	// Progress may be nil.
	Progress *Progress
}

func (l *Load) open() bool { return l.QPS > 0 || l.AtOnce }

func (l *Load) hasPorts() bool { return len(l.Parts) > 0 || l.Starter != nil }

func (l *Load) check() error {
	for _, p := range l.Policies {
		if p.Timeout < 0 || p.Copies < 0 || p.Copies > math.MaxUint8 || p.Retries < 0 {
			return errors.New("has a policy with a negative number, or more than 255 copies")
		}
	}
	switch {
	case l.Timeout <= 0 || len(l.Ops) == 0:
		return errors.New("needs a timeout and an operation")
	case l.Workload == nil:
		return errors.New("needs a workload")
	case l.Tasks < 0 || l.Rounds < 0 || l.Duration < 0 || l.GiveUp < 0 || l.Retries < 0 || l.Window < 0:
		return errors.New("has a negative count or time")
	case l.QPS < 0 || math.IsNaN(l.QPS) || math.IsInf(l.QPS, 0):
		return errors.New("needs a rate that is a finite number, and not negative")
	case slices.Contains(l.Until, nil):
		return errors.New("lasts Until a load that has no Progress")
	case l.Exclusive && l.Rounds != 1 && l.Tasks > maxExclusive:
		return errors.New("has too many Exclusive tasks to remember their rounds")
	case l.Lockstep && l.KeepOne:
		return errors.New("cannot have both Lockstep and KeepOne")
	case l.Policies != nil && len(l.Policies) != len(l.Ops):
		return errors.New("needs a policy for each operation")
	case l.hasPorts() && (!l.AtOnce || l.Rounds != 1):
		return errors.New("needs AtOnce and one round for its Parts or Starter")
	case len(l.Parts) > 0 && (l.Parts[0].AfterFirst || l.Parts[0].Background):
		return errors.New("has a first part that is AfterFirst or Background")
	case l.Starter != nil && int64(len(l.Starter.log)) != l.Tasks:
		return errors.New("has a Starter for another number of ports")
	case l.AtOnce && l.Tasks > maxAtOnce/int64(max(len(l.Parts), 1)):
		return errors.New("has more than 16,777,216 tasks at once")
	}
	return nil
}

// These bound the tasks that are in memory together, and those that wait there for another round.
const maxAtOnce, maxExclusive = 1 << 24, 1 << 28
