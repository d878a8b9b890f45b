package osmtest

import (
	"slices"

	"ibstress/internal/sa"
	"ibstress/mad"
)

// pipeline sends a batch, unless the run has been stopped. The engine has one worker, so take needs no lock.
func (s *session) pipeline(b sa.Batch, build func(i int) sa.Request, take func(i int, r sa.Reply)) {
	if b.N > 0 && s.stopped == nil {
		s.stopped = s.Each(s.ctx, b, build, take)
	}
}

// each is pipeline for n requests that may be repeated.
func (s *session) each(n int, build func(i int) sa.Request, take func(i int, r sa.Reply)) {
	s.pipeline(sa.Batch{N: n}, build, take)
}

// askAll sends requests whose order does not matter, and keeps the replies.
func (s *session) askAll(requests ...sa.Request) []sa.Reply {
	replies, once := make([]sa.Reply, len(requests)), slices.ContainsFunc(requests, func(r sa.Request) bool { return r.Once })
	s.pipeline(sa.Batch{N: len(requests), Once: once}, func(i int) sa.Request { return requests[i] }, func(i int, r sa.Reply) {
		r.Message = slices.Clone(r.Message)
		replies[i] = r
	})
	return replies
}

func (s *session) ask(r sa.Request) sa.Reply { return s.askAll(r)[0] }

// trial is a request, and the words for it in a failure.
type trial struct {
	what    string
	request sa.Request
}

func (s *session) try(trials []trial) []sa.Reply {
	requests := make([]sa.Request, len(trials))
	for i := range trials {
		requests[i] = trials[i].request
	}
	return s.askAll(requests...)
}

// expect fails the check for each request that does not end with the status.
func (s *session) expect(status mad.Status, trials ...trial) bool {
	ok := true
	for i, r := range s.try(trials) {
		if !r.Is(status) {
			ok = s.failf("%s: %v, expected %v", trials[i].what, r, status)
		}
	}
	return ok
}

// expectRefusal is expect for any status but success.
func (s *session) expectRefusal(trials ...trial) {
	for i, r := range s.try(trials) {
		if !r.Answered || r.Status == mad.OK || r.Status&mad.Busy != 0 {
			s.failf("%s: %v, expected a refusal", trials[i].what, r)
		}
	}
}

// recordOf returns a reply's record, or fails the check.
func (s *session) recordOf(what string, r sa.Reply, size int) ([]byte, bool) {
	record, err := r.Record(size)
	if err != nil {
		return nil, s.failf("%s: %v", what, err)
	}
	return record, true
}

// recordsOf returns a table's records, or fails the check.
func (s *session) recordsOf(what string, r sa.Reply, size int) ([][]byte, bool) {
	records, err := r.Records(size)
	if err != nil {
		return nil, s.failf("%s: %v", what, err)
	}
	return records, true
}
