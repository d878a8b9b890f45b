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
	source := "#include \"link.h\"\n#include <infiniband/umad.h>\n"
	for c, want := range map[string]uintptr{
		"CHUNK": chunk, "REQUEST_CHUNKS": requestChunks, "SESSION_SIZE": sessionSize, "SESSION_MAGIC": sessionMagic, "MAX_UNREAD": MaxUnread,
		"offsetof(struct head, length)": headLength, "offsetof(struct head, lid_be)": headLID,
		"offsetof(struct head, grh)": headGRH, "offsetof(struct head, gid)": headGID,
		"offsetof(ib_user_mad_t, length)": headLength, "offsetof(ib_user_mad_t, addr.lid)": headLID,
		"offsetof(ib_user_mad_t, addr.grh_present)": headGRH, "offsetof(ib_user_mad_t, addr.gid)": headGID,
		"offsetof(ib_user_mad_t, addr.pkey_index) - offsetof(struct head, pkey_index)": 0,
		"offsetof(umad_port_t, base_lid) - offsetof(struct port, lid)":                 0,
		"offsetof(umad_port_t, gid_prefix) - offsetof(struct port, gid)":               0,
		"sizeof(umad_port_t) <= sizeof(struct port)":                                   1,
		"sizeof(struct record) - sizeof(ib_user_mad_t)":                                256,

		"sizeof(struct session)":                    unsafe.Sizeof(s),
		"offsetof(struct session, dropped_replies)": unsafe.Offsetof(s.droppedReplies),
		"offsetof(struct session, replies)":         unsafe.Offsetof(s.replies),
		"offsetof(struct shared_queue, read)":       unsafe.Offsetof(s.replies.read),
		"offsetof(struct shared_queue, asleep)":     unsafe.Offsetof(s.replies.asleep),
		"offsetof(struct shared_queue, chunks)":     unsafe.Offsetof(s.replies.chunks),
		"sizeof(struct board)":                      unsafe.Sizeof(board{}),
		"offsetof(struct board, unread)":            unsafe.Offsetof(board{}.unread),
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
