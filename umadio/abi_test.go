package umadio

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"ibstress/internal/need"
	"ibstress/ring"
)

// layout describes a struct as testdata/abi.c does, given the C names of its fields in order.
func layout[T header | registerRequest | registerRequest2](name, fields string) []string {
	typ, names := reflect.TypeFor[T](), strings.Fields(fields)
	lines := []string{fmt.Sprint(name, " ", typ.Size())}
	for f := range typ.Fields() {
		if f.Name != "_" {
			lines = append(lines, fmt.Sprintf("%s.%s %d+%d", name, names[len(lines)-1], f.Offset, f.Type.Size()))
		}
	}
	return lines
}

func TestLayoutsMatchTheCHeaders(t *testing.T) {
	program := filepath.Join(t.TempDir(), "abi")
	if out, err := exec.Command(need.Program(t, "cc"), "-o", program, "testdata/abi.c").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	out, err := exec.Command(program).Output()
	if err != nil {
		t.Fatal(err)
	}
	ours := slices.Concat([]string{
		fmt.Sprint("IB_USER_MAD_ABI_VERSION ", abiVersion),
		fmt.Sprint("IB_USER_MAD_REGISTER_AGENT ", ioctlRegister),
		fmt.Sprint("IB_USER_MAD_UNREGISTER_AGENT ", ioctlUnregister),
		fmt.Sprint("IB_USER_MAD_ENABLE_PKEY ", ioctlEnablePKey),
		fmt.Sprint("IB_USER_MAD_REGISTER_AGENT2 ", ioctlRegister2),
	},
		layout[header]("ib_user_mad_hdr", `id status timeout_ms retries length qpn qkey lid sl path_bits
			grh_present gid_index hop_limit traffic_class gid flow_label pkey_index`),
		layout[registerRequest]("ib_user_mad_reg_req", "id method_mask qpn mgmt_class mgmt_class_version oui rmpp_version"),
		layout[registerRequest2]("ib_user_mad_reg_req2", "id qpn mgmt_class mgmt_class_version flags method_mask oui rmpp_version"),
	)
	if got := strings.Join(ours, "\n") + "\n"; got != string(out) {
		t.Errorf("Go has\n%s\nC has\n%s", got, out)
	}
	if size := unsafe.Sizeof(header{}); size != ring.HeadSize {
		t.Errorf("a header has %d bytes, and a frame has room for %d", size, ring.HeadSize)
	}
}

func TestRegisterFallsBackAsLibibumadDoes(t *testing.T) {
	vendor := Agent{Class: 0x4f, ClassVersion: 1, OUI: 0x001405, RMPPVersion: 1, Methods: MethodSet(1, 63, 64)}
	if vendor.Methods != (Methods{0x8000000000000002, 1}) {
		t.Fatalf("methods 1, 63 and 64 make the mask %#x", vendor.Methods)
	}
	wideOUI := vendor
	wideOUI.OUI = 0x01001405
	port := fakeHost(t, fakePort{}).Ports()[0]
	for _, c := range []struct {
		name    string
		agent   Agent
		refusal unix.Errno
		want    error // nil: the old ioctl was used
	}{
		{"unknown ioctl", vendor, unix.ENOTTY, nil},
		{"invalid", vendor, unix.EINVAL, nil},
		{"an OUI that the old one would cut", wideOUI, unix.EINVAL, unix.EINVAL},
		{"too many agents", vendor, unix.ENOMEM, unix.ENOMEM},
		{"removed", vendor, unix.EPIPE, ErrRemoved},
	} {
		var old registerRequest
		f := &File{port: port, ioctl: func(_ int, request uintptr, arg unsafe.Pointer) unix.Errno {
			if request == ioctlRegister2 {
				return c.refusal
			}
			(*registerRequest)(arg).id = 7
			old = *(*registerRequest)(arg)
			return 0
		}}
		id, err := f.Register(c.agent)
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, err, c.want)
		}
		if c.want == nil && (id != 7 || old.oui != [3]byte{0x00, 0x14, 0x05} || old.class != 0x4f || old.rmppVersion != 1) {
			t.Errorf("%s: agent %d from %+v", c.name, id, old)
		}
	}
}
