package target

import (
	"slices"
	"sync"

	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/ring"
)

// trail keeps the last requests that went to a lab's SM, in case it crashes.
type trail struct {
	mu   sync.Mutex
	last [8]ring.MAD
	next int
}

// trailed is a connection that leaves a trail.
type trailed struct {
	Conn
	trail *trail
}

// Send notes the end of each batch, but not the probes that follow a silence, nor a request that is only sent again.
func (c trailed) Send(out *ring.Outbox) (int, error) {
	t := c.trail
	if t.mu.TryLock() { // no worker waits for another
		for i := max(out.Len-len(t.last)/2, 0); i < out.Len; i++ {
			request := &out.Frames[i].MAD
			if mad.Message(request[:]).Attribute() != mad.AttrClassPortInfo && !sameRequest(request, &t.last[t.next]) {
				t.next = (t.next + 1) % len(t.last)
				t.last[t.next] = *request
			}
		}
		t.mu.Unlock()
	}
	return c.Conn.Send(out)
}

func sameRequest(a, b *ring.MAD) bool {
	const method, attribute = 3, 16 // the TID lies between
	return a[method] == b[method] && string(a[attribute:]) == string(b[attribute:])
}

// LastRequests describes those that were sent to a lab, the latest last.
func (t *Target) LastRequests() (lines []string) {
	t.trail.mu.Lock()
	defer t.trail.mu.Unlock()
	for i := range t.trail.last {
		request := &t.trail.last[(t.trail.next+1+i)%len(t.trail.last)]
		if *request != (ring.MAD{}) {
			lines = append(lines, sa.Describe(request[:]))
		}
	}
	return slices.Compact(lines)
}
