package results_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	rt "ibstress/internal/resulttest"
	"ibstress/results"
)

// run is a result of one load, made ready to be changed: 64 ports, and 1,000 operations of 10 ms in a second.
type run struct {
	*results.Result
	load *results.Load
	op   *results.Op
}

func newRun(t *testing.T) run {
	r := rt.Simple(t, time.Second, repeated(1000, 10*ms)...)
	l := &r.Phases[0].Loads[0]
	return run{r, l, &l.Ops[0]}
}

func histogram(latencies ...time.Duration) results.Histogram {
	return rt.Load("", ms, latencies...).Ops[0].Latency
}

// roundTrips has the replies of the load take one time, apart from the fastest.
func (r run) roundTrips(fastest, others time.Duration) {
	r.op.Attempt = histogram(append(repeated(999, others), fastest)...)
}

// held keeps so many requests in flight for the whole load.
func (r run) held(by results.Bottleneck, inFlight int) {
	r.load.Window = results.Window{Min: inFlight, Max: inFlight, Final: inFlight}
	r.load.Held = results.Held{By: by, InFlight: float64(inFlight), RoundTrips: 1e9 / float64(r.op.Attempt.P50)}
}

func (r run) paced(qps float64) {
	r.load.Plan = &results.Plan{QPS: qps, BehindNS: int64(9 * ms)}
	r.load.Window = results.Window{Min: 512, Max: 512, Final: 512}
}

func (r run) giveUp(n int64) {
	r.op.Succeeded -= n
	r.op.Failed += n
}

func (r run) losePorts(n int) { r.Ports.Failed = make([]results.FailedPort, n) }

func (r run) allBack() { r.load.Back = rt.Back(64, rt.Ramp(64, ms)...) }

// takeover makes the load a storm after a restart, in which the lab kept its SM from a CPU for own.
func (r run) takeover(open, own time.Duration) {
	r.load.Storm = true
	r.load.Failover = &results.Failover{Cause: "restart", DownNS: 1, OpenNS: int64(open)}
	r.SM = &results.SMUsage{SMSetup: &results.SMSetup{Stages: []results.Stage{{Name: results.StageQoS, OwnNS: int64(own)}}}}
}

// laterTakeover adds a phase of a canary, in which a new SM takes over.
func (r run) laterTakeover() {
	later := rt.Phase("later", canary(time.Second, ms))
	later.Start = rt.Start.Add(time.Second)
	r.Events = []results.Event{{Name: "sm-master", Time: later.Start.Add(500 * ms)}}
	r.Phases = append(r.Phases, later)
}

// happen adds an event at a time in the first phase.
func (r run) happen(name string, at, duration time.Duration) {
	r.Events = append(r.Events, results.Event{Name: name, Time: rt.Start.Add(at), DurationNS: int64(duration)})
}

// askNothing makes the load a storm whose hosts have sent no request.
func (r run) askNothing(back ...time.Duration) {
	r.takeover(30*ms, 0)
	r.load.Ops, r.load.Back = nil, &results.Back{Ports: 64}
	if back != nil {
		r.load.Back = rt.Back(64, back...)
	}
}

func (r run) interrupt() { r.Partial, r.EndedBy = true, results.Interrupted }

func (r run) diagnose(t *testing.T, limits ...string) results.Diagnosis {
	t.Helper()
	for _, text := range limits {
		r.Require("", must(results.ParseLimit(text)))
	}
	if err := r.Summarize(); err != nil {
		t.Fatal(err)
	}
	return r.Diagnose()
}

func names(d results.Diagnosis) string {
	var all []string
	for _, f := range d.Findings {
		all = append(all, f.Name)
	}
	return strings.Join(all, " ")
}

const (
	pass, fail, cannotJudge = results.Pass, results.Fail, results.CannotJudge
	us                      = time.Microsecond
)

