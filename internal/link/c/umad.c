/* The functions of libibumad that move MADs. An open port is a session with the
 * fabric, which does what the kernel would: it matches replies, retries, and times out. */
#include "link.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

/* An open port. Its number is that of its epoll descriptor, which a program may poll. */
struct file {
	_Atomic int events; /* plus one, so that 0 is a free place */
	int socket;
	int waiting; /* an eventfd that keeps events readable while records wait */
	uint32_t program, port;
	struct session *session;
	pthread_mutex_t sending, receiving; /* each guards its queue; receiving also the clients, and gone */
	struct queue out, in;
	_Atomic bool is_sa;
	bool gone; /* the fabric has ended */
	unsigned turns;
};

enum { MAX_FILES = 64, NOTHING = -EAGAIN };

static struct file files[MAX_FILES];
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

static struct file *file_of(int port) {
	for (struct file *f = files; f < files + MAX_FILES && port >= 0; f++)
		if (f->events == port + 1) return f;
	return NULL;
}

static int fail(int error) { return -(errno = error); }

/* libibumad learns from the kernel, as it opens a port, that its header has room for a P_Key. */
EXPORT size_t umad_size(void) { return sizeof(struct head); }
EXPORT void *umad_get_mad(struct record *r) { return &r->mad; }
EXPORT int umad_get_pkey(struct record *r) { return r->head.pkey_index; }

EXPORT int umad_set_pkey(struct record *r, int index) {
	r->head.pkey_index = index;
	return 0;
}

