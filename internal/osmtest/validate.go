package osmtest

import (
	"cmp"
	"fmt"
	"slices"

	"ibstress/internal/human"
	"ibstress/internal/inventory"
	"ibstress/internal/sa"
	"ibstress/mad"
)

var validateSteps = []step{
	comparing("all nodes", inventory.Node, func(s *session, want []inventory.Record) { s.compareAll(want, s.nodes()) }),
	comparing("nodes by LID", inventory.Node, (*session).compareEach),
	comparing("all ports", inventory.Port, func(s *session, want []inventory.Record) { s.compareAll(want, s.ports()) }),
	comparing("ports by number", inventory.Port, (*session).compareEach),
	comparing("all links", inventory.Link, func(s *session, want []inventory.Record) { s.compareAll(want, s.links()) }),
	comparing("links by port", inventory.Link, (*session).compareEach),
	comparing("all paths", inventory.Path, (*session).allPaths),
	comparing("paths by LID", inventory.Path, func(s *session, want []inventory.Record) { s.compareEach(s.sample(want)) }),
	comparing("paths by GID", inventory.Path, (*session).pathsByGID),
}

// expected returns the inventory to compare with.
func (s *session) expected() *inventory.Inventory { return cmp.Or(s.Inventory, s.taken) }

// comparing makes a check of the inventory's records of a kind.
func comparing(name string, kind inventory.Kind, compare func(s *session, want []inventory.Record)) step {
	return step{"validate", name, func(s *session) {
		switch want := s.expected().Records[kind]; {
		case kind == inventory.Path && s.withoutPaths():
		case len(want) == 0:
			s.skip("the inventory has no " + kind.String() + "s")
		default:
			compare(s, want)
		}
	}}
}

func (s *session) compare(want inventory.Record, wire []byte) {
	// Inventories of ibsim's ports have the capability to re-register only if an earlier lab's library has added it.
	const at, canReregister = 24, 0x02
	if s.OnIbsim && want.Kind == inventory.Port {
		wire = slices.Clone(wire)
		wire[at] = wire[at]&^canReregister | want.Wire[at]&canReregister
	}
	for _, d := range want.Compare(wire) {
		s.failf("%v: %s is %s in the inventory and %s in the SA", want, d.Field, d.Want, d.Got)
	}
}

func (s *session) missing(want inventory.Record) {
	if s.Limited {
		s.failf("%v: in the inventory, but not among what the SA shows to this port, a limited member", want)
	} else {
		s.failf("%v: in the inventory, but not in the SA", want)
	}
}

// compareAll compares two sorted lists of records.
func (s *session) compareAll(want, got []inventory.Record) {
	if s.failed() { // got is not all there is
		return
	}
	if len(want) > 0 {
		s.note(human.Plural(len(want), want[0].Kind.String()))
	}
	for got = s.distinct(got); len(want)+len(got) > 0; {
		switch {
		case len(got) == 0 || len(want) > 0 && want[0].Key() < got[0].Key():
			s.missing(want[0])
			want = want[1:]
		case len(want) == 0 || got[0].Key() < want[0].Key():
			s.failf("%v: in the SA, but not in the inventory", got[0])
			got = got[1:]
		default:
			s.compare(want[0], got[0].Wire)
			want, got = want[1:], got[1:]
		}
	}
}

func (s *session) compareEach(want []inventory.Record) {
	s.compareReplies(want, func(i int) sa.Request { return byKey(want[i].Kind, want[i].Key()) })
}

func (s *session) compareReplies(want []inventory.Record, build func(i int) sa.Request) {
	s.note(human.Plural(len(want), want[0].Kind.String()))
	s.each(len(want), build, func(i int, r sa.Reply) {
		switch wire, err := r.Record(want[i].Kind.Size()); {
		case r.Is(mad.NoRecords):
			s.missing(want[i])
		case err != nil:
			s.failf("%v: %v", want[i], err)
		default:
			s.compare(want[i], wire)
		}
	})
}

// sample returns as many paths as may be checked.
func (s *session) sample(paths []inventory.Record) []inventory.Record {
	if len(paths) <= s.Paths {
		return paths
	}
	some, pick := make([]inventory.Record, s.Paths), spread(len(paths))
	for i := range some {
		some[i] = paths[pick(i)]
	}
	return inventory.Sorted(some)
}

// betweenNodes returns the paths whose ends are both the first LID of a node.
// With an LMC there are others, which only a query by LID is sure to find.
func betweenNodes(paths, nodes []inventory.Record) []inventory.Record {
	first := map[uint16]bool{}
	for _, n := range nodes {
		first[n.Key().LID()] = true
	}
	return slices.DeleteFunc(slices.Clone(paths), func(p inventory.Record) bool {
		return !first[p.Key().LID()] || !first[p.Key().Second()]
	})
}

// allPaths covers the sources that the inventory has paths from: osmtest records only one port of each CA as a source.
func (s *session) allPaths(want []inventory.Record) {
	if s.expected().Sampled {
		s.skip("the inventory has only a sample of the paths")
		return
	}
	if len(want) > s.Paths {
		s.skip(fmt.Sprintf("the inventory has %s paths, and --paths is %s", human.Count(len(want)), human.Count(s.Paths)))
		return
	}
	isSource := map[uint16]bool{}
	for _, p := range want {
		isSource[p.Key().LID()] = true
	}
	sources := slices.DeleteFunc(slices.Clone(s.nodes()), func(n inventory.Record) bool { return !isSource[n.Key().LID()] })
	got, _ := s.paths(sources, len(sources)*len(s.nodes()))
	got = slices.DeleteFunc(got, func(p inventory.Record) bool { return !isSource[p.Key().LID()] })
	s.compareAll(betweenNodes(want, s.expected().Records[inventory.Node]), betweenNodes(got, s.nodes()))
}

func (s *session) pathsByGID(want []inventory.Record) {
	want = slices.DeleteFunc(betweenNodes(want, s.expected().Records[inventory.Node]), func(p inventory.Record) bool {
		return !p.Has("sgid") || !p.Has("dgid")
	})
	if want = s.sample(want); len(want) == 0 {
		s.skip("the inventory has no GIDs of paths between its nodes")
		return
	}
	s.compareReplies(want, func(i int) sa.Request {
		p := mad.ParsePath(want[i].Wire)
		return pathByGID(p.SGID, p.DGID)
	})
}