func TestFindingsAndVerdicts(t *testing.T) {
	record := func(name string, value float64) func(run) {
		return func(r run) { r.Findings = []results.Finding{{Name: name, Value: value}} }
	}
	for name, c := range map[string]struct {
		change         func(run)
		outcome        results.Outcome
		findings, text string
	}{
		"nothing":         {func(run) {}, pass, "", "all done"},
		"an error":        {func(r run) { r.Errors = []string{"a", "b"} }, fail, "error error", "2 errors"},
		"a port":          {func(r run) { r.losePorts(1); r.giveUp(5) }, fail, "ports_failed", "1 port failed"},
		"an operation":    {func(r run) { r.giveUp(1) }, fail, "operations_failed", "1 operation failed"},
		"one unfinished":  {func(r run) { r.op.Unfinished = 1 }, fail, "operations_failed", "1 operation failed"},
		"unsent":          {func(r run) { r.paced(1000); r.load.Plan.Unsent = 3 }, fail, "unsent", "3 operations never sent"},
		"an interruption": {func(r run) { r.Partial, r.op.Unfinished = true, 8; r.Ports.Unreached = 9 }, cannotJudge, "partial", "partial, cut short"},
		"ports untried":   {func(r run) { r.Ports.Unreached = 9 }, cannotJudge, "ports_untried", "9 ports never tried"},
		"ports sampled":   {func(r run) { r.paced(1000); r.Ports.Unreached = 9 }, pass, "ports_sampled", "9 ports never tried"},
		"a time that was asked for": {func(r run) { r.load.Settings, r.Ports.Unreached = map[string]string{"duration": "1s"}, 9 },
			pass, "ports_sampled", "9 ports never tried"},
		"untried, failed": {func(r run) { r.Ports.Unreached = 9; r.losePorts(2) }, fail, "ports_failed ports_untried", "2 ports failed; 9 ports never tried"},
		"a collapse":      {func(r run) { r.load.LateAfterNS = 6e8 }, pass, "collapse", "the SA collapsed"},
		"a backlog":       {func(r run) { r.load.LateAfterNS = 4e8 }, pass, "", "all done"},
		"a stall":         {func(r run) { r.load.LongestSilenceNS = 26e7 }, pass, "stall", "all done"},
		"a pause":         {func(r run) { r.load.LongestSilenceNS = 24e7 }, pass, "", "all done"},
		"two standbys":    {func(r run) { r.happen("no-master", ms, 0) }, pass, "no_master stall", "both SMs stood by"},
		"a quota":         {func(r run) { r.Environment.Throttled = 1 }, pass, "cpu_quota", "all done"},
		"a check left":    {record(results.FindingUnverified, 1), cannotJudge, "unverified", "not all was verified"},
		"no route":        {record(results.FindingNoRoute, 2), fail, "no_route", "2 pairs without a route"},
		"every route":     {record(results.FindingNoRoute, 0), pass, "no_route", "all done"},
		"a gap in a tree": {record(results.FindingMulticastGap, 1), fail, "multicast_gap", "1 group not carried to all members"},
		"a plain fact":    {record("mgid", 1), pass, "mgid", "all done"},
		"a stale finding": {record(results.FindingCollapse, 1), pass, "", "all done"},
		"a canary fails": {func(r run) {
			watch := canary(time.Second, ms)
			watch.Ops[0].Failed = 2
			r.Phases[0].Loads = append(r.Phases[0].Loads, watch)
		}, fail, "operations_failed", "2 operations failed"},
	} {
		r := newRun(t)
		c.change(r)
		d := r.diagnose(t)
		if v := d.Verdict; v.Outcome != c.outcome || v.Good != (c.outcome == pass) || v.Text != c.text || names(d) != c.findings {
			t.Errorf("%s: %+v, with %q", name, v, names(d))
		}
		again := must(results.Read(strings.NewReader(written(t, r.WriteJSON)))).Result
		if again.Outcome != c.outcome || names(again.Diagnose()) != c.findings || !reflect.DeepEqual(r.Diagnose(), d) {
			t.Errorf("%s: once saved it is %s, with %q", name, again.Outcome, names(again.Diagnose()))
		}
	}
}

func TestACountOfNoneHasNoEffect(t *testing.T) {
	for drops, want := range map[float64]results.Effect{0: results.Note, 3: results.NotTheSM} {
		r := newRun(t)
		r.Findings = []results.Finding{{Name: "sa_cap_drops", Value: drops}}
		if v := r.diagnose(t).Verdict; v.Gravest != want || v.Text != "all done" || (r.Diagnose().SetBy.P99 == "") != (drops == 0) {
			t.Errorf("%v drops: %+v", drops, v)
		}
	}
}

