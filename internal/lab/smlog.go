package lab

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"ibstress/internal/fabric"
	"ibstress/results"
)

var (
	versionLine = regexp.MustCompile(`^OpenSM \d\S*`)
	// logLine has the second and microsecond, the level and the text.
	logLine   = regexp.MustCompile(`^\w+ +\d+ \d\d:\d\d:(\d\d) (\d{6}) \[\w+\] 0x(\w\w) -> (.*)`)
	stateLine = regexp.MustCompile(`Entering (\w+) state$`)
	routeLine = regexp.MustCompile(`(\S+) tables configured on all switches$`)
	errorMark = []byte("ERR ")
	levelMark = []byte("] 0x")
	shedMark  = []byte("dispatcher is already overloaded")
)

// Two of OpenSM's log levels.
const levelError, levelInfo = 0x01, 0x02

// readLogs brings the lab up to date with the logs of its SMs.
func (l *Lab) readLogs() {
	var running []*process
	l.locked(func() { running = l.processes() })
	for _, p := range running {
		p.readLog()
	}
}

// readSMLog learns what it can from new lines of an SM's log.
func (l *Lab) readSMLog(sm *opensm, lines []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for line := range bytes.Lines(lines) {
		// A storm of refusals, or a verbose log, must not cost a regular expression for each line.
		if _, rest, ok := bytes.Cut(line, errorMark); ok && len(rest) > 4 && rest[4] == ':' {
			l.countError(sm, rest[:4], line)
			continue
		}
		switch {
		case bytes.Contains(line, shedMark):
			l.count([]byte(results.Shed), line)
		case isTelling(line):
			l.readSMLine(sm, string(line))
		case !bytes.Contains(line, levelMark):
			l.readFault(sm, strings.TrimSuffix(string(line), "\n"))
		}
	}
}

// countError counts a line of an SM's log, unless it is of a standby's poll that has timed out: that is how it learns
// of a dead master. Such a poll has three lines, of which the first does not name the attribute, and is taken back.
func (l *Lab) countError(sm *opensm, code, line []byte) {
	const sendFailed, completedInError = "5411", "3113"
	if sm.yielded.IsZero() || !bytes.Contains(line, []byte("(SMInfo)")) || !bytes.Contains(line, []byte("send_err_cb")) {
		l.count(code, line)
	} else if c := l.complaints[sendFailed]; c != nil && string(code) == completedInError {
		c.Count--
		if c.Count == 0 {
			delete(l.complaints, sendFailed)
		}
	}
}

func (l *Lab) count(code, line []byte) {
	c := l.complaints[string(code)]
	if c == nil {
		_, _, text := splitLogLine(string(line))
		c = &Complaint{Code: string(code), Example: strings.Replace(redact(text), "ERR "+string(code)+": ", "", 1)}
		l.complaints[c.Code] = c
	}
	c.Count++
}

// telling has a part of each line that readSMLine has a use for.
var telling = bytes.Split([]byte("OpenSM |osm_vendor_|Entering |SUBNET UP|Errors during|sm_priority|tables configured|routing engine|ucast_mgr_route|PARSE ERROR"), []byte("|"))

// isTelling leaves out the frames of a stack, and a sanitizer's reports, which may name any function.
func isTelling(line []byte) bool {
	return !bytes.HasPrefix(line, []byte("    #")) && !bytes.HasSuffix(line, []byte("]\n")) && !bytes.Contains(line, []byte("runtime error")) &&
		slices.ContainsFunc(telling, func(word []byte) bool { return bytes.Contains(line, word) })
}

func (l *Lab) readSMLine(sm *opensm, line string) {
	at, level, text := splitLogLine(line)
	sm.logsInfo = sm.logsInfo || level == levelInfo
	if l.version == "" {
		l.version = versionLine.FindString(text)
	}
	if m := stateLine.FindStringSubmatch(text); m != nil && m[1] != sm.state {
		if sm.state = m[1]; sm.state == stateMaster {
			sm.master, sm.up, l.master, l.waiting = at, time.Time{}, sm, ""
			l.events = append(l.events, Event{Name: SMMaster, Time: at, Node: sm.host})
		} else if sm.state == stateStandby {
			sm.yielded = at
			l.rejoin(sm, at)
		}
		l.noteOpenSA(at)
		if sm.state == stateMaster && l.direct == nil && l.conf.effective.get("no_clients_rereg") != "TRUE" {
			l.tellAllPorts(l.watchers.publish, fabric.Reregister, at)
		}
	}
	if text == fmt.Sprint("Loading Cached Option:sm_priority = ", sm.priority) {
		sm.loaded = true
	}
	if strings.HasSuffix(text, "SUBNET UP") || strings.HasSuffix(text, "Errors during initialization") {
		l.noteUp(sm, at)
		if l.direct != nil && level != 0 && !sm.killed { // OpenSM also prints some lines without their time
			l.direct.EndSweep(l.direct.portOf(sm.host), at)
		}
	}
	wanted := l.conf.routing()
	if m := routeLine.FindStringSubmatch(text); m != nil && wanted != "" && m[1] != wanted {
		warning := fmt.Sprintf("OpenSM routed with %s, and not with %q", m[1], wanted)
		if sm.lastError != "" {
			warning += ": " + sm.lastError
		}
		l.warn(warning)
	}
	if _, cause, ok := strings.Cut(text, "PARSE ERROR"); ok && level != 0 {
		l.warn("OpenSM has not taken all of its partition file: " + strings.TrimLeft(cause, ": "))
	}
	if level&levelError != 0 {
		sm.lastError = redact(text)
	}
}

// rejoin follows a master that gives way to an SM that never ceased to be one, as after a freeze that a standby took for a crash.
func (l *Lab) rejoin(yielding *opensm, at time.Time) {
	for _, sm := range l.sms {
		if l.master == yielding && sm.running() && sm.state == stateMaster {
			l.master, l.events = sm, append(l.events, Event{Name: SMMaster, Time: at, Node: sm.host})
		}
	}
}

// noteUp notes that the SA of a master is open. The caller holds the lock.
func (l *Lab) noteUp(sm *opensm, at time.Time) {
	if sm.state == stateMaster && sm.up.IsZero() && !sm.killed {
		sm.up, l.replacing = at, false
		l.events = append(l.events, Event{Name: SAUp, Time: at, Node: sm.host})
		l.noteOpenSA(at)
	}
}

// splitLogLine takes a line of OpenSM's log apart. The line is fresh, so the
// second within the minute gives its time, whatever the time zone.
func splitLogLine(line string) (at time.Time, level uint64, text string) {
	now := time.Now()
	m := logLine.FindStringSubmatch(line)
	if m == nil {
		return now, 0, strings.TrimSpace(line)
	}
	micros, _ := strconv.ParseInt(m[1]+m[2], 10, 64)
	age := (now.Sub(now.Truncate(time.Minute)) - time.Duration(micros)*time.Microsecond + time.Minute) % time.Minute
	level, _ = strconv.ParseUint(m[3], 16, 8)
	return now.Add(-age), level, strings.TrimSpace(m[4])
}
