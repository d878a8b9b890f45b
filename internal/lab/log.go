package lab

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"
)

// Logs are files and not pipes, so that a storm of refusals, each of which
// OpenSM logs, costs the load generator nothing and cannot block OpenSM.
const (
	maxLog     = 16 << 20
	keptLog    = 64 << 10
	shownLines = 12
)

// logFile is the output of a program, which appends to it.
type logFile struct {
	file *os.File
	read func(lines []byte)

	mu     sync.Mutex // guards the rest
	offset int64      // of the first byte that read has not had
	buffer []byte
}

// follow reads the log now and then, and cuts it down to its end whenever
// it has grown past maxLog, until ended is closed. It closes the file.
func (f *logFile) follow(ended <-chan struct{}) {
	defer f.file.Close()
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case <-ended:
			f.readLog()
			return
		case <-tick.C:
		}
		f.readLog()
		f.keepShort()
	}
}

// readLog hands the new lines to read.
func (f *logFile) readLog() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readNew()
}

func (f *logFile) readNew() {
	if f.read != nil && f.buffer == nil {
		f.buffer = make([]byte, keptLog)
	}
	for n := keptLog; f.read != nil && n == keptLog; {
		n, _ = f.file.ReadAt(f.buffer, f.offset)
		whole := bytes.LastIndexByte(f.buffer[:n], '\n') + 1
		if whole == 0 && n == keptLog {
			whole = n
		}
		f.offset += int64(whole)
		f.read(f.buffer[:whole])
	}
}

func (f *logFile) keepShort() {
	if info, err := f.file.Stat(); err != nil || info.Size() <= maxLog {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readNew()
	end := readEnd(f.file)
	f.readNew() // what came meanwhile, so that next to nothing goes unread
	if f.file.Truncate(0) == nil {
		// The program may have written again already, so what is kept must be passed over by its place.
		_, _ = f.file.Write(end)
		after, _ := f.file.Seek(0, io.SeekCurrent)
		if before := after - int64(len(end)); before > 0 && f.read != nil {
			lines, _ := io.ReadAll(io.NewSectionReader(f.file, 0, before))
			f.read(lines)
		}
		f.offset = after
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
	log, err := os.Open(p.file.Name())
	if err != nil {
		return ""
	}
	defer log.Close()
	return string(readEnd(log))
}

// lastWords is the end of p's log, to follow an error message.
func (p *process) lastWords() string {
	if end := lastLines(p.logEnd()); end != "" {
		return "its log ends:" + end
	}
	return "its log is empty"
}

// lastLines returns the last lines of what a program has said, each on a new line and without keys.
func lastLines(said string) string {
	lines := strings.FieldsFunc(redact(said), func(r rune) bool { return r == '\n' })
	return strings.Join(append([]string{""}, lines[max(0, len(lines)-shownLines):]...), "\n  ")
}

// badOption is getopt's complaint, which OpenSM buries under pages of help.
var badOption = regexp.MustCompile(`(?m)opensm: (.*(?:unrecognized option|invalid option|requires an argument|is ambiguous).*)$`)

// obituary says how p, which has ended, did so. The caller holds the lab's lock.
func (p *process) obituary() error {
	if m := badOption.FindStringSubmatch(p.logEnd()); m != nil {
		return fmt.Errorf("%w: %s: %s", ErrBadConfig, p.name, redact(m[1]))
	}
	if f := p.faults.fatal; f != nil {
		return fmt.Errorf("%s ended (%v) with %s", p.name, p.exit, f.Text)
	}
	return fmt.Errorf("%s ended (%v); %s", p.name, p.exit, p.lastWords())
}
