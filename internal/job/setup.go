package job

import (
	"context"

	"ibstress/internal/option"
	"ibstress/internal/settings"
)

// SetupOnly is a Job that does all of its work in set-up, and has no phase to measure.
type SetupOnly func(ctx context.Context, s *Session, l *Load) error

// Options implements Job.
func (SetupOnly) Options() []option.Option { return nil }

// Check implements Job.
func (SetupOnly) Check(*settings.Run, *Load) error { return nil }

// Prepare calls the function.
func (f SetupOnly) Prepare(ctx context.Context, s *Session, l *Load) error { return f(ctx, s, l) }

// Work returns none.
func (SetupOnly) Work() Work { return Work{} }

// Finish implements Job.
func (SetupOnly) Finish(context.Context, *Session, *Load, bool) error { return nil }
