/* The stub's libibverbs. It reads its script from the environment whenever the devices are listed. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "stub.h"

int stub_log_fd = -1, stub_failing, stub_no_congestion, stub_leak, stub_wrong;
static char fault_step[32];
static int fault_errno, fault_call;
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

static struct device devices[] = { { "mlx5_0", 0 }, { "hbl_1", 1 }, { "hbl_0", 1 } };

struct device **V(get_device_list)(int *n)
{
	const char *log = getenv("HBLSTUB_LOG"), *fail = getenv("HBLSTUB_FAIL");
	if (stub_log_fd >= 0)
		close(stub_log_fd);
	stub_log_fd = log ? open(log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
	stub_failing = fail && sscanf(fail, "%31s %d %d", fault_step, &fault_errno, &fault_call) == 3;
	fault_calls = 0;
	stub_no_congestion = !!getenv("HBLSTUB_NO_CONGESTION");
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

void *stub_open(int direct, int accel)
{
	OR_NULL("open", 0);
	struct context *c = calloc(1, sizeof *c);
	c->direct = direct, c->accel = accel;
	LOG("opened\n");
	errno = ENOSPC; /* as the real library leaves it after a good open */
	return c;
}

void *V(open_device)(struct device *d)
{
	LOG("generic-open %s\n", d->name);
	return stub_open(0, -1);
}

int V(close_device)(struct context *c)
{
	LOG("closed objects=%d accel=%s\n", c->objects, !c->direct ? "none" : fcntl(c->accel, F_GETFD) < 0 ? "CLOSED" : "open");
	free(c);
	return 0;
}

int V(query_device)(struct context *c, struct ibv_device_attr *a)
{
	OR_ERRNO("device-query", 0);
	*a = (struct ibv_device_attr){ .fw_ver = "simulated", .vendor_id = 0x1da3, .vendor_part_id = 0x1020, .max_qp = GENERIC_LIMIT,
				       .max_cq = c->direct ? 1 : GENERIC_LIMIT, .max_cqe = 4096, .phys_port_cnt = PORTS };
	return 0;
}

/* Port 2 has a LID, as on InfiniBand. */
int V(query_port)(struct context *c, u8 port, struct ibv_port_attr *a)
{
	OR_ERRNO("port-query", port);
	*a = (struct ibv_port_attr){ .state = port == DOWN_PORT ? 1 : 4, .lid = port == 2 ? 77 : 0 };
	return port < 1 || port > PORTS ? EINVAL : 0;
}

int V(query_gid)(struct context *c, u8 port, int index, u64 gid[2])
{
	gid[0] = port, gid[1] = 0xabc0 + index;
	return 0;
}

struct object *stub_new(struct context *c, enum kind kind)
{
	struct object *o = malloc(sizeof *o);
	*o = (struct object){ .context = c, .kind = kind, .head.qp_num = 0x10000 + c->serial++ % 0x10000 };
	c->objects++;
	errno = EAGAIN; /* stale, and to be ignored */
	return o;
}

/* stub_place counts an object against its limit. */
int stub_place(struct object *o, int port)
{
	struct context *c = o->context;
	int limit = GENERIC_LIMIT;
	if (c->direct) {
		if (port < 1 || port > PORTS || !c->wqs[port])
			return EPERM;
		limit = (int[]){ [CQ] = 14, [CC_CQ] = 1, [QP] = c->wqs[port] - 1, [FIFO] = 30, [ENCAP] = 1 }[o->kind];
	}
	if (++c->placed[port][o->kind] > limit) {
		c->placed[port][o->kind]--;
		return c->direct ? EBUSY : ENOMEM;
	}
	o->port = port, o->placed = 1;
	return 0;
}

void *stub_create(struct context *c, enum kind kind, int port, int entries)
{
	struct object *o = stub_new(c, kind);
	int e = stub_place(o, port);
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
	if (e)
		return o->kind = KINDS, e;
	LOG("%s port=%d serial=%d\n", step, o->port, o->head.qp_num - 0x10000);
	if (o->placed && !(stub_leak && kind == QP))
		o->context->placed[o->port][kind]--;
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
		qp->cq = cq, qp->pd = pd;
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
		e = direct ? stub_place(qp, a->port_num) : 0;
		qp->hardware_number = direct ? qp->head.qp_num - 0xffff : qp->head.qp_num;
		break;
	case 2:
		LOG("qp-rtr mask=%#x mtu=%u to_self=%d reads=%d port=%d lid=%d global=%d gid=%lx:%lx index=%d hops=%d\n", mask,
		    a->path_mtu, a->dest_qp_num == qp->hardware_number, a->max_dest_rd_atomic, a->ah_attr.port_num, a->ah_attr.dlid,
		    a->ah_attr.is_global, a->ah_attr.grh.dgid[0], a->ah_attr.grh.dgid[1], a->ah_attr.grh.sgid_index, a->ah_attr.grh.hop_limit);
		OR_ERRNO("qp-rtr", qp->port);
		break;
	default:
		LOG("qp-rts mask=%#x timeout=%d retries=%d,%d reads=%d\n", mask, a->timeout, a->retry_cnt, a->rnr_retry, a->max_rd_atomic);
		OR_ERRNO("qp-rts", qp->port);
	}
	if (!e)
		qp->state = a->qp_state;
	return e;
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
