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
	"ibstress/internal/settings"
	"ibstress/mad"
	"ibstress/ring"
)

func init() {
	register(&job.Kind{
		Name: "failover", SA: true, Usage: "do what all hosts do after a change of SM, and see whether they come back",
		Help: "Every port does as Linux does: it joins the broadcast group and then its other groups, and meanwhile\n" +
			"asks for the paths to its peers. It sends each request up to 11 times, and after a failed join waits\n" +
			"2 s, doubling to 16 s. On a lab, --cause replaces the SM for real. On a real port the groups are\n" +
			"temporary. A typed -t, --retries, --window or --qps replaces the hosts' own timing.",
		New: func() job.Job { return &failover{cause: causeNone, giveUp: 5 * time.Minute} },
	})
}

// causeNone is the cause that leaves the SM alone.
const causeNone = "none"

// maxHostTasks bounds the memory of a storm.
const maxHostTasks = 1 << 24

// failover is the job of failover. Its workload is hosts, and storm follows each round.
type failover struct {
	groups, paths int
	solicited     bool
	cause         string
	giveUp        time.Duration
	seed          uint64
	policies      []engine.Policy

	session *job.Session
	*requests
	fabric
	// ipoib says that the groups are the real ones, and ownLIDs that each port asks for itself.
	ipoib, ownLIDs bool
	series         job.Groups
	joinMain       ring.MAD
	notes          []string
	failures       failures
	blame          blame
	// tried counts the groups that each port may be in.
	tried []int32
	// before marks the memberships of a shared lab that were there before the run, and are put back after it.
	before []bool
	// latest is the storm that has run, and is not yet verified.
	latest *storm
}

func (f *failover) Options() []option.Option {
	return []option.Option{
		{Name: "cause", Arg: "HOW", Usage: "what starts the storm: none (the default), or on a lab the SM's restart, crash or handover",
			Parse: option.OneOf(&f.cause, causeNone, lab.Restart, lab.Crash, lab.Handover)},
		{Name: "groups", Arg: "N", Default: "2", Usage: "groups that every port joins after the broadcast group", Parse: option.Int(&f.groups, 0, 1000)},
		{Name: "solicited-node", Usage: "every port also joins an IPv6 group of its own", Parse: option.Bool(&f.solicited)},
		{Name: "paths", Arg: "N", Default: "4", Usage: "peers that every port resolves", Parse: option.Int(&f.paths, 0, 1<<20)},
		{Name: "give-up", Arg: "D", Usage: "when ports that are not back count as failed (default 5m)", Parse: option.Duration(&f.giveUp, time.Millisecond, 24*time.Hour)},
	}
}

func (f *failover) replacesSM() bool { return f.cause != causeNone }

// joins counts a port's groups.
func (f *failover) joins() int {
	if f.solicited {
		return 2 + f.groups
	}
	return 1 + f.groups
}

// requestsPerHost counts a host's joins, paths and ClassPortInfo.
func (f *failover) requestsPerHost() int { return f.joins() + f.paths + 1 }

func (f *failover) Check(s *settings.Run, l *job.Load) error {
	f.seed, f.policies = l.Seed, hostPolicies(l)
	if !l.Options.Given("timeout") {
		l.Timeout = hostTimeout // of set-up, verification and clean-up
	}
	if f.replacesSM() {
		if err := s.Target.CheckActions(lab.Action{Kind: f.cause}); err != nil {
			return fmt.Errorf("--cause %s: %w", f.cause, err)
		}
		if s.Shard.Of > 1 {
			return errors.New("with --cause each rank would replace the SM: run one, which can speak for every port")
		}
	}
	return s.CheckGroups(1 + f.groups)
}

func (f *failover) Prepare(ctx context.Context, s *job.Session, l *job.Load) (err error) {
	f.session, f.requests = s, newRequests(s)
	if err := f.chooseRequests(ctx, s, l); err != nil {
		return err
	}
	if f.fabric, err = f.resolve(ctx, s, l); err == nil && f.paths > 0 {
		err = f.explainLimited(s)
	}
	if err != nil {
		return err
	}
	if tasks := len(f.mine) * f.requestsPerHost(); tasks > maxHostTasks {
		return exit.Usagef("a storm may have %s requests at once, and this has %s: lower --paths", human.Count(maxHostTasks), human.Count(tasks))
	}
	f.failures, f.blame, f.tried = make(failures, len(f.mine)), make(blame, len(f.all)), make([]int32, len(f.mine))
	if !f.ipoib {
		held := 1 + f.groups
		if f.solicited {
			held += len(f.all)
		}
		f.series, err = s.Groups.New(held)
	}
	if f.ipoib && !s.OwnTarget {
		err = f.startEmpty(ctx, l)
	}
	if err == nil && !f.ownLIDs {
		err = probeProxies(ctx, s, l, f.guids())
	}
	if f.describe(l); err == nil && f.replacesSM() {
		err = f.beforeTakeover(ctx, l)
	}
	return err
}

