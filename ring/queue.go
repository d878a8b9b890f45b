package ring

// Queue is a first-in, first-out queue of fixed capacity.
type Queue[T comparable] struct {
	items     []T
	head, len int
}

// NewQueue returns an empty queue with room for size items.
func NewQueue[T comparable](size int) Queue[T] { return Queue[T]{items: make([]T, size)} }

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.len }

// Full reports whether Push would fail.
func (q *Queue[T]) Full() bool { return q.len == len(q.items) }

// At returns the item that has i older ones before it.
func (q *Queue[T]) At(i int) T { return q.items[q.wrap(q.head+i)] }

// Push appends an item. It panics if the queue is full.
func (q *Queue[T]) Push(item T) {
	if q.Full() {
		panic("ring: queue overflow")
	}
	q.items[q.wrap(q.head+q.len)] = item
	q.len++
}

// Pop removes and returns the oldest item of a queue that is not empty.
func (q *Queue[T]) Pop() T {
	item := q.items[q.head]
	q.head = q.wrap(q.head + 1)
	q.len--
	return item
}

func (q *Queue[T]) wrap(i int) int {
	if i >= len(q.items) {
		return i - len(q.items)
	}
	return i
}
