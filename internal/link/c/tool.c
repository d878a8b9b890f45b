/* The link's end in a program such as saquery: its SA requests go to the master
 * directly, and all else through ibsim. */
#include "link.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards all of these */
static struct agent sa;
static uint64_t master; /* the one that the session is with */
static struct session *session;
static struct queue requests, replies;
static int connection = -1;
static _Atomic bool asked_sa_last;

static void disconnect(void) {
	if (session) munmap(session, SESSION_SIZE);
	if (connection >= 0) close_fd(connection);
	session = NULL, connection = -1;
}

static bool hand_over(int memory) {
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof memory)] = {0};
	struct msghdr m = {.msg_iov = &(struct iovec){"", 1}, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
	struct cmsghdr rights = {.cmsg_len = CMSG_LEN(sizeof memory), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
	memcpy(control, &rights, sizeof rights);
	memcpy(control + CMSG_LEN(0), &memory, sizeof memory);
	struct sockaddr_un address = sm_address(master >> 16);
	connection = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	return syscall(SYS_connect, connection, &address, sizeof address) == 0 && syscall(SYS_sendmsg, connection, &m, MSG_NOSIGNAL) == 1;
}

static void follow_master(void) {
	if (session && master == board->master) return;
	disconnect();
	master = board->master;
	int memory = memfd_create("ibstress-link", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	void *s = MAP_FAILED;
	if (ftruncate(memory, SESSION_SIZE) == 0 && fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
		s = mmap(NULL, SESSION_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	if (s != MAP_FAILED) {
		session = s, requests = queue_of_requests(s), replies = queue_of_replies(s);
		session->magic = SESSION_MAGIC;
		session->listens_at = takes_method(&sa, METHOD_REPORT) ? sa.lid : 0;
		memcpy(session->gid, sa.gid, sizeof sa.gid);
		if (!hand_over(memory)) disconnect();
	}
	close_fd(memory);
}

/* Without a master, or with its queue full, the MAD is lost. */
static void transmit(const struct record *r) {
	pthread_mutex_lock(&lock);
	follow_master();
	if (session && board->unread < MAX_UNREAD && queue_has_room(&requests, sizeof *r)) {
		board->unread++;
		queue_write(&requests, r, sizeof *r);
		queue_publish(&requests, connection);
	}
	pthread_mutex_unlock(&lock);
}

/* A tool that cannot have the link stays on ibsim. */
bool tool_start(const struct agent *a) {
	struct rlimit file_size; /* it binds shared memory too, with a signal */
	if (getrlimit(RLIMIT_FSIZE, &file_size) || file_size.rlim_cur < SESSION_SIZE) return false;
	pthread_mutex_lock(&lock);
	disconnect();
	sa = *a;
	follow_master();
	bool connected = session;
	pthread_mutex_unlock(&lock);
	return connected;
}

void tool_stop(void) {
	pthread_mutex_lock(&lock);
	disconnect();
	pthread_mutex_unlock(&lock);
}

int tool_send(int port, int agent, struct record *r, int length, int timeout_ms, int retries) {
	asked_sa_last = r->mad.class == CLASS_SA && length <= MAD_SIZE && be16toh(r->head.lid_be) == (uint16_t)board->master;
	if (!asked_sa_last) return real.send(port, agent, r, length, timeout_ms, retries);
	struct record whole = {0};
	memcpy(&whole, r, sizeof r->head + length);
	whole.head.lid_be = htobe16(sa.lid);
	if (timeout_ms) timer_start(&whole, agent, timeout_ms < 0 ? INT32_MAX : timeout_ms, retries, transmit);
	transmit(&whole);
	return 0;
}

/* As the kernel does, it keeps a table for which there is no room, and drops a reply that nobody awaits. */
static int take(struct record *r, int *length) {
	while (session && queue_unread(&replies) > 0) {
		queue_peek(&replies, r, offsetof(struct record, mad.rest));
		uint32_t size = r->head.length;
		bool wanted = !is_response(&r->mad) || timer_runs(&r->mad), fits = size - sizeof r->head <= (unsigned)*length;
		if (wanted) {
			queue_peek(&replies, r, fits ? size : sizeof *r);
			*length = size - sizeof r->head;
			if (!fits) return -ENOSPC;
			if (size < sizeof *r && !(r->mad.rmpp_flags & RMPP_ACTIVE)) {
				memset((uint8_t *)r + size, 0, sizeof *r - size);
				*length = MAD_SIZE, r->head.length = sizeof *r;
			}
		}
		queue_skip(&replies, size);
		if (!wanted) continue;
		if (is_response(&r->mad)) timer_stop(&r->mad);
		return r->head.agent = sa.id;
	}
	return NOTHING;
}

static void await_reply(int wait_ms) {
	pthread_mutex_lock(&lock);
	bool empty = !session || queue_sleep(&replies);
	struct pollfd fd = {.fd = connection, .events = POLLIN};
	pthread_mutex_unlock(&lock);
	if (!empty || ppoll(&fd, 1, &(struct timespec){.tv_nsec = wait_ms * 1000000L}, NULL) <= 0) return;
	pthread_mutex_lock(&lock);
	if (session && !socket_is_open(connection) && queue_unread(&replies) == 0) disconnect();
	pthread_mutex_unlock(&lock);
}

/* It waits on the link that carried the last request, and only looks at the other. */
int tool_recv(int port, struct record *r, int *length, int wait_ms) {
	pthread_mutex_lock(&lock);
	int agent = take(r, length);
	pthread_mutex_unlock(&lock);
	if (agent == -ENOSPC) errno = ENOSPC;
	if (agent != NOTHING) return agent;
	if ((agent = timer_expired(r)) != NOTHING) {
		*length = MAD_SIZE;
		return agent;
	}
	bool direct = asked_sa_last;
	if ((agent = real.recv(port, r, length, direct ? 0 : wait_ms)) >= 0) return agent;
	if (direct) await_reply(wait_ms);
	return NOTHING;
}