/* Returns the descriptor of a new session's memory, or -1. */
static int make_session(struct session **s) {
	struct rlimit file_size; /* it binds shared memory too, with a signal */
	if (getrlimit(RLIMIT_FSIZE, &file_size) || file_size.rlim_cur < SESSION_SIZE) return fail(EFBIG), -1;
	int memory = memfd_create("ibstress-link", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (ftruncate(memory, SESSION_SIZE) == 0 && fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK) == 0) {
		*s = mmap(NULL, SESSION_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
		if (*s != MAP_FAILED) return memory;
	}
	close_fd(memory);
	return -1;
}

static void release(struct file *f, int events) {
	close_fd(events);
	close_fd(f->waiting);
	close_fd(f->socket);
	munmap(f->session, SESSION_SIZE);
}

static int open_file(struct file *f, int port) {
	int memory = make_session(&f->session);
	if (memory < 0) return fail(ENOMEM);
	f->session->magic = SESSION_MAGIC;
	f->session->down.asleep = 1;
	struct answer a;
	f->socket = call_fabric((struct call){.kind = OPEN, .port = port}, memory, &a);
	close_fd(memory);
	int events = epoll_create1(EPOLL_CLOEXEC);
	f->waiting = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (epoll_ctl(events, EPOLL_CTL_ADD, f->socket, &(struct epoll_event){EPOLLIN | EPOLLRDHUP | EPOLLET, {f}}) ||
	    epoll_ctl(events, EPOLL_CTL_ADD, f->waiting, &(struct epoll_event){EPOLLIN, {f}})) {
		int error = f->socket < 0 ? -f->socket : errno;
		release(f, events);
		return fail(error);
	}
	f->program = a.id;
	f->port = a.port;
	f->out = queue_up(f->session);
	f->in = queue_down(f->session);
	f->gone = false;
	f->events = events + 1;
	return events;
}

EXPORT int umad_open_port(const char *name, int port) {
	if (!is_our_device(name) || port < 0 || port > UINT8_MAX) return fail(ENODEV);
	pthread_mutex_lock(&opening);
	struct file *f = files;
	while (f < files + MAX_FILES && f->events) f++;
	int result = f < files + MAX_FILES ? open_file(f, port) : fail(EMFILE);
	pthread_mutex_unlock(&opening);
	return result;
}

/* Later releases of libibumad have this for adapters whose SMPs go by a device of their own. */
EXPORT int umad_open_smi_port(const char *name, int port) { return umad_open_port(name, port); }

EXPORT int umad_close_port(int port) {
	pthread_mutex_lock(&opening);
	struct file *f = file_of(port);
	if (f) {
		pthread_mutex_lock(&f->receiving);
		pthread_mutex_lock(&f->sending);
		if (atomic_exchange(&f->is_sa, false)) clients_close();
		f->gone = true;
		f->events = 0;
		release(f, port);
		pthread_mutex_unlock(&f->sending);
		pthread_mutex_unlock(&f->receiving);
	}
	pthread_mutex_unlock(&opening);
	return f ? 0 : fail(EINVAL);
}

EXPORT int umad_get_fd(int port) { return port; }

static int add_agent(int port, int class, int class_version, uint8_t rmpp_version, const void *methods) {
	struct file *f = file_of(port);
	if (!f) return fail(EINVAL);
	struct call c = {
		.kind = REGISTER, .program = f->program, .class = class, .class_version = class_version, .rmpp_version = rmpp_version,
	};
	if (methods) memcpy(c.methods, methods, sizeof c.methods);
	/* The door for clients opens first, since they knock as soon as the fabric has named us. */
	bool is_sa = class == CLASS_SA && takes_method(c.methods, METHOD_GET);
	if (is_sa && !clients_open(f->program, f->port, port)) return fail(EPERM);
	struct answer a;
	int error = ask_fabric(c, &a);
	if (is_sa) {
		pthread_mutex_lock(&f->receiving);
		if (error) clients_close();
		else clients_serve(&(struct agent){a.id, class_version, {c.methods[0], c.methods[1]}});
		if (!error) epoll_ctl(port, EPOLL_CTL_DEL, f->waiting, NULL); /* nothing will clear it from now on */
		f->is_sa = !error;
		pthread_mutex_unlock(&f->receiving);
	}
	return error ? fail(EPERM) : (int)a.id;
}

EXPORT int umad_register(int port, int class, int class_version, uint8_t rmpp_version, long *methods) {
	return add_agent(port, class, class_version, rmpp_version, methods);
}

EXPORT int umad_register_oui(int port, int class, uint8_t rmpp_version, uint8_t oui[3], long *methods) {
	(void)oui;
	return add_agent(port, class, 1, rmpp_version, methods);
}

/* libibumad's umad_reg_attr. */
struct registration {
	uint8_t class, class_version;
	uint32_t flags;
	uint64_t methods[2];
	uint32_t oui;
	uint8_t rmpp_version;
};

EXPORT int umad_register2(int port, struct registration *r, uint32_t *agent) {
	if (!r || !agent) return EINVAL;
	int id = add_agent(port, r->class, r->class_version, r->flags ? 0 : r->rmpp_version, r->methods);
	if (id < 0) return -id;
	*agent = id;
	return 0;
}

EXPORT int umad_unregister(int port, int agent) {
	struct file *f = file_of(port);
	struct answer a;
	return f ? ask_fabric((struct call){.kind = UNREGISTER, .program = f->program, .agent = agent}, &a) : fail(EINVAL);
}

/* OpenSM frees a request as soon as its reply has come, so r is not touched once it is queued. */
EXPORT int umad_send(int port, int agent, struct record *r, int length, int timeout_ms, int retries) {
	struct file *f = file_of(port);
	if (!f || !r || length < MAD_HEADER) return fail(EINVAL);
	if (f->is_sa && r->mad.class == CLASS_SA && is_response(&r->mad) && clients_reply(r, length)) return 0;
	struct head head = r->head;
	head.agent = agent;
	head.timeout_ms = timeout_ms;
	head.retries = retries;
	head.length = sizeof head + length;
	pthread_mutex_lock(&f->sending);
	bool queued = f->events && queue_put(&f->out, &head, &r->mad, f->socket);
	pthread_mutex_unlock(&f->sending);
	return queued ? 0 : fail(EIO);
}

/* Takes the record that arrived first. As the kernel does, it keeps one for which there is no room. */
static int take(struct file *f, struct record *r, int *length) {
	bool from_fabric = queue_unread(&f->in) > 0;
	uint32_t ticket = from_fabric ? queue_ticket(&f->in) : 0;
	if (f->is_sa && clients_take(r, from_fabric ? &ticket : NULL)) {
		*length = MAD_SIZE;
		return r->head.agent;
	}
	if (!from_fabric) return NOTHING;
	queue_peek(&f->in, r, sizeof r->head);
	uint32_t size = r->head.length;
	bool fits = size - sizeof r->head <= (unsigned)*length;
	queue_peek(&f->in, r, fits ? size : sizeof *r);
	*length = size - sizeof r->head;
	if (!fits) return -ENOSPC;
	queue_skip(&f->in, size);
	if (f->is_sa) clients_taken(ticket);
	return r->head.agent;
}

/* Makes the port's descriptor readable if a record waits, and else not. An SM never polls, and is spared this. */
static void show_readiness(struct file *f) {
	uint64_t count;
	syscall(SYS_read, f->waiting, &count, sizeof count);
	drain(f->socket);
	count = 1;
	if (!queue_sleep(&f->in, f->socket)) syscall(SYS_write, f->waiting, &count, sizeof count);
}

static int64_t now_ms(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * INT64_C(1000) + t.tv_nsec / 1000000;
}

/* Waits for so long, or for good if that is below 0, and sees who has come or gone.
 * It lets go of the lock meanwhile, and OpenSM may then cancel the thread. */
static void await(struct file *f, int port, int wait_ms) {
	struct epoll_event ready[64];
	pthread_mutex_unlock(&f->receiving);
	int n = epoll_wait(port, ready, sizeof ready / sizeof *ready, wait_ms);
	pthread_mutex_lock(&f->receiving);
	for (int i = 0; i < n && !f->gone; i++) {
		if (ready[i].data.ptr != f) clients_notice(&ready[i]);
		else if (ready[i].events & (EPOLLRDHUP | EPOLLHUP)) f->gone = true;
	}
}

static int receive(struct file *f, int port, struct record *r, int *length, int timeout_ms) {
	int64_t end = timeout_ms > 0 ? now_ms() + timeout_ms : 0;
	if (f->is_sa && ++f->turns % 128 == 0) await(f, port, 0); /* so that clients come and go under any load */
	while (!f->gone) {
		int agent = take(f, r, length);
		if (!f->is_sa) show_readiness(f);
		if (agent != NOTHING) return agent < 0 ? fail(-agent) : agent;
		int64_t left = timeout_ms > 0 ? end - now_ms() : 0;
		if (timeout_ms >= 0 && left <= 0) return fail(timeout_ms ? ETIMEDOUT : EWOULDBLOCK);
		if (queue_sleep(&f->in, f->socket) && (!f->is_sa || clients_sleep())) await(f, port, timeout_ms < 0 ? -1 : left);
	}
	return fail(EIO);
}

EXPORT int umad_recv(int port, struct record *r, int *length, int timeout_ms) {
	struct file *f = file_of(port);
	if (!f || !r || !length || *length < MAD_SIZE) return fail(EINVAL);
	pthread_mutex_lock(&f->receiving);
	int agent = receive(f, port, r, length, timeout_ms);
	pthread_mutex_unlock(&f->receiving);
	return agent;
}

EXPORT int umad_poll(int port, int timeout_ms) {
	int ready = poll(&(struct pollfd){.fd = port, .events = POLLIN}, 1, timeout_ms);
	return ready > 0 ? 0 : fail(ready == 0 ? ETIMEDOUT : EIO);
}
