package engine

import (
	"time"

	"ibstress/ring"
)

// Queues is the number of queues that a Responder may have.
const Queues = 2

// Responder is what the engine must know of the other side.
type Responder interface {
	// Queue says in which of its first-in, first-out queues a request waits.
	Queue(request *ring.MAD) int
	// Probe writes a harmless request that goes through a queue. The buffer
	// holds the probe before if that had no reply, and is otherwise zero.
	Probe(queue int, request *ring.MAD)
	// StatusName puts a status into words.
	StatusName(status uint16) string
}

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
	// Capped says that it has no lanes to spare for such requests: any past MaxWindow would wait unseen.
	Capped bool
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

func (l *Limits) valid() bool {
	return l.MaxWindow >= 1 && min(l.OpenWindow, l.Backlog, l.LaneGroup) >= 0 && l.Backlog <= MaxWindow
}

// probeRoom is the part of the Backlog that only probes may use.
func (l *Limits) probeRoom() int { return max(l.Backlog/16, 4) }

// room returns the most requests that the loads may have in flight.
func (l *Limits) room() int {
	room := min(l.MaxWindow, MaxWindow)
	if l.Backlog > 0 {
		room = min(room, l.Backlog-l.probeRoom())
	}
	return room
}
