package lab

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"ibstress/results"
)

// This file runs an OpenSM that was built with sanitizers, and reads their reports and the stack of a crash in its log.

// envHeap has the link's library print the stack of a crash, and names the file in which it keeps the size of a sanitizer's heap.
const envHeap = "IBSTRESS_SM_HEAP"

// sanitizerEnv returns the sanitizers' options, with the user's own in between. An OpenSM that only prints something is not checked for leaks.
//
// The link's library replaces no allocator, so it may come before ASan's. ASan misjudges
// the stack of a thread that is cancelled, if it has given it a signal stack.
func sanitizerEnv(printsOnly bool) []string {
	last := ":log_path=stderr:color=never"
	if printsOnly {
		last += ":detect_leaks=0"
	}
	return []string{
		"ASAN_OPTIONS=verify_asan_link_order=0:use_sigaltstack=0:handle_abort=1:" + os.Getenv("ASAN_OPTIONS") + last,
		"UBSAN_OPTIONS=print_stacktrace=1:" + os.Getenv("UBSAN_OPTIONS") + last,
		"LSAN_OPTIONS=" + os.Getenv("LSAN_OPTIONS") + last,
	}
}

// checksLeaks reports whether a program has a sanitizer that looks for leaks when it ends.
func checksLeaks(ctx context.Context, program, preload string) bool {
	cmd := exec.CommandContext(ctx, program, "--version")
	const listOptions = "help=1:detect_leaks=0:verify_asan_link_order=0"
	cmd.Env = environ("LD_PRELOAD="+preload, "ASAN_OPTIONS="+listOptions, "LSAN_OPTIONS=help=1")
	said, _ := cmd.CombinedOutput()
	return bytes.Contains(said, []byte("detect_leaks"))
}

// heap returns the memory that an SM has allocated, or 0 if that is not known. The caller holds the lock.
func (l *Lab) heap(sm *opensm) int64 {
	if !l.checksLeaks {
		return sm.anonymous
	}
	if size, _ := os.ReadFile(l.box.path(sm.conf + ".heap")); len(size) == 8 {
		return int64(binary.NativeEndian.Uint64(size))
	}
	return 0
}

var (
	sanitizerLine = regexp.MustCompile(`(?:ERROR|WARNING): (\w+Sanitizer: .*?)(?: on (?:unknown )?address.*| at pc.*| \(p.*)?$`)
	leakLine      = regexp.MustCompile(`^(Direct|Indirect) leak of (\d+) byte\(s\) in (\d+) object`)
	undefinedLine = regexp.MustCompile(`[^\s/]+: runtime error: .*`)
	// frameLine is a sanitizer's, and bareFrameLine the C library's. Neither keeps folders or addresses.
	frameLine     = regexp.MustCompile(`^ +#\d+ 0x[0-9a-f]+ +(?:in )?([^\s(]*) ?\(?(?:\S*/)?([^\s)]*)`)
	bareFrameLine = regexp.MustCompile(`([^/]*\))\s*\[0x[0-9a-f]+\]$`)
	otherStack    = regexp.MustCompile(`^(freed|(?:previously )?allocated) by thread`)
	endLine       = regexp.MustCompile(`^(SUMMARY|Thread T\d+ .*created by)`)
)

const (
	crashLine = "The stack of the crash:"
	// maxFaults bounds a lab's reports, and maxFrames each of their stacks.
	maxFaults, maxFrames = 200, 16
)

// faultReader takes the reports out of one SM's log.
type faultReader struct {
	// open is the report that further lines belong to, if any, and frames counts those of its latest stack.
	open   *results.SMFault
	frames int
	// direct and single describe the open report, if that is a leak: no other leaked object points to it, and it is one object.
	direct, single bool
	// fatal is the latest that may have ended the SM.
	fatal *results.SMFault
}

