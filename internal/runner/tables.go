package runner

import (
	"context"
	"slices"

	"ibstress/internal/job"
)

// checkTables has a lab check its switches' own tables, if the run can have changed them or depends on them.
func (r *runner) checkTables(ctx context.Context) (err error) {
	groups := r.plan.ExpectedGroups()
	hasStorm := slices.ContainsFunc(r.plan.Sessions(), func(s *job.Session) bool { return s.Kind.Storm })
	hasEvents := slices.ContainsFunc(r.plan.Stages, func(stage job.Stage) bool { return len(stage.Events) > 0 })
	if !hasStorm && !hasEvents && groups == nil {
		return nil
	}
	r.fabric.checks, err = r.Target.Fabric.CheckTables(ctx, groups, r.fabric.began)
	if r.fabric.checks != nil {
		for _, f := range r.fabric.checks.Findings() {
			r.Find(f.Name, f.Value, f.Text)
		}
	}
	return err
}
