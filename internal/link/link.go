// Package link is the direct link to a lab's OpenSM: a C library, preloaded into
// OpenSM, that takes SA requests past ibsim, and the transport that sends them.
//
// The link has a folder, which only its user can enter. Each SM listens there on
// the Unix socket "sm-<process id>". The file "board", which all map, says which
// of them is master and how many requests it has not read. To the file "told"
// each master appends the ports that it tells of itself.
//
// A client sends the master one byte, with the descriptor of sealed memory that
// holds a queue of requests and one of replies. Their records are the kernel's:
// a header and a MAD, or a whole table. From then on the socket only wakes a
// reader that sleeps, and shows that the other end is gone. So a MAD costs no
// system call, and neither end can make the other wait.
package link

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The ways in which SA requests reach a lab's OpenSM.
const (
	Direct = "direct"
	Ibsim  = "ibsim"
)

// MaxUnread is how many requests the link keeps for an SM that does not read
// them, as the kernel does. It drops further ones.
const MaxUnread = 200_000

// ReplyRoom is how many bytes of replies it keeps for a client, and so bounds a table.
const ReplyRoom = replyChunks * chunk

// EnvDir names the variable from which the library takes the link's folder.
const EnvDir = "IBSTRESS_LINK"

const boardFile, toldFile = "board", "told"

// Dir returns the link's folder in a lab's, or "" if the library is not in that lab's OpenSM.
func Dir(lab string) string {
	dir := filepath.Join(lab, "link")
	if b, err := os.ReadFile(filepath.Join(dir, boardFile)); lab == "" || err != nil || len(b) < 8 || [8]byte(b) == [8]byte{} {
		return ""
	}
	return dir
}

// Create makes the link's folder in a lab's, and returns it.
func Create(lab string) (string, error) {
	dir := filepath.Join(lab, "link")
	return dir, errors.Join(
		os.Mkdir(dir, 0o700),
		os.WriteFile(filepath.Join(dir, boardFile), make([]byte, unsafe.Sizeof(board{})), 0o600),
		os.WriteFile(filepath.Join(dir, toldFile), nil, 0o600),
	)
}

// Told is a PortInfo Set by which a master tells a port, of a CA or a switch,
// of itself: its first to that port, and each later one that has the
// ClientReregister bit. The layout is that of struct told in c/ports.c.
type Told struct {
	UnixNano   int64
	LID, SMLID uint16
	Reregister bool
	_          [3]byte
}

// PortWatch reads what the lab's masters tell the ports, on either link. Any
// number of processes may watch, and none of them delays OpenSM.
type PortWatch struct {
	fd int
	at int64
}

// WatchPorts starts at the present.
func WatchPorts(dir string) (*PortWatch, error) {
	fd, err := unix.Open(filepath.Join(dir, toldFile), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("watch the lab's ports: %w", err)
	}
	end, err := unix.Seek(fd, 0, unix.SEEK_END)
	return &PortWatch{fd, end - end%int64(unsafe.Sizeof(Told{}))}, err
}

// Read fills a leading part of told, oldest first. It neither waits nor allocates.
func (w *PortWatch) Read(told []Told) (int, error) {
	const size = int(unsafe.Sizeof(Told{}))
	n, err := unix.Pread(w.fd, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(told))), len(told)*size), w.at)
	if err != nil {
		return 0, fmt.Errorf("watch the lab's ports: %w", err)
	}
	w.at += int64(n - n%size)
	return n / size, nil
}

// Close ends the watch.
func (w *PortWatch) Close() error { return unix.Close(w.fd) }
