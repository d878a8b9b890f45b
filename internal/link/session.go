package link

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// queue is one end of a stream of bytes in shared memory; see c/queue.c.
type queue struct {
	*sharedQueue
	memory        []byte
	mask          uint64 // of a chunk's number
	at            uint64
	fresh, reused uint64
}

// bytes returns the stream from a position to the end of its chunk.
func (q *queue) bytes(at uint64) []byte {
	first := (uint64(q.chunks[at/chunk&q.mask]) & q.mask) * chunk
	return q.memory[first+at%chunk : first+chunk]
}

func (q *queue) room() int { return int(q.mask*chunk - (q.at - q.read.Load())) }

func (q *queue) write(from []byte) {
	for len(from) > 0 {
		if q.at%chunk == 0 {
			if q.reused < q.read.Load()/chunk {
				q.chunks[q.at/chunk&q.mask] = q.chunks[q.reused&q.mask]
				q.reused++
			} else {
				q.chunks[q.at/chunk&q.mask] = uint16(q.fresh)
				q.fresh++
			}
		}
		n := copy(q.bytes(q.at), from)
		from, q.at = from[n:], q.at+uint64(n)
	}
}

func (q *queue) peek(to []byte, at uint64) {
	for len(to) > 0 {
		n := copy(to, q.bytes(at))
		to, at = to[n:], at+uint64(n)
	}
}

// session is a client's connection to one SM.
type session struct {
	shared            *sharedSession
	memory            []byte
	requests, replies queue
	socket            int
	gone              bool // the SM has closed its end
}

// errNoSM says that nothing listens for the SM that the board names.
var errNoSM = errors.New("the SM is not there")

// openSession connects to the SM with a process id, in the folder open as dir.
// It does not wait: an SM that is stopped finds the session when it goes on.
func openSession(dir int, pid uint64, gid [16]byte, listensAt uint16) (_ *session, err error) {
	s := &session{}
	if s.socket, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	// The folder's own path may be too long for a socket's address.
	switch err := unix.Connect(s.socket, &unix.SockaddrUnix{Name: fmt.Sprintf("/proc/self/fd/%d/sm-%d", dir, pid)}); {
	case errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.EAGAIN): // it is dead, or long stopped
		return nil, errNoSM
	case err != nil:
		return nil, fmt.Errorf("connect to OpenSM: %w", err)
	}
	fd, err := unix.MemfdCreate("ibstress-link", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("make shared memory: %w", err)
	}
	defer unix.Close(fd)
	if err = unix.Ftruncate(fd, sessionSize); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	}
	if err == nil {
		s.memory, err = unix.Mmap(fd, 0, sessionSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, fmt.Errorf("map %d MiB of sparse shared memory (see ulimit -f and -v): %w", sessionSize>>20, err)
	}
	s.shared = (*sharedSession)(unsafe.Pointer(&s.memory[0]))
	s.shared.magic, s.shared.gid, s.shared.listensAt = sessionMagic, gid, uint32(listensAt)
	s.requests = queue{sharedQueue: &s.shared.requests, memory: s.memory[chunk:], mask: requestChunks - 1}
	s.replies = queue{sharedQueue: &s.shared.replies, memory: s.memory[(1+requestChunks)*chunk:], mask: replyChunks - 1}
	if err := unix.Sendmsg(s.socket, []byte{0}, unix.UnixRights(fd), nil, unix.MSG_NOSIGNAL); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoSM, err)
	}
	return s, nil
}

func (s *session) close() {
	_ = unix.Close(s.socket)
	if s.memory != nil {
		_ = unix.Munmap(s.memory)
	}
}

// publish shows the SM the requests written, and wakes it if it sleeps.
func (s *session) publish() {
	s.requests.written.Store(s.requests.at)
	if s.requests.asleep.Load() != 0 && s.requests.asleep.Swap(0) != 0 {
		var bell [1]byte
		_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s.socket), uintptr(unsafe.Pointer(&bell)), 1, unix.MSG_NOSIGNAL, 0, 0)
		s.gone = s.gone || errno == unix.EPIPE
	}
}

// checkSocket takes away the bytes that woke us, and notes if the SM has gone.
func (s *session) checkSocket() {
	var bells [256]byte
	n, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(s.socket), uintptr(unsafe.Pointer(&bells)), uintptr(len(bells)))
	s.gone = s.gone || errno == 0 && n == 0 || errno == unix.ECONNRESET
}
