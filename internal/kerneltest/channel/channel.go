// Package channel lets the guest of package kerneltest call on a lab outside, with no network.
//
// The guest's clock stands still during a call, so that OpenSM answers in no time however busy the
// host is. A call and its answer lie in memory that both share. The guest then writes to a console
// until the answer is there, and the host does not read that while it works: after a few bytes
// QEMU's processor waits, and with it the clock, which counts instructions.
package channel

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	memorySize = 4 << 20
	// consolePort is the I/O port of QEMU's debug console, and pciSlot that of its shared memory.
	consolePort, pciSlot = 0xe9, 0x10
)

// mailbox is the shared memory.
type mailbox struct {
	// pending says that data is a call, and no longer or not yet an answer.
	pending atomic.Bool
	size    uint32
	data    [memorySize - 8]byte
}

// end is what both ends have: a stream of values each way through the mailbox.
type end struct {
	*mailbox
	read    uint32
	encoder *gob.Encoder
	decoder *gob.Decoder
}

func (e *end) open(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	memory, err := unix.Mmap(int(file.Fd()), 0, memorySize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	e.mailbox = (*mailbox)(unsafe.Pointer(&memory[0]))
	e.encoder, e.decoder = gob.NewEncoder(e), gob.NewDecoder(e)
	return nil
}

func (e *end) Write(p []byte) (int, error) {
	n := copy(e.data[e.size:], p)
	e.size += uint32(n)
	if n < len(p) {
		return n, io.ErrShortWrite
	}
	return n, nil
}

func (e *end) Read(p []byte) (int, error) {
	n := copy(p, e.data[e.read:e.size])
	e.read += uint32(n)
	if n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (e *end) empty() { e.size, e.read = 0, 0 }

// Host is the end outside the guest.
type Host struct {
	end
	memoryFile string
	console    *os.File
	// QEMUFile must be QEMU's descriptor 3. The caller closes it once QEMU has ended.
	QEMUFile *os.File
}

// NewHost keeps its file in dir.
func NewHost(dir string) (*Host, error) {
	h := &Host{memoryFile: filepath.Join(dir, "channel")}
	if err := os.WriteFile(h.memoryFile, make([]byte, memorySize), 0o600); err != nil {
		return nil, err
	}
	if err := h.open(h.memoryFile); err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	h.console, h.QEMUFile = os.NewFile(uintptr(pair[0]), "console"), os.NewFile(uintptr(pair[1]), "console")
	return h, unix.SetsockoptInt(pair[1], unix.SOL_SOCKET, unix.SO_SNDBUF, 1) // the least that the kernel allows
}

// QEMUArgs returns the arguments that give a guest the channel.
func (h *Host) QEMUArgs() []string {
	return []string{
		"-object", fmt.Sprintf("memory-backend-file,id=mailbox,share=on,size=%d,mem-path=%s", memorySize, h.memoryFile),
		"-device", fmt.Sprintf("ivshmem-plain,memdev=mailbox,addr=%#x", pciSlot),
		"-chardev", "socket,id=bell,fd=3",
		"-device", fmt.Sprintf("isa-debugcon,chardev=bell,iobase=%#x", consolePort),
	}
}

// Serve answers calls until QEMUFile is closed.
func (h *Host) Serve(answer func(Call) (Answer, error)) error {
	defer h.console.Close()
	var bells [64]byte
	for {
		if _, err := h.console.Read(bells[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !h.pending.Load() {
			continue
		}
		var call Call
		if err := h.decoder.Decode(&call); err != nil {
			return err
		}
		a, err := answer(call)
		if err != nil {
			a.Failure = err.Error()
		}
		h.empty()
		if err := h.encoder.Encode(a); err != nil {
			return err
		}
		h.pending.Store(false)
	}
}

// Guest is the end inside. There can be one in a boot. It is safe for concurrent use.
type Guest struct {
	mu sync.Mutex
	end
	ports *os.File
}

// NewGuest opens the channel.
func NewGuest() (g *Guest, err error) {
	g = new(Guest)
	if g.ports, err = os.OpenFile("/dev/port", os.O_WRONLY, 0); err != nil {
		return nil, err
	}
	return g, g.open(fmt.Sprintf("/sys/bus/pci/devices/0000:00:%02x.0/resource2", pciSlot))
}

// Call returns the host's answer.
func (g *Guest) Call(call Call) (a Answer, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.empty()
	if err := g.encoder.Encode(call); err != nil {
		return a, err
	}
	g.pending.Store(true)
	for g.pending.Load() {
		if _, err := g.ports.WriteAt([]byte{0}, consolePort); err != nil {
			return a, err
		}
	}
	if err = g.decoder.Decode(&a); err == nil && a.Failure != "" {
		err = errors.New(a.Failure)
	}
	return a, err
}
