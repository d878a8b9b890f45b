package link

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"ibstress/engine"
	"ibstress/internal/fabric"
	"ibstress/mad"
	"ibstress/ring"
)

// Config says from where a client of the link asks, and whom.
type Config struct {
	// Dir is the link's folder, and Host the local port's node; empty means the lab's client.
	Dir, Host string
	// SMLID addresses the SA by hand; 0 means the SM that the asking port knows.
	SMLID uint16
	// GRH is the destination of every request's GRH, or zero for none.
	GRH mad.GID
	// Drops, if not nil, counts for any number of connections.
	Drops *Drops
}

// Drops counts the MADs for which the link had no room.
type Drops struct{ Requests, Replies atomic.Int64 }

// Conn is one worker's connection to the lab's SAs. A request or a reply is lost if the cables and
// the tables do not take it to its LID, or if no SA runs there.
type Conn struct {
	config Config
	shared [][]byte
	wiring *fabric.Wiring
	board  []inbox
	local  fabric.PortID
	// firstSM is the port that config.GRH was meant for. Any later SM is addressed by the SA's well-known GUID.
	firstSM fabric.PortID
	peers   []*peer
	tables  []byte // holds what is longer than a frame, until the next Receive
	poll    []unix.PollFd
}

// peer is a session with an SA, or with the server.
type peer struct {
	*session
	port    fabric.PortID // NoPort for the server
	program uint32
	counted uint64 // of the session's dropped replies
}

var _ engine.Transport = (*Conn)(nil)

// Dial opens a connection, which the caller must Close.
func Dial(c Config) (*Conn, error) {
	conn := &Conn{config: c}
	conn.config.Drops = cmp.Or(c.Drops, new(Drops))
	if err := conn.open(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the direct link: %w", err), conn.Close())
	}
	return conn, nil
}

func (c *Conn) open() error {
	a, _, err := callFabric(c.config.Dir, c.config.Host, call{kind: callDescribe})
	if err != nil {
		return err
	}
	c.local = a.port
	wiring, err := mapFile(filepath.Join(c.config.Dir, wiringFile), unix.PROT_READ)
	if err != nil {
		return err
	}
	board, err := mapFile(filepath.Join(c.config.Dir, boardFile), unix.PROT_READ|unix.PROT_WRITE)
	c.shared = [][]byte{wiring, board}
	if err != nil {
		return err
	}
	c.board = boardIn(board)
	if c.wiring, err = fabric.OpenWiring(wiring); err != nil {
		return err
	}
	c.firstSM = c.wiring.PortOf(c.smLID(c.local))
	return nil
}

// Address returns that of the local port, as it is now.
func (c *Conn) Address() fabric.Address { return c.wiring.Address(c.local) }

// Wiring returns the fabric's, which any goroutine may read until Close.
func (c *Conn) Wiring() *fabric.Wiring { return c.wiring }

// Reaches reports whether a request gets from one LID to another, and its reply back. Any goroutine may call it.
func (c *Conn) Reaches(from, to uint16) bool {
	return c.wiring.Reaches(c.wiring.PortOf(from), c.wiring.PortOf(to))
}

func (c *Conn) smLID(port fabric.PortID) uint16 {
	return cmp.Or(c.config.SMLID, c.wiring.Address(port).SMLID)
}

// Close ends the connection. The SA still reads what was sent. Further calls do nothing.
func (c *Conn) Close() error {
	for _, p := range c.peers {
		c.countDroppedReplies(p)
		p.close()
	}
	err := unmap(c.shared...)
	c.peers, c.shared = nil, nil
	return err
}

func (c *Conn) countDroppedReplies(p *peer) {
	if n := p.shared.droppedReplies.Load(); n != p.counted {
		c.config.Drops.Replies.Add(int64(n - p.counted))
		p.counted = n
	}
}

// Limits says that the link holds nothing back. A larger BatchWindow would lose more to misses of the cache than it saves.
func (*Conn) Limits() engine.Limits {
	return engine.Limits{
		MaxWindow: engine.MaxWindow, OpenWindow: engine.MaxWindow, BatchWindow: 512, AnySource: true, WholeTID: true,
	}
}

// Reserve opens the session with the local port's SA, so that no request has to wait for that.
func (c *Conn) Reserve(int) error {
	_, err := c.saAt(c.wiring.PortOf(c.smLID(c.local)))
	return err
}

// Refresh lets go of the SAs that have ended, or turned us away; the next request tries those again.
func (c *Conn) Refresh() {
	c.peers = slices.DeleteFunc(c.peers, func(p *peer) bool {
		done := p.port != fabric.NoPort && p.gone && p.in.unread() == 0
		if done {
			c.countDroppedReplies(p)
			p.close()
		}
		return done
	})
}

// saAt returns the session with the SA on a port, or nil if there is none.
// It does not wait: an SM that is stopped finds a new session when it goes on.
func (c *Conn) saAt(port fabric.PortID) (*peer, error) {
	program := c.board[port].program.Load()
	if program == 0 {
		return nil, nil
	}
	for _, p := range c.peers {
		if p.program == program && p.gone {
			return nil, nil
		} else if p.program == program {
			return p, nil
		}
	}
	c.Refresh()
	socket, err := dialSocket(c.config.Dir, fmt.Sprint("sa-", program), unix.SOCK_NONBLOCK)
	if errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ENOENT) {
		return nil, nil // it has just died, or is long stopped
	} else if err != nil {
		return nil, fmt.Errorf("connect to OpenSM: %w", err)
	}
	s, err := offerSession(socket, []byte{0})
	if err != nil {
		return nil, err
	}
	p := &peer{session: s, port: port, program: program}
	c.peers = append(c.peers, p)
	return p, nil
}

