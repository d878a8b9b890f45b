package link

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"ibstress/engine"
	"ibstress/mad"
	"ibstress/ring"
)

// Config says as which port a client of the link acts.
type Config struct {
	Dir string
	// LID and GID are the local port's.
	LID uint16
	GID mad.GID
	// SMLID addresses the SA by hand; 0 follows the master.
	SMLID uint16
	// GRH is the destination of every request's GRH, or zero for none.
	GRH mad.GID
	// Listen asks for the Reports that the SA sends to the local port.
	Listen bool
	// Drops, if not nil, counts for any number of connections.
	Drops *Drops
}

// Drops counts the MADs for which the link had no room.
type Drops struct{ Requests, Replies atomic.Int64 }

// Conn is one worker's connection to whichever SM is master. While there is
// none, its requests are lost, as on a wire.
type Conn struct {
	config  Config
	dir     int
	mapped  []byte
	board   *board
	master  uint64   // the board's, when we last looked
	session *session // nil without a master
	counted uint64   // of the session's dropped replies
	head    [ring.HeadSize]byte
	tables  []byte // holds what is longer than a frame, until the next Receive
	poll    [1]unix.PollFd
}

var _ engine.Transport = (*Conn)(nil)

// Dial opens a connection, which the caller must Close.
func Dial(c Config) (_ *Conn, err error) {
	if c.Drops == nil {
		c.Drops = new(Drops)
	}
	conn := &Conn{config: c, dir: -1}
	if err := conn.open(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the link: %w", err), conn.Close())
	}
	return conn, nil
}

// Try reports why this process cannot use the link in a folder that Dir has returned, if it cannot.
func Try(dir string) error {
	if dir == "" {
		return errors.New("OpenSM has not loaded its library, as happens if a wrapper sets LD_PRELOAD or libibumad is linked in statically")
	}
	c, err := Dial(Config{Dir: dir})
	if err != nil {
		return err
	}
	return c.Close()
}

