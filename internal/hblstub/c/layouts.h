/* The structs of the verbs interface, declared for the stub. The assertions
 * hold the offsets that were measured in the vendor's headers; the Go side
 * declares the structs a second time, and the tests see whether values arrive.
 *
 * With SYSTEM_VERBS, the same assertions are made of libibverbs' own header.
 * RELEASE is the minor number of a shipped release, or 0 for the upstream proposal. */
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;

#define SIZE(type, bytes) _Static_assert(sizeof(struct type) == bytes, #type)
#define AT(type, field, offset, bytes) \
	_Static_assert(offsetof(struct type, field) == offset && sizeof(((struct type *)0)->field) == bytes, #type "." #field)

#ifdef SYSTEM_VERBS
#include <infiniband/verbs.h>
_Static_assert((IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0x39, "INIT");
_Static_assert((IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0x129181, "RTR");
_Static_assert((IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		IBV_QP_MAX_QP_RD_ATOMIC) == 0x12e01, "RTS");
#else
struct ibv_device_attr {
	char fw_ver[64];
	u64 unused1[4];
	u32 vendor_id, vendor_part_id, unused2, max_qp, max_qp_wr, unused3[3], max_cq, max_cqe;
	u8 unused4[91], phys_port_cnt;
};
struct ibv_port_attr { u32 state, unused1[2], gid_tbl_len; u16 unused2[9], lid; u32 unused3[5]; };
struct ibv_qp { void *unused1[6]; u32 unused2, qp_num; };
struct ibv_qp_init_attr {
	void *unused1, *send_cq, *recv_cq, *unused2;
	struct { u32 max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, unused; } cap;
	u32 qp_type, unused3;
};
struct ibv_qp_attr {
	u32 qp_state, unused1, path_mtu, unused2[4], dest_qp_num, qp_access_flags, unused3[5];
	struct {
		struct { u64 dgid[2]; u32 unused; u8 sgid_index, hop_limit; } grh;
		u16 dlid;
		u8 unused[3], is_global, port_num;
	} ah_attr;
	u8 unused4[32];
	u16 pkey_index, unused5[2];
	u8 max_rd_atomic, max_dest_rd_atomic, unused6, port_num, timeout, retry_cnt, rnr_retry, unused7[7];
};
#endif

SIZE(ibv_device_attr, 232);
AT(ibv_device_attr, fw_ver, 0, 64); AT(ibv_device_attr, vendor_id, 96, 4); AT(ibv_device_attr, vendor_part_id, 100, 4);
AT(ibv_device_attr, max_qp, 108, 4); AT(ibv_device_attr, max_cq, 128, 4); AT(ibv_device_attr, max_cqe, 132, 4);
AT(ibv_device_attr, max_qp_wr, 112, 4); AT(ibv_device_attr, phys_port_cnt, 227, 1);
AT(ibv_port_attr, state, 0, 4); AT(ibv_port_attr, gid_tbl_len, 12, 4); AT(ibv_port_attr, lid, 34, 2);
AT(ibv_qp, qp_num, 52, 4);
SIZE(ibv_qp_init_attr, 64);
AT(ibv_qp_init_attr, send_cq, 8, 8); AT(ibv_qp_init_attr, recv_cq, 16, 8); AT(ibv_qp_init_attr, qp_type, 52, 4);
AT(ibv_qp_init_attr, cap.max_send_wr, 32, 4); AT(ibv_qp_init_attr, cap.max_recv_wr, 36, 4);
AT(ibv_qp_init_attr, cap.max_send_sge, 40, 4); AT(ibv_qp_init_attr, cap.max_recv_sge, 44, 4);
SIZE(ibv_qp_attr, 144);
AT(ibv_qp_attr, qp_state, 0, 4); AT(ibv_qp_attr, path_mtu, 8, 4); AT(ibv_qp_attr, dest_qp_num, 28, 4);
AT(ibv_qp_attr, qp_access_flags, 32, 4); AT(ibv_qp_attr, ah_attr.grh.dgid, 56, 16);
AT(ibv_qp_attr, ah_attr.grh.sgid_index, 76, 1); AT(ibv_qp_attr, ah_attr.grh.hop_limit, 77, 1);
AT(ibv_qp_attr, ah_attr.dlid, 80, 2); AT(ibv_qp_attr, ah_attr.is_global, 85, 1); AT(ibv_qp_attr, ah_attr.port_num, 86, 1);
AT(ibv_qp_attr, pkey_index, 120, 2); AT(ibv_qp_attr, max_rd_atomic, 126, 1); AT(ibv_qp_attr, max_dest_rd_atomic, 127, 1);
AT(ibv_qp_attr, port_num, 129, 1); AT(ibv_qp_attr, timeout, 130, 1); AT(ibv_qp_attr, retry_cnt, 131, 1);
AT(ibv_qp_attr, rnr_retry, 132, 1);

struct dv_context_attr { u64 ports_mask; int core_fd; };
SIZE(dv_context_attr, 16); AT(dv_context_attr, core_fd, 8, 4);

struct dv_device_attr {
	u64 caps;
#if RELEASE >= 20
	u8 num_ports;
#else
	u64 ports_mask;
#endif
#if RELEASE >= 17
	u64 ext_ports_mask;
#endif
#if RELEASE >= 18
	u64 hw_ports_mask;
#endif
};
SIZE(dv_device_attr, (RELEASE >= 18 ? 32 : RELEASE == 17 ? 24 : 16));

struct dv_port_setup {
	struct { u32 wqs, wqes, mem_id, granularity; } arrays[5];
	u64 caps;
	u32 unused[18], port_num;
};
SIZE(dv_port_setup, 168); AT(dv_port_setup, arrays, 0, 80); AT(dv_port_setup, caps, 80, 8); AT(dv_port_setup, port_num, 160, 4);

struct dv_port_attr {
	u32 max_qps, allocated_qps, max_qp_num, max_cq_size, unused1[5];
	u8 advanced, max_cqs, max_fifos, max_encaps, unused2[2];
};
SIZE(dv_port_attr, 44); AT(dv_port_attr, allocated_qps, 4, 4); AT(dv_port_attr, max_cq_size, 12, 4);
AT(dv_port_attr, advanced, 36, 1); AT(dv_port_attr, max_cqs, 37, 1); AT(dv_port_attr, max_fifos, 38, 1);

struct dv_cq_attr { u8 port_num; u32 cq_type; };
SIZE(dv_cq_attr, 8); AT(dv_cq_attr, cq_type, 4, 4);

struct dv_cq_info { void *cq, *memory, *unused1[2]; u32 cq_size, cq_num, unused2, cq_type; };
SIZE(dv_cq_info, 48); AT(dv_cq_info, memory, 8, 8); AT(dv_cq_info, cq_size, 32, 4); AT(dv_cq_info, cq_type, 44, 4);

struct dv_qp_attr {
	u64 caps;
	u32 unused1[5], wq_type, wq_granularity;
	u8 priority, unused2[11];
#if RELEASE >= 19
	void *qp_to_migrate;
#endif
};
SIZE(dv_qp_attr, (RELEASE >= 19 ? 56 : 48)); AT(dv_qp_attr, wq_type, 28, 4); AT(dv_qp_attr, priority, 36, 1);

struct dv_qp_info { u32 qp_num; void *unused[2]; };
SIZE(dv_qp_info, 24);

struct dv_fifo_attr { u32 port_num, unused1[2], hint, type, unused2; };
SIZE(dv_fifo_attr, 24); AT(dv_fifo_attr, hint, 12, 4); AT(dv_fifo_attr, type, 16, 4);

struct dv_encap_attr { const u8 *header; u32 header_size, ipv4_addr, port_num; u16 udp_dst_port; u32 type; };
SIZE(dv_encap_attr, 32); AT(dv_encap_attr, header_size, 8, 4); AT(dv_encap_attr, port_num, 16, 4);
AT(dv_encap_attr, udp_dst_port, 20, 2); AT(dv_encap_attr, type, 24, 4);
