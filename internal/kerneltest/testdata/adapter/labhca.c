/* An InfiniBand adapter with one port, for the tests' virtual machine only.
 *
 * The program that has /dev/labhca open is its firmware and its cable. It reads the MADs that the
 * port sends, and writes those that arrive, and the port's state. The adapter exists from the first
 * state until the file is closed. Other datagrams, such as IPoIB's, are sent into the void. */
#include <linux/kfifo.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/version.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_verbs.h>

enum { PKEYS = 16, NO_EVENT = -1, MOST_REQUESTS = 8192, DEFAULT_PREFIX_TOP = 0xfe80 };

/* The file's two kinds of record are told apart by their sizes. */
struct packet {
	u16 qp, lid, pkey_index; /* the LID, and the GID of a GRH, are the far end's */
	u8 sl, has_grh;
	union ib_gid gid;
	u8 mad[IB_MGMT_MAD_SIZE];
};

struct port {
	u64 guid;
	s32 event;
	u16 lid, sm_lid, state, phys_state, pkeys[PKEYS];
	u32 padding;
};

struct address {
	struct ib_ah ib;
	struct rdma_ah_attr attr;
};

struct completions {
	struct ib_cq ib;
	DECLARE_KFIFO_PTR(waiting, struct ib_wc);
	bool armed;
	struct work_struct interrupt;
};

struct buffer {
	u64 id;
	struct ib_sge memory;
};

struct pair {
	struct ib_qp ib;
	DECLARE_KFIFO_PTR(buffers, struct buffer);
};

struct adapter {
	struct ib_device ib;
};

static struct adapter *adapter;
static unsigned long is_open;
static DECLARE_WAIT_QUEUE_HEAD(reader);

static DEFINE_SPINLOCK(lock); /* guards the rest, and all queues */
static struct port port;
static struct pair *management[2];
static u32 last_qp_number = 1;
static DEFINE_KFIFO(sent, struct packet, MOST_REQUESTS);

static union ib_gid own_gid(void) {
	return (union ib_gid){.global = {cpu_to_be64((u64)DEFAULT_PREFIX_TOP << 48), cpu_to_be64(port.guid)}};
}

static int query_device(struct ib_device *device, struct ib_device_attr *attr, struct ib_udata *udata) {
	*attr = (struct ib_device_attr){
		.sys_image_guid = device->node_guid, .kernel_cap_flags = IBK_LOCAL_DMA_LKEY, .max_pkeys = PKEYS,
		.max_qp_wr = MOST_REQUESTS, .max_cqe = MOST_REQUESTS, .max_send_sge = 2, .max_recv_sge = 1,
	};
	return 0;
}

static int query_port(struct ib_device *device, u32 number, struct ib_port_attr *attr) {
	*attr = (struct ib_port_attr){
		.state = port.state, .phys_state = port.phys_state, .lid = port.lid, .sm_lid = port.sm_lid,
		.subnet_prefix = be64_to_cpu(own_gid().global.subnet_prefix), .port_cap_flags = IB_PORT_CLIENT_REG_SUP,
		.max_mtu = IB_MTU_4096, .active_mtu = IB_MTU_4096, .active_width = IB_WIDTH_4X, .active_speed = IB_SPEED_HDR,
		.gid_tbl_len = 1, .pkey_tbl_len = PKEYS,
	};
	return 0;
}

static int get_port_immutable(struct ib_device *device, u32 number, struct ib_port_immutable *fixed) {
	*fixed = (struct ib_port_immutable){
		.gid_tbl_len = 1, .pkey_tbl_len = PKEYS, .core_cap_flags = RDMA_CORE_PORT_IBA_IB, .max_mad_size = IB_MGMT_MAD_SIZE,
	};
	return 0;
}

static int query_gid(struct ib_device *device, u32 number, int index, union ib_gid *gid) {
	*gid = own_gid();
	return 0;
}

static int query_pkey(struct ib_device *device, u32 number, u16 index, u16 *pkey) {
	if (index >= PKEYS) return -EINVAL;
	*pkey = port.pkeys[index];
	return 0;
}