func TestWhatSetEachFigure(t *testing.T) {
	const window, generator, queue = results.ByWindow, results.ByGenerator, results.ByOwnQueue
	type by = results.SetBy
	adaptive := func(r run) { r.load.Window.Adaptive = true }
	for name, c := range map[string]struct {
		change func(run)
		limits []string
		want   by
	}{
		"a typed window and no queue":  {func(r run) { r.held(window, 8) }, nil, by{Rate: window}},
		"a queue that waking explains": {func(r run) { r.roundTrips(15*us, 120*us); r.held(window, 8) }, nil, by{Rate: window}},
		"a long queue":                 {func(r run) { r.roundTrips(100*us, 800*us); r.held(window, 8) }, nil, by{}},
		"an ample window":              {func(r run) { r.roundTrips(15*us, 400*us); r.held(window, 200) }, nil, by{}},
		"an adaptive window": {func(r run) { r.roundTrips(15*us, 120*us); r.held(window, 8); adaptive(r) },
			nil, by{P50: queue, P99: queue}},
		"one that a limit kept small": {func(r run) { r.roundTrips(15*us, 120*us); r.held(window, 8); adaptive(r) },
			[]string{"p99<1s"}, by{window, queue, queue}},
		"a busy worker":                {func(r run) { r.load.CPUShare = 0.91 }, nil, by{Rate: generator}},
		"a worker with time to spare":  {func(r run) { r.load.CPUShare = 0.89 }, nil, by{}},
		"a busy worker on the model":   {func(r run) { r.load.CPUShare, r.Simulated = 1, true }, nil, by{}},
		"a busy worker in verbs calls": {func(r run) { r.load.CPUShare, r.load.Unit = 1, results.Calls }, nil, by{}},
		"a storm under a window": {func(r run) { r.held(window, 8); r.load.Plan = new(results.Plan) },
			nil, by{window, window, window}},
		"a rate that was kept": {func(r run) { r.paced(1000) }, nil, by{}},
		"late sends":           {func(r run) { r.paced(1000); r.roundTrips(ms, ms) }, nil, by{P99: generator}},
		"late sends in a full window": {func(r run) { r.paced(1000); r.roundTrips(ms, ms); r.load.Window.Min = 1 },
			nil, by{}},
		"short of a rate, and no queue": {func(r run) { r.paced(2000) }, nil, by{generator, generator, generator}},
		"short of a rate, and a queue":  {func(r run) { r.paced(2000); r.roundTrips(ms, 10*ms) }, nil, by{}},
		"short of a rate, and retries":  {func(r run) { r.paced(2000); r.op.Requests.Retried = 1 }, nil, by{}},
	} {
		r := newRun(t)
		c.change(r)
		d := r.diagnose(t, c.limits...)
		explained := len(d.With(results.NotTheSM)) > 0 || c.want.Rate == "" && c.want.P99 != generator
		if d.SetBy != c.want || !explained {
			t.Errorf("%s: %+v, with %q", name, d.SetBy, names(d))
		}
	}
}

