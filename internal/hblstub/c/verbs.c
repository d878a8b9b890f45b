/* The stub's libibverbs. It reads its script from the environment whenever the devices are listed. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "stub.h"

int stub_log_fd = -1, stub_failing, stub_no_congestion, stub_leak, stub_wrong;
static char fault_step[32];
static int fault_errno, fault_call, down_port, down_after, drain_ms, drainers, empty_firmware;
static atomic_int fault_calls;

void stub_log(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	vdprintf(stub_log_fd, format, args);
	va_end(args);
}

int stub_fault(const char *step, int port)
{
	if (strcmp(step, fault_step) || (++fault_calls != fault_call && fault_call))
		return 0;
	errno = fault_errno ? fault_errno : 100 + port;
	sched_yield(); /* lets other threads set theirs */
	LOG("injected %s\n", step);
	return fault_errno ? fault_errno : 100 + port;
}

static struct device devices[] = { { "mlx5_0", 0, 0 }, { "hbl_1", 1, 0 }, { "hbl_0", 1, 0 } };

struct device **V(get_device_list)(int *n)
{
	const char *log = getenv("HBLSTUB_LOG"), *fail = getenv("HBLSTUB_FAIL");
	if (stub_log_fd >= 0)
		close(stub_log_fd);
	stub_log_fd = log ? open(log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
	stub_failing = fail && sscanf(fail, "%31s %d %d", fault_step, &fault_errno, &fault_call) == 3;
	fault_calls = down_port = drain_ms = 0;
	sscanf(getenv("HBLSTUB_DOWN") ?: "", "%d %d", &down_port, &down_after);
	sscanf(getenv("HBLSTUB_DRAIN") ?: "", "%d %d", &drain_ms, &drainers);
	stub_no_congestion = !!getenv("HBLSTUB_NO_CONGESTION");
	empty_firmware = !!getenv("HBLSTUB_EMPTY_FIRMWARE");
	stub_leak = !!getenv("HBLSTUB_LEAK");
	stub_wrong = !!getenv("HBLSTUB_WRONG");
	OR_NULL("list", 0);
	struct device **list = calloc(4, sizeof *list);
	*n = getenv("HBLSTUB_NO_DEVICES") ? 0 : 3;
	for (int i = 0; i < *n; i++)
		list[i] = &devices[i];
	return list;
}

const char *V(get_device_name)(struct device *d) { return d->name; }
void V(free_device_list)(struct device **list) { free(list); }

void *stub_open(struct device *d, int direct, int accel)
{
	OR_NULL("open", 0);
	if (direct && d->open)
		return errno = EBUSY, NULL;
	struct context *c = calloc(1, sizeof *c);
	c->device = d, c->direct = direct, c->accel = accel;
	c->drain = drain_ms ? calloc(PORTS + 1, sizeof *c->drain) : NULL;
	pthread_mutex_init(&c->drain_lock, NULL);
	d->open += direct;
	LOG("opened\n");
	errno = ENOSPC; /* as the real library leaves it after a good open */
	return c;
}

void *V(open_device)(struct device *d)
{
	LOG("generic-open %s\n", d->name);
	return stub_open(d, 0, -1);
}

int V(close_device)(struct context *c)
{
	LOG("closed objects=%d accel=%s\n", c->objects, !c->direct ? "none" : fcntl(c->accel, F_GETFD) < 0 ? "CLOSED" : "open");
	c->device->open -= c->direct;
	free(c->drain);
	free(c);
	return 0;
}

int V(query_device)(struct context *c, struct ibv_device_attr *a)
{
	OR_ERRNO("device-query", 0);
	*a = (struct ibv_device_attr){ .fw_ver = "simulated", .max_qp_wr = 1024, .vendor_id = 0x1da3, .vendor_part_id = 0x1020, .max_qp = GENERIC_LIMIT,
				       .max_cq = c->direct ? 1 : GENERIC_LIMIT, .max_cqe = 4096, .phys_port_cnt = PORTS };
	if (empty_firmware)
		a->fw_ver[0] = 0;
	return 0;
}

int stub_down(struct context *c, int port) { return port == DOWN_PORT || (down_port && port == down_port && c->serial > down_after); }

static int gids(struct context *c, int port) { return c->direct && port != EXTERNAL_PORT ? 1 : 13; }

/* Port 2 has a LID, as on InfiniBand. */
int V(query_port)(struct context *c, u8 port, struct ibv_port_attr *a)
{
	OR_ERRNO("port-query", port);
	*a = (struct ibv_port_attr){ .state = stub_down(c, port) ? 1 : 4, .gid_tbl_len = gids(c, port), .lid = port == 2 ? 77 : 0 };
	return port < 1 || port > PORTS ? EINVAL : 0;
}

int V(query_gid)(struct context *c, u8 port, int index, u64 gid[2])
{
	if (index >= gids(c, port))
		return errno = EINVAL, -1;
	gid[0] = port, gid[1] = 0xabc0 + index;
	if (gids(c, port) == 1)
		gid[0] = gid[1] = -1;
	else if (index > 3) /* the interface has no more addresses */
		gid[0] = gid[1] = 0;
	return 0;
}

static int64_t now_ms(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000 + t.tv_nsec / 1000000;
}

/* drain queues a QP's number for release. Only so many wait out their time at once. */
static void drain(struct context *c, int port)
{
	struct drain *d = &c->drain[port];
	pthread_mutex_lock(&c->drain_lock);
	int64_t start = now_ms(), turn = d->end - d->first >= (unsigned)drainers ? d->until[(d->end - drainers) % QP_NUMBERS] : 0;
	d->until[d->end++ % QP_NUMBERS] = (turn > start ? turn : start) + drain_ms;
	pthread_mutex_unlock(&c->drain_lock);
}

/* stub_release frees the numbers of the QPs that have drained. */
void stub_release(struct context *c, int port)
{
	if (!c->drain)
		return;
	struct drain *d = &c->drain[port];
	pthread_mutex_lock(&c->drain_lock);
	for (int64_t now = now_ms(); d->first != d->end && d->until[d->first % QP_NUMBERS] <= now; d->first++)
		c->reserved[port][QP]--;
	pthread_mutex_unlock(&c->drain_lock);
}

struct object *stub_new(struct context *c, enum kind kind)
{
	struct object *o = malloc(sizeof *o);
	*o = (struct object){ .context = c, .kind = kind, .head.qp_num = 0x10000 + c->serial++ % 0x10000 };
	c->objects++;
	errno = EAGAIN; /* stale, and to be ignored */
	return o;
}

/* stub_reserve counts an object against its limit. */
int stub_reserve(struct object *o, int port)
{
	struct context *c = o->context;
	int limit = GENERIC_LIMIT;
	if (c->direct) {
		if (port < 1 || port > PORTS || !c->wqs[port])
			return EPERM;
		if (stub_down(c, port))
			return ENODEV;
		stub_release(c, port);
		int qps = c->wqs[port] < QP_NUMBERS ? c->wqs[port] : QP_NUMBERS;
		limit = (int[]){ [CQ] = 14, [CC_CQ] = 1, [QP] = qps - 1, [FIFO] = 30, [ENCAP] = 1 }[o->kind];
	}
	if (++c->reserved[port][o->kind] > limit) {
		c->reserved[port][o->kind]--;
		return c->direct ? EBUSY : ENOMEM;
	}
	o->port = port, o->reserved = 1;
	return 0;
}

void *stub_create(struct context *c, enum kind kind, int port, int entries)
{
	struct object *o = stub_new(c, kind);
	int e = stub_reserve(o, port);
	o->entries = entries;
	if (!e)
		return o;
	c->objects--;
	free(o);
	return errno = e, NULL;
}

/* A destroy that is made to fail leaves its object behind, and a second try aborts. */
int stub_destroy(struct object *o, enum kind kind, const char *step)
{
	if (o->kind != kind)
		abort();
	int e = o->users ? EBUSY : FAULT(step, o->port);
	if (!e && (kind == FIFO || kind == ENCAP) && stub_down(o->context, o->port))
		e = ENODEV;
	if (e)
		return o->kind = KINDS, e;
	LOG("%s port=%d serial=%d\n", step, o->port, o->head.qp_num - 0x10000);
	for (int i = 0; i < 2; i++)
		if (o->mappings[i])
			munmap(o->mappings[i], 1);
	if (o->state == 3 && o->context->drain)
		drain(o->context, o->port);
	else if (o->reserved && !(stub_leak && kind == QP))
		o->context->reserved[o->port][kind]--;
	if (kind == QP) {
		o->cq->users--;
		o->pd->users--;
	}
	o->context->objects--;
	free(o);
	return 0;
}

void *V(alloc_pd)(struct context *c)
{
	OR_NULL("pd-alloc", 0);
	return stub_new(c, PD);
}

int V(dealloc_pd)(struct object *pd) { return stub_destroy(pd, PD, "pd-dealloc"); }

void *V(create_cq)(struct context *c, int entries, void *user, void *channel, int vector)
{
	LOG("generic-cq-create entries=%d rest=%d\n", entries, user || channel || vector);
	OR_NULL("cq-create", 0);
	return stub_create(c, CQ, 0, entries);
}

int V(destroy_cq)(struct object *cq)
{
	return cq->kind == CC_CQ ? stub_destroy(cq, CC_CQ, "cc-cq-destroy") : stub_destroy(cq, CQ, "cq-destroy");
}

void *V(create_qp)(struct object *pd, struct ibv_qp_init_attr *a)
{
	struct object *cq = a->send_cq;
	LOG("qp-create type=%u one_cq=%d wr=%u,%u sge=%u,%u\n", a->qp_type, cq == a->recv_cq && cq->kind == CQ,
	    a->cap.max_send_wr, a->cap.max_recv_wr, a->cap.max_send_sge, a->cap.max_recv_sge);
	OR_NULL("qp-create", cq->port);
	struct object *qp = pd->context->direct ? stub_new(pd->context, QP) : stub_create(pd->context, QP, 0, 0);
	if (qp) {
		qp->cq = cq, qp->pd = pd, qp->entries = a->cap.max_send_wr;
		cq->users++;
		pd->users++;
	}
	a->cap.max_send_wr *= 2; /* libraries write back what they gave */
	return qp;
}

int stub_modify(struct object *qp, const struct ibv_qp_attr *a, int mask)
{
	int direct = qp->context->direct, e = 0;
	if (a->qp_state != qp->state + 1)
		return EINVAL;
	switch (a->qp_state) {
	case 1:
		LOG("qp-init mask=%#x port=%d pkey=%d access=%u\n", mask, a->port_num, a->pkey_index, a->qp_access_flags);
		OR_ERRNO("qp-init", a->port_num);
		e = direct ? stub_reserve(qp, a->port_num) : 0;
		qp->hardware_number = direct ? qp->hardware_number + qp->head.qp_num - 0xffff : qp->head.qp_num;
		break;
	case 2:
		LOG("qp-rtr mask=%#x mtu=%u to_self=%d reads=%d port=%d lid=%d global=%d gid=%lx:%lx index=%d hops=%d\n", mask,
		    a->path_mtu, a->dest_qp_num == qp->hardware_number, a->max_dest_rd_atomic, a->ah_attr.port_num, a->ah_attr.dlid,
		    a->ah_attr.is_global, a->ah_attr.grh.dgid[0], a->ah_attr.grh.dgid[1], a->ah_attr.grh.sgid_index, a->ah_attr.grh.hop_limit);
		if (a->dest_qp_num != qp->hardware_number || a->ah_attr.grh.sgid_index >= gids(qp->context, a->ah_attr.port_num))
			return EINVAL; /* before the driver is reached, so nothing changes */
		e = FAULT("qp-rtr", qp->port);
		break;
	default:
		LOG("qp-rts mask=%#x timeout=%d retries=%d,%d reads=%d\n", mask, a->timeout, a->retry_cnt, a->rnr_retry, a->max_rd_atomic);
		e = FAULT("qp-rts", qp->port) ?: direct && (u32)qp->entries > qp->context->wqes[qp->port] ? EINVAL : 0;
	}
	if (direct && a->qp_state > 1 && (e = e ?: stub_down(qp->context, qp->port) ? ENODEV : 0)) { /* a Gaudi drops the QP to RESET */
		qp->context->reserved[qp->port][QP]--;
		qp->state = qp->reserved = 0;
	}
	if (e)
		return e;
	qp->state = a->qp_state;
	for (int i = 0; i < 2 && direct && qp->state == 3; i++) { /* shared mappings never merge */
		void *mapping = mmap(NULL, 1, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
		if (mapping == MAP_FAILED)
			return errno;
		qp->mappings[i] = mapping;
	}
	return 0;
}

/* Not all providers return a positive errno: this call negates it, and query_qp returns -1. */
int V(modify_qp)(struct object *qp, struct ibv_qp_attr *a, int mask) { return -stub_modify(qp, a, mask); }

int V(query_qp)(struct object *qp, struct ibv_qp_attr *a, int mask, struct ibv_qp_init_attr *init)
{
	int e = FAULT("qp-query", qp->port);
	if (e)
		return errno = e, -1;
	*a = (struct ibv_qp_attr){ .qp_state = mask & 1 ? qp->state + stub_wrong : 0 };
	*init = (struct ibv_qp_init_attr){ .qp_type = 2 };
	return 0;
}

int V(destroy_qp)(struct object *qp) { return stub_destroy(qp, QP, "qp-destroy"); }
