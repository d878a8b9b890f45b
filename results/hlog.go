package results

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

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
	out, log := bufio.NewWriter(w), NewIntervalLog(r.Start) // out keeps the first error for Flush
	fmt.Fprint(out, log.Header(fmt.Sprintf("%s, target %s, simulated %t, partial %t",
		human.Word(r.Name()), human.Word(r.Target), r.Simulated, r.Partial)))
	for _, l := range lines {
		fmt.Fprint(out, log.Line(l.tag, l.start, time.Duration(l.LengthNS), l.Latency))
	}
	return out.Flush()
}

// IntervalLog makes the lines of an HdrHistogram interval log. Its times count from a run's start.
type IntervalLog struct{ base time.Time }

// NewIntervalLog returns the log of a run that began at start.
func NewIntervalLog(start time.Time) IntervalLog {
	return IntervalLog{start.Truncate(time.Second)} // readers drop a base time's fraction
}

// Header returns the first lines. about describes the run.
func (l IntervalLog) Header(about string) string {
	var text strings.Builder // it never fails
	w := hdr.NewHistogramLogWriter(&text)
	_ = w.OutputLogFormatVersion()
	_ = w.OutputComment("[ibstress " + about + "; values in ns, Interval_Max in ms]")
	_ = w.OutputStartTime(l.base.UnixMilli())
	_ = w.OutputBaseTime(l.base.UnixMilli())
	_ = w.OutputLegend()
	return text.String()
}

var emptyHistogram = sync.OnceValue(func() string {
	encoded, _ := hdr.New(1, MaxLatency, digits).Encode(hdr.V2CompressedEncodingCookieBase) // it writes to memory
	return string(encoded)
})

// Line returns the line of one interval. The tag may be empty.
func (l IntervalLog) Line(tag string, start time.Time, length time.Duration, latency Histogram) string {
	if tag != "" {
		tag = "Tag=" + tag + ","
	}
	offset, encoded := start.Sub(l.base), cmp.Or(latency.Encoded, emptyHistogram())
	return fmt.Sprintf("%s%.6f,%.6f,%.6f,%s\n",
		tag, offset.Seconds(), length.Seconds(), float64(latency.Max)/1e6, encoded)
}
