package osmtest

import (
	"errors"
	"math/bits"
	"slices"

	"ibstress/internal/human"
	"ibstress/internal/inventory"
	"ibstress/internal/sa"
	"ibstress/mad"
)

// byKey is the request for one record of an inventory.
func byKey(kind inventory.Kind, key inventory.Key) sa.Request {
	switch kind {
	case inventory.Node:
		return sa.GetAt(mad.AttrNode, mad.ByLID, key.LID())
	case inventory.Path:
		return pathRequest(mad.PathSLID|mad.PathDLID, mad.Path{SLID: key.LID(), DLID: key.Second()})
	}
	return sa.GetAt(kind.Attribute(), mad.ByLID|mad.PortByNumber, key.LID(), uint8(key.Second()))
}

func pathRequest(mask mad.Mask, p mad.Path) sa.Request {
	return sa.GetLike(mad.AttrPath, mask, &p)
}

func pathByGID(from, to mad.GID) sa.Request {
	return pathRequest(mad.PathSGID|mad.PathDGID, mad.Path{SGID: from, DGID: to})
}

func (s *session) gidOf(guid uint64) mad.GID { return mad.MakeGID(s.GID.Prefix(), guid) }

// tables gathers the records of n tables.
func (s *session) tables(kind inventory.Kind, n int, build func(i int) sa.Request) (found []inventory.Record) {
	s.each(n, build, func(_ int, r sa.Reply) {
		records, _ := s.recordsOf("the table of "+kind.String()+"s", r, kind.Size())
		for _, wire := range records {
			found = append(found, inventory.FromWire(kind, wire))
		}
	})
	return inventory.Sorted(found)
}

func (s *session) wholeTable(kind inventory.Kind) []inventory.Record {
	return s.tables(kind, 1, func(int) sa.Request { return sa.Get(kind.Attribute(), 0, nil).Table() })
}

// scan gathers records one Get at a time, which needs no RMPP. Some may not exist.
func (s *session) scan(kind inventory.Kind, n int, key func(i int) inventory.Key, build func(i int) sa.Request) (found []inventory.Record) {
	s.each(n, build, func(i int, r sa.Reply) {
		if r.Is(mad.NoRecords) {
			return
		}
		wire, err := r.Record(kind.Size())
		if err != nil {
			s.failf("%s: %v", kind.Name(key(i)), err)
			return
		}
		found = append(found, inventory.FromWire(kind, wire))
	})
	return inventory.Sorted(found)
}

// nodes returns the SA's nodes. It fails the check, and returns nothing, if they are not all to be had.
func (s *session) nodes() []inventory.Record {
	if s.knownNodes != nil || s.stopped != nil {
		return s.knownNodes
	}
	known := max(s.LID, s.SMLID)
	if s.Inventory != nil {
		nodes := s.Inventory.Records[inventory.Node]
		known = max(known, nodes[len(nodes)-1].Key().LID())
	}
	switch records, err := s.Nodes(s.ctx, s.RMPP, known, s.MaxLID); {
	case errors.Is(err, sa.ErrNodes):
		s.failf("%v", err)
	case err != nil:
		s.stopped = err
	case len(records) == 0:
		s.failf("the SA lists no node, not even this one")
	default:
		for _, wire := range records {
			s.knownNodes = append(s.knownNodes, inventory.FromWire(inventory.Node, wire))
		}
	}
	return inventory.Sorted(s.knownNodes)
}