func TestALimitIsMetOrMissedOnlyOnEvidence(t *testing.T) {
	const met, missed, undecided = "met", "missed", "undecided"
	windowed := func(r run) { r.allBack(); r.held(results.ByWindow, 8) }
	storm := func(r run) { r.allBack(); r.load.Storm = true }
	for name, c := range map[string]struct {
		change func(run)
		want   map[string]string
	}{
		"2% cut off": {func(r run) { r.giveUp(20) }, map[string]string{"p99<5s": missed, "max<5s": missed, "p98<5s": met}},
		"never sent": {func(r run) { r.paced(1000); r.load.Plan.Unsent = 20 }, map[string]string{"p99<5s": missed}},
		"every membership lost later": {func(r run) { r.allBack(); r.losePorts(64) },
			map[string]string{"back<1s": missed, "back50<1s": missed}},
		"one membership lost later": {func(r run) { r.allBack(); r.losePorts(1) },
			map[string]string{"back<1s": missed, "back50<1s": met}},
		"one port never back": {func(r run) { r.load.Back = rt.Back(64, rt.Ramp(63, ms)...); r.losePorts(1) },
			map[string]string{"back<1s": missed, "back98<1s": met}},
		"a takeover after the storm was verified": {func(r run) { storm(r); r.laterTakeover() },
			map[string]string{"back<1s": undecided, "p99<1s": met}},
		"a takeover before the last verification": {func(r run) { r.allBack(); r.laterTakeover() },
			map[string]string{"back<1s": met}},
		"the storm's own takeover": {func(r run) { storm(r); r.laterTakeover(); r.Events[0].Time = rt.Start.Add(ms) },
			map[string]string{"back<1s": met}},
		"a window's rate": {windowed, map[string]string{
			"qps>500": met, "qps>2000": undecided, "qps>1e9": missed, "back<20ms": undecided, "back<1ms": missed, "p99<5ms": missed,
		}},
		"a window's rate, and a failure": {func(r run) { windowed(r); r.giveUp(1) }, map[string]string{"qps>2000": missed}},
		"a takeover under a window": {func(r run) { windowed(r); r.takeover(30*ms, 0) },
			map[string]string{"back<35ms": missed, "back<50ms": undecided}},
		"a lab that held up its SM": {func(r run) { r.allBack(); r.takeover(60*ms, 55*ms) },
			map[string]string{"back<5ms": missed, "back<10ms": undecided, "back<70ms": met}},
		"a lab at work while its SM waited": {func(r run) {
			r.allBack()
			r.takeover(60*ms, 55*ms)
			r.SM.Stages[0].Name = results.StageDetect
		}, map[string]string{"back<10ms": missed}},
		"a lab that held up its SM in each of two rounds": {func(r run) {
			r.allBack()
			r.takeover(60*ms, 110*ms)
			r.Phases = append(r.Phases, r.Phases[0])
		}, map[string]string{"back<5ms": missed, "back<10ms": undecided}},
		"too few ports": {func(r run) { r.allBack(); r.held(results.ByPorts, 64) },
			map[string]string{"qps>2000": missed, "back<20ms": missed}},
		"the SM's rate": {func(r run) { r.allBack() }, map[string]string{"qps>2000": missed, "back<20ms": missed}},
		"late sends": {func(r run) { r.paced(1000); r.roundTrips(ms, ms) },
			map[string]string{"p99<5ms": undecided, "p99<500us": missed, "p50<5ms": missed}},
		"an adaptive window's queue": {func(r run) { r.roundTrips(ms, 10*ms); r.load.Window.Adaptive = true },
			map[string]string{"p99<5ms": undecided, "p99<900us": missed}},
		"a stall under it": {func(r run) {
			r.roundTrips(ms, 10*ms)
			r.load.Window.Adaptive, r.load.Stalls = true, histogram(500*ms)
		}, map[string]string{"p99<5ms": missed}},
		"an interruption": {func(r run) { r.Partial, r.EndedBy = true, results.Interrupted },
			map[string]string{"p99<1s": undecided, "p99<1ms": missed}},
		"an interruption before the hosts were due": {func(r run) { r.askNothing(); r.load.LongestSilenceNS = 1e9; r.interrupt() },
			map[string]string{"back<2s": undecided, "back<500ms": missed, "p99<1s": undecided, "silence<500ms": missed}},
		"hosts with nothing to ask": {func(r run) { r.askNothing(rt.Ramp(64, ms)...) },
			map[string]string{"failures<1": met, "timeouts<1%": met, "silence<1s": met, "qps>1": missed}},
		"hosts that were never told": {func(r run) { r.askNothing() }, map[string]string{"failures<1": missed}},
		"a freeze in which nobody asked": {func(r run) { r.happen("freeze", 100*ms, 700*ms) },
			map[string]string{"silence<700ms": missed, "silence<=700ms": met}},
		"a restart in which nobody asked": {func(r run) { r.happen("restart", 100*ms, 0); r.happen("sa-up", 400*ms, 0) },
			map[string]string{"silence<300ms": missed, "silence<=300ms": met}},
		"a stop in which nobody asked": {func(r run) { r.happen("stop", 100*ms, 0); r.happen("sa-up", 400*ms, 0) },
			map[string]string{"silence<300ms": missed, "silence<=300ms": met}},
		"a silence that has not ended": {func(r run) { r.happen("crash", 100*ms, 0) },
			map[string]string{"silence<900ms": missed, "silence<1m": undecided}},
		"no SA": {func(r run) { r.load.Unit = results.Calls }, map[string]string{"silence<1s": undecided}},
		"a silence that only a canary saw": {func(r run) { r.laterTakeover(); r.Phases[1].Loads[0].LongestSilenceNS = 5e9 },
			map[string]string{"silence<1s": missed}},
	} {
		for limit, want := range c.want {
			r := newRun(t)
			c.change(r)
			v := r.diagnose(t, limit).Verdict
			q := r.Requirements[0]
			if q.Met != (want == met) || q.Undecided != (want == undecided) {
				t.Errorf("%s: %+v, and not %s", name, q, want)
			}
			if (v.Gravest == results.Missed) != (want == missed) || v.Good && want != met ||
				strings.Contains(v.Text, "every limit met") != (want == met) {
				t.Errorf("%s: %s is %s, and the verdict %+v", name, limit, want, v)
			}
		}
	}
}