func (c *Conn) open() (err error) {
	if c.dir, err = unix.Open(c.config.Dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	fd, err := unix.Openat(c.dir, boardFile, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if c.mapped, err = unix.Mmap(fd, 0, int(unsafe.Sizeof(board{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return err
	}
	c.board = (*board)(unsafe.Pointer(&c.mapped[0]))
	if c.config.GRH != (mad.GID{}) {
		c.head[headGRH] = 1
		copy(c.head[headGID:], c.config.GRH[:])
	}
	return c.connect()
}

// connect opens a session with the master, if there is one at the LID that we address.
func (c *Conn) connect() (err error) {
	c.disconnect()
	before := c.master
	c.master = c.board.master.Load()
	lid := uint16(c.master)
	if c.config.SMLID != 0 && c.config.SMLID != lid {
		return nil
	}
	if before != 0 && uint16(before) != lid { // another port would drop what bears the old one's GID
		binary.BigEndian.PutUint64(c.head[headGID+8:], mad.WellKnownSAGUID)
	}
	var listensAt uint16
	if c.config.Listen {
		listensAt = c.config.LID
	}
	if c.session, err = openSession(c.dir, c.master>>16, c.config.GID, listensAt); errors.Is(err, errNoSM) {
		return nil
	}
	return err
}

func (c *Conn) disconnect() {
	if c.session != nil {
		c.countDroppedReplies()
		c.session.close()
	}
	c.session, c.counted = nil, 0
}

func (c *Conn) countDroppedReplies() {
	if n := c.session.shared.droppedReplies.Load(); n != c.counted {
		c.config.Drops.Replies.Add(int64(n - c.counted))
		c.counted = n
	}
}

func (c *Conn) followMaster() error {
	if c.board.master.Load() == c.master {
		return nil
	}
	return c.connect()
}

// Close ends the connection. The SM still reads what was sent. Further calls do nothing.
func (c *Conn) Close() (err error) {
	c.disconnect()
	if c.mapped != nil {
		err = unix.Munmap(c.mapped)
	}
	if c.dir >= 0 {
		err = errors.Join(err, unix.Close(c.dir))
	}
	c.mapped, c.board, c.dir = nil, nil, -1
	return err
}

// Connected reports whether there was a master to reach, when the connection was last used.
func (c *Conn) Connected() bool { return c.session != nil && !c.session.gone }

// Limits says that the link holds nothing back.
func (*Conn) Limits() engine.Limits {
	return engine.Limits{MaxWindow: engine.MaxWindow, OpenWindow: engine.MaxWindow, BatchWindow: 4096, AnySource: true, WholeTID: true}
}

// Reserve has nothing to do: the link has no lanes.
func (*Conn) Reserve(int) error { return nil }

// Refresh tries again to reach a master that turned us away.
func (c *Conn) Refresh() {
	if !c.Connected() {
		_ = c.connect() // requests are lost until it works
	}
}

// Send takes the whole batch, since a port does not push back. What the SM has no room for is dropped.
func (c *Conn) Send(out *ring.Outbox) (int, error) {
	if err := c.followMaster(); err != nil {
		return 0, err
	}
	s := c.session
	if s == nil || s.gone || out.Len == 0 {
		return out.Len, nil
	}
	n := max(min(out.Len, MaxUnread-int(c.board.unread.Load()), s.requests.room()/ring.FrameSize), 0)
	if n < out.Len {
		if s.checkSocket(); !s.gone {
			c.config.Drops.Requests.Add(int64(out.Len - n))
		}
	}
	for i := range out.Frames[:n] {
		head := &out.Frames[i].Head
		*head = c.head
		binary.BigEndian.PutUint16(head[headLID:], cmp.Or(out.Envelopes[i].SourceLID, c.config.LID))
	}
	s.requests.write(unsafe.Slice(&out.Frames[0].Head[0], n*ring.FrameSize))
	c.board.unread.Add(int64(n))
	s.publish()
	return out.Len, nil
}

// Receive takes what is waiting. It allocates only when tables arrive that are longer than any before.
func (c *Conn) Receive(in *ring.Inbox) (more bool, err error) {
	in.Arrivals, c.tables = in.Arrivals[:0], c.tables[:0]
	if c.session == nil {
		return false, c.followMaster()
	}
	c.countDroppedReplies()
	q := &c.session.replies
	written := q.written.Load()
	if q.at == written {
		return false, c.followMaster()
	}
	for q.at != written && len(in.Arrivals) < len(in.Frames) {
		frame := &in.Frames[len(in.Arrivals)]
		q.peek(frame.Head[:], q.at)
		size := int(binary.NativeEndian.Uint32(frame.Head[headLength:])) - ring.HeadSize
		if size < 0 || uint64(ring.HeadSize+size) > written-q.at {
			return false, errors.New("the lab's direct link holds a broken record")
		}
		message := frame.MAD[:min(size, ring.MADSize)]
		if size > ring.MADSize {
			if message = c.tableRoom(size); message == nil {
				break
			}
		}
		if q.peek(message, q.at+ring.HeadSize); size < ring.MADSize && frame.MAD[rmppFlags]&rmppActive == 0 {
			clear(frame.MAD[size:])
			message = frame.MAD[:]
		}
		in.Arrivals = append(in.Arrivals, ring.Arrival{MAD: message})
		q.at += uint64(ring.HeadSize + size)
	}
	q.read.Store(q.at)
	return q.at != written, nil
}

// tableRoom returns room for a table, or nil if earlier ones have taken it.
func (c *Conn) tableRoom(size int) []byte {
	used := len(c.tables)
	if size > cap(c.tables)-used {
		if used > 0 {
			return nil
		}
		c.tables = make([]byte, 0, max(size+size/4, 1<<16))
	}
	c.tables = c.tables[:used+size]
	return c.tables[used:]
}

// Wait sleeps until a reply has come, for d at most.
func (c *Conn) Wait(d time.Duration) error {
	s := c.session
	if s == nil || s.gone {
		if s == nil || s.replies.written.Load() == s.replies.at {
			engine.Sleep(d)
		}
		return nil
	}
	s.replies.asleep.Store(1)
	defer s.replies.asleep.Store(0)
	if s.replies.written.Load() != s.replies.at {
		return nil
	}
	c.poll[0] = unix.PollFd{Fd: int32(s.socket), Events: unix.POLLIN}
	if err := engine.Poll(c.poll[:], d); err != nil {
		return fmt.Errorf("wait for the lab's direct link: %w", err)
	}
	if c.poll[0].Revents != 0 {
		s.checkSocket()
	}
	return nil
}
