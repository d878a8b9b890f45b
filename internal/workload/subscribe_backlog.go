package workload

import (
	"sync/atomic"
	"time"

	"ibstress/engine"
)

// mostReportsDue keeps clear of the 1,000 transactions that OpenSM can have open: past those it drops
// Reports, and can crash. As many again may have come, with their acknowledgements still on the way.
const mostReportsDue = 400

// reportBacklog counts the Reports that a load is causing, and that have not come. Workers and the listener use it side by side.
type reportBacklog struct {
	due atomic.Int64
	// fullSince is the time in the phase from which it has been full without a Report coming, or 0.
	fullSince atomic.Int64
	wasFull   atomic.Bool
}

// take counts a Report. One that the SA has sent again earns no credit.
func (b *reportBacklog) take() {
	if b.due.Load() > 0 {
		b.due.Add(-1)
	}
	b.fullSince.Store(0)
}

// admit counts the Reports of the group that a task is about to create and delete, or has the task sleep first.
func (b *reportBacklog) admit(t *engine.Task) {
	if b.isFull(t.Now) {
		t.Sleep = time.Millisecond
		b.wasFull.Store(true)
		return
	}
	b.due.Add(2)
}

// isFull writes off Reports that do not come.
func (b *reportBacklog) isFull(now int64) bool {
	if b.due.Load() < mostReportsDue {
		return false
	}
	b.fullSince.CompareAndSwap(0, now)
	if since := b.fullSince.Load(); since == 0 || now-since < int64(reportPatience) {
		return true
	}
	b.due.Store(0)
	b.fullSince.Store(0)
	return false
}

// subscribers is the workload of subscribe. A port waits for room in the backlog before it creates its group.
type subscribers struct {
	portSteps
	backlog *reportBacklog
}

func (w subscribers) Next(t *engine.Task, end engine.End) bool {
	more := w.portSteps.Next(t, end)
	if more && w.ops[t.Op].Name == "create" {
		w.backlog.admit(t)
	}
	return more
}