// nodesOf returns the nodes of one type.
func (s *session) nodesOf(nodeType uint8) (nodes []mad.Node) {
	for _, r := range s.nodes() {
		if n := mad.ParseNode(r.Wire); n.Type == nodeType {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// portKeys returns the keys of all ports. A switch's begin with first.
func (s *session) portKeys(first uint16) (keys []inventory.Key) {
	for _, r := range s.nodes() {
		n := mad.ParseNode(r.Wire)
		if n.Type != mad.NodeSwitch {
			keys = append(keys, inventory.MakeKey(n.LID, uint16(n.Port)))
			continue
		}
		for port := first; port <= uint16(n.Ports); port++ {
			keys = append(keys, inventory.MakeKey(n.LID, port))
		}
	}
	return keys
}

// allOf returns the ports or the links: as a table, or else by asking about each port, a switch's from first.
func (s *session) allOf(kind inventory.Kind, first uint16) []inventory.Record {
	if s.RMPP {
		return s.wholeTable(kind)
	}
	keys := s.portKeys(first)
	return s.scan(kind, len(keys), func(i int) inventory.Key { return keys[i] }, func(i int) sa.Request { return byKey(kind, keys[i]) })
}

func (s *session) links() []inventory.Record { return s.allOf(inventory.Link, 1) }

// ports is as nodes.
func (s *session) ports() []inventory.Record {
	if s.knownPorts == nil {
		if ports := s.allOf(inventory.Port, 0); !s.failed() && (len(ports) > 0 || s.failf("the SA lists no port, not even this one")) {
			s.knownPorts = ports
		}
	}
	return s.knownPorts
}

// paths returns the paths from some nodes to all, or limit of them, spread evenly.
func (s *session) paths(sources []inventory.Record, limit int) (paths []inventory.Record, sampled bool) {
	nodes := s.nodes()
	gid := func(r inventory.Record) mad.GID { return s.gidOf(mad.ParseNode(r.Wire).PortGUID) }
	pairs := len(sources) * len(nodes)
	switch sampled = pairs > limit; {
	case sampled || !s.RMPP:
	case s.OneQuery:
		return s.wholeTable(inventory.Path), false
	default:
		return s.tables(inventory.Path, len(sources), func(i int) sa.Request {
			return pathRequest(mad.PathSGID|mad.PathNumbPath, mad.Path{SGID: gid(sources[i]), NumbPath: 1}).Table()
		}), false
	}
	pick := spread(pairs)
	ends := func(i int) (from, to inventory.Record) { return sources[pick(i)/len(nodes)], nodes[pick(i)%len(nodes)] }
	key := func(i int) inventory.Key {
		from, to := ends(i)
		return inventory.MakeKey(from.Key().LID(), to.Key().LID())
	}
	return s.scan(inventory.Path, min(pairs, limit), key, func(i int) sa.Request {
		from, to := ends(i)
		return pathByGID(gid(from), gid(to))
	}), sampled
}

// spread returns an order of the numbers below n whose every beginning covers
// them evenly: steps of the golden section of n that share no factor with it.
func spread(n int) func(i int) int {
	step := int(0.6180339887*float64(n)) | 1
	for gcd(step, n) > 1 {
		step++
	}
	return func(i int) int {
		high, low := bits.Mul64(uint64(i), uint64(step))
		return int(bits.Rem64(high, low, uint64(n)))
	}
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

var createSteps = []step{
	{"create", "nodes", func(s *session) {
		s.taken = new(inventory.Inventory)
		s.take(inventory.Node, s.nodes())
	}},
	{"create", "ports", func(s *session) { s.take(inventory.Port, s.ports()) }},
	{"create", "links", func(s *session) { s.take(inventory.Link, s.links()) }},
	{"create", "paths", func(s *session) {
		if s.withoutPaths() {
			return
		}
		paths, sampled := s.paths(s.nodes(), s.Paths)
		s.take(inventory.Path, paths)
		if s.taken.Sampled = sampled; sampled {
			s.note(human.Plural(len(paths), "path") + ", a sample of " + human.Count(len(s.nodes())*len(s.nodes())))
		}
	}},
}

func (s *session) withoutPaths() bool {
	if s.Paths == 0 {
		s.skip("paths were not asked for")
	}
	return s.Paths == 0
}

// take puts records in the new inventory.
func (s *session) take(kind inventory.Kind, records []inventory.Record) {
	s.taken.Records[kind] = s.distinct(records)
	s.note(human.Plural(len(records), kind.String()))
}

// distinct fails the check for each of some sorted records that is repeated, and returns the others.
func (s *session) distinct(records []inventory.Record) []inventory.Record {
	return slices.CompactFunc(slices.Clone(records), func(a, b inventory.Record) bool {
		return a.Key() == b.Key() && !s.failf("%v: the SA lists it twice", a)
	})
}
