//go:build !noverbs && (amd64 || arm64)

package native

import (
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"ibstress/hbl/internal/driver"
)

// buffer carries one struct to or from the library. It is larger than any, so
// that a struct that grows in a later release still fits and ends in zeros.
type buffer [512 / 8]uint64

// thread is the state of the calls on one thread. It is on the heap, where Go
// moves nothing, so C can be given addresses within it.
type thread struct {
	*library
	// errno is the thread's own: purego does not return it on Linux.
	errno         *int32
	args          [5]uintptr // purego allocates for arguments that are not in a slice already
	first, second buffer
}

func (l *library) Thread() driver.Calls {
	t := &thread{library: l}
	t.errno = at[int32](t.call(l.errnoLocation))
	return t
}

// at returns the C memory at an address.
func at[T comparable](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

// put fills a buffer with a struct and zeros, and returns its address.
func put[T comparable](b *buffer, value T) uintptr {
	address := b.blank()
	*(*T)(unsafe.Pointer(b)) = value
	return address
}

// get reads a struct from a buffer.
func get[T comparable](b *buffer) T { return *(*T)(unsafe.Pointer(b)) }

func (b *buffer) blank() uintptr {
	clear(b[:])
	return uintptr(unsafe.Pointer(b))
}

func (t *thread) call(function uintptr, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(function, t.args[:copy(t.args[:], args)]...)
	runtime.KeepAlive(t)
	return result
}

// status calls a function that returns an int: 0 or an errno. Some providers
// negate it, or return -1 and set errno.
func (t *thread) status(function uintptr, args ...uintptr) driver.Errno {
	*t.errno = 0
	result := int32(t.call(function, args...))
	if result == -1 && *t.errno != 0 {
		result = *t.errno
	}
	return driver.Errno(max(result, -result))
}

// object calls a function that returns a pointer. errno means something only after NULL.
func (t *thread) object(function uintptr, args ...uintptr) (driver.Handle, driver.Errno) {
	*t.errno = 0
	if result := t.call(function, args...); result != 0 {
		return driver.Handle(result), 0
	}
	if *t.errno == 0 {
		return 0, unix.EIO
	}
	return 0, driver.Errno(*t.errno)
}

func (t *thread) Nothing() { t.call(t.errnoLocation) }

func (t *thread) Raw() []byte { return (*[unsafe.Sizeof(t.first)]byte)(unsafe.Pointer(&t.first))[:] }

// Devices leaves out those that the library cannot drive.
func (t *thread) Devices() (list driver.Handle, devices []driver.Device, errno driver.Errno) {
	if list, errno = t.object(t.deviceList, t.first.blank()); errno != 0 {
		return 0, nil, errno
	}
	for _, device := range unsafe.Slice(at[uintptr](uintptr(list)), get[int32](&t.first)) {
		if !t.direct || uint8(t.call(t.isSupported, device)) != 0 { // a C bool defines only 8 bits
			devices = append(devices, driver.Device{Name: unix.BytePtrToString(at[byte](t.call(t.deviceName, device))), Handle: driver.Handle(device)})
		}
	}
	return list, devices, 0
}

func (t *thread) FreeDevices(list driver.Handle) { t.call(t.freeDeviceList, uintptr(list)) }

func (t *thread) Open(device driver.Handle, accel int) (driver.Handle, driver.Errno) {
	return t.object(t.open, uintptr(device), put(&t.first, contextAttr{accel: int32(accel)}))
}

func (t *thread) Close(context driver.Handle) driver.Errno {
	return t.status(t.close, uintptr(context))
}
