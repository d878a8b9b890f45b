package guidlist

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// dbCSV reads ibdiagnet's db_csv: tables, each between START_<name> and
// END_<name>. NODES has a row for each node, and PORTS one for each port; all
// the ports of a switch have the GUID of its port 0.
type dbCSV struct {
	*reader
	notCA  map[uint64]bool // by node GUID
	nodeOf []uint64        // the node of each of guids, or 0
	typed  bool            // a NODES table gave the types
}

func readDBCSV(in *reader) error {
	db := dbCSV{reader: in, notCA: map[uint64]bool{}}
	err := in.scan("ibdiagnet", func(string) error {
		name, ok := strings.CutPrefix(db.marker(), "START_")
		switch {
		case ok && name == "NODES":
			return db.table(name, db.node)
		case ok && name == "PORTS":
			return db.table(name, db.port)
		case ok:
			for in.next() && db.marker() != "END_"+name {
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
	if !db.typed {
		in.warnOfSwitches("a db_csv file without node types")
	}
	// NODES may have come second.
	kept := in.guids[:0]
	for i, guid := range in.guids {
		if !db.notCA[db.nodeOf[i]] {
			kept = append(kept, guid)
		}
	}
	in.guids = kept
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
		case marker == "":
		case h == nil:
			if h = parseHeader(db.at.raw, defaultSeparators); h == nil {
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

func (db *dbCSV) node(cell func(string) string) error {
	nodeType := cell("nodetype")
	if nodeType == "" {
		return nil
	}
	db.typed = true
	guid, err := ParseGUID(cell("nodeguid"))
	switch {
	case err != nil:
		return err
	case nodeType == "2" || nodeType == "3":
		db.notCA[guid] = true
	case nodeType != "1":
		return fmt.Errorf("NodeType %.20q is not 1 (CA), 2 (switch) or 3 (router)", nodeType)
	}
	return nil
}

func (db *dbCSV) port(cell func(string) string) (err error) {
	var node uint64
	if text := cell("nodeguid"); text != "" {
		if node, err = ParseGUID(text); err != nil {
			return err
		}
	}
	if db.notCA[node] {
		return nil
	}
	text := cell("portguid")
	if text == "" {
		return errors.New("the row has no PortGuid")
	}
	err = db.mention(text)
	if len(db.nodeOf) < len(db.guids) {
		db.nodeOf = append(db.nodeOf, node)
	}
	return err
}
