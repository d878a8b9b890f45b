package engine

import "math"

// window limits a stream's requests in flight. An adaptive one aims to keep
// the wait in the responder's queue under a quarter of the time that a timeout
// leaves for it. Past ampleWindow it grows only while the rate rises with it,
// which is while no queue lasts. It judges once for each windowful of requests that ended.
type window struct {
	size, limit int
	adaptive    bool
	// gentleFrom is the size from which doubling has sent too large a burst.
	gentleFrom int
	low, high  int // extremes of size

	// singles counts the requests that are still to go one at a time, within singlyFor.
	singles   int
	singlyFor int64

	// batchLimit is the transport's BatchWindow.
	batchLimit int

	timeout  int64
	fastest  int64 // latency of an empty queue, as far as seen
	earlier  int64 // the same, from the phases before
	typical  int64 // the least latency of the last windowful
	ended    int
	timedOut int
	min, max int64
	filled   bool // all of it has been in use in this windowful
	blank    bool // the last windowful had no reply at all
}

const (
	firstWindow = 8
	// lossyWindow is the size under heavy loss. A larger one may be what overflows
	// the responder; with a smaller one the load would do nothing but wait for timeouts.
	lossyWindow = 64
	// ampleWindow keeps a nearby responder busy, and gathers whole batches. More only lengthens its queue.
	ampleWindow = 128
	// batchQueue is the longest queue, in nanoseconds, that a window causes for the sake of larger batches.
	batchQueue = 8_000_000
)

func newWindow(limit int, adaptive bool, timeout int64) window {
	w := window{size: limit, limit: limit, adaptive: adaptive, gentleFrom: limit, timeout: timeout, fastest: math.MaxInt64, min: math.MaxInt64}
	if adaptive {
		w.size = min(firstWindow, limit)
	}
	w.low, w.high = w.size, w.size
	return w
}

// singles is the most requests that a long load sends one at a time.
const singles = 8

// beginSingly has the first requests meet an empty queue each, for a time that
// is too short to show in the rate. The fastest is the latency without load.
func (w *window) beginSingly(duration int64) {
	if w.adaptive && duration > 0 {
		w.size, w.singles, w.singlyFor = 1, singles, duration/200
	}
}

func (w *window) answered(latency int64) {
	if w.singles > 0 {
		w.fastest = min(w.fastest, latency)
		if w.singles, w.singlyFor = w.singles-1, w.singlyFor-latency; w.singles == 0 || w.singlyFor < latency {
			w.singles, w.size = 0, w.low
		}
		return
	}
	w.min, w.max = min(w.min, latency), max(w.max, latency)
	if w.ended++; w.ended >= w.size {
		w.judge()
	}
}

// sampled reports whether any reply has come.
func (w *window) sampled() bool { return min(w.fastest, w.min) < math.MaxInt64 }

func (w *window) expired() {
	if w.singles > 0 {
		w.singles, w.size = 0, w.low
		return
	}
	w.timedOut++
	if w.ended++; w.ended >= w.size {
		w.judge()
	}
}

func (w *window) judge() {
	w.fastest, w.typical = min(w.fastest, w.min), 0
	if w.timedOut == 0 {
		w.typical = w.min
	}
	budget, queued := (w.timeout-w.fastest)/4, w.max-w.fastest
	switch {
	case !w.adaptive:
	case w.timedOut == w.ended, queued > budget:
		if w.size > ampleWindow {
			w.gentleFrom = max(w.size/2, ampleWindow)
		}
		w.resize(w.size / 2)
	case 3*w.timedOut > w.ended && 2*w.size > lossyWindow:
		w.resize(max(w.size/2, min(w.size, lossyWindow)))
	case w.size > w.ample() && w.min/2 > w.fastest: // half of it would give the same rate
		w.resize(max(w.size-w.size/4, w.ample()))
	case queued < min(budget/16, w.fastest/8) && w.size < w.gentleFrom: // far away, and no sign of a queue
		w.grow(3 * w.size)
	case queued < budget/4 && w.size < w.gentleFrom: // a few timeouts among quick replies are loss, which a smaller window does not cure
		w.grow(w.size)
	case queued < budget*3/4:
		w.grow(w.size/8 + 1)
	}
	w.filled = false
	w.blank = w.adaptive && w.timedOut == w.ended
	w.ended, w.timedOut, w.min, w.max = 0, 0, math.MaxInt64, 0
}

// ample is ampleWindow, or more for a responder on our own CPUs that works it off within batchQueue.
func (w *window) ample() int {
	if !w.filled && w.size <= ampleWindow {
		return ampleWindow
	}
	return max(min(int(int64(w.size)*batchQueue/max(w.max, 1)), w.batchLimit), ampleWindow)
}

func (w *window) grow(by int) {
	if w.filled && w.min-w.fastest <= w.fastest/4 {
		w.resize(w.size + by)
	} else {
		w.resize(max(w.size, min(w.size+by, w.ample())))
	}
}

// probed hears of a probe's reply. A quick one shows that the queue is empty,
// and so that a windowful without replies was lost or ignored, and not too much.
func (w *window) probed(latency int64) {
	if w.blank && latency < w.timeout/16 {
		w.resize(max(w.size, min(4*w.size, lossyWindow)))
	}
	w.blank = false
}

func (w *window) resize(size int) {
	w.size = min(max(size, 1), w.limit)
	w.low, w.high = min(w.low, w.size), max(w.high, w.size)
}

// gatherWindow is the least window for which it pays to let replies gather.
const gatherWindow = 32

// gatherTime returns how long a worker with this window full may let replies gather
// before it looks, which saves system calls. It is 0 unless the responder is
// saturated. Latency is then the window over the rate, wherever a request spends it,
// and the responder still has three quarters of the window to work on.
func (w *window) gatherTime() int64 {
	if w.size < gatherWindow || w.typical/3 < min(w.fastest, w.earlier) {
		return 0
	}
	return min(w.typical/4, w.timeout/8)
}
