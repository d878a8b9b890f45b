package results

import "fmt"

// Study is a series of runs of one profile with one setting varied.
type Study struct {
	FormatVersion int `json:"format_version"`
	// Study is "sweep" or "capacity".
	Study   string `json:"study"`
	Profile string `json:"profile"`
	// Vary is the setting that differs between trials: qps, window, workers or ports.
	Vary      string `json:"vary"`
	Target    string `json:"target"`
	Simulated bool   `json:"simulated"`
	// Partial marks a study that was cut short. It keeps the trials that finished.
	Partial bool `json:"partial"`
	// Findings are the study's conclusions: "knee", "growth_exponent", "capacity".
	Findings []Finding `json:"findings"`
	// Trials are in the order in which they ran. Repeats share a value.
	Trials []Trial `json:"trials"`
}

// Trial is one run of a study.
type Trial struct {
	Value float64 `json:"value"`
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
