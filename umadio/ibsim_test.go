package umadio_test

import (
	"strings"
	"testing"
	"time"

	"ibstress/internal/lab/labtest"
	"ibstress/mad"
	"ibstress/ring"
	"ibstress/umadio"
)

func TestSimReachesOpenSM(t *testing.T) {
	l := labtest.StartOnIbsim(t, 8)
	config := umadio.SimConfig{Socket: l.SockName(), Host: l.Host()}
	for range 2 * umadio.SimClients { // more than there are slots, so Close must give each back
		sim, err := umadio.DialSim(config)
		if err != nil {
			t.Fatal(err)
		}
		out, in := ring.NewOutbox(1), ring.NewInbox(4)
		request := mad.Request(out.Add(ring.Envelope{Timeout: time.Second}), mad.Get, mad.AttrNode, mad.ByLID, 0)
		mad.PutLID(request.Data(), sim.Port().LID)
		if n, err := sim.Send(out); n != 1 || err != nil {
			t.Fatalf("sent %d: %v", n, err)
		}
		for end := time.Now().Add(10 * time.Second); len(in.Arrivals) == 0; {
			_ = sim.Wait(time.Second)
			if _, err := sim.Receive(in); err != nil || time.Now().After(end) {
				t.Fatalf("no reply: %v", err)
			}
		}
		if got := mad.ParseNode(mad.Message(in.Arrivals[0].MAD).Data()).PortGUID; got != sim.Port().GUID || got != l.GUIDs()[1] {
			t.Errorf("the SA knows our LID as %#x, and we as %#x", got, sim.Port().GUID)
		}
		if err := sim.Close(); err != nil {
			t.Fatal(err)
		}
	}
	config.Host = "nowhere"
	if _, err := umadio.DialSim(config); err == nil || !strings.Contains(err.Error(), "SIM_HOST") {
		t.Errorf("an unknown host gave %v", err)
	}
	config.Socket += "-absent"
	if _, err := umadio.DialSim(config); err == nil || !strings.Contains(err.Error(), "not running") {
		t.Errorf("an absent ibsim gave %v", err)
	}
}
