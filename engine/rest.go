package engine

import "time"

const (
	// longestWait bounds a sleep, so that a worker soon sees a request to stop.
	longestWait = int64(25 * time.Millisecond)
	// shortestSleep is the least that pays for its system call and the waking.
	shortestSleep = int64(20 * time.Microsecond)
	// fullTransportWait is the pause while a transport takes no more. It gives no sign when it has room.
	fullTransportWait = int64(time.Millisecond)
)

// rest sleeps until a reply may have come or something else is due.
func (l *loop) rest(turnStart int64) error {
	l.look.slept = 0
	due := l.nextWork()
	transportFull := l.wire.out.Len > 0
	if due == 0 && !transportFull {
		return nil
	}
	for _, f := range l.flights {
		due = min(due, l.wire.deadline(f))
	}
	now := l.clock.Now()
	wait := min(due-now, longestWait)
	if transportFull {
		wait = fullTransportWait
	}
	gather := l.gatherTime()
	if gather > 0 {
		wait = min(wait, gather)
	} else {
		wait = min(wait, l.nextLook(turnStart)-now)
	}
	if wait <= 0 {
		return nil
	}
	l.look.slept = wait
	switch {
	case gather == 0:
		return l.wire.transport.Wait(time.Duration(wait))
	case l.wire.limits.VirtualTime:
		time.Sleep(time.Duration(wait))
	default:
		Sleep(time.Duration(wait))
	}
	return nil
}

// nextWork returns when a stream next has something to do, if no reply comes and nothing times out.
func (l *loop) nextWork() int64 {
	due := int64(never)
	for _, s := range l.streams {
		if s.finished {
			continue
		}
		switch {
		case l.holds(s) || l.loadRoom() <= 0:
		case s.queued.copies.len > 0:
			return 0
		case !s.windowFull():
			due = min(due, s.nextDue())
		}
		if s.driver != nil {
			due = min(due, s.driver.nextPoll)
		}
		due = min(due, s.queued.asleep.nextDue(), s.loss.due, s.overAt())
	}
	return due
}

// gatherTime returns how long the worker may let replies gather, and not wake for each. It is 0
// unless every stream is a closed loop that waits for room in its window, and replies are flowing.
func (l *loop) gatherTime() int64 {
	gather := int64(never)
	for _, s := range l.streams {
		if s.finished {
			continue
		}
		if s.load.openLoop() || !s.windowFull() || s.nextDue() != 0 {
			return 0
		}
		gather = min(gather, s.window.gatherTime(l.fastest))
	}
	if gather == never || gather < shortestSleep || l.look.empty {
		return 0
	}
	return gather
}
