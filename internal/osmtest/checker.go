package osmtest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"ibstress/internal/sa"
	"ibstress/mad"
)

// checker sends the requests of one check after another, and keeps each one's outcome.
type checker struct {
	client *sa.Client
	ctx    context.Context
	// stopped is why the run cannot go on.
	stopped error
	check   *Check
}

// failf fails the check. It returns false, for callers that report success.
func (c *checker) failf(format string, args ...any) bool {
	c.check.Outcome = Fail
	c.check.ProblemCount++
	if c.check.ProblemCount <= maxProblems {
		c.check.Problems = append(c.check.Problems, fmt.Sprintf(format, args...))
	}
	return false
}

func (c *checker) failed() bool { return c.check.Outcome == Fail || c.stopped != nil }

func (c *checker) skip(reason string) {
	if c.check.Outcome != Fail {
		c.check.Outcome, c.check.Detail = Skip, reason
	}
}

// note says what a check saw, if it passes.
func (c *checker) note(detail string) {
	if c.check.Outcome == Pass {
		c.check.Detail = detail
	}
}

// unsupported skips the check if a reply says that the SM lacks an optional record.
func (c *checker) unsupported(r sa.Reply) bool {
	lacks := r.Is(mad.Unsupported) || r.Is(mad.BadMethod)
	if lacks {
		c.skip("the SM lacks this record: " + r.String())
	}
	return lacks
}

// sleep waits, and reports whether the run goes on.
func (c *checker) sleep(d time.Duration) bool {
	select {
	case <-c.ctx.Done():
		c.stopped = context.Cause(c.ctx)
	case <-time.After(d):
	}
	return c.stopped == nil
}

// pipeline sends a batch, unless the run has been stopped. It calls build and take one at a time.
func (c *checker) pipeline(b sa.Batch, build func(i int) sa.Request, take func(i int, r sa.Reply)) {
	if b.N == 0 || c.stopped != nil {
		return
	}
	var mu sync.Mutex
	c.stopped = c.client.Each(c.ctx, b, func(i int) sa.Request {
		mu.Lock()
		defer mu.Unlock()
		return build(i)
	}, func(i int, r sa.Reply) {
		mu.Lock()
		defer mu.Unlock()
		take(i, r)
	})
}

// each is pipeline for n requests that may be repeated.
func (c *checker) each(n int, build func(i int) sa.Request, take func(i int, r sa.Reply)) {
	c.pipeline(sa.Batch{N: n}, build, take)
}

// askAll sends requests whose order does not matter, and keeps the replies.
func (c *checker) askAll(requests ...sa.Request) []sa.Reply {
	replies := make([]sa.Reply, len(requests))
	batch := sa.Batch{N: len(requests)}
	batch.Once = slices.ContainsFunc(requests, func(r sa.Request) bool { return r.Once })
	c.pipeline(batch, func(i int) sa.Request { return requests[i] }, func(i int, r sa.Reply) {
		r.Message = slices.Clone(r.Message)
		replies[i] = r
	})
	return replies
}

func (c *checker) ask(r sa.Request) sa.Reply { return c.askAll(r)[0] }

// trial is a request, and the words for it in a failure.
type trial struct {
	what    string
	request sa.Request
}

func (c *checker) try(trials []trial) []sa.Reply {
	requests := make([]sa.Request, len(trials))
	for i := range trials {
		requests[i] = trials[i].request
	}
	return c.askAll(requests...)
}

// expect fails the check for each request that does not end with the status.
func (c *checker) expect(status mad.Status, trials ...trial) bool {
	ok := true
	for i, r := range c.try(trials) {
		if !r.Is(status) {
			ok = c.failf("%s: %v, expected %v", trials[i].what, r, status)
		}
	}
	return ok
}

// expectRefusal is expect for any status but success.
func (c *checker) expectRefusal(trials ...trial) {
	for i, r := range c.try(trials) {
		if !r.Answered || r.Status == mad.OK || r.Status&mad.Busy != 0 {
			c.failf("%s: %v, expected a refusal", trials[i].what, r)
		}
	}
}

// recordOf returns a reply's record, or fails the check.
func (c *checker) recordOf(what string, r sa.Reply, size int) ([]byte, bool) {
	record, err := r.Record(size)
	if err != nil {
		return nil, c.failf("%s: %v", what, err)
	}
	return record, true
}

// recordsOf returns a table's records, or fails the check.
func (c *checker) recordsOf(what string, r sa.Reply, size int) ([][]byte, bool) {
	records, err := r.Records(size)
	if err != nil {
		return nil, c.failf("%s: %v", what, err)
	}
	return records, true
}

// tableOf returns the table in the reply to a request for one, which must echo the first keySize bytes of the request.
func (c *checker) tableOf(what string, q *sa.Request, keySize int, r sa.Reply, size int) ([]byte, bool) {
	if c.unsupported(r) {
		return nil, false
	}
	record, ok := c.recordOf(what, r, size)
	if !ok {
		return nil, false
	}
	if f, differs := sa.Difference(q.Attribute(), record[:keySize], q.Record()[:keySize]); differs {
		return nil, c.failf("%s: the reply's %v is %s, expected %s", what, f, f.In(record), f.In(q.Record()))
	}
	return record[mad.TableOffset:], true
}

// field is a field of a record, with its value as text.
type field struct{ name, value string }

func (c *checker) sameFields(what string, want, got []field) {
	for i := range want {
		if want[i] != got[i] {
			c.failf("%s: %s is %s, expected %s", what, want[i].name, got[i].value, want[i].value)
		}
	}
}
