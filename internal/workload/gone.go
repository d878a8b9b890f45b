package workload

import (
	"context"
	"sync/atomic"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/ring"
)

// causeGone is the failure of a port that the SM knew when the run began.
const causeGone = "left the fabric during the run: the SM no longer knew it"

// departures tracks the port that is gone when a request fails: a path has two ends,
// and the one that asked is mostly the healthy one. Ports are indices into a
// roster's all. Workers may use it side by side.
type departures []struct {
	suspect, gone atomic.Bool
	// peer is 1 more than the far end of the first path that the port was refused.
	peer atomic.Int32
}

// noPath notes a refused path, and reports whether a port that is gone explains it.
func (b departures) noPath(from, to int) (explained bool) {
	b[from].suspect.Store(true)
	b[to].suspect.Store(true)
	if b[from].gone.Load() || b[to].gone.Load() {
		return true
	}
	b[from].peer.CompareAndSwap(0, int32(to+1))
	return false
}

// excuses reports whether a port's refused path led to a port that is gone.
func (b departures) excuses(port int) bool {
	peer := b[port].peer.Load()
	return peer > 0 && b[peer-1].gone.Load()
}

// unexplained returns a refused path of which neither end is gone.
func (b departures) unexplained() (from, to int, ok bool) {
	for from := range b {
		if peer := b[from].peer.Load(); peer > 0 && !b[from].gone.Load() && !b.excuses(from) {
			return from, int(peer - 1), true
		}
	}
	return 0, 0, false
}

// judge weighs the reply to a request that locate has filled.
func (b departures) judge(t *engine.Task, reply []byte, port int) engine.Verdict {
	if mad.Status(t.Status) == mad.NoRecords {
		b[port].gone.Store(true)
	}
	return judgeLookUp(t, reply, mad.PathSize)
}

// check asks the SA whether it still knows the suspects.
func (b departures) check(ctx context.Context, r *requests, f *roster) error {
	var suspects []int
	for port := range b {
		if b[port].suspect.Load() && !b[port].gone.Load() {
			suspects = append(suspects, port)
		}
	}
	if len(suspects) == 0 {
		return nil
	}
	_, err := r.session.Pass(ctx, "find-gone", each(len(suspects), []string{"path"}, &sa.Steps{
		OnFill:  func(t *engine.Task, request *ring.MAD) { r.locate(request, &f.all[suspects[t.ID]]) },
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict { return b.judge(t, reply, suspects[t.ID]) },
	}))
	return err
}

// report names the ports that are gone, and clears those that only asked for a path to one.
func (b departures) report(s *job.Session, f *roster, asked failures) {
	elsewhere, cause := 0, causeGone
	if s.Run.SMChanges() > 0 {
		cause += ", or the new one hides it from the local port, as under SELF=full"
	}
	for port := range b {
		i := port - f.first
		switch mine, gone := i >= 0 && i < len(f.mine), b[port].gone.Load(); {
		case gone && mine:
			s.FailPort(f.all[port].guid, cause)
			asked[i].Store(fine)
		case gone:
			elsewhere++
		case mine && b.excuses(port):
			if failure, _ := asked.at(i); failure.refusedWith(mad.NoRecords) {
				asked[i].Store(fine)
			}
		}
	}
	if elsewhere > 0 {
		s.Warn("paths failed because " + human.Plural(elsewhere, "port") + " of other ranks left the fabric")
	}
}
