package engine

import (
	"time"

	"ibstress/ring"
)

// Workload is the protocol side of a load: it makes tasks, small state
// machines that each run one operation after another. Workers call it side by
// side, for different tasks. None of its methods should allocate.
type Workload interface {
	// Start sets up the first operation of a task that has only ID and Round
	// set. It returns false to skip the task in this round, and must not skip all for good.
	Start(t *Task) bool
	// Fill writes the whole request of the task's operation, for each attempt.
	// The engine adds the transaction id.
	Fill(t *Task, request *ring.MAD)
	// Judge weighs a reply that has at least a MAD's common header, echoes the
	// request's class and attribute, and is not BUSY. t.Status holds its status.
	Judge(t *Task, reply []byte) Verdict
	// Next hears how the operation ended. It sets up the next one and returns
	// true, or ends the task. It is not called for an Unfinished operation.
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
)

// Task is one unit of a load, such as a port or a pair of ports.
type Task struct {
	// ID is below the load's Tasks, and Round counts from 0.
	ID, Round int64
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

	inOp, failed, retried bool
	planned               int64 // when the operation's latency starts; unplanned until it leaves
	wake                  int64
	index                 int32 // in its stream's pool
}

const unplanned = -1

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

	Pace
	// Timeout bounds one attempt, and Retries the further attempts.
	Timeout time.Duration
	Retries int
	// Backoff, if set, gives the pause before retry n, from 1.
	Backoff func(n int) time.Duration
	// Window limits the requests in flight on all workers together; 0 leaves it
	// to the engine. With Adapt it is the most that the engine may choose.
	Window int
	Adapt  bool

	// Progress may be nil.
	Progress *Progress
}

func (l *Load) open() bool { return l.QPS > 0 || l.AtOnce }
