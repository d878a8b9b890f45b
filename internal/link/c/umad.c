/* The functions of libibumad that the library stands in for. A program that
 * registers to answer the SA's Gets is an SM, and any other user of that class
 * is a tool. Without IBSTRESS_LINK, the link's folder, all calls pass through. */
#include "link.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#define EXPORT __attribute__((visibility("default")))

struct real_umad real;
struct board *board;
int folder = -1;

static int (*real_register)(int, int, int, uint8_t, long *), (*real_close_port)(int);
static int (*get_port)(const char *, int, struct port *), (*release_port)(struct port *);

static _Atomic enum { UNKNOWN, SM, TOOL } role;
static struct agent sa;

__attribute__((constructor)) static void load(void) {
	real.send = dlsym(RTLD_NEXT, "umad_send");
	real.recv = dlsym(RTLD_NEXT, "umad_recv");
	real_register = dlsym(RTLD_NEXT, "umad_register");
	real_close_port = dlsym(RTLD_NEXT, "umad_close_port");
	get_port = dlsym(RTLD_NEXT, "umad_get_port");
	release_port = dlsym(RTLD_NEXT, "umad_release_port");
}

int64_t now_ms(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * INT64_C(1000) + t.tv_nsec / 1000000;
}

/* The folder's own path may be too long for a socket's address. */
struct sockaddr_un sm_address(unsigned pid) {
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/sm-%u", folder, pid);
	return address;
}

static bool open_folder(void) {
	const char *path = getenv("IBSTRESS_LINK");
	if (board || !path) return board;
	folder = openat(AT_FDCWD, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	int fd = openat(folder, "board", O_RDWR | O_CLOEXEC);
	void *memory = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close_fd(fd);
	board = memory == MAP_FAILED ? NULL : memory;
	return board;
}

EXPORT int umad_register(int port, int class, int class_version, uint8_t rmpp_version, long *methods) {
	int id = real_register(port, class, class_version, rmpp_version, methods);
	struct port local = {0};
	if (id < 0 || class != CLASS_SA || role == SM || !open_folder() || get_port(NULL, 0, &local) < 0) return id;
	sa = (struct agent){.port = port, .id = id, .class_version = class_version, .lid = local.lid};
	memcpy(sa.gid, local.gid, sizeof sa.gid);
	release_port(&local);
	if (methods) memcpy(sa.methods, methods, sizeof sa.methods);
	if (!takes_method(&sa, METHOD_GET)) {
		role = tool_start(&sa) ? TOOL : UNKNOWN;
	} else if (sm_start(&sa)) {
		role = SM;
	} else {
		perror("ibstress: the direct link cannot start");
	}
	return id;
}

EXPORT int umad_close_port(int port) {
	if (role != UNKNOWN && port == sa.port) {
		role == SM ? sm_stop() : tool_stop();
		role = UNKNOWN;
	}
	return real_close_port(port);
}

EXPORT int umad_send(int port, int agent, void *record, int length, int timeout_ms, int retries) {
	if (role == UNKNOWN || port != sa.port || length < (int)offsetof(struct mad, rest))
		return real.send(port, agent, record, length, timeout_ms, retries);
	return (role == SM ? sm_send : tool_send)(port, agent, record, length, timeout_ms, retries);
}

/* It waits a little at a time, since OpenSM's receiver is here before the SA's agent is registered. */
EXPORT int umad_recv(int port, void *record, int *length, int timeout_ms) {
	enum { BRIEFLY_MS = 20 };
	if (!record || !length || *length < MAD_SIZE) return real.recv(port, record, length, timeout_ms);
	for (int64_t end = timeout_ms > 0 ? now_ms() + timeout_ms : 0;; pthread_testcancel()) {
		int64_t left = timeout_ms > 0 ? end - now_ms() : timeout_ms < 0 ? BRIEFLY_MS : 0;
		int wait_ms = left > BRIEFLY_MS ? BRIEFLY_MS : left > 0 ? left : 0, agent;
		if (role != UNKNOWN && port == sa.port) agent = (role == SM ? sm_recv : tool_recv)(port, record, length, wait_ms);
		else if (timeout_ms == 0) return real.recv(port, record, length, 0);
		else agent = wait_ms ? real.recv(port, record, length, wait_ms) : NOTHING;
		if (agent != NOTHING) return agent;
		if (wait_ms == 0) return -(errno = timeout_ms ? ETIMEDOUT : EWOULDBLOCK);
	}
}
