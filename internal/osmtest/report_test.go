package osmtest

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"slices"
	"strings"
	"testing"
)

const awkward = `node "<b>&]]>" is missing`

func awkwardReport() *Report {
	r := NewReport(Validate)
	r.Add(Check{Flow: "validate", Name: "good", Outcome: Pass, Detail: "3 nodes"})
	r.Add(Check{Flow: "validate", Name: "bad", Outcome: Fail, Problems: slices.Repeat([]string{awkward}, 12), ProblemCount: 2000})
	r.Add(Check{Flow: "validate", Name: "left out", Outcome: Skip, Detail: NeedsRMPP})
	return r
}

func TestTextCountsTheProblemsThatItLeavesOut(t *testing.T) {
	bad := awkwardReport().Checks[1]
	if text := bad.Text(false); strings.Count(text, awkward) != 10 || !strings.HasSuffix(text, "and 1,990 more\n") {
		t.Error(text)
	}
	if text := bad.Text(true); strings.Count(text, awkward) != 12 || !strings.HasSuffix(text, "and 1,988 more\n") {
		t.Error(text)
	}
}

func TestJUnit(t *testing.T) {
	r := awkwardReport()
	r.Finish(errors.New("interrupted"))
	var b bytes.Buffer
	var got junitSuites
	if err := errors.Join(r.WriteJUnit(&b), xml.Unmarshal(b.Bytes(), &got)); err != nil {
		t.Fatal(err)
	}
	s := got.Suite
	if s.Tests != 4 || s.Failures != 1 || s.Skipped != 1 || s.Errors != 1 || s.Cases[0].Failure != nil ||
		s.Cases[1].Failure.Message != awkward || s.Cases[2].Skipped.Message != NeedsRMPP || s.Cases[3].Error.Message != "interrupted" {
		t.Error(b.String())
	}
}

func TestJSON(t *testing.T) {
	var b bytes.Buffer
	var got struct {
		Version                 int `json:"format_version"`
		Passed, Failed, Skipped int
		Checks                  []struct {
			Outcome  string
			Problems []string
		}
	}
	if err := errors.Join(awkwardReport().WriteJSON(&b), json.Unmarshal(b.Bytes(), &got)); err != nil {
		t.Fatal(err)
	}
	if got.Version != 1 || got.Passed != 1 || got.Failed != 1 || got.Skipped != 1 || got.Checks[1].Outcome != "fail" || got.Checks[1].Problems[0] != awkward {
		t.Error(b.String())
	}
}
