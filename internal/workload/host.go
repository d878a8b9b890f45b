package workload

import (
	"math"
	"sync/atomic"
	"time"

	"ibstress/engine"
	"ibstress/internal/job"
	"ibstress/mad"
	"ibstress/ring"
)

// How Linux asks its SA: a query is 11 copies, a gap apart, and fails one gap after the last.
const (
	hostCopies = 11
	joinGap    = 300 * time.Millisecond
	pathGap    = 100 * time.Millisecond
	// hostTimeout is how long a host waits for the answer to a join.
	hostTimeout = hostCopies * joinGap
	// It asks for the ClassPortInfo up to four times, each after this pause.
	classPause   = time.Second
	classRetries = 3
)

// The operations of a host.
const (
	opJoinMain = iota
	opJoinOther
	opHostPath
	opClassPortInfo
)

var hostOps = []string{"join-main", "join", "path", "classportinfo"}

// ipoibBackoff is the pause of Linux's IPoIB before it tries a join again.
func ipoibBackoff(retry int) time.Duration { return time.Second << min(retry, 4) }

// hostPolicies returns how each of hostOps is asked for: as Linux does, unless the user says otherwise.
func hostPolicies(l *job.Load) []engine.Policy {
	join := engine.Policy{Timeout: joinGap, Copies: hostCopies, Retries: engine.Forever, Backoff: ipoibBackoff}
	policies := []engine.Policy{
		join, join, {Timeout: pathGap, Copies: hostCopies, Retries: engine.Forever},
		{Timeout: joinGap, Copies: hostCopies, Retries: classRetries, Backoff: func(int) time.Duration { return classPause }},
	}
	for i := range policies {
		if l.Options.Given("timeout") {
			policies[i].Timeout, policies[i].Copies = l.Timeout, 1
		}
		if l.Options.Given("retries") {
			policies[i].Retries = l.Retries
		}
	}
	return policies
}

// host is how far a port has come in a storm.
type host struct {
	// end is when its latest part ended. Of the time since the SA opened, that
	// part and the main join before it slept for asleep, and the main join for mainAsleep.
	end, asleep, mainAsleep int64
	// done counts the parts that have succeeded.
	done    int32
	retried bool
	// untold says that the new master did not ask it to register again, and missed that it did not reach the port at all.
	untold, missed bool
}

// hosts is the workload of one storm. Each port runs a task for each of its groups, then
// one for each of its peers, and last one for the ClassPortInfo.
//
// A path's task has its peer in Scratch. A join's has there how long it has slept, and
// in Step from when it may be asleep, above 8 bits of the attempt that it last sent.
type hosts struct {
	*failover
	ports []host
	// open is when the SA opened.
	open atomic.Int64
	// refused holds the status of the first join that was refused.
	refused    chan mad.Status
	anyRefused atomic.Bool
}

func newHosts(f *failover) *hosts {
	h := &hosts{failover: f, ports: make([]host, len(f.mine)), refused: make(chan mad.Status, 1)}
	if f.replacesSM() {
		h.open.Store(math.MaxInt64)
	}
	return h
}

func (h *hosts) parts() []engine.Part {
	parts := make([]engine.Part, h.needed(), h.needed()+1)
	for i := 1; i < h.joins(); i++ {
		parts[i].AfterFirst = true
	}
	return append(parts, engine.Part{Delay: classPause, Background: true})
}

func (h *hosts) Start(t *engine.Task) bool {
	i, port := int(t.ID), &h.ports[t.ID]
	if port.untold {
		port.end, port.done = t.Now, int32(h.needed())
	}
	if port.untold || port.missed {
		return false
	}
	switch t.SourceLID = h.sender(i).lid; {
	case t.Part < h.joins():
		t.Op, h.tried[i] = min(t.Part, opJoinOther), max(h.tried[i], int32(t.Part+1))
	case t.Part < h.needed(): // a port's peers are neighbours from a random one on, so that none comes twice
		from := draw(h.seed, 0, uint64(h.first+i)) % h.others()
		t.Op, t.Scratch = opHostPath, uint64(h.peer(i, from+uint64(t.Part)))
	default:
		t.Op = opClassPortInfo
	}
	return true
}

func (h *hosts) Fill(t *engine.Task, request *ring.MAD) {
	switch t.Op {
	case opHostPath:
		h.path(request, h.mine[t.ID].guid, h.all[t.Scratch].guid)
	case opClassPortInfo:
		mad.Request(request, mad.Get, mad.AttrClassPortInfo, 0, h.key)
	default:
		gap, open := int64(h.policies[t.Op].Timeout), h.open.Load()
		if t.Step != 0 && int64(t.Step>>8)-gap < open { // all that it has sent went to a closed SA
			t.Scratch = uint64(max(t.Now-open, 0))
		} else {
			h.wake(t)
		}
		h.restFrom(t, t.Now+gap)
		h.fillJoin(request, int(t.ID), t.Part)
	}
}

func (*hosts) restFrom(t *engine.Task, ns int64) { t.Step = int(ns<<8) | int(uint8(t.Attempt)) }

// wake adds up a join's back-off, if it has begun another attempt since it last sent.
func (h *hosts) wake(t *engine.Task) {
	if uint8(t.Attempt) != uint8(t.Step) {
		t.Scratch += uint64(max(t.Now-max(int64(t.Step>>8), h.open.Load()), 0))
	}
}

func (h *hosts) Judge(t *engine.Task, reply []byte) engine.Verdict {
	guid := h.mine[t.ID].guid
	switch {
	case t.Op == opHostPath && mad.Status(t.Status) == mad.NoRecords && h.policies[t.Op].Retries == engine.Forever:
		return engine.VerdictFinal // a host asks again only with its next packet for that peer
	case t.Op == opHostPath:
		return judgePath(t, reply, guid, h.all[t.Scratch].guid)
	case t.Op == opClassPortInfo && t.Status == 0:
		return engine.VerdictSucceeded
	case t.Op == opClassPortInfo:
		return engine.VerdictRefused
	}
	if h.restFrom(t, t.Now); t.Status != 0 && !h.anyRefused.Load() && !h.anyRefused.Swap(true) {
		h.refused <- mad.Status(t.Status)
	}
	mgid := h.groupOf(int(t.ID), t.Part)
	return judgeMember(t, reply, &mgid, guid)
}

func (h *hosts) Next(t *engine.Task, end engine.End) bool {
	if t.Op == opClassPortInfo {
		return false
	}
	i, port, op, asleep := int(t.ID), &h.ports[t.ID], stepPath, int64(0)
	if t.Op != opHostPath {
		h.wake(t)
		if op, asleep = stepJoin, port.mainAsleep+int64(t.Scratch); t.Op == opJoinMain {
			port.mainAsleep = asleep
		}
	}
	if t.Now > port.end || asleep < port.asleep { // of parts that are given up together, one that never slept has held the port up
		port.end, port.asleep = t.Now, asleep
	}
	port.retried = port.retried || t.Attempt > 0
	switch {
	case !end.Failed():
		port.done++
	case end == engine.TimedOut && t.Now >= int64(h.giveUp): // the cause is the storm's, and known at its end
	case op == stepPath && end == engine.Refused && mad.Status(t.Status) == mad.NoRecords:
		h.blame.noPath(h.first+i, int(t.Scratch))
		h.failures.note(i, op, t, end)
	default:
		h.failures.note(i, op, t, end)
	}
	return false
}