static int keep_nothing(struct ib_pd *pd, struct ib_udata *udata) { return 0; }
static int attach_nothing(struct ib_qp *qp, union ib_gid *gid, u16 mlid) { return 0; }

static int create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata) {
	container_of(ah, struct address, ib)->attr = *init->ah_attr;
	return 0;
}

static int query_ah(struct ib_ah *ah, struct rdma_ah_attr *attr) {
	*attr = container_of(ah, struct address, ib)->attr;
	attr->grh.sgid_attr = NULL;
	return 0;
}

static int destroy_ah(struct ib_ah *ah, u32 flags) { return 0; }

static void interrupt(struct work_struct *work) {
	struct ib_cq *cq = &container_of(work, struct completions, interrupt)->ib;
	local_bh_disable();
	cq->comp_handler(cq, cq->cq_context);
	local_bh_enable();
}

/* The caller holds the lock. */
static void complete_request(struct ib_cq *ib, struct ib_wc wc) {
	struct completions *cq = container_of(ib, struct completions, ib);
	WARN_ON(!kfifo_put(&cq->waiting, wc));
	if (cq->armed) schedule_work(&cq->interrupt);
	cq->armed = false;
}

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 11, 0)
typedef struct ib_udata cq_user_data;
#else
typedef struct uverbs_attr_bundle cq_user_data;
#endif

static int create_cq(struct ib_cq *ib, const struct ib_cq_init_attr *attr, cq_user_data *udata) {
	struct completions *cq = container_of(ib, struct completions, ib);
	INIT_WORK(&cq->interrupt, interrupt);
	ib->cqe = attr->cqe;
	/* IPoIB asks for room for connections, which it never gets. */
	return kfifo_alloc(&cq->waiting, min_t(u32, attr->cqe, MOST_REQUESTS), GFP_KERNEL);
}

static int destroy_cq(struct ib_cq *ib, struct ib_udata *udata) {
	struct completions *cq = container_of(ib, struct completions, ib);
	cancel_work_sync(&cq->interrupt);
	kfifo_free(&cq->waiting);
	return 0;
}

static int poll_cq(struct ib_cq *ib, int most, struct ib_wc *wc) {
	return kfifo_out_spinlocked(&container_of(ib, struct completions, ib)->waiting, wc, most, &lock);
}

static int req_notify_cq(struct ib_cq *ib, enum ib_cq_notify_flags how) {
	struct completions *cq = container_of(ib, struct completions, ib);
	unsigned long flags;
	bool missed;
	spin_lock_irqsave(&lock, flags);
	cq->armed = true;
	missed = how & IB_CQ_REPORT_MISSED_EVENTS && !kfifo_is_empty(&cq->waiting);
	spin_unlock_irqrestore(&lock, flags);
	return missed;
}

static int create_qp(struct ib_qp *ib, struct ib_qp_init_attr *attr, struct ib_udata *udata) {
	struct pair *qp = container_of(ib, struct pair, ib);
	bool is_management = attr->qp_type == IB_QPT_SMI || attr->qp_type == IB_QPT_GSI;
	if (!is_management && attr->qp_type != IB_QPT_UD) return -EOPNOTSUPP;
	if (kfifo_alloc(&qp->buffers, attr->cap.max_recv_wr, GFP_KERNEL)) return -ENOMEM;
	spin_lock_irq(&lock);
	ib->qp_num = is_management ? attr->qp_type == IB_QPT_GSI : ++last_qp_number;
	if (is_management) management[ib->qp_num] = qp;
	spin_unlock_irq(&lock);
	return 0;
}

/* Only the error state does anything: it hands the receive buffers back. */
static int modify_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask, struct ib_udata *udata) {
	struct pair *qp = container_of(ib, struct pair, ib);
	struct buffer buffer;
	if (!(mask & IB_QP_STATE) || attr->qp_state != IB_QPS_ERR) return 0;
	spin_lock_irq(&lock);
	while (kfifo_get(&qp->buffers, &buffer))
		complete_request(ib->recv_cq, (struct ib_wc){.wr_id = buffer.id, .status = IB_WC_WR_FLUSH_ERR, .qp = ib});
	spin_unlock_irq(&lock);
	return 0;
}

