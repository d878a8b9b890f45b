/* A stream of records in shared memory, with one writer and one reader. Neither
 * ever waits for the other, and no value that one stores can lead the other
 * outside the memory.
 *
 * The stream's k-th CHUNK of bytes lies in chunks[k % CHUNKS]. The writer takes a
 * chunk that has been read before an untouched one, so the memory in use
 * follows the longest backlog. */
#include "link.h"

struct queue queue_up(struct session *s) {
	return (struct queue){.shared = &s->up, .memory = (uint8_t *)s + CHUNK};
}

struct queue queue_down(struct session *s) {
	return (struct queue){.shared = &s->down, .memory = (uint8_t *)s + (1 + CHUNKS) * CHUNK};
}

static _Atomic uint16_t *entry(const struct queue *q, uint64_t k) { return &q->shared->chunks[k % CHUNKS]; }

static uint8_t *byte_at(const struct queue *q, uint64_t at) {
	uint64_t chunk = atomic_load_explicit(entry(q, at / CHUNK), memory_order_relaxed) % CHUNKS;
	return q->memory + chunk * CHUNK + at % CHUNK;
}

static size_t within_chunk(uint64_t at, size_t n) { return n < CHUNK - at % CHUNK ? n : CHUNK - at % CHUNK; }

static void write_bytes(struct queue *q, const void *from, size_t n) {
	for (size_t done = 0, part; done < n; done += part, q->at += part) {
		if (q->at % CHUNK == 0)
			*entry(q, q->at / CHUNK) = q->reused < q->shared->read / CHUNK ? *entry(q, q->reused++) : q->fresh++;
		part = within_chunk(q->at, n - done);
		memcpy(byte_at(q, q->at), (const uint8_t *)from + done, part);
	}
}

/* Queues a record if there is room, and wakes the reader with a byte on the socket if it sleeps. */
bool queue_put(struct queue *q, const struct head *head, const void *mad, int socket) {
	const uint64_t size = (uint64_t)(CHUNKS - 1) * CHUNK;
	if (head->length > size || q->at - q->shared->read > size - head->length) return false;
	write_bytes(q, head, sizeof *head);
	write_bytes(q, mad, head->length - sizeof *head);
	q->shared->written = q->at;
	if (q->shared->asleep && atomic_exchange(&q->shared->asleep, 0))
		syscall(SYS_sendto, socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0);
	return true;
}

uint64_t queue_unread(const struct queue *q) { return q->shared->written - q->at; }

static void read_bytes(const struct queue *q, uint64_t at, void *to, size_t n) {
	for (size_t done = 0, part; done < n; done += part) {
		part = within_chunk(at + done, n - done);
		memcpy((uint8_t *)to + done, byte_at(q, at + done), part);
	}
}

/* Returns the ticket of the next record. */
uint32_t queue_ticket(const struct queue *q) {
	uint32_t ticket;
	read_bytes(q, q->at + offsetof(struct head, ticket), &ticket, sizeof ticket);
	return ticket;
}

void queue_peek(const struct queue *q, void *to, size_t n) { read_bytes(q, q->at, to, n); }

void queue_skip(struct queue *q, size_t n) {
	q->at += n;
	atomic_store_explicit(&q->shared->read, q->at, memory_order_release);
}

/* Takes away the bytes that have woken us. */
void drain(int socket) {
	char bytes[256];
	syscall(SYS_recvfrom, socket, bytes, sizeof bytes, MSG_DONTWAIT, NULL, NULL);
}

/* Asks to be woken, and reports whether there is still nothing to read.
 * Each byte is an edge for epoll, so they need only be taken away now and then. */
bool queue_sleep(struct queue *q, int socket) {
	if (!q->shared->asleep) {
		if (++q->bells % 64 == 0) drain(socket);
		q->shared->asleep = 1;
	}
	return queue_unread(q) == 0;
}
