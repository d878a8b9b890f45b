package results

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"ibstress/internal/human"
)

// The findings that Summarize derives from the phases. They are derived anew
// for merged ranks, so that they hold for the sum.
const (
	// FindingWindowLimit has as its value the requests in flight.
	FindingWindowLimit = "window_limit"
	// FindingAmplification has as its value the requests sent for each operation that succeeded.
	FindingAmplification = "amplification"
	// FindingCollapse has as its value the seconds for which the SA answered mostly too late.
	FindingCollapse = "collapse"
)

// Finding returns the result's first finding of a name.
func (r *Result) Finding(name string) (Finding, bool) {
	if i := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Name == name }); i >= 0 {
		return r.Findings[i], true
	}
	return Finding{}, false
}

// amplified is the amplification from which any load reports it.
const amplified = 1.5

// derive sets all that says whose the figures are, and the findings that go with it.
func (r *Result) derive() error {
	loads, err := r.folded()
	if err != nil {
		return err
	}
	r.Findings = slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool {
		return f.Name == FindingWindowLimit || f.Name == FindingAmplification || f.Name == FindingCollapse
	})
	r.LimitedBy, r.OwnQueue, r.UnloadedLatencyNS, r.LongestSilenceNS = "", false, 0, 0
	for _, l := range loads {
		r.LongestSilenceNS = max(r.LongestSilenceNS, l.LongestSilenceNS)
		if l.Canary && !r.onlyCanaries() {
			continue
		}
		by := l.Bottleneck()
		r.LimitedBy = cmp.Or(r.LimitedBy, by)
		r.OwnQueue = r.OwnQueue || l.Window.Adaptive && l.OwnQueue()
		if l.Unit == "" {
			r.UnloadedLatencyNS = least(r.UnloadedLatencyNS, l.Unloaded())
		}
		for _, f := range l.findings(r, by) {
			if len(loads) > 1 {
				f.Text = l.label() + ": " + f.Text
			}
			r.Findings = append(r.Findings, f)
		}
	}
	return nil
}

func (l folded) findings(r *Result, by Bottleneck) (found []Finding) {
	if by.InFlightLimit() {
		figure := "rate"
		if l.Storm {
			figure = "time"
		} else if l.Plan != nil && l.Plan.QPS > 0 {
			figure = "rate and the latency"
		}
		what := map[Bottleneck]string{ByWindow: "the window", ByLink: "the link's limit on requests in flight", ByPorts: "one request for each port"}[by]
		found = append(found, Finding{Name: FindingWindowLimit, Value: float64(l.heldAt()),
			Text: fmt.Sprintf("%s set the %s, and the SM could have taken more: try %s", what, figure, l.remedy(r))})
	}
	if a := l.Amplification(); a >= amplified || a > 0 && l.Storm {
		found = append(found, Finding{Name: FindingAmplification, Value: a, Text: human.Rate(a) + " requests were sent for each operation that succeeded"})
	}
	if l.collapse > 0 {
		found = append(found, Finding{Name: FindingCollapse, Value: l.collapse.Seconds(),
			Text: "collapse: for " + human.Duration(int64(l.collapse)) + " the SA kept answering, but mostly too late to count"})
	}
	return found
}

// Amplification returns the requests sent for each operation that succeeded or was refused as expected; 0 if none was.
func (l *Load) Amplification() float64 {
	var sent, useful int64
	for _, op := range l.Ops {
		if sent, useful = sent+op.Requests.Sent, useful+op.Succeeded; !l.Storm { // a host's are those that it can do without
			useful += op.Expected
		}
	}
	if useful == 0 {
		return 0
	}
	return float64(sent) / float64(useful)
}

// shortestCollapse tells a collapse from the backlog that an SA works off after a pause.
const shortestCollapse = 500 * time.Millisecond

// Collapse returns for how long more of the load's replies came too late than in time,
// after its end too; 0 if it is only a moment.
func (l *Load) Collapse() time.Duration {
	d := time.Duration(l.LateAfterNS)
	for _, step := range l.Timeline {
		if step.Late > step.Answered {
			d += time.Duration(step.LengthNS)
		}
	}
	if d < shortestCollapse {
		return 0
	}
	return d
}
