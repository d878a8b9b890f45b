package results

import (
	"fmt"
	"regexp"
	"slices"

	"ibstress/internal/human"
)

// Study is a series of runs of one profile with one or two settings varied.
type Study struct {
	FormatVersion int `json:"format_version"`
	// Study is "sweep" or "capacity".
	Study   string `json:"study"`
	Profile string `json:"profile"`
	// Vary is the setting that differs between trials: the last, if two do.
	Vary string `json:"vary"`
	// Series is the first of two settings that differ. Each of its values has a curve over Vary.
	Series string `json:"series,omitempty"`
	// MaxRegress is how much worse than the first a value of a sweep may be, 0.1 for 10%; nil if any.
	MaxRegress *float64 `json:"max_regress,omitempty"`
	Target     string   `json:"target"`
	Simulated  bool     `json:"simulated"`
	// Partial marks a study that was cut short. It keeps the trials that finished.
	Partial bool `json:"partial"`
	// Findings are the study's conclusions: "knee", "growth_exponent", "capacity", "largest_fabric".
	Findings []Finding `json:"findings"`
	// Trials are in the order in which they ran. Repeats share a value.
	Trials []Trial `json:"trials"`
}

// Trial is one run of a study.
type Trial struct {
	// Value is that of the study's Vary. If the values are no numbers, it counts them from 1, and Label has the text.
	Value float64 `json:"value"`
	Label string  `json:"label,omitempty"`
	// Series is the value of the study's Series.
	Series string `json:"series,omitempty"`
	// Fault says why the trial did not pass, which may be only that it fell short of its rate.
	Fault  string `json:"fault,omitempty"`
	Result Result `json:"result"`
}

func (s *Study) check() error {
	for i := range s.Trials {
		if err := s.Trials[i].Result.check(); err != nil {
			return fmt.Errorf("trial %d: %w", i+1, err)
		}
	}
	return nil
}

// The findings that are the answer of a search. Their value is 0 if no trial passed.
const (
	FindingCapacity      = "capacity"
	FindingLargestFabric = "largest_fabric"
)

// Diagnose judges a study by its own findings and those of its trials. How the
// values of a sweep stand against each other is for package compare.
func (s *Study) Diagnose() Diagnosis {
	var d Diagnosis
	for _, f := range s.Findings {
		d.Findings = append(d.Findings, ruleFor(f.Name).apply(f))
	}
	gravest, text := gravestOf(d.Findings), human.Plural(len(s.Trials), "trial")
	ofTrials, notPassed := s.trialFindings(d)
	switch answer := s.answer(d); {
	case s.Partial || len(s.Trials) == 0:
		gravest, text = Undecided, "partial, cut short after "+text
	case answer != "": // a search must overshoot, so trials that fail are no fault
		text = answer + ", found in " + text
	case notPassed == 0:
		text += ", all passed"
	case s.Study == "sweep":
		gravest = gravestOf(slices.Concat(d.Findings, ofTrials))
		text += fmt.Sprintf(", of which %d did not pass", notPassed)
	case len(d.With(NotTheSM)) > 0:
		gravest, text = Undecided, text+", of which none passed, and the SM was not the cause"
	default:
		gravest, text = Missed, text+", of which none passed"
	}
	d.Verdict = verdictOf(gravest, text)
	for _, f := range ofTrials {
		// A search for a rate overloads on purpose, and its own findings say whose limit it met.
		if f.Name == findingWarning || s.Study == "sweep" || s.Vary == "ports" && !f.Effect.AtLeast(Undecided) {
			d.Findings = append(d.Findings, f)
		}
	}
	return d
}

// answer returns what a search found; nothing if no trial passed.
func (s *Study) answer(d Diagnosis) string {
	bound := ""
	if len(d.With(NotTheSM)) > 0 {
		bound = "at least "
	}
	if f, _ := d.Finding(FindingCapacity); f.Value > 0 && len(s.Trials) > 0 {
		return bound + human.Rate(f.Value) + " " + s.Trials[0].Result.Unit() + "/s"
	}
	if f, _ := d.Finding(FindingLargestFabric); f.Value > 0 {
		return bound + human.Number(f.Value) + " ports"
	}
	return ""
}

// findingWarning is one of a trial's AllWarnings among the findings of its study.
const findingWarning = "warning"

// particulars are what differs between two warnings of one kind: figures, and a complaint's example.
var particulars = regexp.MustCompile(`, [\d,]+ times?: .*|\b(ERR \w+)|[\d.,]+( [nµm]?s\b)?`)

// trialFindings returns each kind of finding and warning once, from the first trial that has it,
// apart from notes and from what the study has found itself. It also counts the trials that did not pass.
func (s *Study) trialFindings(own Diagnosis) (findings []Finding, notPassed int) {
	seen := map[string]bool{}
	for _, f := range own.Findings {
		seen[f.Name] = true
	}
	for i := range s.Trials {
		trial := &s.Trials[i]
		add := func(kind string, f Finding) {
			if !seen[kind] && f.Effect != Note {
				seen[kind] = true
				f.Text = "first at " + s.TrialName(trial) + ": " + f.Text
				findings = append(findings, f)
			}
		}
		d := trial.Result.Diagnose()
		if !d.Verdict.Good || trial.Fault != "" {
			notPassed++
		}
		for _, f := range d.Findings {
			if f.Name != FindingWindowLimit || s.Vary != "window" { // that is what such a sweep is to show
				add(f.Name, f)
			}
		}
		if d.SetBy.P50 == ByOwnQueue {
			text := "p50 and p99 are our own queue; without load the SM answers in " +
				human.Duration(trial.Result.UnloadedLatencyNS)
			add(string(ByOwnQueue), Finding{Name: string(ByOwnQueue), Effect: Caution, Text: text})
		}
		for _, text := range trial.Result.AllWarnings() {
			add(particulars.ReplaceAllString(text, "$1"), Finding{Name: findingWarning, Effect: Caution, Text: text})
		}
	}
	return findings, notPassed
}
