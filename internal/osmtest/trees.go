package osmtest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/human"
	"ibstress/internal/inventory"
	"ibstress/internal/lab"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/results"
)

// treeChecks holds a lab's switches against a group, while its spines go and come.
type treeChecks struct{ *session }

func (c *treeChecks) steps() []step {
	return []step{{"trees", "a group outlives each spine", c.withoutEachSpine}}
}

// linkToLID is where a LinkRecord has its far end.
const linkToLID = 4

// spines returns the first few switches whose every live port leads to a switch. It does not go by the
// links to hosts: OpenSM hides one whose ends share no partition, as those of a limited member do not.
func (c *treeChecks) spines() []mad.Node {
	const most = 4
	switches := c.view.nodesOf(mad.NodeSwitch)
	isSwitch, toSwitch, hasHost := map[uint16]bool{}, map[inventory.Key]bool{}, map[uint16]bool{}
	for _, n := range switches {
		isSwitch[n.LID] = true
	}
	for _, link := range c.view.links() {
		toSwitch[link.Key()] = isSwitch[mad.LIDOf(link.Wire[linkToLID:])]
	}
	for _, port := range c.view.ports() {
		if key := port.Key(); key.Second() != 0 && port.Number("port_state") > portDown && !toSwitch[key] {
			hasHost[key.LID()] = true
		}
	}
	spines := slices.DeleteFunc(switches, func(n mad.Node) bool { return hasHost[n.LID] })
	return spines[:min(len(spines), most)]
}

// descriptions returns those of the nodes, by their LIDs.
func (c *treeChecks) descriptions() map[uint16]string {
	names := map[uint16]string{}
	for _, n := range c.view.nodes() {
		names[n.Key().LID()] = mad.NodeDescOf(n.Wire)
	}
	return names
}

func (c *treeChecks) withoutEachSpine() {
	if c.Simulated || !c.RMPP || c.Limited {
		c.skip("it needs a full member on a lab's direct link")
		return
	}
	spines := c.spines()
	if len(spines) < 2 {
		c.skip("the fabric has no second spine")
		return
	}
	group := c.joinAll()
	c.checkTree(group, "after the joins")
	names := c.descriptions()
	for _, spine := range spines {
		guid := human.GUID(spine.NodeGUID)
		for _, kind := range []string{lab.Unlink, lab.Relink} {
			// The cables go back in even after an interrupt.
			if _, err := c.Fabric.Do(context.WithoutCancel(c.ctx), lab.Action{Kind: kind, Node: guid}); err != nil {
				c.failf("%v", err)
			} else if c.stopped == nil {
				c.checkTree(group, fmt.Sprintf("after the %s of switch %s (%s)", kind, names[spine.LID], guid))
			}
		}
		if c.failed() {
			return
		}
	}
	c.note(fmt.Sprintf("%s, %s", human.Plural(len(group.Members), "member"), human.Plural(len(spines), "spine")))
}

// joinAll makes a group of all hosts that can be in it, until the clean-up.
func (c *treeChecks) joinAll() (group fabric.Group) {
	hosts := c.view.nodesOf(mad.NodeCA)
	m := c.groups.numbered(treeGroup)
	m.MTU, m.Rate = mad.Exactly|mtu256, mad.Exactly|rate2G5
	for _, host := range hosts {
		c.made.undo = append(c.made.undo, trial{"a membership", c.groups.leave(m.MGID, c.gidOf(host.PortGUID), m.JoinState)})
	}
	join := func(i int) sa.Request {
		m.PortGID = c.gidOf(hosts[i].PortGUID)
		return memberRequest(mad.CreateMask|byMTU|byRate, m).As(mad.Set)
	}
	c.each(len(hosts), join, func(i int, r sa.Reply) {
		if record, err := r.Record(mad.MemberSize); err == nil {
			group.MLID, group.Members = mad.MemberMLIDOf(record), append(group.Members, hosts[i].PortGUID)
		}
	})
	return group
}

// checkTree waits for the SM. A fabric that has fallen apart can have no tree.
func (c *treeChecks) checkTree(group fabric.Group, when string) {
	checks, err := c.Fabric.CheckTables(c.ctx, []fabric.Group{group}, time.Now())
	c.stopped = err
	if checks == nil || checks.NoRoute != nil {
		return
	}
	for _, f := range checks.Findings() {
		if f.Name == results.FindingMulticastGap && f.Value > 0 {
			c.failf("%s: %s", when, f.Text)
		}
	}
}
