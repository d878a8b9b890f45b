package results

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"ibstress/internal/human"
)

// namesShown is how many ports, and how many causes, a line of the summary names.
const namesShown = 5

// page is a summary in the making.
type page struct{ strings.Builder }

// row writes lines beside a label.
func (p *page) row(label string, lines ...string) {
	for _, text := range lines {
		for line := range strings.Lines(text) {
			fmt.Fprintf(p, "  %-10s %s\n", label, strings.TrimRight(line, "\n"))
			label = ""
		}
	}
}

// WriteText writes the summary for people. It leaves out Warnings, which a run
// prints as they arise.
func (r *Result) WriteText(w io.Writer) error {
	total, err := r.Totals()
	if err != nil {
		return err
	}
	canaries, err := r.Canaries()
	if err != nil {
		return err
	}
	loads, err := r.folded()
	if err != nil {
		return err
	}
	var p page
	target := r.Target
	if r.Simulated {
		target += " (simulated)"
	}
	fmt.Fprintf(&p, "%s on %s: %s\n", r.Name(), target, r.Verdict().Text)
	p.row("target", r.TargetNote)
	if r.Shard.Of > 1 {
		p.row("ranks", r.Shard.String())
	}
	p.row("ports", r.portsDone())
	if len(loads) > 1 {
		p.row("in all", rate(total, r.Unit()))
	}
	for _, l := range loads {
		if l.toldBy(canaries) {
			continue
		}
		if len(loads) > 1 {
			p.WriteString("\n" + l.title() + "\n")
		}
		if l.rounds > 1 {
			p.row("rounds", human.Count(l.rounds)+", added up")
		}
		if err := p.load(l.Load); err != nil {
			return err
		}
	}
	var notes page
	for _, c := range canaries {
		text := strings.ReplaceAll(c.String(), "; ", "\n")
		if c.Name != "canary" {
			text = c.Name + ": " + text
		}
		notes.row("canary", text)
	}
	notes.background(r)
	notes.conclusions(r)
	if notes.Len() > 0 {
		p.WriteString("\n" + notes.String())
	}
	_, err = io.WriteString(w, p.String())
	return err
}

// toldBy reports whether the load is a canary that lost nothing, of which the lines on canaries say enough.
func (l *Load) toldBy(canaries []Canary) bool {
	t, err := l.Totals()
	return l.Canary && err == nil && t.Failures()+t.Requests.TimedOut == 0 && slices.ContainsFunc(canaries, func(c Canary) bool { return c.Name == l.Name })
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

// portsDone calls ports done only if the result can vouch for each of them.
func (r *Result) portsDone() string {
	total, failed := r.Ports.Total, len(r.Ports.Failed)
	lost, unsent := r.lost()
	unsure := r.Partial || len(r.Errors) > 0 || unsent > 0 || lost > 0 && failed == 0
	switch {
	case total == 0:
		return ""
	case r.Ports.Unreached > 0:
		return fmt.Sprintf("%s of %s done; the load ended before the turn of %s",
			human.Count(max(total-failed-r.Ports.Unreached, 0)), human.Count(total), human.Count(r.Ports.Unreached))
	case unsure && failed > 0:
		return fmt.Sprintf("%s, of which %s failed", human.Count(total), human.Count(failed))
	case unsure:
		return human.Count(total)
	}
	return fmt.Sprintf("%s of %s done", human.Count(total-failed), human.Count(total))
}

// background writes what happened outside the measured loads.
func (p *page) background(r *Result) {
	var strays Strays
	for _, phase := range r.Phases {
		strays.Add(phase.Strays)
	}
	p.row("unmeasured", r.unmeasured())
	p.row("strays", counts(count{strays.Late, "late"}, count{strays.Repeated, "repeated"},
		count{strays.Foreign, "foreign"}, count{strays.Malformed, "malformed"}))
	p.events(r)
	p.sm(r.SM)
}

// unmeasured lists the other phases, with the rounds of each added up. Of many, it names those with failures.
func (r *Result) unmeasured() string {
	var names []string
	var sent int64
	duration, failed := map[string]int64{}, map[string]int64{}
	for _, phase := range r.Phases {
		name := phase.planned()
		if phase.Measured {
			continue
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
		duration[name] += phase.DurationNS
		for _, l := range phase.Loads {
			for _, op := range l.Ops {
				sent += op.Requests.Sent
				failed[name] += op.Failed + op.Unfinished
			}
		}
	}
	if names == nil {
		return ""
	}
	var parts []string
	var rest int64
	for _, name := range names {
		switch part := name + " " + human.Duration(duration[name]); {
		case failed[name] > 0:
			parts = append(parts, part+" ("+human.Count(failed[name])+" failed)")
		case len(names) <= namesShown:
			parts = append(parts, part)
		default:
			rest += duration[name]
		}
	}
	if n := len(names) - len(parts); n > 0 {
		parts = append(parts, human.Plural(n, "phase")+" without a failure in "+human.Duration(rest))
	}
	return strings.Join(parts, ", ") + "; " + human.Count(sent) + " sent"
}

// conclusions writes what the reader must not miss, last, where the eye rests.
func (p *page) conclusions(r *Result) {
	p.row("caution", r.Cautions()...)
	var findings []string
	for _, f := range r.Findings {
		findings = append(findings, f.Text)
	}
	p.row("found", findings...)
	for _, q := range r.Requirements {
		if q.Met {
			p.row("met", q.String())
		} else {
			p.row("MISSED", q.String())
		}
	}
	for _, e := range r.Errors {
		p.row("ERROR", e)
	}
	p.failedPorts(r.Ports.Failed)
}

func (p *page) failedPorts(failed []FailedPort) {
	var causes []string
	guids := map[string][]string{}
	for _, port := range failed {
		if guids[port.Cause] == nil {
			causes = append(causes, port.Cause)
		}
		guids[port.Cause] = append(guids[port.Cause], port.GUID)
	}
	slices.SortStableFunc(causes, func(a, b string) int { return len(guids[b]) - len(guids[a]) })
	unnamed, others := len(failed), len(failed)
	for _, cause := range causes[:min(len(causes), namesShown)] {
		p.row("FAILED", human.Plural(len(guids[cause]), "port")+": "+cause, firstOf(guids[cause]))
		others -= len(guids[cause])
		unnamed -= min(len(guids[cause]), namesShown)
	}
	if more := len(causes) - namesShown; more > 0 {
		p.row("FAILED", human.Plural(others, "port")+", of "+human.Plural(more, "other cause"))
	}
	if unnamed > 0 {
		p.row("", "--json names every failed port, in ports.failed")
	}
}

// count is a number of things that is worth a mention unless it is 0.
type count struct {
	n    int64
	what string
}

func counts(all ...count) string {
	var parts []string
	for _, c := range all {
		if c.n != 0 {
			parts = append(parts, human.Count(c.n)+" "+c.what)
		}
	}
	return strings.Join(parts, ", ")
}
