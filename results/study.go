package results

import "fmt"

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
