package guest

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ibstress/internal/model"
	"ibstress/mad"
	"ibstress/ring"
	"ibstress/umadio"
)

var saAgent = umadio.Agent{
	Class: mad.ClassSA, ClassVersion: mad.ClassVersion, RMPPVersion: 1,
	Methods: umadio.MethodSet(byte(mad.Get), byte(mad.Set), byte(mad.GetTable), byte(mad.GetMulti), byte(mad.Delete)),
}

// habits are the ways in which a server differs from one that answers at once.
type habits struct {
	// ignore picks requests to leave unanswered; n counts them all, from 1.
	ignore func(n int64, request mad.Message) bool
	// work is the processor time that each request costs.
	work time.Duration
	// hold keeps all replies back until no request has come for this long.
	hold time.Duration
}

// server is the SA model, serving the port through a descriptor of its own.
type server struct {
	*model.SA
	habits
	requests atomic.Int64
	// stop ends the serving. The fields below may be read after it.
	stop func()

	// routes counts requests by the address that the kernel reported with them.
	routes map[umadio.Route]int
	// tables counts the replies that took more than one RMPP segment.
	tables int
	// mostHeld and mostOfAgent are the most requests held at once: in all, and of one agent.
	mostHeld, mostOfAgent int

	file  *umadio.File
	reply []byte
	held  []umadio.Message
}

// serve runs an SA with so many CA ports until the test ends or the device goes.
func serve(t *testing.T, ports int, h habits) *server {
	s := &server{SA: model.New(model.Config{Ports: ports, RMPP: true}), habits: h, routes: map[umadio.Route]int{}, file: open(t)}
	_, err := s.file.Register(saAgent)
	check(t, err)
	var stopped atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for !stopped.Load() {
			if err := s.step(); err != nil {
				t.Log("the SA ends:", err)
				return
			}
		}
	})
	s.stop = func() {
		stopped.Store(true)
		running.Wait()
	}
	t.Cleanup(s.stop)
	return s
}

func (s *server) step() error {
	m, ok, err := s.file.Read(cmp.Or(s.hold, 50*time.Millisecond))
	if err != nil || m.Expired {
		return err
	}
	if !ok {
		return s.release()
	}
	s.routes[m.Route]++
	if n := s.requests.Add(1); s.ignore != nil && s.ignore(n, m.MAD) {
		return nil
	}
	if s.hold > 0 {
		m.MAD = slices.Clone(m.MAD)
		s.held = append(s.held, m)
		return nil
	}
	return s.answer(m)
}

func (s *server) release() error {
	ofAgent := map[uint32]int{}
	for _, m := range s.held {
		agent := binary.BigEndian.Uint32(m.MAD[8:]) // the kernel's half of the transaction id
		ofAgent[agent]++
		s.mostOfAgent = max(s.mostOfAgent, ofAgent[agent])
		if err := s.answer(m); err != nil {
			return err
		}
	}
	s.mostHeld, s.held = max(s.mostHeld, len(s.held)), s.held[:0]
	return nil
}

func (s *server) answer(m umadio.Message) error {
	for start := time.Now(); time.Since(start) < s.work; {
		continue
	}
	if s.reply = s.Handle(m.MAD, 0, s.reply); len(s.reply) == 0 {
		return nil
	}
	if m.MAD = s.reply; len(s.reply) > ring.MADSize {
		s.tables++
		m.Timeout = 10 * time.Second // for each acknowledgement
	}
	return s.file.Write(m)
}
