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
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/hbl/internal/driver"
	"ibstress/hbl/internal/fake"
	"ibstress/hbl/internal/native"
	"ibstress/internal/human"
)

// Defaults of Options.
const (
	DefaultWorkQueues       = 128
	DefaultWorkQueueEntries = 256
	// DefaultPatience is twice the time for which the driver holds a QP that reached RTS.
	DefaultPatience = 10 * time.Second
)

// Options says which devices to open. The zero value is the first Gaudi, with all of its usable ports.
type Options struct {
	// Generic uses libibverbs and any RDMA device, in place of Gaudi's direct verbs.
	Generic bool
	// Simulated uses two fake Gaudis in the process.
	Simulated bool
	// Library is the file to load; by default the usual folders are searched.
	Library string
	// Accel is the accel node, or a folder of nodes named accelN.
	Accel string
	// Devices are names such as hbl_0, or the one word "all".
	Devices []string
	// Ports count from 1, and apply to each device.
	Ports []int
	// WorkQueues is what each Gaudi port is set up with. It then holds one QP fewer, up to the driver's limit.
	WorkQueues int
	// WorkQueueEntries is the size of each: a power of two from 16 to 32,768.
	WorkQueueEntries int
	// GIDIndex picks the address of QPs that go to RTR. A Gaudi's internal ports have only index 0, and use that.
	GIDIndex uint8
	// Patience is how long to wait for a device that says it is busy, or whose count of QPs has stopped falling.
	// By default it is DefaultPatience, or twice the driver's qp_drain_time if that is more.
	Patience time.Duration
	// Note, if set, hears of a long wait while it lasts. Any thread may call it.
	Note func(text string)
}

// Validate finds what is wrong with o on any device.
func (o *Options) Validate() error {
	if n := o.WorkQueueEntries; n != 0 && (n < 16 || n > 32768 || n&(n-1) != 0) {
		return fmt.Errorf("--wqes %d: a work queue's entries are a power of two from 16 to 32,768", n)
	}
	return nil
}

// Session is open devices. Any number of loads may run on it, also side by side.
type Session struct {
	options  Options
	library  driver.Library
	list     driver.Handle // of the library's devices
	devices  []*device
	ports    []*port
	warnings []string
	overhead int64

	// The process had mappings when the devices were open, and may have maxMappings.
	// The loads that are running may add promised.
	mappings, maxMappings int
	promised              atomic.Int64
	// using is held by each load that runs, and alone by one that closes the contexts.
	using sync.RWMutex
}

// openLock serialises opening and closing, which share an unguarded global in Gaudi's library.
var openLock sync.Mutex

// Open loads the library, opens the devices and sets up their ports. If it fails, nothing stays open.
func Open(ctx context.Context, o Options) (*Session, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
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
	o.WorkQueues = cmp.Or(o.WorkQueues, DefaultWorkQueues)
	o.WorkQueueEntries = cmp.Or(o.WorkQueueEntries, DefaultWorkQueueEntries)
	o.Patience = cmp.Or(o.Patience, max(DefaultPatience, 2*library.DrainTime()))
	s := &Session{options: o, library: library}
	calls, unlock := s.thread()
	defer unlock()
	openLock.Lock()
	defer openLock.Unlock()
	chosen, err := s.choose(calls)
	for i := 0; err == nil && i < len(chosen); i++ {
		err = s.openDevice(ctx, calls, chosen[i])
	}
	if err != nil {
		return nil, errors.Join(err, s.close(calls))
	}
	s.mappings, s.maxMappings = library.Mappings()
	s.overhead = measureOverhead(calls)
	return s, nil
}

// thread locks the goroutine to its thread, until unlock, and returns the calls for it.
func (s *Session) thread() (calls driver.Calls, unlock func()) {
	runtime.LockOSThread()
	return s.library.Thread(), runtime.UnlockOSThread
}

func (s *Session) warnf(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

// choose returns the devices to open.
func (s *Session) choose(calls driver.Calls) ([]driver.Device, error) {
	list, devices, errno := calls.Devices()
	s.list = list
	if errno != 0 && errno != unix.ENOSYS { // which says that the kernel has no verbs
		return nil, openError("the list of devices", errno)
	}
	slices.SortFunc(devices, func(a, b driver.Device) int { return compareNames(a.Name, b.Name) })
	var names []string
	for _, d := range devices {
		names = append(names, d.Name)
	}
	wanted := s.options.Devices
	for _, name := range wanted {
		if len(names) > 0 && name != "all" && !slices.Contains(names, name) {
			return nil, fmt.Errorf("%w %q: choose from %s", ErrNoDevice, name, strings.Join(names, ", "))
		}
	}
	switch {
	case len(names) == 0 && s.options.Generic:
		return nil, fmt.Errorf("%w: %s finds no RDMA device. Load ib_uverbs, "+
			"and install the device's provider (Debian: ibverbs-providers)", ErrNoDevice, s.library.Info().Path)
	case len(names) == 0:
		return nil, fmt.Errorf("%w: %s finds no Gaudi. Load the habanalabs_ib module",
			ErrNoDevice, s.library.Info().Path)
	case len(wanted) == 0:
		return devices[:1], nil
	case slices.Contains(wanted, "all"):
		return devices, nil
	}
	return slices.DeleteFunc(devices, func(d driver.Device) bool { return !slices.Contains(wanted, d.Name) }), nil
}

// Devices returns the number of open devices.
func (s *Session) Devices() int { return len(s.devices) }

// Ports returns the number of ports in use, on all devices.
func (s *Session) Ports() int { return len(s.ports) }

// Warnings names the ports that Open left out, and the options that some cannot follow.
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
	return slices.ContainsFunc(s.devices, func(d *device) bool { return d.firmware == "simulated" })
}

// Library returns the file that was loaded.
func (s *Session) Library() string { return s.library.Info().Path }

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
	if s.list != 0 {
		calls.FreeDevices(s.list)
	}
	s.list = 0
	s.devices, s.ports = nil, nil
	return errors.Join(errs...)
}
