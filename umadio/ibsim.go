package umadio

import (
	"encoding/binary"
	"errors"
	"fmt"
	"structs"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"ibstress/engine"
	"ibstress/ring"
)

const (
	// SimBacklog is the most unanswered requests that all clients of one ibsim
	// may have together. With more, ibsim and OpenSM can each block writing to
	// the other, for good.
	SimBacklog = 256
	// SimClients is the number of clients that ibsim takes beside the SM.
	SimClients = 9

	// A data message is a header and a MAD. The header is big-endian: destination
	// and source LID, each padded to 4 bytes, their QPs, a status, and the MAD's length.
	simHead    = 32
	simMessage = simHead + ring.MADSize
	simAt      = ring.HeadSize - simHead // where it begins in a Frame
	simStatus  = simAt + 16
	simLength  = simAt + 24

	rmppFlags, rmppActive = 26, 1
)

// SimConfig says where to attach to a running ibsim.
type SimConfig struct {
	// Socket is ibsim's IBSIM_SOCKNAME; empty means "sim".
	Socket string
	// Host is the node to attach to; empty means the first.
	Host string
	// Backlog is this connection's part of SimBacklog; 0 means all of it.
	Backlog int
	// SMLID addresses the SA by hand; 0 follows the port's SM LID.
	SMLID uint16
	// Unsolicited asks for the MADs that reach the node unasked, such as
	// Reports. One client of a node may, and on the SM's node that is the SM.
	Unsolicited bool
}

// SimPort describes the simulated port that a connection is attached to.
type SimPort struct {
	Host         string
	GUID, Prefix uint64
	LID, SMLID   uint16
	Active       bool
}

// simBatch is the kernel's view of a batch of frames.
type simBatch struct {
	first    *ring.Frame
	messages []simMmsghdr
}

type simMmsghdr struct {
	_      structs.HostLayout
	header unix.Msghdr
	length uint32
}

func (b *simBatch) bind(frames []ring.Frame) {
	if b.first == &frames[0] && len(b.messages) == len(frames) {
		return
	}
	b.first, b.messages = &frames[0], make([]simMmsghdr, len(frames))
	vectors := make([]unix.Iovec, len(frames))
	for i := range frames {
		vectors[i].Base = &frames[i].Head[simAt]
		vectors[i].SetLen(simMessage)
		b.messages[i].header.Iov = &vectors[i]
		b.messages[i].header.SetIovlen(1)
	}
}

// move makes a sendmmsg or recvmmsg call for the first n frames.
func (b *simBatch) move(call uintptr, fd, n int) (int, error) {
	moved, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&b.messages[0])), uintptr(n),
		unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	switch errno {
	case 0:
		return int(moved), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	}
	return 0, fmt.Errorf("ibsim has gone away: %w", errno)
}

// Sim is a client of ibsim. It carries no GRH, and no table longer than one MAD.
type Sim struct {
	control simControl
	data    int
	port    SimPort
	config  SimConfig
	head    [simHead]byte
	out, in simBatch
	poll    [1]unix.PollFd
}

var _ engine.Transport = (*Sim)(nil)

// DialSim attaches to ibsim. The caller must Close the connection: ibsim keeps
// the slot of a client that ends without a word.
func DialSim(c SimConfig) (*Sim, error) {
	if c.Socket == "" {
		c.Socket = "sim"
	}
	if c.Backlog == 0 {
		c.Backlog = SimBacklog
	}
	s := &Sim{config: c, data: -1, control: simControl{fd: -1}}
	if err := s.attach(); err != nil {
		return nil, errors.Join(fmt.Errorf("ibsim at IBSIM_SOCKNAME=%s: %w", c.Socket, err), s.Close())
	}
	s.poll[0] = unix.PollFd{Fd: int32(s.data), Events: unix.POLLIN}
	binary.BigEndian.PutUint32(s.head[8:], 1)
	binary.BigEndian.PutUint32(s.head[12:], 1)
	binary.BigEndian.PutUint64(s.head[24:], ring.MADSize)
	return s, nil
}

// Port returns the port, as it was when last asked.
func (s *Sim) Port() SimPort { return s.port }

// Limits gives the connection's part of the backlog as its only limit.
func (s *Sim) Limits() engine.Limits {
	return engine.Limits{MaxWindow: s.config.Backlog, OpenWindow: s.config.Backlog, Backlog: s.config.Backlog}
}

// Reserve has nothing to do: ibsim has no lanes.
func (*Sim) Reserve(int) error { return nil }

// Send sends the batch to the SM.
func (s *Sim) Send(out *ring.Outbox) (int, error) {
	if out.Len == 0 {
		return 0, nil
	}
	s.out.bind(out.Frames)
	for i := range out.Frames[:out.Len] {
		copy(out.Frames[i].Head[simAt:], s.head[:])
	}
	return s.out.move(unix.SYS_SENDMMSG, s.data, out.Len)
}

// Receive takes what is waiting. A request that ibsim could not deliver comes back as expired.
func (s *Sim) Receive(in *ring.Inbox) (more bool, err error) {
	s.in.bind(in.Frames)
	n, err := s.in.move(unix.SYS_RECVMMSG, s.data, len(in.Frames))
	in.Arrivals = in.Arrivals[:n]
	for i := range n {
		frame := &in.Frames[i]
		length := uint64(max(int(s.in.messages[i].length)-simHead, 0))
		if frame.MAD[rmppFlags]&rmppActive != 0 { // behind a short table lies what was on the sender's stack
			length = min(length, binary.BigEndian.Uint64(frame.Head[simLength:]))
		}
		in.Arrivals[i] = ring.Arrival{
			MAD:     frame.MAD[:length],
			Expired: binary.BigEndian.Uint32(frame.Head[simStatus:]) != 0,
		}
	}
	return n == len(in.Frames), err
}

// Wait sleeps until a message has come, for d at most.
func (s *Sim) Wait(d time.Duration) error {
	if err := engine.Poll(s.poll[:], d); err != nil {
		return fmt.Errorf("wait for ibsim: %w", err)
	}
	return nil
}
