package trials

import (
	"slices"
	"testing"

	"ibstress/results"
)

func TestEachKindOfComplaintIsOneCaution(t *testing.T) {
	var s results.Study
	for n := range int64(2) {
		log := &results.SMLog{Complaints: []results.Complaint{{Code: results.Shed, Count: 5 + n, Example: "overloaded"}, {Code: "1B12", Count: 1 + n, Example: "refused"}}}
		s.Vary, s.Trials = "qps", append(s.Trials, results.Trial{Value: float64(n + 1), Result: results.Result{SM: &results.SMUsage{SMLog: log}}})
	}
	want := []string{"first at qps 1: the SM shed a request that had waited too long, 5 times: overloaded", "first at qps 1: the SM logged ERR 1B12, 1 time: refused"}
	if got := Cautions(&s); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
