package link

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"ibstress/internal/fabric"
	"ibstress/internal/topology"
	"ibstress/results"
)

// ServerConfig describes a lab's fabric.
type ServerConfig struct {
	Nodes []*topology.Node
	// Fabric's Memory is the server's to set. Its OnPortSet is called under the server's lock.
	Fabric fabric.Config
	// SMPLatency is what a node takes to answer an SMP.
	SMPLatency time.Duration
	// Host returns the CA that a program names, and its first port with a cable, which is 0 if there is no such CA.
	Host func(name string) (node string, port int)
}

// Server runs a fabric for the programs that attach to it, on a thread of its own. It is safe for concurrent use.
type Server struct {
	config ServerConfig
	start  time.Time // from which the fabric's times count
	door   *net.UnixListener
	// events is the thread's epoll descriptor, and bell an eventfd that wakes it.
	events, bell int
	// shared has the wiring's memory and the board's, and sharedFDs their descriptors.
	shared    [][]byte
	sharedFDs []int
	thread    atomic.Int32
	stopped   chan struct{}

	mu              sync.Mutex // guards the rest
	closed, watched bool
	nextFlush       time.Duration
	kernel
}

// Serve makes the link's folder, and runs a fabric there until Close.
func Serve(dir string, c ServerConfig) (*Server, error) {
	s := &Server{config: c, start: time.Now(), events: -1, bell: -1, stopped: make(chan struct{})}
	if err := s.open(dir); err != nil {
		s.release()
		return nil, err
	}
	started := make(chan struct{})
	go s.run(started)
	<-started
	go s.answerCalls()
	return s, nil
}

func (s *Server) open(dir string) (err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	config := s.config.Fabric
	if config.Memory, err = s.share(filepath.Join(dir, wiringFile), fabric.WiringSize(s.config.Nodes)); err != nil {
		return err
	}
	s.init(fabric.New(s.config.Nodes, config), s.config.SMPLatency)
	s.config.Nodes = nil
	board, err := s.share(filepath.Join(dir, boardFile), s.fabric.Ports()*int(unsafe.Sizeof(inbox{})))
	if err != nil {
		return err
	}
	s.board = boardIn(board)
	if s.events, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	if s.bell, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		return err
	}
	if err := s.watch(s.bell, 0); err != nil {
		return err
	}
	return atSocket(dir, fabricSocket, func(address string) (err error) {
		if s.door, err = net.ListenUnix("unix", &net.UnixAddr{Name: address}); err == nil {
			s.door.SetUnlinkOnClose(false)
		}
		return err
	})
}

// share returns memory that other processes can open by a path. A plain file would be written to disk.
func (s *Server) share(path string, size int) ([]byte, error) {
	memory, fd, err := newMemory(size)
	if err != nil {
		return nil, err
	}
	s.shared = append(s.shared, memory)
	s.sharedFDs = append(s.sharedFDs, fd)
	return memory, os.Symlink(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd), path)
}

func (s *Server) watch(fd int, program uint32) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLET, Fd: int32(program)}
	return unix.EpollCtl(s.events, unix.EPOLL_CTL_ADD, fd, &event)
}

// Close ends the fabric. Its programs then get errors, and the other methods do nothing.
func (s *Server) Close() {
	s.change(func() { s.closed = true })
	<-s.stopped
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release()
}

func (s *Server) release() {
	if s.door != nil {
		_ = s.door.Close()
	}
	for _, p := range s.programs {
		p.close()
	}
	for _, fd := range append(s.sharedFDs, s.events, s.bell) {
		_ = unix.Close(fd)
	}
	_ = unmap(s.shared...)
	s.programs, s.delayed = nil, nil
}

// locked calls f under the lock, unless the server is closed.
func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		f()
	}
}

// change is locked for what the thread must act on.
func (s *Server) change(f func()) {
	s.locked(func() {
		f()
		one := uint64(1)
		_, _ = unix.Write(s.bell, bytesOf(&one)) // an eventfd takes 2^64 of these
	})
}

// run is the server's thread. It ends with the goroutine, and so do its settings.
func (s *Server) run(started chan<- struct{}) {
	defer close(s.stopped)
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0) // the default would add 50 µs to each SMP's latency
	s.thread.Store(int32(unix.Gettid()))
	close(started)
	var events [64]unix.EpollEvent
	for ready := 0; ; {
		s.mu.Lock()
		if s.closed {
			s.mu.Unlock()
			return
		}
		for _, event := range events[:ready] {
			if p := s.program(uint32(event.Fd)); p != nil && event.Events&(unix.EPOLLRDHUP|unix.EPOLLHUP) != 0 {
				p.gone = true
			}
		}
		now := time.Since(s.start)
		due := min(s.turn(now), s.flushWhenDue(now))
		s.mu.Unlock()
		ready = s.await(events[:], due)
	}
}

