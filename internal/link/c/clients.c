/* The SA's end of the sessions with ibstress's own clients, which follow the fabric's routes themselves.
 * The receiver thread admits them and takes their requests, and any thread replies. Nothing here
 * waits for a client, and what a client wrote is copied before it is looked at. */
#include "link.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
	MAX_CLIENTS = 512,
	/* A reply has its request's header. This top byte of the TID marks it as a
	 * client's, and the header's reserved field has the client's number. */
	TID_MARK = 0xd1,
	STATUS_UNSUPPORTED = 0x000c,
};

struct client {
	pthread_mutex_t lock; /* held to reply, and to change number or session */
	uint16_t number;      /* modulo MAX_CLIENTS, its index */
	struct session *session;
	struct queue requests, replies;
	int socket;
	bool connected, gone;
};

static struct client clients[MAX_CLIENTS];
static struct client *admitted[MAX_CLIENTS]; /* those with a session; only the receiver uses the list */
static unsigned admitted_count;
static struct agent sa;
static struct inbox *inbox;
static int door = -1, events = -1;

static bool watch(int operation, int fd, void *what) {
	return epoll_ctl(events, operation, fd, &(struct epoll_event){EPOLLIN | EPOLLRDHUP | EPOLLET, {what}}) == 0;
}

static struct inbox *map_inbox(uint32_t port) {
	off_t offset = (off_t)port * sizeof(struct inbox), page = sysconf(_SC_PAGESIZE);
	int board = openat(link_folder(), "board", O_RDWR | O_CLOEXEC);
	uint8_t *memory = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, board, offset - offset % page);
	close_fd(board);
	return memory == MAP_FAILED ? NULL : (struct inbox *)(memory + offset % page);
}

/* Opens the door, at which clients wait until clients_serve. A process can be one SA at a time. */
bool clients_open(uint32_t program, uint32_t port, int epoll) {
	if (door >= 0) return false;
	char name[16];
	snprintf(name, sizeof name, "sa-%u", program);
	struct sockaddr_un address = link_address(name);
	events = epoll;
	inbox = map_inbox(port);
	door = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (inbox && bind(door, (struct sockaddr *)&address, sizeof address) == 0 && chmod(address.sun_path, 0600) == 0 &&
	    listen(door, SOMAXCONN) == 0)
		return true;
	clients_close();
	return false;
}

void clients_serve(const struct agent *agent) {
	sa = *agent;
	watch(EPOLL_CTL_ADD, door, &door);
}

static void dismiss(struct client *c) {
	struct session *session = c->session;
	pthread_mutex_lock(&c->lock);
	c->session = NULL;
	pthread_mutex_unlock(&c->lock);
	epoll_ctl(events, EPOLL_CTL_DEL, c->socket, NULL);
	close_fd(c->socket);
	c->connected = c->gone = false;
	if (!session) return;
	munmap(session, SESSION_SIZE);
	unsigned i = 0;
	while (admitted[i] != c) i++;
	admitted[i] = admitted[--admitted_count];
}

void clients_close(void) {
	for (struct client *c = clients; c < clients + MAX_CLIENTS; c++)
		if (c->connected) dismiss(c);
	close_fd(door);
	door = -1;
}

/* Maps a client's memory, if that cannot shrink under us. */
static struct session *map_session(int fd) {
	struct stat file;
	int seals = fcntl(fd, F_GET_SEALS);
	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &file) || file.st_size != SESSION_SIZE) return NULL;
	struct session *s = mmap(NULL, SESSION_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (s == MAP_FAILED) return NULL;
	if (s->magic == SESSION_MAGIC) return s;
	munmap(s, SESSION_SIZE);
	return NULL;
}

/* A client's first byte comes with the descriptor of its memory. */
static void admit(struct client *c) {
	char byte;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct msghdr m = {
		.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1, .msg_control = control, .msg_controllen = CMSG_LEN(sizeof(int)),
	};
	long n = syscall(SYS_recvmsg, c->socket, &m, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (n < 0 && errno == EAGAIN) return;
	struct cmsghdr *rights = n == 1 ? CMSG_FIRSTHDR(&m) : NULL;
	struct session *s = NULL;
	if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(int))) {
		int fd;
		memcpy(&fd, CMSG_DATA(rights), sizeof fd);
		s = map_session(fd);
		close_fd(fd);
	}
	if (!s) return dismiss(c);
	pthread_mutex_lock(&c->lock);
	c->session = s;
	c->requests = queue_up(s);
	c->replies = queue_down(s);
	pthread_mutex_unlock(&c->lock);
	admitted[admitted_count++] = c;
}

/* Numbers go round, so that a late reply does not reach a later client. */
static struct client *free_client(void) {
	static uint16_t number;
	for (int i = 0; i < MAX_CLIENTS; i++) {
		struct client *c = &clients[++number % MAX_CLIENTS];
		if (c->connected) continue;
		pthread_mutex_lock(&c->lock);
		c->number = number;
		pthread_mutex_unlock(&c->lock);
		return c;
	}
	return NULL;
}

