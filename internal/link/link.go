// Package link is the direct link: it joins programs to a lab's fabric. It has the Server that
// runs the fabric, the C library that stands in for libibumad's device in OpenSM and in the
// tools, and the transport of ibstress's own requests.
//
// Two ends talk through a session: sealed memory with a queue each way, whose records are the
// kernel's, a header and a MAD or a whole table. A Unix socket hands the memory over; from then
// on it only wakes a reader that sleeps, and shows that the other end is gone. So a MAD costs no
// system call, and neither end can make the other wait.
//
// The link has a folder, which only its user can enter. On the socket "fabric" the server answers
// one call a connection. A program that opens its port gets a session with the server, which does
// to its MADs what the kernel and the fabric would.
//
// A load's SA requests must not pay for that thread, so a Conn follows their route itself, in the
// fabric's shared "wiring". The file "board" names the program that is the SA at the port where
// the route ends, and the Conn has a session with it, through the socket "sa-<program>". Whoever
// sends to an SA takes tickets from the board. The SA reads in their order, so that it has one
// queue, and the board's counts are that queue's length.
package link

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The fabrics that a lab's OpenSM can run on.
const (
	Direct = "direct"
	Ibsim  = "ibsim"
)

// MaxUnread is how many MADs the link keeps for a program that does not read
// them, as the kernel does. It drops further ones.
const MaxUnread = 200_000

// ReplyRoom is how many bytes of replies it keeps for a client, and so bounds a table.
const ReplyRoom = chunks * chunk

// The variables from which the library takes the link's folder, and its host.
const (
	EnvDir  = "IBSTRESS_LINK"
	EnvHost = "SIM_HOST"
)

const fabricSocket, boardFile, wiringFile = "fabric", "board", "wiring"

// Dir returns the link's folder in a lab's.
func Dir(lab string) string { return filepath.Join(lab, "link") }

// atSocket calls use with an address for a socket in dir that is short enough, however long dir is.
func atSocket(dir, name string, use func(address string) error) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), name))
}

// newMemory returns memory that can be shared, and its descriptor. Only what is touched takes room.
func newMemory(size int) (memory []byte, fd int, err error) {
	var limit unix.Rlimit // it binds shared memory too
	err = unix.Getrlimit(unix.RLIMIT_FSIZE, &limit)
	if err == nil && limit.Cur < uint64(size) {
		err = unix.EFBIG
	}
	fd = -1
	if err == nil {
		fd, err = unix.MemfdCreate("ibstress-link", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	}
	if err == nil {
		err = unix.Ftruncate(fd, int64(size))
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	}
	if err == nil {
		memory, err = unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, -1, fmt.Errorf("cannot map %d MiB of sparse shared memory (see ulimit -f and -v): %w", size>>20, err)
	}
	return memory, fd, nil
}

// CheckLimits reports a limit of this process that would refuse it, and its children, a session.
func CheckLimits() error {
	memory, fd, err := newMemory(sessionSize)
	if err != nil {
		return err
	}
	return errors.Join(unmap(memory), unix.Close(fd))
}

// mapFile maps all of a file, which the caller unmaps.
func mapFile(path string, protection int) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return unix.Mmap(int(file.Fd()), 0, int(info.Size()), protection, unix.MAP_SHARED)
}

func unmap(memories ...[]byte) (err error) {
	for _, memory := range memories {
		if memory != nil {
			err = errors.Join(err, unix.Munmap(memory))
		}
	}
	return err
}

func boardIn(memory []byte) []inbox {
	return unsafe.Slice((*inbox)(unsafe.Pointer(&memory[0])), len(memory)/int(unsafe.Sizeof(inbox{})))
}

// bytesOf returns the memory of one of the structures of layout.go.
func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}
