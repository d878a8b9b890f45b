package guidlist

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"ibstress/internal/topology"
)

var (
	// recordStart is the first line of one of saquery's records, of an osmtest
	// inventory's, or of what "smpquery nodeinfo" prints.
	recordStart = regexp.MustCompile(`^(?:(\w+) ?Record(?: \w+)? dump:$|DEFINE_([A-Z]+)$|BaseVers:\.\.)`)
	// A field's name and value have dots between them, or in an inventory spaces.
	recordField = regexp.MustCompile(`^([A-Za-z][\w ]*?)[:.]\.+(.*)$|^(?:# )?([a-z_]+\d?)\s+(.*)$`)
	// recordOther matches headings, and the names of bits below a capability mask.
	recordOther = regexp.MustCompile(`^(?:END|RID|\w+ dump:|Is\w+(?: ports)?)$`)
)

// A record holds fields by columnName.
type record struct {
	kind   string
	fields map[string]field
	at     line
}

type field struct {
	value string
	at    line
}

// readRecords reads the SA's records. Nodes give types, links give cables, and
// members, paths, services, SMs and GUID tables give ports of unknown type.
func readRecords(c *cabling) error {
	var r record
	inventory := false
	for c.next() {
		text := c.at.text
		if m := recordStart.FindStringSubmatch(text); m != nil {
			here := c.at
			if err := c.record(r); err != nil {
				return err
			}
			r, inventory = record{columnName(cmp.Or(m[1], m[2], "node")), map[string]field{}, here}, m[2] != ""
			continue
		}
		if m := recordField.FindStringSubmatch(text); m != nil && (m[1] != "" || inventory) {
			r.fields[columnName(m[1]+m[3])] = field{strings.TrimSpace(m[2] + m[4]), c.at}
		} else if !isComment(text) && !recordOther.MatchString(text) {
			return c.foreign("saquery")
		}
	}
	return c.record(r)
}

// get returns the value of the first of these fields that is there.
func (r record) get(names ...string) string {
	for _, name := range names {
		if f, ok := r.fields[name]; ok {
			value, _, _ := strings.Cut(f.value, " #")
			return value
		}
	}
	return ""
}

func (c *cabling) record(r record) error {
	c.at = r.at
	switch r.kind {
	case "node":
		return c.nodeRecord(r)
	case "link":
		c.cableByLIDs(decimal(r.get("fromlid")), decimal(r.get("fromport", "fromportnum")),
			decimal(r.get("tolid")), decimal(r.get("toport", "toportnum")), topology.DefaultLink)
	case "guidinfo":
		if r.get("block") != "0" { // the others hold aliases
			return nil
		}
	}
	for _, name := range []string{"portgid", "sgid", "dgid", "servicegid", "guid", "guid0"} {
		// An inventory's GIDs are two numbers, and of ports that its nodes name anyway.
		if f := r.fields[name]; strings.Trim(f.value, "0x:") != "" && !strings.Contains(f.value, " ") &&
			!strings.HasPrefix(f.value, "ff") {
			c.at = f.at
			if _, err := c.wholePort(f.value, "", r.get("nodedescription")); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *cabling) nodeRecord(r record) error {
	guid, ok := r.fields["portguid"]
	if !ok || r.get("nodetype") == "" {
		return errors.New("a NodeRecord lacks its node_type or port_guid; is the file cut short?")
	}
	kind := kindOf(r.get("nodetype"))
	if kind == "" {
		return fmt.Errorf("the node's type, %.30q, is not a CA, a switch or a router", r.get("nodetype"))
	}
	c.at = guid.at
	p, err := c.wholePort(guid.value, kind, r.get("nodedescription", "nodedesc"))
	if err == nil {
		p.nodeGUID, _ = ParseGUID(r.get("nodeguid"))
		p.numPorts, _ = strconv.Atoi(decimal(r.get("numports")))
		c.byLID[decimal(r.get("lid"))] = p
	}
	return err
}

func (c *cabling) wholePort(text string, kind topology.Kind, desc string) (*endPort, error) {
	if err := checkWhole(text); err != nil {
		return nil, err
	}
	return c.port(text, kind, desc)
}

// checkWhole is for a tool that always prints a GUID as 0x and 16 digits.
func checkWhole(text string) error {
	if len(text) < len("0x")+16 && !strings.Contains(text, "::") {
		return fmt.Errorf("%q has fewer than 16 digits; is the file cut short?", text)
	}
	return nil
}
