package results

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"ibstress/internal/human"
)

// Limit is a bound on one figure of a run, such as p99<50ms.
type Limit struct {
	text    string
	figure  figure
	percent float64 // which percentile, or which part of the ports
	share   bool    // the bound is a share from 0 to 1, not a count
	op      string
	bound   float64
}

type figure int

const (
	latencyFigure figure = iota
	backFigure
	rateFigure
	timeoutsFigure
	failuresFigure
	silenceFigure
	// The rest are the SM's.
	rssFigure
	leakFigure
	smErrorsFigure
)

var (
	limitForm  = regexp.MustCompile(`^([^<>=]*)(<=|>=|<|>)([^<>=]*)$`)
	rankedForm = regexp.MustCompile(`^(p|back)(\d+(?:\.\d+)?)$`)
	numberForm = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) ?(%|k|/s|e\d+)?$`)
	sizeForm   = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) ?(?:([kmgt])(i?))?b$`)
	timeForm   = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) ?(ns|us|µs|μs|ms|s|m|min|h)$`)
)

// ParseLimit reads a limit: a figure, one of < <= > >=, and a bound.
//
//	p99<50ms  p99.9<=1s  max<2s   latency
//	back99<5s  back<10s           time until 99% or all of the ports are back
//	silence<1s                    the longest that the SA answered nothing
//	qps>10000                     operations that succeeded, a second
//	timeouts<0.1%  failures<1     a share or a count
//	rss<1GB  leak<16B             a lab's SM: its peak memory, and its growth for each request
//	sm-errors<1                   the errors in its log that the run did not cause
func ParseLimit(s string) (Limit, error) {
	l, err := parseLimit(s)
	if err != nil {
		return Limit{}, fmt.Errorf("limit %q: %w", s, err)
	}
	return l, nil
}

func parseLimit(s string) (Limit, error) {
	s = strings.NewReplacer("≤", "<=", "≥", ">=").Replace(strings.Join(strings.Fields(strings.ToLower(s)), " "))
	m := limitForm.FindStringSubmatch(s)
	switch {
	case m == nil && !strings.ContainsAny(s, "<>="):
		return Limit{}, errors.New("it has no < or >; in a shell put it in quotes, as in 'p99<50ms'")
	case m == nil:
		return Limit{}, errors.New("want one figure, one of < <= > >=, and one bound, as in 'p99<50ms'")
	}
	name, bound := strings.TrimSpace(m[1]), strings.TrimSpace(m[3])
	l := Limit{op: m[2], text: name + m[2] + strings.ReplaceAll(bound, " ", "")}
	if err := l.setFigure(name); err != nil {
		return Limit{}, err
	}
	if err := l.setBound(name, bound); err != nil {
		return Limit{}, err
	}
	if l.op == "<" && l.bound == 0 {
		return Limit{}, fmt.Errorf("%s is never below 0; write <= to allow 0", name)
	}
	return l, nil
}

func (l *Limit) setFigure(name string) error {
	switch name {
	case "max":
		l.figure, l.percent = latencyFigure, 100
	case "back":
		l.figure, l.percent = backFigure, 100
	case "qps", "rate":
		l.figure = rateFigure
	case "silence":
		l.figure = silenceFigure
	case "timeouts":
		l.figure = timeoutsFigure
	case "failures":
		l.figure = failuresFigure
	case "rss":
		l.figure = rssFigure
	case "leak":
		l.figure = leakFigure
	case "sm-errors":
		l.figure = smErrorsFigure
	default:
		m := rankedForm.FindStringSubmatch(name)
		if m == nil {
			return fmt.Errorf("unknown figure %q: use p50, p99, p99.9 or another percentile, max, qps, timeouts, "+
				"failures, silence, back50, back99, back, rss, leak or sm-errors", name)
		}
		if m[1] == "back" {
			l.figure = backFigure
		}
		digits := m[2]
		if len(digits) > 2 && strings.HasPrefix(digits, "99") && !strings.Contains(digits, ".") {
			digits = "99." + digits[2:] // p999
		}
		var err error
		if l.percent, err = strconv.ParseFloat(digits, 64); err != nil || l.percent <= 0 || l.percent > 100 {
			return fmt.Errorf("%s: the percentage must be above 0 and at most 100", name)
		}
	}
	return nil
}

// setSize also gives the limit's text the usual capitals.
func (l *Limit) setSize(name, text string) error {
	m := sizeForm.FindStringSubmatch(text)
	if m == nil {
		return fmt.Errorf("%s needs a size with a unit, such as 16B, 500MB or 2GiB", name)
	}
	l.bound, _ = strconv.ParseFloat(m[1], 64)
	if m[2] != "" {
		base := map[string]float64{"": 1000, "i": 1024}[m[3]]
		l.bound *= math.Pow(base, float64(1+strings.Index("kmgt", m[2])))
	}
	l.text = name + l.op + m[1] + strings.ToUpper(m[2]) + m[3] + "B"
	return nil
}

func (l *Limit) setBound(name, text string) error {
	if l.figure == rssFigure || l.figure == leakFigure {
		return l.setSize(name, text)
	}
	if l.figure == latencyFigure || l.figure == backFigure || l.figure == silenceFigure {
		m := timeForm.FindStringSubmatch(text)
		if m == nil {
			return fmt.Errorf("%s needs a time with a unit, such as 500us, 50ms or 1.5s", name)
		}
		d, err := time.ParseDuration(m[1] + strings.TrimSuffix(m[2], "in"))
		l.bound = float64(d)
		return err
	}
	m := numberForm.FindStringSubmatch(text)
	wrongUnit := "/s"
	want := "a count such as 10, or a share such as 0.1%"
	if l.figure == rateFigure {
		wrongUnit, want = "%", "a rate such as 10000 or 10k"
	}
	if l.figure == smErrorsFigure {
		wrongUnit, want = "%", "a count such as 1"
	}
	if m == nil || m[2] == wrongUnit {
		return fmt.Errorf("%s needs %s", name, want)
	}
	l.share = m[2] == "%"
	exponent := strings.NewReplacer("%", "e-2", "k", "e3", "/s", "").Replace(m[2]) // so that 0.1% is exactly 1 in 1,000
	var err error
	if l.bound, err = strconv.ParseFloat(m[1]+exponent, 64); err != nil {
		return fmt.Errorf("%s needs %s", name, want)
	}
	switch {
	case l.share && l.bound > 1:
		return errors.New("a share is at most 100%")
	case l.figure != rateFigure && !l.share && l.bound != math.Trunc(l.bound):
		return fmt.Errorf("a count is a whole number; for a share, write %s%%", text)
	}
	return nil
}

// String returns the limit in a form that ParseLimit reads.
func (l Limit) String() string { return l.text }

// AllBackWithin returns the bound of a limit such as back<10s, by which every port must be back.
func (l Limit) AllBackWithin() (bound time.Duration, ok bool) {
	return time.Duration(l.bound), l.figure == backFigure && l.percent == 100 && l.isUpper()
}

// LatencyBelow returns the bound of a limit such as p99<50ms.
func (l Limit) LatencyBelow() (bound time.Duration, ok bool) {
	return time.Duration(l.bound), l.figure == latencyFigure && l.isUpper()
}

// IsOnSM reports whether the limit is on a lab's SM, and so on a whole run and not on a load.
func (l Limit) IsOnSM() bool { return l.figure >= rssFigure }

func (l Limit) isUpper() bool { return strings.HasPrefix(l.op, "<") }

// Check holds the limit against some loads' totals. back may be nil. A figure
// that was not measured never meets its limit.
func (l Limit) Check(scope string, t Totals, back *Back) Requirement {
	value, got, ok := l.measure(t, back)
	return Requirement{Scope: scope, Limit: l.text, Got: got, Met: ok && l.holds(value)}
}

func (l Limit) holds(value float64) bool {
	return strings.Contains(l.op, "=") && value == l.bound ||
		strings.Contains(l.op, "<") && value < l.bound ||
		strings.Contains(l.op, ">") && value > l.bound
}

func (l Limit) measure(t Totals, back *Back) (value float64, got string, ok bool) {
	if l.IsOnSM() {
		return 0, "that is no figure of a load", false
	}
	if l.figure == backFigure {
		if back == nil {
			return 0, "no load here brings ports back", false
		}
		ns, ok := back.Until(l.percent)
		if !ok {
			return 0, fmt.Sprintf("only %s of %s were back at the end",
				human.Count(back.Time.Count-back.lost), human.Plural(back.Ports, "port")), false
		}
		return float64(ns), human.Duration(ns), true
	}
	if l.figure == silenceFigure && (t.Operations() > 0 || back != nil) {
		return float64(t.LongestSilenceNS), human.Duration(t.LongestSilenceNS), true
	}
	if t.Operations() == 0 {
		counts := l.figure == timeoutsFigure || l.figure == failuresFigure
		if counts && back != nil && back.Time.Count == back.Ports {
			return 0, "none, as the hosts had nothing to ask", true
		}
		return 0, "nothing was measured", false
	}
	switch l.figure {
	case rateFigure:
		return t.Rate(), human.Rate(t.Rate()) + " a second", true
	case timeoutsFigure:
		return l.part(t.Requests.TimedOut, t.Requests.Sent, "attempt")
	case failuresFigure:
		return l.part(t.Failures(), t.Operations(), "operation")
	}
	latency, err := t.Latency.Recording()
	if err != nil || latency.Count() == 0 {
		return 0, "no latency was measured", false
	}
	ns := latency.Percentile(l.percent)
	got = human.Duration(ns)
	if l.percent < 100 && !t.Latency.resolves(l.percent) {
		got += " (the slowest of only " + human.Count(t.Latency.Count) + ")"
	}
	// An operation that did not complete has no latency, and so must be among those beyond the percentile.
	lost, beyond := t.Failures(), t.Latency.Count-rankOf(l.percent, t.Latency.Count)
	if lost > beyond && l.isUpper() && l.holds(float64(ns)) {
		return 0, fmt.Sprintf("unknown, as %s of %s failed or were cut off",
			human.Count(lost), human.Plural(t.Operations(), "operation")), false
	}
	if steady := t.steady(l.percent); steady > ns && l.holds(float64(ns)) && !l.holds(float64(steady)) {
		return float64(steady),
			fmt.Sprintf("%s for a client that kept asking, as the SA stalled for %s; this load paused, and saw %s",
				human.Duration(steady), human.Duration(t.Stalls.Max), got), true
	}
	return float64(ns), got, true
}

func (l Limit) part(n, of int64, noun string) (value float64, got string, ok bool) {
	got = human.Count(n) + " of " + human.Plural(of, noun)
	if !l.share {
		return float64(n), got, of > 0
	}
	share := float64(n) / float64(max(of, 1))
	return share, human.Percent(share) + ", " + got, of > 0
}

// String returns the limit with what was measured: "p99<50ms in storm/path: 12.0 ms".
func (q Requirement) String() string {
	if q.Scope == "" {
		return q.Limit + ": " + q.Got
	}
	return q.Limit + " in " + q.Scope + ": " + q.Got
}
