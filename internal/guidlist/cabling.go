package guidlist

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ibstress/internal/topology"
	"ibstress/mad"
)

// An endPort is what has a port GUID: one port of a CA or router, or a whole switch.
type endPort struct {
	guid, nodeGUID uint64
	kind           topology.Kind // empty while the file has not said
	desc           string
	numPorts       int
	num            int  // the first port number that it was seen with
	several        bool // it was seen with another number too, or with 0
	at             line
	cables         []cable
}

type cable struct {
	num, farNum, line int
	far               *endPort
	link              string
}

// cabling gathers what the forms that name ports or cables line by line say, in
// any order and however often, and makes a list and nodes of it.
type cabling struct {
	*reader
	byGUID map[uint64]*endPort
	byLID  map[string]*endPort
	order  []*endPort
	// pending needs lines that may be yet to come.
	pending []func() error
}

// withCabling makes a form of a function that gathers.
func withCabling(gather func(*cabling) error) form {
	return func(in *reader) error {
		c := &cabling{reader: in, byGUID: map[uint64]*endPort{}, byLID: map[string]*endPort{}}
		if err := gather(c); err != nil {
			return err
		}
		return c.finish()
	}
}

// port returns the end port of a GUID, and adds what this line says of it.
func (c *cabling) port(guidText string, kind topology.Kind, desc string) (*endPort, error) {
	guid, err := ParseGUID(guidText)
	if err != nil {
		return nil, err
	}
	p := c.byGUID[guid]
	if p == nil {
		if len(c.order) == MaxGUIDs+mad.MaxLID {
			return nil, errTooMany
		}
		p = &endPort{guid: guid, num: -1, at: line{number: c.at.number}}
		c.byGUID[guid], c.order = p, append(c.order, p)
	}
	if kind != "" && p.kind != "" && kind != p.kind {
		return nil, fmt.Errorf("0x%016x is a %s here, and a %s on line %d", guid, kind, p.kind, p.at.number)
	}
	p.kind = cmp.Or(p.kind, kind)
	if p.desc == "" {
		p.desc = strings.Clone(strings.TrimSpace(desc))
	}
	return p, nil
}

// seen notes a port number that the GUID stands beside.
func (p *endPort) seen(num int) {
	p.several = p.several || num == 0 || p.num >= 0 && p.num != num
	if p.num < 0 {
		p.num = num
	}
}

// An end is one end of a cable, as a line spells it.
type end struct{ kind, guid, num, desc string }

func (c *cabling) end(e end) (p *endPort, num int, err error) {
	if num, err = portNumber(e.num, topology.MaxNodePorts); err != nil {
		return nil, 0, err
	}
	if p, err = c.port(e.guid, kindOf(e.kind), e.desc); err == nil {
		p.seen(num)
	}
	return p, num, err
}

// cable takes a line with two ends. The far one has no GUID if the port has no cable.
func (c *cabling) cable(near, far end, link string) error {
	a, aNum, err := c.end(near)
	if err != nil || far.guid == "" {
		return err
	}
	b, bNum, err := c.end(far)
	if err != nil {
		return err
	}
	return c.connect(a, aNum, b, bNum, link)
}

func (c *cabling) connect(a *endPort, aNum int, b *endPort, bNum int, link string) error {
	if !c.wantCables {
		return nil
	}
	return cmp.Or(a.plug(cable{aNum, bNum, c.at.number, b, link}), b.plug(cable{bNum, aNum, c.at.number, a, link}))
}

func (p *endPort) plug(cb cable) error {
	i := slices.IndexFunc(p.cables, func(old cable) bool { return old.num == cb.num })
	if i < 0 {
		p.cables = append(p.cables, cb)
	} else if old := p.cables[i]; old.far != cb.far || old.farNum != cb.farNum {
		return fmt.Errorf("port %d of 0x%016x has another cable on line %d", cb.num, p.guid, old.line)
	}
	return nil
}

// later runs f when all lines are read, as if on this one.
func (c *cabling) later(f func() error) {
	at := line{number: c.at.number}
	c.pending = append(c.pending, func() error {
		c.at = at
		return f()
	})
}

