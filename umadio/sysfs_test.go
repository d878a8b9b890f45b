package umadio

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ibstress/mad"
)

// fakePort is an active InfiniBand port, apart from the sysfs files that it overrides.
type fakePort struct {
	device string
	number int
	files  map[string]string
}

func put(t *testing.T, text string, path ...string) {
	t.Helper()
	name := filepath.Join(path...)
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text+"\n"), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func fakeHost(t *testing.T, ports ...fakePort) Host {
	t.Helper()
	h := Host{Root: t.TempDir()}
	class := h.path("sys/class/infiniband_mad")
	put(t, "5", class, "abi_version")
	for i, p := range ports {
		device, number := cmp.Or(p.device, "mlx5_0"), fmt.Sprint(cmp.Or(p.number, 1))
		put(t, "1: CA", h.path("sys/class/infiniband", device, "node_type"))
		for _, files := range []map[string]string{{
			"state": "4: ACTIVE", "link_layer": "InfiniBand", "lid": "0x2a", "sm_lid": "0x1", "sm_sl": "3", "cap_mask": "0xa651e848",
			"gids/0": fmt.Sprintf("fe80:0000:0000:0000:0002:c903:0000:%04x", i+1), "pkeys/0": "0xffff",
		}, p.files} {
			for name, text := range files {
				put(t, text, h.path("sys/class/infiniband", device, "ports", number, name))
			}
		}
		for _, kind := range []string{"issm", "umad"} {
			node := fmt.Sprint(kind, 20-2*i)
			put(t, device, class, node, "ibdev")
			put(t, number, class, node, "port")
		}
	}
	return h
}

