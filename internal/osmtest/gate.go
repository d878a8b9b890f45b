package osmtest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/fabric"
	"ibstress/internal/human"
	"ibstress/internal/inventory"
	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/results"
)

// Timeout is that of OpenSM's osmtest.
const Timeout = time.Second

// NeedLab refuses a target that may be somebody's fabric, whatever --force says.
func NeedLab(s *job.Session, what string) error {
	if !s.Plan.Config.IsLab() && s.Plan.Target != job.Model {
		return fmt.Errorf("%s sends requests that may crash an SM, and so is for labs only: use --target lab", what)
	}
	return nil
}

// RunGate runs the flow Gate in a load's set-up. There is a report even with an error.
func RunGate(ctx context.Context, s *job.Session) (*Report, error) {
	const paths = 2000
	flags := Flags{Config: Config{Flow: Gate, Lease: 1, MulticastMode: 2}, paths: new(paths)}
	flags.complete(false)
	return runOn(ctx, s, flags.Config, 0)
}

// runOn runs a flow's checks on a session's target. They stay out of its result.
func runOn(ctx context.Context, s *job.Session, c Config, leastWindow int) (_ *Report, err error) {
	client := *s.Client
	client.Observe, client.Window = nil, max(client.Window, leastWindow)
	c.PKey, c.Cleanup = s.PKey(), s.Run.Cleanup
	s.Run.Provoked = true
	subnet := On(s.Run.Target, &client)
	if subnet.Limited, err = s.CheckPartitions(ctx); err != nil {
		return NewReport(c.Flow), err
	}
	report, err := Run(ctx, subnet, c)
	return report, exit.Unavailable(err) // short of an interrupt, only the loss of the SA or the device ends a flow
}

// treeChecks holds a lab's switches against a group, while its spines go and come.
type treeChecks struct{ *session }

func (c *treeChecks) steps() []step {
	return []step{{"trees", "a group outlives each spine", c.withoutEachSpine}}
}

// spines returns the first few switches that have no host.
func (c *treeChecks) spines() []mad.Node {
	const most, toLID = 4, 4
	isHost, hasHost := map[uint16]bool{}, map[uint16]bool{}
	for _, n := range c.view.nodesOf(mad.NodeCA) {
		isHost[n.LID] = true
	}
	for _, link := range c.view.allOf(inventory.Link, 1) {
		if isHost[mad.LIDOf(link.Wire)] {
			hasHost[mad.LIDOf(link.Wire[toLID:])] = true
		}
	}
	spines := slices.DeleteFunc(c.view.nodesOf(mad.NodeSwitch), func(n mad.Node) bool { return hasHost[n.LID] })
	return spines[:min(len(spines), most)]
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
	for _, spine := range spines {
		name := human.GUID(spine.NodeGUID)
		for _, kind := range []string{lab.Unlink, lab.Relink} {
			// The cables go back in even after an interrupt.
			if _, err := c.Fabric.Do(context.WithoutCancel(c.ctx), lab.Action{Kind: kind, Node: name}); err != nil {
				c.failf("%v", err)
			} else if c.stopped == nil {
				c.checkTree(group, fmt.Sprintf("after the %s of switch %s", kind, name))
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
