package umadio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/ring"
)

// A control message is four native words (magic, client, type, length) and 64
// bytes of data. Its reply has the same type, or 0 for a refusal.
const (
	simMagic      = 0xdeadbeef
	simConnect    = 1
	simDisconnect = 2
	simNodeInfo   = 7
	simPortInfo   = 8

	simHostSize = 32
	// simPatience is long, as a CONNECT cannot be taken back: ibsim ends if it
	// comes to one whose sender has left.
	simPatience = 30 * time.Second
)

var (
	errSimRefused = errors.New("refused")
	errSimSilent  = errors.New("it does not answer")
)

type simControl struct {
	fd       int
	client   uint32
	attached bool
	pending  int // requests without a reply
}

func (c *simControl) send(kind uint32, data []byte) error {
	var message [80]byte
	for i, word := range [...]uint32{simMagic, c.client, kind, uint32(len(data))} {
		binary.NativeEndian.PutUint32(message[4*i:], word)
	}
	copy(message[16:], data)
	if err := unix.Send(c.fd, message[:], unix.MSG_NOSIGNAL); err != nil {
		return err
	}
	c.pending++
	return nil
}

// await returns the data of the reply to the latest request. Meanwhile it
// discards what arrives on drain, if that is not -1: ibsim does nothing else
// while it waits for room there.
func (c *simControl) await(patience time.Duration, drain int) ([]byte, error) {
	var message [80]byte
	for end := time.Now().Add(patience); c.pending > 0; {
		fds := []unix.PollFd{{Fd: int32(c.fd), Events: unix.POLLIN}, {Fd: int32(drain), Events: unix.POLLIN}}
		wait := unix.NsecToTimespec(int64(max(time.Until(end), 0)))
		if n, err := unix.Ppoll(fds, &wait, nil); n == 0 && err == nil {
			return nil, errSimSilent
		}
		if fds[1].Revents != 0 {
			_, _ = unix.Read(drain, make([]byte, ring.FrameSize))
		}
		if _, err := unix.Read(c.fd, message[:]); err == nil {
			c.pending--
		} else if !errors.Is(err, unix.EAGAIN) {
			return nil, err
		}
	}
	if binary.NativeEndian.Uint32(message[8:]) == 0 {
		return nil, errSimRefused
	}
	return message[16:], nil
}

func (c *simControl) call(kind uint32, data []byte) ([]byte, error) {
	if err := c.send(kind, data); err != nil {
		return nil, err
	}
	return c.await(simPatience, -1)
}

// address names one of the abstract sockets, which all end in a NUL.
func (s *Sim) address(name string) *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: "@" + s.config.Socket + ":" + name + "\x00"}
}

func (s *Sim) socket(name string) (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	// Each unread message costs the sender about a kilobyte of buffer.
	return fd, errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, SimBacklog<<10), unix.Bind(fd, s.address(name)))
}

func (s *Sim) attach() (err error) {
	if len(s.config.Host) >= simHostSize {
		return fmt.Errorf("SIM_HOST %q is longer than %d bytes", s.config.Host, simHostSize-1)
	}
	key := 1<<30 | rand.Uint32N(1<<30) // above the process ids that C clients use
	if s.data, err = s.socket(fmt.Sprint("in", key)); err != nil {
		return err
	}
	if s.control.fd, err = s.socket(fmt.Sprint("ctl", key)); err != nil {
		return err
	}
	if err := unix.Connect(s.control.fd, s.address("ctl")); err != nil {
		return fmt.Errorf("it is not running (%w)", err)
	}
	var hello [12 + simHostSize]byte
	binary.NativeEndian.PutUint32(hello[:], key)
	if s.config.Unsolicited {
		binary.NativeEndian.PutUint32(hello[8:], 1)
	}
	copy(hello[12:], s.config.Host)
	reply, err := s.control.call(simConnect, hello[:])
	switch {
	case errors.Is(err, errSimRefused) && s.config.Unsolicited:
		return fmt.Errorf("%w: the SM or another listener is on node %q, or all %d client slots are taken", err, s.config.Host, SimClients+1)
	case errors.Is(err, errSimRefused):
		return fmt.Errorf("%w: it has no node %q (SIM_HOST), or all %d client slots are taken", err, s.config.Host, SimClients+1)
	case err != nil:
		return err
	}
	s.control.client, s.control.attached = binary.NativeEndian.Uint32(reply), true
	host, _, _ := bytes.Cut(reply[12:12+simHostSize], []byte{0})
	s.port.Host = string(host)
	if err := unix.Connect(s.data, s.address(fmt.Sprint("out", s.control.client))); err != nil {
		return err
	}
	node, err := s.control.call(simNodeInfo, make([]byte, 64))
	if err != nil {
		return err
	}
	port, err := s.control.call(simPortInfo, make([]byte, 64))
	if err != nil {
		return err
	}
	const nodeTypeSwitch = 2
	if s.port.GUID = binary.BigEndian.Uint64(node[12:]); node[2] != nodeTypeSwitch {
		s.port.GUID++ // ibsim attaches to port 1, and numbers ports from their node
	}
	s.learn(port)
	return nil
}

// learn takes the addresses from a PortInfo.
func (s *Sim) learn(info []byte) {
	const stateActive = 4
	s.port.Prefix, s.port.LID = binary.BigEndian.Uint64(info[8:]), binary.BigEndian.Uint16(info[16:])
	s.port.Active = info[32]&0xf == stateActive
	if s.config.SMLID != 0 {
		s.port.SMLID = s.config.SMLID
	} else if lid := binary.BigEndian.Uint16(info[18:]); lid != 0 {
		s.port.SMLID = lid
	}
	binary.BigEndian.PutUint16(s.head[:], s.port.SMLID)
}

// Refresh reads the port's SM LID again. ibsim stalls with a frozen SM, so an
// answer that does not come at once is left for the next call.
func (s *Sim) Refresh() {
	if s.control.pending == 0 && s.control.send(simPortInfo, make([]byte, 64)) != nil {
		return
	}
	if info, err := s.control.await(2*time.Millisecond, -1); err == nil {
		s.learn(info)
	}
}

// Close gives the client slot back. An ibsim that has stalled finds the
// request when it goes on. Further calls do nothing.
func (s *Sim) Close() error {
	if s.control.attached && s.control.send(simDisconnect, nil) == nil {
		_, _ = s.control.await(time.Second, s.data)
	}
	s.control.attached = false
	var errs []error
	for _, fd := range []*int{&s.data, &s.control.fd} {
		if *fd >= 0 {
			errs = append(errs, unix.Close(*fd))
			*fd = -1
		}
	}
	return errors.Join(errs...)
}
