package results

import (
	"slices"
	"testing"
)

func TestEachKindOfComplaintIsOneCaution(t *testing.T) {
	var s Study
	for n := range int64(2) {
		log := &SMLog{Complaints: []Complaint{{Code: Shed, Count: 5 + n, Example: "overloaded"}, {Code: "1B12", Count: 1 + n, Example: "refused"}}}
		s.Vary, s.Trials = "qps", append(s.Trials, Trial{Value: float64(n + 1), Result: Result{SM: &SMUsage{SMLog: log}}})
	}
	want := []string{"first at qps 1: in the SM's log: shed, 5 times: overloaded", "first at qps 1: in the SM's log: ERR 1B12, 1 time: refused"}
	var got []string
	for _, f := range s.Diagnose().Findings {
		got = append(got, f.Text)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