// chooseRequests takes the real groups and the ports' own LIDs where no live host has them.
func (f *failover) chooseRequests(ctx context.Context, s *job.Session, l *job.Load) (err error) {
	var b mad.Member
	pkey, t := s.Settings.PKey(), s.Target
	if !t.Guarded && (t.OwnLIDs || s.Settings.Target.IsLab()) && (f.replacesSM() || !slices.ContainsFunc(s.Loads, f.rival)) {
		b, err = broadcast(ctx, l, pkey)
	}
	if f.ipoib = b.MGID != (mad.GID{}); f.ipoib {
		f.ownLIDs, b.PKey = t.OwnLIDs, pkey
		f.setGroup(b)
		mad.Message(f.create[:]).SetMask(mad.IPoIBJoinMask)
		(&mad.Member{PKey: pkey, JoinState: mad.FullMember}).Put(mad.Request(&f.joinMain, mad.Set, mad.AttrMCMember, mad.BroadcastJoinMask, f.key).Data())
	} else if err == nil {
		err = f.fitEveryPort(ctx, l)
		f.joinMain = f.create // nobody has made this one beforehand
	}
	(&mad.Path{PKey: pkey, NumbPath: 1, TClass: b.TClass}).Put(mad.Request(&f.pathByGID, mad.Get, mad.AttrPath, mad.IPoIBPathMask, f.key).Data())
	return err
}

// rival reports whether another load is in IPoIB's groups too, so that each would take out the other's members.
func (f *failover) rival(l *job.Load) bool {
	switch other := l.Job.(type) {
	case *failover:
		return other != f
	case *rereg:
		return !other.private && other.mgid.IsIPoIB()
	case *churn:
		return other.solicited && f.solicited
	}
	return false
}

// describe says how these hosts differ from Linux's.
func (f *failover) describe(l *job.Load) {
	typed := slices.DeleteFunc([]string{"timeout", "retries", "window", "qps"}, func(name string) bool { return !l.Options.Given(name) })
	if len(typed) > 0 {
		f.notes = append(f.notes, "these are not Linux's hosts: their timing is set by --"+strings.Join(typed, ", --"))
	}
	if !f.ownLIDs {
		f.notes = append(f.notes, "one port asked for all, as their proxy: that leaves out a whole fabric's requests in flight at once")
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
func (f *failover) beforeTakeover(ctx context.Context, l *job.Load) error {
	if len(f.mine) == 0 {
		return nil
	}
	for i := range f.tried {
		f.tried[i] = int32(f.joins())
	}
	if err := f.join(ctx, l, "setup", nil); err != nil {
		return err
	}
	return labError(ctx, f.session.Target.Fabric.Prepare(ctx, lab.Action{Kind: f.cause}))
}

// labError tells an interrupt from a lab that has failed.
func labError(ctx context.Context, err error) error {
	return cmp.Or(context.Cause(ctx), exit.Unavailable(err))
}

func (f *failover) Work() job.Work {
	if len(f.mine) == 0 {
		return job.Work{}
	}
	return newStorm(f).work()
}

// Verify concludes the latest storm, if that is still to do.
func (f *failover) Verify(ctx context.Context, l *job.Load) error {
	if f.latest == nil {
		return nil
	}
	return f.latest.conclude(ctx, l, true)
}

// Reset verifies a round, and brings the groups to where the next begins.
func (f *failover) Reset(ctx context.Context, _ *job.Session, l *job.Load) error {
	if err := f.Verify(ctx, l); err != nil {
		return err
	}
	if f.replacesSM() {
		return f.beforeTakeover(ctx, l)
	}
	_, err := f.empty(ctx, l) // Finish tries again, and reports what remains
	return err
}

func (f *failover) Finish(ctx context.Context, s *job.Session, l *job.Load, whole bool) (err error) {
	if f.latest != nil {
		err = f.latest.conclude(ctx, l, whole)
	}
	if s.OwnTarget { // its groups go with it, and a collapsed SM would take long to answer
		return err
	}
	left, leaveErr := f.empty(ctx, l)
	if !f.ipoib {
		leftBehind(s, left)
	} else if left > 0 {
		s.Report.Fail(human.Plural(left, "membership") + " of the IPoIB groups may remain")
	}
	if leaveErr == nil && slices.Contains(f.before, true) {
		leaveErr = f.join(ctx, l, "restore", f.before)
	}
	return cmp.Or(err, leaveErr)
}
