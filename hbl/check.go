package hbl

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"ibstress/engine"
	"ibstress/hbl/internal/driver"
	"ibstress/internal/human"
)

// checker tests what queries return, and keeps what a maintainer would ask for.
type checker struct {
	mu    sync.Mutex
	steps [stepCount]struct {
		good, bad int
		// problem is the first, and raw the first answer without its trailing zeros.
		problem string
		raw     []byte
	}
}

// judge takes a step that ended, and returns how it really did.
func (c *checker) judge(w *worker, l *lane, s step, end engine.End) engine.End {
	c.mu.Lock()
	defer c.mu.Unlock()
	note := &c.steps[s]
	if end == engine.Succeeded {
		isQuery, problem := w.verify(l, s)
		if isQuery && note.raw == nil {
			note.raw = bytes.Clone(bytes.TrimRight(w.calls.Raw(), "\x00"))
		}
		if problem == "" {
			note.good++
			return end
		}
		w.wrong[s]++
		end, l.failure = engine.Wrong, fmt.Errorf("%s on %s: %s", stepNames[s], l.port, problem)
	}
	note.bad++
	note.problem = cmp.Or(note.problem, l.failure.Error())
	return end
}

// verify compares a query's answer with what we asked for, or saw when the device was opened.
func (w *worker) verify(l *lane, s step) (isQuery bool, problem string) {
	a, p := &w.answers, l.port
	equal := func(field string, got, want uint64) {
		if got != want {
			problem = cmp.Or(problem, fmt.Sprintf("%s is %#x, not %#x", field, got, want))
		}
	}
	atLeast := func(field string, got, least uint64) {
		if got < least {
			problem = cmp.Or(problem, fmt.Sprintf("%s is %d, less than %d", field, got, least))
		}
	}
	switch s {
	case cqQuery, ccQuery:
		kind := driver.ForWork
		if s == ccQuery {
			kind = driver.ForCongestion
		}
		equal("ibvcq", uint64(a.cq.CQ), uint64(l.newest))
		equal("cq_type", uint64(a.cq.Type), uint64(kind))
		atLeast("mem_cpu_addr", uint64(a.cq.Memory), 1)
		atLeast("cq_size", uint64(a.cq.Bytes), uint64(w.Entries)*driver.EntrySize)
	case qpQueryInfo:
		atLeast("qp_num", uint64(a.qp.Number), 1)
	case qpQuery:
		equal("qp_state", uint64(a.state), uint64(w.QPState.inDriver()))
	case portQuery:
		equal("state", uint64(a.port.State), driver.PortActive)
	case portQueryLimits:
		atLeast("max_num_of_qps", uint64(a.limits.MaxQP), 1)
		atLeast("max_num_of_cqs", uint64(a.limits.MaxCQs), 1)
		atLeast("max_num_of_usr_fifos", uint64(a.limits.MaxFIFOs), 1)
		atLeast("max_cq_size", uint64(a.limits.MaxCQBytes), driver.EntrySize)
	case deviceQuery:
		equal("vendor_id", uint64(a.device.Vendor), driver.HabanaVendor)
		equal("phys_port_cnt", uint64(a.device.Ports), uint64(p.attr.Ports))
	case deviceQueryCaps:
		equal("caps", a.caps.Caps, p.caps.Caps)
	default:
		return false, ""
	}
	return true, problem
}

func (c *checker) report(r *run) string {
	s := r.session
	var b strings.Builder
	info := s.library.Info()
	fmt.Fprintf(&b, "library  %s, generic verbs named %s*\n", info.Path, info.Prefix)
	for _, d := range s.devices {
		firmware := "unknown"
		if d.firmware != "" {
			firmware = strconv.Quote(d.firmware)
		}
		fmt.Fprintf(&b, "%-8s PCI %04x:%04x, firmware %s, capabilities %#x, %d of %s in use\n",
			d.name, d.attr.Vendor, d.attr.Part, firmware, d.caps.Caps,
			len(d.ports), human.Plural(int(d.attr.Ports), "port"))
	}
	for _, op := range r.Ops {
		for _, st := range op.steps(s.options.Generic, r.QPState) {
			note := &c.steps[st]
			verdict := "ok on " + human.Plural(note.good, "port")
			if note.bad > 0 {
				verdict = fmt.Sprintf("FAILED on %d of %s, first: %s",
					note.bad, human.Plural(note.good+note.bad, "port"), note.problem)
			} else if note.good == 0 {
				verdict = "skipped: " + cmp.Or(s.lacks(s.devices[0], op), "the cycle ended before it")
			}
			fmt.Fprintf(&b, "%-17s %s\n", stepNames[st], verdict)
			dump(&b, note.raw)
		}
	}
	return b.String()
}

// dump writes bytes in hexadecimal with their offsets, leaving out rows of zeros.
func dump(b *strings.Builder, raw []byte) {
	const width = 16
	for at := 0; at < len(raw); at += width {
		if row := raw[at:min(at+width, len(raw))]; len(bytes.Trim(row, "\x00")) > 0 {
			fmt.Fprintf(b, "    %3d: % x\n", at, row)
		}
	}
}
