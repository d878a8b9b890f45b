package engine

import (
	"time"

	"ibstress/results"
)

const (
	firstWindow = 8
	// gatherWindow is the least window for which it pays to let replies gather.
	gatherWindow = 32
	// lossyWindow is the size under heavy loss. A larger one may be what overflows
	// the responder; with a smaller one the load would do nothing but wait for timeouts.
	lossyWindow = 64
	// ampleWindow keeps a nearby responder busy, and gathers whole batches. More only lengthens its queue.
	ampleWindow = 128
	// batchQueue is the longest queue that a window causes for the sake of larger batches.
	batchQueue = int64(8 * time.Millisecond)
	// maxSingles is the most requests that a long load begins with, one at a time.
	maxSingles = 8
)

// window limits a stream's requests in flight. An adaptive one aims to keep
// the wait in the responder's queue under a quarter of the time that a timeout
// leaves for it. Past ampleWindow it grows only while the rate rises with it,
// which is while no queue lasts. It adapts once for each windowful of requests that ended.
type window struct {
	windowRules
	size              int
	smallest, largest int
	// gentleFrom is the size from which doubling has sent too large a burst.
	gentleFrom int
	// fastest is the latency of an empty queue, as far as the past windowfuls show.
	fastest           int64
	current, previous windowful
	singles           singles
}

// windowRules is what the load and the transport ask of a window.
type windowRules struct {
	adaptive bool
	maxSize  int
	// batchWindow is the transport's BatchWindow.
	batchWindow           int
	timeout, latencyLimit int64
}

// windowful sums up the attempts that have ended since a window last adapted.
type windowful struct {
	ended, timedOut  int
	fastest, slowest int64
	// filled says that all of the window has been in use.
	filled bool
}

func (w *windowful) allTimedOut() bool { return w.ended > 0 && w.timedOut == w.ended }

// singles has a load's first requests meet an empty queue each, for a time that
// is too short to show in the rate. The fastest is the latency without load.
type singles struct {
	left     int
	timeLeft int64
}

func newWindow(l *Load, maxSize, batchWindow int) window {
	w := window{size: maxSize, gentleFrom: maxSize, fastest: never, current: windowful{fastest: never}}
	w.windowRules = windowRules{
		adaptive:     l.adaptive(),
		maxSize:      maxSize,
		timeout:      int64(l.Timeout),
		latencyLimit: int64(l.LatencyLimit),
	}
	if l.Window == 0 {
		w.batchWindow = batchWindow
	}
	switch {
	case w.adaptive && w.latencyLimit > 0:
		w.size = 1
	case w.adaptive:
		w.size = min(firstWindow, maxSize)
	}
	w.smallest, w.largest = w.size, w.size
	if w.adaptive && l.Rounds == 0 && l.Duration > 0 {
		w.size = 1
		w.singles = singles{left: maxSingles, timeLeft: int64(l.Duration) / 200}
	}
	return w
}

func (w *window) endSingles() {
	w.singles.left = 0
	w.size = w.smallest
}

// fastestSoFar returns the shortest latency, or never if no reply has come.
func (w *window) fastestSoFar() int64 { return min(w.fastest, w.current.fastest) }

func (w *window) answered(latency int64) {
	if w.singles.left > 0 {
		w.fastest = min(w.fastest, latency)
		w.singles.left--
		w.singles.timeLeft -= latency
		if w.singles.left == 0 || w.singles.timeLeft < latency {
			w.endSingles()
		}
		return
	}
	w.current.fastest = min(w.current.fastest, latency)
	w.current.slowest = max(w.current.slowest, latency)
	w.countEnded()
}

func (w *window) timedOut() {
	if w.singles.left > 0 {
		w.endSingles()
		return
	}
	w.current.timedOut++
	w.countEnded()
}

func (w *window) countEnded() {
	w.current.ended++
	if w.current.ended >= w.size {
		w.endWindowful()
	}
}

func (w *window) endWindowful() {
	w.fastest = w.fastestSoFar()
	if w.adaptive {
		w.resize(min(w.nextSize(), w.withinLatencyLimit()))
	}
	w.previous = w.current
	w.current = windowful{fastest: never}
}

