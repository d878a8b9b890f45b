package osmtest

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"ibstress/mad"
)

func TestRefusalsPassOnTheModelAndAreNoPartOfAll(t *testing.T) {
	t.Parallel()
	r := newRig(Refusals, small(true))
	assertOutcomes(t, r.run(t))
	r.assertClean(t)
	r.Flow = All
	if slices.ContainsFunc(newSession(t.Context(), r.subnet, r.Config).steps(), func(s step) bool { return s.flow == "refusals" }) {
		t.Error("-f a has refusals")
	}
}

// refusalsWith returns a rig that has a fault during one check.
func refusalsWith(check string, f fault) *rig {
	r := newRig(Refusals, small(true))
	r.Begin = func(_, name string) {
		r.fault = nil
		if name == check {
			r.fault = f
		}
	}
	return r
}

func TestWhatIsNotRefusedIsNamed(t *testing.T) {
	t.Parallel()
	accept := func(request mad.Message, serve func(mad.Message) mad.Message) mad.Message {
		reply := serve(request)
		if reply.Status() != mad.OK {
			reply.SetStatus(mad.OK)
			reply.SetRecordSize(8)
		}
		return reply
	}
	r := newRig(Refusals, small(true))
	r.Begin = func(_, name string) {
		r.fault = accept
		if name == "set-up" || name == "clean-up" {
			r.fault = nil
		}
	}
	report := r.run(t)
	for check, says := range map[string]string{
		"unknown ports": "a Get NodeRecord (LID 49151)", "paths that cannot be": "rate code 60", "joins that do not fit": "another Q_Key",
		"creates that do not fit": "P_Key 0", "leaves that do not fit": "a state that the port lacks", "alias GUIDs": "the block after the last",
		"services": "without an ID", "subscriptions": "Subscribe is 2", "blocks out of range": "Block 200",
		"port numbers out of range": "InputPortNum 65",
	} {
		assertProblem(t, report, "refusals/"+check, says)
	}
}

func TestARefusalThatChangesSomethingIsFound(t *testing.T) {
	t.Parallel()
	joinAnyway := func(request mad.Message, serve func(mad.Message) mad.Message) mad.Message {
		reply := serve(request)
		request.SetMask(mad.JoinMask)
		serve(request)
		return reply
	}
	const check, group = "refusals/nothing has changed", "MCMemberRecord (MGID ff12:a01c:fe80:0:1234:abcd:0:c, PortGID fe80::2:c903:0:11)"
	assertProblem(t, refusalsWith("joins that do not fit", joinAnyway).run(t), check,
		"in the table of this port's memberships, the "+group+" has changed: JoinState was 1, and is 5")
	leaveAnyway := on(mad.Delete, mad.AttrMCMember, patched(func(q mad.Message) { q.Data()[48] = mad.FullMember }))
	assertProblem(t, refusalsWith("leaves that do not fit", leaveAnyway).run(t), check, group+" has gone")
	registerAnyway := on(mad.Set, mad.AttrService, patched(func(q mad.Message) {
		q.SetMask(wholeService)
		q.Data()[7] ^= 0x80 // an ID that no later Delete has
	}))
	assertProblem(t, refusalsWith("services", registerAnyway).run(t), check, "ServiceGID fe80::2:c903:0:11) has come")
}

func TestALockThatIsKeptNamesItsRequest(t *testing.T) {
	t.Parallel()
	locked := false
	r := refusalsWith("services", func(request mad.Message, serve func(mad.Message) mad.Message) mad.Message {
		if locked && request.Attribute() != mad.AttrClassPortInfo {
			return nil
		}
		locked = locked || request.Attribute() == mad.AttrService && request.Method() == mad.Delete
		return serve(request)
	})
	if _, err := Run(t.Context(), r.subnet, r.Config); !errors.Is(err, errHung) || !strings.Contains(err.Error(), "a Delete of an unknown service") {
		t.Errorf("the flow ended with %v", err)
	}
}
