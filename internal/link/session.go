package link

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"ibstress/mad"
	"ibstress/ring"
)

var be = binary.BigEndian

// queue is one end of a stream of records in shared memory; see c/queue.c.
type queue struct {
	*sharedQueue
	memory        []byte
	at            uint64
	fresh, reused uint64
}

// bytes returns the stream from a position to the end of its chunk.
func (q *queue) bytes(at uint64) []byte {
	first := uint64(q.chunks[at/chunk%chunks]) % chunks * chunk
	return q.memory[first+at%chunk : first+chunk]
}

func (q *queue) room() int { return int((chunks-1)*chunk - (q.at - q.read.Load())) }

func (q *queue) write(from []byte) {
	for len(from) > 0 {
		if q.at%chunk == 0 {
			if q.reused < q.read.Load()/chunk {
				q.chunks[q.at/chunk%chunks] = q.chunks[q.reused%chunks]
				q.reused++
			} else {
				q.chunks[q.at/chunk%chunks] = uint16(q.fresh)
				q.fresh++
			}
		}
		n := copy(q.bytes(q.at), from)
		from = from[n:]
		q.at += uint64(n)
	}
}

func (q *queue) unread() uint64 { return q.written.Load() - q.at }

// peek reads from so many bytes into the next record on.
func (q *queue) peek(to []byte, offset uint64) {
	for len(to) > 0 {
		n := copy(to, q.bytes(q.at+offset))
		to = to[n:]
		offset += uint64(n)
	}
}

var errBrokenRecord = errors.New("the lab's direct link holds a broken record")

// peekRecord reads the next record as far as it fits, given the bytes that are unread, and pads a short MAD.
func (q *queue) peekRecord(r *record, unread uint64) error {
	q.peek(bytesOf(r), 0)
	if r.length < ring.HeadSize+madHeaderSize || uint64(r.length) > unread || unread > ReplyRoom {
		return errBrokenRecord
	}
	clear(r.mad[min(r.length-ring.HeadSize, ring.MADSize):])
	return nil
}

// session is one end of the memory and the socket that two processes share.
type session struct {
	shared  *sharedSession
	memory  []byte
	out, in queue
	socket  int
	gone    bool // the other has closed its end
}

// sessionIn returns the end of the process that has made the memory.
func sessionIn(memory []byte, socket int) *session {
	shared := (*sharedSession)(unsafe.Pointer(&memory[0]))
	return &session{
		shared: shared, memory: memory, socket: socket,
		out: queue{sharedQueue: &shared.up, memory: memory[chunk:]},
		in:  queue{sharedQueue: &shared.down, memory: memory[(1+chunks)*chunk:]},
	}
}

// offerSession makes a session, and sends its memory with a message on a socket, which it then owns.
func offerSession(socket int, message []byte) (*session, error) {
	memory, fd, err := newMemory(sessionSize)
	if err != nil {
		_ = unix.Close(socket)
		return nil, err
	}
	defer unix.Close(fd)
	s := sessionIn(memory, socket)
	s.shared.magic = sessionMagic
	s.gone = unix.Sendmsg(socket, message, unix.UnixRights(fd), nil, unix.MSG_NOSIGNAL) != nil
	return s, nil
}

// acceptSession maps the memory that another process has offered, if that cannot shrink under us.
func acceptSession(fd, socket int) (*session, error) {
	var file unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 || unix.Fstat(fd, &file) != nil || file.Size != sessionSize {
		return nil, unix.EINVAL
	}
	memory, err := unix.Mmap(fd, 0, sessionSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	s := sessionIn(memory, socket)
	s.out, s.in = s.in, s.out
	return s, nil
}

func (s *session) close() {
	_ = unix.Close(s.socket)
	_ = unix.Munmap(s.memory)
}

// publish shows the other end what has been written, and wakes it if it sleeps.
func (s *session) publish() {
	s.out.written.Store(s.out.at)
	if s.out.asleep.Load() != 0 && s.out.asleep.Swap(0) != 0 {
		var bell [1]byte
		_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s.socket), uintptr(unsafe.Pointer(&bell)), 1,
			unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT, 0, 0)
		s.gone = s.gone || errno == unix.EPIPE
	}
}

// checkSocket takes away the bytes that woke us, and notes if the other end has gone.
func (s *session) checkSocket() {
	var bells [256]byte
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s.socket), uintptr(unsafe.Pointer(&bells)), uintptr(len(bells)),
		unix.MSG_DONTWAIT, 0, 0)
	s.gone = s.gone || errno == 0 && n == 0 || errno == unix.ECONNRESET
}

// markFirstSegment gives a whole message of an RMPP class the header of its first segment, as the kernel does.
func markFirstSegment(m []byte) {
	data := max(len(m)-mad.HeaderSize, 0)
	segments := max((data+mad.DataSize-1)/mad.DataSize, 1)
	m[rmppVersion], m[rmppType] = 1, 1
	m[rmppFlags] = rmppActive | rmppFirst
	if segments == 1 {
		m[rmppFlags] |= rmppLast
	}
	be.PutUint32(m[rmppSegment:], 1)
	be.PutUint32(m[rmppPayload:], uint32(data+segments*(mad.HeaderSize-rmppHeadersSize)))
}
