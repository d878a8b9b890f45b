package engine_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"ibstress/engine"
	"ibstress/internal/model"
	"ibstress/mad"
	"ibstress/results"
	"ibstress/ring"
)

// storm is a workload in which each port joins the broadcast group, and then
// asks for the path to itself. It so uses both queues, and its replies name the port.
type storm struct {
	guids []uint64
	// mixedUp counts replies that were credited to another port's request.
	mixedUp atomic.Int64
	ends    [engine.Unfinished]atomic.Int64
}

const (
	opJoin = iota
	opPath
)

func (*storm) Start(*engine.Task) bool { return true }

func (s *storm) gid(t *engine.Task) mad.GID { return mad.MakeGID(mad.DefaultPrefix, s.guids[t.ID]) }

func (s *storm) Fill(t *engine.Task, request *ring.MAD) {
	if t.Op == opJoin {
		join := mad.Member{MGID: mad.Broadcast, PortGID: s.gid(t), JoinState: mad.FullMember}
		join.Put(mad.Request(request, mad.Set, mad.AttrMCMember, mad.JoinMask, 0).Data())
		return
	}
	path := mad.Path{SGID: s.gid(t), DGID: s.gid(t)}
	path.Put(mad.Request(request, mad.Get, mad.AttrPath, mad.PathSGID|mad.PathDGID, 0).Data())
}

func (s *storm) Judge(t *engine.Task, reply []byte) engine.Verdict {
	if !mad.Holds(reply, mad.PathSize) {
		return engine.VerdictMalformed
	}
	about := mad.ParsePath(reply[mad.HeaderSize:]).SGID
	if t.Op == opJoin {
		about = *mad.MemberPortOf(reply[mad.HeaderSize:])
	}
	if about != s.gid(t) {
		s.mixedUp.Add(1)
	}
	if t.Status != 0 {
		return engine.VerdictRefused
	}
	return engine.VerdictSucceeded
}

func (s *storm) Next(t *engine.Task, end engine.End) bool {
	s.ends[end].Add(1)
	t.Op++
	return t.Op == opPath
}

// atOnce drives a load whose tasks are all due at the start.
type atOnce struct {
	tasks *engine.Launcher
	// left counts the share's tasks that have not ended, and launched says that they have begun.
	left     int64
	launched bool
}

// shares is a workload that hands the end of each task to its share's driver.
type shares struct {
	engine.Workload
	drivers []*atOnce
}

func (d *atOnce) Drive(int64) (time.Duration, bool) {
	for id := d.tasks.First; id < d.tasks.Limit && !d.launched; id++ {
		d.tasks.Launch(engine.Task{ID: id})
	}
	d.launched = true
	return 0, d.left == 0
}

func (s *shares) Next(t *engine.Task, end engine.End) bool {
	more := s.Workload.Next(t, end)
	for _, d := range s.drivers {
		if !more && t.ID >= d.tasks.First && t.ID < d.tasks.Limit {
			d.left--
		}
	}
	return more
}

// sendAtOnce makes all tasks of a load due at the start.
func sendAtOnce(l *engine.Load) {
	s := &shares{Workload: l.Workload}
	l.Workload = s
	l.NewDriver = func(tasks *engine.Launcher) engine.Driver {
		if tasks.First == 0 { // a new phase
			s.drivers = nil
		}
		d := &atOnce{tasks: tasks, left: tasks.Limit - tasks.First}
		s.drivers = append(s.drivers, d)
		return d
	}
}

// tap stands between a worker and its transport. It counts what passes, and can change the limits.
type tap struct {
	engine.Transport
	limits         engine.Limits
	sent, received int64
	// deepest is the most requests that were without a reply at once.
	deepest int64
	// take, if set, says how much of a batch may be sent, or fails.
	take func(n int) (int, error)
	// onSend and onReceive, if set, see what has passed.
	onSend    func(out *ring.Outbox, n int)
	onReceive func(in *ring.Inbox)
}

func (t *tap) Limits() engine.Limits { return t.limits }

func (t *tap) Send(out *ring.Outbox) (n int, err error) {
	all := out.Len
	defer func() { out.Len = all }()
	if t.take != nil {
		if out.Len, err = t.take(all); err != nil {
			return 0, err
		}
	}
	n, err = t.Transport.Send(out)
	if t.sent += int64(n); t.onSend != nil {
		t.onSend(out, n)
	}
	t.deepest = max(t.deepest, t.sent-t.received)
	return n, err
}

func (t *tap) Receive(in *ring.Inbox) (bool, error) {
	more, err := t.Transport.Receive(in)
	if t.received += int64(len(in.Arrivals)); t.onReceive != nil {
		t.onReceive(in)
	}
	return more, err
}

// rig is an engine on a model.
type rig struct {
	t       *testing.T
	sa      *model.SA
	taps    []*tap
	config  engine.Config
	engine  *engine.Engine
	work    *storm
	guarded bool
	// load is one round of the storm, for a test to adjust.
	load engine.Load
}

