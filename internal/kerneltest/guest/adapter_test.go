package guest

import (
	"encoding/binary"
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/kerneltest/channel"
	"ibstress/internal/lab"
	"ibstress/mad"
)

var outside = sync.OnceValues(channel.NewGuest)

// portRecord is the adapter's struct port.
type portRecord struct {
	GUID                             uint64
	Event                            int32
	LID, SMLID, State, PhysicalState uint16
	PKeys                            [16]uint16
	_                                uint32
}

// kernelEvents has Linux's enum ib_event_type. A link that has only come up raises none.
var kernelEvents = map[fabric.EventKind]int32{
	fabric.Snapshot: -1, fabric.LinkUp: -1, fabric.PortActive: 9, fabric.LinkDown: 10,
	fabric.LIDChange: 11, fabric.PKeyChange: 12, fabric.SMChange: 13, fabric.Reregister: 17,
}

// adapter is the firmware and the cable of the virtual adapter lab0.
type adapter struct {
	t    *testing.T
	file *os.File
	// guids has the lab's ports: the SM's, this one, and the others.
	guids []uint64

	mu sync.Mutex // guards the rest
	cable
}

// cable is what a test does to the port's packets.
type cable struct {
	// delay is how long a reply takes. On the guest's clock, the lab itself takes no time.
	delay time.Duration
	// tap sees each packet that the port sends. It may lose it, or turn it into its reply.
	tap func(p *channel.Packet) (lost bool)
}

// plugIn starts a lab, and makes the guest a host of it until the test ends.
func plugIn(t *testing.T, l channel.Lab) *adapter {
	file, err := os.OpenFile("/dev/labhca", os.O_RDWR, 0)
	check(t, err)
	a := &adapter{t: t, file: file}
	answer := a.call(channel.Call{Start: &l})
	a.guids = answer.GUIDs
	a.raise(answer.Events...)
	var carrying sync.WaitGroup
	carrying.Go(a.carry)
	t.Cleanup(func() {
		check(t, file.Close())
		carrying.Wait()
	})
	if t.Failed() {
		t.FailNow()
	}
	return a
}

// call may be used from any goroutine.
func (a *adapter) call(c channel.Call) (answer channel.Answer) {
	guest, err := outside()
	if err == nil {
		answer, err = guest.Call(c)
	}
	a.report(err)
	return answer
}

func (a *adapter) report(err error) {
	if err != nil && !errors.Is(err, os.ErrClosed) {
		a.t.Error(err)
	}
}

// use changes the cable until the test ends.
func (a *adapter) use(t *testing.T, c cable) {
	set := func(c cable) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.cable = c
	}
	set(c)
	t.Cleanup(func() { set(cable{}) })
}

// do has the lab carry out an action, and returns the events that the port is then to raise.
func (a *adapter) do(kind string) []fabric.Event {
	return a.call(channel.Call{Do: &lab.Action{Kind: kind}}).Events
}

// runOutside returns what a tool prints on the SM's host.
func (a *adapter) runOutside(words ...string) string { return a.call(channel.Call{Run: words}).Output }

func (a *adapter) raise(events ...fabric.Event) {
	const down, initializing, active, polling, linkUp = 1, 2, 4, 2, 5
	for _, e := range events {
		r := portRecord{GUID: e.GUID, Event: kernelEvents[e.Kind], LID: e.Port.LID, SMLID: e.Port.SMLID, State: down, PhysicalState: polling}
		if e.Port.Up {
			r.State, r.PhysicalState = initializing, linkUp
		}
		if e.Port.Active {
			r.State = active
		}
		copy(r.PKeys[:], e.Port.PKeys)
		a.report(binary.Write(a.file, binary.NativeEndian, r))
	}
}

// carry takes the port's packets to the lab, until the adapter is removed.
func (a *adapter) carry() {
	buffer := make([]byte, 256*channel.PacketSize)
	for {
		n, err := a.file.Read(buffer)
		if err != nil {
			a.report(err)
			return
		}
		a.mu.Lock()
		c := a.cable
		a.mu.Unlock()
		replies := a.exchange(c, channel.Packets(buffer[:n]))
		if c.delay == 0 {
			a.receive(replies)
		} else {
			time.AfterFunc(c.delay, func() { a.receive(replies) })
		}
	}
}

func (a *adapter) exchange(c cable, packets []channel.Packet) (replies []byte) {
	var requests []byte
	for i := range packets {
		p := &packets[i]
		asked := mad.Message(p.MAD[:]).Method()
		switch {
		case c.tap != nil && c.tap(p):
		case mad.Message(p.MAD[:]).Method() != asked:
			replies = append(replies, p.Bytes()...)
		default:
			requests = append(requests, p.Bytes()...)
		}
	}
	if requests == nil {
		return replies
	}
	answer := a.call(channel.Call{Send: requests})
	a.raise(answer.Events...)
	return append(replies, answer.Packets...)
}

func (a *adapter) receive(packets []byte) {
	for ; len(packets) > 0; packets = packets[channel.PacketSize:] {
		_, err := a.file.Write(packets[:channel.PacketSize])
		a.report(err)
	}
}
