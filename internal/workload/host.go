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

// ipoibBackoff is the pause of Linux's IPoIB before it tries a join again: 2 s, doubling to 16 s.
func ipoibBackoff(retry int) time.Duration { return time.Second << min(retry, 4) }

// hostPolicies returns how each of hostOps is asked for: as Linux does, unless the user says otherwise.
func hostPolicies(pace job.Paced) []engine.Policy {
	join := engine.Policy{Timeout: joinGap, Copies: hostCopies, Retries: engine.Forever, Backoff: ipoibBackoff}
	policies := []engine.Policy{
		opJoinMain:  join,
		opJoinOther: join,
		opHostPath:  {Timeout: pathGap, Copies: hostCopies, Retries: engine.Forever},
		opClassPortInfo: {
			Timeout: joinGap, Copies: hostCopies, Retries: classRetries, Optional: true,
			Backoff: func(int) time.Duration { return classPause },
		},
	}
	for i := range policies {
		if pace.Timeout != 0 {
			policies[i].Timeout = pace.Timeout
			policies[i].Copies = 1
		}
		if pace.Retries != nil {
			policies[i].Retries = *pace.Retries
		}
	}
	return policies
}

// hosts is the workload of one storm. Each of a host's requests is a task with the host's
// index as its ID. A join has its group's number in Step, and a path its peer's index.
type hosts struct {
	*failover
	ports []host
	back  backTimes
	// backoffs has an entry for each membership.
	backoffs []joinBackoff
	// saOpen is when the SA opened, in nanoseconds from the start of the phase.
	saOpen atomic.Int64
	// firstRefusal gets the status of the first join that is refused.
	firstRefusal chan mad.Status
	refused      atomic.Bool
}

func newHosts(f *failover) *hosts {
	h := &hosts{
		failover:     f,
		ports:        make([]host, len(f.mine)),
		back:         make(backTimes, len(f.mine)),
		backoffs:     make([]joinBackoff, f.memberships()),
		firstRefusal: make(chan mad.Status, 1),
	}
	if f.replacesSM() {
		h.saOpen.Store(math.MaxInt64)
	}
	return h
}

// host is how far a port has come in a storm.
type host struct {
	driver *hostDriver
	event  eventKind
	// pending counts its joins and paths that are under way.
	pending int32
	// Since the SA opened, it has spent mainAsleep in the back-off of its
	// first join, and asleep in back-offs on the way to its latest operation's end.
	mainAsleep, asleep int64
}

// portEvent is what has happened to a host's port, and when in the phase.
type portEvent struct {
	host int
	kind eventKind
	at   int64
}

type eventKind uint8

const (
	noEvent eventKind = iota
	// reregister is the SM's ClientReregister, which starts the host.
	reregister
	// notAsked says that the new master has set the port up without ClientReregister.
	notAsked
	// notReached says that the new master's first sweep has not found the port.
	notReached
)

// notify hands an event to its host. Any goroutine may call it during the phase, once for each host.
func (h *hosts) notify(e portEvent) { h.ports[e.host].driver.events <- e }

// hostDriver runs the hosts of one worker.
type hostDriver struct {
	hosts  *hosts
	tasks  *engine.Launcher
	events chan portEvent
	// awaited counts the hosts that have had no event, and unfinished those that are neither back nor failed.
	awaited, unfinished int64
}

// eventPoll is how often a worker looks for events.
const eventPoll = time.Millisecond

func (h *hosts) newDriver(tasks *engine.Launcher) engine.Driver {
	n := tasks.Limit - tasks.First
	d := &hostDriver{hosts: h, tasks: tasks, events: make(chan portEvent, n), awaited: n, unfinished: n}
	for i := int(tasks.First); i < int(tasks.Limit); i++ {
		h.ports[i].driver = d
		if !h.replacesSM() {
			h.notify(portEvent{host: i, kind: reregister})
		}
	}
	return d
}

// Drive implements engine.Driver.
func (d *hostDriver) Drive(int64) (poll time.Duration, over bool) {
	for len(d.events) > 0 {
		d.hosts.react(<-d.events)
		d.awaited--
	}
	if d.awaited > 0 {
		poll = eventPoll
	}
	return poll, d.unfinished == 0
}

func (h *hosts) react(e portEvent) {
	h.ports[e.host].event = e.kind
	switch e.kind {
	case reregister:
		h.registerAgain(e.host, e.at)
	case notAsked: // it has nothing to do, and is back when the SA is
		h.back[e.host].at = e.at
		h.finish(e.host)
	case notReached:
		h.back[e.host].failed = true
		h.finish(e.host)
	}
}

// registerAgain starts what Linux sends at once. The other groups wait for the first one's join.
func (h *hosts) registerAgain(i int, at int64) {
	h.launch(i, opJoinMain, 0, at)
	// A host's peers are neighbours from a random one on, so that none comes twice.
	firstPeer := draw(h.session.Seed(), 0, uint64(h.first+i))%h.others() + uint64(h.joins())
	for n := range uint64(h.paths) {
		h.launch(i, opHostPath, h.peer(i, firstPeer+n), at)
	}
	h.ports[i].driver.tasks.Launch(engine.Task{ID: int64(i), Op: opClassPortInfo, Now: at, Sleep: classPause})
}