static int destroy_qp(struct ib_qp *ib, struct ib_udata *udata) {
	kfifo_free(&container_of(ib, struct pair, ib)->buffers);
	return 0;
}

static int post_recv(struct ib_qp *ib, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad) {
	for (; wr; wr = wr->next) {
		struct buffer buffer = {wr->wr_id, wr->sg_list[0]};
		*bad = wr;
		if (!kfifo_in_spinlocked(&container_of(ib, struct pair, ib)->buffers, &buffer, 1, &lock)) return -ENOMEM;
	}
	return 0;
}

/* The adapter has no DMA, so the address of a buffer is the kernel's. */
static void *memory_of(const struct ib_sge *sge) { return (void *)(uintptr_t)sge->addr; }

/* The caller holds the lock. */
static void send_mad(struct ib_qp *qp, const struct ib_ud_wr *wr) {
	const struct rdma_ah_attr *to = &container_of(wr->ah, struct address, ib)->attr;
	struct packet packet = {
		.qp = qp->qp_num, .lid = rdma_ah_get_dlid(to), .pkey_index = wr->pkey_index, .sl = to->sl,
		.has_grh = to->ah_flags & IB_AH_GRH, .gid = to->grh.dgid,
	};
	size_t size = 0;
	for (int i = 0; i < wr->wr.num_sge; i++) {
		size_t part = min_t(size_t, wr->wr.sg_list[i].length, sizeof packet.mad - size);
		memcpy(packet.mad + size, memory_of(&wr->wr.sg_list[i]), part);
		size += part;
	}
	WARN_ON(!kfifo_put(&sent, packet));
	wake_up(&reader);
}

static int post_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad) {
	unsigned long flags;
	spin_lock_irqsave(&lock, flags);
	for (; wr; wr = wr->next) {
		if (qp->qp_type != IB_QPT_UD) send_mad(qp, ud_wr(wr));
		complete_request(qp->send_cq, (struct ib_wc){.wr_id = wr->wr_id, .opcode = IB_WC_SEND, .qp = qp});
	}
	spin_unlock_irqrestore(&lock, flags);
	return 0;
}

/* The core wants these three of any adapter that the kernel is to use. */
static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access) { return ERR_PTR(-EOPNOTSUPP); }
static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata) { return -EOPNOTSUPP; }

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 at, int access, struct ib_udata *udata) {
	return ERR_PTR(-EOPNOTSUPP);
}

struct domain {
	struct ib_pd ib;
};

static const struct ib_device_ops verbs = {
	.owner = THIS_MODULE,
	.query_device = query_device, .query_port = query_port, .get_port_immutable = get_port_immutable,
	.query_gid = query_gid, .query_pkey = query_pkey,
	.alloc_pd = keep_nothing, .dealloc_pd = keep_nothing, .attach_mcast = attach_nothing, .detach_mcast = attach_nothing,
	.create_ah = create_ah, .query_ah = query_ah, .destroy_ah = destroy_ah,
	.create_cq = create_cq, .destroy_cq = destroy_cq, .poll_cq = poll_cq, .req_notify_cq = req_notify_cq,
	.create_qp = create_qp, .modify_qp = modify_qp, .destroy_qp = destroy_qp, .post_recv = post_recv, .post_send = post_send,
	.get_dma_mr = get_dma_mr, .dereg_mr = dereg_mr, .reg_user_mr = reg_user_mr,
	INIT_RDMA_OBJ_SIZE(ib_pd, domain, ib),
	INIT_RDMA_OBJ_SIZE(ib_ah, address, ib),
	INIT_RDMA_OBJ_SIZE(ib_cq, completions, ib),
	INIT_RDMA_OBJ_SIZE(ib_qp, pair, ib),
};

