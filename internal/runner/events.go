package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/target"
)

// withEvents calls run, which is a phase from its first round on, and carries out the phase's
// events meanwhile. It returns once those that have begun are over. One that fails ends the run.
func (r *runner) withEvents(ctx context.Context, p job.Stage, run func(context.Context) error) error {
	if len(p.Events) == 0 {
		return run(ctx)
	}
	// Of the ranks that share a lab, the first acts on it.
	acts := r.Target.Name == target.Lab || r.plan.Rank.Index == 0
	for _, e := range p.Events {
		if acts {
			if err := r.Target.Fabric.Prepare(ctx, e.OnLab()); err != nil {
				return failed(ctx, e, err)
			}
		}
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	running, ended := context.WithCancel(ctx)
	begun := make([]bool, len(p.Events))
	var wg sync.WaitGroup
	r.starts.waiter = func(start time.Time) {
		r.fabric.due.Store(int32(len(p.Events)))
		// The cables and the SM each have their events in order, and do not wait for one another.
		for _, cables := range []bool{true, false} {
			wg.Go(func() {
				for i, e := range p.Events {
					if e.ActsOnNode() != cables {
						continue
					}
					waitUntil(running, start.Add(e.At))
					if running.Err() != nil {
						return
					}
					begun[i] = true
					if acts {
						if _, err := r.Target.Fabric.Do(ctx, e.OnLab()); err != nil {
							fail(failed(ctx, e, err))
						}
					}
					r.fabric.due.Add(-1)
				}
			})
		}
	}
	err := run(ctx)
	ended()
	if err != nil {
		fail(err)
	}
	wg.Wait()
	r.starts.waiter = nil
	r.fabric.due.Store(0)
	if i := slices.Index(begun, false); i >= 0 && ctx.Err() == nil {
		e := p.Events[i]
		r.Fail(fmt.Sprintf("phase %s ended before its %s at %s", p.Name, e.Action, human.Duration(int64(e.At))))
	}
	for i, e := range p.Events {
		if begun[i] && acts && e.OnLab().MovesCables() {
			r.unlinked = slices.DeleteFunc(r.unlinked, func(a lab.Action) bool { return a.Node == e.Node && (e.Port == 0 || a.Port == e.Port) })
			if e.Action == job.Unlink {
				r.unlinked = append(r.unlinked, lab.Action{Kind: lab.Relink, Node: e.Node, Port: e.Port})
			}
		}
	}
	return context.Cause(ctx)
}

func failed(ctx context.Context, e job.Event, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return exit.Unavailable(e.Failed(fmt.Errorf("%s: %w", e.Action, err)))
}

// relink plugs in the cables that events have left out, in a lab that outlives the run.
func (r *runner) relink() {
	var err error
	for _, relink := range r.unlinked {
		_, failure := r.Target.Fabric.Do(context.WithoutCancel(r.Cleanup), relink)
		err = errors.Join(err, failure)
	}
	if err != nil {
		r.Warn(err.Error())
	}
}
