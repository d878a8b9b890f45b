package workload

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"ibstress/engine"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/mad"
	"ibstress/results"
	"ibstress/ring"
)

func init() {
	register[Rereg]("re-register ports in a multicast group; or create, join or leave it",
		"With none of -c, -j and -l, every port first joins, unmeasured. In each measured round every port\n"+
			"leaves and joins again, and at the end every membership is verified.")
}

// Rereg is the load mcm-rereg: in each round, every port leaves a multicast group and joins it again.
type Rereg struct {
	// Group is the partition's IPoIB broadcast group if it is nil. With Create, a zero one asks the SA for a new group.
	Group *mad.GID
	// One of Create, Join and Leave makes it do only that.
	Create, Join, Leave bool
	// Private takes a temporary group.
	Private bool
	// These describe a new group, as InfiniBand encodes them.
	Rate, MTU, SL uint8
	QKey          *uint32
	// Window is as in Paced.
	Window int
}

func parseGroup(text string) (mad.GID, error) {
	mgid, err := mad.ParseGID(text)
	if err == nil && mgid != (mad.GID{}) && !mgid.IsMulticast() {
		err = fmt.Errorf("%s is no multicast GID: those begin with ff", text)
	}
	return mgid, err
}

func (l *Rereg) options() option.List {
	return option.List{
		{Name: "group", Short: "g", Arg: "MGID", Value: option.Optional(&l.Group, option.Form[mad.GID]{Parse: parseGroup}),
			Usage: "the group, in IPv6 form; :: with -c asks the SA for a new one (default: the IPoIB broadcast group)"},
		{Name: "create", Short: "c", Value: option.Bool(&l.Create), Usage: "create the group, and join every port"},
		{Name: "join", Short: "j", Value: option.Bool(&l.Join), Usage: "only join"},
		{Name: "leave", Short: "l", Value: option.Bool(&l.Leave), Usage: "only leave"},
		{Name: "private", Value: option.Bool(&l.Private), Usage: "use a temporary group, and remove it afterwards"},
		{Name: "rate", Short: "r", Arg: "CODE", Value: option.Int(&l.Rate, 0, 63),
			Usage: "a new group's encoded rate, such as 3 for 10 Gb/s (for a rate of requests see --qps)"},
		{Name: "mtu", Short: "m", Arg: "CODE", Value: option.Int(&l.MTU, 0, 5),
			Usage: "a new group's encoded MTU, from 1 for 256 bytes to 5 for 4096"},
		{Name: "sl", Short: "s", Arg: "N", Value: option.Int(&l.SL, 0, 15), Usage: "a new group's service level"},
		{Name: "qkey", Arg: "KEY", Value: option.Optional(&l.QKey, option.Hex[uint32](0, math.MaxUint32)),
			Default: fmt.Sprintf("%#x", mad.IPoIBQKey), Usage: "a new group's Q_Key"},
	}
}

// Kind implements job.Load.
func (l Rereg) Kind() job.Kind {
	return job.Kind{Name: "mcm-rereg", Safe: true, Once: !l.reregisters(), Window: l.Window, Options: l.options()}
}

// groupIn returns the group that the user has asked for, in a session's partition.
func (l Rereg) groupIn(s *job.Session) mad.GID {
	return *cmp.Or(l.Group, new(mad.BroadcastOf(s.PKey())))
}

func (l Rereg) reregisters() bool { return !l.Create && !l.Join && !l.Leave }

// Check implements job.Checker.
func (l Rereg) Check(s *job.Session) error {
	mgid, named, pace := l.groupIn(s), l.Group != nil, s.Pace
	switch {
	case l.Create && l.Join, l.Create && l.Leave, l.Join && l.Leave:
		return errors.New("give at most one of -c, -j and -l")
	case l.Private && named:
		return errors.New("--private makes up a group, so it cannot go with -g")
	case mgid == mad.GID{} && !l.Create:
		return errors.New("-g :: asks the SA for a new group, and so needs -c")
	case mgid == mad.GID{} && s.Plan.Rank.Of > 1:
		return errors.New("with -g :: each rank would get a group of its own: name the group, or use --private")
	case l.Rate == 1:
		return errors.New("-r 1 is no encoded rate: they begin with 2, for 2.5 Gb/s")
	case l.Leave && (pace.Warmup > 0 || pace.Rounds > 1 || pace.Duration > 0 && pace.Rounds == 0):
		return errors.New("a port can leave only once, so -l takes no --warmup and runs one round")
	case s.Guarded() && mgid.IsIPoIB() && !l.Private && (named || !l.reregisters()):
		return fmt.Errorf("%v is an IPoIB group, and a proxy leave can cut a live host off from it: "+
			"use --private or -g, or --force to go on", mgid)
	}
	return nil
}

