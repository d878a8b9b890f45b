package workload

import (
	"context"
	"fmt"
	"sync/atomic"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/ring"
)

// mlidWatch follows the MLIDs that an SA hands out. Workers use it side by side.
type mlidWatch struct {
	seen    [0xffff - mad.FirstMLID]atomic.Bool
	created atomic.Int64
	// refusal is the first refusal's status, and above it the groups created until then.
	refusal atomic.Int64
}

func (w *mlidWatch) saw(mlid uint16) {
	if seen := &w.seen[mlid-mad.FirstMLID]; !seen.Load() {
		seen.Store(true)
	}
}

func (w *mlidWatch) refused(status mad.Status) {
	w.refusal.CompareAndSwap(0, w.created.Load()<<16|int64(status))
}

func (w *mlidWatch) distinct() (mlids []uint16) {
	for i := range w.seen {
		if w.seen[i].Load() {
			mlids = append(mlids, mad.FirstMLID+uint16(i))
		}
	}
	return mlids
}

func (w *mlidWatch) report(s *job.Session) {
	n := len(w.distinct())
	s.Find("distinct_mlids", float64(n), fmt.Sprintf("%s created, on %s", human.Plural(w.created.Load(), "group"), human.Plural(n, "distinct MLID")))
	if refusal := w.refusal.Load(); refusal != 0 {
		s.Find("first_refusal", float64(refusal>>16),
			fmt.Sprintf("the first refusal, %v, came after %s had been created", mad.Status(refusal), human.Plural(refusal>>16, "group")))
	}
}

// findLeaks asks which MLIDs still belong to a group that is ours, and so has no member left.
func (w *mlidWatch) findLeaks(ctx context.Context, s *job.Session, ours func(mad.GID) bool) error {
	mlids := w.distinct()
	if len(mlids) == 0 {
		return nil
	}
	var leaked atomic.Int64
	load, err := s.Pass(ctx, "verify", firmly(each(len(mlids), []string{"get"}, &sa.Steps{
		OnFill: func(t *engine.Task, request *ring.MAD) {
			// With the SA's key the reply would list members, and so leave an empty group out.
			(&mad.Member{MLID: mlids[t.ID]}).Put(mad.Request(request, mad.Get, mad.AttrMCMember, mad.MemberMLID, 0).Data())
		},
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict {
			if mad.Status(t.Status) == mad.TooManyRecords { // others' groups may share an MLID
				return engine.VerdictExpected
			}
			verdict := judgeLookUp(t, reply, mad.MemberSize)
			if verdict == engine.VerdictSucceeded && ours(*mad.MemberMGIDOf(mad.Message(reply).Data())) {
				leaked.Add(1)
			}
			return verdict
		},
	})))
	switch n, unchecked := leaked.Load(), int64(len(mlids))-succeeded(load); {
	case n > 0:
		s.Find("leaked_mlids", float64(n), human.Plural(n, "MLID")+" stayed taken after the last member had left")
		s.Fail("MLID leak: the SM does not free the MLID of a group that has emptied")
	case unchecked > 0:
		s.Fail("the SA did not answer the final check of " + human.Plural(unchecked, "MLID"))
	default:
		s.Find("leaked_mlids", 0, "every MLID was free again at the end")
	}
	return err
}
