package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/fabric"
	"ibstress/internal/link"
	"ibstress/internal/topology"
)

// MaxPorts is the largest number of CA ports in a lab.
const MaxPorts = 40000

// ErrBadConfig is wrapped by every error that is the fault of the Config.
var ErrBadConfig = exit.Usage(errors.New("bad lab setting"))

// The limits of a Config.
const (
	MinRadix            = 4
	MaxRadix            = topology.MaxNodePorts
	MaxOversubscription = MaxRadix - 1
	MaxStandbys         = 64
	// MaxSMPLatency is half of the time for which OpenSM waits for an answer.
	MaxSMPLatency = 100 * time.Millisecond
)

// Config describes a lab. It needs Ports or Topology; for all else, zero means the default.
type Config struct {
	// Ports is the number of CA ports: of a generated fat tree, or to which Topology is grown or cut.
	Ports int
	// Topology is a file that names nodes and cables.
	Topology string
	// Radix is the ports of each generated switch (64), and Oversubscription a leaf's hosts for each uplink (1).
	Radix, Oversubscription int
	// LinkSpeed is that of generated links (HDR).
	LinkSpeed topology.Speed
	// PortMTU is the largest MTU of every port, in bytes (4,096).
	PortMTU int
	// SMPLatency is what a node takes to answer an SMP.
	SMPLatency time.Duration
	// Client is the host of the loads and of the lab's commands: a name, a description or a GUID.
	Client string
	// PKey, if not 0, is the partition that the loads are for. Without a Client, they run on a full member.
	PKey uint16
	// Standbys is the number of SMs that stand by from the start, each on a host of its own.
	Standbys int
	// OpenSM is the program to run; empty means the installed one.
	OpenSM string
	// SMOptions are lines of opensm.conf for all the lab's SMs, of which the last for a key wins.
	SMOptions []SMOption
	// OpenSMArgs are their arguments, which override that file.
	OpenSMArgs []string
	// MLIDs is the number of multicast LIDs; 0 means all 16,383.
	MLIDs int
	// Keep, if set, is a folder that gets the lab's logs, dumps, opensm.conf and perf.data when it closes.
	Keep string
	// Link is link.Direct or link.Ibsim; empty means the former wherever it can be had.
	Link string
	// LinkPreload, if set, is what LD_PRELOAD gets in place of the link's usual library.
	LinkPreload string
	// Progress, if not nil, is told each stage of Start as it begins.
	Progress func(stage string)
}

// Check reports bad input, as an error that wraps ErrBadConfig. It reads the
// topology file and has OpenSM judge its options, and starts no lab.
func (c Config) Check() error {
	if _, err := c.layout(); err != nil {
		return err
	}
	_, err := c.smConf()
	return badConfig(err)
}

func badConfig(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrBadConfig, err)
}

// layout returns the layout that the lab will have, unless it must fall back on ibsim.
func (c Config) layout() (*layout, error) {
	s, err := c.subnet()
	canHost := (*topology.Node).IsHost
	if err == nil && c.Link == link.Ibsim {
		canHost, err = canHostOnIbsim, s.fitIbsim()
	}
	if err != nil {
		return nil, badConfig(err)
	}
	y, err := newLayout(s, canHost, c)
	return y, badConfig(err)
}

// checkValues refuses what is out of range, and what would have no effect.
func (c Config) checkValues() error {
	radix := cmp.Or(c.Radix, topology.DefaultRadix)
	switch {
	case c.Ports < 0 || c.Ports > MaxPorts || c.Ports == 0 && c.Topology == "":
		return fmt.Errorf("a lab has 1 to %d ports, not %d", MaxPorts, c.Ports)
	case c.Topology != "" && (c.Radix != 0 || c.Oversubscription != 0):
		return errors.New("--radix and --oversubscription shape a generated tree; that of --topology has its own pattern")
	case c.Topology != "" && c.LinkSpeed != 0 && c.Ports == 0:
		return errors.New("--link-speed is for generated links, and those of --topology have their own")
	case radix < MinRadix || radix > MaxRadix:
		return fmt.Errorf("--radix: a switch has %d to %d ports, not %d", MinRadix, MaxRadix, radix)
	case c.Oversubscription < 0 || c.Oversubscription >= radix:
		return fmt.Errorf("--oversubscription: a leaf of %d ports has 1 to %d hosts for each uplink, not %d",
			radix, radix-1, c.Oversubscription)
	case c.LinkSpeed < 0 || c.LinkSpeed > topology.XDR:
		return errors.New("--link-speed: there is no such speed")
	case !slices.Contains([]int{0, 256, 512, 1024, 2048, 4096}, c.PortMTU):
		return fmt.Errorf("--port-mtu is 256, 512, 1024, 2048 or 4096, not %d", c.PortMTU)
	case c.SMPLatency < 0 || c.SMPLatency > MaxSMPLatency:
		return fmt.Errorf("--smp-latency is at most %v, not %v", MaxSMPLatency, c.SMPLatency)
	case c.MLIDs < 0 || c.MLIDs > fabric.MaxMLIDs:
		return fmt.Errorf("--mlids is at most %d, not %d", fabric.MaxMLIDs, c.MLIDs)
	case c.Standbys < 0 || c.Standbys > MaxStandbys:
		return fmt.Errorf("--standbys is at most %d, not %d", MaxStandbys, c.Standbys)
	case c.Link == link.Ibsim:
		return c.checkForIbsim()
	}
	return nil
}

// subnet checks c and returns the nodes that it asks for.
func (c Config) subnet() (*subnet, error) {
	if c.OpenSM != "" {
		if _, err := findProgram(c.OpenSM); err != nil {
			return nil, fmt.Errorf("cannot run OpenSM: %w", err)
		}
	}
	if err := c.checkValues(); err != nil {
		return nil, err
	}
	if c.Topology == "" {
		return c.generate()
	}
	s, err := loadTopology(c.Topology)
	if err != nil || c.Ports == 0 {
		return s, err
	}
	if s.nodes, err = topology.Resize(s.nodes, c.Ports, c.LinkSpeed); err != nil {
		return nil, fmt.Errorf("%s: %w", c.Topology, err)
	}
	return s, s.check()
}

func (c Config) generate() (*subnet, error) {
	radix := cmp.Or(c.Radix, topology.DefaultRadix)
	tree := topology.NewPattern(radix, cmp.Or(c.Oversubscription, 1)).Tree(c.Ports)
	if tree.Cabled < c.Ports {
		return nil, fmt.Errorf("with switches of %d ports, a subnet has LIDs for %d hosts, not %d: raise --radix",
			radix, tree.Cabled, c.Ports)
	}
	return &subnet{nodes: tree.Nodes(topology.Link{Width: 4, Speed: cmp.Or(c.LinkSpeed, topology.HDR)})}, nil
}

func (c Config) progress(format string, args ...any) {
	if c.Progress != nil {
		c.Progress(fmt.Sprintf(format, args...))
	}
}

// findProgram returns a program's absolute path. It also looks in /usr/sbin,
// which Debian leaves out of an ordinary user's PATH.
func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		return filepath.Abs(path)
	}
	if !strings.Contains(name, "/") {
		if path, err := exec.LookPath(filepath.Join("/usr/sbin", name)); err == nil {
			return path, nil
		}
	}
	return "", err
}

func (c Config) findOpenSM() (string, error) {
	path, err := findProgram(cmp.Or(c.OpenSM, "opensm"))
	if err != nil {
		return "", errors.New("the lab needs OpenSM, which is not installed; on Debian or Ubuntu run: " +
			"sudo apt install opensm infiniband-diags")
	}
	return path, nil
}
