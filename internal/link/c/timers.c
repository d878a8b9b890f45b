/* Requests that await a reply. As in the kernel, one is sent again at each
 * timeout, and after its last retry comes back with the status ETIMEDOUT.
 * A TrapRepress is no request: it stands in for one that ibsim drops. */
#include "link.h"

struct timer {
	int64_t due_ms;
	int timeout_ms, retries;
	void (*resend)(const struct record *); /* NULL on ibsim, which loses nothing */
	struct record request;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct timer timers[1024]; /* OpenSM itself gives up the oldest of more than 1,000 */
static _Atomic unsigned count;
static _Atomic int64_t earliest_ms; /* no timer is due before */

void timer_start(const struct record *r, int agent, int timeout_ms, int retries, void (*resend)(const struct record *)) {
	pthread_mutex_lock(&lock);
	if (count < sizeof timers / sizeof *timers) {
		struct timer *t = &timers[count];
		*t = (struct timer){now_ms() + timeout_ms, timeout_ms, retries, resend, *r};
		t->request.head.agent = agent;
		if (count++ == 0 || t->due_ms < earliest_ms) earliest_ms = t->due_ms;
	}
	pthread_mutex_unlock(&lock);
}

static bool find(const struct mad *m, bool stop) {
	bool found = false;
	pthread_mutex_lock(&lock);
	for (struct timer *t = timers; t < timers + count && !found; t++) {
		found = t->request.mad.tid_be == m->tid_be && t->request.mad.class == m->class;
		if (found && stop) *t = timers[--count];
	}
	pthread_mutex_unlock(&lock);
	return found;
}

/* These report whether the request of a reply, or of a bounce, is awaited. */
bool timer_runs(const struct mad *m) { return find(m, false); }
bool timer_stop(const struct mad *m) { return find(m, true); }

/* Returns the agent of a request that has timed out, and puts the request in r. */
int timer_expired(struct record *r) {
	for (int64_t now; count > 0 && earliest_ms <= (now = now_ms());) {
		struct timer due = {0};
		int64_t earliest = INT64_MAX;
		pthread_mutex_lock(&lock);
		struct timer *first = NULL;
		for (struct timer *t = timers; t < timers + count; t++)
			if (t->due_ms < earliest) first = t, earliest = t->due_ms;
		earliest_ms = earliest;
		if (earliest <= now) {
			due = *first;
			if (first->retries-- > 0) first->due_ms = now + first->timeout_ms;
			else *first = timers[--count];
		}
		pthread_mutex_unlock(&lock);
		if (earliest > now) break;
		if (due.retries <= 0) {
			*r = due.request;
			r->head.status = r->mad.method == METHOD_TRAP_REPRESS ? 0 : ETIMEDOUT, r->head.length = sizeof *r;
			return r->head.agent;
		}
		if (due.resend) due.resend(&due.request);
	}
	return NOTHING;
}
