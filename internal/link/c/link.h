/* The direct link: a library that is preloaded into a lab's OpenSM and into the
 * tools that query it, and stands in for libibumad's device. The Go package's
 * comment describes the protocol, and layout.go has the same structures. */
#define _GNU_SOURCE
#include <endian.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

enum {
	MAD_SIZE = 256, MAD_HEADER = 24,
	CLASS_SA = 0x03,
	METHOD_GET = 0x01, METHOD_SET = 0x02, METHOD_RESPONSE = 0x80,
	RMPP_ACTIVE = 1,
};

/* The kernel's struct ib_user_mad. It is spelled out, so that building needs no
 * header but libc's. A name that ends in _be is big-endian. */
struct head {
	uint32_t agent, status, timeout_ms, retries, length, qpn_be, qkey_be;
	uint16_t lid_be;
	uint8_t sl, path_bits, grh, gid_index, hop_limit, traffic_class, gid[16];
	uint32_t flow_label_be;
	uint16_t pkey_index, reserved;
	uint32_t ticket; /* ours, in bytes that the kernel reserves: the record's place in the SM's queue */
};

struct mad {
	uint8_t base_version, class, class_version, method;
	uint16_t status_be, hops_be;
	uint8_t tid_top[4];
	uint32_t tid_be;
	uint16_t attribute_be, reserved;
	uint32_t modifier_be;
	uint8_t rmpp_version, rmpp_type, rmpp_flags, rmpp_status;
	uint8_t rest[228];
};

struct record {
	struct head head;
	struct mad mad;
};

static inline bool is_response(const struct mad *m) { return m->method & METHOD_RESPONSE; }
static inline bool is_before(uint32_t ticket, uint32_t other) { return (int32_t)(ticket - other) < 0; }

/* libc's close may cancel a thread that holds a lock. */
static inline void close_fd(int fd) { syscall(SYS_close, fd); }

/* ---- queue.c: memory that two processes share */

enum {
	CHUNK = 1 << 16, CHUNKS = 1 << 13,
	SESSION_SIZE = (1 + 2 * CHUNKS) * CHUNK,
	SESSION_MAGIC = 0x1b5a0002,
};

struct shared_queue {
	_Alignas(64) _Atomic uint64_t written;
	_Alignas(64) _Atomic uint64_t read;
	_Alignas(64) _Atomic uint32_t asleep;
	_Alignas(64) _Atomic uint16_t chunks[CHUNKS];
};

/* The process that makes a session writes to up, and reads from down. */
struct session {
	uint32_t magic;
	_Atomic uint64_t dropped_replies;
	struct shared_queue up, down;
};

/* One end of a queue. All that is trusted lies here, out of the other end's reach. */
struct queue {
	struct shared_queue *shared;
	uint8_t *memory;
	uint64_t at;
	uint64_t fresh, reused; /* a writer's counts of chunks */
	unsigned bells;         /* a reader's count of the bytes that may wait on its socket */
};

struct queue queue_up(struct session *s);
struct queue queue_down(struct session *s);
bool queue_put(struct queue *q, const struct head *head, const void *mad, int socket);
uint64_t queue_unread(const struct queue *q);
uint32_t queue_ticket(const struct queue *q);
void queue_peek(const struct queue *q, void *to, size_t n);
void queue_skip(struct queue *q, size_t n);
bool queue_sleep(struct queue *q, int socket);
void drain(int socket);

/* ---- call.c: questions to the fabric */

enum { DESCRIBE = 1, OPEN, REGISTER, UNREGISTER };

struct call {
	uint32_t magic, kind, program, agent;
	uint64_t methods[2];
	uint8_t port, class, class_version, rmpp_version;
	char host[220];
};

struct answer {
	int32_t error;
	uint32_t id, port; /* a program's or an agent's number, and the fabric's for the port */
	uint8_t node_info[64], port_info[64];
	uint16_t pkeys_be[128];
};

int link_folder(void);
struct sockaddr_un link_address(const char *name);
int call_fabric(struct call c, int memory, struct answer *a);
int ask_fabric(struct call c, struct answer *a);

/* ---- device.c: the adapter */

bool is_our_device(const char *name);

/* ---- clients.c: those that send their SA requests past the fabric's thread */

/* The board has one for each port. */
struct inbox {
	_Alignas(64) _Atomic uint32_t program; /* the one that is the SA there, or 0 */
	_Atomic uint32_t arrived;              /* the next ticket */
	_Alignas(64) _Atomic uint32_t taken;
};

/* The program's agent that answers as the SA. */
struct agent {
	int id, class_version;
	uint64_t methods[2];
};

static inline bool takes_method(const uint64_t methods[2], unsigned method) {
	return method < 128 && methods[method / 64] >> method % 64 & 1;
}

bool clients_open(uint32_t program, uint32_t port, int events);
void clients_serve(const struct agent *sa);
void clients_close(void);
void clients_notice(const struct epoll_event *event);
bool clients_sleep(void);
void clients_taken(uint32_t ticket);
bool clients_take(struct record *r, const uint32_t *before);
bool clients_reply(const struct record *r, size_t length);
