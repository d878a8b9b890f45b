package results

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"ibstress/internal/human"
)

// Fabric is the simulated fabric of a lab. Results from before labs had real trees lack it.
type Fabric struct {
	Switches int `json:"switches"`
	// Levels counts the switches from a host up to the highest one.
	Levels int `json:"levels"`
	// SMPs counts those that the SMs sent in the measured phases. On ibsim it is not known.
	SMPs int64 `json:"smps"`
	// SMPLatencyNS is what a node took to answer each.
	SMPLatencyNS int64 `json:"smp_latency_ns"`
	// Checks is nil if the run had no cause to look at the tables.
	Checks *TableChecks `json:"checks,omitempty"`
}

// Shape returns what two runs must have in common to be on the same kind of fabric.
func (f *Fabric) Shape() string {
	if f == nil {
		return "the stand-in of an earlier ibstress, with up to 200 hosts on a switch"
	}
	switches := human.Count(f.Switches) + " switches"
	if f.Switches == 1 {
		switches = "1 switch"
	}
	return switches + " in " + human.Plural(f.Levels, "level")
}

// SMSetup is how a lab's SM was configured, and the stages of its sweeps.
type SMSetup struct {
	// Options has each option in effect that is not OpenSM's default. Keys are hidden, and files have a digest.
	Options map[string]string `json:"options,omitempty"`
	// UnknownOptions has the keys of a site's opensm.conf that this OpenSM lacks.
	UnknownOptions []string `json:"unknown_options,omitempty"`
	// Stages are those of the sweeps in the measured phases, in the order of time.
	Stages []Stage `json:"stages,omitempty"`
}

// StageName names a part of a heavy sweep.
type StageName string

// The stages, in their order. A sweep leaves out those in which it has nothing to do.
const (
	// StageDetect lasts from what the run did to the lab until an SM begins to sweep.
	StageDetect     StageName = "detect"
	StageDiscover   StageName = "discover"
	StagePartitions StageName = "partitions"
	StageLIDs       StageName = "lids"
	// StageRouting is the pause in which the SM computes routes, and StageTables its writing of them.
	StageRouting   StageName = "routing"
	StageTables    StageName = "tables"
	StageQoS       StageName = "qos"
	StageMulticast StageName = "multicast"
	StageLinks     StageName = "links"
)

var stageWords = map[StageName]string{
	StageDetect: "until the sweep", StageDiscover: "discovery", StagePartitions: "partitions", StageLIDs: "LIDs",
	StageRouting: "computing routes", StageTables: "writing routes", StageQoS: "QoS", StageMulticast: "multicast",
	StageLinks: "links",
}

// Words names the stage for people.
func (n StageName) Words() string { return cmp.Or(stageWords[n], string(n)) }

// Stage is a part of a sweep, as the fabric saw it in the SM's SMPs.
type Stage struct {
	Name       StageName `json:"name"`
	Start      time.Time `json:"start"`
	DurationNS int64     `json:"duration_ns"`
	SMPs       int64     `json:"smps"`
	// OwnNS is the most of DurationNS in which ibstress, with its fabric, can have kept the SM from a CPU.
	OwnNS int64 `json:"own_ns"`
}

// StageTotals adds up the stages of each name, the longest first.
func (s *SMSetup) StageTotals() []Stage {
	var totals []Stage
	for _, stage := range s.Stages {
		i := slices.IndexFunc(totals, func(total Stage) bool { return total.Name == stage.Name })
		if i < 0 {
			totals = append(totals, stage)
			continue
		}
		totals[i].DurationNS += stage.DurationNS
		totals[i].SMPs += stage.SMPs
		totals[i].OwnNS += stage.OwnNS
	}
	slices.SortStableFunc(totals, func(a, b Stage) int { return cmp.Compare(b.DurationNS, a.DurationNS) })
	return totals
}

// smpsInFlight returns how many SMPs the SM keeps on the wire, or 0 if it has no limit.
func (s *SMSetup) smpsInFlight() int64 {
	const openSMDefault = "4"
	n, _ := strconv.ParseInt(cmp.Or(s.Options["max_wire_smps"], openSMDefault), 0, 64)
	return n
}

// StageLines says where the time of the SM's sweeps went, in up to two lines: for the mean
// of some rounds, if each has had its own takeover. It returns nil if there was no sweep.
func (s *SMSetup) StageLines(f *Fabric, rounds int) []string {
	const shown = 4
	var sum Stage
	var longest []string
	for _, stage := range s.StageTotals() {
		if stage.Name == StageDetect {
			continue
		}
		stage.DurationNS /= int64(rounds)
		sum.DurationNS += stage.DurationNS
		sum.SMPs += stage.SMPs / int64(rounds)
		sum.OwnNS += stage.OwnNS / int64(rounds)
		if len(longest) < shown {
			longest = append(longest, stage.Name.Words()+" "+human.Duration(stage.DurationNS))
		}
	}
	if longest == nil || f == nil {
		return nil
	}
	first := fmt.Sprintf("%s for %s: %s",
		human.Duration(sum.DurationNS), human.Plural(sum.SMPs, "SMP"), strings.Join(longest, ", "))
	if rounds > 1 {
		first = "in a mean round, " + first
	}
	if f.SMPLatencyNS > 0 {
		return []string{first}
	}
	second := "on real switches at least " + human.Duration(sum.DurationNS-sum.OwnNS) + ", as these answer at once"
	if inFlight := s.smpsInFlight(); inFlight > 0 {
		added := sum.SMPs * int64(100*time.Microsecond) / inFlight
		second += "; each 100 µs of --smp-latency adds about " + human.Duration(added)
	}
	return []string{first, second}
}
