package report

import (
	"encoding/xml"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/plot/plotter"

	rt "ibstress/internal/resulttest"
	"ibstress/results"
)

const ms = time.Millisecond

// storm is a run in which n ports came back, one each millisecond.
func storm(t *testing.T, n int) *results.Result {
	r := rt.Simple(t, time.Duration(n)*ms, rt.Ramp(n, ms)...)
	r.Phases[0].Loads[0].Back = rt.Back(int64(n), rt.Ramp(n, ms)...)
	r.SM = &results.SMUsage{CPUNS: int64(n) * 1e6, PeakRSS: 5e7}
	return r
}

func ofRun(name string, r *results.Result) Input { return Input{name, results.Saved{Result: r}} }

func ofSweep(t *testing.T, vary string, values ...int) Input {
	s := &results.Study{Study: "sweep", Profile: "storm", Vary: vary, Target: "lab", Findings: []results.Finding{{Text: "the knee is here"}}}
	for _, v := range values {
		s.Trials = append(s.Trials, results.Trial{Value: float64(v), Result: *storm(t, max(v, 1))})
	}
	return Input{"sweep", results.Saved{Study: s}}
}

var (
	svgs    = regexp.MustCompile(`(?s)<svg.*?</svg>`)
	unsound = regexp.MustCompile(`NaN|Inf\b|ZgotmplZ|<script|src=|url\(|@import|href="[^d]`)
)

// drawn returns the page, which must be whole, self-contained, and hold the texts in their order.
func drawn(t *testing.T, inputs []Input, texts ...string) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, inputs...); err != nil {
		t.Fatal(err)
	}
	if found := unsound.FindString(out.String()); found != "" {
		t.Errorf("the page holds %q", found)
	}
	for _, svg := range svgs.FindAllString(out.String(), -1) {
		if err := xml.Unmarshal([]byte(svg), new(struct{})); err != nil {
			t.Error(err)
		}
	}
	rest := out.String()
	for _, text := range texts {
		var ok bool
		if _, rest, ok = strings.Cut(rest, text); !ok {
			_, body, _ := strings.Cut(svgs.ReplaceAllString(out.String(), ""), "<body>")
			t.Fatalf("%q is missing or out of order in\n%s", text, body)
		}
	}
	return out.String()
}

func TestOneRun(t *testing.T) {
	r := storm(t, 500)
	r.Simulated, r.Requirements = true, []results.Requirement{{Limit: "p99<1ms", Got: "495 ms"}}
	drawn(t, []Input{ofRun("a", r)}, `verdict bad`, "1 of 1 limit missed", "simulated</span>", "missed p99&lt;1ms: 495 ms", "1,000</b>", "MADs/s",
		"Latency by percentile", "p99<", "Ports rejoined over time", "Rate over time", "Latency over time", "Timeouts over time", "window=8")
}

func TestRunsOverlaid(t *testing.T) {
	drawn(t, []Input{ofRun("old", storm(t, 200)), ofRun("new", storm(t, 900))},
		"in 200 ms", "in 900 ms", "<table>", "old</td>", "all done", "new</td>", "Latency by percentile", "#0072B2", "#D55E00", "old</span>", "new</span>")
}

func TestStudies(t *testing.T) {
	drawn(t, []Input{ofSweep(t, "ports", 64, 64, 256, 1024)}, "4 trials, all passed", "the knee is here",
		"Time until all ports were back, by ports", "Rate, by ports", "Latency, by ports", "SM CPU time", "SM memory", "Latency by percentile", "ports 1,024</td>")
	drawn(t, []Input{ofSweep(t, "qps", 100, 200), ofSweep(t, "window", 0, 8), ofSweep(t, "qps", 300), ofRun("a", storm(t, 5))}, "Rate, by qps", "Rate, by window", "Runs")
}

