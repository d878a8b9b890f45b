package fabric

import (
	"slices"
	"time"

	"ibstress/results"
)

// work is what an SMP does, as far as that shows the stage of a sweep.
type work uint8

const (
	_ work = iota // of no stage
	// workBegin is the SM's Get of its own NodeInfo, with which every heavy sweep begins.
	workBegin
	workRead
	// workAcknowledge clears a switch's PortStateChange.
	workAcknowledge
	workPartitions
	workAddress
	workTables
	workQoS
	workMulticast
	workLinks
)

// stage is an index in stageNames.
type stage uint8

const (
	stageDiscover stage = iota
	stagePartitions
	stageLIDs
	stageRouting
	stageTables
	stageQoS
	stageMulticast
	stageLinks
)

// stageNames is in the order of OpenSM's heavy sweep.
var stageNames = [...]results.StageName{
	results.StageDiscover, results.StagePartitions, results.StageLIDs, results.StageRouting,
	results.StageTables, results.StageQoS, results.StageMulticast, results.StageLinks,
}

var stageOfWork = [...]stage{
	workPartitions: stagePartitions, workAddress: stageLIDs, workTables: stageTables,
	workQoS: stageQoS, workMulticast: stageMulticast, workLinks: stageLinks,
}

// span is a stage of one sweep. It lasts from the end of the one before to its own last SMP.
type span struct {
	stage      stage
	start, end time.Duration
	smps       int64
}

// Sweeps divides the SMPs of one SM into the stages of its heavy sweeps. Times count from any fixed start.
type Sweeps struct {
	spans []span
	// open says that the last span may go on.
	open bool
}

// Note takes in an SMP that the SM has sent.
func (s *Sweeps) Note(o Outcome, now time.Duration) {
	if o.work == workBegin {
		s.spans = append(s.spans, span{stage: stageDiscover, start: now})
		s.open = true
	}
	if !s.open || o.Fate == Arrived { // SMInfo is no part of a stage: a standby goes on polling
		return
	}
	last := &s.spans[len(s.spans)-1]
	next := stageOfWork[o.work]
	switch {
	case o.work == workRead && last.stage != stageDiscover:
		return
	case o.work == workMulticast && last.stage == stageLinks: // a join, after the sweep
		s.open = false
		return
	case o.work == workAddress && last.stage > stageLIDs:
		next = stageLinks
	case o.work == workAcknowledge && last.stage == stageLIDs:
		next = stageTables
	}
	if next > last.stage {
		if last.stage < stageRouting && next > stageRouting {
			s.spans = append(s.spans, span{stage: stageRouting, start: last.end, end: now})
		}
		s.spans = append(s.spans, span{stage: next, start: s.spans[len(s.spans)-1].end})
		last = &s.spans[len(s.spans)-1]
	}
	last.end = now
	last.smps++
}

// End says when the SM has ended a sweep, which may be some time ago. SMPs do not show that: a sweep that
// changes no route ends in computing, and one that changes no link runs into the multicast of later joins.
func (s *Sweeps) End(at time.Duration) {
	i := len(s.spans) - 1
	for i >= 0 && s.spans[i].start > at {
		i--
	}
	if i < 0 {
		return
	}
	last := &s.spans[i]
	computing := span{stage: stageRouting, start: last.end, end: at}
	last.end = min(last.end, at)
	next := i + 1
	for next < len(s.spans) && s.spans[next].stage != stageDiscover {
		next++
	}
	s.open = s.open && next < len(s.spans)
	if last.stage < stageRouting && computing.start < at {
		s.spans = slices.Replace(s.spans, i+1, next, computing)
	} else {
		s.spans = slices.Delete(s.spans, i+1, next)
	}
}

// Open reports whether a sweep may be going on.
func (s *Sweeps) Open() bool { return s.open }

// HasConfigured reports whether the SM has got past discovery, as a standby never does.
func (s *Sweeps) HasConfigured() bool {
	return slices.ContainsFunc(s.spans, func(sp span) bool { return sp.stage != stageDiscover })
}

// Stages returns the stages so far, given the start from which times count.
func (s *Sweeps) Stages(start time.Time) []results.Stage {
	stages := make([]results.Stage, len(s.spans))
	for i, span := range s.spans {
		stages[i] = results.Stage{
			Name: stageNames[span.stage], Start: start.Add(span.start), DurationNS: int64(span.end - span.start), SMPs: span.smps,
		}
	}
	return stages
}
