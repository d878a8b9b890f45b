package results

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ibstress/internal/human"
)

// Part is the result of one or more ranks, with a name for messages: its file.
type Part struct {
	Name string
	*Result
}

// ErrMissingRanks is the cause when a merge lacks some ranks of the launch.
var ErrMissingRanks = errors.New("missing")

// maxRanks bounds a launch, so that a damaged file cannot ask for an endless list of missing ranks.
const maxRanks = 1 << 17

// maxStagger is how far apart the ranks of one launch can start.
const maxStagger = time.Hour

// Merge adds up the results of the ranks of one launch. Counts and histograms
// add exactly, rates are taken over the time from the first rank's start to the
// last one's end, and limits are checked anew against the sum. If ranks are
// missing and partial is set, the result is marked partial; else that is an error.
func Merge(parts []Part, partial bool) (*Result, error) {
	missing, err := checkLaunch(parts)
	if err != nil {
		return nil, err
	}
	parts = slices.SortedFunc(slices.Values(parts), func(a, b Part) int {
		return slices.Compare(a.Shard.Ranks, b.Shard.Ranks)
	})
	first := parts[0]
	sum := &Result{
		FormatVersion: FormatVersion, Command: first.Command, Profile: first.Profile,
		Target: first.Target, Simulated: first.Simulated, TargetNote: first.TargetNote, Start: first.Start,
		Shard: Shard{Of: first.Shard.Of, Launch: first.Shard.Launch}, Settings: maps.Clone(first.Settings),
		LocalSettings: first.LocalSettings, IncidentalSettings: first.IncidentalSettings,
		Ports:       Ports{Names: map[string]string{}},
		Environment: mergeEnvironments(parts),
		Errors:      gather(parts, func(r *Result) []string { return r.Errors }, prefixed),
		Warnings:    gather(parts, func(r *Result) []string { return r.Warnings }, prefixed),
		// Findings cannot be added: two ranks may have seen the same MLID.
		Findings: gather(parts, func(r *Result) []Finding { return r.Findings },
			func(prefix string, f Finding) Finding {
				f.Text = prefix + f.Text
				return f
			}),
	}
	for _, part := range parts {
		sum.addTop(part.Result)
	}
	slices.Sort(sum.Shard.Ranks)
	if len(missing) > 0 {
		err := fmt.Errorf("%w %s of %d", ErrMissingRanks, rankList(missing), sum.Shard.Of)
		if !partial {
			return nil, err
		}
		sum.EndedBy = cmp.Or(sum.EndedBy, MissingRanks)
		sum.Warnings = append(sum.Warnings, err.Error())
	}
	sum.Partial = sum.EndedBy != ""
	if err := sum.mergePhases(parts); err != nil {
		return nil, err
	}
	return sum, cmp.Or(sum.mergePartitions(parts), sum.Summarize())
}

// checkLaunch makes sure that the parts belong together, and returns the ranks that none covers.
func checkLaunch(parts []Part) (missing []int, err error) {
	if len(parts) == 0 {
		return nil, errors.New("nothing to merge")
	}
	first := parts[0]
	owner := map[int]string{}
	listed := parts[max(slices.IndexFunc(parts, func(p Part) bool { return p.Ports.List != "" }), 0)]
	for _, part := range parts {
		shard := part.Shard
		if shard.Of > maxRanks || len(shard.Ranks) == 0 || slices.Min(shard.Ranks) < 0 ||
			slices.Max(shard.Ranks) >= shard.Of {
			return nil, fmt.Errorf("%s is damaged: it claims ranks %v of %d", part.Name, shard.Ranks, shard.Of)
		}
		if shard.Of == 1 && len(parts) > 1 {
			return nil, fmt.Errorf("%s is a whole run, not one rank of a launch; report and compare take separate "+
				"runs", part.Name)
		}
		both := first.Name + " and " + part.Name
		if found := first.differences(part.Result, first.local); len(found) > 0 {
			return nil, fmt.Errorf("%s ran with different settings (%s)", both, strings.Join(found, "; "))
		}
		if shard.Launch != first.Shard.Launch {
			return nil, fmt.Errorf("%s are from different launches (%q and %q)", both, first.Shard.Launch, shard.Launch)
		}
		if list := part.Ports.List; list != "" && list != listed.Ports.List {
			return nil, fmt.Errorf("%s and %s read different lists of GUIDs, or one list in two orders, so their "+
				"shares do not make one fabric", listed.Name, part.Name)
		}
		for _, rank := range shard.Ranks {
			if other, taken := owner[rank]; taken {
				return nil, fmt.Errorf("rank %d is repeated: it is in %s and in %s", rank, other, part.Name)
			}
			owner[rank] = part.Name
		}
	}
	for rank := range first.Shard.Of {
		if _, taken := owner[rank]; !taken {
			missing = append(missing, rank)
		}
	}
	return missing, nil
}

