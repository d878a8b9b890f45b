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

// inventoryChecks takes an inventory of the SA, and compares the SA with one.
type inventoryChecks struct {
	*session
	taken *inventory.Inventory
}

func (c *inventoryChecks) createSteps() []step {
	return []step{
		{"create", "nodes", func() {
			c.taken = new(inventory.Inventory)
			c.take(inventory.Node, c.view.nodes())
		}},
		{"create", "ports", func() { c.take(inventory.Port, c.view.ports()) }},
		{"create", "links", func() { c.take(inventory.Link, c.view.links()) }},
		{"create", "paths", c.takePaths},
	}
}

func (c *inventoryChecks) takePaths() {
	if c.withoutPaths() {
		return
	}
	nodes := c.view.nodes()
	paths, sampled := c.view.paths(nodes, c.Paths)
	c.take(inventory.Path, paths)
	c.taken.Sampled = sampled
	if sampled {
		c.note(human.Plural(len(paths), "path") + ", a sample of " + human.Count(len(nodes)*len(nodes)))
	}
}

func (c *inventoryChecks) validateSteps() []step {
	return []step{
		c.comparing("all nodes", inventory.Node, func(want []inventory.Record) { c.compareAll(want, c.view.nodes()) }),
		c.comparing("nodes by LID", inventory.Node, c.compareEach),
		c.comparing("all ports", inventory.Port, func(want []inventory.Record) { c.compareAll(want, c.view.ports()) }),
		c.comparing("ports by number", inventory.Port, c.compareEach),
		c.comparing("all links", inventory.Link, func(want []inventory.Record) { c.compareAll(want, c.view.links()) }),
		c.comparing("links by port", inventory.Link, c.compareEach),
		c.comparing("all paths", inventory.Path, c.allPaths),
		c.comparing("paths by LID", inventory.Path, func(want []inventory.Record) { c.compareEach(c.sample(want)) }),
		c.comparing("paths by GID", inventory.Path, c.pathsByGID),
	}
}

// expected returns the inventory to compare with.
func (c *inventoryChecks) expected() *inventory.Inventory { return cmp.Or(c.Inventory, c.taken) }

// comparing makes a check of the inventory's records of a kind.
func (c *inventoryChecks) comparing(name string, kind inventory.Kind, compare func(want []inventory.Record)) step {
	return step{"validate", name, func() {
		switch want := c.expected().Records[kind]; {
		case kind == inventory.Path && c.withoutPaths():
		case len(want) == 0:
			c.skip("the inventory has no " + kind.String() + "s")
		default:
			compare(want)
		}
	}}
}

func (c *inventoryChecks) compare(want inventory.Record, wire []byte) {
	// Inventories of ibsim's ports have the capability to re-register only if an earlier lab's library has added it.
	const at, canReregister = 24, 0x02
	if c.OnIbsim && want.Kind == inventory.Port {
		wire = slices.Clone(wire)
		wire[at] = wire[at]&^canReregister | want.Wire[at]&canReregister
	}
	for _, d := range want.Compare(wire) {
		c.failf("%v: %s is %s in the inventory and %s in the SA", want, d.Field, d.Want, d.Got)
	}
}

func (c *inventoryChecks) missing(want inventory.Record) {
	if c.Limited {
		c.failf("%v: in the inventory, but not among what the SA shows to this port, a limited member", want)
	} else {
		c.failf("%v: in the inventory, but not in the SA", want)
	}
}

// compareAll compares two sorted lists of records.
func (c *inventoryChecks) compareAll(want, got []inventory.Record) {
	if c.failed() { // got is not all there is
		return
	}
	if len(want) > 0 {
		c.note(human.Plural(len(want), want[0].Kind.String()))
	}
	for got = c.distinct(got); len(want)+len(got) > 0; {
		switch {
		case len(got) == 0 || len(want) > 0 && want[0].Key() < got[0].Key():
			c.missing(want[0])
			want = want[1:]
		case len(want) == 0 || got[0].Key() < want[0].Key():
			c.failf("%v: in the SA, but not in the inventory", got[0])
			got = got[1:]
		default:
			c.compare(want[0], got[0].Wire)
			want, got = want[1:], got[1:]
		}
	}
}

func (c *inventoryChecks) compareEach(want []inventory.Record) {
	c.compareReplies(want, func(i int) sa.Request { return byKey(want[i].Kind, want[i].Key()) })
}

func (c *inventoryChecks) compareReplies(want []inventory.Record, build func(i int) sa.Request) {
	c.note(human.Plural(len(want), want[0].Kind.String()))
	c.each(len(want), build, func(i int, r sa.Reply) {
		switch wire, err := r.Record(want[i].Kind.Size()); {
		case r.Is(mad.NoRecords):
			c.missing(want[i])
		case err != nil:
			c.failf("%v: %v", want[i], err)
		default:
			c.compare(want[i], wire)
		}
	})
}

// sample returns as many paths as may be checked.
func (c *inventoryChecks) sample(paths []inventory.Record) []inventory.Record {
	if len(paths) <= c.Paths {
		return paths
	}
	some, pick := make([]inventory.Record, c.Paths), spread(len(paths))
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
func (c *inventoryChecks) allPaths(want []inventory.Record) {
	if c.expected().Sampled {
		c.skip("the inventory has only a sample of the paths")
		return
	}
	if len(want) > c.Paths {
		c.skip(fmt.Sprintf("the inventory has %s paths, and --paths is %s",
			human.Count(len(want)), human.Count(c.Paths)))
		return
	}
	isSource := map[uint16]bool{}
	for _, p := range want {
		isSource[p.Key().LID()] = true
	}
	fromOther := func(r inventory.Record) bool { return !isSource[r.Key().LID()] }
	sources := slices.DeleteFunc(slices.Clone(c.view.nodes()), fromOther)
	got, _ := c.view.paths(sources, len(sources)*len(c.view.nodes()))
	got = slices.DeleteFunc(got, fromOther)
	c.compareAll(betweenNodes(want, c.expected().Records[inventory.Node]), betweenNodes(got, c.view.nodes()))
}

func (c *inventoryChecks) pathsByGID(want []inventory.Record) {
	want = slices.DeleteFunc(betweenNodes(want, c.expected().Records[inventory.Node]), func(p inventory.Record) bool {
		return !p.Has("sgid") || !p.Has("dgid")
	})
	want = c.sample(want)
	if len(want) == 0 {
		c.skip("the inventory has no GIDs of paths between its nodes")
		return
	}
	c.compareReplies(want, func(i int) sa.Request {
		p := mad.ParsePath(want[i].Wire)
		return pathByGID(p.SGID, p.DGID)
	})
}

func (c *inventoryChecks) withoutPaths() bool {
	if c.Paths == 0 {
		c.skip("paths were not asked for")
	}
	return c.Paths == 0
}

// take puts records in the new inventory.
func (c *inventoryChecks) take(kind inventory.Kind, records []inventory.Record) {
	c.taken.Records[kind] = c.distinct(records)
	c.note(human.Plural(len(records), kind.String()))
}

// distinct fails the check for each of some sorted records that is repeated, and returns the others.
func (c *inventoryChecks) distinct(records []inventory.Record) []inventory.Record {
	return slices.CompactFunc(slices.Clone(records), func(a, b inventory.Record) bool {
		return a.Key() == b.Key() && !c.failf("%v: the SA lists it twice", a)
	})
}
