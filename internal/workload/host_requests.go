package workload

import (
	"cmp"
	"time"

	"ibstress/engine"
	"ibstress/internal/job"
	"ibstress/mad"
	"ibstress/ring"
)

// This file has a host's requests: what they hold, and when they are repeated.
// Each is a task, with its host as the ID and its place among all requests as the Step.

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
	// It repeats a leave at once, and a send-only join after the usual pause.
	leaveRetries    = 3
	sendOnlyRetries = 1
)

// The operations of a host. It is back without those from opClassPortInfo on.
const (
	opJoinMain = iota
	opJoinOther
	opHostPath
	opClassPortInfo
	opJoinSendOnly
	opLeaveFlushed
)

var hostOps = []string{"join-main", "join", "path", "classportinfo", "join-send-only", "leave-flushed"}

// hostPolicies returns how each of hostOps is asked for: as Linux does, unless the user says otherwise.
func hostPolicies(pace job.Paced) []engine.Policy {
	policies := []engine.Policy{
		opJoinMain:      {Timeout: joinGap, Copies: hostCopies, Retries: engine.Forever},
		opJoinOther:     {Timeout: joinGap, Copies: hostCopies, Retries: engine.Forever},
		opHostPath:      {Timeout: pathGap, Copies: hostCopies, Retries: engine.Forever},
		opClassPortInfo: {Timeout: joinGap, Copies: hostCopies, Retries: classRetries, Optional: true},
		opJoinSendOnly:  {Timeout: joinGap, Copies: hostCopies, Retries: sendOnlyRetries, Optional: true},
		opLeaveFlushed:  {Timeout: joinGap, Copies: hostCopies, Retries: leaveRetries, Optional: true},
	}
	for i := range policies {
		if pace.Timeout != 0 {
			policies[i].Timeout = pace.Timeout
			policies[i].Copies = 1
		}
		policies[i].Retries = *cmp.Or(pace.Retries, &policies[i].Retries)
	}
	return policies
}

// ipoibBackoff is the pause of Linux's IPoIB before it tries a join again: 2 s, doubling to 16 s.
func ipoibBackoff(retry int32) time.Duration { return time.Second << min(retry, 4) }

// nextSegment returns how long after a stall began TCP sends again, once it has lasted so long.
// IPoIB asks for a path that has failed only with the next packet for that peer.
func nextSegment(stalled time.Duration) (at time.Duration) {
	const leastRTO, mostRTO = 200 * time.Millisecond, 2 * time.Minute
	for rto := leastRTO; at <= stalled; rto = min(2*rto, mostRTO) {
		at += rto
	}
	return at
}

// HostStack says whose limits the hosts have.
type HostStack string

// The stacks.
const (
	// Linux lets its own SA client have 128 requests under way, and starts the timer of any other when it leaves.
	Linux HostStack = "linux"
	// OFED is MLNX_OFED up to 25.04. It lets a port have 16, and the others expire unsent.
	OFED HostStack = "ofed"
)

func (s HostStack) limit() int32 {
	if s == OFED {
		return 16
	}
	return 128
}

// request is something that a host needs of the SA.
type request struct {
	op uint8
	// in is its interface. target is a join's group, from 0 for the broadcast group, or a path's peer among all ports.
	in, target int32
	// Of a join: its group's MLID, whether its port may be a member, and whether set-up has made it one.
	mlid           uint16
	joined, member bool
	// granted says that the host has a path's last answer, or a membership that no event has cast doubt on.
	granted bool
	progress
}

func (r *request) isNeeded() bool { return r.op < opClassPortInfo }
func (r *request) isJoin() bool   { return r.op <= opJoinOther || r.op == opJoinSendOnly }