func TestLostPortsAreNotAllBackInAnyOutput(t *testing.T) {
	r := newRun(t)
	r.allBack()
	r.losePorts(64)
	r.Require("path/path", must(results.ParseLimit("back<1s")))
	r.diagnose(t)
	_, allBack := r.AllBack()
	lines := written(t, r.WriteBench)
	if allBack || r.Requirements[0].Met || strings.Contains(lines, "back-ns") || !strings.Contains(lines, "\t1 failures/op") {
		t.Errorf("%+v\n%s", r.Requirements, lines)
	}
	if got := r.Answer(); !strings.HasPrefix(got, "FAILED: 0 of 64 ports") {
		t.Error(got)
	}
}

func TestAStudysVerdict(t *testing.T) {
	trial := func(change func(run)) results.Trial {
		r := newRun(t)
		change(r)
		return results.Trial{Result: *r.Result}
	}
	good, failed := trial(func(run) {}), trial(func(r run) { r.losePorts(1) })
	untried := trial(func(r run) { r.Ports.Unreached = 1 })
	capacity := results.Finding{Name: results.FindingCapacity, Value: 500}
	window := results.Finding{Name: results.FindingWindowLimit}
	for _, c := range []struct {
		study    string
		trials   []results.Trial
		findings []results.Finding
		gravest  results.Effect
		text     string
	}{
		{"sweep", []results.Trial{good, good}, nil, results.Note, "2 trials, all passed"},
		{"sweep", []results.Trial{good, untried}, nil, results.Undecided, "2 trials, of which 1 did not pass"},
		{"sweep", []results.Trial{untried, failed}, nil, results.Failure, "2 trials, of which 2 did not pass"},
		{"capacity", []results.Trial{good, failed}, []results.Finding{capacity}, results.Note, "500 MADs/s, found in 2 trials"},
		{"capacity", []results.Trial{good, failed}, []results.Finding{capacity, window}, results.NotTheSM, "at least 500"},
		{"capacity", []results.Trial{failed}, nil, results.Missed, "1 trial, of which none passed"},
		{"capacity", []results.Trial{failed}, []results.Finding{window}, results.Undecided, "1 trial, of which none passed, and"},
	} {
		s := results.Study{Study: c.study, Trials: slices.Clone(c.trials), Findings: c.findings}
		if v := s.Diagnose().Verdict; v.Gravest != c.gravest || !strings.HasPrefix(v.Text, c.text) {
			t.Errorf("%+v, and not %s: %s", v, c.gravest, c.text)
		}
		if s.Partial = true; s.Diagnose().Verdict.Good {
			t.Errorf("%s: cut short, it passes", c.text)
		}
	}
}

func TestTheSlowestRoundSaysWhetherARateWasKept(t *testing.T) {
	round := func(name string, took time.Duration) results.Phase {
		p := rt.Phase(name, rt.Load("path", took, repeated(1000, ms)...))
		p.Repeats, p.Loads[0].Plan = "load", &results.Plan{QPS: 1000}
		return p
	}
	r := rt.Result(t, round("load", time.Second), round("load-2", 2*time.Second), round("load-3", time.Second))
	if got := r.Diagnose().Sustained; got < 0.49 || got > 0.51 {
		t.Errorf("one round took twice its time, and the share is %v", got)
	}
}

func TestTheAnswerOfARunWithOtherPhasesCountsAllOperations(t *testing.T) {
	r := newRun(t)
	r.allBack()
	r.diagnose(t)
	if answer := r.Answer(); !strings.HasPrefix(answer, "64 of 64 ports joined") {
		t.Error(answer)
	}
	r.Phases = append(r.Phases, rt.Phase("later", rt.Load("query", time.Second, repeated(500, ms)...)))
	r.diagnose(t)
	if answer := r.Answer(); !strings.HasPrefix(answer, "1,500 operations succeeded") {
		t.Error(answer)
	}
}

func TestTheSweepOfSeveralTakeoversIsThatOfOne(t *testing.T) {
	r := newRun(t)
	r.allBack()
	r.takeover(30*ms, 0)
	sweep := results.Stage{Name: results.StageDiscover, DurationNS: int64(20 * ms), SMPs: 400}
	r.Fabric, r.SM.Stages = &results.Fabric{}, []results.Stage{sweep, sweep}
	r.Phases = append(r.Phases, r.Phases[0])
	r.diagnose(t)
	if text := written(t, r.WriteText); !strings.Contains(text, "20.0 ms for 400 SMPs") || !strings.Contains(text, "adds about 10.0 ms") {
		t.Error(text)
	}
}
