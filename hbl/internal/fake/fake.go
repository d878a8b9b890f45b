// Package fake is a Gaudi in the process. It follows the limits, error codes
// and delayed release of the public Gaudi2 driver, and takes no time of its own.
package fake

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/hbl/internal/driver"
)

// The driver's limits for one port.
const (
	maxCQs       = 14
	maxFIFOs     = 30
	qpNumbers    = 8192 // with 0, which is Ethernet's
	maxEntries   = 8192
	minCCEntries = 16
	maxCCEntries = 131072
	externalGIDs = 13
)

// Config describes the cards.
type Config struct {
	Cards, Ports int
	// Closed ports refuse all but the destruction of CQs and QPs. See also ClosePort.
	Closed []uint8
	// External ports have a table of GIDs; the others have one.
	External     []uint8
	NoCongestion bool
	// Release is how long a destroyed QP keeps its number; Drain, one that reached RTS.
	Release, Drain time.Duration
	// Drainers is how many QPs of a port drain at a time. The others wait their turn.
	Drainers int
	// Now is the clock of both.
	Now func() time.Time
	// BusyEvery, if not 0, makes every so many moves to RTR or RTS fail with EBUSY.
	BusyEvery int
	// MaxMappings is vm.max_map_count.
	MaxMappings int
}

// Gaudi2 is a host with two cards of 24 ports.
func Gaudi2() Config {
	return Config{
		Cards: 2, Ports: 24, External: []uint8{9, 23, 24}, MaxMappings: 65530,
		Release: 50 * time.Microsecond, Drain: 5 * time.Second, Drainers: 256, Now: time.Now,
	}
}

// Host is the library and the driver. It serves as the calls of every thread.
type Host struct {
	Config
	cards    []*card
	mappings atomic.Int64
}

// card is one device. As in the driver, one lock covers all of its ports.
type card struct {
	sync.Mutex
	accelOpen, open bool
	pd              driver.Handle
	ports           []port // from 0, which does not exist
	objects         map[driver.Handle]object
	last            driver.Handle
	closed          []uint8
	moves           int // to RTR and RTS
	// faults are what a program did that a real driver would punish.
	faults []string
}

type port struct {
	workQueues, entries uint32 // 0 until the port is set up
	count               [kinds]int
	// pending are destroyed QPs that still count: at 0 those before RTS, at 1 the others.
	pending [2][]destroyed
}

type destroyed struct {
	until time.Time
	cq    driver.Handle
}

type kind uint8

const (
	cq kind = iota
	ccCQ
	qp
	fifo
	encap
	kinds
)

type object struct {
	kind     kind
	port     uint8
	entries  int    // of a CQ, or of a QP's send queue
	number   uint32 // of a QP, from INIT on
	mappings int
	state    driver.QPState
	cq       driver.Handle
	// A CQ has users, and keeps its number while a QP that is draining refers to it.
	users, draining int
	gone            bool
}

// A handle is a serial number above the card's index. A context's is 1.
const cardBits = 8

// New returns a host whose cards are all free.
func New(c Config) *Host {
	h := &Host{Config: c}
	for range c.Cards {
		h.cards = append(h.cards, &card{closed: slices.Clone(c.Closed), ports: make([]port, c.Ports+1), objects: map[driver.Handle]object{}})
	}
	return h
}

// ClosePort takes a port of the first card down, as "ip link set down" does.
func (h *Host) ClosePort(number uint8) {
	c := h.lock(0)
	defer c.Unlock()
	c.closed = append(c.closed, number)
}

// Firmware implements driver.Library.
func (*Host) Firmware(string) string { return "simulated" }

// DrainTime implements driver.Library. The fake's clock need not be the caller's, so it does not say.
func (*Host) DrainTime() time.Duration { return 0 }

// Mappings implements driver.Library.
func (h *Host) Mappings() (used, limit int) { return int(h.mappings.Load()), h.MaxMappings }

// mmap gives an object its mappings.
func (h *Host) mmap(o *object, n int) driver.Errno {
	if h.mappings.Add(int64(n)) > int64(h.MaxMappings) {
		h.mappings.Add(int64(-n))
		return unix.ENOMEM
	}
	o.mappings = n
	return 0
}

// Faults lists what is still open, and what was closed in the wrong order.
func (h *Host) Faults() []string {
	var faults []string
	for i := range h.cards {
		c := h.lock(driver.Handle(i))
		faults = append(faults, c.faults...)
		if c.open || c.accelOpen {
			faults = append(faults, name(i)+" is open")
		}
		c.Unlock()
	}
	return faults
}

