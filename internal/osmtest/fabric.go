package osmtest

import (
	"errors"
	"math/bits"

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

// fabricView is the fabric as the SA shows it.
type fabricView struct {
	*session
	// These are kept for later checks.
	knownNodes, knownPorts []inventory.Record
}

// tables gathers the records of n tables.
func (v *fabricView) tables(kind inventory.Kind, n int, build func(i int) sa.Request) (found []inventory.Record) {
	v.each(n, build, func(_ int, r sa.Reply) {
		records, _ := v.recordsOf("the table of "+kind.String()+"s", r, kind.Size())
		for _, wire := range records {
			found = append(found, inventory.FromWire(kind, wire))
		}
	})
	return inventory.Sorted(found)
}

func (v *fabricView) wholeTable(kind inventory.Kind) []inventory.Record {
	return v.tables(kind, 1, func(int) sa.Request { return sa.Get(kind.Attribute(), 0, nil).Table() })
}

// scan gathers records one Get at a time, which needs no RMPP. Some may not exist.
func (v *fabricView) scan(kind inventory.Kind, n int, key func(i int) inventory.Key,
	build func(i int) sa.Request,
) (found []inventory.Record) {
	v.each(n, build, func(i int, r sa.Reply) {
		if r.Is(mad.NoRecords) {
			return
		}
		wire, err := r.Record(kind.Size())
		if err != nil {
			v.failf("%s: %v", kind.Name(key(i)), err)
			return
		}
		found = append(found, inventory.FromWire(kind, wire))
	})
	return inventory.Sorted(found)
}

// nodes returns the SA's nodes. It fails the check, and returns nothing, if they are not all to be had.
func (v *fabricView) nodes() []inventory.Record {
	if v.knownNodes != nil || v.stopped != nil {
		return v.knownNodes
	}
	known := max(v.LID, v.SMLID)
	if v.Inventory != nil {
		nodes := v.Inventory.Records[inventory.Node]
		known = max(known, nodes[len(nodes)-1].Key().LID())
	}
	switch records, err := v.Nodes(v.ctx, v.RMPP, known, v.MaxLID); {
	case errors.Is(err, sa.ErrNodes):
		v.failf("%v", err)
	case err != nil:
		v.stopped = err
	case len(records) == 0:
		v.failf("the SA lists no node, not even this one")
	default:
		for _, wire := range records {
			v.knownNodes = append(v.knownNodes, inventory.FromWire(inventory.Node, wire))
		}
	}
	return inventory.Sorted(v.knownNodes)
}

// nodesOf returns the nodes of one type.
func (v *fabricView) nodesOf(nodeType uint8) (nodes []mad.Node) {
	for _, r := range v.nodes() {
		if n := mad.ParseNode(r.Wire); n.Type == nodeType {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// portKeys returns the keys of all ports. A switch's begin with first.
func (v *fabricView) portKeys(first uint16) (keys []inventory.Key) {
	for _, r := range v.nodes() {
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
func (v *fabricView) allOf(kind inventory.Kind, first uint16) []inventory.Record {
	if v.RMPP {
		return v.wholeTable(kind)
	}
	keys := v.portKeys(first)
	key := func(i int) inventory.Key { return keys[i] }
	return v.scan(kind, len(keys), key, func(i int) sa.Request { return byKey(kind, keys[i]) })
}

func (v *fabricView) links() []inventory.Record { return v.allOf(inventory.Link, 1) }

// ports is as nodes.
func (v *fabricView) ports() []inventory.Record {
	if v.knownPorts != nil {
		return v.knownPorts
	}
	switch ports := v.allOf(inventory.Port, 0); {
	case v.failed():
	case len(ports) == 0:
		v.failf("the SA lists no port, not even this one")
	default:
		v.knownPorts = ports
	}
	return v.knownPorts
}

// paths returns the paths from some nodes to all, or limit of them, spread evenly.
func (v *fabricView) paths(sources []inventory.Record, limit int) (paths []inventory.Record, sampled bool) {
	nodes := v.nodes()
	gid := func(r inventory.Record) mad.GID { return v.gidOf(mad.ParseNode(r.Wire).PortGUID) }
	pairs := len(sources) * len(nodes)
	sampled = pairs > limit
	switch {
	case sampled || !v.RMPP:
	case v.OneQuery:
		return v.wholeTable(inventory.Path), false
	default:
		return v.tables(inventory.Path, len(sources), func(i int) sa.Request {
			return pathRequest(mad.PathSGID|mad.PathNumbPath, mad.Path{SGID: gid(sources[i]), NumbPath: 1}).Table()
		}), false
	}
	pick := spread(pairs)
	ends := func(i int) (from, to inventory.Record) { return sources[pick(i)/len(nodes)], nodes[pick(i)%len(nodes)] }
	key := func(i int) inventory.Key {
		from, to := ends(i)
		return inventory.MakeKey(from.Key().LID(), to.Key().LID())
	}
	return v.scan(inventory.Path, min(pairs, limit), key, func(i int) sa.Request {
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

// nodeAt returns the node that has a LID, or fails the check.
func (v *fabricView) nodeAt(lid uint16) (mad.Node, bool) {
	key := inventory.MakeKey(lid, 0)
	record, ok := v.recordOf(inventory.Node.Name(key), v.ask(byKey(inventory.Node, key)), mad.NodeSize)
	if !ok {
		return mad.Node{}, false
	}
	return mad.ParseNode(record), true
}

const noOtherCA = "the SA shows this port no other CA"

// otherCA returns a CA port on another node than the local port and, if there is one, than the SM.
func (v *fabricView) otherCA() (other mad.Node, ok bool) {
	nodeAt := map[uint16]uint64{}
	cas := v.nodesOf(mad.NodeCA)
	for _, n := range cas {
		nodeAt[n.LID] = n.NodeGUID
	}
	for _, n := range cas {
		if n.NodeGUID == nodeAt[v.LID] {
			continue
		}
		if n.NodeGUID != nodeAt[v.SMLID] {
			return n, true
		}
		other, ok = n, true
	}
	return other, ok
}
