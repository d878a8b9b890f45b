package engine

import "slices"

// task is a Task with the engine's own state.
type task struct {
	Task
	operation
	request
	// A task is in one list at most.
	prev, next *task
}

// pool is the memory of a stream's tasks. Tasks never move, so it grows by blocks.
type pool struct {
	blocks [][]task
	// spare is a stack: the task used last is used next, while it is in the cache.
	spare        *task
	size, active int
}

func (p *pool) grow(size int) {
	block := make([]task, size-p.size)
	for i := range slices.Backward(block) {
		block[i].next = p.spare
		p.spare = &block[i]
	}
	p.blocks = append(p.blocks, block)
	p.size = size
}

// get returns a spare task. Its operation and request are over, and its Task is stale.
func (p *pool) get() *task {
	t := p.spare
	p.spare = t.next
	p.active++
	return t
}

func (p *pool) put(t *task) {
	t.next = p.spare
	p.spare = t
	p.active--
}

// list is a queue of tasks, any of which can leave it at once.
type list struct {
	head, tail *task
	len        int
}

func (l *list) push(t *task) {
	t.prev, t.next = l.tail, nil
	if l.tail == nil {
		l.head = t
	} else {
		l.tail.next = t
	}
	l.tail = t
	l.len++
}

func (l *list) remove(t *task) {
	if t.prev == nil {
		l.head = t.next
	} else {
		t.prev.next = t.next
	}
	if t.next == nil {
		l.tail = t.prev
	} else {
		t.next.prev = t.prev
	}
	l.len--
}

// pop returns the first task, or nil.
func (l *list) pop() *task {
	t := l.head
	if t != nil {
		l.remove(t)
	}
	return t
}

// sleepers is a binary heap of tasks, with the one that is due first on top. It is
// spelled out because container/heap makes an indirect call for each comparison.
type sleepers []*task

// nextDue returns when the first task wakes.
func (h sleepers) nextDue() int64 {
	if len(h) == 0 {
		return never
	}
	return h[0].due
}

func (h *sleepers) push(t *task) {
	*h = append(*h, t)
	heap := *h
	for i := len(heap) - 1; i > 0; {
		parent := (i - 1) / 2
		if heap[parent].due <= heap[i].due {
			break
		}
		heap[i], heap[parent] = heap[parent], heap[i]
		i = parent
	}
}

func (h *sleepers) pop() *task {
	heap := *h
	top, last := heap[0], len(heap)-1
	heap[0] = heap[last]
	heap = heap[:last]
	for i := 0; ; {
		child := 2*i + 1
		if child+1 < len(heap) && heap[child+1].due < heap[child].due {
			child++
		}
		if child >= len(heap) || heap[i].due <= heap[child].due {
			break
		}
		heap[i], heap[child] = heap[child], heap[i]
		i = child
	}
	*h = heap
	return top
}
