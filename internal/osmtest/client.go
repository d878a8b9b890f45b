package osmtest

import (
	"errors"
	"fmt"
	"slices"

	"ibstress/engine"
	"ibstress/internal/mad"
	"ibstress/ring"
)

// request is one question to the SA.
type request struct {
	method    mad.Method
	attribute mad.Attribute
	mask      mad.Mask
	record    [mad.DataSize]byte
	// key replaces the run's SM_Key if ownKey is set.
	key    uint64
	ownKey bool
	// once forbids a second attempt: it would not mean the same, or no answer is expected.
	once bool
}

func get(attribute mad.Attribute, mask mad.Mask, record []byte) request {
	r := request{method: mad.Get, attribute: attribute, mask: mask}
	copy(r.record[:], record)
	return r
}

// getAt asks for a record by a LID and the bytes that follow it.
func getAt(attribute mad.Attribute, mask mad.Mask, lid uint16, rest ...uint8) request {
	key := mad.MakeTableKey(lid, rest...)
	return get(attribute, mask, key[:])
}

func (r request) as(method mad.Method) request {
	r.method, r.once = method, r.once || method == mad.Delete
	return r
}

func (r request) table() request { return r.as(mad.GetTable) }

func (r request) withKey(key uint64) request {
	r.key, r.ownKey = key, true
	return r
}

func (r request) sentOnce() request {
	r.once = true
	return r
}

func (r *request) put(m *ring.MAD, key uint64) {
	if r.ownKey {
		key = r.key
	}
	message := mad.Request(m, r.method, r.attribute, r.mask, key)
	copy(message.Data(), r.record[:])
	if r.method == mad.GetMulti {
		message.MarkRMPP() // an SA wants this one request to come by RMPP, however short
	}
}

// reply is how a request ended. It is the zero value if there was no answer.
type reply struct {
	answered bool
	status   mad.Status
	message  mad.Message
}

var errNoAnswer = errors.New("no answer")

func (r reply) is(status mad.Status) bool { return r.answered && r.status == status }

func (r reply) String() string {
	if !r.answered {
		return errNoAnswer.Error()
	}
	return "status " + r.status.String()
}

// record returns the record of a reply, or the first of a table.
func (r reply) record(size int) ([]byte, error) {
	switch {
	case !r.is(mad.OK):
		return nil, errors.New(r.String())
	case r.empty():
		return nil, errors.New("an empty table")
	case !mad.Holds(r.message, size):
		return nil, fmt.Errorf("a reply of only %d bytes", len(r.message))
	}
	return r.message.Data()[:size], nil
}

// empty reports whether a reply is a table without records. That much shows even without RMPP.
func (r reply) empty() bool {
	return r.is(mad.OK) && r.message.Method() != mad.Get.Reply() && r.message.Method() != mad.Delete.Reply() &&
		(r.message.RecordSize() == 0 || len(r.message) == mad.HeaderSize)
}

// records returns all of a table that came by RMPP.
func (r reply) records(size int) ([][]byte, error) {
	switch {
	case !r.is(mad.OK):
		return nil, errors.New(r.String())
	case r.empty():
		return nil, nil
	case r.message.RecordSize() < size:
		return nil, fmt.Errorf("a table whose records have %d bytes, not %d", r.message.RecordSize(), size)
	case len(r.message.Data())%r.message.RecordSize() != 0:
		return nil, fmt.Errorf("a table that is cut within record %d", r.message.Records()+1)
	}
	records := make([][]byte, r.message.Records())
	for i := range records {
		records[i] = r.message.Record(i)[:size]
	}
	return records, nil
}

// mayBeCut reports whether a table that came without RMPP may have further records.
func (r reply) mayBeCut() bool { return !r.empty() && len(r.message) >= ring.MADSize }

// beginning returns a table that came without RMPP, less any record that was cut.
func (r reply) beginning() reply {
	if r.is(mad.OK) && r.mayBeCut() {
		r.message = r.message[:mad.HeaderSize+r.message.Records()*r.message.RecordSize()]
	}
	return r
}

