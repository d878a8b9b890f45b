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
	overloadPeriod  = time.Second
)

// guard tells lasting overload from loss, which is a small share, and from one
// stall. A period ends only with the timeout of a request that was sent after it
// began, and no request is sent during a stall.
type guard struct {
	enabled bool
	// period numbers the present one among the bad ones in a row, from 1. The other fields describe it.
	period             int
	since              int64
	answered, timedOut int64
}

func (g *guard) timeOut(sent, now int64) {
	g.timedOut++
	periodOver := sent > g.since && now >= g.since+int64(overloadPeriod)
	if g.period > 0 && !periodOver {
		return
	}
	if 3*g.timedOut < g.answered {
		g.period = 0
	}
	*g = guard{enabled: g.enabled, period: g.period + 1, since: now}
}

func (g *guard) tripped() bool { return g.enabled && g.period > overloadPeriods }
