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
)

func init() {
	register[Failover]("do what all hosts do after a change of SM, and see whether they come back",
		"Every port does as Linux does, in each of its partitions: it joins the broadcast group and then its other\n"+
			"groups, and meanwhile asks for the paths to its peers. It sends each request up to 11 times, and after a\n"+
			"failed join waits 2 s, doubling to 16 s. On a lab, --cause happens for real, and a host starts again at\n"+
			"every event at its port. On a real port the groups are temporary. A typed -t, --retries, --window or --qps\n"+
			"replaces the hosts' own timing.")
}

// Failover is the load failover: every port does what a Linux host does after a change of SM.
type Failover struct {
	// Cause is what happens in a lab. Without one, all hosts start at once from empty groups.
	Cause job.Action
	// Node is the switch or host of a Reboot, and BootSpread the time over which hosts boot after a PowerOn.
	Node       string
	BootSpread time.Duration
	// Groups is how many each interface joins after the broadcast group, and Paths how many peers it has.
	Groups, Paths *int
	// SolicitedNode adds a group for each interface. Unset, it does where the groups are the real ones.
	SolicitedNode *bool
	Stack         HostStack
	GiveUp        time.Duration
}

// noCause leaves the fabric alone.
const noCause job.Action = "none"

const (
	defaultGiveUp     = 5 * time.Minute
	defaultBootSpread = 2 * time.Minute
	// maxHostTasks bounds the memory of a storm.
	maxHostTasks = 1 << 24
)

func (l *Failover) options() option.List {
	length := option.Duration(time.Millisecond, 24*time.Hour)
	return option.List{
		{Name: "cause", Arg: "HOW",
			Value: option.OneOf(&l.Cause, noCause, job.Restart, job.Crash, job.Stop, job.Handover, job.Failback,
				job.PowerOn, job.Reboot),
			Usage: "what starts the storm: none (the default), or on a lab the SM's restart, crash, stop, handover " +
				"or failback; the power-on of all hosts; or the reboot of a --node"},
		{Name: "node", Arg: "NODE", Value: option.Text(&l.Node),
			Usage: "the switch or host to reboot: a name, a description or a GUID"},
		{Name: "boot-spread", Arg: "D", Value: option.One(&l.BootSpread, length),
			Usage: "the time over which hosts boot after a power-on (default 2m)"},
		{Name: "groups", Arg: "N", Value: option.Optional(&l.Groups, option.Whole(0, 1000)), Default: "2",
			Usage: "groups that every interface joins after the broadcast group"},
		{Name: "solicited-node", Value: option.Optional(&l.SolicitedNode, option.Switch),
			Usage: "every interface also joins an IPv6 group of its own (the default, but for temporary groups)"},
		{Name: "paths", Arg: "N", Value: option.Optional(&l.Paths, option.Whole(0, 1<<20)), Default: "4",
			Usage: "peers that every interface resolves"},
		{Name: "host-stack", Arg: "NAME", Value: option.OneOf(&l.Stack, Linux, OFED), Default: string(Linux),
			Usage: "whose limit on SA requests the hosts have: linux (128) or ofed (16)"},
		{Name: "give-up", Arg: "D", Value: option.One(&l.GiveUp, length),
			Usage: "when ports that are not back count as failed (default 5m)"},
	}
}

func (l Failover) hasCause() bool { return l.Cause != "" && l.Cause != noCause }

// action returns the cause as a lab carries it out.
func (l Failover) action() lab.Action {
	a := lab.Action{Kind: string(l.Cause), Node: l.Node, WithStandby: true}
	if l.Cause == job.PowerOn {
		a.Duration = cmp.Or(l.BootSpread, defaultBootSpread)
	}
	return a
}

// Kind implements job.Load. Its timeout is that of set-up, verification and clean-up.
func (l Failover) Kind() job.Kind {
	return job.Kind{
		Name: "failover", Safe: true, Timeout: hostTimeout, Storm: true, Disturbs: l.hasCause(), Options: l.options(),
	}
}

// Check implements job.Checker.
func (l Failover) Check(s *job.Session) error {
	l.options().FillDefaults()
	giveUp := cmp.Or(l.GiveUp, defaultGiveUp)
	switch last := max(s.Plan.StageOf(s).LastEvent(), l.action().Duration); {
	case (l.Cause == job.Reboot) != (l.Node != ""):
		return errors.New("--cause reboot and --node go together")
	case l.BootSpread != 0 && l.Cause != job.PowerOn:
		return errors.New("--boot-spread is for --cause power-on")
	case last >= giveUp:
		return fmt.Errorf("the last event or boot is at %v, and the hosts are given up at %v: raise --give-up", last, giveUp)
	case !l.hasCause():
	case s.Plan.Rank.Of > 1:
		return errors.New("each rank would bring the --cause about: run one, which can speak for every port")
	default:
		if err := s.Plan.Config.CheckActions(l.action()); err != nil {
			return fmt.Errorf("--cause %s: %w", l.Cause, err)
		}
	}
	return s.CheckGroups(1 + *l.Groups)
}

