/* Gives any OpenSM the fault that $FAULT names, as it sends a PathRecord. It goes before the link's library. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void *umad_get_mad(void *umad);

static int is(const char *fault) { return !strcmp(getenv("FAULT"), fault); }

void *volatile hoard;
volatile int largest = INT32_MAX;

void planted_fault(void) {
	static _Atomic int paths;
	int nth = ++paths;
	if (is("growth")) {
		void **block = memset(malloc(256), 1, 256);
		*block = hoard;
		hoard = block;
	}
	if (is("refusal") && nth == 5) *(volatile int *)hoard = 1;
	if (nth < 100) return;
	if (is("leak") && nth < 200) {
		hoard = malloc(24);
		hoard = NULL;
	}
	if (is("crash")) *(volatile int *)hoard = 1;
	if (is("overflow") && nth == 100) largest++;
	if (is("freed")) {
		hoard = malloc(24);
		free(hoard);
		*(volatile int *)hoard = 1;
	}
}

int umad_send(int port, int agent, void *umad, int length, int timeout, int retries) {
	static int (*next)(int, int, void *, int, int, int);
	if (!next) next = (int (*)(int, int, void *, int, int, int))dlsym(RTLD_NEXT, "umad_send");
	const uint8_t *mad = umad_get_mad(umad), sa = 3, path = 0x35;
	if (mad[1] == sa && mad[17] == path) planted_fault();
	return next(port, agent, umad, length, timeout, retries);
}