// readFault takes a line that is not in the form of OpenSM's own. The caller holds the lock.
func (l *Lab) readFault(sm *opensm, line string) {
	r := &sm.faults
	begin := func(kind results.FaultKind, text string) {
		r.open, r.frames = &results.SMFault{Kind: kind, Text: text}, 0
		if len(l.faults) < maxFaults || kind == results.Crash || kind == results.MemoryError {
			l.faults = append(l.faults, r.open)
		}
	}
	leak, fatal := leakLine.FindStringSubmatch(line), sanitizerLine.FindStringSubmatch(line)
	switch undefined := undefinedLine.FindString(line); {
	case leak != nil:
		begin(results.Leak, fmt.Sprintf("LeakSanitizer: %s bytes in %s objects were never freed", leak[2], leak[3]))
		r.direct, r.single = leak[1] == "Direct", leak[3] == "1"
	case fatal != nil && !strings.Contains(line, "detected memory leaks"):
		begin(results.MemoryError, fatal[1])
		r.fatal = r.open
	case undefined != "":
		begin(results.UndefinedBehavior, undefined)
		r.open.Harmless = isUpstreams(r.open, "")
	case line == crashLine:
		begin(results.Crash, "a crash")
		r.fatal = r.open
	case strings.Contains(line, "LeakSanitizer has encountered a fatal error"):
		l.warn("OpenSM was not checked for leaks: LeakSanitizer cannot run here, as where ptrace is not allowed")
	case r.open != nil:
		r.readStack(line)
	}
}

func (r *faultReader) readStack(line string) {
	var frame string
	if m := frameLine.FindStringSubmatch(line); m != nil {
		frame = strings.TrimSpace(m[1] + " " + m[2])
		r.open.Harmless = r.open.Harmless || r.isUpstreamsLeak(m[1]) || r.frames == 0 && isUpstreams(r.open, m[1])
	} else if m := bareFrameLine.FindStringSubmatch(line); m != nil && r.open.Kind == results.Crash {
		frame = m[1]
	} else if m := otherStack.FindStringSubmatch(line); m != nil {
		r.open.Stack, r.frames = append(r.open.Stack, m[1]+" by:"), 0
	} else if endLine.MatchString(line) {
		r.open = nil
	}
	if frame != "" && r.frames < maxFrames {
		r.open.Stack = append(r.open.Stack, "  "+frame)
		r.frames++
	}
}

// upstreamsOwn matches what UBSan says of every OpenSM up to 3.3.24, and then the function. Compilers do what was meant.
var upstreamsOwn = regexp.MustCompile(`left shift of 1 by 31 places` +
	`|^st\.c:.*signed integer overflow` +
	`|misaligned address \w+ for type '(const )?(struct |union )?_?ib_` +
	`|member access within null pointer.* mgrp_request_is_realizable$`)

func isUpstreams(f *results.SMFault, function string) bool {
	return f.Kind == results.UndefinedBehavior && upstreamsOwn.MatchString(f.Text+" "+function)
}

// isUpstreamsLeak reports whether the next function of a stack shows the open report to be a leak that every OpenSM has.
func (r *faultReader) isUpstreamsLeak(function string) bool {
	if r.open.Kind != results.Leak || !r.direct || r.frames == 0 {
		return false
	}
	switch function {
	case "osm_vendor_get": // the buffer in which its receiver awaits the next MAD
		return r.single
	case "main", "opts_parse_charp": // the text of an option that is given again
		return strings.Contains(r.open.Stack[len(r.open.Stack)-1], "strdup")
	}
	return false
}

// faultsFrom returns the SMs' reports, from one on. The caller holds the lock.
func (l *Lab) faultsFrom(first int) (all []results.SMFault) {
	for _, f := range l.faults[first:] {
		report := *f
		report.Stack = slices.Clone(f.Stack)
		all = append(all, report)
	}
	return all
}

// exitPatience is how long an idle SM may take to end, and to look for its leaks.
const exitPatience = 20 * time.Second

// FindLeaks ends the SMs so that their sanitizer reports what they have leaked, if they have one. Status then has that.
func (l *Lab) FindLeaks(ctx context.Context) {
	var running []*opensm
	l.locked(func() {
		running = slices.DeleteFunc(slices.Clone(l.sms), func(sm *opensm) bool { return !sm.running() })
	})
	if !l.checksLeaks || len(running) == 0 || l.Err() != nil {
		return
	}
	l.Settle(ctx, l.sweepLimit())
	for _, sm := range slices.Backward(running) {
		if err := l.stopSMWithin(ctx, sm, exitPatience+l.sweepLimit()); err != nil {
			l.locked(func() { l.warn("OpenSM was not checked for leaks: " + err.Error()) })
		}
	}
}

// reportLeaks is FindLeaks for a lab whose runs are over, and returns what counts as an error.
func (l *Lab) reportLeaks() (err error) {
	var known int
	var started bool
	l.locked(func() { known, started = len(l.faults), l.open != nil && !l.frozen })
	if !started {
		return nil
	}
	l.FindLeaks(l.life)
	l.locked(func() {
		for _, f := range l.faultsFrom(known) {
			if !f.Harmless {
				err = errors.Join(err, fmt.Errorf("as OpenSM ended, %v", f))
			}
		}
	})
	return err
}