// nextSize returns the size that the current windowful calls for.
func (w *window) nextSize() int {
	seen := &w.current
	budget := (w.timeout - w.fastest) / 4
	queued := seen.slowest - w.fastest
	mayDouble := w.size < w.gentleFrom
	switch {
	case seen.allTimedOut(), queued > budget:
		if w.size > ampleWindow {
			w.gentleFrom = max(w.size/2, ampleWindow)
		}
		return w.size / 2
	case 3*seen.timedOut > seen.ended && 2*w.size > lossyWindow:
		return max(w.size/2, min(w.size, lossyWindow))
	case w.size > w.ample() && seen.fastest/2 > w.fastest: // half of it would give the same rate
		return max(w.size-w.size/4, w.ample())
	case mayDouble && queued < min(budget/16, w.fastest/8): // far away, and no sign of a queue
		return w.grown(3 * w.size)
	case mayDouble && queued < budget/4: // a few timeouts among quick replies are loss, and no overload
		return w.grown(w.size)
	case queued < budget*3/4:
		return w.grown(w.size/8 + 1)
	}
	return w.size
}

// grown returns the size after growing by so much. It passes ample only if it was all in use, and no queue lasted.
func (w *window) grown(by int) int {
	if w.current.filled && w.current.fastest-w.fastest <= w.fastest/4 {
		return w.size + by
	}
	return max(w.size, min(w.size+by, w.ample()))
}

// ample is ampleWindow, or more for a responder on our own CPUs that works it off within batchQueue.
func (w *window) ample() int {
	if !w.current.filled && w.size <= ampleWindow {
		return ampleWindow
	}
	return max(min(w.sizeFor(batchQueue), w.batchWindow), ampleWindow)
}

// sizeFor returns the size at which the slowest reply would take so long, if latency rises with the window.
// It can rise no faster than that, as it does when the responder is saturated.
func (w *window) sizeFor(latency int64) int {
	size := float64(w.size) * float64(latency) / float64(max(w.current.slowest, 1))
	return int(min(size, MaxWindow))
}

// withinLatencyLimit returns the largest size that cannot take the latency past its limit.
// It aims a quarter of the way from an empty queue to the limit, and leaves the rest for a busy machine.
func (w *window) withinLatencyLimit() int {
	if w.latencyLimit == 0 || w.current.allTimedOut() {
		return w.maxSize
	}
	aim := w.fastest + (w.latencyLimit-w.fastest)/4
	size := max(w.sizeFor(aim), w.size/2) // one slow reply may be chance
	if size == w.size && w.sizeFor(w.latencyLimit-1) > w.size {
		return size + 1 // or rounding would keep a small window from ever growing
	}
	return size
}

// probed hears of a probe's reply. A quick one shows that the queue is empty,
// and so that a windowful without replies was lost or ignored, and not too much.
func (w *window) probed(latency int64) {
	if !w.adaptive || !w.previous.allTimedOut() {
		return
	}
	if latency < w.timeout/16 {
		w.resize(max(w.size, min(4*w.size, lossyWindow)))
	}
	w.previous = windowful{}
}

func (w *window) resize(size int) {
	w.size = min(max(size, 1), w.maxSize)
	w.smallest = min(w.smallest, w.size)
	w.largest = max(w.largest, w.size)
}

// gatherTime returns how long a worker with this window full may let replies gather
// before it looks, which saves system calls. It is 0 unless the responder is
// saturated. Latency is then the window over the rate, wherever a request spends it,
// and the responder still has three quarters of the window to work on.
func (w *window) gatherTime(workersFastest int64) int64 {
	latency := w.previous.fastest
	saturated := w.previous.timedOut == 0 && latency/3 >= min(w.fastest, workersFastest)
	if w.size < gatherWindow || !saturated {
		return 0
	}
	return min(latency/4, w.timeout/8)
}

func (w *window) result() results.Window {
	return results.Window{Adaptive: w.adaptive, Min: w.smallest, Max: w.largest, Final: w.size}
}
