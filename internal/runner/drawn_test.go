package runner_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/model"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/internal/workload"
	"ibstress/results"
)

var draws = flag.Int("draws", 32, "how many SAs and loads to draw")

// drawn is an SA with known faults, and a load on it.
type drawn struct {
	model.Faults
	kind              string
	stall             time.Duration
	window, workers   int
	qps               float64
	poisson           bool
	timeout, duration time.Duration
}

func draw(r *rand.Rand) drawn {
	between := func(low, high float64) float64 { return math.Round(low * math.Pow(high/low, r.Float64())) }
	sometimes := func(in int, value float64) float64 { return float64(1-min(r.IntN(in), 1)) * value }
	d := drawn{
		Faults: model.Faults{
			Rate: between(500, 10000), Delay: time.Duration(between(200, 20000)) * time.Microsecond,
			Loss: sometimes(4, between(1, 5)/100), Seed: r.Uint64(),
		},
		stall: time.Duration(sometimes(3, between(400, 1500))) * time.Millisecond, workers: 1 + r.IntN(2),
		timeout: time.Duration(between(100, 1000)) * time.Millisecond, duration: 2 * time.Second,
	}
	switch r.IntN(3) {
	case 0:
		d.window = max(int(between(2, d.Rate*d.timeout.Seconds()/2)), 2)
	case 1:
		d.qps, d.poisson = between(d.Rate/5, d.Rate/2), r.IntN(2) == 0
		d.timeout += d.stall // or its retries would bury the SA for good
	}
	d.kind = []string{"path", "query", "mcm-join", "mcm-rereg"}[r.IntN(4)]
	return d
}

// trip is the latency of an idle SA.
func (d drawn) trip() time.Duration { return d.Delay + time.Duration(1e9/d.Rate) }

// run runs the load, with a limit on latency that only a stall or loss can break, and one on silence that only a stall can.
func (d drawn) run(t *testing.T) (*results.Result, int) {
	ports := 64
	if d.kind == "mcm-rereg" { // each has one request in flight, and that is not to be the limit
		ports += max(d.window, int(d.Rate*d.timeout.Seconds()/2))
	}
	sa := model.New(model.Config{Ports: ports, RMPP: true, Faults: d.Faults, VirtualTime: true})
	start := time.Now().Add(20 * time.Second)
	flags := []string{
		"start-at=" + start.Format(time.RFC3339), fmt.Sprint("duration=", d.duration), fmt.Sprint("workers=", d.workers),
		fmt.Sprint("timeout=", d.timeout.Milliseconds()), "retries=100", fmt.Sprintf("require=p99<%dms", d.latencyLimit().Milliseconds()), "require=silence<300ms",
	}
	if d.window > 0 {
		flags = append(flags, fmt.Sprint("window=", d.window))
	}
	if d.qps > 0 {
		flags = append(flags, fmt.Sprint("qps=", d.qps))
	}
	if d.poisson {
		flags = append(flags, "arrivals=poisson")
	}
	if d.stall > 0 {
		defer time.AfterFunc(time.Until(start)+300*time.Millisecond, sa.Freeze).Stop()
		defer time.AfterFunc(time.Until(start)+300*time.Millisecond+d.stall, sa.Thaw).Stop()
	}
	on := target.OnModel(sa)
	r, code, err := runnertest.Try(t.Context(), runnertest.Plan(t, on, workload.Find(d.kind), flags...), on)
	if err != nil {
		t.Fatal(err)
	}
	return r, code
}

func (d drawn) latencyLimit() time.Duration {
	if d.stall > 0 {
		return d.stall / 2
	}
	return d.timeout
}

func TestEveryFigureFollowsFromWhatWasDrawn(t *testing.T) {
	for seed := range uint64(*draws) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := draw(rand.New(rand.NewPCG(seed, 0)))
				r, code := d.run(t)
				totals, err := r.Totals()
				if err != nil {
					t.Fatal(err)
				}
				d.checkCounts(t, totals)
				d.checkFigures(t, r, totals)
				if d.checkVerdicts(t, r, code); t.Failed() {
					var summary strings.Builder
					_ = r.WriteText(&summary)
					t.Logf("%s: rate %v, delay %v, loss %v, stall %v; window %d, qps %v (Poisson: %v), timeout %v, %d workers\n%s",
						d.kind, d.Rate, d.Delay, d.Loss, d.stall, d.window, d.qps, d.poisson, d.timeout, d.workers, &summary)
				}
			})
		})
	}
}

func within[T float64 | time.Duration](t *testing.T, what string, got, low, high T) {
	t.Helper()
	if got < low || got > high {
		t.Errorf("%s is %v, and not from %v to %v", what, got, low, high)
	}
}

