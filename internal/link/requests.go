package link

import (
	"container/heap"
	"time"

	"ibstress/internal/fabric"
)

// request is one that awaits its reply. Those that a node answers at once never become one.
type request struct {
	from    *program
	head    head
	message []byte
	due     time.Duration
	index   int // in the heap
}

// requestKey is what a reply has of its request.
type requestKey struct {
	port  fabric.PortID
	class uint8
	tid   uint64
}

func keyOf(port fabric.PortID, message []byte) requestKey {
	return requestKey{port, message[madClass], be.Uint64(message[madTID:])}
}

// requestTable finds a request by its reply, and by its timeout. Its zero value is empty.
type requestTable struct {
	byKey map[requestKey]*request
	byDue requestHeap
}

// add starts a request's timer. It replaces one with the same transaction id.
func (t *requestTable) add(r *request, now time.Duration) {
	if t.byKey == nil {
		t.byKey = map[requestKey]*request{}
	}
	t.answer(r.from.port, r.message)
	r.due = now + time.Duration(r.head.timeoutMS)*time.Millisecond
	t.byKey[keyOf(r.from.port, r.message)] = r
	heap.Push(&t.byDue, r)
}

func (t *requestTable) remove(r *request) {
	delete(t.byKey, keyOf(r.from.port, r.message))
	heap.Remove(&t.byDue, r.index)
}

// answer removes and returns the request that a reply at a port is for, or nil.
func (t *requestTable) answer(port fabric.PortID, reply []byte) *request {
	r := t.byKey[keyOf(port, reply)]
	if r != nil {
		t.remove(r)
	}
	return r
}

// cancel removes the requests of an agent.
func (t *requestTable) cancel(p *program, agent uint32) {
	for _, r := range t.byKey {
		if r.from == p && r.head.agent == agent {
			t.remove(r)
		}
	}
}

// due returns when the next request times out.
func (t *requestTable) due() time.Duration {
	if len(t.byDue) == 0 {
		return fabric.Never
	}
	return t.byDue[0].due
}

// expired removes and returns a request that has timed out, or nil.
func (t *requestTable) expired(now time.Duration) *request {
	if t.due() > now {
		return nil
	}
	r := t.byDue[0]
	t.remove(r)
	return r
}

type requestHeap []*request

func (h requestHeap) Len() int           { return len(h) }
func (h requestHeap) Less(i, j int) bool { return h[i].due < h[j].due }

func (h requestHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *requestHeap) Push(x any) {
	r := x.(*request)
	r.index = len(*h)
	*h = append(*h, r)
}

func (h *requestHeap) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return r
}
