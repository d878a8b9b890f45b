package umadio

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"ibstress/ring"
)

// maxVector is the most buffers that one readv or writev takes.
const maxVector = 1024

// vector lays one iovec over each frame of a batch. The driver has only plain
// read and write, which the kernel calls once for each iovec until one fails or
// falls short: so each must be exactly one record long.
type vector []unix.Iovec

// cover points the vector at frames, unless it does so already.
func (v *vector) cover(frames []ring.Frame) {
	if len(*v) == len(frames) && (len(frames) == 0 || (*v)[0].Base == &frames[0].Head[0]) {
		return
	}
	*v = (*v)[:0]
	for i := range frames {
		iov := unix.Iovec{Base: &frames[i].Head[0]}
		iov.SetLen(ring.FrameSize)
		*v = append(*v, iov)
	}
}

// transfer makes the call readv or writev, and returns the bytes moved. The
// descriptor never blocks, so the scheduler need not be told.
func (v vector) transfer(call uintptr, fd int) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&v[0])), uintptr(min(len(v), maxVector)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}
