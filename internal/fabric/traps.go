package fabric

import (
	"math"
	"slices"
	"time"

	"ibstress/mad"
	"ibstress/ring"
)

// The traps that nodes raise.
const (
	trapLinkChanged         = 128
	trapCapabilitiesChanged = 144
)

// Never is the time of what is not due.
const Never time.Duration = math.MaxInt64

// trap is what a port repeats to its SM until that represses it. A port has one at a time.
type trap struct {
	port   PortID
	number uint16
	tid    uint64
	due    time.Duration
}

type trapQueue struct {
	raised []trap
	count  uint64
	// due is no later than that of any that is raised.
	due time.Duration
	mad ring.MAD
}

// raise has a port report something, if it knows of an SM.
func (f *Fabric) raise(id PortID, number uint16) {
	if f.ports[id].info.smLID() == 0 {
		return
	}
	q := &f.traps
	q.count++
	q.raised = slices.DeleteFunc(q.raised, func(t trap) bool { return t.port == id })
	q.raised = append(q.raised, trap{port: id, number: number, tid: q.count})
	q.due = 0
}

func (q *trapQueue) repress(id PortID, tid uint64) {
	q.raised = slices.DeleteFunc(q.raised, func(t trap) bool { return t.port == id && t.tid == tid })
}

// SendTraps sends the traps that are due, and returns when the next will be. Times count from any fixed start.
// It calls arrive for each that reaches the port of its SM; arrive must not use the fabric to send.
func (f *Fabric) SendTraps(now time.Duration, arrive func(from, to PortID, m *ring.MAD)) time.Duration {
	q := &f.traps
	if now < q.due {
		return q.due
	}
	q.due = Never
	for i := range q.raised {
		t := &q.raised[i]
		info := &f.ports[t.port].info
		if t.due <= now {
			t.due = now + info.trapInterval()
			if to := f.endPort(f.route(t.port, info.smLID(), stateInit)); to != NoPort {
				f.notice(t, &q.mad)
				arrive(t.port, to, &q.mad)
			}
		}
		q.due = min(q.due, t.due)
	}
	return q.due
}

// trapInterval is the subnet timeout, which bounds a port's rate of traps. Firmware has a bound of its own.
func (p *portInfo) trapInterval() time.Duration {
	return max(4096*time.Nanosecond<<(p[infoReregisterTimeout]&subnetTimeoutMax), 100*time.Millisecond)
}

func (f *Fabric) notice(t *trap, m *ring.MAD) {
	const generic, urgent, informational = 0x80, 1, 4
	info := &f.ports[t.port].info
	*m = ring.MAD{madBaseVersion: 1, madClass: ClassSMP, madClassVersion: 1, madMethod: uint8(MethodTrap)}
	be.PutUint64(m[madTID:], t.tid)
	be.PutUint16(m[madAttribute:], uint16(attrNotice))
	notice := m[smpData:]
	notice[3] = f.nodeOf(t.port).kind
	be.PutUint16(notice[4:], t.number)
	be.PutUint16(notice[6:], info.lid())
	if notice[3] == mad.NodeSwitch {
		notice[0] = generic | urgent
		be.PutUint16(notice[10:], info.lid())
	} else {
		notice[0] = generic | informational
		be.PutUint16(notice[12:], info.lid())
		be.PutUint32(notice[16:], info.capabilities())
	}
}