// spread returns the range in which a count of chance events lies.
func spread(mean float64) (low, high float64) {
	return mean - 5*math.Sqrt(mean), mean + 5*math.Sqrt(mean) + 5*min(mean, 1)
}

func (d drawn) checkCounts(t *testing.T, totals results.Totals) {
	q := totals.Requests
	if q.Sent != q.Answered+q.TimedOut || q.Retried != q.TimedOut || q.Answered != totals.Succeeded+totals.Expected || totals.Expected > q.TimedOut || totals.Failures() != totals.Unsent {
		t.Errorf("%d succeeded and %d failed, of %+v", totals.Succeeded, totals.Failures(), q)
	}
	low, high := spread(float64(q.Sent) * d.Loss * (2 - d.Loss))
	if d.stall > 0 {
		low, high = 0, float64(q.Sent)
		if d.stall > d.timeout+d.trip() {
			low = 1
		}
	}
	within(t, "the count of timeouts", float64(q.TimedOut), low, high)
	if planned := d.qps * d.duration.Seconds(); d.qps > 0 {
		if low, high = planned-1, planned+1; d.poisson {
			low, high = spread(planned)
		}
		if d.kind == "mcm-rereg" { // a port that has left by the end still joins
			high += 2 + d.qps*time.Duration(totals.Latency.Max).Seconds()
		}
		within(t, "the count of operations", float64(totals.Succeeded+totals.Expected), low, high)
	}
}

func (d drawn) checkFigures(t *testing.T, r *results.Result, totals results.Totals) {
	trip, clean := d.trip(), d.stall == 0 && d.Loss == 0
	within(t, "the least latency", time.Duration(totals.Attempt.Min), trip-time.Microsecond, trip*11/10)
	within(t, "the rate", r.RatePerS, 0, d.Rate*1.001)
	if r.UnloadedLatencyNS > 0 {
		within(t, "the latency without load", time.Duration(r.UnloadedLatencyNS), trip*99/100, trip*11/10)
	}
	switch rate := min(d.Rate, float64(d.window)/trip.Seconds()); {
	case !clean:
	case d.qps > 0:
		within(t, "the median", time.Duration(r.LatencyNS.P50), trip*99/100, trip+time.Duration(1e9/d.Rate))
		within(t, "the rate", r.RatePerS, d.qps*0.8, d.qps*1.2)
	case d.window > 0:
		within(t, "the rate", r.RatePerS, rate*0.95, rate*1.01)
		within(t, "the requests in flight, by Little's law", r.RatePerS*time.Duration(r.LatencyNS.P50).Seconds(), float64(d.window)*0.75, float64(d.window)*1.3)
	default:
		within(t, "the rate", r.RatePerS, d.Rate*0.9, d.Rate*1.001)
	}
	// Replies under way still come in a stall, and an open loop may have nothing waiting when it begins.
	least, most := time.Duration(0), d.stall+trip+d.timeout/8
	if d.stall > 0 {
		least = d.stall - 60*time.Millisecond
		if d.qps == 0 {
			least -= d.timeout / 2
		}
	}
	if d.Loss > 0 { // the last request may be lost, and then a few probes
		most += d.timeout * 3 / 2
	}
	within(t, "the longest silence", time.Duration(r.LongestSilenceNS), least, most)
}

func (d drawn) checkVerdicts(t *testing.T, r *results.Result, code int) {
	found := func(name string) bool {
		return slices.ContainsFunc(r.Findings, func(f results.Finding) bool { return f.Name == name })
	}
	latency, silence, clean := r.Requirements[0], r.Requirements[1], d.stall == 0 && d.Loss == 0
	if d.stall > 0 && latency.Met || clean && !latency.Met {
		t.Errorf("%v, and met is %v", latency, latency.Met)
	}
	if silence.Met != (r.LongestSilenceNS < 300e6) || clean && !silence.Met {
		t.Errorf("%v, and met is %v", silence, silence.Met)
	}
	if want := map[bool]int{true: exit.CodeOK, false: exit.CodeLimit}[latency.Met && silence.Met]; code != want {
		t.Errorf("exit %d, and not %d", code, want)
	}
	allowed := float64(d.window) / d.trip().Seconds() / d.Rate // of the SA's rate, by the window
	switch limited := found("window_limit"); {
	case d.window > 0 && clean && allowed < 0.5 && !limited:
		t.Errorf("the window allowed %.2f of the SA's rate, and no finding says so", allowed)
	case limited && (d.qps > 0 || d.window == 0 && clean || allowed > 1.5 && d.Loss == 0):
		t.Error("the window is blamed")
	}
	if r.OwnQueue && (d.window > 0 || d.qps > 0) {
		t.Error("the latency is put down to an adaptive window")
	}
	if d.stall == 0 && found("collapse") {
		t.Error("an SA that answers in time is said to collapse")
	}
}
