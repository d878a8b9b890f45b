package link

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/internal/fabric"
	"ibstress/mad"
	"ibstress/ring"
)

// kernel does for the programs on all hosts what Linux's ib_umad does: it keeps their agents, gives
// each a part of the transaction ids, matches replies, sends requests again, and times them out.
type kernel struct {
	fabric   *fabric.Fabric
	board    []inbox
	programs []*program
	lastID   uint32
	requests requestTable
	// delayed has the answers of nodes that are on their way, from the earliest on.
	latency time.Duration
	delayed []delayedAnswer
	// sweeps has those of every SM that there has been.
	sweeps            []*fabric.Sweeps
	smps, droppedSMPs int64
	// current is the record at hand, and onWire what the fabric makes of it. Else they would be allocated each time.
	current, onWire record
	onTrap          func(from, to fabric.PortID, m *ring.MAD)
}

// program is a port that a process has opened.
type program struct {
	*session
	id     uint32
	port   fabric.PortID
	agents [maxAgents]agent
	// inbox is its port's if it is the SA there, and else nil.
	inbox  *inbox
	isSM   bool
	sweeps *fabric.Sweeps
	// bells counts the bytes that may wait on its socket.
	bells int
}

const maxAgents = 32

type agent struct {
	registered, rmpp    bool
	class, classVersion uint8
	// methods are those of the requests that it takes.
	methods [2]uint64
}

func (a *agent) takes(class uint8, method mad.Method) bool {
	return a.registered && a.class == class && method < 128 && a.methods[method/64]>>(method%64)&1 != 0
}

func (p *program) takes(class uint8, method mad.Method) bool {
	return slices.ContainsFunc(p.agents[:], func(a agent) bool { return a.takes(class, method) })
}

type delayedAnswer struct {
	due time.Duration
	to  *program
	record
}

func (k *kernel) init(f *fabric.Fabric, latency time.Duration) {
	k.fabric, k.latency = f, latency
	k.onTrap = func(from, to fabric.PortID, m *ring.MAD) {
		trap := record{mad: *m}
		k.arrive(from, to, &trap.head, trap.mad[:])
	}
}

func (k *kernel) program(id uint32) *program {
	if i := slices.IndexFunc(k.programs, func(p *program) bool { return p.id == id }); i >= 0 {
		return k.programs[i]
	}
	return nil
}

func (k *kernel) attach(s *session, port fabric.PortID) *program {
	k.lastID++
	p := &program{session: s, id: k.lastID, port: port}
	k.programs = append(k.programs, p)
	return p
}

func (k *kernel) detach(p *program) {
	for id := range p.agents {
		_ = k.unregister(p, uint32(id)) // most are not registered
	}
	k.programs = slices.DeleteFunc(k.programs, func(other *program) bool { return other == p })
	k.delayed = slices.DeleteFunc(k.delayed, func(a delayedAnswer) bool { return a.to == p })
	p.close()
}

// register adds an agent. As a port has one SM and one SA, only one agent there may answer a class's Gets.
func (k *kernel) register(p *program, a agent) (uint32, error) {
	a.registered = true
	for _, other := range slices.Clone(k.programs) {
		if other.port != p.port || !a.takes(a.class, mad.Get) || !other.takes(a.class, mad.Get) {
			continue
		}
		other.checkSocket() // the thread may not yet have seen it end
		if !other.gone || other == p {
			return 0, unix.EINVAL
		}
		k.detach(other)
	}
	id := slices.IndexFunc(p.agents[:], func(a agent) bool { return !a.registered })
	if id < 0 {
		return 0, unix.ENOMEM
	}
	p.agents[id] = a
	k.updateRoles(p)
	return uint32(id), nil
}

func (k *kernel) unregister(p *program, id uint32) error {
	if id >= maxAgents || !p.agents[id].registered {
		return unix.EINVAL
	}
	p.agents[id] = agent{}
	k.requests.cancel(p, id)
	k.updateRoles(p)
	return nil
}

