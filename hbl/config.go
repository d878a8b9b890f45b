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
	// DefaultSendRequests is the size of a QP, unless a Gaudi's work queues are smaller.
	DefaultSendRequests = 128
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
	// SendRequests is the size of each QP, its max_send_wr; by default DefaultSendRequests.
	SendRequests int
	QPState      QPState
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
	case min(c.Entries, c.SendRequests, c.Live, c.Fill, c.Workers) < 0:
		return errors.New("a count is negative")
	case max(c.Live, c.Fill) > MaxObjects:
		return fmt.Errorf("a port can be given at most %s", human.Plural(MaxObjects, "object"))
	case c.Fill > 0 && c.Live > 0:
		return errors.New("--fill starts from an empty port, so it does not go with --live")
	case c.Fill > 0 && c.Check:
		return errors.New("--check makes one object of each kind, so it does not go with --fill")
	case c.Fill > 0 && slices.Equal(c.Ops, []Op{Query}):
		return errors.New("queries create nothing for --fill to count")
	case (c.Fill > 0 || c.Live > 0) && slices.Contains(c.Ops, Context):
		return errors.New("--ops context holds one context at a time, so it goes with neither --fill nor --live")
	case slices.Contains(c.Ops, CongestionCQ) && c.Entries != 0 &&
		(c.Entries < minCongestionEntries || c.Entries > maxCongestionEntries):
		return fmt.Errorf("--cqe %d: a congestion CQ has %d to %s entries",
			c.Entries, minCongestionEntries, human.Count(maxCongestionEntries))
	}
	return nil
}

func (c *Config) setDefaults(s *Session) {
	if len(c.Ops) == 0 {
		c.Ops = []Op{CQ, QP}
	}
	c.Entries, c.Workers = cmp.Or(c.Entries, DefaultEntries), cmp.Or(c.Workers, len(s.devices))
	c.SendRequests = cmp.Or(c.SendRequests, min(DefaultSendRequests, s.options.WorkQueueEntries))
	c.Progress = cmp.Or(c.Progress, new(engine.Progress))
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
	case op != Context && !slices.Contains(AllOps(s.options.Generic), op):
		return fmt.Sprintf("only a Gaudi has %s", op)
	case op == CongestionCQ && d.caps.Caps&driver.CapCongestion == 0:
		return d.name + " lacks the congestion-control capability"
	case op == Encap && !s.library.Info().Encap:
		return s.Library() + " has no encapsulation functions"
	}
	return ""
}
