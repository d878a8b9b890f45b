package guest

import (
	"errors"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/mad"
	"ibstress/ring"
	"ibstress/umadio"
)

func TestMethodMasksReachTheAgent(t *testing.T) {
	ways := map[string]func(*umadio.File, umadio.Agent) (umadio.AgentID, error){
		"old": (*umadio.File).RegisterOld,
		"new": (*umadio.File).RegisterNew,
		"fall-back": func(f *umadio.File, a umadio.Agent) (umadio.AgentID, error) {
			f.RefuseNew()
			return f.Register(a)
		},
	}
	agents := map[string]umadio.Agent{
		"plain":  {Class: 0x2f, ClassVersion: 1},
		"vendor": {Class: 0x4f, ClassVersion: 1, OUI: 0x001405, RMPPVersion: 1},
	}
	for way, register := range ways {
		for kind, agent := range agents {
			t.Run(way+" "+kind, func(t *testing.T) {
				sender, receiver := open(t), open(t)
				from, err := sender.Register(agent)
				check(t, err)
				agent.Methods = umadio.MethodSet(1, 63, 64)
				_, err = register(receiver, agent)
				check(t, err)
				send := func(method, lastOfOUI byte) {
					request := ring.MAD{1, agent.Class, 1, method, 14: lastOfOUI, 15: method, 38: 0x14, 39: lastOfOUI}
					check(t, sender.Write(umadio.Message{Agent: from, Route: loopback(port(t)), MAD: request[:]}))
				}
				if agent.OUI != 0 {
					send(63, 0x06) // another vendor's
				}
				// MADs keep their order, so all have come when the last has.
				for _, method := range []byte{0, 2, 31, 32, 33, 62, 65, 127, 1, 63, 64} {
					send(method, 0x05)
				}
				var got []byte
				for !slices.Contains(got, 64) {
					got = append(got, read(t, receiver).MAD[3])
				}
				if !slices.Equal(got, []byte{1, 63, 64}) {
					t.Errorf("the agent received methods %d", got)
				}
			})
		}
	}
}

func TestUnregisterFreesTheMethod(t *testing.T) {
	f, agent := open(t), umadio.Agent{Class: 0x2f, ClassVersion: 1, Methods: umadio.MethodSet(64)}
	id, err := f.Register(agent)
	check(t, err)
	if _, err := f.Register(agent); !errors.Is(err, unix.EINVAL) {
		t.Errorf("a second claim gave %v", err)
	}
	check(t, f.Unregister(id))
	_, err = f.Register(agent)
	check(t, err)
}

func TestListenerAnswersReports(t *testing.T) {
	p, sa := port(t), open(t)
	listener, err := umadio.NewListener(p, loopback(p))
	check(t, err)
	defer listener.Close()
	if _, err := umadio.NewListener(p, loopback(p)); !errors.Is(err, umadio.ErrClaimed) {
		t.Errorf("a second listener gave %v", err)
	}
	agent, err := sa.Register(umadio.Agent{Class: mad.ClassSA, ClassVersion: mad.ClassVersion})
	check(t, err)
	const reports = 20
	for tid := range uint32(reports) {
		report := mad.Request(new(ring.MAD), mad.Report, mad.AttrNotice, 0, 0)
		report.SetTID(tid)
		check(t, sa.Write(umadio.Message{Agent: agent, Route: loopback(p), Timeout: time.Minute, MAD: report}))
	}
	in, out := ring.NewInbox(8), ring.NewOutbox(8)
	answered := 0
	await(t, "the Reports", func() bool {
		check(t, listener.Wait(time.Second))
		_, err := listener.Receive(in)
		check(t, err)
		for _, a := range in.Arrivals {
			answer := out.Add(ring.Envelope{})
			copy(answer[:], a.MAD)
			mad.Message(answer[:]).SetMethod(mad.Report.Reply())
		}
		n, err := listener.Send(out)
		check(t, err)
		out.Drop(n)
		answered += n
		return answered == reports
	})
	for tid := range uint32(reports) {
		if m := read(t, sa); m.Expired || mad.Message(m.MAD).TID() != tid {
			t.Fatalf("Report %d was answered by %+v", tid, m)
		}
	}
}