// updateRoles makes a program its port's SM and SA, or no longer, as its agents say.
func (k *kernel) updateRoles(p *program) {
	if isSM := p.takes(fabric.ClassSMP, mad.Get); isSM != p.isSM {
		p.isSM = isSM
		k.fabric.SetIsSM(p.port, isSM)
	}
	if p.isSM && p.sweeps == nil {
		p.sweeps = new(fabric.Sweeps)
		k.sweeps = append(k.sweeps, p.sweeps)
	}
	switch isSA := p.takes(mad.ClassSA, mad.Get); {
	case isSA && p.inbox == nil:
		p.inbox = &k.board[p.port]
		p.inbox.arrived.Store(0)
		p.inbox.taken.Store(0)
		p.inbox.program.Store(p.id)
	case !isSA && p.inbox != nil:
		p.inbox.program.Store(0)
		p.inbox = nil
	}
}

// turn does what is to be done by now, and returns when there will be more, unless a program wakes the thread.
func (k *kernel) turn(now time.Duration) (due time.Duration) {
	for i := len(k.programs) - 1; i >= 0; i-- {
		// As on a wire, what a program has sent still arrives when it is gone.
		p := k.programs[i]
		if err := k.serve(p, now); err != nil || p.gone && p.in.unread() == 0 {
			k.detach(p)
		}
	}
	k.answerDelayed(now)
	due = min(k.retry(now), k.fabric.SendTraps(now, k.onTrap))
	if len(k.delayed) > 0 {
		due = min(due, k.delayed[0].due)
	}
	for _, p := range k.programs {
		if p.out.at != p.out.written.Load() {
			p.publish()
		}
	}
	for _, p := range k.programs {
		if !p.sleep() {
			due = now
		}
	}
	return due
}

// sleep asks the program to wake the thread, and reports whether it still has sent nothing.
// Each byte that does so is an edge for epoll, so they need only be taken away now and then.
func (p *program) sleep() bool {
	if p.in.asleep.Load() == 0 {
		p.bells++
		if p.bells%64 == 0 {
			p.checkSocket()
		}
		p.in.asleep.Store(1)
	}
	return p.in.unread() == 0 && !p.gone
}

// serve sends what a program has written, up to a bound that lets the others have their turn.
func (k *kernel) serve(p *program, now time.Duration) error {
	const batch = 256
	unread, r := p.in.unread(), &k.current
	if unread == 0 {
		return nil
	}
	for served := 0; unread > 0 && served < batch; served++ {
		if err := p.in.peekRecord(r, unread); err != nil {
			return err
		}
		length := uint64(r.length)
		if r.agent < maxAgents && p.agents[r.agent].registered {
			k.send(p, r, now)
		}
		p.in.at += length
		unread -= length
	}
	p.in.read.Store(p.in.at)
	return nil
}

// send sends a program's next record, of which r is the start.
func (k *kernel) send(p *program, r *record, now time.Duration) {
	isRequest := !fabric.IsReply(&r.mad)
	if isRequest {
		be.PutUint32(r.mad[madTID:], p.id*maxAgents%(1<<24)+r.agent)
	}
	message := r.mad[:]
	if size := int(r.length) - ring.HeadSize; p.agents[r.agent].rmpp && r.mad[rmppFlags]&rmppActive != 0 {
		if size > ring.MADSize {
			message = append(make([]byte, 0, size), message...)[:size]
			p.in.peek(message[ring.MADSize:], ring.FrameSize)
		}
		message = message[:max(size, rmppHeadersSize)]
		markFirstSegment(message)
	}
	if answered := k.transmit(p, &r.head, message, now); !answered && isRequest && r.timeoutMS > 0 {
		k.requests.add(&request{from: p, head: r.head, message: slices.Clone(message)}, now)
	}
}