func (r *Result) addTop(part *Result) {
	if part.Partial && part.EndedBy != MissingRanks && r.EndedBy != Interrupted {
		r.EndedBy = cmp.Or(part.EndedBy, Aborted)
	}
	r.Fabric = cmp.Or(r.Fabric, part.Fabric)
	maps.Copy(r.Ports.Names, part.Ports.Names)
	if part.Start.Before(r.Start) {
		r.Start = part.Start
	}
	r.Ports.List = cmp.Or(r.Ports.List, part.Ports.List)
	r.Ports.Total += part.Ports.Total
	r.Ports.Unreached += part.Ports.Unreached
	r.Ports.Failed = append(r.Ports.Failed, part.Ports.Failed...)
	r.Shard.Ranks = append(r.Shard.Ranks, part.Shard.Ranks...)
	maps.DeleteFunc(r.Settings, func(key, value string) bool { return part.Settings[key] != value })
	for _, q := range part.Requirements {
		if q := (Requirement{Scope: q.Scope, Limit: q.Limit}); !slices.Contains(r.Requirements, q) {
			r.Requirements = append(r.Requirements, q)
		}
	}
	r.AddEvents(part.Events...)
	if part.SM != nil { // all ranks watched the same process
		r.SM = cmp.Or(r.SM, new(*part.SM))
		r.SM.CPUNS, r.SM.PeakRSS = max(r.SM.CPUNS, part.SM.CPUNS), max(r.SM.PeakRSS, part.SM.PeakRSS)
		if len(part.SM.Faults) > len(r.SM.Faults) {
			r.SM.Faults = part.SM.Faults
		}
	}
}

func mergeEnvironments(parts []Part) Environment {
	env := parts[0].Environment
	hosts := []string{env.Host}
	for _, part := range parts[1:] {
		other := part.Environment
		if !slices.Contains(hosts, other.Host) {
			hosts = append(hosts, other.Host)
		}
		if other.Port != env.Port {
			env.Port = ""
		}
		env.Throttled += other.Throttled
		env.PeakRSS = max(env.PeakRSS, other.PeakRSS)
	}
	env.Host = strings.Join(hosts, ",")
	return env
}

func prefixed(prefix, s string) string { return prefix + s }

// gather lists each remark of the parts once. One that not all parts made names its ranks.
func gather[T comparable](parts []Part, of func(*Result) []T, label func(prefix string, remark T) T) []T {
	var remarks []T
	ranks := map[T][]int{}
	all := 0
	for _, part := range parts {
		all += len(part.Shard.Ranks)
		for i, remark := range of(part.Result) {
			if slices.Index(of(part.Result), remark) < i {
				continue
			}
			if ranks[remark] == nil {
				remarks = append(remarks, remark)
			}
			ranks[remark] = append(ranks[remark], part.Shard.Ranks...)
		}
	}
	for i, remark := range remarks {
		if len(ranks[remark]) < all {
			remarks[i] = label(rankList(ranks[remark])+": ", remark)
		}
	}
	return remarks
}

// mergePhases adds up the phases of each name.
func (r *Result) mergePhases(parts []Part) error {
	var names []string
	shares := map[string][]*Phase{}
	for _, part := range parts {
		for i, p := range part.Phases {
			if shares[p.Name] == nil {
				names = append(names, p.Name)
			}
			shares[p.Name] = append(shares[p.Name], &part.Phases[i])
		}
	}
	for _, name := range names {
		byStart := func(a, b *Phase) int { return a.Start.Compare(b.Start) }
		start := slices.MinFunc(shares[name], byStart).Start
		stagger := slices.MaxFunc(shares[name], byStart).Start.Sub(start)
		if stagger > maxStagger {
			return fmt.Errorf("the ranks began %s %s apart: they are from different launches, or their clocks "+
				"disagree", name, human.Duration(int64(stagger)))
		}
		phase, err := mergePhase(shares[name], start)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		r.Phases = append(r.Phases, phase)
	}
	slices.SortStableFunc(r.Phases, func(a, b Phase) int { return a.Start.Compare(b.Start) })
	return nil
}

func mergePhase(shares []*Phase, start time.Time) (Phase, error) {
	sum := Phase{Name: shares[0].Name, Repeats: shares[0].Repeats, Measured: shares[0].Measured, Start: start,
		Loads: []Load{}}
	intervals := map[string][]Interval{}
	for _, p := range shares {
		shift := int64(p.Start.Sub(start))
		sum.DurationNS = max(sum.DurationNS, p.DurationNS+shift)
		sum.LastStartNS = max(sum.LastStartNS, p.LastStartNS+shift)
		sum.FirstEndNS = least(sum.FirstEndNS, cmp.Or(p.FirstEndNS, p.DurationNS)+shift)
		sum.Probes.Add(p.Probes)
		sum.Strays.Add(p.Strays)
		for _, l := range p.Loads {
			i := slices.IndexFunc(sum.Loads, func(x Load) bool { return x.Name == l.Name })
			if i < 0 {
				i = len(sum.Loads)
				sum.Loads = append(sum.Loads, Load{Name: l.Name, Kind: l.Kind, Canary: l.Canary, Settings: l.Settings})
			}
			// Timelines are added once, at the end: each sum of histograms costs an encoding.
			intervals[l.Name], l.Timeline = append(intervals[l.Name], shifted(l.Timeline, shift)...), nil
			if err := sum.Loads[i].Add(l, shift); err != nil {
				return sum, err
			}
		}
	}
	for i, l := range sum.Loads {
		var err error
		if sum.Loads[i].Timeline, err = regrid(l.DurationNS, intervals[l.Name]); err != nil {
			return sum, err
		}
	}
	return sum, nil
}
