/* The floor for the benchmark: ibstress's default cycles on the stub, as a plain C loop. */
#include <time.h>

#include "stub.h"

int hbldv_set_port_ex(struct context *, struct dv_port_setup *);
struct object *hbldv_create_cq(struct context *, int, void *, int, struct dv_cq_attr *);
int hbldv_query_cq(struct object *, struct dv_cq_info *);
int hbldv_modify_qp(struct object *, struct ibv_qp_attr *, int, struct dv_qp_attr *);
int hbldv_query_qp(struct object *, struct dv_qp_info *);
struct object *V(alloc_pd)(struct context *);
struct object *V(create_qp)(struct object *, struct ibv_qp_init_attr *);
int V(query_qp)(struct object *, struct ibv_qp_attr *, int, struct ibv_qp_init_attr *);
int V(destroy_cq)(struct object *), V(destroy_qp)(struct object *), V(dealloc_pd)(struct object *), V(close_device)(struct context *);

static int64_t now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000 + t.tv_nsec;
}

volatile int64_t total_latency;

/* A timed call is two readings of the clock and a sum: no histogram. */
#define CALL(failed) do { \
	int64_t start = timed ? now() : 0; \
	if (failed) \
		return -1; \
	if (timed) \
		total_latency += now() - start; \
} while (0)

/* loop returns the nanoseconds that rounds of eight calls took, or -1. */
int64_t loop(long rounds, long timed)
{
	struct context *c = stub_open(&(struct device){ .gaudi = 1 }, 1, -1);
	hbldv_set_port_ex(c, &(struct dv_port_setup){ .arrays[0] = { .wqs = 128, .wqes = 256 }, .port_num = 1 });
	struct dv_cq_attr on_port = { .port_num = 1 };
	struct object *pd = V(alloc_pd)(c), *shared = hbldv_create_cq(c, 512, NULL, 0, &on_port), *o;
	struct dv_cq_info cq_info;
	struct dv_qp_info qp_info;
	struct ibv_qp_attr attr, to_init = { .qp_state = 1, .port_num = 1, .qp_access_flags = 2 };
	struct dv_qp_attr direct = { .wq_type = 1 };
	int64_t begin = now();
	while (rounds--) {
		struct ibv_qp_init_attr init = { .send_cq = shared, .recv_cq = shared, .cap = { 128, 1, 1, 1, 0 }, .qp_type = 2 };
		CALL(!(o = hbldv_create_cq(c, 512, NULL, 0, &on_port)));
		CALL(hbldv_query_cq(o, &cq_info));
		CALL(V(destroy_cq)(o));
		CALL(!(o = V(create_qp)(pd, &init)));
		CALL(hbldv_modify_qp(o, &to_init, 0x39, &direct));
		CALL(hbldv_query_qp(o, &qp_info));
		CALL(V(query_qp)(o, &attr, 1, &init));
		CALL(V(destroy_qp)(o));
	}
	int64_t took = now() - begin;
	return V(destroy_cq)(shared) || V(dealloc_pd)(pd) || V(close_device)(c) ? -1 : took;
}

void nothing(void) {}
