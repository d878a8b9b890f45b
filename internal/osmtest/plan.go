package osmtest

import (
	"cmp"
	"fmt"
	"slices"

	"ibstress/internal/human"
)

// runs reports whether the run includes one of some flows.
func (c *Config) runs(flows ...Flow) bool {
	return slices.ContainsFunc(flows, func(f Flow) bool {
		inAll := f != Refusals && f != Gate && !slices.Contains(c.leftOut, f)
		return f == c.Flow || c.Flow == All && inAll || c.Flow == Gate
	})
}

// optionalFlows names what All has beyond the default flow of OpenSM's osmtest.
var optionalFlows = []struct {
	flow Flow
	name string
}{{Multicast, "multicast"}, {QoS, "qos"}, {Events, "events"}, {Traps, "traps"}, {Stress, "stress"}}

// leftOutSteps has a skipped check for each flow that lighten has left out.
func (s *session) leftOutSteps() (steps []step) {
	for _, o := range optionalFlows {
		if slices.Contains(s.leftOut, o.flow) {
			steps = append(steps, step{o.name, "all checks", func() {
				s.skip("not unasked on a real port: give -f " + string(o.flow) + ", or --force for all flows")
			}})
		}
	}
	return steps
}

// makes says what a run will make in the SA for a while; nothing if it only reads.
func (c *Config) makes() (lines []string) {
	if c.runs(Services) {
		lines = append(lines, fmt.Sprintf("%d services named ibstress.%08x.*", services, c.Tag))
	}
	if c.runs(Validate, Events, Traps) {
		lines = append(lines, "subscriptions of this port to the traps 64 to 67")
	}
	if c.runs(Multicast, Events) {
		lines = append(lines, fmt.Sprintf("groups with Q_Key 0x%08x, such as %v", c.Tag, c.mgid(linkLocalGroups, namedGroup)))
	}
	return lines
}

// burdens says what of a run the SM, or other users of the fabric, will feel.
func (c *Config) burdens(guarded bool) (lines []string) {
	if c.runs(Create, Validate) {
		lines = append(lines, "the whole tables of nodes, ports and links are read")
		if c.Paths > 0 {
			lines = append(lines, "each check of paths asks for up to "+human.Plural(c.Paths, "path")+"; --paths lowers that")
		}
	}
	if c.runs(Validate) {
		lines = append(lines, "all forwarding tables are read, and some requests are wrong on purpose, which the SM may log")
	}
	if c.runs(Multicast) && !guarded {
		lines = append(lines, "this port joins the IPoIB broadcast group")
		if c.MulticastMode > 2 {
			lines = append(lines, "all of the subnet's MLIDs are used up for a moment")
		}
	}
	if c.runs(QoS) {
		lines = append(lines, "the QoS tables of each port, and of each pair of a switch's ports, are read")
	}
	if c.runs(Stress) {
		lines = append(lines, c.stressBurden())
	}
	return lines
}

func (c *Config) stressBurden() string {
	mode := stressModes[c.StressMode]
	count := human.Count(cmp.Or(c.Queries, mode.queries))
	if c.StressMode == StressPairTables && c.Queries == 0 {
		count = "at least " + count
	}
	return fmt.Sprintf("a round of the stress load is %s queries for %s; --queries lowers that", count, mode.asks)
}
