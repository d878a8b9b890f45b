package workload

import (
	"fmt"
	"strings"
	"sync/atomic"

	"ibstress/engine"
	"ibstress/internal/job"
	"ibstress/mad"
)

// step is an operation as the cause of a port's failure names it.
type step uint8

const (
	stepJoin step = iota + 1
	stepLeave
	stepCreate
	stepCheck
	stepPath
	stepQuery
	// stepOp is the task's own operation, which its load names.
	stepOp
	// stepUnknown is an operation that a load has named, and does not have.
	stepUnknown
)

func (s step) String() string {
	return [...]string{"", "join", "leave", "create", "check", "path query", "query"}[s]
}

// failure is how a step failed for good. The zero value is no failure.
type failure struct {
	step   step
	end    engine.End
	status mad.Status
	// op is the operation's index, for a stepOp.
	op int
}

func (t failure) refusedWith(status mad.Status) bool {
	return t.end == engine.Refused && t.status == status
}

// cause puts the failure into words, with what the run knows of the reason. A stepOp needs the load's operations.
func (t failure) cause(s *job.Session, ops []Op) string {
	switch {
	case t.step == stepUnknown:
		return "the load named an operation that it does not have"
	case t.step != stepOp:
		return strings.Replace(t.String(), causeLost, lostBecause(s), 1)
	case t.op > 0 && t.end != engine.TimedOut && s.Run.SMChanges() > 0: // an earlier operation may have made a record
		return t.of(ops[t.op].Name) + "; the SM changed during the run, and a new one starts without the old one's records"
	}
	return t.of(ops[t.op].Name)
}

// String puts the failure of one of the known steps into words.
func (t failure) String() string {
	switch {
	case t.refusedWith(mad.TooFewComponents) && t.step == stepJoin:
		return fmt.Sprintf("join refused with %v: the group does not exist; -c creates it", t.status)
	case t.refusedWith(mad.Invalid) && t.step == stepLeave:
		return fmt.Sprintf("leave refused with %v: %s", t.status, causeLost)
	case t.refusedWith(mad.Invalid) && (t.step == stepCreate || t.step == stepJoin):
		return fmt.Sprintf("%v refused with %v: the port may be unknown, outside the partition, "+
			"or unfit for the group's rate or MTU", t.step, t.status)
	case t.refusedWith(mad.NoResources) && (t.step == stepCreate || t.step == stepJoin):
		return fmt.Sprintf("%v refused with %v: the SM may be out of MLIDs; consolidate_ipv6_snm_req saves one for each host",
			t.step, t.status)
	case t.refusedWith(mad.NoRecords) && t.step == stepPath:
		return fmt.Sprintf("path query refused with %v: the SA had no route to the peer, "+
			"or the two share no partition", t.status)
	}
	return t.of(t.step.String())
}

// of says how an operation has ended.
func (t failure) of(name string) string {
	switch t.end {
	case engine.TimedOut:
		return "no answer to its " + name + ", after all retries"
	case engine.Wrong:
		return "the reply to its " + name + " did not fit the request"
	}
	return fmt.Sprintf("%s refused with %v", name, t.status)
}

// failures holds each port's first failure. Workers may note them side by side.
type failures []atomic.Uint64

// fine marks a port that has had its turn, and no failure.
const fine = 1

// note keeps the end of a task's operation if it is a failure, and reports whether it is.
func (ts failures) note(port int, s step, t *engine.Task, end engine.End) bool {
	if ts[port].Load() == 0 {
		ts[port].CompareAndSwap(0, fine)
	}
	if end.Failed() {
		packed := uint64(s)<<24 | uint64(end)<<16 | uint64(t.Status)
		if s == stepOp {
			packed |= uint64(t.Op) << 32
		}
		ts[port].CompareAndSwap(fine, packed)
	}
	return end.Failed()
}

func (ts failures) at(port int) (failure, bool) {
	packed := ts[port].Load()
	return failure{step(packed >> 24), engine.End(packed >> 16), mad.Status(packed), int(packed >> 32)}, packed > fine
}

// report names the ports that failed, and counts those of which nothing was noted as unreached.
func (ts failures) report(s *job.Session, guids []uint64, ops ...Op) {
	if s.IsBystander() { // its lost operations are in its own figures
		return
	}
	causes, unreached := map[failure]string{}, 0 // a million ports may share a cause
	for port := range ts {
		if t, ok := ts.at(port); ok {
			if causes[t] == "" {
				causes[t] = t.cause(s, ops)
			}
			s.FailPort(guids[port], causes[t])
		} else if ts[port].Load() == 0 {
			unreached++
		}
	}
	s.Unreached(unreached)
}

// causeLost is the likely reason why a port that had joined is no member.
const causeLost = "the SM has lost the membership, as it does when it restarts or the port goes down"

// causeOutside goes before the reason why verification has not found a member.
const causeOutside = "no member at the end, though its join succeeded: "

// lostBecause is causeLost, or the reason if it is known.
func lostBecause(s *job.Session) string {
	if s.Run.SMChanges() > 0 {
		return "the SM changed during the run, and the new one did not have the membership"
	}
	return causeLost
}

// causeUnknown is the failure of a port to which the SA has no path.
const causeUnknown = "unknown to the SM, or in no partition with the local port (one of the two must be a full member)"
