package ibstress

import (
	"context"

	"ibstress/internal/job"
	"ibstress/internal/workload"
	"ibstress/mad"
)

// Load is a stream of operations: a built-in one, or your own. It has two methods:
//
//	Kind() Kind
//	Prepare(ctx context.Context, s *Session) (Work, error)
//
// Prepare sets up, and returns what to measure: from [EachPort], or with an
// engine.Workload of your own. A value holds only settings, and may serve any
// number of runs. With a method Check(*Session) error, it can refuse its
// settings before anything is sent, and with Explain(*Session) Effects say
// in a dry run what it would do.
type Load = job.Load

// What a load implements and uses.
type (
	// Kind names a load, and says whether it is Safe on a production fabric.
	Kind = job.Kind
	// Session is a load's view of its run: its ports, the SA, and the result.
	Session = job.Session
	// Work is a load ready to run.
	Work = job.Work
	// Effects is what a load does to a fabric, in words.
	Effects = job.Effects
	// Op is one kind of request: how to fill it, how to judge its reply, and what follows.
	Op = workload.Op
	// Port is a CA port of the run.
	Port = workload.Port
	// Method is what a request asks the SA to do.
	Method = mad.Method
)

// The methods of an Op.
const (
	Get      = mad.Get
	Set      = mad.Set
	GetTable = mad.GetTable
	Delete   = mad.Delete
)

// EachPort returns the work in which every port starts with the first operation in each round.
// A port whose operation fails is named in the result.
func EachPort(ctx context.Context, s *Session, ops ...Op) (Work, error) {
	return workload.EachPort(ctx, s, ops...)
}

// RegisterLoad makes a load's name work as a built-in load's does, in Run and
// as a profile's kind, with every target, shared flag and output.
func RegisterLoad(load Load) error { return workload.Register(load) }

// Register is RegisterLoad for a load that is only [EachPort].
// On a real fabric, one with a Set or a Delete needs --force.
func Register(name string, ops ...Op) error {
	load, err := workload.NewSequence(name, ops)
	if err != nil {
		return err
	}
	return RegisterLoad(load)
}
