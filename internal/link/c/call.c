/* Questions to the fabric, each on a connection of its own. */
#include "link.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>

/* Lets a lab see, before it starts OpenSM, that the library will take its calls. Else they would reach a real device. */
__attribute__((constructor)) static void answer_probe(void) {
	if (!getenv("IBSTRESS_LINK_PROBE") || !dlsym(RTLD_NEXT, "umad_recv")) return;
	puts("the direct link is loaded");
	fflush(stdout);
}

static int folder = -1;

static void open_folder(void) {
	const char *path = getenv("IBSTRESS_LINK");
	if (path) folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int link_folder(void) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, open_folder);
	return folder;
}

/* The folder's own path may be too long for a socket's address. */
struct sockaddr_un link_address(const char *name) {
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", link_folder(), name);
	return address;
}

static bool send_call(int connection, struct call *c, int memory) {
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof memory)] = {0};
	struct msghdr m = {.msg_iov = &(struct iovec){c, sizeof *c}, .msg_iovlen = 1};
	if (memory >= 0) {
		struct cmsghdr rights = {.cmsg_len = CMSG_LEN(sizeof memory), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
		memcpy(control, &rights, sizeof rights);
		memcpy(control + CMSG_LEN(0), &memory, sizeof memory);
		m.msg_control = control;
		m.msg_controllen = sizeof control;
	}
	return TEMP_FAILURE_RETRY(sendmsg(connection, &m, MSG_NOSIGNAL)) == sizeof *c;
}

/* Makes a call for the host that SIM_HOST names, with a descriptor if that is not -1.
 * It returns the connection, or an error number below 0. */
int call_fabric(struct call c, int memory, struct answer *a) {
	const char *host = getenv("SIM_HOST");
	c.magic = SESSION_MAGIC;
	snprintf(c.host, sizeof c.host, "%s", host ? host : "");
	struct sockaddr_un address = link_address("fabric");
	int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (connection < 0) return -errno;
	if (TEMP_FAILURE_RETRY(connect(connection, (struct sockaddr *)&address, sizeof address)) < 0 ||
	    !send_call(connection, &c, memory) || TEMP_FAILURE_RETRY(recv(connection, a, sizeof *a, MSG_WAITALL)) != sizeof *a)
		a->error = ENODEV;
	if (!a->error) return connection;
	close_fd(connection);
	return -(errno = a->error);
}

/* Returns 0, or an error number below 0. */
int ask_fabric(struct call c, struct answer *a) {
	int connection = call_fabric(c, -1, a);
	if (connection < 0) return connection;
	close_fd(connection);
	return 0;
}
