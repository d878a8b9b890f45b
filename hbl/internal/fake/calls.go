package fake

import (
	"bytes"
	"math/bits"
	"slices"

	"golang.org/x/sys/unix"

	"ibstress/hbl/internal/driver"
)

func (h calls) QueryDevice(context driver.Handle, into *driver.DeviceAttr) driver.Errno {
	defer h.lock(context).Unlock()
	*into = driver.DeviceAttr{
		Vendor: driver.HabanaVendor, Part: 0x1020, MaxQP: qpNumbers, MaxCQs: 1, MaxEntries: maxEntries, Ports: uint8(h.Ports),
	}
	return 0
}

func (h calls) QueryCaps(_ driver.Handle, into *driver.DeviceCaps) driver.Errno {
	if into.Caps = driver.CapCongestion; h.NoCongestion {
		into.Caps = 0
	}
	return 0
}

func (h calls) QueryPort(context driver.Handle, number uint8, into *driver.PortAttr) driver.Errno {
	c := h.lock(context)
	defer c.Unlock()
	_, errno := h.port(c, number)
	if *into = (driver.PortAttr{State: driver.PortActive, GIDs: h.gids(number)}); errno == unix.ENODEV {
		into.State, errno = 1, 0
	}
	return errno
}

func (h calls) QueryLimits(context driver.Handle, number uint8, into *driver.PortLimits) driver.Errno {
	c := h.lock(context)
	defer c.Unlock()
	p, errno := h.port(c, number)
	if errno == 0 {
		*into = driver.PortLimits{
			MaxQP: qpNumbers, QPCount: uint32(1 + p.count[qp]), MaxCQBytes: maxEntries * driver.EntrySize,
			Advanced: 1, MaxCQs: maxCQs, MaxFIFOs: maxFIFOs,
		}
	}
	return errno
}

func (h calls) gids(number uint8) int32 {
	if slices.Contains(h.External, number) {
		return externalGIDs
	}
	return 1
}

func (h calls) QueryGID(_ driver.Handle, number, index uint8, into *[16]byte) driver.Errno {
	switch {
	case int32(index) >= h.gids(number):
		return unix.EINVAL
	case h.gids(number) == 1:
		*into = [16]byte(bytes.Repeat([]byte{0xff}, 16))
	default:
		*into = [16]byte{0: 0xfe, 1: 0x80, 14: index, 15: number}
	}
	return 0
}

func (h calls) SetPort(context driver.Handle, number uint8, workQueues, entries uint32) driver.Errno {
	c := h.lock(context)
	defer c.Unlock()
	p, errno := h.port(c, number)
	switch {
	case errno != 0:
		return errno
	case p.workQueues != 0:
		return unix.EPERM
	case workQueues == 1 || entries < 16 || entries > 32768 || bits.OnesCount32(entries) != 1:
		errno = unix.EINVAL // and the one chance is spent
	}
	p.workQueues, p.entries = workQueues, entries
	return errno
}

func (h calls) AllocPD(context driver.Handle) (driver.Handle, driver.Errno) {
	c := h.lock(context)
	defer c.Unlock()
	if c.pd != 0 {
		return 0, unix.ESRCH
	}
	c.pd = context
	return c.pd, 0
}

func (h calls) DeallocPD(pd driver.Handle) driver.Errno {
	c := h.lock(pd)
	defer c.Unlock()
	for _, o := range c.objects {
		if o.kind == qp {
			return unix.EBUSY
		}
	}
	c.pd = 0
	return 0
}

func (h calls) create(context driver.Handle, o object) (driver.Handle, driver.Errno) {
	c := h.lock(context)
	defer c.Unlock()
	if errno := h.reserve(c, o.port, o.kind); errno != 0 {
		return 0, errno
	}
	if errno := h.mmap(&o, [kinds]int{cq: driver.CQMappings, ccCQ: driver.CongestionCQMappings, fifo: driver.FIFOMappings}[o.kind]); errno != 0 {
		c.ports[o.port].count[o.kind]--
		return 0, errno
	}
	return c.add(o), 0
}

// use calls do, under the lock, with a live object of one of the given kinds.
func (h calls) use(handle driver.Handle, do func(*card, object) driver.Errno, of ...kind) driver.Errno {
	c := h.lock(handle)
	defer c.Unlock()
	o, ok := c.objects[handle]
	if !ok || o.gone || !slices.Contains(of, o.kind) {
		c.faults = append(c.faults, "a call named an object that does not exist")
		return unix.EINVAL
	}
	return do(c, o)
}

func (h calls) destroy(handle driver.Handle, of ...kind) driver.Errno {
	return h.use(handle, func(c *card, o object) driver.Errno {
		if o.users > 0 {
			return unix.EBUSY
		}
		h.mappings.Add(int64(-o.mappings))
		if (o.kind == fifo || o.kind == encap) && slices.Contains(c.closed, o.port) {
			return unix.ENODEV
		}
		o.gone = true
		c.keep(handle, o)
		return 0
	}, of...)
}

