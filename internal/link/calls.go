package link

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/internal/fabric"
)

// answerCalls serves the socket "fabric" until it is closed.
func (s *Server) answerCalls() {
	for {
		conn, err := s.door.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of descriptors, until some program ends
			time.Sleep(10 * time.Millisecond)
		default:
			go s.answerCall(conn)
		}
	}
}

func (s *Server) answerCall(conn *net.UnixConn) {
	defer conn.Close()
	var c call
	control := make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, err := conn.ReadMsgUnix(bytesOf(&c), control)
	var memory []int
	if messages, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(messages) > 0 {
		memory, _ = unix.ParseUnixRights(&messages[0])
	}
	for _, fd := range memory {
		defer unix.Close(fd)
	}
	if err != nil || n != len(bytesOf(&c)) || c.magic != sessionMagic {
		return
	}
	a := answer{errno: int32(unix.ENODEV)}
	s.change(func() {
		errno, _ := errors.AsType[unix.Errno](s.carryOut(&c, &a, conn, memory))
		a.errno = int32(errno)
	})
	_, _ = conn.Write(bytesOf(&a)) // a program that has gone shows that to the thread
}

// carryOut returns nil or a unix.Errno. The caller holds the lock.
func (s *Server) carryOut(c *call, a *answer, conn *net.UnixConn, memory []int) (err error) {
	if c.kind == callRegister || c.kind == callUnregister {
		p := s.program(c.program)
		if p == nil {
			return unix.EINVAL
		}
		if c.kind == callUnregister {
			return s.unregister(p, c.agent)
		}
		a.id, err = s.register(p, agent{
			class: c.class, classVersion: c.classVersion, methods: c.methods, rmpp: c.rmppVersion != 0,
		})
		return err
	}
	name, _, _ := bytes.Cut(c.host[:], []byte{0})
	node, cabled := s.config.Host(string(name))
	a.port = s.fabric.Port(node, cmp.Or(int(c.port), cabled))
	switch {
	case cabled == 0 || a.port == fabric.NoPort:
		return unix.ENODEV
	case c.kind == callDescribe:
		a.adapter = s.fabric.Adapter(a.port)
		return nil
	case c.kind != callOpen || len(memory) != 1:
		return unix.EINVAL
	}
	a.id, err = s.openPort(a.port, conn, memory[0])
	return err
}

// openPort takes a program's session, and a descriptor of its own for the connection.
func (s *Server) openPort(port fabric.PortID, conn *net.UnixConn, memory int) (uint32, error) {
	raw, err := conn.SyscallConn()
	socket := -1
	if err == nil {
		err = raw.Control(func(fd uintptr) { socket, _ = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	}
	if err != nil || socket < 0 {
		return 0, unix.EMFILE
	}
	session, err := acceptSession(memory, socket)
	if err != nil {
		_ = unix.Close(socket)
		return 0, err
	}
	p := s.attach(session, port)
	if err := s.watch(socket, p.id); err != nil {
		s.detach(p)
		return 0, err
	}
	return p.id, nil
}

// dialSocket connects to a socket in the link's folder. With unix.SOCK_NONBLOCK among the flags it never waits.
func dialSocket(dir, name string, flags int) (int, error) {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|flags, 0)
	if err != nil {
		return -1, err
	}
	err = atSocket(dir, name, func(address string) error { return unix.Connect(socket, &unix.SockaddrUnix{Name: address}) })
	if err != nil {
		_ = unix.Close(socket)
		return -1, err
	}
	return socket, nil
}

// callFabric makes a call for a host. One that opens a port also returns the session.
func callFabric(dir, host string, c call) (a answer, s *session, err error) {
	c.magic = sessionMagic
	copy(c.host[:len(c.host)-1], host)
	socket, err := dialSocket(dir, fabricSocket, 0)
	if err != nil {
		return a, nil, fmt.Errorf("the lab has ended, or is of another release of ibstress: %w", err)
	}
	if c.kind != callOpen {
		defer unix.Close(socket)
		err = unix.Send(socket, bytesOf(&c), unix.MSG_NOSIGNAL)
	} else if s, err = offerSession(socket, bytesOf(&c)); err != nil {
		return a, nil, err
	}
	if err == nil {
		err = readAnswer(socket, &a)
	}
	if errors.Is(err, unix.ENODEV) {
		err = fmt.Errorf("the lab has no host %.60q (%s)", host, EnvHost)
	}
	if err != nil && s != nil {
		s.close()
		s = nil
	}
	return a, s, err
}

func readAnswer(socket int, a *answer) error {
	for {
		n, _, err := unix.Recvfrom(socket, bytesOf(a), unix.MSG_WAITALL)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil || n != len(bytesOf(a)):
			return fmt.Errorf("the lab has ended: %w", cmp.Or(err, io.ErrUnexpectedEOF))
		case a.errno != 0:
			return unix.Errno(a.errno)
		default:
			return nil
		}
	}
}