static int plug_in(void) {
	int error;
	struct adapter *made = ib_alloc_device(adapter, ib);
	if (!made) return -ENOMEM;
	made->ib.node_type = RDMA_NODE_IB_CA;
	made->ib.node_guid = cpu_to_be64(port.guid);
	made->ib.phys_port_cnt = 1;
	made->ib.num_comp_vectors = 1;
	ib_set_device_ops(&made->ib, &verbs);
	error = ib_register_device(&made->ib, "lab%d", NULL);
	if (error) ib_dealloc_device(&made->ib);
	else adapter = made;
	return error;
}

static int set_port(const struct port *now) {
	spin_lock_irq(&lock);
	port = *now;
	spin_unlock_irq(&lock);
	if (!adapter) return plug_in();
	if (now->event != NO_EVENT)
		ib_dispatch_event(&(struct ib_event){.device = &adapter->ib, .element.port_num = 1, .event = now->event});
	return 0;
}

/* Where a port would lose a MAD for want of a buffer, the writer is told. */
static int receive_mad(const struct packet *packet) {
	struct ib_grh grh = {.sgid = packet->gid, .dgid = own_gid(), .next_hdr = 0x1b, .version_tclass_flow = cpu_to_be32(6 << 28)};
	struct buffer buffer;
	struct pair *qp;
	bool has_room;
	if (!adapter || packet->qp >= ARRAY_SIZE(management)) return -EINVAL;
	spin_lock_irq(&lock);
	qp = management[packet->qp];
	has_room = kfifo_get(&qp->buffers, &buffer);
	if (has_room) {
		memcpy(memory_of(&buffer.memory), &grh, sizeof grh);
		memcpy(memory_of(&buffer.memory) + sizeof grh, packet->mad, sizeof packet->mad);
		complete_request(qp->ib.recv_cq, (struct ib_wc){
			.wr_id = buffer.id, .opcode = IB_WC_RECV, .byte_len = sizeof grh + sizeof packet->mad, .qp = &qp->ib,
			.src_qp = packet->qp, .slid = packet->lid, .sl = packet->sl, .pkey_index = packet->pkey_index, .port_num = 1,
			.wc_flags = packet->has_grh ? IB_WC_GRH : 0,
		});
	}
	spin_unlock_irq(&lock);
	return has_room ? 0 : -ENOBUFS;
}

static ssize_t write_record(struct file *file, const char __user *from, size_t size, loff_t *offset) {
	union {
		struct packet packet;
		struct port port;
	} record;
	int error;
	if (size != sizeof record.packet && size != sizeof record.port) return -EINVAL;
	if (copy_from_user(&record, from, size)) return -EFAULT;
	error = size == sizeof record.port ? set_port(&record.port) : receive_mad(&record.packet);
	return error ? error : (ssize_t)size;
}

/* One reader needs no lock. */
static ssize_t read_packets(struct file *file, char __user *to, size_t size, loff_t *offset) {
	unsigned int copied;
	if (kfifo_to_user(&sent, to, size, &copied)) return -EFAULT;
	return copied ? (ssize_t)copied : -EAGAIN;
}

static __poll_t poll_packets(struct file *file, poll_table *table) {
	poll_wait(file, &reader, table);
	return kfifo_is_empty(&sent) ? EPOLLOUT : EPOLLOUT | EPOLLIN;
}

static int open_once(struct inode *inode, struct file *file) { return test_and_set_bit(0, &is_open) ? -EBUSY : 0; }

static int unplug(struct inode *inode, struct file *file) {
	if (adapter) {
		ib_unregister_device(&adapter->ib);
		ib_dealloc_device(&adapter->ib);
	}
	adapter = NULL;
	kfifo_reset(&sent);
	clear_bit(0, &is_open);
	return 0;
}

static const struct file_operations operations = {
	.owner = THIS_MODULE, .open = open_once, .release = unplug, .read = read_packets, .write = write_record, .poll = poll_packets,
};

static struct miscdevice firmware = {.minor = MISC_DYNAMIC_MINOR, .name = "labhca", .fops = &operations};

module_misc_device(firmware);
MODULE_DESCRIPTION("An InfiniBand adapter on the fabric of an ibstress lab");
MODULE_LICENSE("GPL");