func TestASearchLeadsWithItsCapacity(t *testing.T) {
	search := ofSweep(t, "qps", 100, 200)
	search.Study.Study, search.Study.Trials[1].Result.Requirements = "capacity", []results.Requirement{{Limit: "p99<1ms"}}
	drawn(t, []Input{search}, "verdict bad", "of which none passed")
	search.Study.Findings = []results.Finding{{Name: "capacity", Value: 100}}
	drawn(t, []Input{search}, `class="verdict"`, "capacity of storm on lab: 100 MADs/s, found in 2 trials", "▲ did not pass")
	search.Study.Trials[0].Fault = "reached 90% of its rate"
	search.Study.Findings = append(search.Study.Findings, results.Finding{Name: "missed_limit"})
	drawn(t, []Input{search}, "verdict bad", `class="fault">reached 90% of its rate`)
}

func TestThinResultsStillDraw(t *testing.T) {
	drawn(t, []Input{ofRun("none", rt.Result(t))}, "</html>")
	drawn(t, []Input{ofRun("idle", rt.Simple(t, time.Second))}, "</html>")
	drawn(t, []Input{ofRun("instant", rt.Simple(t, 1, 0))}, "Latency by percentile")
	drawn(t, []Input{ofSweep(t, "ports", 1)}, "Rate, by ports")
	drawn(t, []Input{ofSweep(t, "ports"), ofSweep(t, "ports", 8, 64)}, "verdict unsure", "0 trials")
}

func TestUsersTextStaysText(t *testing.T) {
	const text = `</svg><u>"x" & y`
	r := storm(t, 10)
	r.Profile, r.TargetNote, r.Errors, r.Settings = text, text, []string{text}, map[string]string{text: text}
	r.Phases[0].Loads[0].Name, r.Phases[0].Loads[0].Ops[0].Name = text, text
	if page := drawn(t, []Input{ofRun(text, r), ofRun(text, r), ofSweep(t, text, 1, 2)}, "&lt;u&gt;"); strings.Contains(page, "<u>") {
		t.Error("a name became markup")
	}
}

func TestCurvesShowTheData(t *testing.T) {
	r := rt.Simple(t, 1010*ms, rt.Ramp(1010, ms)...)
	r.Phases[0].Loads[0].Back = rt.Back(200, rt.Ramp(100, ms)...)
	r.Phases[0].Loads[0].Timeline[0].TimedOut = 3
	one, err := newRun("a", r)
	if err != nil {
		t.Fatal(err)
	}
	charts, err := runCharts([]run{one})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range [][2]plotter.XY{ // the first and the last point
		{{X: 1, Y: 1e6}, {X: 1011, Y: 1010e6}}, {{}, {X: 100e6, Y: 0.5}}, {{Y: 1000}, {X: 1010e6, Y: 1000}},
		{{Y: 99e6}, {X: 1010e6, Y: 1010e6}}, {{Y: 30}, {X: 1010e6}},
	} {
		points := slices.Concat(charts[i].lines[0].pieces...)
		for j, got := range []plotter.XY{points[0], points[len(points)-1]} {
			if math.Abs(got.X-want[j].X) > want[j].X/1000 || math.Abs(got.Y-want[j].Y) > want[j].Y/1000 {
				t.Errorf("%s: got %v, want %v", charts[i].Title, got, want[j])
			}
		}
	}
}

func TestFiguresSayWhoseTheyAre(t *testing.T) {
	r := storm(t, 500)
	l := &r.Phases[0].Loads[0]
	l.Window.Adaptive, l.CPUShare, l.LongestSilenceNS = true, 1, 5e9
	if err := r.Summarize(); err != nil {
		t.Fatal(err)
	}
	drawn(t, []Input{ofRun("a", r)}, `"caution">the generator set the rate`, "answered nothing for 5.00 s", "MADs/s", "set by the generator",
		"p99", "own queue", "1.00 ms", "without load", "5.00 s", "longest silence")
	drawn(t, []Input{ofRun("a", r), ofRun("b", storm(t, 5))}, "<th>longest silence", "set by the generator", "own queue")
}

