package hbl

import (
	"cmp"
	"fmt"
	"slices"

	"ibstress/hbl/internal/driver"
	"ibstress/internal/human"
)

// Accepts finds what is wrong with c on the session's devices, and creates nothing.
func (s *Session) Accepts(c Config) error {
	if err := c.Validate(); err != nil {
		return err
	}
	c.setDefaults(s)
	var reason string
	usable := false
	for _, p := range s.ports {
		if err := s.fits(p, &c); err != nil {
			return err
		}
		for _, op := range c.Ops {
			lacks := s.lacks(p.device, op)
			usable, reason = usable || lacks == "", cmp.Or(reason, lacks)
		}
	}
	switch {
	case !usable:
		return fmt.Errorf("nothing to run: %s", cmp.Or(reason, "the devices are closed"))
	case s.reopens(c.Ops) && len(c.Ops) > 1:
		return fmt.Errorf("--ops context goes with no other operation: %w", errOneContext)
	}
	return s.checkMappings(s.mappingsFor(&c))
}

// fits checks the sizes and the address that c asks of a port.
func (s *Session) fits(p *port, c *Config) error {
	entries := int(p.limits.MaxCQBytes / driver.EntrySize)
	if s.options.Generic {
		entries = int(p.attr.MaxEntries)
	}
	switch {
	case slices.Contains(c.Ops, CQ) && entries > 0 && c.Entries > entries:
		return fmt.Errorf("--cqe %d: a CQ of %s has at most %s entries", c.Entries, p.name, human.Count(entries))
	case !slices.Contains(c.Ops, QP):
	case s.options.Generic && p.attr.MaxSends > 0 && c.SendRequests > int(p.attr.MaxSends):
		return fmt.Errorf("--send-wr %d: a QP of %s takes at most %s",
			c.SendRequests, p.name, human.Count(int(p.attr.MaxSends)))
	case !s.options.Generic && c.QPState == RTS && c.SendRequests > s.options.WorkQueueEntries:
		return fmt.Errorf("--send-wr %d: a QP cannot reach RTS with more than its work queue's %s entries; "+
			"raise --wqes", c.SendRequests, human.Count(s.options.WorkQueueEntries))
	case c.QPState >= RTR:
		return p.noGID
	}
	return nil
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
		n = min(cmp.Or(int(p.limits.MaxQP), s.options.WorkQueues), s.options.WorkQueues) - 1
	case op == FIFO:
		n = int(p.limits.MaxFIFOs)
	}
	return cmp.Or(n, 2*MaxObjects) // one that does not say will refuse for itself
}

// mappingsFor returns the most memory mappings that a load's objects hold at a
// time. Those of a library other than Gaudi's are not known.
func (s *Session) mappingsFor(c *Config) (total int) {
	if s.options.Generic {
		return 0
	}
	each := [opCount]int{CQ: driver.CQMappings, CongestionCQ: driver.CongestionCQMappings, FIFO: driver.FIFOMappings}
	if c.QPState == RTS {
		each[QP] = driver.QPMappings
	}
	for _, d := range s.devices {
		filled := 0 // a device's ports and kinds are filled in turn
		for _, p := range d.ports {
			total += driver.CQMappings // the QPs' CQ
			for _, op := range c.Ops {
				total += each[op] * min(c.Live+max(c.Workers/len(s.ports), 1), s.capacity(p, op))
				filled = max(filled, each[op]*min(c.Fill, s.capacity(p, op)))
			}
		}
		total += filled
	}
	return total
}

// spareMappings are left for Go's heap and threads: without them the process would crash.
const spareMappings = 1000

func (s *Session) checkMappings(objects int) error {
	need := s.mappings + spareMappings + objects
	if s.maxMappings == 0 || objects == 0 || need <= s.maxMappings {
		return nil
	}
	room := max(s.maxMappings-s.mappings-spareMappings, 0)
	return fmt.Errorf("the objects to be held at one time need %s memory mappings, %d for each QP in RTS, "+
		"and vm.max_map_count leaves room for %s: "+
		"hold fewer, use fewer ports, or run `sudo sysctl vm.max_map_count=%d`",
		human.Count(objects), driver.QPMappings, human.Count(room), (need/1000+2)*1000)
}