// newRig is for a test in a synctest bubble, whose clock stands still while anything can run.
func newRig(t *testing.T, ports, workers int, faults model.Faults) *rig {
	return rigOn(t, model.Config{Ports: ports, Faults: faults, VirtualTime: true}, workers)
}

func rigOn(t *testing.T, c model.Config, workers int) *rig {
	sa, ports := model.New(c), c.Ports
	local, _, _ := sa.Local()
	r := &rig{t: t, sa: sa, work: &storm{guids: sa.GUIDs()}}
	r.config.Responder = mad.SA{Local: mad.MakeGID(mad.DefaultPrefix, local)}
	for range workers {
		conn := sa.Connect()
		r.taps = append(r.taps, &tap{Transport: conn, limits: conn.Limits()})
	}
	r.load = engine.Load{
		Name: "storm", Workload: r.work, Ops: []string{"join", "path"}, Tasks: int64(ports), Exclusive: true,
		Pace: engine.Pace{Rounds: 1}, Timeout: 10 * time.Second, Retries: 3,
	}
	return r
}

// outcome is a phase, and the sum of its operations.
type outcome struct {
	results.Phase
	results.Totals
	err error
}

// try runs the load and any others as a phase, and checks all that must hold however it ends.
func (r *rig) try(ctx context.Context, others ...*engine.Load) outcome {
	r.t.Helper()
	if r.engine == nil {
		for _, t := range r.taps {
			r.config.Transports = append(r.config.Transports, t)
		}
		var err error
		if r.engine, err = engine.New(r.config); err != nil {
			r.t.Fatal(err)
		}
	}
	var o outcome
	var sent, received int64
	for _, t := range r.taps {
		sent, received = sent-t.sent, received-t.received
	}
	o.Phase, o.err = r.engine.Run(ctx, engine.Phase{Name: "test", Guarded: r.guarded, Loads: append([]*engine.Load{&r.load}, others...)})
	for _, t := range r.taps {
		sent, received = sent+t.sent, received+t.received
	}
	all := o.Probes
	for i := range o.Loads {
		totals := audit(r.t, &o.Loads[i])
		if all.Add(totals.Requests); i == 0 {
			o.Totals = totals
		}
	}
	if all.Sent != sent || all.Sent != all.Answered+all.TimedOut+all.Abandoned {
		r.t.Errorf("the wire saw %d requests, and the counts are %+v", sent, all)
	}
	if s := o.Strays; !r.taps[0].limits.Expires && received != all.Answered+s.Late+s.Repeated+s.Foreign+s.Malformed {
		r.t.Errorf("the wire saw %d replies, and the counts are %d and %+v", received, all.Answered, s)
	}
	if n := r.work.mixedUp.Load(); n > 0 {
		r.t.Errorf("%d replies were credited to the wrong request", n)
	}
	return o
}

// run is try for a phase that must end by itself, without an error.
func (r *rig) run(others ...*engine.Load) outcome {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Hour)
	defer cancel()
	o := r.try(ctx, others...)
	if o.err != nil {
		r.t.Fatalf("%v, after %+v", o.err, o.Requests)
	}
	return o
}

// audit checks that the counts, histograms and timeline of a load agree.
func audit(t *testing.T, l *results.Load) results.Totals {
	t.Helper()
	total, err := l.Totals()
	if err != nil {
		t.Fatal(err)
	}
	var statuses int64
	for _, s := range total.Statuses {
		statuses += s.Count
	}
	var line results.Interval
	for _, step := range l.Timeline {
		line.Sent, line.TimedOut = line.Sent+step.Sent, line.TimedOut+step.TimedOut
		line.Succeeded, line.Failed = line.Succeeded+step.Succeeded, line.Failed+step.Failed
		line.LengthNS, line.Latency.Count = line.LengthNS+step.LengthNS, line.Latency.Count+step.Latency.Count
		line.Latency.Max = max(line.Latency.Max, step.Latency.Max)
	}
	q := total.Requests
	for what, pair := range map[string][2]int64{
		"requests and their ends":        {q.Sent, q.Answered + q.TimedOut + q.Abandoned},
		"first attempts and operations":  {q.Sent - q.Retried, total.Operations() - total.Unsent},
		"replies and statuses":           {q.Answered, statuses},
		"replies and their latencies":    {q.Answered, total.Attempt.Count},
		"operations and their latencies": {total.Operations(), total.Latency.Count},
		"the timeline's requests":        {q.Sent, line.Sent},
		"the timeline's timeouts":        {q.TimedOut, line.TimedOut},
		"the timeline's successes":       {total.Succeeded, line.Succeeded},
		"the timeline's failures":        {total.Failures(), line.Failed},
		"the timeline's latencies":       {total.Latency.Count, line.Latency.Count},
		"the timeline's longest latency": {total.Latency.Max, line.Latency.Max},
		"the timeline's length":          {l.DurationNS, line.LengthNS},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s: %d and %d", what, pair[0], pair[1])
		}
	}
	return total
}

// after runs f once the time has passed, unless the test ends first.
func after(t *testing.T, d time.Duration, f func()) {
	timer := time.AfterFunc(d, f)
	t.Cleanup(func() { timer.Stop() })
}
