package results

import (
	"fmt"
	"slices"
	"strings"

	"ibstress/internal/human"
)

// FaultKind says what has found an SMFault.
type FaultKind string

// The kinds of faults.
const (
	// MemoryError is a report of AddressSanitizer, or of another that ends the program.
	MemoryError       FaultKind = "memory_error"
	UndefinedBehavior FaultKind = "undefined_behavior"
	Leak              FaultKind = "leak"
	// Crash is that of an SM without a sanitizer.
	Crash FaultKind = "crash"
)

// SMFault is a sanitizer's report on a lab's SM, or its crash.
type SMFault struct {
	Kind FaultKind `json:"kind"`
	Text string    `json:"text"`
	// Stack has the frames, indented and the innermost first. A line that is not indented begins another stack.
	Stack []string `json:"stack,omitempty"`
	// Harmless marks what a sound OpenSM has too. Any other fails the run.
	Harmless bool `json:"harmless,omitempty"`
}

// String returns the text, and below it the stack.
func (f SMFault) String() string { return strings.Join(append([]string{f.Text}, f.Stack...), "\n") }

// Growth is how a lab's SM gained memory in a phase of steady load.
type Growth struct {
	Phase string `json:"phase"`
	// Bytes is what it gained over so many Requests, once the load had settled.
	Bytes    int64 `json:"bytes"`
	Requests int64 `json:"requests"`
	// PerRequest is the median over three parts of that time.
	PerRequest float64 `json:"bytes_per_request"`
	// Steady says that it gained in each of them, and in all more than the requests in flight can hold.
	Steady bool `json:"steady,omitempty"`
}

// leakFrom is the growth for each request that is a finding: less than the smallest block of an allocator.
const leakFrom = 8

// smFaults has a finding for each of the first few reports that count.
func smFaults(e *evidence) (all []Finding) {
	if e.SM == nil {
		return nil
	}
	faults := slices.DeleteFunc(slices.Clone(e.SM.Faults), func(f SMFault) bool { return f.Harmless })
	for _, f := range faults[:min(len(faults), namesShown)] {
		all = append(all, Finding{Value: 1, Text: "in OpenSM, " + f.String()})
	}
	if more := len(faults) - namesShown; more > 0 {
		all = append(all, found(more, "and "+human.Plural(more, "more report")+"; --json has all, in sm.faults", "")...)
	}
	return all
}

func harmlessFaults(e *evidence) []Finding {
	if e.SM == nil {
		return nil
	}
	n := len(slices.DeleteFunc(slices.Clone(e.SM.Faults), func(f SMFault) bool { return !f.Harmless }))
	if n == 0 {
		return nil
	}
	return found(n, "the sanitizers made "+human.Plural(n, "report")+" that a sound OpenSM has too; --json has them, in sm.faults", "")
}

func memoryGrowth(e *evidence) (all []Finding) {
	if e.SM == nil {
		return nil
	}
	for _, g := range e.SM.Growth {
		if g.Steady && g.PerRequest >= leakFrom {
			all = append(all, found(g.PerRequest, fmt.Sprintf("the SM's memory grew by %s with each request of %s: %s over %s",
				human.Bytes(g.PerRequest), g.Phase, human.Bytes(float64(g.Bytes)), human.Plural(g.Requests, "request")), "")...)
		}
	}
	return all
}

// saModules has the first two digits of the error codes of OpenSM's SA, with which it logs a refusal.
var saModules = strings.Fields("14 18 1A 1B 1D 1F 21 24 26 28 2A 43 44 45 46 4A 4C 51 53")

// unprovokedErrors counts the errors in the SM's log, less those of its SA if that has refused or dropped a request.
func (r *Result) unprovokedErrors() (n int64, example string) {
	if r.SM.SMLog == nil {
		return 0, ""
	}
	provoked := r.SM.Provoked || r.Requests.TimedOut+r.Requests.Abandoned > 0
	for _, p := range r.Phases {
		for _, l := range p.Loads {
			for _, op := range l.Ops {
				provoked = provoked || slices.ContainsFunc(op.Statuses, func(s Status) bool { return s.Code != 0 })
			}
		}
	}
	for _, c := range slices.Backward(r.SM.Complaints) {
		ofSA := slices.ContainsFunc(saModules, func(module string) bool { return strings.HasPrefix(c.Code, module) })
		if c.Code != Shed && (!provoked || !ofSA) {
			n += c.Count
			example = fmt.Sprintf(", such as ERR %s: %.*s", c.Code, exampleWidth, c.Example)
		}
	}
	return n, example
}

// checkSM holds a limit against what a lab knows of its SM.
func (l Limit) checkSM(r *Result) Requirement {
	q := Requirement{Limit: l.text, Got: "only a lab measures its SM"}
	var value float64
	switch {
	case r.SM == nil:
		return q
	case l.figure == rssFigure:
		value = float64(r.SM.PeakRSS)
		q.Got = human.Bytes(value)
	case l.figure == smErrorsFigure:
		n, example := r.unprovokedErrors()
		value, q.Got = float64(n), human.Plural(n, "error")+example
	case len(r.SM.Growth) == 0:
		q.Got, q.Undecided = "no phase had a steady load for a second, without events or timeouts", true
		return q
	default:
		worst := slices.MaxFunc(r.SM.Growth, func(a, b Growth) int { return int(1000 * (a.PerRequest - b.PerRequest)) })
		value = worst.PerRequest
		q.Got = human.Bytes(value) + " for each request of " + worst.Phase
	}
	q.Met = l.holds(value)
	if !q.Met && l.figure == smErrorsFigure && len(r.Events) > 0 {
		q.Got, q.Undecided = q.Got+", but the run's events may have caused that", true
	}
	return q
}
