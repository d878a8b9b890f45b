package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/option"
	"ibstress/mad"
	"ibstress/ring"
)

func init() {
	register[Failover]("do what all hosts do after a change of SM, and see whether they come back",
		"Every port does as Linux does: it joins the broadcast group and then its other groups, and meanwhile\n"+
			"asks for the paths to its peers. It sends each request up to 11 times, and after a failed join waits\n"+
			"2 s, doubling to 16 s. On a lab, --cause replaces the SM for real. On a real port the groups are\n"+
			"temporary. A typed -t, --retries, --window or --qps replaces the hosts' own timing.")
}

// Failover is the load failover: every port does what a Linux host does after a change of SM.
type Failover struct {
	// Cause is what happens to a lab's SM. Without one, all hosts start at once from empty groups.
	Cause job.Action
	// Groups is how many each host joins after the broadcast group, and Paths how many peers it has.
	Groups, Paths *int
	SolicitedNode bool
	GiveUp        time.Duration
}

// noCause leaves the SM alone.
const noCause job.Action = "none"

const (
	defaultGiveUp = 5 * time.Minute
	// maxHostTasks bounds the memory of a storm.
	maxHostTasks = 1 << 24
)

func (l *Failover) options() option.List {
	return option.List{
		{Name: "cause", Arg: "HOW", Value: option.OneOf(&l.Cause, noCause, job.Restart, job.Crash, job.Handover),
			Usage: "what starts the storm: none (the default), or on a lab the SM's restart, crash or handover"},
		{Name: "groups", Arg: "N", Value: option.Optional(&l.Groups, option.Whole(0, 1000)), Default: "2",
			Usage: "groups that every port joins after the broadcast group"},
		{Name: "solicited-node", Value: option.Bool(&l.SolicitedNode), Usage: "every port also joins an IPv6 group of its own"},
		{Name: "paths", Arg: "N", Value: option.Optional(&l.Paths, option.Whole(0, 1<<20)), Default: "4",
			Usage: "peers that every port resolves"},
		{Name: "give-up", Arg: "D", Value: option.One(&l.GiveUp, option.Duration(time.Millisecond, 24*time.Hour)),
			Usage: "when ports that are not back count as failed (default 5m)"},
	}
}

func (l Failover) replacesSM() bool { return l.Cause != "" && l.Cause != noCause }

// Kind implements job.Load. Its timeout is that of set-up, verification and clean-up.
func (l Failover) Kind() job.Kind {
	return job.Kind{
		Name: "failover", Safe: true, Timeout: hostTimeout, Storm: true, ReplacesSM: l.replacesSM(), Options: l.options(),
	}
}

// Check implements job.Checker.
func (l Failover) Check(s *job.Session) error {
	l.options().FillDefaults()
	if l.replacesSM() {
		if err := s.Plan.Config.CheckActions(lab.Action{Kind: string(l.Cause)}); err != nil {
			return fmt.Errorf("--cause %s: %w", l.Cause, err)
		}
		if s.Plan.Rank.Of > 1 {
			return errors.New("with --cause each rank would replace the SM: run one, which can speak for every port")
		}
	}
	return s.CheckGroups(1 + *l.Groups)
}

// Prepare implements job.Load.
func (l Failover) Prepare(ctx context.Context, s *job.Session) (_ job.Work, err error) {
	l.options().FillDefaults()
	f := &failover{
		Failover: l, groups: *l.Groups, paths: *l.Paths, giveUp: cmp.Or(l.GiveUp, defaultGiveUp),
		policies: hostPolicies(s.Pace), requests: newRequests(s),
	}
	if f.roster, err = f.resolve(ctx); err == nil && f.paths > 0 {
		err = f.explainLimited(s)
	}
	if err != nil || len(f.mine) == 0 {
		return job.Work{}, err
	}
	if tasks := len(f.mine) * f.requestsPerHost(); tasks > maxHostTasks {
		return job.Work{}, exit.Usagef("a storm may have %s requests at once, and this has %s: lower --paths",
			human.Count(maxHostTasks), human.Count(tasks))
	}
	if possible, err := f.chooseRequests(ctx); err != nil || !possible {
		return job.Work{}, err
	}
	f.failures = make(failures, len(f.mine))
	f.departures = make(departures, len(f.all))
	f.tried = make([]int32, len(f.mine))
	f.describe()
	s.Finally(f.finish)
	err = f.setUp(ctx)
	return f.nextStorm(), err
}

