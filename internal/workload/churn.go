package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/mad"
	"ibstress/ring"
)

func init() {
	register(&job.Kind{
		Name: "mcm-churn", SA: true, Usage: "create and delete multicast groups, and watch the MLIDs",
		Help: "Each round creates fresh groups, all of them, and then deletes them. At the end every MLID that\n" +
			"was handed out must be free again.",
		New: func() job.Job { return new(churn) },
	})
}

// maxMemberships bounds the memory of a round.
const maxMemberships = 1 << 22

// churn is the job and the workload of mcm-churn. A task is one member of one
// group. All go through the same passes: they join, they leave, and, if the
// leave state is not the join state, they leave with the rest.
type churn struct {
	// groups is those of all ranks, or 0 for one for each port.
	groups, members       int
	joinState, leaveState uint8
	// solicited names each group after its first member, as IPv6 does.
	solicited bool

	*requests
	// leaveRest clears the bits that leaveState does not.
	leaveRest ring.MAD
	series    job.Groups
	guids     []uint64
	failures  failures
	// This rank has count groups, from first on.
	first, count int
	tasks        []churnTask
	mlids        mlidWatch
	losses       losses
}

type churnTask struct {
	// cycle makes the MGID fresh. It stays if the task is stuck: its port may still be in the old group.
	cycle uint32
	state membership
	pass  uint8
	stuck bool
}

func (t *churnTask) mayBeMember() bool { return t.state == member || t.state == unsure }

const (
	opCreate = iota
	opJoin
	opLeave // and after it the leave with the rest
)

func (c *churn) Options() []option.Option {
	return []option.Option{
		{Name: "groups", Arg: "N", Default: "ports", Usage: "groups in a round; ports means one for each port, as IPv6 makes", Parse: func(s string) error {
			if c.groups = 0; s == "ports" {
				return nil
			}
			return option.Int(&c.groups, 1, maxMemberships)(s)
		}},
		{Name: "members", Arg: "M", Default: "1", Usage: "ports in each group", Parse: option.Int(&c.members, 1, maxMemberships)},
		{Name: "solicited-node", Usage: "use the ports' real IPv6 groups; on a real fabric only with --force", Parse: option.Bool(&c.solicited)},
		{Name: "join-state", Arg: "BITS", Default: "1", Usage: "1 full member, 2 non-member, 4 send-only non-member, 8 send-only full member", Parse: option.Int(&c.joinState, 1, 15)},
		{Name: "leave-state", Arg: "BITS", Usage: "what a leave clears; a second leave clears the rest (default: the join state)", Parse: option.Int(&c.leaveState, 1, 15)},
	}
}

func (c *churn) Check(s *settings.Run, _ *job.Load) error {
	c.leaveState = cmp.Or(c.leaveState, c.joinState)
	switch {
	case c.joinState&(mad.FullMember|mad.SendOnlyFullMember) == 0:
		return fmt.Errorf("--join-state %d cannot create a group: it needs bit 1 or bit 8", c.joinState)
	case c.leaveState&^c.joinState != 0:
		return fmt.Errorf("--leave-state %d has a bit that --join-state %d lacks", c.leaveState, c.joinState)
	case c.leaveState != c.joinState && s.Guarded():
		return errors.New("a leave state other than the join state can leak MLIDs until the SM restarts; on a real fabric that needs --force")
	case c.solicited && c.members > 1:
		return errors.New("a solicited-node group has one member, so --solicited-node cannot go with --members")
	case c.groups > 0 && c.groups < s.Shard.Of:
		return fmt.Errorf("%s cannot be shared among %d ranks", human.Plural(c.groups, "group"), s.Shard.Of)
	}
	if c.groups == 0 && s.GUIDs != nil {
		return s.CheckGroups(len(s.GUIDs.GUIDs))
	}
	return s.CheckGroups(c.groups)
}

