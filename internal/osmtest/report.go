package osmtest

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"strings"
	"time"

	"ibstress/internal/human"
	"ibstress/internal/inventory"
)

// Outcome is how a check ended.
type Outcome string

// The outcomes.
const (
	Pass Outcome = "pass"
	Fail Outcome = "fail"
	Skip Outcome = "skip"
)

const (
	// maxProblems is the most problems that a check keeps, and fewProblems the most that are printed unasked.
	maxProblems, fewProblems = 1000, 10
	// formatVersion is that of the JSON report.
	formatVersion = 1
	problemIndent = "        "
)

// Check is one check that has run.
type Check struct {
	Flow    string  `json:"flow"`
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	// Detail is what a check that passed saw, or why it was skipped.
	Detail string `json:"detail,omitempty"`
	// Problems is the first of the ProblemCount things that were wrong.
	Problems     []string `json:"problems,omitempty"`
	ProblemCount int      `json:"problem_count,omitempty"`
	DurationNS   int64    `json:"duration_ns"`
}

// Report is the record of a flow. Its JSON names are a promise to scripts.
type Report struct {
	FormatVersion int    `json:"format_version"`
	Command       string `json:"command"`
	Flow          Flow   `json:"flow"`
	// The caller fills in the target, as in a load's result.
	Target     string `json:"target"`
	Simulated  bool   `json:"simulated"`
	TargetNote string `json:"target_note"`
	// Partial marks a flow that ended early, and Error says why.
	Partial    bool      `json:"partial"`
	Error      string    `json:"error,omitempty"`
	Start      time.Time `json:"start"`
	DurationNS int64     `json:"duration_ns"`
	Passed     int       `json:"passed"`
	Failed     int       `json:"failed"`
	Skipped    int       `json:"skipped"`
	Checks     []Check   `json:"checks"`

	// LeftBehind says that the clean-up failed.
	LeftBehind bool `json:"-"`
	// Inventory is what the Create flow took, if nothing failed.
	Inventory *inventory.Inventory `json:"-"`
}

// NewReport returns a report without checks, which starts now.
func NewReport(flow Flow) *Report {
	return &Report{FormatVersion: formatVersion, Command: "osmtest", Flow: flow, Start: time.Now(), Checks: []Check{}}
}

// Add adds a check.
func (r *Report) Add(c Check) {
	r.Checks = append(r.Checks, c)
	switch c.Outcome {
	case Pass:
		r.Passed++
	case Fail:
		r.Failed++
	case Skip:
		r.Skipped++
	}
}

// Finish ends the report, of a flow that err has cut short unless it is nil.
func (r *Report) Finish(err error) {
	r.DurationNS = int64(time.Since(r.Start))
	if err != nil {
		r.Partial, r.Error = true, err.Error()
	}
}

// OK reports whether the flow ran to its end, and no check failed.
func (r *Report) OK() bool { return !r.Partial && r.Failed == 0 }

// problems returns the first of a check's problems, and a line that counts the rest.
func (c Check) problems(most int) []string {
	shown := c.Problems[:min(most, len(c.Problems))]
	if rest := c.ProblemCount - len(shown); rest > 0 {
		return append(shown[:len(shown):len(shown)], "and "+human.Count(rest)+" more")
	}
	return shown
}

// Text returns a check's lines. With verbose it has its time, and all the problems that were kept.
func (c Check) Text(verbose bool) string {
	outcome, detail := string(c.Outcome), c.Detail
	most := fewProblems
	if c.Outcome == Fail {
		outcome, detail = "FAIL", human.Plural(c.ProblemCount, "problem")
	}
	if verbose {
		detail, most = strings.TrimSpace(detail+" ("+human.Duration(c.DurationNS)+")"), maxProblems
	}
	lines := []string{strings.TrimSpace(fmt.Sprintf("%s  %-9s  %-28s  %s", outcome, c.Flow, c.Name, detail))}
	return strings.Join(append(lines, c.problems(most)...), "\n"+problemIndent) + "\n"
}

// Summary returns the last line of the text.
func (r *Report) Summary() string {
	verdict := "PASS"
	if r.Failed > 0 {
		verdict = "FAIL"
	} else if r.Partial {
		verdict = "PARTIAL"
	}
	return fmt.Sprintf("%s: %d passed, %d failed, %d skipped, in %s\n",
		verdict, r.Passed, r.Failed, r.Skipped, human.Duration(r.DurationNS))
}

// WriteJSON writes the report.
func (r *Report) WriteJSON(w io.Writer) error {
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	return e.Encode(r)
}

type (
	junitSuites struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}
	junitSuite struct {
		Name       string          `xml:"name,attr"`
		Tests      int             `xml:"tests,attr"`
		Failures   int             `xml:"failures,attr"`
		Errors     int             `xml:"errors,attr"`
		Skipped    int             `xml:"skipped,attr"`
		Time       string          `xml:"time,attr"`
		Timestamp  string          `xml:"timestamp,attr"`
		Properties []junitProperty `xml:"properties>property"`
		Cases      []junitCase     `xml:"testcase"`
	}
	junitProperty struct {
		Name  string `xml:"name,attr"`
		Value string `xml:"value,attr"`
	}
	junitCase struct {
		Class   string        `xml:"classname,attr"`
		Name    string        `xml:"name,attr"`
		Time    string        `xml:"time,attr"`
		Failure *junitMessage `xml:"failure"`
		Error   *junitMessage `xml:"error"`
		Skipped *junitMessage `xml:"skipped"`
		Output  string        `xml:"system-out,omitempty"`
	}
	junitMessage struct {
		Message string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	}
)

func seconds(ns int64) string { return fmt.Sprintf("%.3f", time.Duration(ns).Seconds()) }

// WriteJUnit writes the report as JUnit XML. A flow that ended early has a case
// with an error, so that CI never takes it for a pass.
func (r *Report) WriteJUnit(w io.Writer) error {
	suite := junitSuite{
		Name: "ibstress osmtest -f " + string(r.Flow), Failures: r.Failed, Skipped: r.Skipped,
		Time: seconds(r.DurationNS), Timestamp: r.Start.UTC().Format("2006-01-02T15:04:05"),
		Properties: []junitProperty{
			{"target", r.Target}, {"simulated", fmt.Sprint(r.Simulated)}, {"target_note", r.TargetNote},
		},
	}
	for _, c := range r.Checks {
		tc := junitCase{Class: "osmtest." + c.Flow, Name: c.Name, Time: seconds(c.DurationNS)}
		switch c.Outcome {
		case Fail:
			tc.Failure = &junitMessage{c.Problems[0], strings.Join(c.problems(maxProblems), "\n")}
		case Skip:
			tc.Skipped = &junitMessage{Message: c.Detail}
		case Pass:
			tc.Output = c.Detail
		}
		suite.Cases = append(suite.Cases, tc)
	}
	if r.Partial {
		suite.Errors = 1
		suite.Cases = append(suite.Cases, junitCase{
			Class: "osmtest", Name: "ran to its end", Time: seconds(0), Error: &junitMessage{Message: r.Error},
		})
	}
	suite.Tests = len(suite.Cases)
	text, err := xml.MarshalIndent(junitSuites{Suite: suite}, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
