package engine

import "ibstress/results"

// A hindrance is why a stream has requests that are due and do not leave.
type hindrance uint8

const (
	unhindered hindrance = iota
	byWindow
	byLink
	byPorts
	byGenerator
)

var bottlenecks = [...]results.Bottleneck{byWindow: results.ByWindow, byLink: results.ByLink, byPorts: results.ByPorts, byGenerator: results.ByGenerator}

// hindrances adds up for how long a stream was hindered, and for how many round trips.
type hindrances struct {
	// These are as the last turn left them.
	by              hindrance
	since, answered int64
	inFlight        int

	time                [len(bottlenecks)]int64
	replies, roundTrips float64
}

// hindrance returns why a stream stopped sending in this turn.
func (w *worker) hindrance(s *stream, now int64, hold bool) hindrance {
	due := s.nextDue()
	switch {
	case s.held == 0 || hold && (s.window.adaptive || w.guarded):
		return unhindered
	case due == never: // every task is under way
		if s.closed || s.load.AtOnce || len(s.asleep) > s.held || s.paced && (s.schedule.Due() > now || s.source.left(s.started) == 0) {
			return unhindered
		}
		return byPorts
	case due > now:
		return unhindered
	case w.out.Len > 0 || w.backlogRoom() <= w.probeRoom():
		return byLink
	case s.held < s.window.size:
		return byGenerator
	case s.window.size == s.window.limit && s.cappedByLink:
		return byLink
	}
	return byWindow
}

// noteSent notes, after a turn's requests have left, what each stream now waits for.
func (w *worker) noteSent(now int64, hold bool) {
	for _, s := range w.streams {
		if !s.finished {
			s.hindrances.note(s, w.hindrance(s, now, hold), now)
			s.window.filled = s.window.filled || s.held >= s.window.size
			if s.silence.since == never && s.held > 0 {
				s.silence.since = w.clock.Now()
			}
		}
	}
}

func (h *hindrances) note(s *stream, by hindrance, now int64) {
	if h.by != unhindered {
		replies := float64(s.recorder.answered - h.answered)
		h.time[h.by] += now - h.since
		h.replies, h.roundTrips = h.replies+replies, h.roundTrips+replies/float64(h.inFlight)
	}
	h.by, h.since, h.answered, h.inFlight = by, now, s.recorder.answered, s.held
}

func (h *hindrances) result(fastest int64) results.Held {
	if h.roundTrips == 0 {
		return results.Held{}
	}
	longest := byWindow
	for by, time := range h.time {
		if time > h.time[longest] {
			longest = hindrance(by)
		}
	}
	return results.Held{By: bottlenecks[longest], InFlight: h.replies / h.roundTrips, RoundTrips: h.roundTrips, FastestNS: fastest}
}