// progress is how far a request has come in a storm.
type progress struct {
	state requestState
	// stale says that an event has come during its attempt, and leaving that a join is being undone.
	stale, leaving bool
	// afterBroadcast says that it has had to wait for the broadcast join.
	afterBroadcast bool
	// beganCalm says that the SM had dealt with all events when its attempt began. An earlier answer may be out of date.
	beganCalm bool
	ticket    engine.Ticket
	// next is the request behind it in its host's queue, plus 1.
	next    int32
	attempt int32
	// began is when it was first due, lastSent when its last copy left, and idleFrom when it last began to wait.
	began, lastSent, idleFrom int64
	// asleep is the time in which the SA was open, and was not asked.
	asleep int64
}

type requestState uint8

const (
	unsent   requestState = iota
	queued                // in the engine, or asleep
	heldBack              // by its host's stack
	sending
	answered
	failedForGood
)

func (p *progress) underWay() bool { return p.state >= queued && p.state <= sending }

// requestQueue has its first and its last request, plus 1.
type requestQueue struct{ head, tail int32 }

func (st *storm) hostOf(r *request) *host { return &st.hosts[st.interfaces[r.in].host] }

// launch starts an operation for request n, after a pause.
func (st *storm) launch(n int32, op uint8, at int64, pause time.Duration) {
	r := &st.needs[n]
	d := st.hostOf(r).driver
	due := at + int64(pause)
	r.progress = progress{state: queued, leaving: op == opLeaveFlushed, began: due, lastSent: never, idleFrom: due}
	host := int64(st.interfaces[r.in].host)
	r.ticket = d.tasks.Launch(engine.Task{ID: host, Op: int(op), Step: int(n), Now: at, Sleep: pause})
	d.count(1)
}

func (st *storm) withdraw(r *request, at int64) {
	d := st.hostOf(r).driver
	d.tasks.Withdraw(r.ticket, at)
	r.progress = progress{}
	d.count(-1)
}

// withdrawIfWaiting ends request n, if that is between two attempts or before its first.
func (st *storm) withdrawIfWaiting(h *host, n int32, at int64) {
	r := &st.needs[n]
	if r.state == heldBack {
		st.release(h, n)
	}
	if r.state == queued {
		st.withdraw(r, at)
	}
}

// count keeps track of the requests under way, and of the workers that have any.
func (d *hostDriver) count(change int) {
	if d.underWay == 0 || d.underWay+change == 0 {
		d.busyWorkers.Add(int64(change))
	}
	d.underWay += change
}

// Admit implements engine.Retrier. An attempt keeps the SM's LID with which it began.
func (d *hostDriver) Admit(t *engine.Task) bool {
	h, r := &d.hosts[t.ID], &d.needs[t.Step]
	d.wake(r, t)
	if h.sending >= d.Stack.limit() {
		r.idleFrom = t.Now
		d.holdBack(h, int32(t.Step))
		if !d.heldBack.Load() {
			d.heldBack.Store(true)
		}
		return false
	}
	h.sending++
	r.state = sending
	r.beganCalm = d.calm
	r.joined = r.joined || r.isJoin()
	if r.stale { // the ClassPortInfo, after an event in its pause
		r.stale = false
		t.Attempt = 0
	}
	if d.ownLIDs {
		t.SourceLID, t.DestLID = h.lid, h.smLID
	}
	return true
}

// wake adds a pause between two attempts to the time that a request has slept.
func (st *storm) wake(r *request, t *engine.Task) {
	if r.state == queued && t.Attempt > 0 {
		r.asleep += max(t.Now-max(r.idleFrom, st.saOpen.Load()), 0)
	}
}

func (st *storm) holdBack(h *host, n int32) {
	r := &st.needs[n]
	r.state, r.next = heldBack, 0
	if h.waiting.head == 0 {
		h.waiting.head = n + 1
	} else {
		st.needs[h.waiting.tail-1].next = n + 1
	}
	h.waiting.tail = n + 1
}