// await returns the number of events, once there is one or a time has come.
func (s *Server) await(events []unix.EpollEvent, due time.Duration) int {
	timeout := -1
	if due != fabric.Never {
		left := due - time.Since(s.start)
		timeout = int(max(left.Milliseconds(), 0))
		if left > 0 && timeout == 0 { // epoll_wait counts in milliseconds
			wait := unix.NsecToTimespec(int64(left))
			_, _ = unix.Ppoll([]unix.PollFd{{Fd: int32(s.events), Events: unix.POLLIN}}, &wait, nil)
		}
	}
	ready, _ := unix.EpollWait(s.events, events, timeout) // a signal may cut it short
	return max(ready, 0)
}

// Port returns a port of a node, or fabric.NoPort.
func (s *Server) Port(node string, number int) (id fabric.PortID) {
	s.locked(func() { id = s.fabric.Port(node, number) })
	return id
}

// Inspect calls look with the fabric, which stands still meanwhile.
func (s *Server) Inspect(look func(*fabric.Fabric)) { s.locked(func() { look(s.fabric) }) }

// Change is Inspect for what may raise traps or events.
func (s *Server) Change(change func(*fabric.Fabric)) { s.change(func() { change(s.fabric) }) }

// Watch has publish called for the fabric's events until Unwatch. A further call adds a watcher to those
// behind publish: it calls snapshot with how all stands, and then add, with no event in between.
func (s *Server) Watch(publish, snapshot func(fabric.Event), add func()) {
	s.locked(func() {
		if !s.watched {
			s.fabric.Watch(publish)
		}
		s.watched = true
		s.fabric.Flush()
		s.fabric.Snapshot(snapshot)
		add()
	})
}

// Unwatch ends the events.
func (s *Server) Unwatch() {
	s.locked(func() {
		s.fabric.Watch(nil)
		s.watched = false
	})
}

// flushWhenDue returns when it next has work. Flushing takes a tenth of the thread's time at most.
func (s *Server) flushWhenDue(now time.Duration) time.Duration {
	const pause = 10 * time.Millisecond
	if !s.fabric.HasNews() {
		return fabric.Never
	}
	if now < s.nextFlush {
		return s.nextFlush
	}
	began := time.Since(s.start)
	s.fabric.Flush()
	s.nextFlush = began + max(pause, 10*(time.Since(s.start)-began))
	return fabric.Never
}

// Activity is what a server has done, and is doing.
type Activity struct {
	// SMPs counts those of SMs, and DroppedSMPs the answers for which an SM's queue had no room.
	SMPs, DroppedSMPs int64
	// Busy says that a MAD is on its way.
	Busy bool
}

// Activity returns the server's.
func (s *Server) Activity() (a Activity) {
	s.locked(func() {
		a = Activity{SMPs: s.smps, DroppedSMPs: s.droppedSMPs, Busy: len(s.delayed) > 0}
		for _, p := range s.programs {
			a.Busy = a.Busy || p.in.unread() > 0
		}
	})
	return a
}

// CPU returns the CPU time that the server's thread has used.
func (s *Server) CPU() time.Duration {
	const threadClock = 6 // see clock_getcpuclockid(3)
	var used unix.Timespec
	_ = unix.ClockGettime(^s.thread.Load()<<3|threadClock, &used) // 0 once it has ended
	return time.Duration(used.Nano())
}

// Sweeping reports whether the SM on a port may be in a heavy sweep.
func (s *Server) Sweeping(port fabric.PortID) (sweeping bool) {
	s.locked(func() {
		sweeping = slices.ContainsFunc(s.programs, func(p *program) bool { return p.port == port && p.isSM && p.sweeps.Open() })
	})
	return sweeping
}

// EndSweep says when the SM on a port has ended a heavy sweep.
func (s *Server) EndSweep(port fabric.PortID, at time.Time) {
	s.locked(func() {
		for _, p := range s.programs {
			if p.port == port && p.isSM {
				p.sweeps.End(at.Sub(s.start))
			}
		}
	})
}

// Stages returns those of all the sweeps of the SMs that have been master, in the order of their starts.
func (s *Server) Stages() (stages []results.Stage) {
	s.locked(func() {
		for _, sweeps := range s.sweeps {
			if sweeps.HasConfigured() {
				stages = append(stages, sweeps.Stages(s.start)...)
			}
		}
	})
	slices.SortStableFunc(stages, func(a, b results.Stage) int { return a.Start.Compare(b.Start) })
	return stages
}
