package job

import (
	"errors"
	"fmt"
	"slices"

	"ibstress/engine"
	"ibstress/internal/lab"
	"ibstress/results"
)

// The exit codes.
const (
	ExitOK          = 0
	ExitFailed      = 1
	ExitUsage       = 2
	ExitUnavailable = 3
	ExitLimit       = 4
	ExitInterrupted = 130
)

// ErrInterrupted is the cause of a context that a signal has ended.
var ErrInterrupted = errors.New("interrupted")

// ExitError is an error with the exit code that it calls for.
type ExitError struct {
	Code int
	// Err is nil if the outputs have said all.
	Err error
}

func (e *ExitError) Error() string {
	if e.Err == nil {
		return fmt.Sprint("exit ", e.Code)
	}
	return e.Err.Error()
}

func (e *ExitError) Unwrap() error { return e.Err }

// withCode gives err a code, unless it is nil or calls for one already.
func withCode(code int, err error) error {
	if err == nil || Code(err) != ExitFailed {
		return err
	}
	return &ExitError{Code: code, Err: err}
}

// Usage marks an error as a bad flag or input.
func Usage(err error) error { return withCode(ExitUsage, err) }

// Usagef is Usage of fmt.Errorf.
func Usagef(format string, args ...any) error { return Usage(fmt.Errorf(format, args...)) }

// Unavailable marks an error as a missing device, permission or answer.
func Unavailable(err error) error { return withCode(ExitUnavailable, err) }

// Code returns the exit code that an error calls for.
func Code(err error) int {
	var exit *ExitError
	switch {
	case err == nil:
		return ExitOK
	case errors.Is(err, ErrInterrupted):
		return ExitInterrupted
	case errors.As(err, &exit):
		return exit.Code
	case errors.Is(err, lab.ErrBadConfig):
		return ExitUsage
	case errors.Is(err, engine.ErrSilent):
		return ExitUnavailable
	}
	return ExitFailed
}

// ResultCode returns the exit code of a run that ended with r and err. A missed
// limit counts before a failure, since it is what the user asked about.
func ResultCode(r *results.Result, err error) int {
	switch {
	case err != nil:
		return Code(err)
	case slices.ContainsFunc(r.Requirements, func(q results.Requirement) bool { return !q.Met }):
		return ExitLimit
	case !r.Verdict().Good:
		return ExitFailed
	}
	return ExitOK
}
