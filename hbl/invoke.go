package hbl

import "ibstress/hbl/internal/driver"

// invoke makes the call of a step. A destroy takes the oldest object, and every other step the newest.
func (w *worker) invoke(l *lane, s step) (errno driver.Errno) {
	calls, a := w.calls, &w.answers
	context, address := l.port.context, &l.port.address
	switch s {
	case cqCreate:
		l.newest, errno = calls.CreateCQ(context, address.Port, w.Entries, driver.ForWork)
	case ccCreate:
		l.newest, errno = calls.CreateCQ(context, address.Port, w.Entries, driver.ForCongestion)
	case cqQuery, ccQuery:
		errno = calls.QueryCQ(l.newest, &a.cq)
	case cqDestroy, ccDestroy:
		errno = calls.DestroyCQ(l.held.At(0))
	case qpCreate:
		l.newest, errno = calls.CreateQP(l.port.pd, l.qpCQ, uint32(w.SendRequests))
	case qpInit:
		errno = calls.ModifyQP(l.newest, driver.Init, address, 0)
	case qpQueryInfo:
		errno = calls.QueryQPInfo(l.newest, &a.qp)
	case qpRTR:
		errno = calls.ModifyQP(l.newest, driver.RTR, address, a.qp.Number)
	case qpRTS:
		errno = calls.ModifyQP(l.newest, driver.RTS, address, a.qp.Number)
	case qpQuery:
		errno = calls.QueryQP(l.newest, &a.state)
	case qpDestroy:
		errno = calls.DestroyQP(l.held.At(0))
	case fifoCreate:
		l.newest, errno = calls.CreateFIFO(context, address.Port)
	case fifoDestroy:
		errno = calls.DestroyFIFO(l.held.At(0))
	case encapCreate:
		l.newest, errno = calls.CreateEncap(context, address.Port)
	case encapDestroy:
		errno = calls.DestroyEncap(l.held.At(0))
	case portQuery:
		errno = calls.QueryPort(context, address.Port, &a.port)
	case portQueryLimits:
		errno = calls.QueryLimits(context, address.Port, &a.limits)
	case deviceQuery:
		errno = calls.QueryDevice(context, &a.device)
	case deviceQueryCaps:
		errno = calls.QueryCaps(context, &a.caps)
	case contextOpen:
		l.newest, errno = calls.Open(l.port.handle, l.port.accel)
	case portSetup:
		errno = w.session.setPort(calls, l.newest, l.port)
	case contextClose:
		errno = calls.Close(l.held.At(0))
	}
	return errno
}

// account notes the object that the latest call made or destroyed.
func (w *worker) account(l *lane, s step) {
	switch {
	case l.op == Query:
	case s == opTable[l.op].first && w.errno == 0:
		l.held.Push(l.newest)
		l.port.live[l.op].Add(1)
	case s == opTable[l.op].last:
		l.held.Pop()
		if w.errno == 0 {
			l.port.live[l.op].Add(-1)
		} else {
			l.port.stuck.Store(true)
			if l.op == QP {
				l.port.undestroyed.Add(1)
			}
		}
	}
}
