package osmtest

import (
	"fmt"

	"ibstress/internal/human"
	"ibstress/internal/sa"
	"ibstress/mad"
)

// eachSwitch sends a request for each switch. It also checks that a CA has no such record.
func (s *session) eachSwitch(attribute mad.Attribute, build func(mad.Node) sa.Request, take func(what string, n mad.Node, q *sa.Request, r sa.Reply)) {
	switches := s.nodesOf(mad.NodeSwitch)
	if len(switches) == 0 {
		s.skip("the SA shows this port no switch")
		return
	}
	s.note(human.Plural(len(switches), "record"))
	s.each(len(switches), func(i int) sa.Request { return build(switches[i]) }, func(i int, r sa.Reply) {
		q := build(switches[i])
		take(fmt.Sprintf("the switch at LID 0x%X", switches[i].LID), switches[i], &q, r)
	})
	if cas := s.nodesOf(mad.NodeCA); len(cas) > 0 {
		s.expectRefusal(trial{fmt.Sprintf("the CA at LID 0x%X", cas[0].LID), sa.GetAt(attribute, mad.ByLID, cas[0].LID)})
	}
}

func (s *session) switchInfo() {
	s.eachSwitch(mad.AttrSwitchInfo, func(n mad.Node) sa.Request { return sa.GetAt(mad.AttrSwitchInfo, mad.ByLID, n.LID) },
		func(what string, n mad.Node, q *sa.Request, r sa.Reply) {
			if _, ok := s.tableOf(what, q, 2, r, mad.SwitchInfoSize); ok {
				if top, lid := mad.LinearTopOf(r.Message.Data()), max(n.LID, s.LID, s.SMLID); top < lid {
					s.failf("%s forwards LIDs up to 0x%X, but 0x%X is in use", what, top, lid)
				}
			}
		})
}

// unicastForwarding looks at each switch's route to the local port.
func (s *session) unicastForwarding() {
	block := s.LID / mad.LFTBlock
	s.eachSwitch(mad.AttrLFT, func(n mad.Node) sa.Request {
		return sa.GetAt(mad.AttrLFT, mad.LFTByKey, n.LID, uint8(block>>8), uint8(block))
	},
		func(what string, n mad.Node, q *sa.Request, r sa.Reply) {
			if table, ok := s.tableOf(what, q, 4, r, mad.LFTSize); ok {
				if port := table[s.LID%mad.LFTBlock]; port > n.Ports || (port == 0) != (n.LID == s.LID) {
					s.failf("%s, which has %d ports, sends this port's LID 0x%X to port %d", what, n.Ports, s.LID, port)
				}
			}
		})
}

func (s *session) multicastForwarding() {
	s.eachSwitch(mad.AttrMFT, func(n mad.Node) sa.Request { return sa.GetAt(mad.AttrMFT, mad.MFTByKey, n.LID) },
		func(what string, _ mad.Node, q *sa.Request, r sa.Reply) {
			if !r.Is(mad.NoRecords) { // as on a switch that has yet to forward a group
				s.tableOf(what, q, 4, r, mad.MFTSize)
			}
		})
}
