package hbl

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/hbl/internal/driver"
	"ibstress/internal/human"
	"ibstress/results"
)

// backlog is the destroyed QPs that a Gaudi's port has yet to release.
type backlog struct {
	port *port
	// count is the driver's count of QPs, and left how many of them we no longer hold.
	count, left int64
	err         error
	// least is the lowest that left has been, and fell when it got there.
	least int64
	fell  time.Time
}

// update asks the driver for a port's count.
func (b *backlog) update(calls driver.Calls, p *port) {
	var limits driver.PortLimits
	errno := calls.QueryLimits(p.context, p.address.Port, &limits)
	b.err = failed(stepNames[portQueryLimits], p.String(), errno)
	b.count = int64(limits.QPCount)
	held := p.live[QP].Load() - p.undestroyed.Load()
	b.left = max(b.count-int64(p.limits.QPCount)-held, 0)
	if b.port == nil || b.left < b.least {
		b.port = p
		b.least = b.left
		b.fell = time.Now()
	}
}

// The first note of a wait comes after firstNote, and the others noteEvery apart.
const firstNote, noteEvery = time.Second, 5 * time.Second

// awaitRelease waits, on all ports at once, for as long as a port's backlog
// keeps falling. No fixed time would do: the driver releases QPs that reached
// RTS in batches, seconds apart, and thousands of them take minutes.
func (s *Session) awaitRelease(calls driver.Calls, ports []*port, stop func() bool) []backlog {
	backlogs := make([]backlog, len(ports))
	start, note := time.Now(), firstNote
	var atStart int64
	for pause := time.Duration(0); ; pause = min(2*pause+100*time.Microsecond, 20*time.Millisecond) {
		time.Sleep(pause)
		var waiting int64
		for i, p := range ports {
			b := &backlogs[i]
			if b.port != nil && (b.err != nil || b.left == 0) {
				continue
			}
			now := time.Now() // before the query, so that a stall of ours is not held against the driver
			b.update(calls, p)
			if b.err == nil && now.Sub(b.fell) <= s.options.Patience {
				waiting += max(b.left-p.undestroyed.Load(), 0)
			}
		}
		atStart = max(atStart, waiting)
		if waiting == 0 || stop() {
			return backlogs
		}
		if waited := time.Since(start); waited >= note {
			note += noteEvery
			s.note("waiting for the driver to release destroyed QPs: %s of %s left after %v",
				human.Count(waiting), human.Count(atStart), waited.Round(time.Second))
		}
	}
}

func (s *Session) note(format string, args ...any) {
	if s.options.Note != nil {
		s.options.Note(fmt.Sprintf(format, args...))
	}
}

// Audit is for after the last load. It reports what the set-up and the timing
// cost, and compares the driver's count of QPs with that at the start, waiting
// while it falls unless ctx ends. It returns an error if more are allocated. A
// port that has gone down has no count, and is named in a finding.
func (s *Session) Audit(ctx context.Context) ([]results.Finding, error) {
	findings := []results.Finding{{
		Name: "call_overhead_ns", Value: float64(s.overhead),
		Text: fmt.Sprintf("each latency includes %s of our own (the median of an empty call, timed the same way)",
			human.Duration(s.overhead)),
	}}
	if s.options.Generic { // which has no port set-up, and no count of QPs
		return findings, nil
	}
	findings[0].Text += "\nsteps that end in -lib only copy the library's memory, and never reach the device"
	find := func(name string, value int64, text string) {
		findings = append(findings, results.Finding{Name: name, Value: float64(value), Text: text})
	}
	calls, unlock := s.thread()
	defer unlock()
	start := time.Now()
	backlogs := s.awaitRelease(calls, s.ports, func() bool { return ctx.Err() != nil })
	if ctx.Err() != nil {
		s.note("leaks were not looked for; closing the device still waits for its QPs")
		return findings, nil
	}
	waited := time.Since(start)
	var before, after, leaked, setUp int64
	var unknown []string
	var errs []error
	for _, b := range backlogs {
		leaked += b.port.leaked
		setUp = max(setUp, int64(b.port.setUp))
		if b.err == nil {
			before += int64(b.port.limits.QPCount)
			after += b.count
			leaked += b.left
			continue
		}
		unknown = append(unknown, b.port.String())
		if !errors.Is(b.err, unix.ENODEV) {
			errs = append(errs, b.err)
		}
	}
	find("port_setup_ns", setUp, "setting up a port took at most "+human.Duration(setUp))
	if waited >= firstNote && leaked == 0 {
		find("qp_release_ns", int64(waited),
			"the driver took "+human.Duration(int64(waited))+" after the run to release the last destroyed QP")
	}
	if len(unknown) < len(backlogs) || leaked > 0 {
		text := fmt.Sprintf("the driver counted %s before the run and %s after it",
			human.Plural(before, "allocated QP"), human.Count(after))
		if earlier := leaked - (after - before); earlier > 0 {
			text += fmt.Sprintf(", and %s more in a context that the run closed", human.Count(earlier))
		}
		find("leaked_qps", leaked, text)
	}
	if unknown != nil {
		find("unaudited_ports", int64(len(unknown)),
			"no count of QPs, as from a port that is down, so a leak would not show on "+strings.Join(unknown, ", "))
	}
	if leaked > 0 {
		errs = append(errs, fmt.Errorf("the driver did not release %s; its count had stopped falling",
			human.Plural(leaked, "QP")))
	}
	return findings, errors.Join(errs...)
}