func (c *churn) Prepare(ctx context.Context, s *job.Session, l *job.Load) error {
	ports, err := s.Ports.For(ctx, l)
	if err != nil {
		return err
	}
	c.guids, c.groups = ports.Mine, cmp.Or(c.groups, len(ports.All))
	first, limit := s.Settings.Shard.Span(c.groups)
	switch c.first, c.count = first, limit-first; {
	case c.members > len(c.guids):
		return exit.Usagef("--members %d is more than the %s here", c.members, human.Plural(len(c.guids), "port"))
	case c.solicited && c.groups > len(ports.All):
		return exit.Usagef("--solicited-node makes one group for each port, so %s cannot have %d", human.Plural(len(ports.All), "port"), c.groups)
	case c.count*c.members > maxMemberships:
		return exit.Usagef("a round may have %s memberships, and this has %s", human.Count(maxMemberships), human.Count(c.count*c.members))
	}
	held := c.groups
	if c.members > 1 { // a group whose members two workers share can be there in two cycles
		held += max(s.Settings.Workers-1, 0)
	}
	if c.series, err = s.Groups.New(held); err != nil {
		return err
	}
	c.guids = c.guids[:min(len(c.guids), c.count*c.members)]
	s.Ports.Use(l, len(c.guids))
	c.requests, c.failures = newRequests(s), make(failures, len(c.guids))
	c.tasks, c.losses = make([]churnTask, c.count*c.members), newLosses(s, c.count*c.members)
	if err := c.chooseGroups(ctx, s, l); err != nil {
		return err
	}
	c.leaveRest = c.leave
	setJoinState(&c.create, c.joinState)
	setJoinState(&c.leave, c.leaveState)
	setJoinState(&c.leaveRest, c.joinState&^c.leaveState)
	return probeProxies(ctx, s, l, c.guids)
}

// chooseGroups sets the groups' parameters, and falls back on temporary groups where the real ones cannot be had.
func (c *churn) chooseGroups(ctx context.Context, s *job.Session, l *job.Load) error {
	if c.solicited && s.Target.Guarded {
		c.solicited = false
		s.Report.Warn("using temporary groups: the real solicited-node groups are live hosts', and take --force")
	}
	if c.solicited {
		b, err := broadcast(ctx, l, s.Settings.PKey())
		if c.solicited = b.MGID != (mad.GID{}); c.solicited || err != nil {
			c.setGroup(b)
			return err
		}
		s.Report.Warn("using temporary groups: the partition has no IPoIB broadcast group, and so takes no solicited-node groups")
	}
	return c.fitEveryPort(ctx, l)
}

func setJoinState(template *ring.MAD, state uint8) {
	record := mad.ParseMember(template[mad.HeaderSize:])
	record.JoinState = state
	record.Put(template[mad.HeaderSize:])
}

func (c *churn) passes() uint8 {
	if c.leaveState != c.joinState {
		return 3
	}
	return 2
}

func (c *churn) Work() job.Work {
	return job.Work{Passes: int64(c.passes()), SA: &engine.Load{
		Workload: c, Ops: []string{"create", "join", "leave", "leave-rest"}, Tasks: int64(len(c.tasks)), Exclusive: true, Lockstep: true,
	}}
}

// memberOf returns the group and the port of a task.
func (c *churn) memberOf(id int64) (mgid mad.GID, guid uint64) {
	if guid = c.guids[id%int64(len(c.guids))]; c.solicited {
		return mad.SolicitedNode(c.group.PKey, guid), guid
	}
	serial := int64(c.tasks[id].cycle)*int64(c.groups) + int64(c.first) + id/int64(c.members)
	return c.series.MGID(serial & (1<<48 - 1)), guid
}

func (c *churn) Start(t *engine.Task) bool {
	switch task := &c.tasks[t.ID]; {
	case task.pass == 0 && t.ID%int64(c.members) == 0:
		t.Op = opCreate
	case task.pass == 0 || task.mayBeMember():
		t.Op = opJoin + int(task.pass)
	default:
		c.endPass(task)
		return false
	}
	return true
}

