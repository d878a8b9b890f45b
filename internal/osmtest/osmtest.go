// Package osmtest checks that a subnet administrator behaves, in the flows of
// OpenSM's osmtest. A flow is a list of checks, each of which passes, fails or
// is skipped for a reason.
package osmtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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
	// Refusals is for labs, and no part of All.
	Refusals Flow = "r"
	// Gate is All and Refusals, less what would take long or is known to crash OpenSM.
	// It adds the checks that only a lab can bear: of ranges of LIDs, of alias GUIDs and of multicast trees.
	Gate Flow = "gate"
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
	run        func()
}

// session is what all checks of a run share.
type session struct {
	checker
	Subnet
	Config
	report *Report

	capabilities uint16
	made         made
	view         *fabricView
	groups       *ownGroups

	// These flows are needed at the run's end too.
	inventory *inventoryChecks
	services  *serviceChecks
	events    *eventChecks
}

func newSession(ctx context.Context, subnet Subnet, c Config) *session {
	s := &session{checker: checker{client: subnet.Client, ctx: ctx}, Subnet: subnet, Config: c}
	s.report = NewReport(c.Flow)
	s.view = &fabricView{session: s}
	s.groups = &ownGroups{s}
	s.inventory = &inventoryChecks{session: s}
	s.services = &serviceChecks{session: s}
	s.events = &eventChecks{s}
	if c.Flow == Clean {
		s.made = madeAnything()
	}
	return s
}

// steps returns the run's checks, but for the clean-up.
func (s *session) steps() []step {
	steps := []step{{"sa", "class port info", s.classPortInfo}}
	add := func(flow Flow, more []step) {
		if s.runs(flow) {
			steps = append(steps, more...)
		}
	}
	add(Services, s.services.steps()) // first, so that a lease runs out during the other flows
	if s.Flow == Create || s.Inventory == nil {
		add(Create, s.inventory.createSteps())
	}
	add(Validate, s.inventory.validateSteps())
	add(Validate, (&recordChecks{s}).steps())
	add(Validate, s.events.subscriptionSteps())
	add(Refusals, (&refusalChecks{session: s}).steps()) // while the broadcast group may still lack a full member
	add(Multicast, (&multicastChecks{session: s}).steps())
	add(QoS, (&qosChecks{s}).steps())
	add(Events, s.events.eventSteps())
	add(Gate, s.events.rangeSteps())
	add(Gate, (&aliasChecks{s}).steps())
	add(Traps, s.events.trapSteps())
	add(Gate, (&treeChecks{s}).steps())
	add(Services, s.services.leaseSteps())
	return append(steps, s.leftOutSteps()...)
}

// Run runs a flow but for its stress load, which is the runner's, and then removes what it made, even
// if ctx has ended. An error means that the flow was not finished; the report has the checks until then.
func Run(ctx context.Context, subnet Subnet, c Config) (*Report, error) {
	s := newSession(ctx, subnet, c)
	for _, st := range s.steps() {
		if s.stopped == nil {
			s.stopped = context.Cause(ctx)
		}
		if s.stopped == nil {
			s.run(st)
		}
	}
	err := s.stopped
	if s.made.anything() && !errors.Is(err, errHung) {
		s.ctx = cmp.Or(c.Cleanup, context.WithoutCancel(ctx))
		s.stopped = nil
		s.run(step{"sa", "clean-up", s.cleanUp})
		s.report.LeftBehind = s.check.Outcome != Pass
		if err == nil {
			err = s.stopped
		}
	}
	s.report.Finish(err)
	if s.Flow == Create && s.report.OK() {
		s.report.Inventory = s.inventory.taken
	}
	return s.report, err
}

func (s *session) run(st step) {
	if s.Begin != nil {
		s.Begin(st.flow, st.name)
	}
	s.check = &Check{Flow: st.flow, Name: st.name, Outcome: Pass}
	start := time.Now()
	st.run()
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

// lacksRMPP skips the check if tables come cut.
func (s *session) lacksRMPP() bool {
	if !s.RMPP {
		s.skip(NeedsRMPP)
	}
	return !s.RMPP
}

func (s *session) classPortInfo() {
	info, ok := s.recordOf("ClassPortInfo", s.ask(sa.Get(mad.AttrClassPortInfo, 0, nil)), mad.ClassPortInfoSize)
	if !ok {
		return
	}
	if info[0] != 1 || info[1] != mad.ClassVersion {
		s.failf("ClassPortInfo: base version %d and class version %d, expected 1 and %d",
			info[0], info[1], mad.ClassVersion)
	}
	s.capabilities = mad.CapabilitiesOf(info)
	s.note(fmt.Sprintf("capabilities 0x%04x", s.capabilities))
}

func (s *session) gidOf(guid uint64) mad.GID { return mad.MakeGID(s.GID.Prefix(), guid) }
