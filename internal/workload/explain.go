package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/mad"
)

// This file has what each load says of itself in a dry run.

const (
	reroutes = "; each new or lost member makes the SM reprogram switches"
	// proxyProbe is TryProxy.
	proxyProbe = "; first, one port visits a temporary group, to see that the SA takes proxy joins"
)

var sampled = fmt.Sprintf("1 round, for %v at most", sampleLength)

// Explain implements job.Explainer.
func (l Rereg) Explain(s *job.Session) job.Effects {
	ports, mgid := s.PortsInWords(), l.groupIn(s)
	group := "the group " + mgid.String()
	if mgid == (mad.GID{}) {
		group = "a new group that the SA names"
	}
	var e job.Effects
	switch {
	case l.Leave:
		e = job.Effects{Round: "a leave", Changes: "the ports leave " + group, Undo: "it is not; -j joins them again"}
	case !l.reregisters():
		e = job.Effects{Round: "a join", Changes: "the ports join " + group, Undo: "it is not; -l takes them out again"}
	default:
		e = job.Effects{
			Round: "a leave and a join", Changes: "the ports join " + group + ", and leave it for a moment in each round",
			Undo: "it is not: they stay members. Those caught outside by Ctrl-C are joined again; after a kill, -j does that",
		}
	}
	e.Round += " for each of " + ports + "; at the end, a Get for each"
	if l.Private || s.Guarded() && mgid.IsIPoIB() {
		e.Changes, e.Undo = "the ports join one temporary group", job.RemovalAdvice
	} else if mgid.IsIPoIB() {
		e.Changes += "; that is IPoIB's, and a proxy's leave can CUT A LIVE HOST OFF from it"
	}
	e.Changes += reroutes + proxyProbe
	return e
}

// Explain implements job.Explainer.
func (l Churn) Explain(s *job.Session) job.Effects {
	l = l.withDefaults()
	groups := "a group for each of " + s.PortsInWords()
	if l.Groups > 0 {
		groups = human.Plural(l.Groups, "group")
	}
	e := job.Effects{
		Round:   fmt.Sprintf("the joins that create %s, of %s each, and the leaves that delete them", groups, human.Plural(l.Members, "member")),
		Changes: "temporary groups, each of which holds an MLID meanwhile", Undo: job.RemovalAdvice,
	}
	if l.SolicitedNode && !s.Guarded() {
		e.Changes = "the ports join and LEAVE their real IPv6 solicited-node groups"
		e.Undo = "it is not: a live host that was a member must join again by itself"
	}
	if l.LeaveState != l.JoinState {
		e.Undo += "; these join states can LEAK MLIDs until the SM restarts"
	}
	e.Changes += reroutes + proxyProbe
	return e
}

// Explain implements job.Explainer.
func (Join) Explain(*job.Session) job.Effects {
	return job.Effects{
		Round: human.Count(singlesInRound) + " joins of the local port", Length: sampled, NoPorts: true,
		Changes: "the local port joins one temporary group", Undo: job.RemovalAdvice,
	}
}

// Explain implements job.Explainer.
func (l Remove) Explain(s *job.Session) job.Effects {
	return job.Effects{
		Round:   "a list of the groups of each of " + s.PortsInWords() + ", and a leave for each that is the earlier run's",
		Changes: fmt.Sprintf("the ports leave the temporary groups %v/64", mad.MakeGID(l.Group.Prefix(), 0)) + reroutes,
		Undo:    "it is not: this is itself a clean-up",
	}
}

// Explain implements job.Explainer.
func (l Path) Explain(s *job.Session) job.Effects {
	pairs := map[Pattern]string{AllToAll: "every other", Incast: "the first", Random: "a random other"}
	e := job.Effects{
		Round:  fmt.Sprintf("a path Get from each of %s to %s", s.PortsInWords(), pairs[cmp.Or(l.Pattern, AllToAll)]),
		Length: sampled,
	}
	if l.ResolveTimeout != 0 {
		e.Attempts = fmt.Sprintf("each is sent up to %d times, %v apart", hostCopies, l.copyGap())
	}
	return e
}

