// Package doctor finds out whether this host can load an SA, and if not, why.
package doctor

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"ibstress/hbl"
)

// Outcome is how a check ended.
type Outcome string

// The outcomes.
const (
	Pass Outcome = "pass"
	Fail Outcome = "fail"
	Skip Outcome = "skip"
)

// Check is one question, and its answer.
type Check struct {
	// Name is a stable key, and Title the same for people.
	Name    string  `json:"name"`
	Title   string  `json:"title"`
	Outcome Outcome `json:"outcome"`
	// Detail is what was seen, the cause of a failure, or the reason for a skip.
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
	// vital marks a check without which no request can be answered.
	vital bool
}

func (c Check) pass(detail string) Check {
	c.Outcome, c.Detail = Pass, detail
	return c
}

func (c Check) fail(cause error, remedy string) Check {
	c.Outcome, c.Detail, c.Remedy = Fail, cause.Error(), remedy
	return c
}

func (c Check) skip(reason string) Check {
	c.Outcome, c.Detail = Skip, reason
	return c
}

// Port is a row of the table of ports.
type Port struct {
	Device    string `json:"device"`
	Number    int    `json:"port"`
	State     string `json:"state"`
	LinkLayer string `json:"link_layer"`
	LID       uint16 `json:"lid"`
	SMLID     uint16 `json:"sm_lid"`
	GUID      string `json:"guid"`
	Node      string `json:"node,omitempty"`
	// Chosen marks the port that the checks, and a load with the same flags, use.
	Chosen bool `json:"chosen"`
}

// Report is all that was found.
type Report struct {
	Target     string  `json:"target"`
	TargetNote string  `json:"target_note,omitempty"`
	Simulated  bool    `json:"simulated"`
	Ports      []Port  `json:"ports"`
	Checks     []Check `json:"checks"`
	// SMPLatencyNS is the median time of the SMPs, if they were timed.
	SMPLatencyNS int64 `json:"smp_latency_ns,omitempty"`
	// Warnings are those that a load would print.
	Warnings []string     `json:"warnings,omitempty"`
	Verbs    []hbl.Device `json:"verbs_devices"`
}

// add appends a check, and reports whether it passed.
func (r *Report) add(c Check) bool {
	r.Checks = append(r.Checks, c)
	return c.Outcome == Pass
}

func (r *Report) skip(reason string, checks ...Check) {
	for _, c := range checks {
		r.add(c.skip(reason))
	}
}

func (r *Report) count(o Outcome) (n int) {
	for _, c := range r.Checks {
		if c.Outcome == o {
			n++
		}
	}
	return n
}

// Failed reports whether any check failed.
func (r *Report) Failed() bool { return r.count(Fail) > 0 }

// Unreachable reports whether there is no device, no permission, or no answer from the SA.
func (r *Report) Unreachable() bool {
	return slices.ContainsFunc(r.Checks, func(c Check) bool { return c.vital && c.Outcome == Fail })
}

// WriteJSON writes the report for programs.
func (r *Report) WriteJSON(w io.Writer) error {
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	return e.Encode(r)
}

// WriteText writes the report for people.
func (r *Report) WriteText(w io.Writer) error {
	var b strings.Builder
	fmt.Fprintf(&b, "Target %s", r.Target)
	if r.TargetNote != "" {
		fmt.Fprintf(&b, ": %s", r.TargetNote)
	}
	b.WriteString("\n\n")
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	if len(r.Ports) > 0 {
		fmt.Fprintln(table, "Device\tPort\tState\tLink layer\tLID\tSM LID\tGUID")
		for _, p := range r.Ports {
			fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%d\t%d\t%s", p.Device, p.Number, p.State, p.LinkLayer, p.LID, p.SMLID, p.GUID)
			if p.Chosen && len(r.Ports) > 1 {
				fmt.Fprint(table, "  (checked)")
			}
			fmt.Fprintln(table)
		}
		fmt.Fprintln(table)
	}
	for _, c := range r.Checks {
		outcome := string(c.Outcome)
		if c.Outcome == Fail {
			outcome = "FAIL"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", outcome, c.Title, c.Detail)
		if c.Remedy != "" {
			fmt.Fprintf(table, "\t\tRemedy: %s\n", c.Remedy)
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Fprintf(&b, "\n%d passed, %d failed, %d skipped\n", r.count(Pass), r.count(Fail), r.count(Skip))
	_, err := io.WriteString(w, b.String())
	return err
}