// release takes request n out of its host's queue.
func (st *storm) release(h *host, n int32) {
	link, before := &h.waiting.head, int32(0)
	for *link != n+1 {
		before = *link
		link = &st.needs[before-1].next
	}
	*link = st.needs[n].next
	if h.waiting.tail == n+1 {
		h.waiting.tail = before
	}
	st.needs[n].state = queued
}

// attemptOver gives the place of an attempt to the first request that the host's stack still holds.
func (st *storm) attemptOver(h *host, now int64) {
	h.sending--
	for h.waiting.head != 0 {
		r := &st.needs[h.waiting.head-1]
		st.release(h, h.waiting.head-1)
		policy := &st.policies[r.op]
		expiry := r.idleFrom + int64(policy.Timeout)*int64(policy.Copies)
		if st.Stack != OFED || now < expiry {
			r.idleFrom = now
			h.driver.tasks.Resume(r.ticket, now)
			return
		}
		r.attempt++
		r.idleFrom = expiry
		h.driver.tasks.Resume(r.ticket, expiry+int64(r.pause(expiry)))
	}
}

// pause returns how long a request waits after an attempt that has failed at a time.
func (r *request) pause(now int64) time.Duration {
	switch {
	case r.leaving:
		return 0
	case r.op == opHostPath:
		stalled := time.Duration(now - r.began)
		return nextSegment(stalled) - stalled
	case r.op == opClassPortInfo && r.stale:
		return time.Duration(max(r.began-now, 0))
	case r.op == opClassPortInfo:
		return classPause
	}
	return ipoibBackoff(r.attempt)
}

// Retry implements engine.Retrier.
func (d *hostDriver) Retry(t *engine.Task, _ engine.End) time.Duration {
	h, r := &d.hosts[t.ID], &d.needs[t.Step]
	in := &d.interfaces[r.in]
	d.attemptOver(h, t.Now)
	if d.isFlushed(r) {
		d.withdraw(r, t.Now)
		d.resume(h, t.Now)
		return 0
	}
	in.retried = in.retried || r.isNeeded()
	r.state = queued
	r.attempt++
	r.idleFrom = t.Now
	pause := r.pause(t.Now)
	if r.stale && r.op == opClassPortInfo {
		t.Attempt = 1
	}
	r.stale = false
	return pause
}

// isFlushed reports whether the host has no more use for the attempt of a request that has just ended.
func (st *storm) isFlushed(r *request) bool {
	return r.op == opHostPath && r.stale || r.isJoin() && !r.leaving && st.interfaces[r.in].flushing
}

func (*storm) Start(*engine.Task) bool { return true }

func (st *storm) Fill(t *engine.Task, request *ring.MAD) {
	r := &st.needs[t.Step]
	if open := st.saOpen.Load(); r.lastSent < open && open <= t.Now { // all that it has sent went to a closed SA
		r.asleep = t.Now - open
	}
	r.lastSent = t.Now
	switch t.Op {
	case opHostPath:
		p := st.partitionOf(r)
		template := &p.pathByGID
		if r.granted {
			template = &p.pathAgain
		}
		p.pathFrom(request, template, st.mine[t.ID].guid, st.all[r.target].guid)
	case opLeaveFlushed:
		st.fillLeave(request, r)
	case opClassPortInfo:
		mad.Request(request, mad.Get, mad.AttrClassPortInfo, 0, st.key)
	default:
		st.fillJoin(request, r)
	}
}

func (st *storm) Judge(t *engine.Task, reply []byte) engine.Verdict {
	r, status := &st.needs[t.Step], mad.Status(t.Status)
	switch optional := !r.isNeeded() || r.leaving; {
	case optional && status == mad.OK:
		return engine.VerdictSucceeded
	case optional:
		return engine.VerdictRefused
	case r.op == opHostPath && status == mad.NoRecords && r.beganCalm && !r.stale && st.isCalm():
		return st.judgeMissingPath(r)
	case r.op == opHostPath:
		return st.partitionOf(r).judgePath(t, reply, st.mine[t.ID].guid, st.all[r.target].guid)
	}
	if status != mad.OK && st.refused.CompareAndSwap(false, true) {
		st.firstRefusal <- status
	}
	return st.judgeJoin(t, reply, r)
}

