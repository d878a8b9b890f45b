// Package exit gives each error and result its exit code.
package exit

import (
	"errors"
	"fmt"

	"ibstress/engine"
	"ibstress/results"
)

// The exit codes.
const (
	CodeOK          = 0
	CodeFailed      = 1
	CodeUsage       = 2
	CodeCannotJudge = 2
	CodeUnavailable = 3
	CodeLimit       = 4
	CodeInterrupted = 130
)

// ErrInterrupted is the cause of a context that a signal has ended.
var ErrInterrupted = errors.New("interrupted")

// Error is an error with the exit code that it calls for.
type Error struct {
	Code int
	// Err is nil if the outputs have said all.
	Err error
}

func (e *Error) Error() string {
	if e.Err == nil {
		return fmt.Sprint("exit ", e.Code)
	}
	return e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// withCode gives err a code, unless it is nil or calls for one already.
func withCode(code int, err error) error {
	if err == nil || Code(err) != CodeFailed {
		return err
	}
	return &Error{Code: code, Err: err}
}

// Usage marks an error as a bad flag or input.
func Usage(err error) error { return withCode(CodeUsage, err) }

// Usagef is Usage of fmt.Errorf.
func Usagef(format string, args ...any) error { return Usage(fmt.Errorf(format, args...)) }

// Unavailable marks an error as a missing device, permission or answer.
func Unavailable(err error) error { return withCode(CodeUnavailable, err) }

// Code returns the exit code that an error calls for.
func Code(err error) int {
	var coded *Error
	switch {
	case err == nil:
		return CodeOK
	case errors.Is(err, ErrInterrupted):
		return CodeInterrupted
	case errors.As(err, &coded):
		return coded.Code
	case errors.Is(err, engine.ErrSilent):
		return CodeUnavailable
	}
	return CodeFailed
}

// Ending returns what a result records of the error that cut its run short.
func Ending(err error) results.Ending {
	switch Code(err) {
	case CodeOK:
		return ""
	case CodeInterrupted:
		return results.Interrupted
	case CodeUnavailable:
		return results.Unavailable
	}
	return results.Aborted
}

// ResultCode returns the exit code of a run that ended with r and err. Without
// an error it takes what cut the run short from the result, as for merged ranks.
func ResultCode(r *results.Result, err error) int {
	switch {
	case err != nil:
		return Code(err)
	case r.EndedBy == results.Interrupted:
		return CodeInterrupted
	case r.EndedBy == results.Unavailable:
		return CodeUnavailable
	case r.EndedBy == results.Aborted:
		return CodeFailed
	}
	return VerdictCode(r.Verdict().Gravest)
}

// VerdictCode returns the exit code for the gravest finding of a run, a study or a comparison.
func VerdictCode(gravest results.Effect) int {
	switch gravest {
	case results.Missed:
		return CodeLimit
	case results.Failure:
		return CodeFailed
	case results.Undecided:
		return CodeCannotJudge
	}
	return CodeOK
}

// With ends a command with a code, and prints nothing more.
func With(code int) error {
	if code == CodeOK {
		return nil
	}
	return &Error{Code: code}
}
