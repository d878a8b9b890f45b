package results

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ibstress/internal/human"
)

// The findings that other packages record or look for. See rules for all.
const (
	FindingPortsUntried   = "ports_untried"
	FindingUnverified     = "unverified"
	FindingLimitMissed    = "missed_limit"
	FindingLimitUndecided = "undecided_limit"
	FindingCollapse       = "collapse"
	FindingWindowLimit    = "window_limit"
	FindingGeneratorLimit = "generator_limit"
	FindingSearchLimit    = "search_limit"
	FindingStall          = "stall"
	FindingAmplification  = "amplification"
	FindingSMChanged      = "sm_changed"
	FindingSMFault        = "sm_fault"
	FindingWrongAnswer    = "wrong_answer"
	FindingTimedSweep     = "timed_sweep"
	FindingCutOff         = "cut_off"
)

// rules is the one table of findings, in the order in which they are shown. A
// finding that has no row is a Note. docs/results.md lists them for users.
var rules = []rule{
	{name: "partial", effect: Undecided, brief: "partial, cut short", find: cutShort},
	{name: "error", effect: Failure, counts: "error", find: runErrors},
	{name: FindingSMFault, effect: Failure, counts: "fault", brief: "in the SM", find: smFaults},
	{name: "memory_growth", effect: Failure, brief: "the SM's memory grows", find: memoryGrowth,
		advice: "a build with -fsanitize=address, which names what was never freed"},
	{name: FindingWrongAnswer, effect: Failure, counts: "wrong answer"},
	{name: "unfit_replies", effect: Failure, counts: "wrong answer", find: unfitReplies},
	{name: "ports_failed", effect: Failure, counts: "port", brief: "failed", find: failedPorts},
	{name: "operations_failed", effect: Failure, counts: "operation", brief: "failed", find: failedOperations},
	{name: "unsent", effect: Failure, counts: "operation", brief: "never sent", find: unsentOperations,
		advice: "a lower --qps"},
	{name: FindingNoRoute, effect: Failure, counts: "pair", brief: "without a route"},
	{name: FindingMulticastGap, effect: Failure, counts: "group", brief: "not carried to all members"},
	{name: FindingLimitMissed, effect: Missed, find: missedLimits},

	{name: FindingLimitUndecided, effect: Undecided, find: undecidedLimits},
	{name: FindingPortsUntried, effect: Undecided, counts: "port", brief: "never tried", find: untriedPorts,
		advice: "--rounds 1 for every port, or --duration for a sample"},
	{name: FindingUnverified, effect: Undecided, brief: "not all was verified"},
	{name: "no_storm", effect: Undecided, brief: "the ranks made no storm", find: stormsApart,
		advice: "--start-at, with time for every rank's set-up"},

	{name: FindingWindowLimit, effect: NotTheSM, find: eachLoad(windowLimit)},
	{name: FindingGeneratorLimit, effect: NotTheSM, find: eachLoad(generatorLimit)},
	{name: "ranks_apart", effect: NotTheSM, find: ranksApart,
		advice: "--start-at, which lines up the first phase and those after phases of fixed duration"},
	{name: "lab_overhead", effect: NotTheSM, find: labOverhead, advice: "a machine with CPUs to spare"},
	{name: "cpu_quota", effect: NotTheSM, find: cpuQuota},
	{name: "dropped_replies", effect: NotTheSM, advice: "a smaller --window"},
	{name: "sa_cap_drops", effect: NotTheSM, counts: "drop"},
	{name: FindingSearchLimit, effect: NotTheSM},

	{name: FindingCollapse, effect: Caution, brief: "the SA collapsed", find: eachLoad(collapse)},
	{name: "no_master", effect: Caution, brief: "both SMs stood by", find: allStoodBy},
	{name: FindingTimedSweep, effect: Caution, advice: "a lower --sm-option sweep_interval"},
	{name: FindingCutOff, effect: Caution},
	{name: FindingCreditLoop, effect: Caution, counts: "credit loop", brief: "among the routes",
		advice: "--sm-option routing_engine=updn with a root_guid_file, or dfsssp with qos=TRUE"},
	{name: FindingCreditLoop + "_unknown", effect: Caution},
	{name: FindingLIDsChanged, effect: Caution, counts: "LID", brief: "changed"},
	{name: "ports_sampled", effect: Caution, counts: "port", brief: "never tried", find: sampledPorts},
	{name: FindingStall, effect: Caution, find: stall},
	{name: "short_timeout", effect: Caution, find: shortTimeout, advice: "a longer -t"},
	{name: FindingAmplification, effect: Note, find: eachLoad(amplification)},
	{name: "harmless_reports", effect: Note, find: harmlessFaults},
}

// rule is a kind of finding.
type rule struct {
	name   string
	effect Effect
	// counts is the noun for a value that is a count. A count of 0 has no effect.
	counts string
	// brief stands in the verdict's text, after the count.
	brief string
	// advice is for the findings that bring none of their own.
	advice string
	// find derives the findings from the result. It is nil for those that a run records as it goes.
	find func(*evidence) []Finding
}

func ruleFor(name string) rule {
	if i := slices.IndexFunc(rules, func(r rule) bool { return r.name == name }); i >= 0 {
		return rules[i]
	}
	return rule{name: name, effect: Note}
}

// apply gives a finding the rule's name, effect and advice.
func (r rule) apply(f Finding) Finding {
	f.Name, f.Effect = r.name, r.effect
	f.Advice = cmp.Or(f.Advice, r.advice)
	if r.counts != "" && f.Value == 0 {
		f.Effect, f.Advice = Note, ""
	}
	return f
}

// Effect is what a finding means for the verdict.
type Effect string

