/* OpenSM's end of the link. Its receiver thread admits clients and takes their
 * requests, and any of its threads replies. Nothing here waits for a client, and
 * what a client wrote is copied before it is looked at. */
#include "link.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
	MAX_CLIENTS = 512, /* libumad2sim takes descriptors from 1,024 up for its own */
	TURN = 32,         /* requests of one client, before the next has its turn */
	/* A reply has its request's header. This top byte of the TID marks it as the
	 * link's, and the header's reserved field has the client's number. */
	TID_MARK = 0xd1,
	SA_HEADERS = offsetof(struct mad, rest),
	STATUS_UNSUPPORTED = 0x000c,
};

struct client {
	pthread_mutex_t lock; /* held to reply, and to change number or session */
	uint16_t number;      /* modulo MAX_CLIENTS, its index */
	struct session *session;
	struct queue requests, replies;
	int socket;
	bool connected, gone;
	_Atomic uint16_t listens_at;
	uint8_t gid[16];
};

static struct client clients[MAX_CLIENTS];
static struct client *admitted[MAX_CLIENTS]; /* those with a session; only the receiver uses the list */
static unsigned admitted_count;
static struct agent sa;
static int door = -1, events = -1;
static bool ever;

static bool watch(int fd, uint32_t flags, void *what) {
	return epoll_ctl(events, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN | flags, .data.ptr = what}) == 0;
}

bool clients_open(const struct agent *a, int wake_fd) {
	struct sockaddr_un address = sm_address(getpid());
	sa = *a;
	for (int i = 0; i < MAX_CLIENTS; i++) pthread_mutex_init(&clients[i].lock, NULL);
	events = epoll_create1(EPOLL_CLOEXEC);
	door = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	unlink(address.sun_path);
	return bind(door, (struct sockaddr *)&address, sizeof address) == 0 && chmod(address.sun_path, 0600) == 0 &&
	       listen(door, SOMAXCONN) == 0 && watch(door, EPOLLET, &door) && watch(wake_fd, EPOLLET, NULL);
}

bool clients_ever(void) { return ever; }

static void dismiss(struct client *c, bool broken) {
	struct session *session = c->session;
	pthread_mutex_lock(&c->lock);
	c->session = NULL;
	pthread_mutex_unlock(&c->lock);
	epoll_ctl(events, EPOLL_CTL_DEL, c->socket, NULL);
	close_fd(c->socket);
	c->connected = c->gone = false;
	c->listens_at = 0;
	if (!session) return;
	munmap(session, SESSION_SIZE);
	unsigned i = 0;
	while (admitted[i] != c) i++;
	admitted[i] = admitted[--admitted_count];
	/* A client that broke the rules, or died as it sent, may have left the count wrong. */
	if (!broken && admitted_count > 0 && board->unread >= 0) return;
	int64_t unread = 0;
	for (i = 0; i < admitted_count; i++) unread += queue_unread(&admitted[i]->requests) / sizeof(struct record);
	if (is_master()) board->unread = unread;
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
	struct msghdr m = {.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1, .msg_control = control, .msg_controllen = CMSG_LEN(sizeof(int))};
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
	if (!s) return dismiss(c, true);
	pthread_mutex_lock(&c->lock);
	c->session = s, c->requests = queue_of_requests(s), c->replies = queue_of_replies(s);
	pthread_mutex_unlock(&c->lock);
	memcpy(c->gid, s->gid, sizeof c->gid);
	c->listens_at = s->listens_at;
	admitted[admitted_count++] = c;
	ever = true;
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
		int fd = accept4(door, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (fd < 0) return;
		struct client *c = free_client();
		if (!c || !watch(fd, 0, c)) {
			close_fd(fd);
			continue;
		}
		c->socket = fd, c->connected = true;
		admit(c);
	}
	/* More may wait, and this makes the door report them again. */
	epoll_ctl(events, EPOLL_CTL_MOD, door, &(struct epoll_event){.events = EPOLLIN | EPOLLET, .data.ptr = &door});
}

/* Sees who has come or gone, and sleeps for so long if no request waits. */
void clients_poll(int wait_ms) {
	for (unsigned i = 0; i < admitted_count && wait_ms; i++)
		if (!queue_sleep(&admitted[i]->requests)) return;
	struct epoll_event ready[64];
	int n = epoll_wait(events, ready, sizeof ready / sizeof *ready, wait_ms);
	bool knocked = false;
	for (int i = 0; i < n; i++) {
		struct client *c = ready[i].data.ptr;
		if (ready[i].data.ptr == &door) {
			knocked = true;
		} else if (c && !c->session) {
			admit(c);
		} else if (c && !socket_is_open(c->socket)) { /* as on a wire, what it sent still arrives */
			epoll_ctl(events, EPOLL_CTL_DEL, c->socket, NULL);
			c->gone = true, c->listens_at = 0;
		}
	}
	if (knocked) accept_clients();
}

