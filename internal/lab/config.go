package lab

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/topology"
)

// MaxPorts is the largest number of CA ports in a lab.
const MaxPorts = 40000

// ErrBadConfig is wrapped by every error that is the fault of the Config.
var ErrBadConfig = exit.Usage(errors.New("bad lab setting"))

// The limits of a Config.
const (
	MinRadix, MaxRadix  = 4, topology.MaxNodePorts
	MaxOversubscription = MaxRadix - 1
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
	// OpenSM is the program to run; empty means the installed one.
	OpenSM string
	// SMOptions are lines of opensm.conf for all the lab's SMs, of which the last for a key wins.
	SMOptions []SMOption
	// OpenSMArgs are their arguments, which override that file.
	OpenSMArgs []string
	// MLIDs is the number of multicast LIDs; 0 means ibsim's 1,024.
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
	_, _, err := c.read()
	return err
}

func (c Config) read() (*fabric, *smConf, error) {
	f, err := c.fabric()
	if err != nil {
		return nil, nil, err
	}
	conf, err := c.smConf()
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrBadConfig, err)
	}
	return f, conf, nil
}

// fabric checks c and returns the fabric that it asks for.
func (c Config) fabric() (*fabric, error) {
	if c.OpenSM != "" {
		if _, err := findProgram(c.OpenSM); err != nil {
			return nil, fmt.Errorf("%w: cannot run OpenSM: %w", ErrBadConfig, err)
		}
	}
	switch {
	case c.Topology != "" && c.Ports != 0:
		return nil, fmt.Errorf("%w: give a number of ports or a topology file, not both", ErrBadConfig)
	case c.Topology != "":
		f, err := loadTopology(c.Topology)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadConfig, err)
		}
		return f, nil
	case c.Ports < 1 || c.Ports > MaxPorts:
		return nil, fmt.Errorf("%w: a lab has 1 to %d ports, not %d", ErrBadConfig, MaxPorts, c.Ports)
	}
	return fatTree(c.Ports), nil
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

// programs holds the paths of what a lab runs.
type programs struct{ ibsim, ibsimRun, opensm string }

func findPrograms(opensm string) (programs, error) {
	var missing []string
	find := func(name string) string {
		path, err := findProgram(name)
		if err != nil {
			missing = append(missing, name)
		}
		return path
	}
	if opensm == "" {
		opensm = "opensm"
	}
	p := programs{find("ibsim"), find("ibsim-run"), find(opensm)}
	if missing != nil {
		return p, fmt.Errorf("the lab needs programs that are not installed (%s); on Debian or Ubuntu run: "+
			"sudo apt install opensm ibsim-utils libumad2sim0 infiniband-diags", strings.Join(missing, ", "))
	}
	return p, nil
}
