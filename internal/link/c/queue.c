/* A stream of bytes in shared memory, with one writer and one reader. Neither
 * ever waits for the other, and no value that one stores can lead the other
 * outside the memory.
 *
 * The stream's k-th CHUNK of bytes lies in chunks[k % count]. The writer takes a
 * chunk that has been read before an untouched one, so the memory in use
 * follows the longest backlog. */
#include "link.h"

struct queue queue_of_requests(struct session *s) {
	return (struct queue){.shared = &s->requests, .memory = (uint8_t *)s + CHUNK, .chunks = REQUEST_CHUNKS};
}

struct queue queue_of_replies(struct session *s) {
	return (struct queue){.shared = &s->replies, .memory = (uint8_t *)s + (1 + REQUEST_CHUNKS) * CHUNK, .chunks = REPLY_CHUNKS};
}

static _Atomic uint16_t *entry(const struct queue *q, uint64_t k) { return &q->shared->chunks[k & (q->chunks - 1)]; }

static uint8_t *byte_at(const struct queue *q, uint64_t at) {
	uint64_t chunk = atomic_load_explicit(entry(q, at / CHUNK), memory_order_relaxed) & (q->chunks - 1);
	return q->memory + chunk * CHUNK + at % CHUNK;
}

static size_t within_chunk(uint64_t at, size_t n) { return n < CHUNK - at % CHUNK ? n : CHUNK - at % CHUNK; }

bool queue_has_room(const struct queue *q, size_t n) {
	uint64_t size = (q->chunks - 1) * CHUNK;
	return n <= size && q->at - q->shared->read <= size - n;
}

void queue_write(struct queue *q, const void *from, size_t n) {
	for (size_t done = 0, part; done < n; done += part, q->at += part) {
		if (q->at % CHUNK == 0)
			*entry(q, q->at / CHUNK) = q->reused < q->shared->read / CHUNK ? *entry(q, q->reused++) : q->fresh++;
		part = within_chunk(q->at, n - done);
		memcpy(byte_at(q, q->at), (const uint8_t *)from + done, part);
	}
}

/* Shows the reader what was written, and wakes it with a byte on the socket if it sleeps. */
void queue_publish(struct queue *q, int socket) {
	q->shared->written = q->at;
	if (q->shared->asleep && atomic_exchange(&q->shared->asleep, 0))
		syscall(SYS_sendto, socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0);
}

uint64_t queue_unread(const struct queue *q) { return q->shared->written - q->at; }

void queue_peek(const struct queue *q, void *to, size_t n) {
	for (size_t done = 0, part; done < n; done += part) {
		part = within_chunk(q->at + done, n - done);
		memcpy((uint8_t *)to + done, byte_at(q, q->at + done), part);
	}
}

void queue_skip(struct queue *q, size_t n) { atomic_store_explicit(&q->shared->read, q->at += n, memory_order_release); }

/* Asks to be woken, and reports whether there is still nothing to read. */
bool queue_sleep(struct queue *q) {
	q->shared->asleep = 1;
	return queue_unread(q) == 0;
}

/* Also takes away the bytes that woke us. */
bool socket_is_open(int socket) {
	char bytes[256];
	long n = syscall(SYS_recvfrom, socket, bytes, sizeof bytes, MSG_DONTWAIT, NULL, NULL);
	return n > 0 || (n < 0 && (errno == EAGAIN || errno == EINTR));
}
