package osmtest

import (
	"fmt"

	"ibstress/internal/human"
	"ibstress/internal/inventory"
	"ibstress/internal/sa"
	"ibstress/mad"
)

const (
	portDown = 1
	// vlArbEntries is the number of entries in a block. Blocks 1 and 2 are of low priority, 3 and 4 of high.
	vlArbEntries = 32
)

// qosChecks reads the tables of virtual lanes.
type qosChecks struct{ *session }

func (c *qosChecks) steps() []step {
	return []step{
		{"qos", "VL arbitration", c.vlArbitration},
		{"qos", "SL-to-VL", c.slToVL},
	}
}

// livePorts returns the ports that are not down, and which LIDs are switches.
func (c *qosChecks) livePorts() (ports []inventory.Record, isSwitch map[uint16]bool) {
	isSwitch = map[uint16]bool{}
	for _, r := range c.view.nodes() {
		isSwitch[r.Key().LID()] = mad.ParseNode(r.Wire).Type == mad.NodeSwitch
	}
	for _, p := range c.view.ports() {
		// A limited member is shown the switch port that it is cabled to, but nothing else of that switch.
		if _, shown := isSwitch[p.Key().LID()]; shown && p.Number("port_state") > portDown {
			ports = append(ports, p)
		}
	}
	return ports, isSwitch
}

// readTables gets the table of each key, and hands those to write, in order, if they are wanted.
func (c *qosChecks) readTables(attribute mad.Attribute, mask mad.Mask, size int, keys []mad.TableKey,
	name func(mad.TableKey) string, format func(table []byte) string,
) {
	var texts []string
	if c.QoSTables != nil {
		texts = make([]string, len(keys))
	}
	c.note(human.Plural(len(keys), "table"))
	build := func(i int) sa.Request { return sa.Get(attribute, mask, keys[i][:]) }
	c.each(len(keys), build, func(i int, r sa.Reply) {
		q := build(i)
		if table, ok := c.tableOf(name(keys[i]), &q, 4, r, size); ok && texts != nil {
			texts[i] = format(table)
		}
	})
	for i, text := range texts {
		if text == "" {
			continue
		}
		if _, err := fmt.Fprintf(c.QoSTables, "%s:%s\n", name(keys[i]), text); err != nil {
			c.stopped = err
			return
		}
	}
}

func (c *qosChecks) vlArbitration() {
	ports, _ := c.livePorts()
	var keys []mad.TableKey
	for _, p := range ports {
		for i, capacity := range []string{"vl_arb_low_cap", "vl_arb_high_cap"} {
			for block := 0; block < 2 && uint64(block*vlArbEntries) < p.Number(capacity); block++ {
				keys = append(keys, mad.MakeTableKey(p.Key().LID(), uint8(p.Key().Second()), uint8(1+2*i+block)))
			}
		}
	}
	if len(keys) == 0 {
		c.skip("no port has an arbitration table")
		return
	}
	name := func(k mad.TableKey) string {
		return fmt.Sprintf("VLArb of LID 0x%X, port %d, block %d", mad.LIDOf(k[:]), k[2], k[3])
	}
	c.readTables(mad.AttrVLArb, mad.VLArbByKey, mad.VLArbSize, keys, name, func(table []byte) string {
		var text []byte
		for i := range vlArbEntries {
			text = fmt.Appendf(text, " %d:%d", table[2*i]&0xf, table[2*i+1])
		}
		return string(text)
	})
}

func (c *qosChecks) slToVL() {
	ports, isSwitch := c.livePorts()
	portsOf := map[uint16][]uint8{}
	for _, p := range ports {
		portsOf[p.Key().LID()] = append(portsOf[p.Key().LID()], uint8(p.Key().Second()))
	}
	var keys []mad.TableKey
	for _, p := range ports {
		lid, out := p.Key().LID(), uint8(p.Key().Second())
		if !isSwitch[lid] { // it has one table, whose port numbers are reserved
			keys = append(keys, mad.MakeTableKey(lid))
			continue
		}
		for _, in := range portsOf[lid] {
			if in != out && out != 0 { // only some switches have a table for port 0
				keys = append(keys, mad.MakeTableKey(lid, in, out))
			}
		}
	}
	name := func(k mad.TableKey) string {
		if lid := mad.LIDOf(k[:]); !isSwitch[lid] {
			return fmt.Sprintf("SL-to-VL of LID 0x%X", lid)
		}
		return fmt.Sprintf("SL-to-VL of LID 0x%X, port %d to port %d", mad.LIDOf(k[:]), k[2], k[3])
	}
	c.readTables(mad.AttrSLToVL, mad.SLToVLByKey, mad.SLToVLSize, keys, name, func(table []byte) string {
		var text []byte
		for _, pair := range table {
			text = fmt.Appendf(text, " %d %d", pair>>4, pair&0xf)
		}
		return string(text)
	})
}
