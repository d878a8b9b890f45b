/* The direct link: a library that is preloaded, ahead of libumad2sim, into a
 * lab's OpenSM and into the tools that query it. The Go package's comment
 * describes the protocol, and layout.go has the same structures. */
#define _GNU_SOURCE
#include <endian.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum {
	MAD_SIZE = 256,
	MAX_LID = 0xbfff,
	CLASS_SMP = 0x01, CLASS_SA = 0x03, CLASS_DIRECTED_SMP = 0x81,
	METHOD_GET = 0x01, METHOD_SET = 0x02, METHOD_TRAP = 0x05, METHOD_TRAP_REPRESS = 0x07, METHOD_REPORT = 0x06, METHOD_RESPONSE = 0x80,
	ATTR_INFORM_INFO = 0x03, ATTR_PORT_INFO = 0x15, ATTR_SM_INFO = 0x20,
	RMPP_ACTIVE = 1, RMPP_FIRST = 2, RMPP_LAST = 4,
};

/* The kernel's struct ib_user_mad. It is spelled out, so that building needs no
 * header but libc's. A name that ends in _be is big-endian. */
struct head {
	uint32_t agent, status, timeout_ms, retries, length, qpn_be, qkey_be;
	uint16_t lid_be;
	uint8_t sl, path_bits, grh, gid_index, hop_limit, traffic_class, gid[16];
	uint32_t flow_label_be;
	uint16_t pkey_index;
	uint8_t reserved[6];
};

struct mad {
	uint8_t base_version, class, class_version, method;
	uint16_t status_be, hops_be;
	uint8_t tid_top[4];
	uint32_t tid_be;
	uint16_t attribute_be, reserved;
	uint32_t modifier_be;
	uint8_t rmpp_version, rmpp_type, rmpp_flags, rmpp_status;
	uint32_t segment_be, payload_be;
	uint8_t sa_header[20], rest[200];
};

struct record {
	struct head head;
	struct mad mad;
};

static inline bool is_smp(const struct mad *m) { return m->class == CLASS_SMP || m->class == CLASS_DIRECTED_SMP; }
static inline bool is_response(const struct mad *m) { return m->method & METHOD_RESPONSE; }

/* libumad2sim takes over close and poll, and libc's calls may cancel a thread that holds a lock. */
static inline void close_fd(int fd) { syscall(SYS_close, fd); }

/* ---- queue.c: memory that a client shares with an SM */

enum {
	CHUNK = 1 << 16, REQUEST_CHUNKS = 1 << 10, REPLY_CHUNKS = 1 << 13,
	SESSION_SIZE = (1 + REQUEST_CHUNKS + REPLY_CHUNKS) * CHUNK,
	SESSION_MAGIC = 0x1b5a0001,
	MAX_UNREAD = 200000,
};

struct shared_queue {
	_Alignas(64) _Atomic uint64_t written;
	_Alignas(64) _Atomic uint64_t read;
	_Alignas(64) _Atomic uint32_t asleep;
	_Alignas(64) _Atomic uint16_t chunks[REPLY_CHUNKS];
};

struct session {
	uint32_t magic;
	uint32_t listens_at; /* the LID whose Reports the client takes, or 0 */
	uint8_t gid[16];
	_Atomic uint64_t dropped_replies;
	struct shared_queue requests, replies;
};

struct board {
	_Atomic uint64_t master; /* its process id << 16 | its LID */
	_Alignas(64) _Atomic int64_t unread;
};

/* One end of a queue. All that is trusted lies here, out of the other end's reach. */
struct queue {
	struct shared_queue *shared;
	uint8_t *memory;
	uint64_t chunks, at;
	uint64_t fresh, reused; /* a writer's counts of chunks */
};

struct queue queue_of_requests(struct session *s);
struct queue queue_of_replies(struct session *s);
bool queue_has_room(const struct queue *q, size_t n);
void queue_write(struct queue *q, const void *from, size_t n);
void queue_publish(struct queue *q, int socket);
uint64_t queue_unread(const struct queue *q);
void queue_peek(const struct queue *q, void *to, size_t n);
void queue_skip(struct queue *q, size_t n);
bool queue_sleep(struct queue *q);
bool socket_is_open(int socket);

/* ---- umad.c: libibumad's functions, and the link's folder */

/* The start of libibumad's umad_port_t, and room for the rest. */
struct port {
	char device[20];
	int number;
	unsigned lid, lmc, sm_lid, sm_sl, state, physical_state, rate, capabilities;
	_Alignas(8) uint8_t gid[16];
	uint8_t rest[256];
};

struct real_umad {
	int (*send)(int port, int agent, void *record, int length, int timeout_ms, int retries);
	int (*recv)(int port, void *record, int *length, int timeout_ms);
};

/* The program's agent of the SA class. */
struct agent {
	int port, id, class_version;
	unsigned long methods[16 / sizeof(long)];
	uint16_t lid;
	uint8_t gid[16];
};

static inline bool takes_method(const struct agent *a, unsigned method) {
	return method < 128 && a->methods[method / (8 * sizeof(long))] >> method % (8 * sizeof(long)) & 1;
}

enum { NOTHING = -ETIMEDOUT }; /* what a function that receives gives in place of an agent */

extern struct real_umad real;
extern struct board *board;
extern int folder;
int64_t now_ms(void);
struct sockaddr_un sm_address(unsigned pid);

/* ---- sm.c and clients.c: inside OpenSM */

bool sm_start(const struct agent *a);
void sm_stop(void);
int sm_send(int port, int agent, struct record *r, int length, int timeout_ms, int retries);
int sm_recv(int port, struct record *r, int *length, int wait_ms);

bool clients_open(const struct agent *a, int wake_fd);
bool clients_ever(void);
void clients_poll(int wait_ms);
bool clients_take(struct record *r);
bool clients_reply(const struct record *r, size_t length);
bool clients_report(const struct record *r);

/* ---- tool.c: inside a program that asks the SA */

bool tool_start(const struct agent *a);
void tool_stop(void);
int tool_send(int port, int agent, struct record *r, int length, int timeout_ms, int retries);
int tool_recv(int port, struct record *r, int *length, int wait_ms);

/* ---- timers.c: the kernel's timeouts, which ibsim lacks */

void timer_start(const struct record *r, int agent, int timeout_ms, int retries, void (*resend)(const struct record *));
bool timer_runs(const struct mad *m);
bool timer_stop(const struct mad *m);
int timer_expired(struct record *r);

/* ---- ports.c: what the SM tells the ports */

void ports_note_set(const struct mad *m);
void ports_add_capability(struct mad *m);
bool is_master(void);
