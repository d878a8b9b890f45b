package lab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"
)

// A probe is the least of an ibsim client that can ask whether the SA answers.
// It is apart from the ibsim transport, whose tests stand on this package.
type probe struct {
	ctl, data *net.UnixConn
	slot      uint32
}

const (
	ctlConnect    = 1
	ctlDisconnect = 2
	ctlPortInfo   = 8

	// ctlTimeout is long, as an unanswered CONNECT cannot be taken back.
	ctlTimeout = 10 * time.Second
	madOffset  = 32
	probeTID   = 0xfffffffe
)

// simAddr is the address of one of ibsim's sockets, whose names include a NUL.
func simAddr(sock, format string, args ...any) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixgram", Name: "@" + sock + ":" + fmt.Sprintf(format, args...) + "\x00"}
}

// simListens reports whether ibsim has bound its control socket.
func simListens(sock string) bool {
	conn, err := net.DialUnix("unixgram", nil, simAddr(sock, "ctl"))
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func dialProbe(sock, host string) (_ *probe, err error) {
	key := 1<<30 | rand.Uint32N(1<<30) // above every process id
	p := &probe{}
	if p.data, err = net.ListenUnixgram("unixgram", simAddr(sock, "in%d", key)); err != nil {
		return nil, err
	}
	if p.ctl, err = net.DialUnix("unixgram", simAddr(sock, "ctl%d", key), simAddr(sock, "ctl")); err != nil {
		p.data.Close()
		return nil, err
	}
	var hello [44]byte
	binary.NativeEndian.PutUint32(hello[:], key)
	copy(hello[12:], host)
	reply, err := p.control(ctlConnect, hello[:])
	if err != nil {
		p.ctl.Close()
		p.data.Close()
		return nil, fmt.Errorf("cannot attach to ibsim at %s: %w", host, err)
	}
	p.slot = binary.NativeEndian.Uint32(reply)
	return p, nil
}

func (p *probe) control(kind uint32, data []byte) ([]byte, error) {
	var msg [80]byte
	for i, word := range []uint32{0xdeadbeef, p.slot, kind, uint32(len(data))} {
		binary.NativeEndian.PutUint32(msg[4*i:], word)
	}
	copy(msg[16:], data)
	_ = p.ctl.SetDeadline(time.Now().Add(ctlTimeout))
	if _, err := p.ctl.Write(msg[:]); err != nil {
		return nil, err
	}
	if _, err := p.ctl.Read(msg[:]); err != nil {
		return nil, err
	}
	if binary.NativeEndian.Uint32(msg[8:]) == 0 {
		return nil, errors.New("refused; are all of its 10 client slots taken?")
	}
	return msg[16:], nil
}

func (p *probe) close() {
	_, _ = p.control(ctlDisconnect, nil)
	p.ctl.Close()
	p.data.Close()
}

// port returns the LID of the probe's port, and whether the port is active.
func (p *probe) port() (lid uint16, active bool, err error) {
	info, err := p.control(ctlPortInfo, make([]byte, 64))
	if err != nil {
		return 0, false, err
	}
	return binary.BigEndian.Uint16(info[16:]), info[32]&0xf == 4, nil
}

// ask sends the SA at lid a Get of its own NodeRecord, and reports whether a
// good answer came in time. OpenSM gives none until its first sweep is over.
func (p *probe) ask(sock string, lid uint16, wait time.Duration) bool {
	var msg [madOffset + 256]byte
	be, mad := binary.BigEndian, msg[madOffset:]
	be.PutUint16(msg[0:], lid)
	be.PutUint32(msg[8:], 1)  // destination QP
	be.PutUint32(msg[12:], 1) // source QP
	be.PutUint64(msg[24:], uint64(len(mad)))
	copy(mad, []byte{1, 3, 2, 1}) // base version, SA class, its version, Get
	be.PutUint32(mad[12:], probeTID)
	be.PutUint16(mad[16:], 0x11) // NodeRecord
	be.PutUint64(mad[48:], 1)    // component mask: LID
	be.PutUint16(mad[56:], lid)
	_ = p.data.SetDeadline(time.Now().Add(wait))
	if _, err := p.data.WriteToUnix(msg[:], simAddr(sock, "out%d", p.slot)); err != nil {
		return false
	}
	if _, err := p.data.Read(msg[:]); err != nil {
		return false
	}
	return be.Uint32(msg[16:]) == 0 && mad[3] == 0x81 && be.Uint16(mad[4:]) == 0 && be.Uint32(mad[12:]) == probeTID
}
