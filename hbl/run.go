package hbl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"ibstress/engine"
	"ibstress/hbl/internal/driver"
	"ibstress/internal/human"
	"ibstress/results"
	"ibstress/ring"
)

// Outcome is what a load recorded.
type Outcome struct {
	// Start is the origin of the load's timeline.
	Start time.Time
	// Load has an operation for each step.
	Load     results.Load
	Findings []results.Finding
	// Failures are the calls that failed, mostly as *CallError. Each ended its
	// operation on its port; the others went on.
	Failures []error
	// Unreached counts the ports on which no cycle was completed, and none failed.
	Unreached int
	// Report is the text of a Check.
	Report string
}

// run is what the workers of a load share.
type run struct {
	Config
	session *Session
	stop    atomic.Bool
	// names are those of the steps in use, and index gives a step's position among them.
	names    []string
	index    [stepCount]int
	findings []results.Finding
	// resets counts the QPs that EBUSY sent back to RESET.
	resets atomic.Int64
	check  *checker
}

// lane is one operation on one port, as far as it is one worker's.
type lane struct {
	port *port
	op   Op
	// build is the cycle's steps, without the destroy.
	build []step
	// rounds is how many cycles remain, and keep is how many objects outlive each.
	rounds int64
	keep   int
	// planned is how many calls an open-loop load has yet to make.
	planned int64
	// held are the live objects, the oldest first. The last is newest.
	held         ring.Queue[driver.Handle]
	newest, qpCQ driver.Handle
	cycled       bool
	failure      error
}

// Run runs a load until it is done or ctx ends, and then destroys its objects.
// It calls c.Begin and finishes c.Progress exactly once, whatever happens. Even
// with an error it returns what was recorded.
func (s *Session) Run(ctx context.Context, c Config) (Outcome, error) {
	c.setDefaults(s)
	r := &run{Config: c, session: s}
	defer c.Progress.Finish()
	var leave func() error
	err := s.Accepts(c)
	if err == nil {
		leave, err = s.admit(ctx, &c)
	}
	if err != nil {
		return Outcome{Start: engine.Gate(1, c.Begin)().Start}, err
	}
	defer context.AfterFunc(ctx, func() { r.stop.Store(true) })()
	r.stop.Store(ctx.Err() != nil)
	if c.Check {
		r.check = new(checker)
	}
	workers := r.plan()
	r.prepare(workers)
	begin := engine.Gate(len(workers), c.Begin)
	err = engine.RunPinned(len(workers), c.CPUs, func(i int) error {
		workers[i].calls = s.library.Thread()
		workers[i].begin(begin(), i, len(workers))
		workers[i].work()
		return nil
	})
	c.Progress.Finish()
	if err == nil && r.stop.Load() {
		err = context.Cause(ctx)
	}
	outcome, addErr := r.collect(workers)
	return outcome, errors.Join(err, addErr, leave())
}

// share returns part i of total, cut into parts that are as even as can be.
func share[N int | int64](total N, i, parts int) N {
	if N(i) < total%N(parts) {
		return total/N(parts) + 1
	}
	return total / N(parts)
}

// plan deals the ports out in blocks, so that a worker keeps to few devices.
// With more workers than ports, several share a port's rounds and live objects.
func (r *run) plan() []*worker {
	s := r.session
	lanes := make([][]*lane, r.Workers)
	for i, p := range s.ports {
		first := i * r.Workers / len(s.ports)
		sharers := max((i+1)*r.Workers/len(s.ports)-first, 1)
		if r.Fill > 0 || r.Check || s.reopens(r.Ops) { // ports may share a limit, so they take turns
			first, sharers = slices.Index(s.devices, p.device)%r.Workers, 1
		}
		for _, op := range r.Ops {
			for j, l := range r.lanesFor(p, op, sharers) {
				lanes[first+j] = append(lanes[first+j], l)
			}
		}
	}
	for _, op := range r.Ops {
		for _, st := range op.steps(s.options.Generic, r.QPState) {
			r.index[st], r.names = len(r.names), append(r.names, stepNames[st])
		}
	}
	var workers []*worker
	for _, own := range lanes {
		if len(own) > 0 {
			workers = append(workers, newWorker(r, own, r.Progress))
		}
	}
	return workers
}