// batch is a list of requests as a workload. The engine has one worker, so its functions are never called side by side.
type batch struct {
	key   uint64
	build func(i int) request
	take  func(i int, r reply)
}

func (*batch) Start(*engine.Task) bool { return true }

func (b *batch) Fill(t *engine.Task, m *ring.MAD) {
	r := b.build(int(t.ID))
	r.put(m, b.key)
}

func (b *batch) Judge(t *engine.Task, message []byte) engine.Verdict {
	if len(message) < mad.HeaderSize {
		return engine.VerdictMalformed
	}
	b.take(int(t.ID), reply{true, mad.Status(t.Status), message})
	return engine.VerdictSucceeded // whether it did is for the check to say
}

func (b *batch) Next(t *engine.Task, end engine.End) bool {
	switch end {
	case engine.TimedOut:
		b.take(int(t.ID), reply{})
	case engine.Refused: // busy to the last
		b.take(int(t.ID), reply{answered: true, status: mad.Status(t.Status)})
	}
	return false
}

// pipeline sends n requests, as many at a time as the SA bears. A reply is
// valid only within take. Once the run has been stopped it sends nothing.
func (s *session) pipeline(n, retries int, build func(i int) request, take func(i int, r reply)) {
	if n == 0 || s.stopped != nil {
		return
	}
	_, s.stopped = s.Engine.Run(s.ctx, engine.Phase{Unrecorded: true, Hurry: !s.greeted, Loads: []*engine.Load{{
		Name: "check", Ops: []string{"request"}, Workload: &batch{s.Key, build, take}, Tasks: int64(n),
		Pace: engine.Pace{Rounds: 1}, Timeout: s.Timeout, Retries: retries, Window: s.Window, Adapt: s.Window == 0 && s.greeted,
	}}})
}

// each is pipeline for requests that may be repeated.
func (s *session) each(n int, build func(i int) request, take func(i int, r reply)) {
	s.pipeline(n, s.Retries, build, take)
}

// askAll sends requests whose order does not matter, and keeps the replies.
func (s *session) askAll(requests ...request) []reply {
	retries, replies := s.Retries, make([]reply, len(requests))
	if slices.ContainsFunc(requests, func(r request) bool { return r.once }) {
		retries = 0
	}
	s.pipeline(len(requests), retries, func(i int) request { return requests[i] }, func(i int, r reply) {
		r.message = slices.Clone(r.message)
		replies[i] = r
	})
	return replies
}

func (s *session) ask(r request) reply { return s.askAll(r)[0] }

// trial is a request, and the words for it in a failure.
type trial struct {
	what    string
	request request
}

func (s *session) try(trials []trial) []reply {
	requests := make([]request, len(trials))
	for i := range trials {
		requests[i] = trials[i].request
	}
	return s.askAll(requests...)
}

// expect fails the check for each request that does not end with the status.
func (s *session) expect(status mad.Status, trials ...trial) bool {
	ok := true
	for i, r := range s.try(trials) {
		if !r.is(status) {
			ok = s.failf("%s: %v, expected %v", trials[i].what, r, status)
		}
	}
	return ok
}

// expectRefusal is expect for any status but success.
func (s *session) expectRefusal(trials ...trial) {
	for i, r := range s.try(trials) {
		if !r.answered || r.status == mad.OK || r.status&mad.Busy != 0 {
			s.failf("%s: %v, expected a refusal", trials[i].what, r)
		}
	}
}

// recordOf returns a reply's record, or fails the check.
func (s *session) recordOf(what string, r reply, size int) ([]byte, bool) {
	record, err := r.record(size)
	if err != nil {
		return nil, s.failf("%s: %v", what, err)
	}
	return record, true
}

// recordsOf returns a table's records, or fails the check.
func (s *session) recordsOf(what string, r reply, size int) ([][]byte, bool) {
	records, err := r.records(size)
	if err != nil {
		return nil, s.failf("%s: %v", what, err)
	}
	return records, true
}
