package link

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"ibstress/internal/need"
)

func TestLayoutsAgreeWithC(t *testing.T) {
	var s sharedSession
	var h head
	// The library's own definitions of libibumad's functions get other names, so that both can be seen.
	source := "#define _GNU_SOURCE\n#include <infiniband/umad.h>\n"
	for _, name := range strings.Fields(`get_port release_port get_ca release_ca get_ca_portguids get_ca_device_list
		get_issm_path`) {
		source += fmt.Sprintf("#define umad_%s our_%[1]s\n", name)
	}
	source += "#include \"device.c\"\n"
	for c, want := range map[string]uintptr{
		"CHUNK": chunk, "CHUNKS": chunks, "SESSION_SIZE": sessionSize, "SESSION_MAGIC": sessionMagic,
		"UNREGISTER":                                uintptr(callUnregister),
		"sizeof(struct record)":                     unsafe.Sizeof(record{}),
		"sizeof(ib_user_mad_t)":                     unsafe.Sizeof(h),
		"offsetof(struct head, ticket)":             unsafe.Offsetof(h.ticket),
		"offsetof(ib_user_mad_t, length)":           unsafe.Offsetof(h.length),
		"offsetof(ib_user_mad_t, addr.lid)":         unsafe.Offsetof(h.lid),
		"offsetof(ib_user_mad_t, addr.grh_present)": unsafe.Offsetof(h.hasGRH),
		"offsetof(ib_user_mad_t, addr.gid)":         unsafe.Offsetof(h.gid),
		"offsetof(ib_user_mad_t, addr.pkey_index)":  unsafe.Offsetof(h.pkeyIndex),
		"offsetof(struct head, pkey_index)":         unsafe.Offsetof(h.pkeyIndex),

		"offsetof(umad_port_t, gid_prefix) - offsetof(struct port, prefix_be)": 0,
		"offsetof(umad_port_t, pkeys) - offsetof(struct port, pkeys)":          0,
		"offsetof(umad_ca_t, node_guid) - offsetof(struct adapter, guid_be)":   0,
		"sizeof(umad_port_t) - sizeof(struct port)":                            0,
		"sizeof(umad_ca_t) - sizeof(struct adapter)":                           0,

		"sizeof(struct session)":                    unsafe.Sizeof(s),
		"offsetof(struct session, dropped_replies)": unsafe.Offsetof(s.droppedReplies),
		"offsetof(struct session, down)":            unsafe.Offsetof(s.down),
		"offsetof(struct shared_queue, read)":       unsafe.Offsetof(s.down.read),
		"offsetof(struct shared_queue, asleep)":     unsafe.Offsetof(s.down.asleep),
		"offsetof(struct shared_queue, chunks)":     unsafe.Offsetof(s.down.chunks),
		"sizeof(struct inbox)":                      unsafe.Sizeof(inbox{}),
		"offsetof(struct inbox, taken)":             unsafe.Offsetof(inbox{}.taken),
		"sizeof(struct call)":                       unsafe.Sizeof(call{}),
		"offsetof(struct call, host)":               unsafe.Offsetof(call{}.host),
		"sizeof(struct answer)":                     unsafe.Sizeof(answer{}),
	} {
		source += fmt.Sprintf("_Static_assert((%s) == %d, %q);\n", c, want, c)
	}
	if _, err := os.Stat("/usr/include/infiniband/umad.h"); err != nil {
		need.Skip(t, "libibumad-dev is not installed")
	}
	cc := exec.Command(need.Program(t, "gcc"), "-fsyntax-only", "-Ic", "-xc", "-")
	cc.Stdin = strings.NewReader(source)
	if out, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestTheLibraryIsBuiltOnceAndAgainIfDamaged(t *testing.T) {
	need.Program(t, "cc")
	cache := filepath.Join(t.TempDir(), "a b:c") // LD_PRELOAD cannot hold this name
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv("CC", "cc -Werror")
	builds := 0
	find := func(wantBuilds int) {
		t.Helper()
		l, err := Find(t.Context(), t.TempDir(), func() { builds++ })
		if err != nil || builds != wantBuilds {
			t.Fatalf("%d builds, want %d: %v", builds, wantBuilds, err)
		}
		_ = l.Close()
	}
	find(1)
	find(1)
	if err := os.Truncate(filepath.Join(cache, "ibstress", FileName(runtime.GOARCH)), 1000); err != nil {
		t.Fatal(err)
	}
	find(2)
	if left, _ := os.ReadDir(filepath.Join(cache, "ibstress")); len(left) != 1 {
		t.Errorf("the cache holds %v", left)
	}
	t.Setenv("XDG_CACHE_HOME", "/dev/null")
	find(3)
}