// cableByLIDs takes a cable of which only the LIDs and port numbers are given.
func (c *cabling) cableByLIDs(aLID, aPort, bLID, bPort, link string) {
	if !c.wantCables {
		return
	}
	c.later(func() error {
		a, b := c.byLID[aLID], c.byLID[bLID]
		if a == nil || b == nil {
			return fmt.Errorf("the file does not name both ends of the cable from LID %.20s to LID %.20s; is it cut "+
				"short, or of only some nodes?", aLID, bLID)
		}
		aNum, aErr := portNumber(aPort, topology.MaxNodePorts)
		bNum, bErr := portNumber(bPort, topology.MaxNodePorts)
		return cmp.Or(aErr, bErr, c.connect(a, aNum, b, bNum, link))
	})
}

func (c *cabling) finish() error {
	for _, f := range c.pending {
		if err := f(); err != nil {
			return err
		}
	}
	untyped, switches := false, 0
	for _, p := range c.order {
		if p.kind == "" {
			untyped, p.kind = true, topology.CA
			if p.several || p.num > maxCAPorts {
				p.kind = topology.Switch
				switches++
			}
		}
		c.at = p.at
		if p.kind == topology.CA {
			if err := c.mention(p.guid, p.desc); err != nil {
				return err
			}
		}
	}
	if untyped && switches > 0 {
		c.warn("this form does not tell switches from CAs; %d GUIDs with several ports, or a port above %d, are "+
			"taken for switches, and the rest for CAs", switches, maxCAPorts)
	} else if untyped {
		c.warn("this form does not tell switches from CAs, so the list may hold both")
	}
	return c.makeNodes()
}

// maxCAPorts is the most ports that a CA is taken to have, where a form gives no types.
const maxCAPorts = 2

// node returns the GUID of p's node, and the name that ibnetdiscover would give it.
// Where the file has no node GUIDs, it is what ibsim needs for the port to keep its own.
func (p *endPort) node() (guid uint64, name string) {
	guid = p.guid
	if p.kind != topology.Switch {
		guid = cmp.Or(p.nodeGUID, p.guid-uint64(p.cables[0].num))
	}
	return guid, fmt.Sprintf("%s-%016x",
		map[topology.Kind]string{topology.CA: "H", topology.Switch: "S", topology.Router: "R"}[p.kind], guid)
}

func (c *cabling) makeNodes() error {
	byName := map[string]*topology.Node{}
	for _, p := range c.order {
		if len(p.cables) == 0 {
			continue
		}
		guid, name := p.node()
		n := byName[name]
		c.at = p.at
		if n == nil {
			n = &topology.Node{Kind: p.kind, Name: name, Desc: p.desc, GUID: guid, Line: p.at.number}
			byName[name] = n
			if err := c.keep(n); err != nil {
				return err
			}
		}
		for _, cb := range p.cables {
			port := topology.Port{Num: cb.num, PeerPort: cb.farNum, Link: cb.link, Line: cb.line}
			_, port.Peer = cb.far.node()
			if p.kind != topology.Switch {
				port.GUID = p.guid
			}
			n.NumPorts = max(n.NumPorts, cb.num, min(p.numPorts, topology.MaxNodePorts))
			if err := addPort(n, port); err != nil {
				return err
			}
		}
	}
	return nil
}

// kindOf knows every tool's words for a type of node. It returns "" for others.
func kindOf(word string) topology.Kind {
	// a spreadsheet may write 2.0
	if code, err := strconv.ParseFloat(strings.Replace(word, ",", ".", 1), 64); err == nil {
		word = fmt.Sprint(code)
	}
	switch strings.ToLower(word) {
	case "1", "0x1", "ca", "hca", "channel adapter":
		return topology.CA
	case "2", "0x2", "sw", "switch":
		return topology.Switch
	case "3", "0x3", "rt", "router":
		return topology.Router
	}
	return ""
}

// speeds names a lane's speed by its whole Gb/s, of signal or of data.
var speeds = map[string]string{
	"2": "SDR", "5": "DDR", "10": "QDR", "FDR10": "FDR10", "14": "FDR", "25": "EDR",
	"50": "HDR", "53": "HDR", "100": "NDR", "106": "NDR", "200": "XDR", "212": "XDR",
}

// linkOf spells a link as ibnetdiscover does.
func linkOf(width, gbps string) string {
	whole, _, _ := strings.Cut(gbps, ".")
	return width + "x" + cmp.Or(speeds[whole], "???")
}
