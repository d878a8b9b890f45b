package results_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"

	"ibstress/results"
	"ibstress/results/report"
)

// The files in testdata are from real runs on OpenSM, and stand for those that
// users have saved. If this test fails, mend the code and leave the files.
func TestFilesOfFormat1OpenWhole(t *testing.T) {
	for file, want := range map[string]string{"result-v1.json": "back at its baseline", "sweep-v1.json": "ipv6-groups on lab, 64 ports"} {
		data := must(os.ReadFile("testdata/" + file))
		saved, err := results.Read(bytes.NewReader(data))
		if err != nil {
			t.Fatal(err)
		}
		strict := json.NewDecoder(bytes.NewReader(data))
		strict.DisallowUnknownFields()
		last := saved.Result
		if saved.Study != nil {
			err, last = strict.Decode(new(results.Study)), &saved.Study.Trials[len(saved.Study.Trials)-1].Result
		} else {
			err = strict.Decode(new(results.Result))
		}
		if err != nil {
			t.Errorf("%s: %v", file, err)
		}
		again := *last
		if err := again.Summarize(); err != nil || again.RatePerS == 0 || again.RatePerS != last.RatePerS || again.Requests != last.Requests || again.LatencyNS != last.LatencyNS {
			t.Errorf("%s: the phases no longer add up to the headline (%v)", file, err)
		}
		page := written(t, func(w io.Writer) error { return report.Write(w, report.Input{Name: file, Saved: saved}) })
		if !strings.Contains(page, want) {
			t.Errorf("%s: its report lacks %q", file, want)
		}
	}
}

func TestTheReferenceStudyOpens(t *testing.T) {
	saved, err := results.Read(bytes.NewReader(must(os.ReadFile("reference/opensm-scale.json"))))
	if err != nil || saved.Study == nil || saved.Study.Partial || saved.Study.Simulated || len(saved.Study.Trials) == 0 {
		t.Fatalf("it is no whole study of a real SM: %v", err)
	}
}
