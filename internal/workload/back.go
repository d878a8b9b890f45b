package workload

import (
	"slices"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/results"
)

// backTime tells whether a port is back in its groups, and since when.
type backTime struct {
	// at is when its latest operation ended, in nanoseconds from the start of the phase.
	at int64
	// complete says that all the operations that it needs have ended.
	complete        bool
	failed, retried bool
}

// note hears of the end of an operation that the port needs.
func (b *backTime) note(t *engine.Task, end engine.End) {
	b.at = t.Now
	b.failed = b.failed || end.Failed()
	b.retried = b.retried || t.Attempt > 0
}

func (b *backTime) isBack() bool { return b.complete && !b.failed }

// backTimes has an entry for each port of a load. Workers may change different entries side by side.
type backTimes []backTime

// result sums up the ports, which have these GUIDs.
func (bs backTimes) result(guids []uint64) *results.Back {
	back := &results.Back{Ports: int64(len(bs))}
	times := results.NewRecording()
	var slowest []int
	for port, b := range bs {
		if !b.isBack() {
			continue
		}
		times.Record(b.at, 1)
		if !b.retried {
			back.FirstTry++
		}
		rank := len(slowest)
		for rank > 0 && bs[slowest[rank-1]].at < b.at {
			rank--
		}
		slowest = slices.Insert(slowest, rank, port)
		slowest = slowest[:min(len(slowest), results.MaxStragglers)]
	}
	for _, port := range slowest {
		back.Stragglers = append(back.Stragglers, results.Straggler{GUID: human.GUID(guids[port]), TimeNS: bs[port].at})
	}
	back.Time = times.Histogram()
	return back
}
