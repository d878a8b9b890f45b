package lab

import (
	"errors"
	"net"
	"time"

	"ibstress/engine"
	"ibstress/internal/mad"
	"ibstress/ring"
	"ibstress/umadio"
)

// A probe watches a host's port through ibsim, and asks whether an SA answers there.
type probe struct {
	config umadio.SimConfig
	sim    *umadio.Sim // nil after a failure
}

// simListens reports whether ibsim has bound its control socket, whose name ends in a NUL.
func simListens(sock string) bool {
	conn, err := net.Dial("unixgram", "@"+sock+":ctl\x00")
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func dialProbe(sock, host string) (p *probe, err error) {
	p = &probe{config: umadio.SimConfig{Socket: sock, Host: host}}
	p.sim, err = umadio.DialSim(p.config)
	return p, err
}

func (p *probe) close() {
	if p.sim != nil {
		_ = p.sim.Close()
	}
}

// port returns the LID of the probe's port, and whether the port is active.
func (p *probe) port() (lid uint16, active bool, err error) {
	if p.sim == nil || !simListens(p.config.Socket) {
		return 0, false, errors.New("ibsim has gone away")
	}
	p.sim.Refresh()
	return p.sim.Port().LID, p.sim.Port().Active, nil
}

// ask reports whether the SA at lid answers in time, or has answered an earlier question since.
func (p *probe) ask(sock string, lid uint16, wait time.Duration) bool {
	if p.config.SMLID != lid {
		p.close()
		p.config.Socket, p.config.SMLID = sock, lid
		p.sim, _ = umadio.DialSim(p.config) // port reports a failure
	}
	return p.sim != nil && answers(p.sim, wait)
}

// answers asks an SA for its ClassPortInfo, which costs it nothing on any fabric. OpenSM gives none until its first sweep is over.
func answers(t engine.Transport, wait time.Duration) bool {
	out, in := ring.NewOutbox(1), ring.NewInbox(1)
	mad.Request(out.Add(ring.Envelope{Timeout: wait}), mad.Get, mad.AttrClassPortInfo, 0, 0)
	if _, err := t.Send(out); err != nil {
		return false
	}
	for end := time.Now().Add(wait); time.Now().Before(end) && t.Wait(time.Until(end)) == nil; {
		if _, err := t.Receive(in); err != nil {
			return false
		}
		for _, a := range in.Arrivals {
			return !a.Expired && mad.Holds(a.MAD, 0) && mad.Message(a.MAD).Status() == mad.OK
		}
	}
	return false
}
