package umadio

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/engine"
	"ibstress/mad"
	"ibstress/ring"
)

// Listener receives the Reports that the SA sends to a port's subscribers, and
// sends the answers back. A port can have only one.
type Listener struct {
	file     *File
	agent    AgentID
	route    Route
	lanes    int
	receives vector
	polls    [1]unix.PollFd
}

var _ engine.Transport = (*Listener)(nil)

// NewListener claims the SA's Report method on the port. If the kernel or
// another program has it, the error is ErrClaimed.
func NewListener(p Port, r Route) (*Listener, error) {
	f, err := p.Open()
	if err != nil {
		return nil, err
	}
	agent, err := f.Register(Agent{Class: mad.ClassSA, ClassVersion: mad.ClassVersion, Methods: MethodSet(uint8(mad.Report))})
	if errors.Is(err, unix.EINVAL) { // nothing else in the request is invalid
		err = fmt.Errorf("%s: receive the SA's Reports: %w", p, ErrClaimed)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &Listener{file: f, agent: agent, route: r, lanes: p.SACap().lanesPerAgent(), receives: make(vector, 0, maxVector)}, nil
}

// Close gives the method up.
func (l *Listener) Close() error { return l.file.Close() }

// Limits implements engine.Transport. All lanes share one agent.
func (l *Listener) Limits() engine.Limits {
	return engine.Limits{MaxWindow: l.lanes, OpenWindow: l.lanes, Expires: true}
}

// Reserve has nothing to do.
func (l *Listener) Reserve(int) error { return nil }

// Refresh follows the SM to the LID that the port now knows, unless the route is Fixed.
func (l *Listener) Refresh() { l.route = l.route.followSM(l.file.port) }

// Send sends MADs to the SM. An answer to a Report has a Timeout of 0, and
// keeps all 64 bits of its transaction id.
func (l *Listener) Send(out *ring.Outbox) (int, error) {
	for i, e := range out.Envelopes[:out.Len] {
		m := Message{Agent: l.agent, Route: l.route, Timeout: e.Timeout, MAD: out.Frames[i].MAD[:]}
		err := l.file.Write(m)
		if errors.Is(err, unix.EINVAL) {
			// The kernel refuses the answer to a repeated Report while the first is still leaving.
			time.Sleep(time.Millisecond)
			err = l.file.Write(m)
		}
		if err != nil {
			return i, err
		}
	}
	return out.Len, nil
}

// Receive implements engine.Transport.
func (l *Listener) Receive(in *ring.Inbox) (more bool, err error) {
	l.receives.cover(in.Frames)
	in.Arrivals = in.Arrivals[:0]
	n, errno := l.receives.transfer(unix.SYS_READV, l.file.fd)
	if errno != 0 && errno != unix.EAGAIN {
		return false, l.file.fail("receive", errno)
	}
	return deliver(in, n) == min(len(in.Frames), maxVector) || n%ring.FrameSize != 0, nil
}

// Wait implements engine.Transport.
func (l *Listener) Wait(d time.Duration) error {
	l.polls[0] = unix.PollFd{Fd: int32(l.file.fd), Events: unix.POLLIN}
	if err := poll(l.polls[:], d); err != nil {
		return l.file.fail("wait", err)
	}
	return nil
}
