// Package osmtest checks that a subnet administrator behaves, in the flows of
// OpenSM's osmtest. A flow is a list of checks, each of which passes, fails or
// is skipped for a reason.
package osmtest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"ibstress/internal/inventory"
	"ibstress/internal/sa"
	"ibstress/mad"
)

// Flow is osmtest's letter for a flow.
type Flow string

// The flows.
const (
	Create    Flow = "c"
	Validate  Flow = "v"
	Services  Flow = "s"
	Events    Flow = "e"
	Stress    Flow = "f"
	Multicast Flow = "m"
	QoS       Flow = "q"
	Traps     Flow = "t"
	All       Flow = "a"
	// Clean is no flow of osmtest's: it only removes what an earlier run with the same Tag left.
	Clean Flow = "clean"
)

// Config says what to check, and how.
type Config struct {
	Flow Flow
	// Tag marks all that the run makes, and is below 1<<31. It is the Q_Key of its groups.
	Tag  uint32
	PKey uint16

	// Wait is how long a trap, or the end of a lease, may be overdue.
	Wait time.Duration
	// Lease is the short service lease, in seconds.
	Lease uint32

	// Inventory is what Validate compares with. All takes one itself if it is nil.
	Inventory *inventory.Inventory
	// MaxLID ends a scan by LID; 0 asks a switch for the highest.
	MaxLID uint16
	// Paths is the most paths that are recorded or checked. With more, they are sampled.
	Paths int
	// OneQuery asks for all paths in a single table.
	OneQuery bool

	// MulticastMode and StressMode are from 1 to 4. Queries, if not 0, replaces the stress mode's count.
	MulticastMode, StressMode int
	Queries                   int64
	// QoSTables, if not nil, is given the tables that the QoS flow reads.
	QoSTables io.Writer

	// Cleanup is the context of the clean-up; nil means that nothing ends it.
	Cleanup context.Context
	// Begin and End, if not nil, hear of each check.
	Begin func(flow, name string)
	End   func(Check)

	// light keeps one request in flight unless told otherwise, and leftOut is the flows that All then lacks.
	light   bool
	leftOut []Flow
}

// step is a check that has yet to run.
type step struct {
	flow, name string
	run        func(*session)
}

func (c *Config) steps() []step {
	var steps []step
	add := func(flow Flow, more []step) {
		if c.runs(flow) {
			steps = append(steps, more...)
		}
	}
	add(Services, serviceSteps) // first, so that a lease runs out during the other flows
	if c.Flow == Create || c.Inventory == nil {
		add(Create, createSteps)
	}
	add(Validate, slices.Concat(validateSteps, recordSteps, subscriptionSteps))
	add(Multicast, multicastSteps(c.MulticastMode))
	add(QoS, qosSteps)
	add(Events, eventSteps)
	add(Traps, trapSteps)
	add(Services, leaseSteps)
	return append(steps, c.leftOutSteps()...)
}

// session is the state of a run.
type session struct {
	Subnet
	Config
	ctx context.Context
	// stopped is why the run cannot go on.
	stopped error
	report  *Report
	check   *Check

	capabilities uint16
	// knownNodes and knownPorts are what the SA has said, kept for later checks.
	knownNodes, knownPorts []inventory.Record
	taken                  *inventory.Inventory
	made                   made
	leaseBegan             time.Time
	groupsBefore           []mad.Member
}

// Run runs a flow but for its stress load, which is the runner's, and then removes what it made, even if ctx has ended. An
// error means that the flow was not finished; the report has the checks until then.
func Run(ctx context.Context, subnet Subnet, c Config) (*Report, error) {
	s := &session{Subnet: subnet, Config: c, ctx: ctx, report: NewReport(c.Flow)}
	if c.Flow == Clean {
		s.made = madeAnything()
	}
	for _, st := range slices.Concat([]step{{"sa", "class port info", (*session).classPortInfo}}, c.steps()) {
		if s.stopped == nil {
			s.stopped = context.Cause(ctx)
		}
		if s.stopped == nil {
			s.run(st)
		}
	}
	err := s.stopped
	if s.made.anything() {
		s.ctx, s.stopped = cmp.Or(c.Cleanup, context.WithoutCancel(ctx)), nil
		s.run(step{"sa", "clean-up", (*session).cleanUp})
		s.report.LeftBehind = s.check.Outcome != Pass
		if err == nil {
			err = s.stopped
		}
	}
	s.report.Finish(err)
	if s.Flow == Create && s.report.OK() {
		s.report.Inventory = s.taken
	}
	return s.report, err
}

func (s *session) run(st step) {
	if s.Begin != nil {
		s.Begin(st.flow, st.name)
	}
	s.check = &Check{Flow: st.flow, Name: st.name, Outcome: Pass}
	start := time.Now()
	st.run(s)
	if s.stopped != nil { // what the check made of the missing replies means nothing
		*s.check = Check{Flow: st.flow, Name: st.name, Outcome: Skip, Detail: "interrupted"}
		if s.ctx.Err() == nil {
			s.failf("%v", s.stopped)
		}
	}
	if s.check.Outcome == Fail {
		s.check.Detail = ""
	}
	s.check.DurationNS = int64(time.Since(start))
	s.report.Add(*s.check)
	if s.End != nil {
		s.End(*s.check)
	}
}

// failf fails the check. It returns false, for callers that report success.
func (s *session) failf(format string, args ...any) bool {
	s.check.Outcome = Fail
	if s.check.ProblemCount++; s.check.ProblemCount <= maxProblems {
		s.check.Problems = append(s.check.Problems, fmt.Sprintf(format, args...))
	}
	return false
}

func (s *session) failed() bool { return s.check.Outcome == Fail || s.stopped != nil }

func (s *session) skip(reason string) {
	if s.check.Outcome != Fail {
		s.check.Outcome, s.check.Detail = Skip, reason
	}
}

// note says what a check saw, if it passes.
func (s *session) note(detail string) {
	if s.check.Outcome == Pass {
		s.check.Detail = detail
	}
}

// lacksRMPP skips the check if tables come cut.
func (s *session) lacksRMPP() bool {
	if !s.RMPP {
		s.skip(NeedsRMPP)
	}
	return !s.RMPP
}

// unsupported skips the check if a reply says that the SM lacks an optional record.
func (s *session) unsupported(r sa.Reply) bool {
	lacks := r.Is(mad.Unsupported) || r.Is(mad.BadMethod)
	if lacks {
		s.skip("the SM lacks this record: " + r.String())
	}
	return lacks
}

// sleep waits, and reports whether the run goes on.
func (s *session) sleep(d time.Duration) bool {
	select {
	case <-s.ctx.Done():
		s.stopped = context.Cause(s.ctx)
	case <-time.After(d):
	}
	return s.stopped == nil
}

func (s *session) classPortInfo() {
	info, ok := s.recordOf("ClassPortInfo", s.ask(sa.Get(mad.AttrClassPortInfo, 0, nil)), mad.ClassPortInfoSize)
	if !ok {
		return
	}
	if info[0] != 1 || info[1] != mad.ClassVersion {
		s.failf("ClassPortInfo: base version %d and class version %d, expected 1 and %d", info[0], info[1], mad.ClassVersion)
	}
	s.capabilities = mad.CapabilitiesOf(info)
	s.note(fmt.Sprintf("capabilities 0x%04x", s.capabilities))
}
