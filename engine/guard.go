package engine

import (
	"errors"
	"time"
)

// ErrOverload ends a Guarded phase whose requests keep timing out.
var ErrOverload = errors.New("requests keep timing out")

// A Guarded phase ends after so many periods in a row in which a quarter of the requests timed out.
const (
	overloadPeriods = 5
	overloadPeriod  = int64(time.Second)
)

// guard tells lasting overload from loss, which is a small share, and from one
// stall. A period ends only with the timeout of a request that was sent after it
// began, and no request is sent during a stall.
type guard struct {
	since              int64
	answered, timedOut int64
	periods            int
}

func (g *guard) timeOut(sent, now int64) {
	if g.timedOut++; g.periods > 0 && (sent <= g.since || now < g.since+overloadPeriod) {
		return
	}
	if 3*g.timedOut < g.answered {
		g.periods = 0
	}
	*g = guard{since: now, periods: g.periods + 1}
}

func (g *guard) overloaded() bool { return g.periods > overloadPeriods }
