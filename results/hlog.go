package results

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"time"

	"ibstress/internal/hlog"
	"ibstress/internal/human"
)

// WriteHlog writes the timeline of latencies as an HdrHistogram interval log.
// The untagged lines hold the headline loads. With several measured loads,
// each also has lines tagged with its phase and name.
func (r *Result) WriteHlog(w io.Writer) error {
	type line struct {
		tag   string
		start time.Time
		Interval
	}
	var lines []line
	add := func(tag string, p *Phase, timeline []Interval) {
		for _, step := range timeline {
			lines = append(lines, line{tag, p.Start.Add(time.Duration(step.OffsetNS)), step})
		}
	}
	for i := range r.Phases {
		timeline, err := r.Timeline(&r.Phases[i])
		if err != nil {
			return err
		}
		add("", &r.Phases[i], timeline)
	}
	if len(r.firstRounds()) > 1 {
		for _, l := range r.measured() {
			phase, load := r.scopeWords(l)
			add(phase+"/"+load, l.phase, l.Timeline)
		}
	}
	slices.SortStableFunc(lines, func(a, b line) int { return a.start.Compare(b.start) })
	out, log := bufio.NewWriter(w), hlog.New(r.Start) // out keeps the first error for Flush
	fmt.Fprint(out, log.Header(fmt.Sprintf("%s, target %s, simulated %t, partial %t", human.Word(r.Name()), human.Word(r.Target), r.Simulated, r.Partial)))
	for _, l := range lines {
		fmt.Fprint(out, log.Line(l.tag, l.start, l.LengthNS, l.Latency.Max, l.Latency.Encoded))
	}
	return out.Flush()
}
