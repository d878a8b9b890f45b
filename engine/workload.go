package engine

import (
	"time"

	"ibstress/ring"
)

// Workload is the protocol side of a load: it makes tasks, small state
// machines that each run one operation after another. Workers call it side by
// side, for different tasks. None of its methods should allocate.
type Workload interface {
	// Start sets up the first operation of a task that has only ID, Round and Now set, or what its
	// Driver has launched. It returns false to skip the task in this round, and must not skip all for good.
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

// Task is one unit of a load, such as a port or a pair of ports.
type Task struct {
	// ID is below the load's Tasks, and Round counts from 0.
	ID, Round int64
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
	// DestLID, likewise, is where they go. 0 is the SM that their port has now.
	DestLID uint16
	// Unsure says that an attempt of this operation timed out, and so may have taken effect.
	Unsure bool
}

// End says how an operation ended.
type End uint8

// The ends of an operation. All from Refused on are failures.
const (
	Succeeded  End = iota
	Expected       // refused, in a way that is no failure
	Refused        // the last reply had a bad status
	Wrong          // the last reply had a good status, but did not fit the request
	TimedOut       // the last attempt had no reply
	Unfinished     // the run was stopped first
)

// Failed reports whether the operation was given up.
func (e End) Failed() bool { return e >= Refused }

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