/* The kernel gives a table the RMPP header of its first segment. */
static void mark_first_segment(struct mad *m, size_t length) {
	size_t data = length - SA_HEADERS, segments = data ? (data + sizeof m->rest - 1) / sizeof m->rest : 1;
	m->rmpp_version = m->rmpp_type = 1;
	m->rmpp_flags = RMPP_ACTIVE | RMPP_FIRST | (segments == 1 ? RMPP_LAST : 0);
	m->segment_be = htobe32(1);
	m->payload_be = htobe32(data + segments * sizeof m->sa_header);
}

/* Queues a MAD for a client whose lock is held. */
static void deliver(struct client *c, const struct record *r, size_t length) {
	struct record first = {.head = {.qpn_be = htobe32(1), .lid_be = htobe16(board->master), .grh = r->head.grh}};
	memcpy(&first.mad, &r->mad, length < MAD_SIZE ? length : MAD_SIZE);
	if (first.head.grh) memcpy(first.head.gid, sa.gid, sizeof sa.gid);
	if (is_response(&first.mad)) first.mad.tid_top[0] = first.mad.reserved = 0;
	if (first.mad.rmpp_flags & RMPP_ACTIVE) mark_first_segment(&first.mad, length);
	else if (length > MAD_SIZE) length = MAD_SIZE; /* the client pads a shorter one */
	first.head.length = sizeof first.head + length;
	if (!queue_has_room(&c->replies, first.head.length)) {
		c->session->dropped_replies++;
		return;
	}
	queue_write(&c->replies, &first, length < MAD_SIZE ? first.head.length : sizeof first);
	if (length > MAD_SIZE) queue_write(&c->replies, r + 1, length - MAD_SIZE);
	queue_publish(&c->replies, c->socket);
}

/* Reports whether the reply is to a request that came over the link. */
bool clients_reply(const struct record *r, size_t length) {
	if (r->mad.tid_top[0] != TID_MARK) return false;
	struct client *c = &clients[r->mad.reserved % MAX_CLIENTS];
	pthread_mutex_lock(&c->lock);
	if (c->session && c->number == r->mad.reserved) deliver(c, r, length);
	pthread_mutex_unlock(&c->lock);
	return true;
}

/* Gives a Report to all who listen at its port, and reports whether any do. */
bool clients_report(const struct record *r) {
	bool heard = false;
	for (struct client *c = clients; c < clients + MAX_CLIENTS && r->head.lid_be; c++) {
		if (c->listens_at != be16toh(r->head.lid_be)) continue;
		pthread_mutex_lock(&c->lock);
		if (c->session) deliver(c, r, MAD_SIZE), heard = true;
		pthread_mutex_unlock(&c->lock);
	}
	return heard;
}

static bool is_our_gid(const uint8_t gid[16]) {
	static const uint8_t well_known_guid[8] = {2, 0, 0, 0, 0, 0, 0, 2};
	return !memcmp(gid + 8, sa.gid + 8, 8) || !memcmp(gid + 8, well_known_guid, 8);
}

/* Does to a client's record what the SM's port and kernel would, and reports whether it gets through. */
static bool arrive(struct client *c, struct record *r) {
	struct head sent = r->head;
	r->head = (struct head){.agent = sa.id, .length = sizeof *r, .qpn_be = htobe32(1), .lid_be = sent.lid_be};
	if (sent.grh) {
		if (!is_our_gid(sent.gid)) return false;
		r->head.grh = 1, r->head.hop_limit = sent.hop_limit;
		r->head.traffic_class = sent.traffic_class, r->head.flow_label_be = sent.flow_label_be;
		memcpy(r->head.gid, c->gid, sizeof c->gid);
	}
	struct mad *m = &r->mad;
	if (m->base_version != 1 || m->class != CLASS_SA) return false;
	if (is_response(m)) return m->method == (METHOD_REPORT | METHOD_RESPONSE);
	m->tid_top[0] = TID_MARK, m->reserved = c->number;
	if (m->class_version == sa.class_version && takes_method(&sa, m->method)) return true;
	if (m->method == METHOD_GET || m->method == METHOD_SET) {
		m->method = METHOD_GET | METHOD_RESPONSE, m->status_be = htobe16(STATUS_UNSUPPORTED), m->rmpp_flags = 0;
		clients_reply(r, MAD_SIZE);
	}
	return false;
}

/* Takes the next request. It may find none although some wait, behind many that did not get through. */
bool clients_take(struct record *r) {
	static unsigned current, taken;
	for (unsigned tries = admitted_count + 1; tries > 0 && admitted_count > 0; tries--) {
		if (taken >= TURN) current++, taken = 0;
		struct client *c = admitted[current % admitted_count];
		uint64_t unread = queue_unread(&c->requests);
		bool broken = unread % sizeof *r || unread > (uint64_t)REQUEST_CHUNKS * CHUNK;
		if (broken || unread == 0) {
			if (broken || c->gone) dismiss(c, broken);
			taken = TURN;
			continue;
		}
		queue_peek(&c->requests, r, sizeof *r);
		queue_skip(&c->requests, sizeof *r);
		taken++;
		/* A recount misses the requests of a client that is not yet admitted. */
		if (is_master() && board->unread > 0) board->unread--;
		if (arrive(c, r)) return true;
	}
	return false;
}
