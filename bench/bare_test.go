package bench

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"ibstress/internal/lab"
	"ibstress/ring"
)

// bare is the floor: the least client of ibsim that keeps a window full. It
// shares no code with the transport, and has no timers, matching or histograms.
type bare struct {
	data     int
	smLID    uint16
	messages []bareMessage
	headers  []mmsghdr
}

type bareMessage struct {
	head [32]byte
	mad  ring.MAD
}

type mmsghdr struct {
	header unix.Msghdr
	length uint32
}

func dialBare(b *testing.B, l *lab.Lab, smLID uint16, window int) *bare {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	address := func(name string) *unix.SockaddrUnix {
		return &unix.SockaddrUnix{Name: "@" + l.SockName() + ":" + name + "\x00"}
	}
	key := 1<<30 | rand.Uint32N(1<<30)
	open := func(name string) int {
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		check(err)
		b.Cleanup(func() { unix.Close(fd) })
		check(unix.Bind(fd, address(fmt.Sprint(name, key))))
		return fd
	}
	c := &bare{data: open("in"), smLID: smLID, messages: make([]bareMessage, window), headers: make([]mmsghdr, window)}
	control := open("ctl")
	check(unix.Connect(control, address("ctl")))
	call := func(client, kind uint32) uint32 {
		message := make([]byte, 80)
		for i, word := range []uint32{0xdeadbeef, client, kind, 44, key} {
			binary.NativeEndian.PutUint32(message[4*i:], word)
		}
		copy(message[28:], l.Host())
		check(unix.Send(control, message, 0))
		_, err := unix.Read(control, message)
		check(err)
		return binary.NativeEndian.Uint32(message[16:])
	}
	const connect, disconnect = 1, 2
	client := call(0, connect)
	b.Cleanup(func() { call(client, disconnect) })
	check(unix.Connect(c.data, address(fmt.Sprint("out", client))))
	for i := range c.messages {
		vector := &unix.Iovec{Base: &c.messages[i].head[0]}
		vector.SetLen(int(unsafe.Sizeof(bareMessage{})))
		c.headers[i].header.Iov = vector
		c.headers[i].header.SetIovlen(1)
	}
	return c
}

func (c *bare) move(b *testing.B, call uintptr, headers []mmsghdr, flags uintptr) int {
	for {
		n, _, errno := unix.Syscall6(call, uintptr(c.data), uintptr(unsafe.Pointer(&headers[0])), uintptr(len(headers)), flags, 0, 0)
		if errno == 0 {
			return int(n)
		} else if errno != unix.EINTR {
			b.Fatal(errno)
		}
	}
}

// run sends total requests, as fill makes them, and returns how long that took. Every reply must be good.
func (c *bare) run(b *testing.B, total int, fill func(i int, request *ring.MAD)) time.Duration {
	start := time.Now()
	for sent, answered, free := 0, 0, len(c.messages); answered < total; answered += free {
		n := min(free, total-sent)
		for i := range n {
			m := &c.messages[i]
			m.head = [32]byte{0: byte(c.smLID >> 8), 1: byte(c.smLID), 11: 1, 15: 1, 30: 1}
			fill(sent+i, &m.mad)
			binary.BigEndian.PutUint32(m.mad[12:], uint32(sent+i+1))
		}
		for done := 0; done < n; {
			done += c.move(b, unix.SYS_SENDMMSG, c.headers[done:n], 0)
		}
		sent += n
		free = c.move(b, unix.SYS_RECVMMSG, c.headers, unix.MSG_WAITFORONE)
		for i := range free {
			if status := binary.BigEndian.Uint16(c.messages[i].mad[4:]); status != 0 {
				b.Fatalf("OpenSM answered the bare loop with status %#04x", status)
			}
		}
	}
	return time.Since(start)
}
