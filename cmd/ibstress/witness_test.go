package main

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/target"
	"ibstress/mad"
	"ibstress/ring"
)

// cue is a writer that tells when a text has been written to it.
type cue struct {
	text string
	once sync.Once
	seen chan struct{}
}

func (c *cue) Write(b []byte) (int, error) {
	if bytes.Contains(b, []byte(c.text)) {
		c.once.Do(func() { close(c.seen) })
	}
	return len(b), nil
}

// startUntil starts the process, and returns when it has printed a text on standard error.
func startUntil(p *process, text string) *process {
	p.t.Helper()
	c := &cue{text: text, seen: make(chan struct{})}
	p.Stderr = io.MultiWriter(p.Stderr, c)
	mustDo(p.t, p.Start())
	select {
	case <-c.seen:
	case <-time.After(time.Minute):
		_ = p.Process.Kill()
		_ = p.Wait()
		p.t.Fatalf("%q never said %q\n%s", p.Args[1:], text, &p.stderr)
	}
	return p
}

// underLoad starts a load, and returns just after its measured phase has begun.
// The warning about a --start-at that has passed marks that moment.
func underLoad(p *process) *process {
	p.t.Helper()
	p.Args = append(p.Args, "--start-at", time.Now().Format(time.RFC3339))
	startUntil(p, "--start-at had passed")
	time.Sleep(50 * time.Millisecond)
	return p
}

// exitsWith is exits for a started process whose code depends on the machine's speed.
func (p *process) exitsWith(codes ...int) *process {
	p.t.Helper()
	if err := p.Wait(); !slices.Contains(codes, p.ProcessState.ExitCode()) {
		p.t.Fatalf("%q ended with %v, and not with one of %v\n%.4000s", p.Args[1:], err, codes, &p.stderr)
	}
	return p
}

// witness asks a lab's OpenSM about memberships without the engine, one request at a time.
func witness(t *testing.T, l *lab.Lab, mask mad.Mask, records ...mad.Member) (statuses []mad.Status) {
	t.Helper()
	on, err := target.OnLab(l)
	mustDo(t, err)
	conns, err := on.Connect(1)
	mustDo(t, err)
	conn := conns[0]
	defer conn.Close()
	out, in := ring.NewOutbox(1), ring.NewInbox(1)
	for i, record := range records {
		out.Len, in.Arrivals = 0, in.Arrivals[:0]
		request := mad.Request(out.Add(ring.Envelope{}), mad.Get, mad.AttrMCMember, mask, 0)
		record.Put(request.Data())
		request.SetTID(uint32(i))
		_, err := conn.Send(out)
		for end := time.Now().Add(30 * time.Second); len(in.Arrivals) == 0 || mad.Message(in.Arrivals[0].MAD).TID() != uint32(i); {
			if mustDo(t, err); time.Now().After(end) {
				t.Fatal("OpenSM no longer answers")
			}
			mustDo(t, conn.Wait(time.Second))
			_, err = conn.Receive(in)
		}
		statuses = append(statuses, mad.Message(in.Arrivals[0].MAD).Status())
	}
	return statuses
}

// expectMembers fails the test unless so many of the lab's ports are in a group.
func expectMembers(t *testing.T, l *lab.Lab, mgid mad.GID, want int) {
	t.Helper()
	var ports []mad.Member
	for _, guid := range l.GUIDs() {
		ports = append(ports, mad.Member{MGID: mgid, PortGID: mad.MakeGID(mad.DefaultPrefix, guid)})
	}
	statuses := witness(t, l, mad.MemberMGID|mad.MemberPortGID, ports...)
	if got := len(slices.DeleteFunc(statuses, func(s mad.Status) bool { return s != mad.OK })); got != want {
		t.Errorf("%v has %d members, want %d", mgid, got, want)
	}
}

// expectNoOwnGroups fails the test unless the broadcast group is the lab's only one.
func expectNoOwnGroups(t *testing.T, l *lab.Lab) {
	t.Helper()
	if status := witness(t, l, 0, mad.Member{})[0]; status != mad.OK {
		t.Errorf("a Get of the only group has status %v", status)
	}
}
