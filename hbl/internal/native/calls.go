//go:build !noverbs && (amd64 || arm64)

package native

import (
	"golang.org/x/sys/unix"

	"ibstress/hbl/internal/driver"
)

// The generic forms of open_device and modify_qp lack only the last argument
// of the direct ones. C ignores it, so one call serves both.

// query calls a function whose last argument is a struct for it to fill.
func query[T comparable](t *thread, into *T, function uintptr, args ...uintptr) driver.Errno {
	var all [len(t.args)]uintptr
	n := copy(all[:], args)
	all[n] = t.first.blank()
	errno := t.status(function, all[:n+1]...)
	*into = get[T](&t.first)
	return errno
}

func (t *thread) QueryDevice(context driver.Handle, into *driver.DeviceAttr) driver.Errno {
	return query(t, into, t.queryDevice, uintptr(context))
}

func (t *thread) QueryCaps(context driver.Handle, into *driver.DeviceCaps) driver.Errno {
	return query(t, into, t.queryCaps, uintptr(context))
}

func (t *thread) QueryPort(context driver.Handle, port uint8, into *driver.PortAttr) driver.Errno {
	return query(t, into, t.queryPort, uintptr(context), uintptr(port))
}

func (t *thread) QueryLimits(context driver.Handle, port uint8, into *driver.PortLimits) driver.Errno {
	return query(t, into, t.queryLimits, uintptr(context), uintptr(port))
}

func (t *thread) QueryGID(context driver.Handle, port, index uint8, into *[16]byte) driver.Errno {
	if t.queryGID == 0 {
		return unix.ENOSYS
	}
	return query(t, into, t.queryGID, uintptr(context), uintptr(port), uintptr(index))
}

func (t *thread) SetPort(context driver.Handle, port uint8, workQueues, entries uint32) driver.Errno {
	setup := portSetup{queues: workQueues, entries: entries, memory: hostMemory, caps: portAdvanced, port: uint32(port)}
	return t.status(t.setPort, uintptr(context), put(&t.first, setup))
}

func (t *thread) AllocPD(context driver.Handle) (driver.Handle, driver.Errno) {
	return t.object(t.allocPD, uintptr(context))
}

func (t *thread) DeallocPD(pd driver.Handle) driver.Errno { return t.status(t.deallocPD, uintptr(pd)) }

func (t *thread) CreateCQ(context driver.Handle, port uint8, entries int, kind driver.CQType) (driver.Handle, driver.Errno) {
	if !t.direct {
		return t.object(t.createCQ, uintptr(context), uintptr(entries), 0, 0, 0)
	}
	return t.object(t.createCQ, uintptr(context), uintptr(entries), 0, 0, put(&t.first, cqAttr{port: port, kind: kind}))
}

func (t *thread) QueryCQ(cq driver.Handle, into *driver.CQInfo) driver.Errno {
	return query(t, into, t.queryCQ, uintptr(cq))
}

func (t *thread) DestroyCQ(cq driver.Handle) driver.Errno { return t.status(t.destroyCQ, uintptr(cq)) }

func (t *thread) CreateQP(pd, cq driver.Handle, sends uint32) (driver.Handle, driver.Errno) {
	return t.object(t.createQP, uintptr(pd), put(&t.first, qpInitAttr{
		sendCQ: cq, recvCQ: cq, sends: sends, recvs: 1, sendSGEs: 1, recvSGEs: 1, kind: reliableConnection,
	}))
}

func (t *thread) ModifyQP(qp driver.Handle, to driver.QPState, self *driver.Address, number uint32) driver.Errno {
	attr, direct := qpAttr{state: to, port: self.Port}, directQPAttr{queueType: writeQueue}
	var mask uintptr
	switch to {
	case driver.Init:
		mask, attr.access = maskInit, remoteWrite
	case driver.RTR:
		if !t.direct {
			number = at[qpHead](uintptr(qp)).number
		}
		mask, attr.mtu, attr.peer, attr.peerReads = maskRTR, mtu1024, number, 1
		attr.pathPort, attr.lid = self.Port, self.LID
		if self.LID == 0 {
			attr.global, attr.gid, attr.gidIndex, attr.hopLimit = 1, self.GID, self.GIDIndex, 255
		}
	default:
		mask, attr.timeout, attr.retries, attr.rnrRetry, attr.reads = maskRTS, 13, 7, 7, 1
		direct.priority = 1
	}
	return t.status(t.modifyQP, uintptr(qp), put(&t.first, attr), mask, put(&t.second, direct))
}

func (t *thread) QueryQP(qp driver.Handle, into *driver.QPState) driver.Errno {
	errno := t.status(t.queryQP, uintptr(qp), t.first.blank(), maskState, t.second.blank())
	*into = get[driver.QPState](&t.first)
	return errno
}

func (t *thread) QueryQPInfo(qp driver.Handle, into *driver.QPInfo) driver.Errno {
	return query(t, into, t.queryQPInfo, uintptr(qp))
}

func (t *thread) DestroyQP(qp driver.Handle) driver.Errno { return t.status(t.destroyQP, uintptr(qp)) }

func (t *thread) CreateFIFO(context driver.Handle, port uint8) (driver.Handle, driver.Errno) {
	return t.object(t.createFIFO, uintptr(context), put(&t.first, fifoAttr{port: uint32(port)}))
}

func (t *thread) DestroyFIFO(fifo driver.Handle) driver.Errno {
	return t.status(t.destroyFIFO, uintptr(fifo))
}

func (t *thread) CreateEncap(context driver.Handle, port uint8) (driver.Handle, driver.Errno) {
	return t.object(t.createEncap, uintptr(context), put(&t.first, encapAttr{
		header: t.second.blank(), headerSize: encapHeaderSize, port: uint32(port), udpPort: vxlanPort, kind: encapUDP,
	}))
}

func (t *thread) DestroyEncap(encap driver.Handle) driver.Errno {
	return t.status(t.destroyEncap, uintptr(encap))
}
