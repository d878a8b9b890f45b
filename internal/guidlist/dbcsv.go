package guidlist

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ibstress/internal/topology"
)

// dbCSV reads ibdiagnet's db_csv: tables, each between START_<name> and
// END_<name>, in any order. NODES has a row for each node, PORTS one for each
// port, and LINKS one for each cable. All the ports of a switch have the GUID
// of its port 0.
type dbCSV struct {
	*cabling
	nodes []dbNode
	ports map[dbPort]dbEnd
}

type dbNode struct {
	guid           uint64
	kind           topology.Kind
	portGUID, desc string
	numPorts       int
	at             line
}

type dbPort struct {
	node uint64
	num  string
}

type dbEnd struct {
	*endPort
	link string
}

func readDBCSV(c *cabling) error {
	db := dbCSV{cabling: c, ports: map[dbPort]dbEnd{}}
	tables := map[string]func(func(string) string) error{"NODES": db.node, "PORTS": db.port, "LINKS": db.link}
	err := c.scan("ibdiagnet", func(string) error {
		name, ok := strings.CutPrefix(db.marker(), "START_")
		switch {
		case ok && tables[name] != nil && (name != "LINKS" || c.wantCables):
			return db.table(name, tables[name])
		case ok:
			for c.next() && db.marker() != "END_"+name {
				continue
			}
		case name != "":
			return errUnknown
		}
		return nil
	})
	if err != nil {
		return err
	}
	return db.applyNodes()
}

// applyNodes gives the ports their nodes' types. Without PORTS, each node has the one port that NODES names.
func (db *dbCSV) applyNodes() error {
	var several tally
	alone, byGUID := len(db.order) == 0, map[uint64]dbNode{}
	for _, n := range db.nodes {
		byGUID[n.guid], db.at = n, n.at
		if alone && n.portGUID != "" {
			p, err := db.cabling.port(n.portGUID, n.kind, n.desc)
			if err != nil {
				return err
			}
			p.nodeGUID = n.guid
			if n.kind == topology.CA && n.numPorts > 1 {
				db.note(&several, n.desc)
			}
		}
	}
	for _, p := range db.order {
		n := byGUID[p.nodeGUID]
		p.kind, p.desc, p.numPorts = n.kind, n.desc, n.numPorts
	}
	db.report(several, "NODES names only one port of a CA that has more")
	return nil
}

// marker is the line without what a spreadsheet adds to a row of one cell.
func (db *dbCSV) marker() string { return strings.Trim(db.at.text, "\",;\t ") }

// table calls each for every row, with a function that gives its cells by columnName.
func (db *dbCSV) table(name string, each func(cell func(column string) string) error) error {
	var h *header
	var cells []string
	cell := func(column string) string {
		if i := slices.Index(h.names, column); i >= 0 && i < len(cells) {
			return cells[i]
		}
		return ""
	}
	for db.next() {
		var err error
		switch marker := db.marker(); {
		case marker == "END_"+name:
			return nil
		case marker == "" || isComment(marker):
		case h == nil:
			h = parseHeader(db.at.raw, defaultSeparators)
			if h == nil {
				err = fmt.Errorf("the header of %s names no column of GUIDs", name)
			}
		default:
			if cells, err = h.row(db.reader); err == nil {
				err = each(cell)
			}
		}
		if err != nil {
			return err
		}
	}
	return fmt.Errorf("END_%s is missing; is the file cut short?", name)
}

func (db *dbCSV) node(cell func(string) string) (err error) {
	n := dbNode{kind: kindOf(cell("nodetype")), portGUID: cell("portguid"), desc: cell("nodedesc"),
		at: line{number: db.at.number}}
	if n.kind == "" && cell("nodetype") != "" {
		return fmt.Errorf("NodeType %.20q is not 1 (CA), 2 (switch) or 3 (router)", cell("nodetype"))
	}
	if len(db.nodes) == 2*MaxGUIDs {
		return errTooMany
	}
	n.numPorts, _ = strconv.Atoi(cell("numports"))
	n.guid, err = ParseGUID(cell("nodeguid"))
	db.nodes = append(db.nodes, n)
	return err
}

// PortInfo's codes for widths, and for speeds, with the extended ones in the second byte.
var (
	dbWidths = map[string]string{"1": "1", "2": "4", "4": "8", "8": "12", "16": "2"}
	dbSpeeds = map[string]string{"": "SDR", "1": "SDR", "2": "DDR", "4": "QDR", "256": "FDR", "512": "EDR",
		"1024": "HDR", "2048": "NDR", "65536": "FDR10"}
)

func (db *dbCSV) port(cell func(string) string) error {
	if cell("portguid") == "" {
		return errors.New("the row has no PortGuid")
	}
	p, err := db.cabling.port(cell("portguid"), "", "")
	if err == nil && cell("nodeguid") != "" {
		p.nodeGUID, err = ParseGUID(cell("nodeguid"))
	}
	if err != nil {
		return err
	}
	text := cell("portnum")
	if num, err := strconv.Atoi(text); err == nil {
		p.seen(num)
	}
	if db.wantCables {
		db.ports[dbPort{p.nodeGUID, text}] = dbEnd{p,
			cmp.Or(dbWidths[cell("linkwidthactv")], "4") + "x" + cmp.Or(dbSpeeds[cell("linkspeedactv")], "???")}
	}
	return nil
}

func (db *dbCSV) link(cell func(string) string) error {
	var errs [4]error
	a, b := dbPort{num: cell("portnum1")}, dbPort{num: cell("portnum2")}
	var aNum, bNum int
	a.node, errs[0] = ParseGUID(cell("nodeguid1"))
	b.node, errs[1] = ParseGUID(cell("nodeguid2"))
	aNum, errs[2] = portNumber(a.num, topology.MaxNodePorts)
	bNum, errs[3] = portNumber(b.num, topology.MaxNodePorts)
	db.later(func() error {
		near, far := db.ports[a], db.ports[b]
		if near.endPort == nil || far.endPort == nil {
			return errors.New("an end of the cable has no row in PORTS")
		}
		return db.connect(near.endPort, aNum, far.endPort, bNum, near.link)
	})
	return cmp.Or(errs[:]...)
}