// failover is a running Failover: its hosts, which last through all of its storms.
type failover struct {
	Failover
	groups, paths int
	solicited     bool
	giveUp        time.Duration
	policies      []engine.Policy
	// watches says that the hosts hear of events, ipoib that their groups are the
	// real ones, and ownLIDs that each port asks for itself.
	watches, ipoib, ownLIDs bool
	// reaches is nil unless the fabric shows its tables.
	reaches     func(fromLID, toLID uint16) bool
	hasSwitches bool
	series      job.Groups
	notes       []string

	*requests
	roster
	// index has each port's place in all.
	index      map[uint64]int32
	partitions []partition
	hosts      []host
	interfaces []ipoibInterface
	// needs has the requests of all hosts, of which one has mostRequests at most.
	needs        []request
	mostRequests int

	failures   failures
	departures departures
	// before marks the memberships of a shared lab that were there before the run, and are put back after it.
	before []bool
	// latest is the storm that has run, and is not yet verified.
	latest *storm
}

// Prepare implements job.Load.
func (l Failover) Prepare(ctx context.Context, s *job.Session) (job.Work, error) {
	f := newFailover(l, s)
	find := f.findProxied
	if f.ownLIDs {
		find = f.findOnFabric
	}
	if err := find(ctx); err != nil {
		return job.Work{}, err
	}
	if len(f.partitions) == 0 || len(f.mine) == 0 {
		for _, port := range f.mine {
			s.FailPort(port.guid, f.causeNoIPoIB())
		}
		return job.Work{}, nil
	}
	if n := f.countRequests(); n > maxHostTasks {
		return job.Work{}, exit.Usagef("a storm may have %s requests at once, and this has %s: lower --paths",
			human.Count(maxHostTasks), human.Count(n))
	}
	f.layOut()
	f.index = make(map[uint64]int32, len(f.all))
	for i, port := range f.all {
		f.index[port.guid] = int32(i)
	}
	for i, port := range f.mine {
		f.hosts[i].lid = port.lid
	}
	f.failures = make(failures, len(f.mine))
	f.departures = make(departures, len(f.all))
	s.Finally(f.finish)
	err := f.setUp(ctx)
	return f.nextStorm(), err
}

// newFailover takes the real groups and the ports' own LIDs where no live host has them.
func newFailover(l Failover, s *job.Session) *failover {
	l.options().FillDefaults()
	f := &failover{
		Failover: l, groups: *l.Groups, paths: *l.Paths, giveUp: cmp.Or(l.GiveUp, defaultGiveUp),
		policies: hostPolicies(s.Pace), requests: newRequests(s),
	}
	t := s.Run.Target
	f.watches = !s.Guarded() && (t.OwnLIDs || s.Plan.Config.IsLab())
	f.ipoib = f.watches && (f.hasCause() || !slices.ContainsFunc(s.Plan.Sessions(), f.isRival))
	f.solicited = *cmp.Or(l.SolicitedNode, &f.ipoib)
	f.ownLIDs = f.ipoib && t.OwnLIDs
	if f.ownLIDs {
		f.reaches = t.Reaches
		f.hasSwitches = t.Fabric.Status().Fabric.Switches > 0
	}
	f.describe()
	return f
}

// ipoibLoad is a load that may change the members of IPoIB's groups.
type ipoibLoad interface {
	changesIPoIB(s *job.Session) bool
}

func (Failover) changesIPoIB(*job.Session) bool  { return true }
func (l Rereg) changesIPoIB(s *job.Session) bool { return !l.Private && l.groupIn(s).IsIPoIB() }
func (l Churn) changesIPoIB(*job.Session) bool   { return l.SolicitedNode }

// isRival reports whether another load is in IPoIB's groups too, so that each would take out the other's members.
func (f *failover) isRival(other *job.Session) bool {
	load, ok := other.Pace.Load.(ipoibLoad)
	return ok && other != f.session && load.changesIPoIB(other)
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

// setUp brings the groups to where the first storm begins.
func (f *failover) setUp(ctx context.Context) (err error) {
	s := f.session
	if !f.ipoib {
		held := 1 + f.groups
		if f.solicited {
			held += len(f.all)
		}
		f.series, err = s.TemporaryGroups(held)
	} else if !s.Run.OwnTarget {
		err = f.startEmpty(ctx)
	}
	if err == nil && !f.ownLIDs {
		err = probeProxies(ctx, s, f.guids())
	}
	if err == nil && f.hasCause() {
		err = f.beforeCause(ctx)
	}
	return err
}

// beforeCause makes the hosts members, and has the lab get ready. A join that is refused now is repeated in the storm.
func (f *failover) beforeCause(ctx context.Context) error {
	if err := f.becomeMembers(ctx); err != nil {
		return err
	}
	fabric := f.session.Run.Target.Fabric
	fabric.Settle(ctx, f.giveUp) // until the switches carry the groups
	return labError(ctx, fabric.Prepare(ctx, f.action()))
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
	case f.hasCause():
		err = f.beforeCause(ctx)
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
		leaveErr = f.restore(ctx)
	}
	return cmp.Or(err, leaveErr)
}