func (h calls) CreateCQ(context driver.Handle, number uint8, entries int, t driver.CQType) (driver.Handle, driver.Errno) {
	o, least, most := object{kind: cq, port: number, entries: max(1<<bits.Len(uint(entries-1)), 4)}, 4, maxEntries
	if t == driver.ForCongestion {
		if h.NoCongestion {
			return 0, unix.EOPNOTSUPP
		}
		o.kind, least, most = ccCQ, minCCEntries, maxCCEntries
	}
	if o.entries < least || o.entries > most {
		return 0, unix.EINVAL
	}
	return h.create(context, o)
}

func (h calls) QueryCQ(handle driver.Handle, into *driver.CQInfo) driver.Errno {
	return h.use(handle, func(_ *card, o object) driver.Errno {
		*into = driver.CQInfo{CQ: handle, Memory: uintptr(handle), Bytes: uint32(o.entries * driver.EntrySize)}
		if o.kind == ccCQ {
			into.Type = driver.ForCongestion
		}
		return 0
	}, cq, ccCQ)
}

func (h calls) DestroyCQ(handle driver.Handle) driver.Errno { return h.destroy(handle, cq, ccCQ) }

// CreateQP takes no number on a port: the move to INIT does.
func (h calls) CreateQP(pd, completions driver.Handle, sends uint32) (handle driver.Handle, errno driver.Errno) {
	errno = h.use(completions, func(c *card, o object) driver.Errno {
		if pd != c.pd {
			return unix.EINVAL
		}
		o.users++
		c.keep(completions, o)
		handle = c.add(object{kind: qp, cq: completions, entries: int(sends)})
		return 0
	}, cq)
	return handle, errno
}

func (h calls) ModifyQP(handle driver.Handle, to driver.QPState, at *driver.Address, number uint32) driver.Errno {
	return h.use(handle, func(c *card, o object) (errno driver.Errno) {
		switch {
		case to != o.state+1 || to == driver.RTR && (number != o.number || int32(at.GIDIndex) >= h.gids(at.Port)):
			return unix.EINVAL // before the driver is reached, so nothing changes
		case to == driver.Init:
			if errno = h.reserve(c, at.Port, qp); errno != 0 {
				return errno
			}
			c.last += 1 << cardBits
			o.port, o.number = at.Port, uint32(c.last>>cardBits%(qpNumbers-1))+1
		default:
			if errno = h.program(c, &o, to); errno != 0 {
				c.ports[o.port].count[qp]--
				to = driver.Reset
			} else if to == driver.RTS {
				errno = h.mmap(&o, driver.QPMappings) // the library's part: the QP is in RTS either way
			}
		}
		o.state = to
		c.keep(handle, o)
		return errno
	}, qp)
}

// program is the driver's part of a move to RTR or RTS.
func (h calls) program(c *card, o *object, to driver.QPState) driver.Errno {
	p, errno := h.port(c, o.port)
	switch c.moves++; {
	case errno != 0:
		return errno
	case h.BusyEvery > 0 && c.moves%h.BusyEvery == 0:
		return unix.EBUSY
	case to == driver.RTS && o.entries > int(p.entries):
		return unix.EINVAL
	}
	return 0
}

func (h calls) QueryQP(handle driver.Handle, into *driver.QPState) driver.Errno {
	return h.use(handle, func(_ *card, o object) driver.Errno {
		*into = o.state
		return 0
	}, qp)
}

func (h calls) QueryQPInfo(handle driver.Handle, into *driver.QPInfo) driver.Errno {
	return h.use(handle, func(_ *card, o object) driver.Errno {
		into.Number = o.number
		return 0
	}, qp)
}

func (h calls) DestroyQP(handle driver.Handle) driver.Errno {
	return h.use(handle, func(c *card, o object) driver.Errno {
		p, completions := &c.ports[o.port], c.objects[o.cq]
		completions.users--
		h.mappings.Add(int64(-o.mappings))
		switch o.state {
		case driver.Reset:
		case driver.RTS:
			completions.draining++
			start := h.Now()
			if ahead := len(p.pending[1]) - h.Drainers; ahead >= 0 && p.pending[1][ahead].until.After(start) {
				start = p.pending[1][ahead].until
			}
			p.pending[1] = append(p.pending[1], destroyed{start.Add(h.Drain), o.cq})
		default:
			p.pending[0] = append(p.pending[0], destroyed{until: h.Now().Add(h.Release)})
		}
		c.keep(o.cq, completions)
		delete(c.objects, handle)
		return 0
	}, qp)
}

func (h calls) CreateFIFO(context driver.Handle, number uint8) (driver.Handle, driver.Errno) {
	return h.create(context, object{kind: fifo, port: number})
}

func (h calls) DestroyFIFO(handle driver.Handle) driver.Errno { return h.destroy(handle, fifo) }

func (h calls) CreateEncap(context driver.Handle, number uint8) (driver.Handle, driver.Errno) {
	return h.create(context, object{kind: encap, port: number})
}

func (h calls) DestroyEncap(handle driver.Handle) driver.Errno { return h.destroy(handle, encap) }