// failover is a running Failover. Its workload is hosts, and a storm is each of its rounds.
type failover struct {
	Failover
	groups, paths int
	giveUp        time.Duration
	policies      []engine.Policy

	*requests
	roster
	// ipoib says that the groups are the real ones, and ownLIDs that each port asks for itself.
	ipoib, ownLIDs bool
	series         job.Groups
	joinMain       ring.MAD
	notes          []string
	failures       failures
	departures     departures
	// tried counts the groups that each port may be in.
	tried []int32
	// before marks the memberships of a shared lab that were there before the run, and are put back after it.
	before []bool
	// latest is the storm that has run, and is not yet verified.
	latest *storm
}

// joins counts a port's groups.
func (f *failover) joins() int {
	if f.SolicitedNode {
		return 2 + f.groups
	}
	return 1 + f.groups
}

// requestsPerHost counts a host's joins, paths and ClassPortInfo.
func (f *failover) requestsPerHost() int { return f.joins() + f.paths + 1 }

// setUp brings the groups to where the first storm begins.
func (f *failover) setUp(ctx context.Context) (err error) {
	s := f.session
	if !f.ipoib {
		held := 1 + f.groups
		if f.SolicitedNode {
			held += len(f.all)
		}
		f.series, err = s.TemporaryGroups(held)
	} else if !s.Run.OwnTarget {
		err = f.startEmpty(ctx)
	}
	if err == nil && !f.ownLIDs {
		err = probeProxies(ctx, s, f.guids())
	}
	if err == nil && f.replacesSM() {
		err = f.beforeTakeover(ctx)
	}
	return err
}

// chooseRequests takes the real groups and the ports' own LIDs where no live host has them.
// It reports whether a host can come back at all, and else fails every port.
func (f *failover) chooseRequests(ctx context.Context) (possible bool, err error) {
	s, pkey := f.session, f.session.PKey()
	ours := !s.Guarded() && (s.Run.Target.OwnLIDs || s.Plan.Config.IsLab())
	f.ipoib = ours && (f.replacesSM() || !slices.ContainsFunc(s.Plan.Sessions(), f.isRival))
	path := mad.Path{PKey: pkey, NumbPath: 1}
	if f.ipoib {
		group, err := broadcast(ctx, s, pkey)
		if err != nil {
			return false, err
		}
		if group.MGID == (mad.GID{}) {
			for _, port := range f.mine {
				s.FailPort(port.guid, fmt.Sprintf("partition 0x%04x has no IPoIB broadcast group, so no host can come back: "+
					"give it the flag ipoib in partitions.conf", pkey&0x7fff))
			}
			return false, nil
		}
		f.ownLIDs = s.Run.Target.OwnLIDs
		path.TClass = group.TClass
		group.PKey = pkey
		f.setGroup(group)
		mad.Message(f.create[:]).SetMask(mad.IPoIBJoinMask)
		join := mad.Member{PKey: pkey, JoinState: mad.FullMember}
		join.Put(s.Request(&f.joinMain, mad.Set, mad.AttrMCMember, mad.BroadcastJoinMask))
	} else {
		err = f.fitEveryPort(ctx)
		f.joinMain = f.create // nobody has made this one beforehand
	}
	path.Put(s.Request(&f.pathByGID, mad.Get, mad.AttrPath, mad.IPoIBPathMask))
	return true, err
}

// ipoibLoad is a load that may change the members of IPoIB's groups.
type ipoibLoad interface {
	// changesIPoIB says whether it does, of a host's groups with or without the solicited-node one.
	changesIPoIB(s *job.Session, solicited bool) bool
}

func (Failover) changesIPoIB(*job.Session, bool) bool            { return true }
func (l Rereg) changesIPoIB(s *job.Session, _ bool) bool         { return !l.Private && l.groupIn(s).IsIPoIB() }
func (l Churn) changesIPoIB(_ *job.Session, solicited bool) bool { return l.SolicitedNode && solicited }

// isRival reports whether another load is in IPoIB's groups too, so that each would take out the other's members.
func (f *failover) isRival(other *job.Session) bool {
	load, ok := other.Pace.Load.(ipoibLoad)
	return ok && other != f.session && load.changesIPoIB(other, f.SolicitedNode)
}

