package umadio

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Host is the machine's /sys and /dev. The zero value is the real one.
type Host struct {
	// Root is a folder that stands in for /.
	Root string
}

// PortState is the logical state of a port.
type PortState uint8

// The states of a port.
const (
	PortDown PortState = iota + 1
	PortInit
	PortArmed
	PortActive
)

func (s PortState) String() string {
	if s < PortDown || s > PortActive {
		return "Unknown"
	}
	return [...]string{"Down", "Initializing", "Armed", "Active"}[s-PortDown]
}

// InfiniBand is the link layer of a port that can have an SA.
const InfiniBand = "InfiniBand"

// Port is what sysfs said of a port at one moment.
type Port struct {
	Device    string
	Number    int
	State     PortState
	LinkLayer string
	LID       uint16
	SMLID     uint16
	SMSL      uint8
	// GID is the subnet prefix and the port's GUID.
	GID [16]byte
	// Node is the path of the port's umad device, or empty if it has none.
	Node string

	capabilities uint32
	dir          string
}

func (p Port) String() string { return fmt.Sprintf("%s port %d", p.Device, p.Number) }

// GUID returns the port's GUID.
func (p Port) GUID() uint64 { return binary.BigEndian.Uint64(p.GID[8:]) }

// Prefix returns the subnet prefix.
func (p Port) Prefix() uint64 { return binary.BigEndian.Uint64(p.GID[:8]) }

func (h Host) path(parts ...string) string {
	return filepath.Join(cmp.Or(h.Root, "/"), filepath.Join(parts...))
}

// CheckDriver returns ErrNoDevice unless a usable ib_umad is loaded.
func (h Host) CheckDriver() error {
	version, ok := readNumber(h.path("sys/class/infiniband_mad/abi_version"))
	switch {
	case !ok:
		return fmt.Errorf("%w: the ib_umad kernel module is not loaded", ErrNoDevice)
	case version < abiVersion:
		return fmt.Errorf("%w: ib_umad has interface version %d, and %d is needed", ErrNoDevice, version, abiVersion)
	}
	return nil
}

// Ports lists the ports of all adapters, switches and routers, by device name and number.
func (h Host) Ports() []Port {
	nodes := h.nodes()
	var ports []Port
	for _, device := range list(h.path("sys/class/infiniband")) {
		dir := h.path("sys/class/infiniband", device)
		if kind, _ := readNumber(dir, "node_type"); kind < 1 || kind > 3 {
			continue
		}
		for _, name := range list(dir, "ports") {
			if number, err := strconv.Atoi(name); err == nil {
				p := Port{Device: device, Number: number, Node: nodes[portName{device, number}], dir: filepath.Join(dir, "ports", name)}
				ports = append(ports, p.reread())
			}
		}
	}
	slices.SortFunc(ports, func(a, b Port) int {
		// The shorter name first puts mlx5_2 before mlx5_10.
		return cmp.Or(cmp.Compare(len(a.Device), len(b.Device)), cmp.Compare(a.Device, b.Device), cmp.Compare(a.Number, b.Number))
	})
	return ports
}

type portName struct {
	device string
	number int
}

// nodes maps ports to their umad devices, whose numbers follow no rule.
func (h Host) nodes() map[portName]string {
	nodes := map[portName]string{}
	class := h.path("sys/class/infiniband_mad")
	for _, name := range list(class) {
		// An issm device is never opened: that would announce a subnet manager.
		if number, ok := readNumber(class, name, "port"); ok && strings.HasPrefix(name, "umad") {
			nodes[portName{readText(class, name, "ibdev"), int(number)}] = h.path("dev/infiniband", name)
		}
	}
	return nodes
}

// reread returns the port as it is now. What cannot be read is zero.
func (p Port) reread() Port {
	number := func(name string) uint64 {
		n, _ := readNumber(p.dir, name)
		return n
	}
	p.State, p.capabilities = PortState(number("state")), uint32(number("cap_mask"))
	p.LID, p.SMLID, p.SMSL = uint16(number("lid")), uint16(number("sm_lid")), uint8(number("sm_sl"))
	p.LinkLayer = cmp.Or(readText(p.dir, "link_layer"), InfiniBand) // kernels before RoCE lack the file
	gid, _ := netip.ParseAddr(readText(p.dir, "gids/0"))
	p.GID = gid.As16()
	return p
}

// gone reports whether the port has left sysfs.
func (p Port) gone() bool { return readText(p.dir, "state") == "" }

// pkeys returns the port's partition table. Unused entries are 0 or 0x8000.
func (p Port) pkeys() []uint16 {
	var keys []uint16
	for {
		key, ok := readNumber(p.dir, "pkeys", strconv.Itoa(len(keys)))
		if !ok {
			return keys
		}
		keys = append(keys, uint16(key))
	}
}

// list returns the names in a folder; none if it is missing, as it is without the driver.
func list(path ...string) []string {
	entries, _ := os.ReadDir(filepath.Join(path...))
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names
}

func readText(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(text))
}

// readNumber reads a file such as "0x2a", "7" or "4: ACTIVE".
func readNumber(path ...string) (uint64, bool) {
	text, _, _ := strings.Cut(readText(path...), ":")
	n, err := strconv.ParseUint(text, 0, 64)
	return n, err == nil
}
