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
	"ibstress/mad"
	"ibstress/results"
	"ibstress/ring"
)

func init() {
	register[Churn]("create and delete multicast groups, and watch the MLIDs",
		"Each round creates fresh groups, all of them, and then deletes them. At the end every MLID that\n"+
			"was handed out must be free again.")
}

// Churn is the load mcm-churn: each round creates fresh groups, and deletes them.
type Churn struct {
	// Groups is those of all ranks. Unset, there is one for each port.
	Groups, Members       int
	JoinState, LeaveState uint8
	// SolicitedNode names each group after its member, as IPv6 does.
	SolicitedNode bool
	// Window is as in Paced.
	Window int
}

// maxMemberships bounds the memory of a round.
const maxMemberships = 1 << 22

// churn is the workload of Churn. A task is one member of one group. All go
// through the same passes: they join, they leave, and, if the leave state is
// not the join state, they leave with the rest.
type churn struct {
	Churn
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

func parseGroupCount(text string) (int, error) {
	if text == "ports" {
		return 0, nil
	}
	return option.Whole(1, maxMemberships).Parse(text)
}

func (l *Churn) options() option.List {
	return option.List{
		{Name: "groups", Arg: "N", Value: option.One(&l.Groups, option.Form[int]{Parse: parseGroupCount}), Default: "ports",
			Usage: "groups in a round; ports means one for each port, as IPv6 makes"},
		{Name: "members", Arg: "M", Value: option.Int(&l.Members, 1, maxMemberships), Default: "1",
			Usage: "ports in each group"},
		{Name: "solicited-node", Value: option.Bool(&l.SolicitedNode),
			Usage: "use the ports' real IPv6 groups; on a real fabric only with --force"},
		{Name: "join-state", Arg: "BITS", Value: option.Int(&l.JoinState, 1, 15), Default: "1",
			Usage: "1 full member, 2 non-member, 4 send-only non-member, 8 send-only full member"},
		{Name: "leave-state", Arg: "BITS", Value: option.Int(&l.LeaveState, 1, 15),
			Usage: "what a leave clears; a second leave clears the rest (default: the join state)"},
	}
}

func (l Churn) withDefaults() Churn {
	l.options().FillDefaults()
	l.LeaveState = cmp.Or(l.LeaveState, l.JoinState)
	return l
}

// Kind implements job.Load.
func (l Churn) Kind() job.Kind {
	return job.Kind{Name: "mcm-churn", Safe: true, Window: l.Window, Options: l.options()}
}

// Check implements job.Checker.
func (l Churn) Check(s *job.Session) error {
	l = l.withDefaults()
	switch ranks := s.Plan.Rank.Of; {
	case l.JoinState&(mad.FullMember|mad.SendOnlyFullMember) == 0:
		return fmt.Errorf("--join-state %d cannot create a group: it needs bit 1 or bit 8", l.JoinState)
	case l.LeaveState&^l.JoinState != 0:
		return fmt.Errorf("--leave-state %d has a bit that --join-state %d lacks", l.LeaveState, l.JoinState)
	case l.LeaveState != l.JoinState && s.Guarded():
		return errors.New("a leave state other than the join state can leak MLIDs until the SM restarts; " +
			"on a real fabric that needs --force")
	case l.SolicitedNode && l.Members > 1:
		return errors.New("a solicited-node group has one member, so --solicited-node cannot go with --members")
	case l.Groups > 0 && l.Groups < ranks:
		return fmt.Errorf("%s cannot be shared among %d ranks", human.Plural(l.Groups, "group"), ranks)
	case l.Groups == 0 && s.Plan.List != nil:
		return s.CheckGroups(len(s.Plan.List.GUIDs))
	}
	return s.CheckGroups(l.Groups)
}

// Prepare implements job.Load.
func (l Churn) Prepare(ctx context.Context, s *job.Session) (job.Work, error) {
	c := &churn{Churn: l.withDefaults(), requests: newRequests(s)}
	if err := c.share(ctx); err != nil {
		return job.Work{}, err
	}
	c.failures = make(failures, len(c.guids))
	c.tasks = make([]churnTask, c.count*c.Members)
	c.losses = newLosses(s, len(c.tasks))
	if err := c.chooseGroups(ctx, s); err != nil {
		return job.Work{}, err
	}
	c.leaveRest = c.leave
	setJoinState(&c.create, c.JoinState)
	setJoinState(&c.leave, c.LeaveState)
	setJoinState(&c.leaveRest, c.JoinState&^c.LeaveState)
	s.Finally(c.finish)
	load := &engine.Load{
		Workload: c, Ops: []string{"create", "join", "leave", "leave-rest"},
		Tasks: int64(len(c.tasks)), Exclusive: true, Lockstep: true,
	}
	return job.Work{SA: load, Passes: int64(c.passes())}, probeProxies(ctx, s, c.guids)
}

// share finds this rank's groups, and the ports that it needs for them.
func (c *churn) share(ctx context.Context) error {
	s := c.session
	ports, err := s.Ports(ctx)
	if err != nil {
		return err
	}
	c.Groups = cmp.Or(c.Groups, len(ports.All))
	first, limit := s.Plan.Rank.Span(c.Groups)
	c.first, c.count = first, limit-first
	memberships := c.count * c.Members
	switch {
	case c.Members > len(ports.Mine):
		return exit.Usagef("--members %d is more than the %s here", c.Members, human.Plural(len(ports.Mine), "port"))
	case c.SolicitedNode && c.Groups > len(ports.All):
		return exit.Usagef("--solicited-node makes one group for each port, so %s cannot have %d",
			human.Plural(len(ports.All), "port"), c.Groups)
	case memberships > maxMemberships:
		return exit.Usagef("a round may have %s memberships, and this has %s",
			human.Count(maxMemberships), human.Count(memberships))
	}
	c.guids = ports.Mine[:min(len(ports.Mine), memberships)]
	s.UsePorts(len(c.guids))
	held := c.Groups
	if c.Members > 1 { // a group whose members two workers share can be there in two cycles
		held += max(s.Plan.Workers-1, 0)
	}
	c.series, err = s.TemporaryGroups(held)
	return err
}

// chooseGroups sets the groups' parameters, and falls back on temporary groups where the real ones cannot be had.
func (c *churn) chooseGroups(ctx context.Context, s *job.Session) error {
	if c.SolicitedNode && s.Guarded() {
		c.SolicitedNode = false
		s.Warn("using temporary groups: the real solicited-node groups are live hosts', and take --force")
	}
	if c.SolicitedNode {
		b, err := broadcast(ctx, s, s.PKey())
		c.SolicitedNode = b.MGID != (mad.GID{})
		if c.SolicitedNode || err != nil {
			c.setGroup(b)
			return err
		}
		s.Warn("using temporary groups: the partition has no IPoIB broadcast group, " +
			"and so takes no solicited-node groups")
	}
	return c.fitEveryPort(ctx)
}

func setJoinState(template *ring.MAD, state uint8) {
	mad.PutMemberState(template[mad.HeaderSize:], state)
}

func (c *churn) passes() uint8 {
	if c.LeaveState != c.JoinState {
		return 3
	}
	return 2
}

// memberOf returns the group and the port of a task.
func (c *churn) memberOf(id int64) (mgid mad.GID, guid uint64) {
	guid = c.guids[id%int64(len(c.guids))]
	if c.SolicitedNode {
		return mad.SolicitedNode(c.group.PKey, guid), guid
	}
	serial := int64(c.tasks[id].cycle)*int64(c.Groups) + int64(c.first) + id/int64(c.Members)
	return c.series.MGID(serial & (1<<48 - 1)), guid
}

func (c *churn) Start(t *engine.Task) bool {
	switch task := &c.tasks[t.ID]; {
	case task.pass == 0 && t.ID%int64(c.Members) == 0:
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
	task.pass = (task.pass + 1) % c.passes()
	if task.pass == 0 {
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
		sure := c.tasks[t.ID].state == member
		return c.losses.weigh(t, c.judgeLeave(t, reply, &mgid, guid, sure), int(t.ID), sure)
	}
	verdict := c.judgeJoin(t, reply, &c.create, &mgid, guid, nil)
	switch verdict {
	case engine.VerdictRefused:
		c.mlids.refused(mad.Status(t.Status))
	case engine.VerdictSucceeded:
		c.mlids.saw(mad.MemberMLIDOf(reply[mad.HeaderSize:]))
	}
	return verdict
}

func (c *churn) Next(t *engine.Task, end engine.End) bool {
	task := &c.tasks[t.ID]
	failed := c.failures.note(int(t.ID)%len(c.guids), [...]step{stepCreate, stepJoin, stepLeave, stepLeave}[t.Op], t, end)
	switch joining := t.Op < opLeave; {
	case joining && !failed:
		task.state = member
		if t.Op == opCreate {
			c.mlids.created.Add(1)
		}
	case joining && (end != engine.Refused || t.Unsure || t.Step != wasOutside):
		task.state = unsure
	case failed && !joining:
		task.state, task.stuck = unsure, true
	case !joining && c.LeaveState != c.JoinState && (t.Op == opLeave || task.stuck):
		task.state = unsure // the leave may have deleted the group, and with it the rest
	default:
		task.state = outside
	}
	c.endPass(task)
	return false
}

func (c *churn) finish(ctx context.Context, _ bool) error {
	s := c.session
	c.failures.report(s, c.guids)
	known := len(s.Run.Result.Errors)
	// A member has all bits of the join state, or only those that its first leave has left.
	for _, state := range []uint8{c.JoinState, c.JoinState &^ c.LeaveState} {
		if state == 0 {
			break
		}
		setJoinState(&c.leave, state)
		left, err := c.leaveAll(ctx, len(c.tasks), func(i int64) (mad.GID, endpoint, bool) {
			mgid, guid := c.memberOf(i)
			return mgid, endpoint{guid: guid}, c.tasks[i].mayBeMember()
		})
		if !c.SolicitedNode {
			leftBehind(s, left)
		} else if left > 0 {
			s.Fail(human.Plural(left, "port") + " may still be in their solicited-node groups")
		}
		if err != nil {
			return err
		}
	}
	c.mlids.report(s)
	if len(s.Run.Result.Errors) > known {
		return nil // a group that still has members is no leak
	}
	if s.Run.SMChanges() > 0 {
		s.Find(results.FindingUnverified, 1, "the MLIDs were not checked for a leak: a new SM starts with all of them free")
		return nil
	}
	solicited := map[mad.GID]bool{}
	for i := 0; c.SolicitedNode && i < len(c.guids); i++ {
		solicited[mad.SolicitedNode(c.group.PKey, c.guids[i])] = true
	}
	return c.mlids.findLeaks(ctx, s, func(mgid mad.GID) bool {
		group := int(mgid.GUID() & (1<<48 - 1) % uint64(c.Groups))
		return solicited[mgid] || c.series.Has(mgid) && group >= c.first && group < c.first+c.count
	})
}
