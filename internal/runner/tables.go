package runner

import (
	"context"
	"slices"

	"ibstress/internal/job"
	"ibstress/results"
)

// checkTables has a lab check its switches' own tables, if the run can have changed them or depends on them.
func (r *runner) checkTables(ctx context.Context) (err error) {
	for _, s := range r.whole {
		if expect := r.work[s].Expect; expect != nil {
			expect()
		}
	}
	groups := r.plan.ExpectedGroups()
	hasStorm := slices.ContainsFunc(r.plan.Sessions(), func(s *job.Session) bool { return s.Kind.Storm })
	hasEvents := r.plan.HasEvents()
	if !hasStorm && !hasEvents && groups == nil {
		return nil
	}
	r.fabric.checks, err = r.Target.Fabric.CheckTables(ctx, groups, r.fabric.began)
	if r.fabric.checks != nil {
		for _, f := range r.fabric.checks.Findings() {
			if hasStorm || hasEvents || f.Value > 0 || f.Name == results.FindingMulticastGap {
				r.Find(f.Name, f.Value, f.Text)
			}
		}
	}
	return err
}
