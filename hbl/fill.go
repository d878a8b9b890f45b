package hbl

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"ibstress/internal/human"
	"ibstress/results"
)

// filling is one port filled with one kind of object.
type filling struct {
	op Op
	// limit is how many the port held at the end, and refusal why it took no
	// more; "" if Config.Fill was reached first.
	limit   int64
	refusal string
	// create and destroy are the median times in each quarter of the occupancy.
	// A create includes the changes of state.
	create, destroy [quarters]int64
}

const quarters = 4

// full reports whether the latest call was refused for want of room. Drivers
// other than Gaudi's share no errno for that: Soft-RoCE says EINVAL. A port
// that refuses the very first object is not full, but faulty or busy.
func (w *worker) full(l *lane, s step) bool {
	if s != opTable[l.op].first && s != qpInit || l.op == Query {
		return false
	}
	made := l.held.Len()
	if s == qpInit {
		made-- // the one refused
	}
	if w.session.options.Generic {
		return made > 0 && s != qpInit
	}
	return made > 0 && (w.errno == unix.EBUSY || w.errno == unix.ENOMEM || w.errno == unix.ENOSPC)
}

// fill creates objects until the device refuses, and destroys them all.
func (w *worker) fill(l *lane) bool {
	if l.op == QP && !w.session.options.Generic && !w.emptied(l) {
		return false
	}
	f, others := filling{op: l.op}, l.port.alive(l.op)
	var created []int64
	for len(created) < w.Fill && f.refusal == "" {
		took, last, ok := w.add(l)
		switch {
		case ok:
			created = append(created, took)
		case l.failure != nil || w.over || w.stop.Load():
			return false
		default:
			f.refusal = fmt.Sprintf("%s answered %s", stepNames[last], errnoName(w.errno))
		}
	}
	destroyed := make([]int64, l.held.Len())
	for i := range slices.Backward(destroyed) {
		if w.stop.Load() || !w.call(l, opTable[l.op].last) {
			return false
		}
		destroyed[i] = w.took
	}
	f.limit = others + int64(len(created))
	f.create = byQuarter(created)
	f.destroy = byQuarter(destroyed)
	w.fills = append(w.fills, f)
	return true
}

// emptied waits until the port has released its destroyed QPs, which would lower the limit.
func (w *worker) emptied(l *lane) bool {
	ended := func() bool {
		w.sleep(0)
		return w.stop.Load() || w.expired()
	}
	b := w.session.awaitRelease(w.calls, []*port{l.port}, ended)[0]
	l.failure = b.err
	switch {
	case b.err != nil || b.left == 0:
	case ended():
		if w.paced {
			w.await() // where an open loop ends
		}
	default:
		l.failure = fmt.Errorf("%s cannot be filled: the driver has not released %s",
			l.port, human.Plural(b.left, "destroyed QP"))
	}
	return b.err == nil && b.left == 0
}

// add builds one object, and returns the time of the calls that were no queries, and the last step that it tried.
func (w *worker) add(l *lane) (took int64, last step, ok bool) {
	for _, last = range l.build {
		if w.stop.Load() || !w.call(l, last) {
			return 0, last, false
		}
		if last != cqQuery && last != ccQuery && last != qpQueryInfo && last != qpQuery {
			took += w.took
		}
	}
	return took, last, true
}

// byQuarter returns zeros for too few times.
func byQuarter(times []int64) (medians [quarters]int64) {
	for q := 0; q < quarters && len(times) >= quarters; q++ {
		medians[q] = results.Median(times[q*len(times)/quarters : (q+1)*len(times)/quarters])
	}
	return medians
}

// fillFindings reports each kind's limit, and its latency against occupancy as the median over ports and rounds.
func fillFindings(all []filling) []results.Finding {
	var findings []results.Finding
	for op := range opCount {
		fills := slices.DeleteFunc(slices.Clone(all), func(f filling) bool { return f.op != op })
		if len(fills) == 0 {
			continue
		}
		slices.SortStableFunc(fills, func(a, b filling) int { return int(a.limit - b.limit) })
		findings = append(findings, limitFinding(fills[0], fills[len(fills)-1]))
		for q := 0; q < quarters && fills[0].create[0] > 0; q++ {
			var creates, destroys []int64
			for _, f := range fills {
				creates, destroys = append(creates, f.create[q]), append(destroys, f.destroy[q])
			}
			from, to := 100*q/quarters, 100*(q+1)/quarters
			findings = append(findings, results.Finding{
				Name: fmt.Sprintf("create_%s_ns_to_%d_percent", op.key(), to), Value: float64(results.Median(creates)),
				Text: fmt.Sprintf("  %ss %2d to %3d%% full: %s to create, %s to destroy",
					opTable[op].noun, from, to,
					human.Duration(results.Median(creates)), human.Duration(results.Median(destroys))),
			})
		}
	}
	return findings
}

func limitFinding(least, most filling) results.Finding {
	count := human.Plural(most.limit, opTable[most.op].noun)
	if least.limit < most.limit {
		count = human.Count(least.limit) + " to " + count
	}
	if least.refusal == "" {
		return results.Finding{
			Name: "unrefused_" + least.op.key(), Value: float64(least.limit),
			Text: fmt.Sprintf("a port took %s and refused none; raise --fill-max to find its limit", count),
		}
	}
	return results.Finding{
		Name: "limit_" + least.op.key(), Value: float64(least.limit),
		Text: fmt.Sprintf("a port holds %s; then %s", count, least.refusal),
	}
}
