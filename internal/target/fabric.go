package target

import (
	"context"
	"errors"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/lab"
	"ibstress/results"
)

// Fabric acts on a target's cables and SMs, and says what has happened to them.
// A lab can do all of it, also for an ibstress that runs inside it; the model has only
// cables; and any other fabric is not ours to touch. lab.Lab documents the methods.
type Fabric interface {
	// GUIDs returns the CA ports if the target has made the fabric itself, and else nil.
	GUIDs() []uint64
	// Descriptions returns those of the ports' nodes, or nil.
	Descriptions() map[uint64]string
	// NodeOf returns the node that has a CA port, if its cables can be pulled.
	NodeOf(portGUID uint64) (node string, ok bool)

	Check(actions ...lab.Action) error
	Prepare(ctx context.Context, a lab.Action) error
	Do(ctx context.Context, a lab.Action) (lab.Takeover, error)

	Watch(notify func(fabric.Event)) (stop func(), err error)
	Status() lab.Status
	Stages() []results.Stage
	CheckTables(ctx context.Context, groups []fabric.Group, since time.Time) (*results.TableChecks, error)
	// Settle waits until the SM is idle, and reports whether it was within limit.
	Settle(ctx context.Context, limit time.Duration) bool
	Profile() (*lab.Profiler, error)
	// FindLeaks is for a fabric that is about to be closed.
	FindLeaks(ctx context.Context)
	Aliases() map[uint64][]uint64
	Close() error
}

// IdlePatience is how long to wait for an idle SM between runs. A run ends only once the SA has
// worked off its requests, but the SM may still be routing the groups that they changed.
const IdlePatience = 2 * time.Minute

// ErrNoLab is the answer of any fabric but a lab to an action.
var ErrNoLab = errors.New("ibstress stops an SM or pulls a cable only in a lab that it has started: use --target lab")

// IsLab reports whether the target is a lab, the run's own or the one that it runs in.
func (c Config) IsLab() bool { return c.Name == Lab || c.Name == Ibsim && attachedLab() != nil }

// CheckActions refuses the first action that the target could not do, before it is opened.
func (c Config) CheckActions(actions ...lab.Action) error {
	switch {
	case len(actions) == 0:
		return nil
	case c.Name == Lab:
		return c.Lab.CheckActions(actions...)
	case c.Name == Ibsim:
		if l := attachedLab(); l != nil {
			return l.Check(actions...)
		}
	}
	return ErrNoLab
}

// attachedLab returns the lab that this process runs in, or nil.
func attachedLab() Fabric {
	if l, ok := lab.Attach(); ok {
		return l
	}
	return nil
}

// foreign is a fabric that someone else runs.
type foreign struct{}

// foreignPause is the time that an SM of which nothing is known gets to become idle.
const foreignPause = time.Second

func (foreign) GUIDs() []uint64                           { return nil }
func (foreign) Descriptions() map[uint64]string           { return nil }
func (foreign) NodeOf(uint64) (string, bool)              { return "", false }
func (foreign) Check(...lab.Action) error                 { return ErrNoLab }
func (foreign) Prepare(context.Context, lab.Action) error { return ErrNoLab }
func (foreign) Status() lab.Status                        { return lab.Status{} }
func (foreign) Stages() []results.Stage                   { return nil }
func (foreign) Profile() (*lab.Profiler, error)           { return nil, ErrNoLab }
func (foreign) FindLeaks(context.Context)                 {}
func (foreign) Aliases() map[uint64][]uint64              { return nil }
func (foreign) Close() error                              { return nil }

func (foreign) Watch(func(fabric.Event)) (func(), error) { return nil, ErrNoLab }

func (foreign) CheckTables(context.Context, []fabric.Group, time.Time) (*results.TableChecks, error) {
	return nil, nil
}

func (foreign) Do(context.Context, lab.Action) (lab.Takeover, error) {
	return lab.Takeover{}, ErrNoLab
}

func (foreign) Settle(ctx context.Context, limit time.Duration) bool {
	select {
	case <-time.After(min(foreignPause, limit)):
	case <-ctx.Done():
	}
	return true
}
