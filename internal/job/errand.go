package job

import (
	"context"

	"ibstress/internal/option"
)

// Errand is a Job that does all of its work in set-up, and has no phase to measure.
type Errand func(ctx context.Context, s *Session, l *Load) error

// Options implements Job.
func (Errand) Options() []option.Option { return nil }

// Check implements Job.
func (Errand) Check(*Settings, *Load) error { return nil }

// Prepare runs the errand.
func (e Errand) Prepare(ctx context.Context, s *Session, l *Load) error { return e(ctx, s, l) }

// Work returns none.
func (Errand) Work() Work { return Work{} }

// Finish implements Job.
func (Errand) Finish(context.Context, *Session, *Load, bool) error { return nil }
