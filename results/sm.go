package results

import (
	"cmp"
	"fmt"
	"slices"

	"ibstress/internal/human"
)

// SMLog is what a lab's SM has to say against a run.
type SMLog struct {
	// Complaints are the errors in its log, the most frequent first.
	Complaints []Complaint `json:"complaints,omitempty"`
	// Cautions name the settings that it has not taken. They are among the result's Warnings too.
	Cautions []string `json:"cautions,omitempty"`
}

// Complaint counts the lines in the SM's log that have one error code.
type Complaint struct {
	Code    string `json:"code"`
	Count   int64  `json:"count"`
	Example string `json:"example"`
}

// Shed is the Code of the requests that OpenSM drops, without an error code, as its queue is older
// than max_msg_fifo_timeout.
const Shed = "shed"

const (
	hotShown = 8
	// mostlyUnnamed is the share of the samples from which missing symbols are worth a hint.
	mostlyUnnamed = 0.02
	exampleWidth  = 160
)

// sm writes what a lab knows of its SM. The errors in its log are worth the room if something failed.
func (p *page) sm(withLog bool) {
	sm := p.SM
	if sm == nil {
		return
	}
	if sm.SMSetup != nil {
		rounds := 1
		if len(p.headline) == 1 && p.Failover().hasCause() {
			rounds = p.headline[0].rounds
		}
		p.row("sweep", sm.StageLines(p.Fabric, rounds)...)
	}
	p.row("SM", fmt.Sprintf("used %s of CPU time while measured, and at most %s of memory",
		human.Duration(sm.CPUNS), human.Bytes(float64(sm.PeakRSS))))
	if profile := sm.SMProfile; profile != nil {
		p.row("", fmt.Sprintf("its busiest thread ran for %.0f%% of the time", 100*profile.BusiestThread))
		var lines []string
		for _, hot := range profile.Hot[:min(len(profile.Hot), hotShown)] {
			lines = append(lines, fmt.Sprintf("%4.1f%%  %s", 100*hot.Share, hot.Symbol))
		}
		if profile.Unnamed >= mostlyUnnamed {
			lines = append(lines,
				fmt.Sprintf("%.0f%% is in code without names: install the debug symbols (Debian: opensm-dbgsym and "+
					"its libraries'), "+
					"or give your own build to --opensm", 100*profile.Unnamed))
		}
		p.row("SM's time", lines...)
	}
	if withLog {
		lines := sm.complaintLines()
		if sm.Provoked && lines != nil {
			lines = slices.Insert(lines, 0, "a sound SM logs errors too, as some requests of this run are wrong on purpose")
		}
		p.row("SM's log", lines...)
	}
	if sm.SMLog != nil {
		p.row("caution", sm.Cautions...)
	}
}

// complaintLines returns a line for each of the most frequent errors in the SM's log. sm may be nil.
func (sm *SMUsage) complaintLines() (lines []string) {
	if sm == nil || sm.SMLog == nil {
		return nil
	}
	for _, c := range sm.Complaints[:min(len(sm.Complaints), namesShown)] {
		if c.Code != Shed {
			c.Code = "ERR " + c.Code
		}
		lines = append(lines,
			fmt.Sprintf("%s, %s: %.*s", c.Code, human.Plural(c.Count, "time"), exampleWidth, c.Example))
	}
	if more := len(sm.Complaints) - namesShown; more > 0 {
		lines = append(lines, "and "+human.Plural(more, "other code")+"; --json has all, in sm.complaints")
	}
	return lines
}

// InSMLog begins each of AllWarnings that is an error in the SM's log.
const InSMLog = "in the SM's log: "

// AllWarnings returns the run's warnings, how its hosts differed from real ones, and the errors in its SM's log.
func (r *Result) AllWarnings() []string {
	all := slices.Concat(r.Warnings, cmp.Or(r.Failover(), &Failover{}).Notes)
	for _, line := range r.SM.complaintLines() {
		all = append(all, InSMLog+line)
	}
	return all
}
