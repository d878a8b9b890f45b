// Package hlog makes the lines of an HdrHistogram interval log.
package hlog

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// Log is a log whose times count from a run's start.
type Log struct{ base time.Time }

// New returns the log of a run that began at start.
func New(start time.Time) Log {
	return Log{start.Truncate(time.Second)} // readers drop a base time's fraction
}

// Header returns the first lines. about describes the run.
func (l Log) Header(about string) string {
	var text strings.Builder // it never fails
	w := hdr.NewHistogramLogWriter(&text)
	_ = w.OutputLogFormatVersion()
	_ = w.OutputComment("[ibstress " + about + "; values in ns, Interval_Max in ms]")
	_ = w.OutputStartTime(l.base.UnixMilli())
	_ = w.OutputBaseTime(l.base.UnixMilli())
	_ = w.OutputLegend()
	return text.String()
}

var empty = sync.OnceValue(func() string {
	encoded, _ := hdr.New(1, int64(time.Hour), 3).Encode(hdr.V2CompressedEncodingCookieBase) // it writes to memory
	return string(encoded)
})

// Line returns the line of one interval. tag and encoded may be empty.
func (l Log) Line(tag string, start time.Time, lengthNS, maxNS int64, encoded string) string {
	if tag != "" {
		tag = "Tag=" + tag + ","
	}
	return fmt.Sprintf("%s%.6f,%.6f,%.6f,%s\n", tag, start.Sub(l.base).Seconds(), float64(lengthNS)/1e9, float64(maxNS)/1e6, cmp.Or(encoded, empty()))
}