// address fills in the header with which a request arrives, and returns the port where it does.
func (c *Conn) address(h *head, e *ring.Envelope) fabric.PortID {
	from := c.local
	if e.SourceLID != 0 {
		from = c.wiring.PortOf(e.SourceLID)
	}
	to := c.wiring.Route(from, cmp.Or(c.config.SMLID, e.DestLID, c.smLID(from)))
	source := c.wiring.Address(from)
	*h = head{qpn: [4]byte{3: 1}}
	be.PutUint16(h.lid[:], cmp.Or(e.SourceLID, source.LID))
	if c.config.GRH != (mad.GID{}) {
		h.hasGRH, h.gid = 1, mad.MakeGID(source.Prefix, source.GUID)
		if to == c.firstSM && !answersTo(c.wiring.Address(to), c.config.GRH) {
			return fabric.NoPort
		}
	}
	return to
}

// Send takes the whole batch, since a port does not push back.
func (c *Conn) Send(out *ring.Outbox) (int, error) {
	var h head
	first, to := 0, fabric.NoPort
	for i := range out.Len {
		e, previous := &out.Envelopes[i], &out.Envelopes[max(i-1, 0)]
		if i == 0 || e.SourceLID != previous.SourceLID || e.DestLID != previous.DestLID {
			if next := c.address(&h, e); next != to {
				if err := c.deliver(to, out.Frames[first:i]); err != nil {
					return 0, err
				}
				first, to = i, next
			}
		}
		recordIn(&out.Frames[i]).head = h
	}
	return out.Len, c.deliver(to, out.Frames[first:out.Len])
}

// deliver queues requests at the SA on a port, and drops those for which it has no room.
func (c *Conn) deliver(to fabric.PortID, frames []ring.Frame) error {
	if len(frames) == 0 {
		return nil
	}
	sa, err := c.saAt(to)
	if sa == nil {
		return err
	}
	ticket, n := c.board[to].admit(min(len(frames), sa.out.room()/ring.FrameSize))
	if n < len(frames) {
		sa.checkSocket()
		if !sa.gone {
			c.config.Drops.Requests.Add(int64(len(frames) - n))
		}
	}
	for i := range frames[:n] {
		recordIn(&frames[i]).ticket = ticket + uint32(i)
	}
	sa.out.write(unsafe.Slice(&frames[0].Head[0], n*ring.FrameSize))
	sa.publish()
	return nil
}

// Receive takes what is waiting. It allocates only when tables arrive that are longer than any before.
func (c *Conn) Receive(in *ring.Inbox) (more bool, err error) {
	in.Arrivals, c.tables = in.Arrivals[:0], c.tables[:0]
	for _, p := range c.peers {
		c.countDroppedReplies(p)
		left, err := c.receiveFrom(p, in)
		if err != nil {
			return false, err
		}
		more = more || left
	}
	return more, nil
}

func (c *Conn) receiveFrom(p *peer, in *ring.Inbox) (more bool, err error) {
	unread := p.in.unread()
	if unread == 0 {
		return false, nil
	}
	reachedLID, reached := -1, false
	for unread > 0 && len(in.Arrivals) < len(in.Frames) {
		r := recordIn(&in.Frames[len(in.Arrivals)])
		if err := p.in.peekRecord(r, unread); err != nil {
			return false, err
		}
		if lid := be.Uint16(r.lid[:]); int(lid) != reachedLID {
			reachedLID = int(lid)
			reached = p.port == fabric.NoPort || c.wiring.Route(p.port, lid) != fabric.NoPort
		}
		if reached && r.status == 0 {
			message := c.wholeMessage(p, r)
			if message == nil {
				break
			}
			in.Arrivals = append(in.Arrivals, ring.Arrival{MAD: message})
		}
		p.in.at += uint64(r.length)
		unread -= uint64(r.length)
	}
	p.in.read.Store(p.in.at)
	return unread > 0, nil
}

// wholeMessage returns the message of a peer's next record, of which r is the start, or nil if there is no room for it.
func (c *Conn) wholeMessage(p *peer, r *record) []byte {
	if p.port != fabric.NoPort { // the SA's library has noted the client there
		r.mad[madTID] = 0
		be.PutUint16(r.mad[madReserved:], 0)
	}
	size := int(r.length) - ring.HeadSize
	if r.mad[rmppFlags]&rmppActive == 0 || size < rmppHeadersSize {
		return r.mad[:]
	}
	message := r.mad[:min(size, ring.MADSize)]
	if size > ring.MADSize {
		if message = c.tableRoom(size); message == nil {
			return nil
		}
		copy(message, r.mad[:])
		p.in.peek(message[ring.MADSize:], ring.FrameSize)
	}
	markFirstSegment(message)
	return message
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
	c.poll = c.poll[:0]
	for _, p := range c.peers {
		p.in.asleep.Store(1)
		socket := int32(p.socket)
		if p.gone {
			socket = -1
		}
		c.poll = append(c.poll, unix.PollFd{Fd: socket, Events: unix.POLLIN})
	}
	var err error
	if !slices.ContainsFunc(c.peers, func(p *peer) bool { return p.in.unread() > 0 }) {
		err = engine.Poll(c.poll, d)
	}
	for i, p := range c.peers {
		p.in.asleep.Store(0)
		if c.poll[i].Revents != 0 {
			p.checkSocket()
		}
	}
	if err != nil {
		return fmt.Errorf("wait for the lab's direct link: %w", err)
	}
	return nil
}
