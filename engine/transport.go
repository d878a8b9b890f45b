package engine

import (
	"time"

	"ibstress/ring"
)

// Transport moves batches of MADs for one worker. It is used by one goroutine
// at a time, and only Reserve and Refresh may allocate.
type Transport interface {
	Limits() Limits
	// Reserve makes the lanes below n ready. It is called before a phase
	// starts, and again whenever a window has doubled.
	Reserve(n int) error
	// Send sends a leading part of the batch, all of it if it can, and
	// returns its length. It never blocks, and leaves out.Len as it is.
	Send(out *ring.Outbox) (int, error)
	// Receive replaces in.Arrivals with what is waiting, and reports whether
	// more may be. It never blocks.
	Receive(in *ring.Inbox) (more bool, err error)
	// Wait sleeps until something may have arrived, for d at most.
	Wait(d time.Duration) error
	// Refresh looks the responder's address up again. It is called while the
	// responder is silent, and keeps the old address if it finds none.
	Refresh()
}

// MaxWindow is the most requests that a worker can have in flight.
const MaxWindow = 1 << 22

// Limits is what a transport can carry without queueing or harm.
type Limits struct {
	// MaxWindow is the most requests that may be in flight.
	MaxWindow int
	// OpenWindow is the window of an open-loop load that sets none.
	OpenWindow int
	// BatchWindow, if not 0, says that the responder shares the worker's CPUs, so that each waking
	// of the worker slows it. An adaptive window may then grow up to this size, to be woken less often.
	BatchWindow int
	// Backlog, if not 0, limits the requests in flight together with those that
	// timed out and may still wait at the responder.
	Backlog int
	// Expires says that the transport holds a request until its own timer ends,
	// and then reports it as expired. Its lane is busy until then.
	Expires bool
	// LaneGroup, if not 0, is the number of neighbouring lanes that slow each
	// other down. Two loads never share a group.
	LaneGroup int
	// AnySource says that a request can come from any port's LID, as its Envelope asks.
	AnySource bool
	// WholeTID says that a reply has the low 56 bits of its request's transaction id, and not just 32.
	WholeTID bool
	// VirtualTime says that the transport waits with time.Sleep alone, so that it can run on
	// the clock of testing/synctest. The worker then does too, is not pinned, and counts no CPU time.
	VirtualTime bool
}
