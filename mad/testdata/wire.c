/* Prints constants and messages as the system's headers define them. */
#include <stdio.h>
#include <string.h>
#include <arpa/inet.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sa_mcm.h>
#include <infiniband/iba/ib_types.h>

#define SHOW(name, value) printf("%s %llx\n", name, (unsigned long long)(value))
#define MASK(name, value) SHOW(name, be64toh(value))
#define DUMP(name, value) dump(name, &value, sizeof value)

static void dump(const char *name, const void *data, size_t size)
{
	printf("%s ", name);
	for (size_t i = 0; i < size; i++)
		printf("%02x", ((const unsigned char *)data)[i]);
	printf("\n");
}

static void constants(void)
{
	printf("methods %x %x %x %x %x %x %x %x %x\n", UMAD_METHOD_GET, UMAD_METHOD_SET, UMAD_METHOD_REPORT,
	       UMAD_SA_METHOD_GET_TABLE, UMAD_SA_METHOD_GET_MULTI, UMAD_SA_METHOD_DELETE,
	       UMAD_METHOD_GET_RESP, UMAD_SA_METHOD_GET_TABLE_RESP, UMAD_SA_METHOD_DELETE_RESP);
	printf("statuses %x %x %x %x %x %x %x %x %x %x %x %x %x\n", UMAD_STATUS_BUSY, UMAD_STATUS_REDIRECT,
	       UMAD_STATUS_BAD_VERSION, UMAD_STATUS_METHOD_NOT_SUPPORTED, UMAD_STATUS_ATTR_NOT_SUPPORTED,
	       UMAD_STATUS_INVALID_ATTR_VALUE, UMAD_SA_STATUS_NO_RESOURCES << 8, UMAD_SA_STATUS_REQ_INVALID << 8,
	       UMAD_SA_STATUS_NO_RECORDS << 8, UMAD_SA_STATUS_TOO_MANY_RECORDS << 8, UMAD_SA_STATUS_INVALID_GID << 8,
	       UMAD_SA_STATUS_INSUF_COMPS << 8, UMAD_SA_STATUS_REQ_DENIED << 8);
	printf("attributes %x %x %x %x %x %x %x %x %x %x %x %x %x %x %x %x %x %x %x\n", UMAD_ATTR_CLASS_PORT_INFO,
	       UMAD_ATTR_NOTICE, UMAD_ATTR_INFORM_INFO, UMAD_SA_ATTR_NODE_REC, UMAD_SA_ATTR_PORT_INFO_REC,
	       UMAD_SA_ATTR_SLVL_REC, UMAD_SA_ATTR_SWITCH_INFO_REC, UMAD_SA_ATTR_LINEAR_FT_REC, UMAD_SA_ATTR_MCAST_FT_REC,
	       UMAD_SA_ATTR_SM_INFO_REC, UMAD_SA_ATTR_LINK_REC, UMAD_SA_ATTR_GUID_INFO_REC, UMAD_SA_ATTR_SERVICE_REC,
	       UMAD_SA_ATTR_PKEY_TABLE_REC, UMAD_SA_ATTR_PATH_REC, UMAD_SA_ATTR_VL_ARB_REC, UMAD_SA_ATTR_MCMEMBER_REC,
	       UMAD_SA_ATTR_MULTI_PATH_REC, UMAD_SA_ATTR_INFORM_INFO_REC);
	printf("states %x %x %x %x\n", UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER, UMAD_SA_MCM_JOIN_STATE_NON_MEMBER,
	       UMAD_SA_MCM_JOIN_STATE_SEND_ONLY_NON_MEMBER, UMAD_SA_MCM_JOIN_STATE_SEND_ONLY_FULL_MEMBER);
	SHOW("selectors", UMAD_SA_MCM_COMP_MASK_MTU_SEL | UMAD_SA_MCM_COMP_MASK_RATE_SEL | UMAD_SA_MCM_COMP_MASK_LIFE_TIME_SEL);
	SHOW("selected", UMAD_SA_MCM_COMP_MASK_MTU | UMAD_SA_MCM_COMP_MASK_RATE | UMAD_SA_MCM_COMP_MASK_LIFE_TIME);
	MASK("path-gids", IB_PR_COMPMASK_SGID | IB_PR_COMPMASK_DGID | IB_PR_COMPMASK_NUMBPATH);
	MASK("path-lids", IB_PR_COMPMASK_SLID | IB_PR_COMPMASK_DLID | IB_PR_COMPMASK_PKEY);
	MASK("path-source", IB_PR_COMPMASK_SLID | IB_PR_COMPMASK_SGID | IB_PR_COMPMASK_REVERSIBLE);
	MASK("path-qos", IB_PR_COMPMASK_SERVICEID_MSB | IB_PR_COMPMASK_SERVICEID_LSB | IB_PR_COMPMASK_QOS_CLASS | IB_PR_COMPMASK_TCLASS);
	MASK("node-type", IB_NR_COMPMASK_LID | IB_NR_COMPMASK_NODETYPE);
	MASK("node-guid", IB_NR_COMPMASK_PORTGUID);
	MASK("port", IB_PIR_COMPMASK_LID | IB_PIR_COMPMASK_PORTNUM);
	MASK("link", IB_LR_COMPMASK_FROM_LID | IB_LR_COMPMASK_FROM_PORT);
}

