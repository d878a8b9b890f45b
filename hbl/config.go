package hbl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"ibstress/engine"
	"ibstress/hbl/internal/driver"
	"ibstress/internal/human"
)

const (
	// DefaultEntries is the size of a CQ.
	DefaultEntries = 512
	// MaxObjects is the most that Live and Fill may be.
	MaxObjects = 1 << 20
)

// The sizes of a congestion-control CQ, which no query tells.
const minCongestionEntries, maxCongestionEntries = 16, 131072

// Config describes a load.
type Config struct {
	// Ops are the cycles to run; by default CQ and QP.
	Ops []Op
	// Entries is the size of each CQ; by default DefaultEntries.
	Entries int
	QPState QPState
	// Live is how many objects of each kind each port holds beside those being
	// made. A cycle then destroys the oldest.
	Live int
	// Fill, if not 0, makes a cycle create objects until the device refuses or
	// it holds this many, and then destroy them all.
	Fill int
	// Check tests the values that queries return, and writes the Outcome's Report.
	Check bool

	// Pace counts calls in QPS. A round is one cycle of each operation on each port.
	engine.Pace
	// Workers is by default one for each device, since a Gaudi serves one call at a time.
	Workers int
	// CPUs are those to pin the workers to, in turn. With none they are not pinned.
	CPUs []int
	// Progress may be nil.
	Progress *engine.Progress
	// Begin, if set, is called when the workers are ready, and returns the origin of their clock.
	Begin func() engine.Clock
}

// Validate finds what is wrong with c on any device.
func (c *Config) Validate() error {
	switch {
	case min(c.Entries, c.Live, c.Fill, c.Workers) < 0:
		return errors.New("a count is negative")
	case max(c.Live, c.Fill) > MaxObjects:
		return fmt.Errorf("a port can be given at most %s", human.Plural(MaxObjects, "object"))
	case c.Fill > 0 && c.Live > 0:
		return errors.New("--fill starts from an empty port, so it does not go with --live")
	case c.Fill > 0 && c.Check:
		return errors.New("--check makes one object of each kind, so it does not go with --fill")
	case c.Fill > 0 && slices.Equal(c.Ops, []Op{Query}):
		return errors.New("queries create nothing for --fill to count")
	case slices.Contains(c.Ops, CongestionCQ) && c.Entries != 0 && (c.Entries < minCongestionEntries || c.Entries > maxCongestionEntries):
		return fmt.Errorf("--cqe %d: a congestion CQ has %d to %s entries", c.Entries, minCongestionEntries, human.Count(maxCongestionEntries))
	}
	return nil
}

func (c *Config) setDefaults(s *Session) {
	if len(c.Ops) == 0 {
		c.Ops = []Op{CQ, QP}
	}
	c.Entries, c.Workers = cmp.Or(c.Entries, DefaultEntries), cmp.Or(c.Workers, len(s.devices))
	c.Progress = cmp.Or(c.Progress, new(engine.Progress))
}

// Accepts finds what is wrong with c on the session's devices, and creates nothing.
func (s *Session) Accepts(c Config) error {
	if err := c.Validate(); err != nil {
		return err
	}
	c.setDefaults(s)
	var reason string
	usable := false
	for _, p := range s.ports {
		most := int(p.limits.MaxCQBytes / driver.EntrySize)
		if s.options.Generic {
			most = int(p.attr.MaxEntries)
		}
		if slices.Contains(c.Ops, CQ) && most > 0 && c.Entries > most {
			return fmt.Errorf("--cqe %d: a CQ of %s has at most %s entries", c.Entries, p.name, human.Count(most))
		}
		for _, op := range c.Ops {
			lacks := s.lacks(p.device, op)
			usable, reason = usable || lacks == "", cmp.Or(reason, lacks)
		}
	}
	if !usable {
		return fmt.Errorf("nothing to run: %s", cmp.Or(reason, "the devices are closed"))
	}
	return nil
}

// Cycles returns what one round of c adds to Progress.Tasks.
func (s *Session) Cycles(c Config) (n int64) {
	c.setDefaults(s)
	for _, p := range s.ports {
		for _, op := range c.Ops {
			if s.lacks(p.device, op) == "" {
				n++
			}
		}
	}
	return n
}

// lacks says why a device cannot run an operation; "" if it can.
func (s *Session) lacks(d *device, op Op) string {
	switch {
	case !slices.Contains(AllOps(s.options.Generic), op):
		return fmt.Sprintf("only a Gaudi has %s", op)
	case op == CongestionCQ && d.caps.Caps&driver.CapCongestion == 0:
		return d.name + " lacks the congestion-control capability"
	case op == Encap && !s.library.Info().Encap:
		return s.Library() + " has no encapsulation functions"
	}
	return ""
}

// capacity returns how many objects of a kind a port claims to hold.
func (s *Session) capacity(p *port, op Op) int {
	var n int
	switch {
	case op.single(): // the driver claims two encapsulations, and refuses the second
		n = 1
	case s.options.Generic && op == CQ:
		n = int(p.attr.MaxCQs) / len(p.ports)
	case s.options.Generic:
		n = int(p.attr.MaxQP) / len(p.ports)
	case op == CQ:
		n = int(p.limits.MaxCQs)
	case op == QP:
		n = min(int(p.limits.MaxQP), s.options.WorkQueues-1)
	case op == FIFO:
		n = int(p.limits.MaxFIFOs)
	}
	return cmp.Or(n, 2*MaxObjects) // one that does not say will refuse for itself
}
