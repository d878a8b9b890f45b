package engine

import (
	"errors"
	"math"
	"slices"
	"time"
)

// Load is a stream of tasks with its own pacing and window.
type Load struct {
	Name     string
	Workload Workload
	// Ops names the operations.
	Ops []string
	// Tasks is the number of tasks in a round.
	Tasks int64
	// Exclusive keeps a task from starting its next round before it has ended this one.
	Exclusive bool
	// Lockstep keeps the tasks of an Exclusive load from starting a round before
	// all of their worker's have ended the last one. It cannot go with KeepOne.
	Lockstep bool
	// KeepOne leaves at least one task of an Exclusive load idle at all times,
	// if there are two: a group whose ports leave and join then never empties.
	KeepOne bool

	// NewDriver, if set, is called for each worker's share before the phase. Its Driver starts the
	// tasks and ends the load, in place of Rounds, Duration and Until. The load is then open-loop.
	NewDriver func(*Launcher) Driver
	// Fanout is the most tasks with one ID that a Driver has under way at once; 0 means 1.
	Fanout int
	// GiveUp, if not 0, is when the operations under way fail and the load ends, from the
	// start of the phase. The phase then does not wait for the responder to work off its queues.
	GiveUp time.Duration

	Pace
	// Timeout bounds one attempt, and Retries the further attempts.
	Timeout time.Duration
	Retries int
	// Policies, if set, has an entry for each of Ops, in place of Timeout and Retries.
	Policies []Policy
	// Wake, if not nil, is called when the Sleep of a task is over. It may set another.
	Wake func(*Task)
	// DetectLoss times a request out early once the responder has answered later ones of the load.
	// It suits a load whose requests all cost the same, and has no effect on a transport that is Capped.
	DetectLoss bool

	// Window limits the requests in flight on all workers together; 0 leaves it
	// to the engine. With Adapt it is the most that the engine may choose.
	Window int
	Adapt  bool
	// LatencyLimit, if not 0, keeps an adaptive window so small that its own queue cannot cause this latency.
	LatencyLimit time.Duration

	// Progress may be nil.
	Progress *Progress
}

// Forever is a number of retries that is never used up.
const Forever = math.MaxInt32

// Policy says how an operation is asked for.
type Policy struct {
	// Timeout is the wait after each copy.
	Timeout time.Duration
	// Copies, up to 255, is how often an attempt is sent, with one transaction id. A reply to
	// any copy ends the attempt. Each copy counts as a request, and all but the last as timed out.
	Copies int
	// Retries bounds the further attempts.
	Retries int
	// Backoff gives the pause before retry n, from 1. With nil there is none, even after BUSY.
	Backoff func(n int) time.Duration
	// Optional says that the operation is never a failure: it then ends as Expected.
	Optional bool
}

func (p Policy) invalid() bool {
	return p.Timeout <= 0 || p.Copies < 0 || p.Copies > math.MaxUint8 || p.Retries < 0
}

// These bound the tasks that are in memory together, and those that wait there for another round.
const (
	maxTasksAtOnce    = 1 << 24
	maxExclusiveTasks = 1 << 28
)

func (l *Load) driven() bool { return l.NewDriver != nil }

// openLoop reports whether operations are due whatever the responder does.
func (l *Load) openLoop() bool { return l.QPS > 0 || l.driven() }

func (l *Load) adaptive() bool { return l.Adapt && !l.openLoop() }

func (l *Load) fanout() int64 { return int64(max(l.Fanout, 1)) }

func (l *Load) check() error {
	switch {
	case l.Timeout <= 0 || len(l.Ops) == 0:
		return errors.New("needs a timeout and an operation")
	case l.Workload == nil:
		return errors.New("needs a workload")
	case min(l.Tasks, l.Rounds) < 0, min(l.Retries, l.Window, l.Fanout) < 0:
		return errors.New("has a negative count")
	case min(l.Duration, l.GiveUp, l.LatencyLimit) < 0:
		return errors.New("has a negative time")
	case l.QPS < 0 || math.IsNaN(l.QPS) || math.IsInf(l.QPS, 0):
		return errors.New("needs a rate that is a finite number, and not negative")
	case slices.Contains(l.Until, nil):
		return errors.New("lasts Until a load that has no Progress")
	case l.Exclusive && l.Rounds != 1 && l.Tasks > maxExclusiveTasks:
		return errors.New("has too many Exclusive tasks to remember their rounds")
	case l.Lockstep && l.KeepOne:
		return errors.New("cannot have both Lockstep and KeepOne")
	case l.Policies != nil && len(l.Policies) != len(l.Ops):
		return errors.New("needs a policy for each operation")
	case slices.ContainsFunc(l.Policies, Policy.invalid):
		return errors.New("has a policy without a timeout, with a negative number, or with more than 255 copies")
	case l.driven() && l.Tasks > maxTasksAtOnce/l.fanout():
		return errors.New("has more than 16,777,216 tasks at once")
	}
	return nil
}