static void accept_clients(void) {
	for (int i = 0; i < MAX_CLIENTS; i++) {
		int fd = syscall(SYS_accept4, door, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (fd < 0) return;
		struct client *c = free_client();
		if (!c || !watch(EPOLL_CTL_ADD, fd, c)) {
			close_fd(fd);
			continue;
		}
		c->socket = fd;
		c->connected = true;
		admit(c);
	}
	watch(EPOLL_CTL_MOD, door, &door); /* more may wait, and this makes the door report them again */
}

/* Deals with what epoll says of the door, or of a client. As on a wire, what one has sent arrives even if it is gone. */
void clients_notice(const struct epoll_event *event) {
	if (event->data.ptr == &door) return accept_clients();
	struct client *c = event->data.ptr;
	if (c->connected && !c->session) admit(c);
	if (c->session && event->events & (EPOLLRDHUP | EPOLLHUP)) c->gone = true;
}

/* Asks all clients to wake us, and reports whether none has a request. */
bool clients_sleep(void) {
	for (unsigned i = 0; i < admitted_count; i++)
		if (!queue_sleep(&admitted[i]->requests, admitted[i]->socket)) return false;
	/* A client that broke the rules, or died as it sent, has left tickets without records. */
	atomic_store_explicit(&inbox->taken, inbox->arrived, memory_order_relaxed);
	return true;
}

/* Gives the place of a record in the queue back, and of all that came before it. */
void clients_taken(uint32_t ticket) {
	if (!is_before(ticket, inbox->taken)) atomic_store_explicit(&inbox->taken, ticket + 1, memory_order_relaxed);
}

/* Reports whether the reply is to a client's request. It keeps its address, for the client to check the way back. */
bool clients_reply(const struct record *r, size_t length) {
	if (r->mad.tid_top[0] != TID_MARK) return false;
	struct client *c = &clients[r->mad.reserved % MAX_CLIENTS];
	struct head head = r->head;
	head.status = 0;
	head.length = sizeof head + length;
	pthread_mutex_lock(&c->lock);
	if (c->session && c->number == r->mad.reserved && !queue_put(&c->replies, &head, &r->mad, c->socket))
		c->session->dropped_replies++;
	pthread_mutex_unlock(&c->lock);
	return true;
}

/* Does to a client's request what the SM's kernel would, and reports whether it is for the SA. */
static bool arrive(struct client *c, struct record *r) {
	struct mad *m = &r->mad;
	r->head.agent = sa.id;
	r->head.status = 0;
	r->head.length = sizeof *r;
	if (m->base_version != 1 || m->class != CLASS_SA || is_response(m)) return false;
	m->tid_top[0] = TID_MARK;
	m->reserved = c->number;
	if (m->class_version == sa.class_version && takes_method(sa.methods, m->method)) return true;
	if (m->method == METHOD_GET || m->method == METHOD_SET) {
		m->method = METHOD_GET | METHOD_RESPONSE;
		m->status_be = htobe16(STATUS_UNSUPPORTED);
		m->rmpp_flags = 0;
		clients_reply(r, MAD_SIZE);
	}
	return false;
}

/* Returns the client whose next request came first, or NULL. It dismisses those that are done, or broken. */
static struct client *first_in_line(void) {
	static unsigned latest;
	struct client *first = NULL;
	uint32_t first_ticket = 0;
	/* Requests come in batches, so the latest client most often has the very next ticket. */
	for (unsigned seen = 0, from = latest; seen < admitted_count; seen++) {
		unsigned i = (from + seen) % admitted_count;
		struct client *c = admitted[i];
		uint64_t unread = queue_unread(&c->requests);
		if (unread % sizeof(struct record) || unread > (uint64_t)CHUNKS * CHUNK || (unread == 0 && c->gone)) {
			dismiss(c);
			return first_in_line();
		}
		if (unread == 0) continue;
		uint32_t ticket = queue_ticket(&c->requests);
		if (first && !is_before(ticket, first_ticket)) continue;
		first = c;
		first_ticket = ticket;
		latest = i;
		if (ticket == inbox->taken) break;
	}
	return first;
}

/* Takes the next request, if it came before a ticket. It may find none although some wait, behind many that are not for the SA. */
bool clients_take(struct record *r, const uint32_t *before) {
	for (int tries = 0; tries < 64; tries++) {
		struct client *c = first_in_line();
		if (!c || (before && !is_before(queue_ticket(&c->requests), *before))) return false;
		queue_peek(&c->requests, r, sizeof *r);
		queue_skip(&c->requests, sizeof *r);
		clients_taken(r->head.ticket);
		if (arrive(c, r)) return true;
	}
	return false;
}