static void create(void)
{
	struct umad_sa_packet p = {
		.mad_hdr = {
			.base_version = UMAD_BASE_VERSION, .mgmt_class = UMAD_CLASS_SUBN_ADM,
			.class_version = UMAD_SA_CLASS_VERSION, .method = UMAD_METHOD_SET, .status = htons(0x0600),
			.tid = htobe64(0x01020304), .attr_id = htons(UMAD_SA_ATTR_MCMEMBER_REC),
		},
		.sm_key = { 1, 2, 3, 4, 5, 6, 7, 8 },
		.attr_offset = htons(sizeof(struct umad_sa_mcmember_record) / 8),
		.comp_mask = htobe64(UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID |
				     UMAD_SA_MCM_COMP_MASK_JOIN_STATE | UMAD_SA_MCM_COMP_MASK_QKEY |
				     UMAD_SA_MCM_COMP_MASK_TCLASS | UMAD_SA_MCM_COMP_MASK_PKEY |
				     UMAD_SA_MCM_COMP_MASK_SL | UMAD_SA_MCM_COMP_MASK_FLOW_LABEL),
	};
	struct umad_sa_mcmember_record r = {
		.qkey = htonl(0xb1b), .mlid = htons(0xc001), .tclass = 7, .pkey = htons(0x8001),
		.mtu = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, 4),
		.rate = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_LESS_THAN, 3),
		.pkt_life = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_SMALLEST_AVAIL, 18),
		.sl_flow_hop = umad_sa_mcm_set_sl_flow_hop(5, 0xabcde, 9),
		.scope_state = umad_sa_mcm_set_scope_state(2, 9), .proxy_join = 0x80,
	};

	inet_pton(AF_INET6, "ff12:401b:ffff::ffff:ffff", r.mgid);
	inet_pton(AF_INET6, "fe80::2:c903:0:11", r.portgid);
	memcpy(p.data, &r, sizeof r);
	DUMP("create", p);
}

static void records(void)
{
	ib_path_rec_t p = {
		.dlid = htons(0x102), .slid = htons(0x304), .num_path = 0x80 | 127, .pkey = htons(0x8001),
		.service_id = htobe64(0x01061234), .tclass = 7, .mtu = 0x84, .rate = 0x83, .pkt_life = 0x92,
	};
	ib_node_record_t n = {
		.lid = htons(0x102),
		.node_info = {
			.node_type = IB_NODE_TYPE_SWITCH, .num_ports = 36, .node_guid = htobe64(0x1122334455667788),
			.port_guid = htobe64(0x99aabbccddeeff00), .port_num_vendor_id = htonl(7 << 24),
		},
	};
	ib_switch_info_record_t s = { .switch_info = { .lin_top = htons(0x1234) } };

	inet_pton(AF_INET6, "fe80::1", &p.dgid);
	inet_pton(AF_INET6, "fe80::2", &p.sgid);
	ib_path_rec_set_sl(&p, 5);
	ib_path_rec_set_qos_class(&p, 0xabc);
	DUMP("path", p);
	DUMP("node", n);
	DUMP("switch", s);
}

int main(void)
{
	constants();
	create();
	records();
	return 0;
}
