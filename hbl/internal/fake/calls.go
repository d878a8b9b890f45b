package fake

import (
	"math/bits"
	"slices"

	"golang.org/x/sys/unix"

	"ibstress/hbl/internal/driver"
)

func (h calls) QueryDevice(context driver.Handle, into *driver.DeviceAttr) driver.Errno {
	defer h.lock(context).Unlock()
	*into = driver.DeviceAttr{
		Vendor: driver.HabanaVendor, Part: 0x1020, MaxQP: qpLimit, MaxCQs: 1, MaxEntries: maxEntries, Ports: uint8(h.Ports),
	}
	copy(into.Firmware[:], "simulated")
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
	if *into = (driver.PortAttr{State: driver.PortActive}); errno == unix.ENODEV {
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
			MaxQP: qpLimit, QPCount: uint32(1 + p.count[qp]), MaxCQBytes: maxEntries * driver.EntrySize,
			Advanced: 1, MaxCQs: maxCQs, MaxFIFOs: maxFIFOs,
		}
	}
	return errno
}

func (calls) QueryGID(_ driver.Handle, number, _ uint8, into *[16]byte) driver.Errno {
	*into = [16]byte{0: 0xfe, 1: 0x80, 15: number}
	return 0
}

func (h calls) SetPort(context driver.Handle, number uint8, workQueues uint32) driver.Errno {
	c := h.lock(context)
	defer c.Unlock()
	p, errno := h.port(c, number)
	switch {
	case errno != 0:
		return errno
	case p.workQueues != 0:
		return unix.EPERM
	case workQueues == 1:
		errno = unix.EINVAL // and the one chance is spent
	}
	p.workQueues = workQueues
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

// CreateQP takes no place on a port: the move to INIT does.
func (h calls) CreateQP(pd, completions driver.Handle) (handle driver.Handle, errno driver.Errno) {
	errno = h.use(completions, func(c *card, o object) driver.Errno {
		if pd != c.pd {
			return unix.EINVAL
		}
		o.users++
		c.keep(completions, o)
		handle = c.add(object{kind: qp, cq: completions})
		return 0
	}, cq)
	return handle, errno
}

func (h calls) ModifyQP(handle driver.Handle, to driver.QPState, at *driver.Address, number uint32) driver.Errno {
	return h.use(handle, func(c *card, o object) driver.Errno {
		if to != o.state+1 || to == driver.RTR && number != numberOf(handle) {
			return unix.EINVAL
		}
		if to == driver.Init {
			if errno := h.reserve(c, at.Port, qp); errno != 0 {
				return errno
			}
		}
		o.state, o.port = to, at.Port
		c.keep(handle, o)
		return 0
	}, qp)
}

func numberOf(qp driver.Handle) uint32 { return uint32(qp>>cardBits%qpLimit) + 1 }

func (h calls) QueryQP(handle driver.Handle, into *driver.QPState) driver.Errno {
	return h.use(handle, func(_ *card, o object) driver.Errno {
		*into = o.state
		return 0
	}, qp)
}

func (h calls) QueryQPInfo(handle driver.Handle, into *driver.QPInfo) driver.Errno {
	return h.use(handle, func(*card, object) driver.Errno {
		into.Number = numberOf(handle)
		return 0
	}, qp)
}

func (h calls) DestroyQP(handle driver.Handle) driver.Errno {
	return h.use(handle, func(c *card, o object) driver.Errno {
		p, completions := &c.ports[o.port], c.objects[o.cq]
		completions.users--
		switch o.state {
		case driver.Reset:
		case driver.RTS:
			completions.draining++
			p.pending[1] = append(p.pending[1], destroyed{h.Now().Add(h.Drain), o.cq})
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
