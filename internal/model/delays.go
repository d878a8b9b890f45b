package model

import (
	"math"
	"slices"
)

// delays holds replies by their time, and then in the order of pushing. Most are
// pushed in that order, and wait in a plain queue. The others go to a binary heap,
// for which container/heap would allocate at each push.
type delays struct {
	queue       []delayed // a ring
	head, count int
	last        int64 // when the queue's last reply is due
	heap        []delayed
	pushed      uint64
}

type delayed struct {
	due   int64
	order uint64
	reply []byte
}

func (d *delayed) before(e *delayed) bool {
	return d.due < e.due || d.due == e.due && d.order < e.order
}

func (d *delays) len() int { return d.count + len(d.heap) }

// reserve makes room for n replies.
func (d *delays) reserve(n int) {
	queue := make([]delayed, n)
	moved := copy(queue[:d.count], d.queue[d.head:])
	copy(queue[moved:d.count], d.queue)
	d.queue = queue
	d.head = 0
	d.heap = slices.Grow(d.heap, n-len(d.heap))
}

// next returns when the first reply is due.
func (d *delays) next() int64 {
	due := int64(math.MaxInt64)
	if d.count > 0 {
		due = d.queue[d.head].due
	}
	if len(d.heap) > 0 {
		due = min(due, d.heap[0].due)
	}
	return due
}

func (d *delays) push(reply []byte, due int64) {
	d.pushed++
	if d.count < len(d.queue) && (d.count == 0 || due >= d.last) {
		tail := d.head + d.count
		if tail >= len(d.queue) {
			tail -= len(d.queue)
		}
		d.queue[tail], d.last = delayed{due, d.pushed, reply}, due
		d.count++
		return
	}
	d.heap = append(d.heap, delayed{due, d.pushed, reply})
	for h, i := d.heap, len(d.heap)-1; i > 0 && h[i].before(&h[(i-1)/2]); i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
}

func (d *delays) pop() []byte {
	if d.count > 0 && (len(d.heap) == 0 || d.queue[d.head].before(&d.heap[0])) {
		reply := d.queue[d.head].reply
		d.queue[d.head].reply = nil
		d.head++
		d.count--
		if d.head == len(d.queue) || d.count == 0 {
			d.head = 0
		}
		return reply
	}
	reply, last := d.heap[0].reply, len(d.heap)-1
	d.heap[0] = d.heap[last]
	d.heap[last] = delayed{}
	d.heap = d.heap[:last]
	for h, i := d.heap, 0; ; {
		child := 2*i + 1
		if child+1 < last && h[child+1].before(&h[child]) {
			child++
		}
		if child >= last || h[i].before(&h[child]) {
			return reply
		}
		h[i], h[child] = h[child], h[i]
		i = child
	}
}
