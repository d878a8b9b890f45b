package ui

import (
	"fmt"
	"time"

	"ibstress/internal/human"
)

// Lines returns the listener of --interval. It prints a line for each load that is running, by its name.
// Its intervals run on through the rounds of a phase, so the caller calls Flush after the last.
func Lines(every time.Duration, names []string, show func(string)) *Listener {
	width := 0
	for _, name := range names {
		width = max(width, len(name))
	}
	return &Listener{lasting: true, End: Every(every), Hear: func(s *Span) {
		end := s.Offset + s.Length
		for i, f := range s.Loads {
			// A sliver at the end of a phase would show a rate that means nothing.
			if !f.Running || s.Offset > 0 && s.Length < every/10 && f.Failed+f.TimedOut == 0 {
				continue
			}
			line := fmt.Sprintf("%s  %-*s %7.2f s %9s/s  p50 %7s  p99 %7s  timeouts %s  in flight %s",
				s.Start.Add(s.Length).Format(time.TimeOnly), width, names[i], end.Seconds(),
				human.Rate(float64(f.Succeeded)/s.Length.Seconds()),
				f.percentile(50), f.percentile(99), human.Count(f.TimedOut), human.Count(f.InFlight))
			if f.Failed > 0 {
				line += "  failed " + human.Count(f.Failed)
			}
			show(line)
		}
	}}
}

func (f Figures) percentile(p float64) string {
	if f.Latency.Count() == 0 {
		return "-"
	}
	return human.Duration(f.Latency.Percentile(p))
}

// Latencies returns a listener that tells show the latest latency of each load, in a few words.
func Latencies(show func(load int, text string)) *Listener {
	return &Listener{End: Every(300 * time.Millisecond), Hear: func(s *Span) {
		for i, f := range s.Loads {
			if f.Running {
				show(i, "p50 "+f.percentile(50)+", p99 "+f.percentile(99))
			}
		}
	}}
}