func (r *run) lanesFor(p *port, op Op, sharers int) []*lane {
	s := r.session
	if reason := s.lacks(p.device, op); reason != "" {
		r.find("skipped_"+op.key(), 1, fmt.Sprintf("skipped %s: %s", op, reason))
		return nil
	}
	if op.single() {
		sharers = 1
	}
	rounds := int64(endless)
	if r.Rounds > 0 {
		rounds, sharers = min(r.Rounds, endless), int(min(int64(sharers), r.Rounds))
	}
	build, live := op.steps(s.options.Generic, r.QPState), 0
	calls := int64(len(build))
	if op != Query {
		build, live = build[:len(build)-1], r.liveOn(p, op, sharers)
	}
	lanes := make([]*lane, sharers)
	for i := range lanes {
		keep := share(live, i, sharers)
		lanes[i] = &lane{
			port: p, op: op, build: build, rounds: share(rounds, i, sharers),
			keep: keep, held: ring.NewQueue[driver.Handle](max(keep+1, r.Fill)), planned: endless,
		}
		if r.Fill == 0 && rounds < endless/calls {
			lanes[i].planned = lanes[i].rounds * calls
		}
	}
	return lanes
}

// liveOn cuts Live down to what leaves each worker room to create.
func (r *run) liveOn(p *port, op Op, sharers int) int {
	if r.Live == 0 {
		return 0
	}
	room := r.session.capacity(p, op) - sharers
	if op == CQ {
		room-- // for the QPs' CQ, which another load may make at any time
	}
	return max(min(r.Live, room), 0)
}

// findLive reports how many objects of a kind the ports really keep.
func (r *run) findLive(op Op, kept map[*port]int, short bool) {
	least := r.Live
	var most, holds int
	for p, n := range kept {
		least = min(least, n)
		most = max(most, n)
		holds = max(holds, r.session.capacity(p, op))
	}
	count := human.Plural(most, opTable[op].noun)
	if least < most {
		count = human.Count(least) + " to " + count
	}
	text := fmt.Sprintf("kept %s alive on each port", count)
	if least < r.Live {
		why := "a port holds " + human.Count(holds)
		if short {
			why = "no more could be made"
		}
		text += fmt.Sprintf(", not %s: %s", human.Count(r.Live), why)
	}
	r.find("live_"+op.key(), float64(least), text)
}

// find adds a finding, unless it is there already.
func (r *run) find(name string, value float64, text string) {
	if f := (results.Finding{Name: name, Value: value, Text: text}); !slices.Contains(r.findings, f) {
		r.findings = append(r.findings, f)
	}
}

// prepare makes what must exist before the clock starts. Its calls stay out of the result.
func (r *run) prepare(workers []*worker) {
	calls, unlock := r.session.thread()
	defer unlock()
	var maker *worker
	if r.Live > 0 {
		maker = newWorker(r, nil, new(engine.Progress))
		maker.calls, maker.clock = calls, engine.Clock{Start: time.Now()}
	}
	var kept [opCount]map[*port]int
	var short [opCount]bool
	for _, w := range workers {
		for _, l := range w.lanes {
			if l.op == QP {
				l.qpCQ, l.failure = l.port.sharedCQ(calls)
			}
			if r.Live == 0 || l.op == Query {
				continue
			}
			made := 0
			for made < l.keep && l.failure == nil && !r.stop.Load() && maker.build(l) {
				made++
			}
			if kept[l.op] == nil {
				kept[l.op] = map[*port]int{}
			}
			kept[l.op][l.port] += made
			short[l.op] = short[l.op] || made < l.keep
		}
	}
	for op := range opCount {
		if kept[op] != nil {
			r.findLive(op, kept[op], short[op])
		}
	}
}

// collect destroys what the workers still hold, and adds their records up.
func (r *run) collect(workers []*worker) (Outcome, error) {
	o := Outcome{Start: workers[0].clock.Start, Load: results.Load{Unit: results.Calls}}
	calls, unlock := r.session.thread()
	defer unlock()
	var errs []error
	var fills []filling
	reached := map[*port]bool{}
	for _, w := range workers {
		w.calls = calls
		for _, l := range w.lanes {
			w.release(l)
			if l.cycled || l.failure != nil {
				reached[l.port] = true
			}
			if l.failure != nil {
				o.Failures = append(o.Failures, l.failure)
			}
		}
		errs, fills = append(errs, o.Load.Add(w.result(), 0)), append(fills, w.fills...)
	}
	o.Unreached = len(r.session.ports) - len(reached)
	if n := r.resets.Load(); n > 0 {
		r.find("qp_resets", float64(n), fmt.Sprintf("the driver answered a move to RTR or RTS with EBUSY %s. "+
			"That resets the QP and logs a kernel error; taking it up again from INIT is part of the step's latency",
			human.Plural(n, "time")))
	}
	o.Findings = slices.Concat(r.findings, fillFindings(fills))
	if r.Check {
		o.Report = r.check.report(r)
	}
	return o, errors.Join(errs...)
}
