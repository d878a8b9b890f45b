/* The functions of libibumad that describe the host's adapters. It has one: its node in the fabric. */
#include "link.h"

#include <stdio.h>

/* Scripts that were written for ibsim name it so. */
static const char device[] = "ibsim0";

enum { NAME_SIZE = 20, MAX_PORTS = 10 };

/* libibumad's umad_port_t, umad_ca_t and umad_device_node. */
struct port {
	char device[NAME_SIZE];
	int number;
	unsigned lid, lmc, sm_lid, sm_sl, state, physical_state, rate;
	uint32_t capabilities_be;
	uint64_t prefix_be, guid_be;
	unsigned pkey_count;
	uint16_t *pkeys;
	char link_layer[NAME_SIZE];
};

struct adapter {
	char device[NAME_SIZE];
	unsigned node_type;
	int port_count;
	char firmware[20], model[40], hardware[20];
	uint64_t guid_be, system_guid_be;
	struct port *ports[MAX_PORTS];
};

struct device_list {
	struct device_list *next;
	const char *name;
};

/* Offsets in NodeInfo and in PortInfo. */
enum { NODE_TYPE = 2, NODE_PORTS = 3, NODE_SYSTEM_GUID = 4, NODE_GUID = 12, NODE_PORT_GUID = 20, NODE_PORT = 36 };
enum {
	PREFIX = 8, LID = 16, SM_LID = 18, CAPABILITIES = 20, WIDTH = 31, STATE = 32, PHYSICAL_STATE = 33, LMC = 34,
	SPEED = 35, SM_SL = 36, EXTENDED_SPEED_2 = 56, EXTENDED_SPEED = 62,
};

bool is_our_device(const char *name) { return !name || !*name || !strcmp(name, device); }

/* Port 0 is the first that has a cable. */
static int describe(const char *name, int port, struct answer *a) {
	if (!is_our_device(name) || port < 0 || port > UINT8_MAX) return -(errno = ENODEV);
	return ask_fabric((struct call){.kind = DESCRIBE, .port = port}, a);
}

/* Returns a port's rate in whole Gb/s. */
static unsigned rate_of(const uint8_t *info) {
	static const unsigned lanes[32] = {[1] = 1, [2] = 4, [4] = 8, [8] = 12, [16] = 2};
	static const unsigned first[16] = {[1] = 25, [2] = 50, [4] = 100};
	static const unsigned extended[16] = {[1] = 140, [2] = 250, [4] = 500, [8] = 1000};
	unsigned tenths = info[EXTENDED_SPEED] >> 4 ? extended[info[EXTENDED_SPEED] >> 4] : first[info[SPEED] >> 4];
	if (info[EXTENDED_SPEED_2]) tenths = 2000;
	return lanes[info[WIDTH] % 32] * tenths / 10;
}

EXPORT int umad_init(void) { return 0; }

EXPORT int umad_get_port(const char *name, int number, struct port *p) {
	struct answer a;
	int error = describe(name, number, &a);
	if (error) return error;
	const uint8_t *info = a.port_info;
	*p = (struct port){
		.number = a.node_info[NODE_PORT], .lid = info[LID] << 8 | info[LID + 1], .lmc = info[LMC] & 7,
		.sm_lid = info[SM_LID] << 8 | info[SM_LID + 1], .sm_sl = info[SM_SL] & 0xf, .state = info[STATE] & 0xf,
		.physical_state = info[PHYSICAL_STATE] >> 4, .rate = rate_of(info), .link_layer = "InfiniBand",
		.pkey_count = sizeof a.pkeys_be / sizeof *a.pkeys_be, .pkeys = malloc(sizeof a.pkeys_be),
	};
	if (!p->pkeys) return -ENOMEM;
	for (unsigned i = 0; i < p->pkey_count; i++) p->pkeys[i] = be16toh(a.pkeys_be[i]);
	memcpy(p->device, device, sizeof device);
	memcpy(&p->capabilities_be, info + CAPABILITIES, sizeof p->capabilities_be);
	memcpy(&p->prefix_be, info + PREFIX, sizeof p->prefix_be);
	memcpy(&p->guid_be, a.node_info + NODE_PORT_GUID, sizeof p->guid_be);
	return 0;
}

EXPORT int umad_release_port(struct port *p) {
	if (!p) return -ENODEV;
	free(p->pkeys);
	p->pkeys = NULL;
	p->pkey_count = 0;
	return 0;
}

EXPORT int umad_release_ca(struct adapter *ca) {
	if (!ca) return -ENODEV;
	for (int i = 0; i < MAX_PORTS; i++) {
		umad_release_port(ca->ports[i]);
		free(ca->ports[i]);
		ca->ports[i] = NULL;
	}
	return 0;
}

EXPORT int umad_get_ca(const char *name, struct adapter *ca) {
	struct answer a;
	int error = describe(name, 0, &a);
	if (error) return error;
	*ca = (struct adapter){
		.node_type = a.node_info[NODE_TYPE], .firmware = "1.0.0", .model = "ibstress", .hardware = "0",
		.port_count = a.node_info[NODE_PORTS] < MAX_PORTS ? a.node_info[NODE_PORTS] : MAX_PORTS - 1,
	};
	memcpy(ca->device, device, sizeof device);
	memcpy(&ca->guid_be, a.node_info + NODE_GUID, sizeof ca->guid_be);
	memcpy(&ca->system_guid_be, a.node_info + NODE_SYSTEM_GUID, sizeof ca->system_guid_be);
	for (int i = 1; i <= ca->port_count && !error; i++) {
		ca->ports[i] = calloc(1, sizeof *ca->ports[i]);
		error = ca->ports[i] ? umad_get_port(name, i, ca->ports[i]) : -ENOMEM;
	}
	if (error) umad_release_ca(ca);
	return error;
}

/* The GUIDs are by port number, from 0. */
EXPORT int umad_get_ca_portguids(const char *name, uint64_t *guids_be, int room) {
	struct adapter ca;
	int error = umad_get_ca(name, &ca);
	if (error) return error;
	int count = ca.port_count + 1;
	for (int i = 0; guids_be && i < count && count <= room; i++) guids_be[i] = ca.ports[i] ? ca.ports[i]->guid_be : 0;
	umad_release_ca(&ca);
	return guids_be && count > room ? -ENOMEM : count;
}

EXPORT int umad_get_cas_names(char names[][NAME_SIZE], int room) {
	if (room < 1) return 0;
	memcpy(names[0], device, sizeof device);
	return 1;
}

EXPORT struct device_list *umad_get_ca_device_list(void) {
	struct device_list *list = calloc(1, sizeof *list);
	if (list) list->name = device;
	return list;
}

/* An SM holds this file open to set its port's IsSM. The fabric goes by its agent for SMInfo instead. */
EXPORT int umad_get_issm_path(const char *name, int port, char *path, int room) {
	(void)port;
	if (!is_our_device(name)) return -ENODEV;
	snprintf(path, room, "/dev/null");
	return 0;
}
