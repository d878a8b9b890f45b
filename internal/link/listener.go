package link

import (
	"cmp"
	"errors"
	"fmt"

	"ibstress/engine"
	"ibstress/mad"
	"ibstress/ring"
)

// Listener is a connection that also gets the Reports for its port, and can answer them.
// It is a program on its host like any other, so its MADs go by way of the server.
type Listener struct {
	*Conn
	server *peer
	agent  uint32
}

// Listen opens a listener, which the caller must Close.
func Listen(c Config) (*Listener, error) {
	conn, err := Dial(c)
	if err != nil {
		return nil, err
	}
	l := &Listener{Conn: conn}
	a, s, err := callFabric(c.Dir, c.Host, call{kind: callOpen})
	if err == nil {
		l.server = &peer{session: s}
		conn.peers = append(conn.peers, l.server)
		a, _, err = callFabric(c.Dir, c.Host, call{
			kind: callRegister, program: a.id, class: mad.ClassSA, classVersion: mad.ClassVersion, methods: [2]uint64{1 << mad.Report},
		})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot listen on the direct link: %w", err), conn.Close())
	}
	l.agent = a.id
	return l, nil
}

// Limits has the window of one descriptor of the kernel's.
func (*Listener) Limits() engine.Limits { return engine.Limits{MaxWindow: 128, OpenWindow: 128} }

// Reserve has nothing to do.
func (*Listener) Reserve(int) error { return nil }

// Send sends as much of the batch as the server has room for: to the SA, unless a DestLID says otherwise.
func (l *Listener) Send(out *ring.Outbox) (int, error) {
	n := min(out.Len, l.server.out.room()/ring.FrameSize)
	for i := range n {
		r := recordIn(&out.Frames[i])
		r.head = head{
			agent: l.agent, timeoutMS: uint32(out.Envelopes[i].Timeout.Milliseconds()), length: ring.FrameSize, qpn: [4]byte{3: 1},
		}
		be.PutUint16(r.lid[:], cmp.Or(out.Envelopes[i].DestLID, l.smLID(l.local)))
		l.server.out.write(bytesOf(r))
	}
	l.server.publish()
	return n, nil
}
