package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/option"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/results"
	"ibstress/ring"
)

// Session is a load's view of its run. Its methods are for Check, Prepare and the
// functions given to Finally, and but for Request not for workers.
type Session struct {
	// Pace is the load with its shared settings, as they were given.
	Pace Paced
	Kind Kind

	// The rest is for the built-in loads. During Check there is only the Plan.
	Plan   *Plan
	Run    *Run
	Client *sa.Client

	finally []func(ctx context.Context, whole bool) error
	verbs   *VerbsLoad
	// expected has the members of each MLID.
	expected map[uint16][]uint64
	wrong    wrongAnswers
}

// canaryQPS is the rate of a canary that is given none.
const canaryQPS = 50

func newSession(p *Plan, pace Paced) *Session {
	kind := pace.Kind()
	pace.Name = cmp.Or(pace.Name, kind.Name)
	pace.Window = cmp.Or(pace.Window, kind.Window)
	if pace.Canary {
		pace.QPS = cmp.Or(pace.QPS, canaryQPS)
	}
	return &Session{Pace: pace, Kind: kind, Plan: p}
}

// Options returns the load's own settings, and then the shared ones.
func (s *Session) Options() option.List {
	return slices.Concat(s.Kind.Options, s.Pace.Options(!s.Kind.Verbs))
}

func (s *Session) check() error {
	if err := s.Options().Check(); err != nil {
		return err
	}
	if _, nested := s.Pace.Load.(Paced); nested {
		return errors.New("a Paced load cannot be paced again")
	}
	if s.Guarded() && !s.Kind.Safe {
		return fmt.Errorf("%s may change the SA's records, and nothing undoes that; on a real fabric it needs --force",
			s.Kind.Name)
	}
	if s.Pace.Arrivals == Poisson && s.Pace.QPS == 0 {
		return errors.New("--arrivals poisson needs a rate: add --qps")
	}
	if checker, ok := s.Pace.Load.(Checker); ok {
		return checker.Check(s)
	}
	return nil
}

// Timeout returns that of one attempt.
func (s *Session) Timeout() time.Duration {
	return cmp.Or(s.Pace.Timeout, s.Kind.Timeout, DefaultTimeout)
}

// Retries returns how many further attempts an operation has.
func (s *Session) Retries() int { return *cmp.Or(s.Pace.Retries, new(defaultRetries)) }

// Seed returns that of the load's random choices.
func (s *Session) Seed() uint64 { return *cmp.Or(s.Pace.Seed, new(uint64(defaultSeed))) }

// Guarded reports whether the run may be on a production fabric, and must not harm it.
func (s *Session) Guarded() bool { return s.Plan.Guarded() || s.Run != nil && s.Run.guarded() }

// PKey returns the run's partition, as a full member's key.
func (s *Session) PKey() uint16 { return s.Plan.FullPKey() }

// LocalGID returns the GID of the port that requests leave from.
func (s *Session) LocalGID() mad.GID { return s.GID(s.Run.Target.Local.GUID) }

// GID returns the GID that a port has on the local subnet.
func (s *Session) GID(guid uint64) mad.GID { return s.Run.Target.Local.GID(guid) }

// Request overwrites m with a request that has the SA's key, and returns its record, which is all zero.
func (s *Session) Request(m *ring.MAD, method mad.Method, attribute mad.Attribute, mask mad.Mask) []byte {
	return mad.Request(m, method, attribute, mask, s.Plan.SMKey).Data()
}

// Ask sends one request in an unmeasured phase of that name. The reply may have any status, and is nil if none came.
func (s *Session) Ask(ctx context.Context, phase, op string, request *ring.MAD) (mad.Message, error) {
	return s.Client.Ask(ctx, sa.Question{Phase: phase, Op: op, Request: *request})
}

// Pass runs one round of set-up, verification or clean-up as an unmeasured phase of that name.
func (s *Session) Pass(ctx context.Context, phase string, load *engine.Load) (results.Load, error) {
	return s.Client.Pass(ctx, phase, load)
}

// Finally adds a function that verifies, cleans up or reports when the run ends, even after an
// error; the last one added comes first. whole says that the load ran to its end. Only a second
// interrupt ends its context.
func (s *Session) Finally(finish func(ctx context.Context, whole bool) error) {
	s.finally = append(s.finally, finish)
}

// Finish calls what Finally was given, and returns the first error. It is for the runner.
func Finish(ctx context.Context, s *Session, whole bool) (err error) {
	for _, finish := range slices.Backward(s.finally) {
		err = cmp.Or(err, finish(ctx, whole))
	}
	s.reportWrongAnswers()
	return err
}

// Warn prints a warning and keeps it in the result, once.
func (s *Session) Warn(text string) { s.Run.Warn(text) }

// Announce says what the load is about to do, on a real fabric only.
func (s *Session) Announce(text string) { s.Run.Announce(text) }

// Find records a fact that the load has found. Its name is a stable key, and its text a sentence.
func (s *Session) Find(name string, value float64, text string) { s.Run.Find(name, value, text) }

// Fail records a failure that is no single port's.
func (s *Session) Fail(text string) { s.Run.Fail(text) }

// FailPort names a port for which something failed for good. Its first cause stays.
// A canary only samples the ports, so its failures are its own.
func (s *Session) FailPort(guid uint64, cause string) {
	if !s.IsBystander() {
		s.Run.failPort(guid, cause)
	} else if !s.Run.failedCanaries[s] {
		s.Run.failedCanaries[s] = true
		s.Fail(fmt.Sprintf("canary %s: port %s: %s", s.Pace.Name, human.GUID(guid), cause))
	}
}

// Unreached notes that the load has ended before so many ports had their turn.
func (s *Session) Unreached(n int) {
	if ports := &s.Run.Result.Ports; !s.IsBystander() {
		ports.Unreached = max(ports.Unreached, n)
	}
}

// IsBystander reports whether the load is a canary beside others, and so does not speak for the run's ports.
func (s *Session) IsBystander() bool {
	return s.Pace.Canary && slices.ContainsFunc(s.Plan.Sessions(), func(other *Session) bool { return !other.Pace.Canary })
}
