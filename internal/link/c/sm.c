/* OpenSM's MADs: which go to clients of the link and which to ibsim, and the one
 * stream in which both kinds arrive. */
#include "link.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>

/* No one call can wait for both libumad2sim and the clients. So from the first
 * client on, a thread waits for the former and hands over what comes. */
static struct {
	pthread_t thread;
	_Atomic bool on, awaited;
	int port, wake_fd;
	_Atomic unsigned written, read;
	struct record records[256];
} relay;

/* The LIDs that last subscribed over the link. ibsim would bounce their Reports,
 * and a flood of those can deadlock it with OpenSM. */
static _Atomic bool subscribed_here[1 << 16];

static void note_subscriber(const struct record *r, bool here) {
	if (r->mad.class == CLASS_SA && r->mad.method == METHOD_SET && r->mad.attribute_be == htobe16(ATTR_INFORM_INFO))
		subscribed_here[be16toh(r->head.lid_be)] = here;
}

/* ibsim itself answers, or bounces, all SMPs but SMInfo and traps. A timer on
 * the rest would only take a busy machine for a broken fabric. */
static bool needs_timer(const struct mad *m) {
	int method = m->method & ~METHOD_RESPONSE;
	return !is_smp(m) || m->attribute_be == htobe16(ATTR_SM_INFO) || (method != METHOD_GET && method != METHOD_SET);
}

static int recv_from_ibsim(int port, struct record *r, int wait_ms) {
	int length = MAD_SIZE, agent = real.recv(port, r, &length, wait_ms > 0 ? wait_ms : 1);
	if (agent < 0) return NOTHING;
	/* libumad2sim leaves all from here on as it found it on the heap, and OpenSM compares addresses whole. */
	memset(&r->head.gid_index, 0, sizeof r->head - offsetof(struct head, gid_index));
	r->head.length = sizeof r->head + length;
	if (r->head.status) return needs_timer(&r->mad) && timer_runs(&r->mad) ? NOTHING : (int)(r->head.agent = agent);
	if (is_response(&r->mad) && needs_timer(&r->mad)) timer_stop(&r->mad);
	note_subscriber(r, false);
	ports_add_capability(&r->mad);
	return r->head.agent = agent;
}

static void *run_relay(void *unused) {
	enum { SIZE = sizeof relay.records / sizeof *relay.records };
	while (relay.on) {
		if (relay.written - relay.read == SIZE) {
			usleep(100); /* libumad2sim's own queue has no limit */
		} else if (recv_from_ibsim(relay.port, &relay.records[relay.written % SIZE], 100) != NOTHING) {
			relay.written++;
			if (atomic_exchange(&relay.awaited, false)) eventfd_write(relay.wake_fd, 1);
		}
	}
	return unused;
}

static bool take_relayed(struct record *r) {
	if (relay.read == relay.written) return false;
	*r = relay.records[relay.read % (sizeof relay.records / sizeof *r)];
	relay.read++;
	return true;
}

static void start_relay(void) {
	sigset_t all, before; /* signals are for OpenSM's main thread */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	relay.on = true;
	if (pthread_create(&relay.thread, NULL, run_relay, NULL)) relay.on = false;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void sm_stop(void) {
	if (atomic_exchange(&relay.on, false)) pthread_join(relay.thread, NULL);
}

bool sm_start(const struct agent *a) {
	relay.port = a->port;
	relay.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	atexit(sm_stop); /* it runs before libumad2sim's, which frees what the relay waits on */
	return clients_open(a, relay.wake_fd);
}

static void resend_report(const struct record *r) { clients_report(r); }

int sm_send(int port, int agent, struct record *r, int length, int timeout_ms, int retries) {
	if (r->mad.class == CLASS_SA && is_response(&r->mad) && clients_reply(r, length)) return 0;
	if (length != MAD_SIZE) return real.send(port, agent, r, length, timeout_ms, retries);
	bool report = r->mad.class == CLASS_SA && r->mad.method == METHOD_REPORT;
	if (timeout_ms > 0 && is_smp(&r->mad) && r->mad.method == METHOD_TRAP) {
		/* ibsim drops the master's TrapRepress, and a standby would wait for it before its first sweep. */
		struct record repress = *r;
		repress.mad.method = METHOD_TRAP_REPRESS;
		timer_start(&repress, agent, 0, 0, NULL);
	} else if (timeout_ms > 0 && needs_timer(&r->mad))
		timer_start(r, agent, timeout_ms, retries, report ? resend_report : NULL);
	if (report) {
		struct record copy = *r; /* OpenSM frees its own as soon as one listener has answered */
		if (clients_report(&copy) || subscribed_here[be16toh(copy.head.lid_be)]) return 0;
	}
	ports_note_set(&r->mad);
	return real.send(port, agent, r, length, timeout_ms, retries);
}

static int next_record(int port, struct record *r, int wait_ms) {
	static unsigned turns;
	if (++turns % 128 == 0) clients_poll(0); /* so that clients come and go under any load */
	if (!relay.on && clients_ever()) start_relay();
	if (take_relayed(r)) return r->head.agent;
	int agent = timer_expired(r);
	if (agent != NOTHING) return agent;
	if (!relay.on) {
		if ((agent = recv_from_ibsim(port, r, wait_ms)) == NOTHING) clients_poll(0);
		return agent;
	}
	if (clients_take(r)) {
		if (is_response(&r->mad)) timer_stop(&r->mad);
		note_subscriber(r, true);
		return r->head.agent;
	}
	relay.awaited = true;
	if (relay.read == relay.written) clients_poll(wait_ms);
	relay.awaited = false;
	return NOTHING;
}

int sm_recv(int port, struct record *r, int *length, int wait_ms) {
	int agent = next_record(port, r, wait_ms);
	if (agent != NOTHING) *length = r->head.length - sizeof r->head;
	return agent;
}
