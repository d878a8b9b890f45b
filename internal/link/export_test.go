package link

// SessionSize is the size of the memory that a client hands over.
const SessionSize = sessionSize

// Shared returns the head of the connection's memory, where both queues keep their counts.
func (c *Conn) Shared() []byte { return c.session.memory[:chunk] }

// WriteRaw queues bytes as they are.
func (c *Conn) WriteRaw(b []byte) {
	c.session.requests.write(b)
	c.session.publish()
}

// MasterPID returns the process id of the SM that the connection is with.
func (c *Conn) MasterPID() int { return int(c.master >> 16) }

// Unread returns the board's count.
func (c *Conn) Unread() int64 { return c.board.unread.Load() }

// ChunksTouched returns how much of the request queue's memory has been used.
func (c *Conn) ChunksTouched() uint64 { return c.session.requests.fresh }
