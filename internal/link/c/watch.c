/* What a lab cannot do to its OpenSM from outside: see the stack of a crash and a sanitizer's heap, and stop it unnoticed. */
#include "link.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <time.h>

#if __has_include(<execinfo.h>)
#include <execinfo.h>

/* The signal's own action follows, as the handler has been reset. */
static void print_stack(int signal) {
	static const char title[] = "\nThe stack of the crash:\n";
	void *frames[32];
	int n = backtrace(frames, 32);
	if (write(STDERR_FILENO, title, sizeof title - 1) > 0 && n > 2) /* less this handler and the kernel's return */
		backtrace_symbols_fd(frames + 2, n - 2, STDERR_FILENO);
	raise(signal);
}

/* A sanitizer's handlers stay. */
static void catch_crashes(void) {
	void *frame;
	backtrace(&frame, 1); /* the first call loads the unwinder, which a handler must not */
	const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
	for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
		struct sigaction old, new = {.sa_handler = print_stack, .sa_flags = SA_RESETHAND};
		if (!sigaction(signals[i], NULL, &old) && old.sa_handler == SIG_DFL) sigaction(signals[i], &new, NULL);
	}
}
#else
static void catch_crashes(void) {}
#endif

static bool is_sm;

/* OpenSM would take SIGCONT as an order to sweep, which the stall that a freeze stands for does not give. */
EXPORT int sigaction(int signal, const struct sigaction *new, struct sigaction *old) {
	static int (*_Atomic next)(int, const struct sigaction *, struct sigaction *);
	if (!next) next = dlsym(RTLD_NEXT, "sigaction");
	return next(signal, is_sm && signal == SIGCONT ? NULL : new, old);
}

static size_t (*allocated_bytes)(void);
static int heap_file;

/* A sanitizer holds freed memory back, so the resident size would look like a leak. */
static void *report_heap(void *unused) {
	for (;; nanosleep(&(struct timespec){.tv_nsec = 20 * 1000 * 1000}, NULL)) {
		uint64_t bytes = allocated_bytes();
		if (pwrite(heap_file, &bytes, sizeof bytes, 0) < 0) return unused;
	}
}

__attribute__((constructor)) static void watch_sm(void) {
	const char *path = getenv("IBSTRESS_SM_HEAP");
	if (!path) return;
	is_sm = true;
	catch_crashes();
	allocated_bytes = (size_t(*)(void))dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes");
	if (!allocated_bytes || (heap_file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)) < 0) return;
	sigset_t all, before; /* OpenSM's main thread must get the signals */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_t thread;
	if (!pthread_create(&thread, NULL, report_heap, NULL)) pthread_detach(thread);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}
