package umadio

import (
	"encoding/binary"
	"structs"
	"unsafe"

	"golang.org/x/sys/unix"

	"ibstress/ring"
)

// abiVersion is the oldest version of the driver's interface that has these layouts.
const abiVersion = 5

// The direction bits of an ioctl number differ between architectures, so they
// are taken from numbers that x/sys knows.
const (
	iocDirection = 0xe0000000
	iocNone      = unix.BLKFLSBUF & iocDirection
	iocWrite     = unix.FS_IOC_SETFLAGS & iocDirection
	iocReadWrite = iocWrite | unix.FS_IOC_GETFLAGS&iocDirection
	iocRDMA      = 0x1b << 8

	ioctlRegister   = iocReadWrite | unsafe.Sizeof(registerRequest{})<<16 | iocRDMA | 1
	ioctlUnregister = iocWrite | unsafe.Sizeof(uint32(0))<<16 | iocRDMA | 2
	ioctlEnablePKey = iocNone | iocRDMA | 3
	ioctlRegister2  = iocReadWrite | unsafe.Sizeof(registerRequest2{})<<16 | iocRDMA | 4
)

// header is struct ib_user_mad_hdr. Its big-endian fields are byte arrays,
// which also lets it lie at any address.
type header struct {
	_            structs.HostLayout
	id           word
	status       word
	timeoutMS    word
	retries      word
	length       word
	qpn          [4]byte
	qkey         [4]byte
	lid          [2]byte
	sl           uint8
	pathBits     uint8
	grhPresent   uint8
	gidIndex     uint8
	hopLimit     uint8
	trafficClass uint8
	gid          [16]byte
	flowLabel    [4]byte
	pkeyIndex    [2]byte // in native order
	_            [6]byte
}

// word is a 32-bit number in native order.
type word [4]byte

func (w *word) get() uint32  { return binary.NativeEndian.Uint32(w[:]) }
func (w *word) set(v uint32) { binary.NativeEndian.PutUint32(w[:], v) }

func headerOf(head *[ring.HeadSize]byte) *header { return (*header)(unsafe.Pointer(head)) }

// registerRequest is struct ib_user_mad_reg_req.
type registerRequest struct {
	_            structs.HostLayout
	id           uint32
	methods      [16]byte // native longs, aligned to only 4 bytes
	qpn          uint8
	class        uint8
	classVersion uint8
	oui          [3]byte
	rmppVersion  uint8
}

// registerRequest2 is struct ib_user_mad_reg_req2.
type registerRequest2 struct {
	_            structs.HostLayout
	id           uint32
	qpn          uint32
	class        uint8
	classVersion uint8
	_            uint16
	flags        uint32
	methods      [2]uint64
	oui          uint32
	rmppVersion  uint8
	_            [3]byte
}
