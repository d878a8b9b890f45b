package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/results"
)

// foreignSM follows the SM of a fabric that is no lab, and so reports nothing by itself.
type foreignSM struct {
	lid uint16
	// info is its SMInfoRecord, or zero if it gives none; asked says that it has been asked for.
	info  mad.SMInfo
	asked bool
	// changes are timed when they were noticed, after the phase in which they came.
	changes []results.Event
}

// follow notes a change if the local port has been given another SM.
func (f *foreignSM) follow(lid uint16) {
	if lid != 0 && lid != f.lid {
		f.lid, f.info = lid, mad.SMInfo{}
		f.changed()
	}
}

func (f *foreignSM) changed() {
	f.changes = append(f.changes, results.Event{Name: lab.SMMaster, Time: time.Now(), Node: fmt.Sprint("LID ", f.lid)})
}

// identifySM asks a foreign SM who it is: before the first phase, and after one in which requests
// timed out. An SM that restarts keeps its LID and GUID, but counts its activity from 0 again.
func (r *runner) identifySM(ctx context.Context, loads []*job.Session, after *results.Phase) error {
	w := r.fabric
	i := slices.IndexFunc(loads, func(s *job.Session) bool { return !isVerbs(s) })
	if i < 0 || w.foreign == nil || !w.foreign.worthAsking(after) {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.foreign
	f.follow(r.Target.SMLID())
	q := sa.Question{Phase: "probe-sm", Op: "sminfo", Size: mad.SMInfoSize}
	request := sa.GetLike(mad.AttrSMInfo, mad.ByLID, &mad.SMInfo{LID: f.lid})
	request.Put(&q.Request, r.plan.SMKey)
	reply, err := r.ownClient(loads[i]).Ask(ctx, q)
	f.asked = true
	if reply == nil || reply.Status() != mad.OK {
		return err
	}
	info := mad.ParseSMInfo(reply.Data())
	// The count has 32 bits, and may wrap around.
	restarted := info.ActCount < f.info.ActCount && info.ActCount-f.info.ActCount > 1<<24
	if f.info.GUID != 0 && (info.GUID != f.info.GUID || restarted) {
		f.changed()
	}
	f.info = info
	return err
}

func (f *foreignSM) worthAsking(after *results.Phase) bool {
	if after == nil {
		return !f.asked
	}
	return f.info.GUID != 0 && hadTimeouts(after)
}

func hadTimeouts(p *results.Phase) bool {
	return slices.ContainsFunc(p.Loads, func(l results.Load) bool {
		return slices.ContainsFunc(l.Ops, func(op results.Op) bool { return op.Requests.TimedOut > 0 })
	})
}
