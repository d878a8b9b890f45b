package umadio

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/engine"
	"ibstress/mad"
	"ibstress/ring"
)

const (
	// mostLanesPerAgent is what recent kernels let an SA agent have on the wire. They
	// queue the rest unseen, and that wait would pass for the SA's latency.
	mostLanesPerAgent = 16
	// agentsPerFile keeps short the list of pending requests that every write searches.
	agentsPerFile = 8
	// The open window is the size of a port's receive queue.
	maxWindow, openWindow = 2048, 512
)

// Transport carries one worker's SA requests through a real port.
type Transport struct {
	port  Port
	route Route
	head  header // of route
	files []*laneFile
	// window is the most lanes, within the port's saCap.
	saCap, window int
	// Neighbouring lanes share an agent, and a descriptor.
	lanesPerAgent, lanesPerFile int
	// routed says that the kernel has taken a MAD, and so that the route will do.
	routed bool

	sends, receives vector
	// ready holds the descriptors that Receive is to read. It is fresh if Wait has just made it.
	ready  []*laneFile
	fresh  bool
	polls  []unix.PollFd
	tables []byte // holds what is longer than a frame, until the next Receive
}

var _ engine.Transport = (*Transport)(nil)

// laneFile is the descriptor of some neighbouring lanes.
type laneFile struct {
	*File
	agents []AgentID
	// pending counts the requests whose reply or timeout record is still to be read.
	pending int
}

// NewTransport opens the port and registers a first agent.
func NewTransport(p Port, r Route) (*Transport, error) {
	t := &Transport{port: p, sends: make(vector, 0, maxVector), receives: make(vector, 0, maxVector)}
	t.keepTo(p.SACap())
	t.setRoute(r)
	if err := t.Reserve(1); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *Transport) setRoute(r Route) { t.route, t.head = r, r.header() }

// Route returns the route in use. It has gained a GRH if the port sends nothing without one.
func (t *Transport) Route() Route { return t.route }

// Refresh follows the SM to the LID that the port now knows, unless the route is Fixed.
func (t *Transport) Refresh() { t.setRoute(t.route.followSM(t.port)) }

// Limits implements engine.Transport.
func (t *Transport) Limits() engine.Limits {
	return engine.Limits{
		MaxWindow: t.window, OpenWindow: min(t.window, openWindow), Expires: true, Capped: t.saCap > 0, LaneGroup: t.lanesPerFile,
	}
}

// Reserve opens the descriptors and registers the agents of the lanes below n.
func (t *Transport) Reserve(n int) error {
	for lane := 0; lane < n; lane += t.lanesPerAgent {
		if lane/t.lanesPerFile == len(t.files) {
			file, err := t.port.Open()
			if err != nil {
				if len(t.files) > 0 && errors.Is(err, ErrNoDevice) {
					return fmt.Errorf("%s: %w", t.port, ErrRemoved)
				}
				return err
			}
			t.files = append(t.files, &laneFile{File: file})
		}
		if f := t.files[lane/t.lanesPerFile]; lane%t.lanesPerFile/t.lanesPerAgent == len(f.agents) {
			id, err := f.Register(Agent{Class: mad.ClassSA, ClassVersion: mad.ClassVersion, RMPPVersion: 1})
			if err != nil {
				return err
			}
			f.agents = append(f.agents, id)
		}
	}
	t.ready, t.polls, t.fresh = make([]*laneFile, 0, len(t.files)), make([]unix.PollFd, len(t.files)), false
	return nil
}

// Close closes all descriptors. Requests in flight are forgotten.
func (t *Transport) Close() error {
	var err error
	for _, f := range t.files {
		err = errors.Join(err, f.Close())
	}
	t.files, t.ready = nil, nil
	return err
}

// Send writes each run of MADs that share a descriptor with one call. The
// kernel takes all that it is given, so only an error leaves any unsent.
func (t *Transport) Send(out *ring.Outbox) (int, error) {
	t.sends.cover(out.Frames)
	t.fresh = false
	envelopes := out.Envelopes[:out.Len]
	for i, e := range envelopes {
		h := headerOf(&out.Frames[i].Head)
		*h = t.head
		h.id.set(uint32(t.files[e.Lane/t.lanesPerFile].agents[e.Lane%t.lanesPerFile/t.lanesPerAgent]))
		h.timeoutMS.set(milliseconds(e.Timeout))
	}
	sent := 0
	for sent < len(envelopes) {
		index, end := envelopes[sent].Lane/t.lanesPerFile, sent+1
		for end < len(envelopes) && envelopes[end].Lane/t.lanesPerFile == index {
			end++
		}
		f := t.files[index]
		// After a short write, the next call starts with the MAD that failed and gives its error.
		n, errno := t.sends[sent:end].transfer(unix.SYS_WRITEV, f.fd)
		if errno == unix.EINVAL && !t.routed && !t.route.GRH {
			// Nothing else shows that a port, such as a virtual function, needs a GRH. The kernel's own client sends this one.
			t.setRoute(t.route.WithGRH(t.port, mad.MakeGID(t.port.Prefix(), mad.WellKnownSAGUID)))
			return t.Send(out)
		}
		if errno != 0 {
			return sent, f.fail(t.sendName(), errno)
		}
		t.routed = true
		for range n / ring.FrameSize {
			if envelopes[sent].Timeout > 0 {
				f.pending++
			}
			sent++
		}
	}
	return sent, nil
}