// membership is what is known of a port's membership.
type membership uint8

const (
	untouched membership = iota
	unsure               // a request is on its way, or had no answer
	member
	outside
	absent // its leave was refused as that of no member
)

// rereg is the workload of Rereg. A task is a port.
type rereg struct {
	Rereg
	mgid mad.GID

	*requests
	guids    []uint64
	state    []membership
	failures failures
	losses   losses
	// live lists the ports of the measured phase: those that passed set-up.
	live []int32
	// anchor is a port that holds the group open for a lone member, or 0.
	anchor uint64
	ops    []step
	// back has an entry for each of guids.
	back  backTimes
	facts groupFacts
}

func (r *rereg) work() job.Work {
	if len(r.live) == 0 {
		return job.Work{}
	}
	load := &engine.Load{Workload: r, Tasks: int64(len(r.live)), Exclusive: true, KeepOne: r.reregisters()}
	for _, op := range r.ops {
		load.Ops = append(load.Ops, op.String())
	}
	return job.Work{SA: load, Expect: r.expectTree, Amend: func(l *results.Load) {
		if !r.Leave {
			l.Back = r.back.result(r.guids)
		}
		clear(r.back) // a warm-up's times are not the measured phase's
	}}
}

// A task's Scratch is its port's membership before the operation. Its Step is set once its join has found that the group is gone.
const recreate = 1

func (r *rereg) Start(*engine.Task) bool { return true }

func (r *rereg) templateOf(t *engine.Task) *ring.MAD {
	switch op := r.ops[t.Op]; {
	case op == stepLeave:
		return &r.leave
	case op == stepCreate || t.Step == recreate:
		return &r.create
	}
	return &r.join
}

func (r *rereg) Fill(t *engine.Task, request *ring.MAD) {
	port := r.live[t.ID]
	if t.Attempt == 0 {
		t.Scratch = uint64(r.state[port])
		r.state[port] = unsure
	}
	r.member(request, r.templateOf(t), &r.mgid, r.guids[port])
}

func (r *rereg) Judge(t *engine.Task, reply []byte) engine.Verdict {
	guid := r.guids[r.live[t.ID]]
	if r.ops[t.Op] == stepLeave {
		sure := membership(t.Scratch) == member
		return r.losses.weigh(t, r.judgeLeave(t, reply, &r.mgid, guid, sure), int(r.live[t.ID]), sure)
	}
	if mad.Status(t.Status) == mad.TooFewComponents && !r.Join {
		t.Step = recreate
		r.facts.remade.Store(true)
	}
	return r.judgeJoin(t, reply, r.templateOf(t), &r.mgid, guid, &r.facts)
}

func (r *rereg) Next(t *engine.Task, end engine.End) bool {
	port, op := int(r.live[t.ID]), r.ops[t.Op]
	switch {
	case end.Failed():
		r.failures.note(port, op, t, end)
		if end == engine.Refused && !t.Unsure && op != stepLeave {
			r.state[port] = membership(t.Scratch)
		}
	case end == engine.Expected && t.Scratch == uint64(untouched):
		r.state[port] = absent
	case op == stepLeave:
		r.state[port] = outside
	default:
		r.state[port] = member
	}
	if t.Round == 0 {
		r.back[port].note(t, end)
		r.back[port].complete = t.Op+1 == len(r.ops)
	}
	// Even a port whose leave has failed joins, so that it ends as a member.
	t.Op++
	if t.Op < len(r.ops) {
		return true
	}
	r.failures.note(port, op, t, end)
	return false
}