func TestPortsReadsSysfs(t *testing.T) {
	h := fakeHost(t, fakePort{device: "mlx5_10"}, fakePort{device: "mlx5_2"}, fakePort{device: "irdma0"})
	put(t, "4: RNIC", h.path("sys/class/infiniband/irdma0/node_type"))
	ports := h.Ports()
	if len(ports) != 2 {
		t.Fatalf("got %v", ports)
	}
	p := ports[0]
	got := fmt.Sprintf("%s %s %s %d %d %d %#x %#x %s", p, p.State, p.LinkLayer, p.LID, p.SMLID, p.SMSL, p.Prefix(), p.GUID(), p.Node)
	if want := "mlx5_2 port 1 Active InfiniBand 42 1 3 0xfe80000000000000 0x2c90300000002 " + h.path("dev/infiniband/umad18"); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestFind(t *testing.T) {
	const twin = "fe80::77"
	h := fakeHost(t,
		fakePort{"a", 1, map[string]string{"link_layer": "Ethernet", "sm_lid": "0x0"}},
		fakePort{"b", 1, map[string]string{"state": "1: DOWN"}},
		fakePort{"b", 2, map[string]string{"state": "2: INIT", "sm_lid": "0x0"}},
		fakePort{"c", 1, map[string]string{"sm_lid": "0x0"}},
		fakePort{"d", 1, map[string]string{"gids/0": twin}},
		fakePort{"e", 1, map[string]string{"gids/0": twin, "cap_mask": "0x400"}},
		fakePort{"f", 2, nil},
	)
	for _, c := range []struct {
		want Want
		text string
		err  error
	}{
		{Want{}, "e port 1", nil},
		{Want{Device: "d"}, "d port 1", nil},
		{Want{Number: 2}, "f port 2", nil},
		{Want{AnySM: true}, "c port 1", nil},
		{Want{AnySM: true, AnyLink: true}, "a port 1", nil},
		{Want{Device: "a"}, "a port 1 is Ethernet", ErrNoSubnet},
		{Want{Device: "b"}, "b port 1 is Down; b port 2 is Initializing", ErrNoSubnet},
		{Want{Device: "c"}, "no subnet manager", ErrNoSubnet},
		{Want{Device: "../f"}, `matches "../f": this host has a port 1, b port 1`, ErrNoDevice},
		{Want{Device: "f", Number: 1}, `matches "f" port 1`, ErrNoDevice},
	} {
		p, err := h.Find(c.want)
		if got := fmt.Sprint(p, err); !errors.Is(err, c.err) || !strings.Contains(got, c.text) {
			t.Errorf("%+v: got %s, want %s", c.want, got, c.text)
		}
	}
}

func TestNoDevice(t *testing.T) {
	unloaded, old := fakeHost(t, fakePort{}), fakeHost(t, fakePort{})
	if err := os.RemoveAll(unloaded.path("sys/class/infiniband_mad")); err != nil {
		t.Fatal(err)
	}
	put(t, "4", old.path("sys/class/infiniband_mad/abi_version"))
	for text, h := range map[string]Host{
		"lists none": {Root: t.TempDir()}, "not loaded": unloaded, "version 4": old, "no such file": fakeHost(t, fakePort{}),
	} {
		p, err := h.Find(Want{})
		if err == nil {
			_, err = NewTransport(p, Route{})
		}
		if !errors.Is(err, ErrNoDevice) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
}

func TestPartitions(t *testing.T) {
	p := fakeHost(t, fakePort{files: map[string]string{
		"pkeys/0": "0x0012", "pkeys/1": "0x7fff", "pkeys/2": "0x0000", "pkeys/3": "0x8012", "pkeys/4": "0x0034",
	}}).Ports()[0]
	for pkey, index := range map[uint16]uint16{0: 1, 0xffff: 1, 0x12: 3, 0x8012: 3, 0x8034: 4} {
		if r, err := p.RouteToSA(pkey); err != nil || r != (Route{LID: 1, SL: 3, PKeyIndex: index}) {
			t.Errorf("P_Key %#x: got %+v, %v; want index %d", pkey, r, err, index)
		}
	}
	for _, pkey := range []uint16{0x8000, 0x8099} {
		if _, err := p.RouteToSA(pkey); !errors.Is(err, ErrNoPKey) || !strings.HasSuffix(err.Error(), "0x0012, 0x7fff, 0x8012, 0x0034") {
			t.Errorf("P_Key %#x: got %v", pkey, err)
		}
	}
}

func TestRouteFollowsTheSM(t *testing.T) {
	p := fakeHost(t, fakePort{}).Ports()[0]
	plain, fixed := Route{LID: 1, SL: 3}, Route{LID: 9, Fixed: true}
	global := plain.WithGRH(p, mad.MakeGID(p.Prefix(), 0x55))
	for _, lid := range []string{"0x1", "0x0"} {
		put(t, lid, p.dir, "sm_lid")
		if got := global.followSM(p); got != global {
			t.Errorf("SM LID %s changed the route to %+v", lid, got)
		}
	}
	put(t, "0x7", p.dir, "sm_lid")
	moved := Route{LID: 7, SL: 3}
	for from, want := range map[Route]Route{plain: moved, fixed: fixed, global: moved.WithGRH(p, mad.MakeGID(p.Prefix(), mad.WellKnownSAGUID))} {
		if got := from.followSM(p); got != want {
			t.Errorf("%+v became %+v, want %+v", from, got, want)
		}
	}
}

func TestOnlyAnotherSubnetGetsAHopLimit(t *testing.T) {
	p := fakeHost(t, fakePort{}).Ports()[0]
	near, far := Route{}.WithGRH(p, mad.MakeGID(p.Prefix(), 5)), Route{}.WithGRH(p, [16]byte{0xfe, 0xc0, 15: 5})
	if near.HopLimit != 0 || far.HopLimit != 255 {
		t.Errorf("hop limits %d and %d", near.HopLimit, far.HopLimit)
	}
}

func TestFindAllCountsPlanesOnce(t *testing.T) {
	ports, err := fakeHost(t,
		fakePort{"a", 1, map[string]string{"gids/0": "fe80::77"}}, fakePort{"b", 1, map[string]string{"gids/0": "fe80::77", "cap_mask": "0x400"}},
		fakePort{"c", 1, map[string]string{"state": "1: DOWN"}}, fakePort{"d", 2, nil},
	).FindAll(Want{})
	if got := fmt.Sprint(ports, err); got != "[b port 1 d port 2] <nil>" {
		t.Error(got)
	}
}

func TestLimitedMembership(t *testing.T) {
	p := fakeHost(t, fakePort{files: map[string]string{"pkeys/0": "0x7fff", "pkeys/1": "0x0012", "pkeys/2": "0x8012", "pkeys/3": "0x8034"}}).Ports()[0]
	for pkey, want := range map[uint16]bool{0xffff: true, 0x7fff: true, 0x12: false, 0x34: false, 0x56: false} {
		if p.LimitedIn(pkey) != want {
			t.Errorf("P_Key %#x: want %v", pkey, want)
		}
	}
}

func TestTransportsKeepToTheCap(t *testing.T) {
	h := fakeHost(t, fakePort{number: 2})
	p, dir := h.Ports()[0], h.path("sys/class/infiniband/mlx5_0/mad_sa_cc/2")
	if c := p.SACap(); c.Requests != 0 {
		t.Errorf("%+v without MLNX_OFED", c)
	}
	put(t, "7", dir, "drops")
	put(t, "20", dir, "time_sa_mad")
	for _, c := range []struct{ limit, workers, window int }{{0, 4, 2048}, {16, 1, 15}, {16, 3, 4}, {16, 16, 1}, {1 << 20, 2, 2048}} {
		put(t, fmt.Sprint(c.limit), dir, "max_outstanding")
		got := p.SACap()
		transport := new(Transport)
		transport.keepTo(got)
		transport.ShareCap(c.workers)
		if l := transport.Limits(); got != (SACap{c.limit, 0, 7, dir + "/max_outstanding"}) || l.MaxWindow != c.window || l.OpenWindow > c.window {
			t.Errorf("%+v: %+v, %+v", c, got, l)
		}
	}
}

func TestALaterCapIsForEachAgent(t *testing.T) {
	h := fakeHost(t, fakePort{number: 1})
	p, dir := h.Ports()[0], h.path("sys/class/infiniband/mlx5_0/mad_sa_cc/1")
	put(t, "0", dir, "time_sa_mad")
	for limit, lanes := range map[int]int{0: 16, 5: 5, 16: 16, 1024: 16} {
		put(t, fmt.Sprint(limit), dir, "max_outstanding")
		transport := new(Transport)
		transport.keepTo(p.SACap())
		transport.ShareCap(12)
		if p.SACap().Requests != 0 || transport.lanesPerAgent != lanes || transport.Limits().MaxWindow != maxWindow {
			t.Errorf("%+v gives %d lanes for an agent, and %+v", p.SACap(), transport.lanesPerAgent, transport.Limits())
		}
	}
}
