package results

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"ibstress/internal/human"
)

// namesShown is how many ports, and how many causes, a line of the summary names.
const namesShown = 5

// page is a summary in the making.
type page struct {
	strings.Builder
	*evidence
	verbose bool
}

// row writes lines beside a label.
func (p *page) row(label string, lines ...string) {
	for _, text := range lines {
		for line := range strings.Lines(text) {
			fmt.Fprintf(p, "  %-10s %s\n", label, strings.TrimRight(line, "\n"))
			label = ""
		}
	}
}

// WriteText writes the summary for people: the answer, and what a reader must not
// miss. It leaves out Warnings, which a run prints as they arise.
func (r *Result) WriteText(w io.Writer) error { return r.writeSummary(w, false) }

// WriteVerbose writes the summary with each operation, the other phases and the SM's log.
func (r *Result) WriteVerbose(w io.Writer) error { return r.writeSummary(w, true) }

func (r *Result) writeSummary(w io.Writer, verbose bool) error {
	e, err := r.evidence()
	if err != nil {
		return err
	}
	canaries, err := r.Canaries()
	if err != nil {
		return err
	}
	d := e.diagnose()
	p := page{evidence: e, verbose: verbose}
	p.WriteString(e.answer(d) + "\n")
	p.findings("FAILED", d.With(Failure, Missed))
	if r.SM != nil {
		p.row("last sent", r.SM.LastRequests...)
	}
	if d.Verdict.Outcome == CannotJudge {
		p.findings("NO VERDICT", d.With(Undecided))
	} else {
		p.findings("caution", d.With(Undecided))
	}
	p.row("run", e.description())
	p.row("target", r.TargetNote)
	p.loadRows()
	if len(r.Partitions) > 1 {
		p.partitions()
	}
	for _, c := range canaries {
		text := c.String()
		if c.Name != "canary" {
			text = c.Name + ": " + text
		}
		p.row("canary", text)
	}
	if verbose {
		p.background()
	}
	p.row("events", r.EventLines()...)
	p.sm(verbose || d.Verdict.Outcome == Fail)
	for _, q := range r.Requirements {
		if q.Met {
			p.row("met", q.String())
		}
	}
	if !verbose {
		p.row("tables", strings.Join(passedChecks(d), ", "))
		d.Findings = slices.DeleteFunc(d.Findings, e.saidAbove)
	}
	p.findings("caution", d.With(Caution, NotTheSM))
	p.findings("found", d.With(Note))
	_, err = io.WriteString(w, human.Printable(p.String()))
	return err
}

// saidAbove reports whether the lines on the tables and on a takeover have said all that a finding does.
func (e *evidence) saidAbove(f Finding) bool {
	takeover := e.Failover()
	switch {
	case f.Value == 0:
		return passedWords[f.Name] != ""
	case !takeover.hasCause():
		return false
	case f.Name == FindingStall:
		return f.Value < 1.1*time.Duration(takeover.OpenNS).Seconds()
	}
	return f.Name == FindingSMChanged && f.Value == 1
}

// Answer returns the first line of the summary.
func (r *Result) Answer() string {
	e, err := r.evidence()
	if err != nil { // Read refuses such a result
		return err.Error()
	}
	return e.answer(e.diagnose())
}

func (e *evidence) answer(d Diagnosis) string {
	figures := e.figures()
	if figures == "" {
		figures = e.Name() + ": " + d.Verdict.Text
	} else if d.SetBy.Rate != "" {
		figures += ", set by " + d.SetBy.Rate.Words()
	}
	if e.Simulated {
		figures += " (simulated)"
	}
	if e.hasFigures() {
		figures = strings.Join(slices.Concat([]string{figures}, d.briefs(), e.limitBriefs()), "; ")
	}
	return map[Outcome]string{Fail: "FAILED: ", CannotJudge: "CANNOT JUDGE: "}[d.Verdict.Outcome] + figures
}

// hasFigures reports whether anything was measured. Hosts that a storm's cause leaves alone are back without a request.
func (e *evidence) hasFigures() bool {
	f := e.Failover()
	return e.total.Operations() > 0 || f != nil && f.Cause != "none"
}

// figures says what the run achieved; nothing if it measured nothing.
func (e *evidence) figures() string {
	t, back := e.total, e.Back()
	rate := human.Rate(t.Rate()) + " " + e.Unit() + "/s"
	switch {
	case !e.hasFigures():
		return ""
	case back == nil || e.Ports.Total == 0 || e.isMedley():
		return fmt.Sprintf("%s succeeded in %s: %s",
			human.Plural(t.Succeeded, "operation"), human.Duration(t.DurationNS), rate)
	}
	done := min(int64(max(e.Ports.Total-len(e.Ports.Failed)-e.Ports.Unreached, 0)), back.Time.Count)
	ports := human.Count(done) + " of " + human.Plural(e.Ports.Total, "port")
	took := human.Duration(back.Time.Max)
	if done == 0 {
		took = human.Duration(t.DurationNS)
	}
	leaves := func(l folded) bool {
		return l.Back != nil && slices.ContainsFunc(l.Ops, func(op Op) bool { return op.Name == "leave" })
	}
	switch f := e.Failover(); {
	case f.hasCause() && done > 0 && e.isLowerBound():
		return fmt.Sprintf("%s back from the SM's %s in at least %s", ports, f.Cause, took)
	case f.hasCause():
		return fmt.Sprintf("%s back from the SM's %s in %s", ports, f.Cause, took)
	case e.IsStorm(): // its rate is mostly the hosts' waiting
		return fmt.Sprintf("%s back in %s", ports, took)
	case slices.ContainsFunc(e.headline, leaves):
		return fmt.Sprintf("%s re-registered in %s: %s", ports, took, rate)
	}
	return fmt.Sprintf("%s joined in %s: %s", ports, took, rate)
}

