package engine

import (
	"sync/atomic"
	"time"

	"ibstress/results"
)

// silence follows the times in which a stream waits and has no reply.
type silence struct {
	since int64 // never while it waits for nothing
	// These are the stream's counts at since.
	replies, late, timedOut int64

	longest int64
	stalls  *results.Recording // nil for an open loop, whose latencies show a stall
}

// look describes a worker's last look for replies.
type look struct {
	at    int64
	empty bool
	// slept is how long the worker has meant to sleep since.
	slept int64
	// replies counts those of any kind until then.
	replies int64
	// lastReply is when any worker last had one.
	lastReply *atomic.Int64
}

const (
	shortestStall = int64(time.Millisecond)
	// firstLook is the longest sleep at the start of a silence.
	firstLook = int64(2 * time.Millisecond)
	// lastReplyStep keeps the workers from writing to shared memory in every turn.
	lastReplyStep = int64(100 * time.Microsecond)
)

// expectsReply reports whether a stream has a request that the responder may still be working on.
// One that a later reply has overtaken is lost, and the wait for its timeout says nothing of the responder.
func (l *loop) expectsReply(s *stream) bool { return s.lanes.inUse > 0 && l.watch.repliesDue() }

// nextLook returns when to look for replies at the latest. A silence counts only
// until then, so that time in which the worker had no CPU is not taken for the responder's.
func (l *loop) nextLook(now int64) int64 {
	next := int64(never)
	for _, s := range l.streams {
		if since := s.silence.since; !s.finished && since != never {
			next = min(next, now+max(firstLook, (now-since)/2))
		}
	}
	return next
}

// noteSilences follows the silences after a look for replies, which began at looked.
func (l *loop) noteSilences(looked, now int64) {
	lastReply := l.look.lastReply.Load()
	replies := l.strays.Late + l.probes.Answered
	for _, s := range l.streams {
		replies += s.recorder.answered
		if !s.finished {
			l.noteSilence(s, looked, now, lastReply)
		}
	}
	if replies != l.look.replies && now-lastReply >= lastReplyStep {
		l.look.lastReply.Store(now)
	}
	l.look.replies = replies
	l.look.at = now
}

func (l *loop) noteSilence(s *stream, looked, now, lastReply int64) {
	quiet := &s.silence
	quietUntil := looked
	if !l.look.empty { // the replies came at the latest when the worker meant to wake
		quietUntil = min(now, max(l.look.at, quiet.since)+l.look.slept)
	}
	quiet.longest = max(quiet.longest, quietUntil-max(quiet.since, lastReply))

	replies := s.recorder.answered + s.recorder.late + l.probes.Answered
	waiting := l.expectsReply(s) || l.watch.stalled()
	if waiting && replies == quiet.replies {
		return
	}
	s.endSilence(quietUntil)
	quiet.replies = replies
	if waiting {
		quiet.since = now
	}
}

// endSilence records a closed loop's stall. One timeout that no late reply follows is a lost request, and no stall.
func (s *stream) endSilence(end int64) {
	quiet, r := &s.silence, s.recorder
	length := end - quiet.since
	lost := r.timedOut > quiet.timedOut && r.late == quiet.late && length < s.window.timeout*3/2
	if quiet.stalls != nil && length >= shortestStall && !lost {
		quiet.stalls.Record(length, 1)
	}
	quiet.since = never
	quiet.late = r.late
	quiet.timedOut = r.timedOut
}
