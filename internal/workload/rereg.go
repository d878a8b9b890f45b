package workload

import (
	"errors"
	"fmt"

	"ibstress/engine"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/mad"
	"ibstress/results"
	"ibstress/ring"
)

func init() {
	register(&job.Kind{
		Name: "mcm-rereg", SA: true, Usage: "re-register ports in a multicast group; or create, join or leave it",
		Help: "With none of -c, -j and -l, every port first joins, unmeasured. In each measured round every port\n" +
			"leaves and joins again, and at the end every membership is verified.",
		New: func() job.Job { return new(rereg) },
	})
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

// rereg is the job of mcm-rereg, and the workload of its measured phase.
type rereg struct {
	create, join, leave, private bool
	mgid                         mad.GID
	rate, mtu, sl                uint8
	qkey                         uint32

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
	back backTimes
}

func (r *rereg) Options() []option.Option {
	return []option.Option{
		{Name: "group", Short: "g", Arg: "MGID", Usage: "the group, in IPv6 form; :: with -c asks the SA for a new one (default: the IPoIB broadcast group)", Parse: func(s string) (err error) {
			if r.mgid, err = mad.ParseGID(s); err == nil && r.mgid != (mad.GID{}) && !r.mgid.IsMulticast() {
				err = fmt.Errorf("%s is no multicast GID: those begin with ff", s)
			}
			return err
		}},
		{Name: "create", Short: "c", Usage: "create the group, and join every port", Parse: option.Bool(&r.create)},
		{Name: "join", Short: "j", Usage: "only join", Parse: option.Bool(&r.join)},
		{Name: "leave", Short: "l", Usage: "only leave", Parse: option.Bool(&r.leave)},
		{Name: "private", Usage: "use a temporary group, and remove it afterwards", Parse: option.Bool(&r.private)},
		{Name: "rate", Short: "r", Arg: "CODE", Usage: "a new group's encoded rate, such as 3 for 10 Gb/s (for a rate of requests see --qps)", Parse: option.Int(&r.rate, 0, 63)},
		{Name: "mtu", Short: "m", Arg: "CODE", Usage: "a new group's encoded MTU, from 1 for 256 bytes to 5 for 4096", Parse: option.Int(&r.mtu, 0, 5)},
		{Name: "sl", Short: "s", Arg: "N", Usage: "a new group's service level", Parse: option.Int(&r.sl, 0, 15)},
		{Name: "qkey", Arg: "KEY", Default: "0xb1b", Usage: "a new group's Q_Key", Parse: option.Int(&r.qkey, 0, 1<<32-1)},
	}
}

func (r *rereg) Check(s *settings.Run, l *job.Load) error {
	named := l.Options.Given("group")
	if !named {
		r.mgid = mad.BroadcastOf(s.PKey())
	}
	switch {
	case r.create && r.join, r.create && r.leave, r.join && r.leave:
		return errors.New("give at most one of -c, -j and -l")
	case r.private && named:
		return errors.New("--private makes up a group, so it cannot go with -g")
	case r.mgid == mad.GID{} && !r.create:
		return errors.New("-g :: asks the SA for a new group, and so needs -c")
	case r.mgid == mad.GID{} && s.Shard.Of > 1:
		return errors.New("with -g :: each rank would get a group of its own: name the group, or use --private")
	case r.rate == 1:
		return errors.New("-r 1 is no encoded rate: they begin with 2, for 2.5 Gb/s")
	case r.leave && (l.Warmup > 0 || l.Rounds > 1 || l.Duration > 0 && !l.Options.Given("rounds")):
		return errors.New("a port can leave only once, so -l takes no --warmup and runs one round")
	case s.Guarded() && r.mgid.IsIPoIB() && !r.private && (named || !r.reregisters()):
		return fmt.Errorf("%v is an IPoIB group, and a proxy leave can cut a live host off from it: use --private or -g, or --force to go on", r.mgid)
	}
	return nil
}

func (r *rereg) reregisters() bool { return !r.create && !r.join && !r.leave }

func (r *rereg) Work() job.Work {
	if len(r.live) == 0 {
		return job.Work{}
	}
	load := &engine.Load{Workload: r, Tasks: int64(len(r.live)), Exclusive: true, KeepOne: r.reregisters()}
	for _, op := range r.ops {
		load.Ops = append(load.Ops, op.String())
	}
	return job.Work{SA: load, Amend: func(l *results.Load) {
		if !r.leave {
			l.Back = r.back.result(r.guids)
		}
		clear(r.back) // a warm-up's times are not the measured phase's
	}}
}

// A task's Step is set once its join has found that the group is gone.
const recreate = 1

func (r *rereg) Start(*engine.Task) bool { return true }

func (r *rereg) Fill(t *engine.Task, request *ring.MAD) {
	port := r.live[t.ID]
	template := &r.requests.join
	if op := r.ops[t.Op]; op == stepLeave {
		template = &r.requests.leave
	} else if op == stepCreate || t.Step == recreate {
		template = &r.requests.create
	}
	if t.Attempt == 0 {
		t.Scratch, r.state[port] = uint64(r.state[port]), unsure
	}
	r.member(request, template, &r.mgid, r.guids[port])
}

func (r *rereg) Judge(t *engine.Task, reply []byte) engine.Verdict {
	guid := r.guids[r.live[t.ID]]
	if r.ops[t.Op] == stepLeave {
		return r.losses.judgeLeave(t, reply, &r.mgid, guid, int(r.live[t.ID]), membership(t.Scratch) == member)
	}
	if mad.Status(t.Status) == mad.TooFewComponents && !r.join {
		t.Step = recreate
	}
	return judgeMember(t, reply, &r.mgid, guid)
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
	if t.Op++; t.Op < len(r.ops) {
		return true
	}
	r.failures.note(port, op, t, end)
	return false
}