// Explain implements job.Explainer.
func (l Query) Explain(s *job.Session) job.Effects {
	record := cmp.Or(l.Record, NodeRecord)
	e := job.Effects{Round: fmt.Sprintf("%s Gets of a %s record", human.Count(singlesInRound), record), Length: sampled}
	e.NoPorts = l.Table || !layouts[record].byLID
	if l.Table {
		e.Round = fmt.Sprintf("%d tables of all %s records", tablesInRound, record)
	} else if layouts[record].byLID {
		e.Round = fmt.Sprintf("a Get of the %s record of each of %s", record, s.PortsInWords())
	}
	if record == ServiceRecord {
		e.Changes = "it registers one service, ibstress.query"
		e.Undo = "it deletes that at the end, also after Ctrl-C; after a kill it stays until the SM restarts"
	}
	return e
}

// Explain implements job.Explainer.
func (l Failover) Explain(s *job.Session) job.Effects {
	l.options().FillDefaults()
	f := failover{Failover: l, groups: *l.Groups}
	simulated := s.Plan.Target == job.Model || s.Plan.Config.IsLab()
	f.solicited = *cmp.Or(l.SolicitedNode, &simulated)
	e := job.Effects{
		Round: fmt.Sprintf("%s and %s for each of %s, each sent up to %d times until it is answered",
			human.Plural(f.joins(), "join"), human.Plural(*l.Paths, "path Get"), s.PortsInWords(), hostCopies),
		Length:  fmt.Sprintf("1 round, given up after %v", cmp.Or(l.GiveUp, defaultGiveUp)),
		Changes: "the ports join temporary groups" + reroutes + proxyProbe, Undo: job.RemovalAdvice,
	}
	if simulated {
		e.Changes, e.Undo = "the hosts join IPoIB's groups", "a lab that outlives the run gets its earlier members back"
	}
	if l.hasCause() {
		e.Changes = "the lab has a " + string(l.Cause) + "; " + e.Changes
	}
	return e
}

// Explain implements job.Explainer.
func (Service) Explain(s *job.Session) job.Effects {
	return job.Effects{
		Round:   "two Sets, three Gets and a Delete of a service for each of " + s.PortsInWords(),
		Changes: "each port has a temporary service for a moment",
		Undo:    fmt.Sprintf("it deletes them, also after Ctrl-C; after a kill, their leases end within %d s", serviceLease),
	}
}

// Explain implements job.Explainer.
func (AliasGUID) Explain(s *job.Session) job.Effects {
	return job.Effects{
		Round:   "three Sets and two Deletes of alias GUIDs, and two path Gets, for each of " + s.PortsInWords(),
		Changes: fmt.Sprintf("it OVERWRITES the entries %d and %d of each port's table of GUIDs", chosenEntry, assignedEntry),
		Undo:    "it empties them, also after Ctrl-C; a virtual function that had one loses its GUID",
	}
}

// Explain implements job.Explainer.
func (Subscribe) Explain(s *job.Session) job.Effects {
	return job.Effects{
		Round:   "a subscription and its end, two lists of them, and a group's create and delete for each of " + s.PortsInWords(),
		Changes: "subscriptions and temporary groups, of which EVERY subscriber on the fabric gets Reports",
		Undo:    "it ends them, also after Ctrl-C; after a kill, the subscriptions stay until the SM restarts",
	}
}

// Explain implements job.Explainer.
func (Conformance) Explain(*job.Session) job.Effects {
	return job.Effects{
		Round:   "osmtest's checks, with requests that are wrong on purpose",
		Changes: "temporary services, groups, subscriptions and an alias GUID; a host and some spines are unlinked for a moment",
		Undo:    "it puts all back, also after Ctrl-C",
	}
}

// Explain implements job.Explainer.
func (l Sequence) Explain(s *job.Session) job.Effects {
	var names []string
	for _, op := range l.ops {
		names = append(names, op.Name)
	}
	e := job.Effects{Round: strings.Join(names, ", ") + " for each of " + s.PortsInWords()}
	if slices.ContainsFunc(l.ops, Op.writes) {
		e.Changes, e.Undo = "the records that its Sets and Deletes name", "ibstress undoes nothing"
	}
	return e
}

// Explain implements job.Explainer.
func (l Verbs) Explain(*job.Session) job.Effects {
	e := job.Effects{
		Round: "one cycle of each operation on each port; it sends no packets", Length: verbsLength.String(),
		Changes: "it creates objects on the device", Undo: "it destroys them, and so does the kernel after a kill",
	}
	if l.Fill || l.CheckOnce {
		e.Length = ""
	}
	return e
}

// Explain implements job.Explainer.
func (l HBL) Explain(s *job.Session) job.Effects {
	e := l.Verbs.Explain(s)
	e.Changes += ", which it needs to itself; the driver RESETS the card when the run ends"
	return e
}