func name(index int) string { return fmt.Sprint("hbl_", index) }

func (h *Host) lock(of driver.Handle) *card {
	c := h.cards[of%(1<<cardBits)]
	c.Lock()
	return c
}

// Info implements driver.Library.
func (*Host) Info() driver.Info { return driver.Info{Path: "simulated", Prefix: "hlibv_", Encap: true} }

// Thread implements driver.Library.
func (h *Host) Thread() driver.Calls { return calls{h} }

// OpenAccel implements driver.Library. It goes by the name alone, and opens no file.
func (h *Host) OpenAccel(path string) (int, driver.Errno) {
	var index int
	if _, err := fmt.Sscanf(filepath.Base(path), "accel%d", &index); err != nil || index < 0 || index >= h.Cards {
		return -1, unix.ENOENT
	}
	c := h.lock(driver.Handle(index))
	defer c.Unlock()
	if c.accelOpen {
		return -1, unix.EBUSY
	}
	c.accelOpen = true
	return index, 0
}

// CloseAccel implements driver.Library.
func (h *Host) CloseAccel(fd int) driver.Errno {
	c := h.lock(driver.Handle(fd))
	defer c.Unlock()
	if c.open {
		c.faults = append(c.faults, "the accel node was closed before the context: hard reset")
	}
	c.accelOpen = false
	return 0
}

type calls struct{ *Host }

func (calls) Nothing()    {}
func (calls) Raw() []byte { return nil }

func (h calls) Devices() (_ driver.Handle, devices []driver.Device, _ driver.Errno) {
	for i := range h.cards {
		devices = append(devices, driver.Device{Name: name(i), Handle: driver.Handle(1 + i)})
	}
	return 0, devices, 0
}

func (calls) FreeDevices(driver.Handle) {}

func (h calls) Open(device driver.Handle, accel int) (driver.Handle, driver.Errno) {
	if int(device) != 1+accel {
		return 0, unix.EINVAL
	}
	c := h.lock(driver.Handle(accel))
	defer c.Unlock()
	if c.open {
		return 0, unix.EBUSY
	}
	c.open, c.pd, c.last = true, 0, driver.Handle(1<<cardBits+accel)
	clear(c.ports)
	clear(c.objects)
	return c.last, 0
}

func (h calls) Close(context driver.Handle) driver.Errno {
	c := h.lock(context)
	defer c.Unlock()
	for _, o := range c.objects {
		if !o.gone && !slices.Contains(c.closed, o.port) {
			c.faults = append(c.faults, fmt.Sprintf("an object of kind %d outlived the context", o.kind))
		}
	}
	if c.pd != 0 {
		c.faults = append(c.faults, "the PD outlived the context")
	}
	c.open = false
	return 0
}

// port returns an open port, once the QPs whose time has come are released.
func (h calls) port(c *card, number uint8) (*port, driver.Errno) {
	if number == 0 || int(number) > h.Ports {
		return nil, unix.EINVAL
	}
	if slices.Contains(c.closed, number) {
		return nil, unix.ENODEV
	}
	p := &c.ports[number]
	for i, queue := range p.pending {
		for ; len(queue) > 0 && !queue[0].until.After(h.Now()); queue = queue[1:] {
			p.count[qp]--
			if held, ok := c.objects[queue[0].cq]; ok {
				held.draining--
				c.keep(queue[0].cq, held)
			}
		}
		p.pending[i] = queue
	}
	return p, 0
}

// keep stores an object, or frees its number if it is gone and nothing holds that.
func (c *card) keep(handle driver.Handle, o object) {
	if c.objects[handle] = o; o.gone && o.draining == 0 {
		delete(c.objects, handle)
		c.ports[o.port].count[o.kind]--
	}
}

func (c *card) add(o object) driver.Handle {
	c.last += 1 << cardBits
	c.objects[c.last] = o
	return c.last
}

// reserve takes one of a port's numbers for an object.
func (h calls) reserve(c *card, number uint8, k kind) driver.Errno {
	p, errno := h.port(c, number)
	if errno != 0 {
		return errno
	}
	if p.workQueues == 0 {
		return unix.EPERM
	}
	limits := [kinds]int{cq: maxCQs, ccCQ: 1, qp: min(int(p.workQueues), qpNumbers) - 1, fifo: maxFIFOs, encap: 1}
	if p.count[k] >= limits[k] {
		return unix.EBUSY
	}
	p.count[k]++
	return 0
}
