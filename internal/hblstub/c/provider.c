/* The stub's libhbl. It depends on the verbs library, as the real one does. */
#include <fcntl.h>
#include <unistd.h>

#include "stub.h"

/* These return more bits than their C types define, as the real ones may. */
u64 hbldv_is_supported(struct device *d) { return 0xdeadbeef12345600 | d->gaudi; }
#define DIRTY(status) (0xdeadbeef00000000 | (u32)(status))

void *hbldv_open_device(struct device *d, struct dv_context_attr *a)
{
	char node[16] = "";
	if (pread(a->core_fd, node, sizeof node - 1, 0) < 0)
		return NULL;
	LOG("open %s ports=%lu node=%s read_write=%d cloexec=%d\n", d->name, a->ports_mask, node,
	    (fcntl(a->core_fd, F_GETFL) & O_ACCMODE) == O_RDWR, fcntl(a->core_fd, F_GETFD));
	return stub_open(d, 1, a->core_fd);
}

int hbldv_query_device(struct context *c UNUSED, struct dv_device_attr *a)
{
	OR_ERRNO("device-query-lib", 0);
	memset(a, 0xff, sizeof *a);
	a->caps = !stub_no_congestion;
#if RELEASE >= 20
	a->num_ports = PORTS;
#else
	a->ports_mask = (2 << PORTS) - 2;
#endif
	return 0;
}

u64 hbldv_set_port_ex(struct context *c, struct dv_port_setup *a)
{
	LOG("port-setup port=%u wqs=%u wqes=%u memory=%u granularity=%u others=%u caps=%lu\n", a->port_num, a->arrays[0].wqs,
	    a->arrays[0].wqes, a->arrays[0].mem_id, a->arrays[0].granularity,
	    a->arrays[1].wqs | a->arrays[2].wqs | a->arrays[3].wqs | a->arrays[4].wqs, a->caps);
	OR_ERRNO("port-setup", a->port_num);
	if (a->port_num < 1 || a->port_num > PORTS)
		return DIRTY(EINVAL);
	if (stub_down(c, a->port_num) || c->wqs[a->port_num])
		return DIRTY(stub_down(c, a->port_num) ? ENODEV : EPERM);
	u32 wqes = a->arrays[0].wqes;
	c->wqs[a->port_num] = a->arrays[0].wqs, c->wqes[a->port_num] = wqes; /* the one chance is spent either way */
	return DIRTY(wqes < 16 || wqes > 32768 || wqes & (wqes - 1) ? EINVAL : 0);
}

int hbldv_query_port(struct context *c, u32 port, struct dv_port_attr *a)
{
	OR_ERRNO("port-query-dv", port);
	if (stub_down(c, port))
		return ENODEV;
	stub_release(c, port);
	*a = (struct dv_port_attr){ .max_qps = QP_NUMBERS, .allocated_qps = 1 + c->reserved[port][QP], .max_cq_size = 8192 * 16,
				    .advanced = 1, .max_cqs = 14, .max_fifos = 30, .max_encaps = 2 };
	return 0;
}

void *hbldv_create_cq(struct context *c, int entries, void *channel, int vector, struct dv_cq_attr *a)
{
	const char *step = a->cq_type ? "cc-cq-create" : "cq-create";
	LOG("%s port=%d type=%u entries=%d rest=%d\n", step, a->port_num, a->cq_type, entries, channel || vector);
	OR_NULL(step, a->port_num);
	return stub_create(c, a->cq_type ? CC_CQ : CQ, a->port_num, entries);
}

int hbldv_query_cq(struct object *cq, struct dv_cq_info *a)
{
	OR_ERRNO(cq->kind == CC_CQ ? "cc-cq-query-lib" : "cq-query-lib", cq->port);
	*a = (struct dv_cq_info){ .cq = cq, .memory = cq + 1, .cq_size = cq->entries * 16 >> stub_wrong, .cq_num = 2, .cq_type = cq->kind == CC_CQ };
	return 0;
}

int hbldv_modify_qp(struct object *qp, struct ibv_qp_attr *a, int mask, struct dv_qp_attr *dv)
{
	LOG("direct state=%u wq_type=%u granularity=%u priority=%d caps=%lu\n", a->qp_state, dv->wq_type, dv->wq_granularity, dv->priority, dv->caps);
#if RELEASE >= 19
	if (dv->qp_to_migrate)
		return EFAULT;
#endif
	return stub_modify(qp, a, mask);
}

int hbldv_query_qp(struct object *qp, struct dv_qp_info *a)
{
	OR_ERRNO("qp-query-lib", qp->port);
	*a = (struct dv_qp_info){ .qp_num = qp->hardware_number };
	return 0;
}

void *hbldv_create_usr_fifo(struct context *c, struct dv_fifo_attr *a)
{
	LOG("fifo-create port=%u hint=%u type=%u\n", a->port_num, a->hint, a->type);
	OR_NULL("fifo-create", a->port_num);
	return stub_create(c, FIFO, a->port_num, 0);
}

int hbldv_destroy_usr_fifo(struct object *o) { return stub_destroy(o, FIFO, "fifo-destroy"); }

#ifndef NO_ENCAP
void *hbldv_create_encap(struct context *c, struct dv_encap_attr *a)
{
	LOG("encap-create port=%u type=%u udp=%d header=%u ending=%d\n", a->port_num, a->type, a->udp_dst_port, a->header_size,
	    a->header[a->header_size - 1]);
	OR_NULL("encap-create", a->port_num);
	return stub_create(c, ENCAP, a->port_num, 0);
}

int hbldv_destroy_encap(struct object *o) { return stub_destroy(o, ENCAP, "encap-destroy"); }
#endif
