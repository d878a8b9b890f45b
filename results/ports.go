package results

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"ibstress/internal/human"
)

// NamePorts records the node description of each port that failed or was among
// the last to be back. describe returns nothing for a port that has none.
func (r *Result) NamePorts(describe func(guid uint64) string) {
	var guids []string
	for _, port := range r.Ports.Failed {
		guids = append(guids, port.GUID)
	}
	for _, l := range r.measured() {
		if l.Back == nil {
			continue
		}
		for _, port := range l.Back.Stragglers {
			guids = append(guids, port.GUID)
		}
	}
	r.Ports.Names = map[string]string{}
	for _, guid := range guids {
		number, _ := strconv.ParseUint(guid, 0, 64) // no port has the GUID 0
		if name := describe(number); name != "" {
			r.Ports.Names[guid] = name
		}
	}
}

// name returns a port's GUID, after its node's description if that is known.
func (p Ports) name(guid string) string {
	if name := p.Names[guid]; name != "" {
		return name + " (" + guid + ")"
	}
	return guid
}

// String says how many of the partition's ports were back, and when.
func (p Partition) String() string {
	if p.Back == nil || p.Back.Time.Count == 0 {
		return "none of " + human.Plural(p.Ports, "port") + " back"
	}
	if ns, ok := p.Back.Until(100); ok {
		return "all " + human.Plural(p.Ports, "port") + " back in " + human.Duration(ns)
	}
	share := float64(p.Back.Time.Count) / float64(p.Back.Ports)
	return "only " + human.Percent(share) + " of " + human.Plural(p.Ports, "port") + " back"
}

// mergePartitions adds up those of the parts. Their times run from the first rank's start of the storm.
func (r *Result) mergePartitions(parts []Part) error {
	for _, part := range parts {
		shift := max(part.StormStart().Sub(r.StormStart()), 0)
		for _, p := range part.Partitions {
			i := slices.IndexFunc(r.Partitions, func(sum Partition) bool { return sum.PKey == p.PKey })
			if i < 0 {
				i = len(r.Partitions)
				r.Partitions = append(r.Partitions, Partition{PKey: p.PKey})
			}
			sum := &r.Partitions[i]
			sum.Ports += p.Ports
			back, err := p.Back.later(int64(shift))
			if err == nil {
				sum.Back, err = poolBacks([]*Load{{Back: sum.Back}, {Back: back}})
			}
			if err != nil {
				return fmt.Errorf("%s: %w", part.Name, err)
			}
		}
	}
	return nil
}

// StormStart returns when the first storm began; the zero time if there is none.
func (r *Result) StormStart() time.Time {
	for _, l := range r.measured() {
		if l.Storm {
			return l.phase.Start
		}
	}
	return time.Time{}
}
