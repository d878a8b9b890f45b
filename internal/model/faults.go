package model

import (
	"math/rand/v2"
	"time"

	"ibstress/mad"
)

// Faults says how a model falls short of a perfect SA. The zero value is none.
type Faults struct {
	// Delay is added to every reply.
	Delay time.Duration
	// Rate, if not 0, is how many requests a second the SA answers, one at a
	// time. The others wait in one queue, and are dropped if it is 10 s long.
	Rate float64

	// These are probabilities. Loss applies to the request, and again to the reply.
	Loss float64
	// Repeat sends a reply twice. Late holds it back until its timeout has passed.
	Repeat, Late float64
	// Busy and Refuse answer "busy" and "no resources", and do nothing.
	Busy, Refuse float64
	// Garbage sends a truncated, foreign or random MAD ahead of a reply.
	Garbage float64
	Seed    uint64

	// Silent lists port GUIDs. Membership and path requests that name one are never answered.
	Silent []uint64
}

// longestQueue is the wait from which OpenSM, too, drops requests.
const longestQueue = float64(10 * time.Second)

// SetFaults replaces the faults, and starts their random numbers anew.
func (sa *SA) SetFaults(f Faults) {
	sa.mu.Lock()
	defer sa.mu.Unlock()
	sa.faults = f
	sa.random = rand.New(rand.NewPCG(f.Seed, 0))
	sa.silent = map[uint64]bool{}
	for _, guid := range f.Silent {
		sa.silent[guid] = true
	}
}

// Freeze stops the SA, as SIGSTOP does. Requests on its connections wait for Thaw.
func (sa *SA) Freeze() { sa.turn(&sa.frozen, true) }

// Thaw undoes Freeze.
func (sa *SA) Thaw() { sa.turn(&sa.frozen, false) }

// RefuseProxies makes the SA refuse every join and leave on behalf of another port, or stop that.
func (sa *SA) RefuseProxies(refuse bool) { sa.turn(&sa.noProxy, refuse) }

func (sa *SA) turn(setting *bool, on bool) {
	sa.mu.Lock()
	defer sa.mu.Unlock()
	*setting = on
}

func (sa *SA) chance(p float64) bool { return p > 0 && sa.random.Float64() < p }

// ignores reports whether a request names a silent port.
func (sa *SA) ignores(m mad.Message) bool {
	if len(sa.silent) == 0 {
		return false
	}
	switch m.Attribute() {
	case mad.AttrMCMember:
		return sa.silent[mad.MemberPortOf(m.Data()).GUID()]
	case mad.AttrPath:
		p := mad.ParsePath(m.Data())
		return sa.silent[p.SGID.GUID()] || sa.silent[p.DGID.GUID()]
	}
	return false
}

// admit queues a request that arrives now, and returns when its reply is due.
func (sa *SA) admit(now int64) (due int64, ok bool) {
	if sa.faults.Rate > 0 {
		start := max(sa.idleAt, float64(now))
		if start-float64(now) > longestQueue {
			return 0, false
		}
		sa.idleAt = start + 1e9/sa.faults.Rate
		now = int64(min(sa.idleAt, 1<<61))
	}
	return now + int64(min(sa.faults.Delay, 1<<61)), true
}

// spoil turns a copy of a reply into garbage.
func (sa *SA) spoil(reply []byte) []byte {
	switch sa.random.IntN(3) {
	case 0:
		return reply[:sa.random.IntN(mad.HeaderSize)]
	case 1:
		mad.Message(reply).SetTID(mad.Message(reply).TID() ^ 1<<31)
	default:
		for i := range reply {
			reply[i] = byte(sa.random.Uint32())
		}
	}
	return reply
}
