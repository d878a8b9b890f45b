package bench

import (
	"encoding/binary"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"ibstress/internal/lab"
	"ibstress/internal/link"
	"ibstress/ring"
)

// bareDirect is the floor on the direct link. Like bare, it shares no code with the
// transport, and has no routes, timers, matching or histograms. Two chunks of requests take turns.
type bareDirect struct {
	socket     int
	memory     []byte
	lid        uint16
	tickets    *atomic.Uint32
	sent, read uint64 // in bytes
}

// The offsets of internal/link/c/link.h.
const (
	chunk                                = 1 << 16
	requestQueue, replyQueue             = 64, 64 + 192 + 2<<13
	queueRead, queueAsleep, queueChunks  = 64, 128, 192
	requestMemory, replyMemory, wholeMap = chunk, (1 + 8192) * chunk, (1 + 2*8192) * chunk
	inboxSize, recordTicket              = 128, 60
)

func dialBareDirect(b *testing.B, l *lab.Lab, lid uint16) *bareDirect {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	mapped := func(fd, size int) []byte {
		memory, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		check(err)
		b.Cleanup(func() { _ = unix.Munmap(memory) })
		return memory
	}
	file, err := os.OpenFile(l.LinkDir()+"/board", os.O_RDWR, 0)
	check(err)
	defer file.Close()
	info, err := file.Stat()
	check(err)
	inbox := mapped(int(file.Fd()), int(info.Size()))
	for binary.NativeEndian.Uint32(inbox) == 0 { // up to the one port that has an SA
		inbox = inbox[inboxSize:]
	}
	fd, err := unix.MemfdCreate("bare", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	check(err)
	defer unix.Close(fd)
	check(unix.Ftruncate(fd, wholeMap))
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	check(err)
	c := &bareDirect{memory: mapped(fd, wholeMap), lid: lid, tickets: (*atomic.Uint32)(unsafe.Pointer(&inbox[4]))}
	binary.NativeEndian.PutUint32(c.memory, 0x1b5a0002)
	for i := range 8192 {
		binary.NativeEndian.PutUint16(c.memory[requestQueue+queueChunks+2*i:], uint16(i%2))
	}
	c.socket, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	check(err)
	b.Cleanup(func() { unix.Close(c.socket) })
	check(unix.Connect(c.socket, &unix.SockaddrUnix{Name: fmt.Sprintf("%s/sa-%d", l.LinkDir(), binary.NativeEndian.Uint32(inbox))}))
	check(unix.Sendmsg(c.socket, []byte{0}, unix.UnixRights(fd), nil, 0))
	return c
}

func (c *bareDirect) count(at int) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&c.memory[at]))
}
func (c *bareDirect) flag(at int) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&c.memory[at]))
}

// reply returns the next reply's record from an offset on. Their lengths are multiples of 4, so no field spans two chunks.
func (c *bareDirect) reply(offset uint64) []byte {
	at := c.read + offset
	return c.memory[replyMemory+chunk*uint64(binary.NativeEndian.Uint16(c.memory[replyQueue+queueChunks+2*(at/chunk%8192):]))+at%chunk:]
}

func (c *bareDirect) run(b *testing.B, total int, fill func(i int, request *ring.MAD)) time.Duration {
	var frame ring.Frame
	var bell [64]byte
	frame.Head[23] = 1 // the QP
	binary.BigEndian.PutUint16(frame.Head[28:], c.lid)
	record, requests := unsafe.Slice(&frame.Head[0], ring.FrameSize), c.memory[requestMemory:][:2*chunk]
	start := time.Now()
	for sent, answered := 0, 0; answered < total; {
		batch := uint32(min(answered+window, total) - sent)
		ticket := c.tickets.Add(batch) - batch
		for ; sent < min(answered+window, total); sent++ {
			binary.NativeEndian.PutUint32(frame.Head[recordTicket:], ticket)
			ticket++
			fill(sent, &frame.MAD)
			binary.BigEndian.PutUint32(frame.MAD[12:], uint32(sent+1))
			copy(requests, record[copy(requests[c.sent%(2*chunk):], record):])
			c.sent += ring.FrameSize
		}
		if c.count(requestQueue).Store(c.sent); c.flag(requestQueue+queueAsleep).Swap(0) != 0 {
			_, _ = unix.Write(c.socket, bell[:1])
		}
		if c.flag(replyQueue + queueAsleep).Store(1); c.count(replyQueue).Load() == c.read {
			if n, err := unix.Read(c.socket, bell[:]); n == 0 {
				b.Fatal("OpenSM has closed the link: ", err)
			}
		}
		c.flag(replyQueue + queueAsleep).Store(0)
		for end := c.count(replyQueue).Load(); c.read < end; c.read += uint64(binary.NativeEndian.Uint32(c.reply(16))) {
			if status := binary.BigEndian.Uint16(c.reply(ring.HeadSize + 4)); status != 0 {
				b.Fatalf("OpenSM answered the bare loop with status %#04x", status)
			}
			answered++
		}
		c.count(replyQueue + queueRead).Store(c.read)
	}
	return time.Since(start)
}

func processCPU() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &t)
	return time.Duration(t.Nano())
}

// BenchmarkDirect measures the direct link. Two sides have the same window.
func BenchmarkDirect(b *testing.B) {
	direct := newRig(b, link.Direct)
	paths := func(r rig, rounds string) func(*tally) {
		return func(t *tally) { r.ours(b, t, "path", "pattern=incast", rounds) }
	}
	b.Run("path-beside-ibsim", func(b *testing.B) {
		versus(b, "ibsim", paths(direct, "rounds=16"), paths(newRig(b, link.Ibsim), "rounds=8"))
	})
	b.Run("path", func(b *testing.B) {
		versus(b, "bare", paths(direct, "rounds=16"), func(t *tally) { direct.barePaths(b, t, 16) })
	})
	b.Run("mcm-rereg", func(b *testing.B) {
		versus(b, "bare", func(t *tally) { direct.ours(b, t, "mcm-rereg", "rounds=2") }, func(t *tally) { direct.bareRereg(b, t, 2) })
	})
	b.Run("cpu", func(b *testing.B) { direct.cpuShare(b) })
	b.Run("cpu-window-128", func(b *testing.B) { direct.cpuShare(b, "window=128") })
}

// cpuShare sets the two sides' CPU time for path Gets beside each other. All of both processes' counts:
// ibstress's set-up, checks of the answers, result and runtime, and the library in OpenSM.
func (r rig) cpuShare(b *testing.B, flags ...string) {
	smCPU := func() time.Duration {
		cpu, _, _, err := r.lab.Usage()
		if err != nil {
			b.Fatal(err)
		}
		return cpu
	}
	var gets tally
	ours, theirs := processCPU(), smCPU()
	for b.Loop() {
		r.load(b, &gets, "path", append(flags, "pattern=incast", "rounds=256")...)
	}
	ours, theirs = processCPU()-ours, smCPU()-theirs
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(ours)/float64(gets.mads), "ibstress-cpu-ns/MAD")
	b.ReportMetric(float64(theirs)/float64(gets.mads), "OpenSM-cpu-ns/MAD")
	b.ReportMetric(float64(ours)/float64(theirs), "ratio")
}
