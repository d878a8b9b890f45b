package hbl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/hbl/internal/driver"
	"ibstress/hbl/internal/fake"
	"ibstress/hbl/internal/native"
	"ibstress/internal/human"
	"ibstress/results"
)

// Defaults of Options.
const (
	DefaultWorkQueues = 128
	// DefaultPatience is twice the time for which the driver holds a QP that reached RTS.
	DefaultPatience = 10 * time.Second
)

// Options says which devices to open. The zero value is the first Gaudi, with all of its usable ports.
type Options struct {
	// Generic uses libibverbs and any RDMA device, in place of Gaudi's direct verbs.
	Generic bool
	// Simulated uses two fake Gaudis in the process.
	Simulated bool
	// Library is the file to load; by default the usual places are searched.
	Library string
	// Accel is the accel node, or a folder of nodes named accelN.
	Accel string
	// Devices are names such as hbl_0, or the one word "all".
	Devices []string
	// Ports count from 1, and apply to each device.
	Ports []int
	// WorkQueues is what each Gaudi port is set up with. It then holds one QP fewer.
	WorkQueues int
	// GIDIndex picks the address of QPs that go to RTR.
	GIDIndex uint8
	// Patience is how long to wait for a device that says it is busy.
	Patience time.Duration
}

// Session is open devices. Any number of loads may run on it, also side by side.
type Session struct {
	options  Options
	library  driver.Library
	devices  []*device
	ports    []*port
	warnings []string
	overhead int64
}

// openLock serialises opening and closing, which share an unguarded global in Gaudi's library.
var openLock sync.Mutex

// Open loads the library, opens the devices and sets up their ports. If it fails, nothing stays open.
func Open(ctx context.Context, o Options) (*Session, error) {
	if o.Simulated {
		if o.Generic {
			return nil, errors.New("only a Gaudi can be simulated")
		}
		o.Accel = ""
		return open(ctx, o, fake.New(fake.Gaudi2()))
	}
	library, err := native.Load(o.Library, !o.Generic)
	if err != nil {
		return nil, err
	}
	return open(ctx, o, library)
}

func open(ctx context.Context, o Options, library driver.Library) (*Session, error) {
	o.WorkQueues, o.Patience = cmp.Or(o.WorkQueues, DefaultWorkQueues), cmp.Or(o.Patience, DefaultPatience)
	s := &Session{options: o, library: library}
	calls, unlock := s.thread()
	defer unlock()
	openLock.Lock()
	defer openLock.Unlock()
	names, err := s.choose(calls)
	for i := 0; err == nil && i < len(names); i++ {
		err = s.openDevice(ctx, calls, names[i])
	}
	if err != nil {
		return nil, errors.Join(err, s.close(calls))
	}
	s.overhead = measureOverhead(calls)
	return s, nil
}

// thread locks the goroutine to its thread, until unlock, and returns the calls for it.
func (s *Session) thread() (calls driver.Calls, unlock func()) {
	runtime.LockOSThread()
	return s.library.Thread(), runtime.UnlockOSThread
}

// choose returns the names of the devices to open.
func (s *Session) choose(calls driver.Calls) ([]string, error) {
	names, errno := calls.Devices()
	if errno != 0 && errno != unix.ENOSYS { // which says that the kernel has no verbs
		return nil, openError("the list of devices", errno)
	}
	slices.SortFunc(names, compareNames)
	wanted := s.options.Devices
	for _, name := range wanted {
		if len(names) > 0 && name != "all" && !slices.Contains(names, name) {
			return nil, fmt.Errorf("%w %q: choose from %s", ErrNoDevice, name, strings.Join(names, ", "))
		}
	}
	switch {
	case len(names) == 0 && s.options.Generic:
		return nil, fmt.Errorf("%w: %s finds no RDMA device. Load ib_uverbs, and install the device's provider (Debian: ibverbs-providers)", ErrNoDevice, s.library.Info().Path)
	case len(names) == 0:
		return nil, fmt.Errorf("%w: %s finds no Gaudi. Load the habanalabs_ib module", ErrNoDevice, s.library.Info().Path)
	case len(wanted) == 0:
		return names[:1], nil
	case slices.Contains(wanted, "all"):
		return names, nil
	}
	return slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(wanted, name) }), nil
}

// Devices returns the number of open devices.
func (s *Session) Devices() int { return len(s.devices) }

// Ports returns the number of ports in use, on all devices.
func (s *Session) Ports() int { return len(s.ports) }

// Warnings names the ports that Open left out.
func (s *Session) Warnings() []string { return s.warnings }

// String names the devices and counts their ports: "hbl_0 (24 ports)".
func (s *Session) String() string {
	var parts []string
	for _, d := range s.devices {
		parts = append(parts, fmt.Sprintf("%s (%s)", d.name, human.Plural(len(d.ports), "port")))
	}
	return strings.Join(parts, ", ")
}

// Simulated reports whether a device gives "simulated" as its firmware, as the fake and the stub of the tests do.
func (s *Session) Simulated() bool {
	return slices.ContainsFunc(s.devices, func(d *device) bool { return unix.ByteSliceToString(d.attr.Firmware[:]) == "simulated" })
}

// Library returns the file that was loaded.
func (s *Session) Library() string { return s.library.Info().Path }

// Audit is for after the last load. It reports what the set-up and the timing
// cost, and compares the driver's count of QPs with that at the start, waiting
// for their delayed release unless ctx ends. It returns an error if more are allocated.
func (s *Session) Audit(ctx context.Context) ([]results.Finding, error) {
	findings := []results.Finding{{
		Name: "call_overhead_ns", Value: float64(s.overhead),
		Text: fmt.Sprintf("each latency includes %s of our own (the median of an empty call, timed the same way)", human.Duration(s.overhead)),
	}}
	if s.options.Generic { // which has no port set-up, and no count of QPs
		return findings, nil
	}
	findings[0].Text += "\nsteps that end in -lib only copy the library's memory, and never reach the device"
	calls, unlock := s.thread()
	defer unlock()
	var before, after, leaked, setUp int64
	deadline := time.Now().Add(s.options.Patience)
	for _, p := range s.ports {
		now, err := p.settle(calls, func() bool { return ctx.Err() != nil || time.Now().After(deadline) })
		if err != nil || ctx.Err() != nil {
			return findings, err
		}
		before, after = before+int64(p.limits.QPCount), after+int64(now)
		leaked += max(int64(now)-int64(p.limits.QPCount), 0)
		setUp = max(setUp, int64(p.setUp))
	}
	text := fmt.Sprintf("the driver counted %s before the run and %s after it", human.Plural(before, "allocated QP"), human.Count(after))
	findings = append(findings,
		results.Finding{Name: "port_setup_ns", Value: float64(setUp), Text: "setting up a port took at most " + human.Duration(setUp)},
		results.Finding{Name: "leaked_qps", Value: float64(leaked), Text: text})
	if leaked > 0 {
		return findings, fmt.Errorf("the driver did not release %s", human.Plural(leaked, "QP"))
	}
	return findings, nil
}

// Close releases everything, also past errors. Closing a Gaudi resets it. No load may be running.
func (s *Session) Close() error {
	calls, unlock := s.thread()
	defer unlock()
	openLock.Lock()
	defer openLock.Unlock()
	return s.close(calls)
}

func (s *Session) close(calls driver.Calls) error {
	var errs []error
	for _, d := range s.devices {
		errs = append(errs, d.close(s.library, calls))
	}
	s.devices, s.ports = nil, nil
	return errors.Join(errs...)
}
