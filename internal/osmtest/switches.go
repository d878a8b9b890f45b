package osmtest

import (
	"fmt"

	"ibstress/internal/human"
	"ibstress/internal/sa"
	"ibstress/mad"
)

// eachSwitch sends a request for each switch. It also checks that a CA has no such record.
func (c *recordChecks) eachSwitch(attribute mad.Attribute, build func(mad.Node) sa.Request,
	take func(what string, n mad.Node, q *sa.Request, r sa.Reply),
) {
	switches := c.view.nodesOf(mad.NodeSwitch)
	if len(switches) == 0 {
		c.skip("the SA shows this port no switch")
		return
	}
	c.note(human.Plural(len(switches), "record"))
	c.each(len(switches), func(i int) sa.Request { return build(switches[i]) }, func(i int, r sa.Reply) {
		q := build(switches[i])
		take(fmt.Sprintf("the switch at LID 0x%X", switches[i].LID), switches[i], &q, r)
	})
	if cas := c.view.nodesOf(mad.NodeCA); len(cas) > 0 {
		lid := cas[0].LID
		c.expectRefusal(trial{fmt.Sprintf("the CA at LID 0x%X", lid), sa.GetAt(attribute, mad.ByLID, lid)})
	}
}

func (c *recordChecks) switchInfo() {
	get := func(n mad.Node) sa.Request { return sa.GetAt(mad.AttrSwitchInfo, mad.ByLID, n.LID) }
	c.eachSwitch(mad.AttrSwitchInfo, get, func(what string, n mad.Node, q *sa.Request, r sa.Reply) {
		if _, ok := c.tableOf(what, q, 2, r, mad.SwitchInfoSize); ok {
			if top, lid := mad.LinearTopOf(r.Message.Data()), max(n.LID, c.LID, c.SMLID); top < lid {
				c.failf("%s forwards LIDs up to 0x%X, but 0x%X is in use", what, top, lid)
			}
		}
	})
}

// unicastForwarding looks at each switch's route to the local port.
func (c *recordChecks) unicastForwarding() {
	block := c.LID / mad.LFTBlock
	get := func(n mad.Node) sa.Request {
		return sa.GetAt(mad.AttrLFT, mad.LFTByKey, n.LID, uint8(block>>8), uint8(block))
	}
	c.eachSwitch(mad.AttrLFT, get, func(what string, n mad.Node, q *sa.Request, r sa.Reply) {
		if table, ok := c.tableOf(what, q, 4, r, mad.LFTSize); ok {
			if port := table[c.LID%mad.LFTBlock]; port > n.Ports || (port == 0) != (n.LID == c.LID) {
				c.failf("%s, which has %d ports, sends this port's LID 0x%X to port %d", what, n.Ports, c.LID, port)
			}
		}
	})
}

func (c *recordChecks) multicastForwarding() {
	get := func(n mad.Node) sa.Request { return sa.GetAt(mad.AttrMFT, mad.MFTByKey, n.LID) }
	c.eachSwitch(mad.AttrMFT, get, func(what string, _ mad.Node, q *sa.Request, r sa.Reply) {
		if !r.Is(mad.NoRecords) { // as on a switch that has yet to forward a group
			c.tableOf(what, q, 4, r, mad.MFTSize)
		}
	})
}
