package sa

import (
	"time"

	"ibstress/engine"
	"ibstress/mad"
	"ibstress/ring"
)

// Reports takes those that an SA sends to the local port, and acknowledges them. It is for one goroutine.
type Reports struct {
	listener engine.Transport
	in       *ring.Inbox
	out      *ring.Outbox
}

// NewReports reads from a listener, which the caller closes.
func NewReports(listener engine.Transport) (*Reports, error) {
	const batch = 64
	return &Reports{listener, ring.NewInbox(batch), ring.NewOutbox(batch)}, listener.Reserve(1)
}

// Take hands over the generic notices that have come. If none has, it waits a moment. It allocates nothing.
func (r *Reports) Take(take func(mad.Notice)) error {
	const longestWait = 25 * time.Millisecond
	if _, err := r.listener.Receive(r.in); err != nil {
		return err
	}
	for _, a := range r.in.Arrivals {
		m := mad.Message(a.MAD)
		if a.Expired || !mad.Holds(m, mad.NoticeSize) || m.Method() != mad.Report || m.Attribute() != mad.AttrNotice {
			continue
		}
		if n := mad.ParseNotice(m.Data()); n.Generic {
			take(n)
		}
		if !r.out.Full() { // else the SA will repeat it
			answer := r.out.Add(ring.Envelope{})
			*answer = ring.MAD{}
			copy(answer[:], m)
			mad.Message(answer[:]).SetMethod(mad.Report.Reply())
		}
	}
	if r.out.Len > 0 {
		n, err := r.listener.Send(r.out)
		r.out.Drop(n)
		if err != nil {
			return err
		}
	}
	if len(r.in.Arrivals) > 0 {
		return nil
	}
	return r.listener.Wait(longestWait)
}
