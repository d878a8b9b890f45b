package lab

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"
)

// Logs are files and not pipes, so that a storm of refusals, each of which
// OpenSM logs, costs the load generator nothing and cannot block OpenSM.
const (
	maxLog     = 16 << 20
	keptLog    = 64 << 10
	shownLines = 12
)

// keepShort cuts an append-only log down to its end whenever it has grown past
// maxLog, until ended is closed. It closes log.
func keepShort(log *os.File, ended <-chan struct{}) {
	defer log.Close()
	tick := time.NewTicker(500 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case <-ended:
			return
		case <-tick.C:
		}
		if info, err := log.Stat(); err == nil && info.Size() > maxLog {
			end := readEnd(log)
			if log.Truncate(0) == nil {
				_, _ = log.Write(end)
			}
		}
	}
}

// readEnd returns the whole lines among the last keptLog bytes of log.
func readEnd(log *os.File) []byte {
	info, err := log.Stat()
	if err != nil {
		return nil
	}
	from := max(0, info.Size()-keptLog)
	end, _ := io.ReadAll(io.NewSectionReader(log, from, keptLog))
	if from > 0 {
		_, end, _ = bytes.Cut(end, []byte("\n"))
	}
	return end
}

// logEnd returns the end of p's log, or nothing if it cannot be read.
func (p *process) logEnd() string {
	log, err := os.Open(p.log)
	if err != nil {
		return ""
	}
	defer log.Close()
	return string(readEnd(log))
}

// lastWords is the end of p's log, to follow an error message.
func (p *process) lastWords() string {
	lines := strings.FieldsFunc(p.logEnd(), func(r rune) bool { return r == '\n' })
	if len(lines) == 0 {
		return "its log is empty"
	}
	return "its log ends:\n  " + strings.Join(lines[max(0, len(lines)-shownLines):], "\n  ")
}

// badOption is getopt's complaint, which OpenSM buries under pages of help.
var badOption = regexp.MustCompile(`(?m)opensm: (.*(?:unrecognized option|invalid option|requires an argument|is ambiguous).*)$`)

// obituary says how p, which has ended, did so.
func (p *process) obituary() error {
	if m := badOption.FindStringSubmatch(p.logEnd()); m != nil {
		return fmt.Errorf("%w: %s: %s", ErrBadConfig, p.name, m[1])
	}
	return fmt.Errorf("%s ended (%v); %s", p.name, p.state, p.lastWords())
}
