package model

import "math"

// delays is a binary heap of replies, by their time and then in the order of
// pushing. container/heap would allocate for each push.
type delays struct {
	heap   []delayed
	pushed uint64
}

type delayed struct {
	due   int64
	order uint64
	reply []byte
}

func (d *delayed) before(e *delayed) bool {
	return d.due < e.due || d.due == e.due && d.order < e.order
}

// next returns when the first reply is due.
func (d *delays) next() int64 {
	if len(d.heap) == 0 {
		return math.MaxInt64
	}
	return d.heap[0].due
}

func (d *delays) push(reply []byte, due int64) {
	d.pushed++
	d.heap = append(d.heap, delayed{due, d.pushed, reply})
	for h, i := d.heap, len(d.heap)-1; i > 0 && h[i].before(&h[(i-1)/2]); i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
}

func (d *delays) pop() []byte {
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
