package results

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// WriteHlog writes the timeline of latencies as an HdrHistogram interval log.
// The untagged lines hold the headline loads. With several measured loads,
// each also has lines tagged with its phase and name.
func (r *Result) WriteHlog(w io.Writer) error {
	base := r.Start.Truncate(time.Second) // readers drop a base time's fraction
	type line struct {
		tag string
		Interval
	}
	var lines []line
	add := func(tag string, p *Phase, timeline []Interval) {
		for _, step := range timeline {
			step.OffsetNS += int64(p.Start.Sub(base))
			lines = append(lines, line{tag, step})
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
			add("Tag="+phase+"/"+load+",", l.phase, l.Timeline)
		}
	}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.OffsetNS, b.OffsetNS) })
	empty, err := NewRecording().buckets.Encode(hdr.V2CompressedEncodingCookieBase)
	if err != nil {
		return err
	}

	out := bufio.NewWriter(w) // keeps the first error for Flush
	log := hdr.NewHistogramLogWriter(out)
	_ = log.OutputLogFormatVersion()
	_ = log.OutputComment(fmt.Sprintf("[ibstress %s, target %s, simulated %t, partial %t; values in ns, Interval_Max in ms]",
		word(r.Name()), word(r.Target), r.Simulated, r.Partial))
	_ = log.OutputStartTime(base.UnixMilli())
	_ = log.OutputBaseTime(base.UnixMilli())
	_ = log.OutputLegend()
	for _, l := range lines {
		fmt.Fprintf(out, "%s%.6f,%.6f,%.6f,%s\n", l.tag, float64(l.OffsetNS)/1e9, float64(l.LengthNS)/1e9,
			float64(l.Latency.Max)/1e6, cmp.Or(l.Latency.Encoded, string(empty)))
	}
	return out.Flush()
}
