/* What the stub's two libraries share. The state is all in the verbs library. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "layouts.h"

#ifndef PREFIX
#define PREFIX ibv_
#endif
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define V(name) JOIN(PREFIX, name)

#define UNUSED __attribute__((unused))

enum { PORTS = 4, DOWN_PORT = 3, EXTERNAL_PORT = 4, QP_NUMBERS = 8192, GENERIC_LIMIT = 40 };
enum kind { CQ, CC_CQ, QP, FIFO, ENCAP, PD, KINDS };

struct device { char name[16]; int gaudi, open; };

/* A port's destroyed QPs that reached RTS: when each is released, the earliest first. */
struct drain { int64_t until[QP_NUMBERS]; unsigned first, end; };

struct context {
	int direct, accel;
	struct device *device;
	u32 wqs[PORTS + 1], wqes[PORTS + 1];
	struct drain *drain; /* one for each port, if QPs drain */
	pthread_mutex_t drain_lock;
	atomic_int reserved[PORTS + 1][KINDS]; /* port 0 holds what belongs to no port */
	atomic_int objects, serial;
};

struct object {
	struct ibv_qp head;
	struct context *context;
	struct object *cq, *pd;
	enum kind kind;
	int port, reserved, entries;
	u32 state, hardware_number;
	atomic_int users;
	void *mappings[2];
};

extern int stub_log_fd, stub_failing, stub_no_congestion, stub_leak, stub_wrong;
void stub_log(const char *format, ...) __attribute__((format(printf, 1, 2)));
int stub_fault(const char *step, int port);
void *stub_open(struct device *d, int direct, int accel);
int stub_down(struct context *c, int port);
void stub_release(struct context *c, int port);
int stub_reserve(struct object *o, int port);
struct object *stub_new(struct context *c, enum kind kind);
void *stub_create(struct context *c, enum kind kind, int port, int entries);
int stub_destroy(struct object *o, enum kind kind, const char *step);
int stub_modify(struct object *qp, const struct ibv_qp_attr *a, int mask);

/* These cost one test each when nothing is logged or scripted, as in the benchmark. */
#define LOG(...) do { if (stub_log_fd >= 0) stub_log(__VA_ARGS__); } while (0)
#define FAULT(step, port) (stub_failing ? stub_fault(step, port) : 0)
#define OR_ERRNO(step, port) do { int e = FAULT(step, port); if (e) return e; } while (0)
#define OR_NULL(step, port) do { int e = FAULT(step, port); if (e) return errno = e, NULL; } while (0)