// launch starts an operation that a host needs to be back.
func (h *hosts) launch(i, op, step int, at int64) {
	h.ports[i].pending++
	h.ports[i].driver.tasks.Launch(engine.Task{ID: int64(i), Op: op, Step: step, Now: at})
}

func (h *hosts) finish(i int) {
	h.back[i].complete = true
	driver := h.ports[i].driver
	driver.unfinished--
	driver.tasks.Done()
}

func isJoin(t *engine.Task) bool { return t.Op == opJoinMain || t.Op == opJoinOther }

func (h *hosts) backoffOf(t *engine.Task) *joinBackoff {
	return &h.backoffs[int(t.ID)*h.joins()+t.Step]
}

func (h *hosts) Start(t *engine.Task) bool {
	t.SourceLID = h.sender(int(t.ID)).lid
	if isJoin(t) {
		h.tried[t.ID] = max(h.tried[t.ID], int32(t.Step+1))
	}
	return true
}

func (h *hosts) Fill(t *engine.Task, request *ring.MAD) {
	switch t.Op {
	case opHostPath:
		h.path(request, h.mine[t.ID].guid, h.all[t.Step].guid)
	case opClassPortInfo:
		mad.Request(request, mad.Get, mad.AttrClassPortInfo, 0, h.key)
	default:
		h.backoffOf(t).sending(t, h.policies[t.Op].Timeout, h.saOpen.Load())
		h.fillJoin(request, int(t.ID), t.Step)
	}
}

func (h *hosts) Judge(t *engine.Task, reply []byte) engine.Verdict {
	guid, status := h.mine[t.ID].guid, mad.Status(t.Status)
	switch {
	case t.Op == opHostPath && status == mad.NoRecords && h.policies[t.Op].Retries == engine.Forever:
		return engine.VerdictFinal // a host asks again only with its next packet for that peer
	case t.Op == opHostPath:
		return judgePath(t, reply, guid, h.all[t.Step].guid)
	case t.Op == opClassPortInfo && status == mad.OK:
		return engine.VerdictSucceeded
	case t.Op == opClassPortInfo:
		return engine.VerdictRefused
	}
	h.backoffOf(t).idleFrom = t.Now
	if status != mad.OK && h.refused.CompareAndSwap(false, true) {
		h.firstRefusal <- status
	}
	mgid := h.groupOf(int(t.ID), t.Step)
	return judgeMember(t, reply, &mgid, guid)
}

func (h *hosts) Next(t *engine.Task, end engine.End) bool {
	if t.Op == opClassPortInfo {
		return false
	}
	i := int(t.ID)
	h.noteAsleep(t)
	h.back[i].note(t, end)
	if end.Failed() {
		h.noteFailure(t, end)
	} else if t.Op == opJoinMain {
		for group := 1; group < h.joins(); group++ {
			h.launch(i, opJoinOther, group, t.Now)
		}
	}
	h.ports[i].pending--
	if h.ports[i].pending == 0 {
		h.finish(i)
	}
	return false
}

func (h *hosts) noteFailure(t *engine.Task, end engine.End) {
	i := int(t.ID)
	switch {
	case end == engine.TimedOut && t.Now >= int64(h.giveUp): // the cause is the storm's, and known at its end
	case isJoin(t):
		h.failures.note(i, stepJoin, t, end)
	default:
		if end == engine.Refused && mad.Status(t.Status) == mad.NoRecords {
			h.departures.noPath(h.first+i, t.Step)
		}
		h.failures.note(i, stepPath, t, end)
	}
}

// noteAsleep notes how long a host has slept on the way to the end of an operation.
func (h *hosts) noteAsleep(t *engine.Task) {
	host := &h.ports[t.ID]
	var asleep int64
	if isJoin(t) {
		backoff := h.backoffOf(t)
		backoff.wake(t, h.saOpen.Load())
		asleep = host.mainAsleep + backoff.asleep
	}
	if t.Op == opJoinMain {
		host.mainAsleep = asleep
	}
	// Of operations that are given up together, the one that slept least shows what the SA has cost.
	if t.Now > h.back[t.ID].at || asleep < host.asleep {
		host.asleep = asleep
	}
}

// joinBackoff adds up the time in which the SA was open, and a join did not ask it.
type joinBackoff struct {
	asleep int64
	// lastSent is when its last copy left, and idleFrom when that had its reply or timed out.
	lastSent, idleFrom int64
	attempt            int32 // of that copy
	sent               bool
}

// sending hears of each copy of the join, which will wait for timeout.
func (b *joinBackoff) sending(t *engine.Task, timeout time.Duration, saOpen int64) {
	if b.sent && b.lastSent < saOpen { // all that it has sent went to a closed SA
		b.asleep = max(t.Now-saOpen, 0)
	} else {
		b.wake(t, saOpen)
	}
	b.sent = true
	b.attempt = t.Attempt
	b.lastSent = t.Now
	b.idleFrom = t.Now + int64(timeout)
}

// wake adds the pause since the last copy, if the join has gone on to another attempt.
func (b *joinBackoff) wake(t *engine.Task, saOpen int64) {
	if t.Attempt != b.attempt {
		b.asleep += max(t.Now-max(b.idleFrom, saOpen), 0)
	}
}