func (c *churn) endPass(task *churnTask) {
	if task.pass = (task.pass + 1) % c.passes(); task.pass == 0 {
		if !task.stuck {
			task.cycle++
		}
		task.stuck = false
	}
}

func (c *churn) Fill(t *engine.Task, request *ring.MAD) {
	mgid, guid := c.memberOf(t.ID)
	if task := &c.tasks[t.ID]; !task.mayBeMember() {
		task.state, t.Step = unsure, wasOutside
	}
	c.member(request, [...]*ring.MAD{&c.create, &c.create, &c.leave, &c.leaveRest}[t.Op], &mgid, guid)
}

// wasOutside is the Step of a task whose port was no member before its join.
const wasOutside = 1

func (c *churn) Judge(t *engine.Task, reply []byte) engine.Verdict {
	mgid, guid := c.memberOf(t.ID)
	if t.Op >= opLeave {
		return c.losses.judgeLeave(t, reply, &mgid, guid, int(t.ID), c.tasks[t.ID].state == member)
	}
	verdict := judgeMember(t, reply, &mgid, guid)
	if verdict == engine.VerdictRefused {
		c.mlids.refused(mad.Status(t.Status))
	} else if verdict == engine.VerdictSucceeded && !c.mlids.saw(mad.MemberMLIDOf(reply[mad.HeaderSize:])) {
		return engine.VerdictWrong
	}
	return verdict
}

func (c *churn) Next(t *engine.Task, end engine.End) bool {
	task := &c.tasks[t.ID]
	failed := c.failures.note(int(t.ID)%len(c.guids), [...]step{stepCreate, stepJoin, stepLeave, stepLeave}[t.Op], t, end)
	switch joining := t.Op < opLeave; {
	case joining && !failed:
		if task.state = member; t.Op == opCreate {
			c.mlids.created.Add(1)
		}
	case joining && (end != engine.Refused || t.Unsure || t.Step != wasOutside):
		task.state = unsure
	case failed && !joining:
		task.state, task.stuck = unsure, true
	case !joining && c.leaveState != c.joinState && (t.Op == opLeave || task.stuck):
		task.state = unsure // the leave may have deleted the group, and with it the rest
	default:
		task.state = outside
	}
	c.endPass(task)
	return false
}

func (c *churn) Finish(ctx context.Context, s *job.Session, l *job.Load, _ bool) error {
	if c.requests == nil {
		return nil
	}
	c.failures.report(s, l, c.guids)
	known := len(s.Report.Result.Errors)
	// A member has all bits of the join state, or only those that its first leave has left.
	for _, state := range []uint8{c.joinState, c.joinState &^ c.leaveState} {
		if state == 0 {
			break
		}
		setJoinState(&c.leave, state)
		left, err := c.leaveAll(ctx, l, len(c.tasks), func(i int64) (mad.GID, endpoint, bool) {
			mgid, guid := c.memberOf(i)
			return mgid, endpoint{guid: guid}, c.tasks[i].mayBeMember()
		})
		if !c.solicited {
			leftBehind(s, left)
		} else if left > 0 {
			s.Report.Fail(human.Plural(left, "port") + " may still be in their solicited-node groups")
		}
		if err != nil {
			return err
		}
	}
	c.mlids.report(s)
	if len(s.Report.Result.Errors) > known {
		return nil // a group that still has members is no leak
	}
	if s.SMChanges() > 0 {
		s.Report.Warn("the MLIDs were not checked for a leak: a new SM starts with all of them free")
		return nil
	}
	solicited := map[mad.GID]bool{}
	for i := 0; c.solicited && i < len(c.guids); i++ {
		solicited[mad.SolicitedNode(c.group.PKey, c.guids[i])] = true
	}
	return c.mlids.findLeaks(ctx, s, l, func(mgid mad.GID) bool {
		group := int(mgid.GUID() & (1<<48 - 1) % uint64(c.groups))
		return solicited[mgid] || c.series.Has(mgid) && group >= c.first && group < c.first+c.count
	})
}