// describe says how these hosts differ from Linux's.
func (f *failover) describe() {
	pace := f.session.Pace
	timing := job.Paced{Timeout: pace.Timeout, Retries: pace.Retries, Window: pace.Window, QPS: pace.QPS}
	if typed := timing.Options(true).Given().Names(); len(typed) > 0 {
		f.notes = append(f.notes, "these are not Linux's hosts: their timing is set by --"+strings.Join(typed, ", --"))
	}
	if !f.ownLIDs {
		f.notes = append(f.notes,
			"one port asked for all, as their proxy: that leaves out a whole fabric's requests in flight at once")
	}
	if !f.ipoib {
		f.notes = append(f.notes, "the groups were temporary: that leaves out the SM's rules and options for IPoIB's groups")
	}
}

// sender returns port i of mine, with a LID only if it asks for itself.
func (f *failover) sender(i int) endpoint {
	if f.ownLIDs {
		return f.mine[i]
	}
	return endpoint{guid: f.mine[i].guid}
}

// groupOf returns group n of port i of mine. The real ones are broadcast, all-hosts, all-nodes and more of IPv4's.
func (f *failover) groupOf(i, n int) mad.GID {
	pkey, own := f.group.PKey, n > f.groups
	switch {
	case !f.ipoib && own:
		return f.series.MGID(int64(n + f.first + i))
	case !f.ipoib:
		return f.series.MGID(int64(n))
	case own:
		return mad.SolicitedNode(pkey, f.mine[i].guid)
	case n == 0:
		return mad.BroadcastOf(pkey)
	case n == 1:
		return mad.IPv4Group(pkey, 1)
	case n == 2:
		return mad.AllNodes(pkey)
	}
	return mad.IPv4Group(pkey, 0x0fff_0000|uint32(n)) // 239.255.0.0/16
}

func (f *failover) fillJoin(request *ring.MAD, i, n int) {
	template, mgid := &f.create, f.groupOf(i, n)
	if n == 0 {
		template = &f.joinMain
	}
	f.member(request, template, &mgid, f.mine[i].guid)
}

// beforeTakeover makes the hosts members, and has the lab get ready. A join that is refused now fails in the storm.
func (f *failover) beforeTakeover(ctx context.Context) error {
	for i := range f.tried {
		f.tried[i] = int32(f.joins())
	}
	if err := f.join(ctx, "setup", nil); err != nil {
		return err
	}
	return labError(ctx, f.session.Run.Target.Fabric.Prepare(ctx, lab.Action{Kind: string(f.Cause)}))
}

// labError tells an interrupt from a lab that has failed.
func labError(ctx context.Context, err error) error {
	return cmp.Or(context.Cause(ctx), exit.Unavailable(err))
}

func (f *failover) nextStorm() job.Work {
	work := newStorm(f).work()
	work.Verify = func(ctx context.Context) error { return f.concludeLatest(ctx, true) }
	work.Again = f.again
	return work
}

// concludeLatest concludes the storm that has run, if that is still to do.
func (f *failover) concludeLatest(ctx context.Context, whole bool) error {
	if f.latest == nil {
		return nil
	}
	return f.latest.conclude(ctx, whole)
}

// again verifies a round, and brings the groups to where the next begins.
func (f *failover) again(ctx context.Context) (job.Work, error) {
	err := f.concludeLatest(ctx, true)
	switch {
	case err != nil:
	case f.replacesSM():
		err = f.beforeTakeover(ctx)
	default:
		_, err = f.empty(ctx) // finish tries again, and reports what remains
	}
	return f.nextStorm(), err
}

func (f *failover) finish(ctx context.Context, whole bool) error {
	s := f.session
	err := f.concludeLatest(ctx, whole)
	if s.Run.OwnTarget { // its groups go with it, and a collapsed SM would take long to answer
		return err
	}
	left, leaveErr := f.empty(ctx)
	if !f.ipoib {
		leftBehind(s, left)
	} else if left > 0 {
		s.Fail(human.Plural(left, "membership") + " of the IPoIB groups may remain")
	}
	if leaveErr == nil && slices.Contains(f.before, true) {
		leaveErr = f.join(ctx, "restore", f.before)
	}
	return cmp.Or(err, leaveErr)
}