func TestEventsAndOfferedRequests(t *testing.T) {
	r := storm(t, 1000)
	r.Events = []results.Event{{Name: "unlink", Node: "<L0>", Time: rt.Start.Add(250 * ms)}, {Name: "sa-up", Time: rt.Start.Add(time.Hour)}}
	step := &r.Phases[0].Loads[0].Timeline[0]
	step.Sent, step.Answered, step.Late = 700, 150, 300
	page := drawn(t, []Input{ofRun("a", r)}, "unlink &lt;L0&gt; at 0.25 s, SA open at 3600.00 s", "Requests offered and answered", "answered in time")
	if n := strings.Count(page, "<span>1: unlink &lt;L0&gt;</span>"); n != 5 || strings.Contains(page, "L0&gt;</text>") {
		t.Errorf("the event is on %d charts over time, or its name covers their curves", n)
	}
	one, _ := newRun("a", r)
	charts, _ := runCharts([]run{one})
	offered := charts[2]
	for i, want := range []float64{3000, 7000, 1500} {
		if got := offered.lines[i].pieces[0][0].Y; got != want || offered.events[0].at != 250e6 {
			t.Errorf("%s: %g, with events %v", offered.lines[i].Name, got, offered.events)
		}
	}
}

func TestTwoBuildsOverPorts(t *testing.T) {
	s := &results.Study{Study: "sweep", Series: "opensm", Vary: "ports", MaxRegress: new(0.1)}
	for i := range 5 {
		for _, ports := range []int{100, 400} {
			for build, name := range []string{"old", "new"} {
				r := rt.Simple(t, time.Duration(ports*(1+build)+i)*ms, rt.Ramp(ports, ms)...)
				r.SM = &results.SMUsage{CPUNS: 4e8, SMProfile: &results.SMProfile{BusiestThread: 0.97, Hot: []results.HotFunction{{Symbol: "walk<T>", Share: 0.5}}}}
				s.Trials = append(s.Trials, results.Trial{Value: float64(ports), Series: name, Result: *r})
			}
		}
	}
	drawn(t, []Input{{"ab", results.Saved{Study: s}}}, "verdict bad", "Regression of more than 10%: ports=100 rate -49.5%", "20 trials", "REGRESSION",
		"Rate, by ports", "#0072B2", "#D55E00", "opensm old</span>", "opensm new</span>", "cost for a request, by ports: opensm new",
		"Where the SM spent its time", "walk&lt;T&gt;", "50.0%", "500 µs", "its busiest thread", "97.0%")
}

func TestAFailoversPageLeadsFromTheAnswerToWhatToTry(t *testing.T) {
	r := storm(t, 1000)
	l := &r.Phases[0].Loads[0]
	l.Kind, l.Storm = "failover", true
	l.Failover = &results.Failover{Cause: "restart", TakeoverNS: 1e8, RoutingNS: 7e8, QueueNS: 2e8}
	l.Settings = map[string]string{"cause": "restart", "timeout": "100"}
	r.Settings = map[string]string{"target": "lab", "sm-option": "qos=TRUE\nlog_prefix=a b"}
	r.Partitions = []results.Partition{{PKey: "0x0010", Ports: 4, Back: rt.Back(4, ms)}}
	r.SM.SMLog = &results.SMLog{Complaints: []results.Complaint{{Code: "3113", Count: 1}}}
	r.SM.SMSetup = &results.SMSetup{Options: map[string]string{"qos": "TRUE"}, Stages: []results.Stage{
		{Name: results.StageDiscover, Start: rt.Start, DurationNS: 1e8},
		{Name: results.StageQoS, Start: rt.Start.Add(100 * ms), DurationNS: 7e8},
		{Name: results.StageMulticast, Start: rt.Start.Add(900 * ms), DurationNS: 9e8}, // after the SA opened
	}}
	page := drawn(t, []Input{ofRun("a", r)}, "64 of 64 ports back from the SM&#39;s restart in 1.00 s",
		"SM: discovery", `longest"><span>SM: QoS`, "left: 10.00%; width: 70.00%", "waiting for the SA", "left: 80.00%",
		"ibstress sweep failover --cause=restart &#39;--sm-option=log_prefix=a b&#39; --target=lab --vary sm.qos=TRUE,FALSE",
		"Partitions", `"fault">only 25% of 4 ports back`, "settings</h2>", "qos TRUE", "Ports rejoined over time")
	if top, _, _ := strings.Cut(page, "<details"); strings.Contains(top, "ERR 3113") || strings.Contains(top, "SM: multicast") {
		t.Error("the page opens with the SM's log, or a later sweep is in the takeover")
	}
}
