package output

import (
	"fmt"
	"time"

	"ibstress/internal/human"
	"ibstress/internal/ui"
	"ibstress/internal/userfile"
	"ibstress/results"
)

// Log is the file of --hlog, written as the run goes. Its last line says that the run has ended.
type Log struct {
	name   string
	ui     *ui.UI
	result *results.Result
	// file is nil until there is a line to write.
	file  *userfile.Growing
	lines results.IntervalLog
	noted bool
}

// NewLog returns the log of the run that makes result.
func NewLog(name string, u *ui.UI, result *results.Result) *Log {
	return &Log{name: name, ui: u, result: result, lines: results.NewIntervalLog(result.Start)}
}

const (
	// longestStep bounds what a killed run loses. The timeline's own steps grow to a minute.
	longestStep = 2 * time.Second
	// noteAfter keeps a short run from saying where its log grows.
	noteAfter = 2 * time.Second
)

// Listener returns the listener of a measured phase. tags, if any, has one for
// each load. headline says whether any load of the phase counts for the untagged lines.
func (l *Log) Listener(tags []string, headline bool) *ui.Listener {
	end := func(offset time.Duration) time.Duration {
		_, length := results.IntervalAt(int64(offset))
		return ui.Every(min(time.Duration(length), longestStep))(offset)
	}
	return &ui.Listener{End: end, Hear: func(s *ui.Span) {
		line := func(tag string, latency *results.Recording) string {
			return l.lines.Line(tag, s.Start, s.Length, latency.Histogram())
		}
		var text string
		if headline {
			text = line("", s.Headline)
		}
		for i, tag := range tags {
			if s.Loads[i].Running {
				text += line(tag, s.Loads[i].Latency)
			}
		}
		l.write(text)
	}}
}

// add appends text, after the header if that is yet to come.
func (l *Log) add(text string) error {
	if r := l.result; l.file == nil {
		l.file = userfile.Grow(l.name, l.ui.Stdout)
		text = l.lines.Header(fmt.Sprintf("%s, target %s, simulated %t",
			human.Word(r.Name()), human.Word(r.Target), r.Simulated)) + text
	}
	return l.file.Append(text)
}

func (l *Log) write(text string) {
	if err := l.add(text); err != nil {
		l.ui.Warn(err.Error() + "; the run goes on")
	} else if l.file.Beside != "" && !l.noted && time.Since(l.result.Start) >= noteAfter {
		l.noted = true
		l.ui.Note(fmt.Sprintf("follow the log in %s; it replaces %s when the run is complete", l.file.Beside, l.name))
	}
}

// Begun reports whether any line has been written.
func (l *Log) Begun() bool { return l.file != nil }

// Close ends the log, and reports any error of its writing. That of a partial run replaces no earlier one.
func (l *Log) Close() error {
	partial := l.result.Partial
	_ = l.add(fmt.Sprintf("#[ibstress ended, partial %t]\n", partial)) // Close has the error
	if partial && l.file.Beside != "" {
		l.ui.Note(fmt.Sprintf("the log of this partial run is in %s, and %s is still the earlier one",
			l.file.Beside, l.name))
	}
	return l.file.Close(!partial)
}
