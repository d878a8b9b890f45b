package engine

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Clock counts nanoseconds from the start of a phase.
type Clock struct{ Start time.Time }

// Now reads the monotonic clock.
func (c Clock) Now() int64 { return int64(time.Since(c.Start)) }

// AllowedCPUs lists the CPUs that the process may use, beginning with the one
// that it is on: processes started side by side then pin to different CPUs.
func AllowedCPUs() ([]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(unix.Getpid(), &set); err != nil {
		return nil, fmt.Errorf("read the CPU affinity: %w", err)
	}
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	var current uint32
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&current)), 0, 0) // else from CPU 0
	first := max(slices.Index(cpus, int(current)), 0)
	return slices.Concat(cpus[first:], cpus[:first]), nil
}

// RunPinned calls work(0) to work(n-1) side by side, each on a thread of its
// own that is pinned to the next of cpus (to none, if there are none), and waits.
// Every call is made even if pinning fails.
func RunPinned(n int, cpus []int, work func(index int) error) error {
	countPinned(n)
	defer countPinned(-n)
	return runAll(n, func(i int) error {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var pinErr error
		if len(cpus) > 0 {
			var unpin func()
			unpin, pinErr = pinThread(cpus[i%len(cpus)])
			defer unpin()
		}
		// The default slack of 50 µs would be added to every paced operation.
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1000, 0, 0, 0)
		return errors.Join(work(i), pinErr)
	})
}

// pinThread keeps the calling thread on one CPU, until unpin is called.
func pinThread(cpu int) (unpin func(), err error) {
	var before, only unix.CPUSet
	only.Set(cpu)
	err = errors.Join(unix.SchedGetaffinity(0, &before), unix.SchedSetaffinity(0, &only))
	if err != nil {
		err = fmt.Errorf("pin to CPU %d: %w", cpu, err)
	}
	return func() { _ = unix.SchedSetaffinity(0, &before) }, err
}

// Gate returns a function for n workers to call when they are ready. It
// returns when all are, with the clock that begin then makes; with a nil begin,
// a clock that starts then. Starting threads thus stays out of the figures.
func Gate(n int, begin func() Clock) func() Clock {
	if begin == nil {
		begin = func() Clock { return Clock{Start: time.Now()} }
	}
	var clock Clock
	var ready atomic.Int64
	open := make(chan struct{})
	return func() Clock {
		if ready.Add(1) == int64(n) {
			clock = begin()
			close(open)
		}
		<-open
		return clock
	}
}

// runAll calls work(0) to work(n-1) side by side, waits, and returns the first of their errors.
func runAll(n int, work func(index int) error) error {
	errs := make([]error, max(n, 0))
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = work(i) })
	}
	wg.Wait()
	return cmp.Or(errs...)
}

// ThreadCPU returns the CPU time of the calling thread, in nanoseconds.
func ThreadCPU() int64 {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &ts) // every Linux has this clock
	return ts.Nano()
}