// judgeMissingPath weighs a path that asking again would not bring, as nothing changes any more.
func (st *storm) judgeMissingPath(r *request) engine.Verdict {
	if _, active := st.feed.addressOf(r.target); !active {
		return engine.VerdictExpected // that is the peer's failure
	}
	if host := int32(st.first) + st.interfaces[r.in].host; st.ownLIDs && !st.feed.mayTalk(host, r.target, st.partitionOf(r).pkey) {
		st.partedPeers.Add(1)
		return engine.VerdictExpected
	}
	return engine.VerdictFinal
}

func (st *storm) Next(t *engine.Task, end engine.End) bool {
	h, r := &st.hosts[t.ID], &st.needs[t.Step]
	in := &st.interfaces[r.in]
	if r.state == sending {
		st.attemptOver(h, t.Now)
	}
	h.driver.count(-1)
	switch givenUp := t.Now >= int64(st.giveUp); {
	case givenUp && end.Failed() && (r.leaving || !r.isNeeded()):
		r.progress = progress{}
		return false
	case r.op == opClassPortInfo && r.stale && end.Failed() && h.active:
		st.launch(int32(t.Step), r.op, t.Now, r.pause(t.Now))
	case r.op == opClassPortInfo, r.leaving:
		r.progress = progress{}
	case givenUp && end.Failed():
		st.wake(r, t)
		r.state = failedForGood
		st.noteEnd(in, t)
		if end != engine.TimedOut { // else the cause is the storm's, and known at its end
			st.noteFailure(r, t, end)
		}
		return false
	case r.isJoin() && r.stale && !end.Failed() && h.active: // the SA client cannot tell which SM has answered
		st.launch(int32(t.Step), r.op, t.Now, 0)
	case st.isFlushed(r):
		r.granted = !r.stale && !end.Failed()
		r.progress = progress{}
	case !r.isNeeded():
		r.granted = !end.Failed()
		r.progress = progress{}
	case end.Failed():
		r.state = failedForGood
		st.noteEnd(in, t)
		st.noteFailure(r, t, end)
	default:
		r.state = answered
		r.granted = !r.stale
		in.pending--
		st.noteEnd(in, t)
		if r.op != opJoinMain {
			if in.pending == 0 {
				st.review(h, t.Now)
			}
			return false
		}
	}
	st.resume(h, t.Now)
	return false
}

// noteEnd keeps the request that an interface has waited for longest. Of those that
// are given up together, the one that slept least shows what the SA has cost.
func (st *storm) noteEnd(in *ipoibInterface, t *engine.Task) {
	n := int32(t.Step)
	if in.last < 0 || t.Now > in.answeredAt || st.asleep(n) < st.asleep(in.last) {
		in.last = n
		in.at, in.answeredAt = t.Now, t.Now
	}
}

// asleep returns how long a host has slept on the way to the end of request n.
func (st *storm) asleep(n int32) int64 {
	r := &st.needs[n]
	if r.afterBroadcast {
		return r.asleep + st.needs[st.interfaces[r.in].requests.first].asleep
	}
	return r.asleep
}

// noteFailure fails an interface for the rest of the storm.
func (st *storm) noteFailure(r *request, t *engine.Task, end engine.End) {
	in, i := &st.interfaces[r.in], int(t.ID)
	in.failed = true
	if r.op != opHostPath {
		st.failures.note(i, stepJoin, t, end)
		return
	}
	if end == engine.Refused && mad.Status(t.Status) == mad.NoRecords {
		st.departures.noPath(st.first+i, int(r.target))
	}
	st.failures.note(i, stepPath, t, end)
}
