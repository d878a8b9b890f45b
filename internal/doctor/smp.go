package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/sa"
	"ibstress/internal/target"
	"ibstress/mad"
	"ibstress/ring"
	"ibstress/umadio"
)

var smpCheck = Check{Name: "smp", Title: "SMP latency"}

// timedSMPs is how many are sent, one after another.
const timedSMPs = 9

// checkSMPs times Gets to the node at the far end of the port's cable. A host need not be let do that, so it never fails.
func checkSMPs(ctx context.Context, s *job.Session) (Check, time.Duration) {
	t := s.Run.Target
	if t.Name != target.Umad {
		return smpCheck.skip("not used by the target " + t.Name), 0
	}
	err := checkKeylessGets(ctx, s)
	var times []time.Duration
	if err == nil {
		times, err = timeSMPs(t.Port)
	}
	if err != nil {
		return smpCheck.skip(err.Error()), 0
	}
	slices.Sort(times)
	median := times[len(times)/2]
	return smpCheck.pass(fmt.Sprintf("the next node answers in %s (median of %d Gets); for a lab like it: --smp-latency %s",
		human.Duration(int64(median)), len(times), asFlag(median))), median
}

// asFlag gives two digits of a time, as they can be typed.
func asFlag(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 100 {
		unit *= 10
	}
	return strings.Replace(d.Round(unit).String(), "µ", "u", 1)
}

// checkKeylessGets asks the SA whether nodes answer a Get without the M_Key. Where they do not,
// each counts as a violation, and the node reports it to the SM. An SM gives all ports one level.
func checkKeylessGets(ctx context.Context, s *job.Session) error {
	const protectBits, leastThatRefuses = 4 + 34, 2
	port := s.Run.Target.Port
	if port.LinkLayer != umadio.InfiniBand || port.LID == 0 || port.Number == 0 {
		return errors.New("needs an adapter's InfiniBand port")
	}
	q := sa.Question{Phase: "find-protection", Op: "get", Size: mad.PortInfoSize}
	mad.PutLID(s.Request(&q.Request, mad.Get, mad.AttrPortInfo, mad.ByLID), port.LID)
	switch reply, err := s.Client.Ask(ctx, q); {
	case err != nil:
		return err
	case reply == nil || reply.Status() != mad.OK:
		return errors.New("none sent: the SA does not say whether an M_Key protects the nodes")
	case reply.Data()[protectBits]>>6 >= leastThatRefuses:
		return errors.New("none sent: an M_Key protects the nodes, and they would report each to the SM")
	}
	return nil
}

// timeSMPs stops at the first that has no good answer.
func timeSMPs(p umadio.Port) (times []time.Duration, err error) {
	f, err := p.Open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	agent, err := f.Register(umadio.Agent{Class: mad.ClassDirectedSMP, ClassVersion: 1})
	if err != nil {
		return nil, fmt.Errorf("this port may send none: %w", err)
	}
	for tid := range uint32(timedSMPs) {
		request := neighbourPortInfo(uint8(p.Number), tid)
		began := time.Now()
		err := f.Write(umadio.Message{Agent: agent, Route: umadio.Route{LID: mad.PermissiveLID}, Timeout: lab.MaxSMPLatency, MAD: request[:]})
		if err != nil {
			return nil, fmt.Errorf("this port may send none: %w", err)
		}
		reply, came, err := f.Read(time.Second)
		took := time.Since(began)
		const directionBit = 1 << 15
		switch {
		case err != nil:
			return nil, err
		case !came || reply.Expired || took > lab.MaxSMPLatency:
			return nil, fmt.Errorf("no answer within %v: the adapter or the switch may keep a host's SMPs out", lab.MaxSMPLatency)
		case mad.Message(reply.MAD).Status()&^directionBit != mad.OK:
			return nil, errors.New("the next node refuses them")
		}
		times = append(times, took)
	}
	return times, nil
}

// neighbourPortInfo returns a Get that is routed by its path: one hop, out of a port.
func neighbourPortInfo(port uint8, tid uint32) *ring.MAD {
	const hopCount, pathEndLIDs, firstHop, portInfo = 7, 32, 129, 0x15
	m := &ring.MAD{1, mad.ClassDirectedSMP, 1, byte(mad.Get), hopCount: 1, firstHop: port}
	copy(m[pathEndLIDs:], "\xff\xff\xff\xff") // both permissive
	mad.Message(m[:]).SetAttribute(portInfo)
	mad.Message(m[:]).SetTID(tid)
	return m
}