// The effects, from the least to the gravest.
const (
	// Note is a plain fact.
	Note Effect = "note"
	// Caution is something that went badly, though nothing failed.
	Caution Effect = "caution"
	// NotTheSM says that something other than the SM set a figure. The SM's own is at least as good.
	NotTheSM Effect = "not_the_sm"
	// Undecided says that the run lacks the evidence to pass.
	Undecided Effect = "cannot_judge"
	// Failure is something that failed for good.
	Failure Effect = "fail"
	// Missed is a missed limit. It counts before a failure, since it is what the user asked about.
	Missed Effect = "missed"
)

// AtLeast reports whether e is as grave as other, or graver.
func (e Effect) AtLeast(other Effect) bool {
	order := []Effect{Note, Caution, NotTheSM, Undecided, Failure, Missed}
	return slices.Index(order, e) >= slices.Index(order, other)
}

// Outcome is one of the three verdicts.
type Outcome string

// The outcomes.
const (
	Pass        Outcome = "pass"
	Fail        Outcome = "fail"
	CannotJudge Outcome = "cannot_judge"
)

// Verdict says in a few words how a run or a study went.
type Verdict struct {
	Outcome Outcome
	// Good means that the outcome is Pass.
	Good bool
	Text string
	// Gravest is the effect that decided it.
	Gravest Effect
}

func verdictOf(gravest Effect, text string) Verdict {
	v := Verdict{Outcome: Pass, Text: text, Gravest: gravest}
	if gravest.AtLeast(Failure) {
		v.Outcome = Fail
	} else if gravest == Undecided {
		v.Outcome = CannotJudge
	}
	v.Good = v.Outcome == Pass
	return v
}

// Diagnosis is all that is concluded from a result.
type Diagnosis struct {
	Verdict  Verdict
	Findings []Finding
	// SetBy names what set each headline figure, where the SM did not.
	SetBy SetBy
	// Sustained is the share of its --qps that the slowest headline load achieved; 1 if none has one.
	Sustained float64
}

// Diagnose judges a result. It reads the record of the run and changes nothing,
// so that a saved or a merged result is judged as one that has just ended.
func (r *Result) Diagnose() Diagnosis {
	e, err := r.evidence()
	if err != nil { // Read refuses such a result
		return Diagnosis{Verdict: verdictOf(Undecided, err.Error())}
	}
	return e.diagnose()
}

// Verdict returns that of Diagnose.
func (r *Result) Verdict() Verdict { return r.Diagnose().Verdict }

func (e *evidence) diagnose() Diagnosis {
	d := Diagnosis{SetBy: e.setBy(e.headline), Sustained: 1}
	for _, l := range e.headline {
		d.Sustained = min(d.Sustained, l.sustained)
	}
	for _, rule := range rules {
		if rule.find == nil {
			continue
		}
		for _, f := range rule.find(e) {
			d.Findings = append(d.Findings, rule.apply(f))
		}
	}
	for _, f := range e.Findings {
		if rule := ruleFor(f.Name); rule.find == nil {
			d.Findings = append(d.Findings, rule.apply(f))
		}
	}
	briefs := d.briefs()
	if len(briefs) == 0 {
		briefs = []string{"all done"}
	}
	d.Verdict = verdictOf(gravestOf(d.Findings), strings.Join(append(briefs, e.limitBriefs()...), "; "))
	return d
}

func gravestOf(findings []Finding) Effect {
	gravest := Note
	for _, f := range findings {
		if f.Effect.AtLeast(gravest) {
			gravest = f.Effect
		}
	}
	return gravest
}

// briefs names in a few words each kind of finding that keeps a run from being all done.
func (d Diagnosis) briefs() (briefs []string) {
	for _, rule := range rules {
		var found bool
		var count int64
		for _, f := range d.Findings {
			if f.Name == rule.name && f.Effect != Note {
				found = true
				count += int64(f.Value)
			}
		}
		switch {
		case !found:
		case rule.counts != "" && rule.effect != NotTheSM:
			briefs = append(briefs, strings.TrimSpace(human.Plural(count, rule.counts)+" "+rule.brief))
		case rule.brief != "":
			briefs = append(briefs, rule.brief)
		}
	}
	return briefs
}

func (e *evidence) limitBriefs() (briefs []string) {
	all := human.Plural(len(e.Requirements), "limit")
	if n := len(missedLimits(e)); n > 0 {
		briefs = append(briefs, fmt.Sprintf("%d of %s missed", n, all))
	}
	if n := len(undecidedLimits(e)); n > 0 {
		briefs = append(briefs, fmt.Sprintf("%d of %s not judged", n, all))
	}
	if len(briefs) == 0 && len(e.Requirements) > 0 {
		return []string{"every limit met"}
	}
	return briefs
}

// With returns the findings that have an effect.
func (d Diagnosis) With(effects ...Effect) []Finding {
	return slices.DeleteFunc(slices.Clone(d.Findings), func(f Finding) bool {
		return !slices.Contains(effects, f.Effect)
	})
}

// Finding returns the first finding of a name.
func (d Diagnosis) Finding(name string) (Finding, bool) {
	if i := slices.IndexFunc(d.Findings, func(f Finding) bool { return f.Name == name }); i >= 0 {
		return d.Findings[i], true
	}
	return Finding{}, false
}

// Finding returns the first of the result's Findings that has a name.
func (r *Result) Finding(name string) (Finding, bool) {
	return Diagnosis{Findings: r.Findings}.Finding(name)
}

// String returns the finding with its advice, as one sentence.
func (f Finding) String() string {
	if f.Advice == "" {
		return f.Text
	}
	return f.Text + "; try " + f.Advice
}
