/* PortInfo, as it passes between OpenSM and ibsim. The SM that sets the ports'
 * SM LID is the master, and that Set is the moment at which a real host starts
 * to register again. */
#include "link.h"

#include <fcntl.h>
#include <time.h>

/* Offsets in an SMP, and bits there. */
enum {
	PORT_INFO = 64,
	LID = PORT_INFO + 16, SM_LID = PORT_INFO + 18,
	CAPABILITIES = PORT_INFO + 20, CAN_REREGISTER = 0x02,
	CLIENT_REREGISTER = PORT_INFO + 51, REREGISTER = 0x80,
};

/* A record of the file "told". */
struct told {
	int64_t unix_nano;
	uint16_t lid, sm_lid;
	uint8_t reregister, padding[3];
};

static _Atomic uint64_t self; /* what we last put on the board */

bool is_master(void) { return self && self == board->master; }

static bool is_port_info(const struct mad *m, int method) {
	return is_smp(m) && m->method == method && m->attribute_be == htobe16(ATTR_PORT_INFO);
}

static uint16_t lid_at(const uint8_t *bytes) { return bytes[0] << 8 | bytes[1]; }

/* OpenSM sends all its SMPs from one thread. */
void ports_note_set(const struct mad *m) {
	static bool was_told[MAX_LID + 1];
	static int file = -1;
	if (!is_port_info(m, METHOD_SET)) return;
	const uint8_t *smp = (const uint8_t *)m;
	struct told t = {.lid = lid_at(smp + LID), .sm_lid = lid_at(smp + SM_LID), .reregister = !!(smp[CLIENT_REREGISTER] & REREGISTER)};
	if (t.lid == 0 || t.lid > MAX_LID || t.sm_lid == 0) return;
	/* A master sets its own port first. Other Sets may repeat the SM LID that a port held. */
	if (!is_master()) {
		if (t.lid != t.sm_lid) return;
		memset(was_told, 0, sizeof was_told);
		board->unread = 0;
		board->master = self = (uint64_t)getpid() << 16 | t.sm_lid;
	}
	if (t.sm_lid != (uint16_t)self || (was_told[t.lid] && !t.reregister)) return;
	was_told[t.lid] = true;
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	t.unix_nano = now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
	if (file < 0) file = openat(folder, "told", O_WRONLY | O_APPEND | O_CLOEXEC);
	syscall(SYS_write, file, &t, sizeof t);
}

/* ibsim's ports lack the capability without which OpenSM asks no host to
 * register again. */
void ports_add_capability(struct mad *m) {
	uint8_t *smp = (uint8_t *)m;
	if (!is_port_info(m, METHOD_GET | METHOD_RESPONSE)) return;
	smp[CAPABILITIES] |= CAN_REREGISTER;
}