// isMedley reports whether bringing ports back is only one of a run's jobs, and no failure of its SM makes that the question.
func (e *evidence) isMedley() bool {
	phases := groupBy(e.headline, func(l *folded) *Phase { return l.phase })
	hasNoBack := func(loads []folded) bool {
		return !slices.ContainsFunc(loads, func(l folded) bool { return l.Back != nil })
	}
	return !e.Failover().hasCause() && slices.ContainsFunc(phases, hasNoBack)
}

// isLowerBound reports whether a lab's takeover is faster than a real one:
// its switches answered at once, and it did not hold up its SM.
func (e *evidence) isLowerBound() bool {
	return e.Fabric != nil && e.Fabric.SMPLatencyNS == 0 && e.overheadNS() == 0
}

func (e *evidence) description() string {
	text := e.Name() + " on " + e.Target
	if e.Ports.Total > 0 {
		text += ", " + human.Plural(e.Ports.Total, "port")
	}
	if e.Shard.Of > 1 {
		text += ", " + e.Shard.String()
	}
	return text
}

func (p *page) findings(label string, all []Finding) {
	for _, f := range all {
		p.row(label, f.Text)
		p.row("try", f.Advice)
	}
}

func (p placed) title() string {
	var notes []string
	if p.Kind != p.Name && p.Kind != "" {
		notes = append(notes, p.Kind)
	}
	if p.Canary && p.Name != "canary" {
		notes = append(notes, "canary")
	}
	if len(notes) == 0 {
		return p.label()
	}
	return p.label() + " (" + strings.Join(notes, ", ") + ")"
}

// String names the ranks: "rank 2 of 4", "all 4 ranks".
func (s Shard) String() string {
	if len(s.Ranks) == s.Of {
		return "all " + human.Plural(s.Of, "rank")
	}
	return fmt.Sprintf("%s of %d", rankList(s.Ranks), s.Of)
}

func rankList(ranks []int) string {
	var names []string
	for _, rank := range ranks {
		names = append(names, fmt.Sprint(rank))
	}
	if len(names) == 1 {
		return "rank " + names[0]
	}
	return "ranks " + firstOf(names)
}

// firstOf lists the first few names, and counts the rest.
func firstOf(names []string) string {
	if len(names) <= namesShown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %s more", strings.Join(names[:namesShown], ", "), human.Count(len(names)-namesShown))
}

// partitions writes a line for each; of many, unless it is verbose, for those with the fewest ports back.
func (p *page) partitions() {
	missing := func(x Partition) int64 {
		back := cmp.Or(x.Back, &Back{Ports: int64(x.Ports)})
		return back.Ports - back.Time.Count
	}
	all := slices.Clone(p.Partitions)
	slices.SortStableFunc(all, func(a, b Partition) int { return cmp.Compare(missing(b), missing(a)) })
	var lines []string
	for _, partition := range all {
		lines = append(lines, partition.PKey+": "+partition.String())
	}
	if more := len(lines) - namesShown; more > 0 && !p.verbose {
		lines = append(lines[:namesShown], "and "+human.Count(more)+" more; --verbose has all")
	}
	p.row("partitions", lines...)
}

// background writes what happened outside the measured loads.
func (p *page) background() {
	var strays Strays
	var others []Phase
	for _, phase := range p.Phases {
		strays.Add(phase.Strays)
		if !phase.Measured {
			others = append(others, phase)
		}
	}
	var lines []string
	for _, rounds := range groupBy(others, (*Phase).planned) {
		var duration, sent, failed int64
		for _, phase := range rounds {
			duration += phase.DurationNS
			for _, l := range phase.Loads {
				for _, op := range l.Ops {
					sent += op.Requests.Sent
					failed += op.Failed + op.Unfinished
				}
			}
		}
		parts := append([]string{human.Duration(duration)}, counts(count{sent, "sent"}, count{failed, "failed"})...)
		lines = append(lines, rounds[0].planned()+": "+strings.Join(parts, ", "))
	}
	p.WriteString("\n")
	p.row("also ran", lines...)
	p.row("ignored", strings.Join(counts(count{strays.Late, "late replies"}, count{strays.Repeated, "repeated replies"},
		count{strays.Foreign, "replies to others"}, count{strays.Malformed, "malformed replies"}), ", "))
}

// count is a number of things that is worth a mention unless it is 0.
type count struct {
	n    int64
	what string
}

func counts(all ...count) (parts []string) {
	for _, c := range all {
		if c.n != 0 {
			parts = append(parts, human.Count(c.n)+" "+c.what)
		}
	}
	return parts
}