// transmit puts a message on the wire once, and reports whether a node has answered it.
func (k *kernel) transmit(p *program, h *head, message []byte, now time.Duration) bool {
	reply := &k.onWire
	clear(reply.mad[copy(reply.mad[:], message):])
	outcome := k.fabric.Send(p.port, be.Uint16(h.lid[:]), &reply.mad)
	isSMP := fabric.IsSMP(&reply.mad)
	if p.isSM && isSMP {
		k.smps++
		p.sweeps.Note(outcome, now)
	}
	switch {
	case outcome.Fate == fabric.Arrived && isSMP: // with the path that it has taken
		k.arrive(p.port, outcome.Port, h, reply.mad[:])
	case outcome.Fate == fabric.Arrived:
		k.arrive(p.port, outcome.Port, h, message)
	case outcome.Fate == fabric.Answered && h.timeoutMS > 0:
		reply.head = head{agent: h.agent, qpn: h.qpn, lid: h.lid, sl: h.sl}
		if k.latency > 0 && isSMP {
			k.delayed = append(k.delayed, delayedAnswer{now + k.latency, p, *reply})
		} else {
			k.deliver(p, &reply.head, reply.mad[:])
		}
	}
	return outcome.Fate == fabric.Answered
}

func (k *kernel) answerDelayed(now time.Duration) {
	done := 0
	for ; done < len(k.delayed) && k.delayed[done].due <= now; done++ {
		a := &k.delayed[done]
		k.deliver(a.to, &a.head, a.mad[:])
	}
	k.delayed = slices.Delete(k.delayed, 0, done)
}

// retry sends again the requests that have timed out, or hands them back. It returns when the next will.
func (k *kernel) retry(now time.Duration) time.Duration {
	for r := k.requests.expired(now); r != nil; r = k.requests.expired(now) {
		if r.head.retries == 0 {
			r.head.status = uint32(unix.ETIMEDOUT)
			k.deliver(r.from, &r.head, r.message[:min(len(r.message), ring.MADSize)])
			continue
		}
		r.head.retries--
		if answered := k.transmit(r.from, &r.head, r.message, now); !answered {
			k.requests.add(r, now)
		}
	}
	return k.requests.due()
}

// arrive hands a message that was sent with a header to the agents on a port that it is for.
// A port without any for its class is silent, as is a host that is down.
func (k *kernel) arrive(from, to fabric.PortID, sent *head, message []byte) {
	source := k.fabric.Address(from)
	h := head{qpn: sent.qpn, sl: sent.sl}
	be.PutUint16(h.lid[:], source.LID)
	class, method := message[madClass], mad.Method(message[madMethod])
	if class == fabric.ClassDirectedSMP {
		be.PutUint16(h.lid[:], fabric.PermissiveLID)
	}
	if sent.hasGRH != 0 {
		if !answersTo(k.fabric.Address(to), sent.gid) {
			return
		}
		h.hasGRH, h.gid = 1, mad.MakeGID(source.Prefix, source.GUID)
		h.hopLimit, h.trafficClass = sent.hopLimit, sent.trafficClass
		h.flowLabel = sent.flowLabel
	}
	if method&mad.Response != 0 || method == fabric.MethodTrapRepress {
		if r := k.requests.answer(to, message); r != nil {
			h.agent = r.head.agent
			k.deliver(r.from, &h, message)
		}
		return
	}
	for _, p := range k.programs {
		for id := 0; p.port == to && id < maxAgents; id++ {
			if a := &p.agents[id]; a.takes(class, method) && a.classVersion == message[madClassVersion] {
				h.agent = uint32(id)
				k.deliver(p, &h, message)
			}
		}
	}
}

// answersTo reports whether a port takes a packet whose GRH has a destination.
func answersTo(port fabric.Address, gid mad.GID) bool {
	return gid.GUID() == port.GUID || gid.GUID() == mad.WellKnownSAGUID
}

// deliver queues a message for a program, if it has room. The cap spares timeouts, as in the kernel.
func (k *kernel) deliver(p *program, h *head, message []byte) {
	h.length = uint32(ring.HeadSize + len(message))
	admitted := 1
	if p.out.room() < int(h.length) {
		admitted = 0
	} else if p.inbox != nil {
		h.ticket, admitted = p.inbox.admit(1)
		if h.status != 0 {
			admitted = 1
		}
	}
	if admitted == 0 {
		if class := message[madClass]; p.isSM && (class == fabric.ClassSMP || class == fabric.ClassDirectedSMP) {
			k.droppedSMPs++
		}
		return
	}
	p.out.write(bytesOf(h))
	p.out.write(message)
}
