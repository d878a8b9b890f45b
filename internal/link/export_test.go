package link

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// SessionSize is the size of the memory that a client hands over.
const SessionSize = sessionSize

// sa returns the latest session with an SA.
func (c *Conn) sa() *peer { return c.peers[len(c.peers)-1] }

// Shared returns the head of the connection's memory, where both queues keep their counts.
func (c *Conn) Shared() []byte { return c.sa().memory[:chunk] }

// WriteRaw queues bytes as they are.
func (c *Conn) WriteRaw(b []byte) {
	c.sa().out.write(b)
	c.sa().publish()
}

// CountDroppedReplies does what the SA's library does when it has no room.
func (c *Conn) CountDroppedReplies(n uint64) { c.sa().shared.droppedReplies.Add(n) }

// MasterPID returns the process id of the SM that the connection is with.
func (c *Conn) MasterPID() int {
	credentials, _ := unix.GetsockoptUcred(c.sa().socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	return int(credentials.Pid)
}

// Socket returns the path at which that SM takes clients.
func (c *Conn) Socket() string { return filepath.Join(c.config.Dir, fmt.Sprint("sa-", c.sa().program)) }

// Unread returns the length of its queue.
func (c *Conn) Unread() int { return c.board[c.sa().port].unread() }

// ChunksTouched returns how much of the request queue's memory has been used.
func (c *Conn) ChunksTouched() uint64 { return c.sa().out.fresh }
