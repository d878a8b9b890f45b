package engine

import (
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// pinned counts the threads of RunPinned, and processors is GOMAXPROCS when the latest began.
var pinned, processors atomic.Int64

func countPinned(n int) {
	processors.Store(int64(runtime.GOMAXPROCS(0)))
	pinned.Add(int64(n))
}

// Poll sleeps until a descriptor is ready, for d at most. A signal may cut it short.
//
// While Go has a processor to spare, a worker keeps its own as it sleeps. Giving
// it up would wake the runtime's monitor, which then makes several times as many
// system calls as the worker does.
func Poll(fds []unix.PollFd, d time.Duration) error {
	timeout := unix.NsecToTimespec(int64(max(d, 0)))
	first, n := unsafe.Pointer(unsafe.SliceData(fds)), uintptr(len(fds))
	var errno unix.Errno
	if workers := pinned.Load(); workers > 0 && workers < processors.Load() {
		_, _, errno = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(first), n, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
	} else {
		_, _, errno = unix.Syscall6(unix.SYS_PPOLL, uintptr(first), n, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
	}
	if errno != 0 && errno != unix.EINTR {
		return errno
	}
	return nil
}

// Sleep pauses the calling thread, more exactly than time.Sleep does. A signal may cut it short.
func Sleep(d time.Duration) { _ = Poll(nil, d) }