func (t *Transport) sendName() string {
	if t.route.GRH {
		return "send with a GRH"
	}
	return "send without a GRH"
}

// Wait sleeps until a descriptor with requests pending has a record.
func (t *Transport) Wait(d time.Duration) error {
	t.listPending()
	return t.keepReadable(d)
}

func (t *Transport) listPending() {
	t.ready = t.ready[:0]
	for _, f := range t.files {
		if f.pending > 0 {
			t.ready = append(t.ready, f)
		}
	}
}

// keepReadable cuts the ready list down to the descriptors with a record or an error.
func (t *Transport) keepReadable(wait time.Duration) error {
	polls := t.polls[:len(t.ready)]
	for i, f := range t.ready {
		polls[i] = unix.PollFd{Fd: int32(f.fd), Events: unix.POLLIN}
	}
	if err := engine.Poll(polls, wait); err != nil {
		return fmt.Errorf("%s: wait: %w", t.port, err)
	}
	kept := t.ready[:0]
	for i, f := range t.ready {
		if polls[i].Revents != 0 {
			kept = append(kept, f)
		}
	}
	t.ready, t.fresh = kept, true
	return nil
}

// Receive reads the descriptors that have requests pending. It allocates only
// when tables arrive that are longer than any before.
func (t *Transport) Receive(in *ring.Inbox) (more bool, err error) {
	t.receives.cover(in.Frames)
	in.Arrivals, t.tables = in.Arrivals[:0], t.tables[:0]
	if !t.fresh {
		// With many descriptors, one poll costs less than the reads that it saves.
		if t.listPending(); len(t.ready) > 2 {
			if err := t.keepReadable(0); err != nil {
				return false, err
			}
		}
	}
	for i, f := range t.ready {
		drained, err := t.drain(f, in)
		if err != nil && len(in.Arrivals) == 0 {
			return false, err
		}
		if !drained { // an error comes again, once the arrivals before it are delivered
			t.ready, t.fresh = t.ready[:copy(t.ready, t.ready[i:])], true
			return true, nil
		}
	}
	t.fresh = false
	return false, nil
}

// drain reads a descriptor until it is empty, or there is no room.
func (t *Transport) drain(f *laneFile, in *ring.Inbox) (drained bool, err error) {
	for f.pending > 0 {
		first := len(in.Arrivals)
		last := min(first+f.pending, len(in.Frames), first+maxVector)
		if first == last {
			return false, nil
		}
		for i := first; i < last; i++ {
			headerOf(&in.Frames[i].Head).length.set(0)
		}
		n, errno := t.receives[first:last].transfer(unix.SYS_READV, f.fd)
		if errno != 0 && errno != unix.EAGAIN && errno != unix.ENOSPC {
			return false, f.fail("receive", errno)
		}
		f.pending -= deliver(in, n)
		next := len(in.Arrivals)
		if next == last || n%ring.FrameSize != 0 {
			continue // a short record ends a readv, and others may wait behind it
		}
		// The read of the next record failed, with an error that readv may hide.
		// If that was ENOSPC, the kernel has left the record's header in the frame.
		size := int(headerOf(&in.Frames[next].Head).length.get())
		if size <= ring.FrameSize {
			return true, nil
		}
		if room, err := t.readTable(f, in, size); !room || err != nil {
			return false, err
		}
	}
	return true, nil
}

// deliver makes arrivals of the n bytes read into the inbox's free frames, and counts them.
func deliver(in *ring.Inbox, n int) (count int) {
	for ; n > ring.HeadSize; n -= ring.FrameSize {
		frame := &in.Frames[len(in.Arrivals)]
		in.Arrivals = append(in.Arrivals, ring.Arrival{
			MAD: frame.MAD[:min(n, ring.FrameSize)-ring.HeadSize], Expired: headerOf(&frame.Head).status.get() != 0,
		})
		count++
	}
	return count
}

// readTable reads a record of size bytes whole, unless earlier ones have taken the room.
func (t *Transport) readTable(f *laneFile, in *ring.Inbox, size int) (room bool, err error) {
	used := len(t.tables)
	if size > cap(t.tables)-used {
		if used > 0 {
			return false, nil
		}
		t.tables = make([]byte, 0, max(size+size/4, 1<<16))
	}
	record := t.tables[used : used+size]
	n, err := unix.Read(f.fd, record)
	if err != nil {
		return false, f.fail("receive a table", err)
	}
	t.tables = t.tables[:used+size]
	in.Arrivals = append(in.Arrivals, ring.Arrival{MAD: record[ring.HeadSize:n]})
	f.pending--
	return true, nil
}
