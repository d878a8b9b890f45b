package engine

import "ibstress/results"

// figures is what a stream measures.
type figures struct {
	recorder *Recorder
	held     heldRecord
	silence  silence
	// duration and cpuTime are set when the stream finishes.
	duration, cpuTime int64
}

func newFigures(l *Load, progress *Progress) figures {
	f := figures{recorder: NewRecorder(l.Ops, progress), silence: silence{since: never}}
	if !l.openLoop() {
		f.silence.stalls = results.NewRecording()
	}
	return f
}

// noteWaits notes, after a turn's requests have left, what each stream now waits for.
func (l *loop) noteWaits(now int64) {
	for _, s := range l.streams {
		if s.finished {
			continue
		}
		s.held.note(l.holdOn(s, now), now, s.recorder.answered, s.lanes.inUse)
		if s.windowFull() {
			s.window.current.filled = true
		}
		if s.silence.since == never && l.expectsReply(s) {
			s.silence.since = l.clock.Now()
		}
	}
}

func (s *stream) endFigures(now, cpuTime int64) {
	s.duration = now
	s.cpuTime = cpuTime
	s.held.note(notHeld, now, s.recorder.answered, 0)
	s.endSilence(now)
	s.recorder.Done()
}

// result returns the record of a finished stream. fastest is its worker's shortest round trip.
func (s *stream) result(r Responder, fastest int64) results.Load {
	load := s.recorder.Load(Share{
		DurationNS: s.duration,
		CPUNS:      s.cpuTime,
		QPS:        s.load.QPS / float64(s.shares),
		StatusName: r.StatusName,
	})
	load.Window = s.window.result()
	load.Held = s.held.result(fastest)
	load.LongestSilenceNS = s.silence.longest
	load.LateAfterNS = s.backlog.lateFor
	if s.silence.stalls != nil {
		load.Stalls = s.silence.stalls.Histogram()
	}
	if s.pacedByDriver() {
		load.Plan = &s.recorder.plan
	}
	return load
}
