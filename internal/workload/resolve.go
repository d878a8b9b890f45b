package workload

import (
	"context"
	"math/rand/v2"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/mad"
	"ibstress/internal/sa"
	"ibstress/ring"
)

// endpoint is a port that the SA has a path to.
type endpoint struct {
	guid uint64
	lid  uint16
}

// fabric is the ports of a run that the SM knows. One that it does not know
// would fail every pair that it is in, and with it healthy ports.
type fabric struct {
	// all is those of all ranks, and mine this rank's, which begin at all[first].
	all, mine []endpoint
	first     int
	// listed counts this rank's ports, known or not.
	listed int
}

// resolve asks for the path to every port, and names this rank's ports that have none.
func (r *requests) resolve(ctx context.Context, s *job.Session, l *job.Load) (fabric, error) {
	ports, err := s.Ports.For(ctx, l)
	if err != nil {
		return fabric{}, err
	}
	found, failed := make([]endpoint, len(ports.All)), make(failures, len(ports.All))
	_, err = l.Client.Pass(ctx, "resolve", each(len(ports.All), []string{"path"}, &sa.Steps{
		OnFill: func(t *engine.Task, request *ring.MAD) { r.path(request, r.local, ports.All[t.ID]) },
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict {
			if mad.Status(t.Status) == mad.NoRecords {
				return engine.VerdictExpected
			}
			verdict := judgePath(t, reply, r.local, ports.All[t.ID])
			if verdict == engine.VerdictSucceeded {
				_, found[t.ID].lid = mad.PathLIDsOf(mad.Message(reply).Data())
				found[t.ID].guid = ports.All[t.ID]
			}
			return verdict
		},
		OnNext: func(t *engine.Task, end engine.End) bool {
			failed.note(int(t.ID), stepPath, t, end)
			return false
		},
	}))
	if err != nil {
		return fabric{}, err
	}
	f, known := fabric{all: found[:0], listed: len(ports.Mine)}, 0
	for i, port := range found {
		if i == ports.First {
			f.first = len(f.all)
		}
		mine := i >= ports.First && i < ports.First+len(ports.Mine)
		if port.guid != 0 {
			if f.all = append(f.all, port); mine {
				known++
			}
		} else if failure, ok := failed.at(i); mine && ok {
			s.Report.FailPort(ports.All[i], failure.String())
		} else if mine {
			s.Report.FailPort(ports.All[i], causeUnknown)
		}
	}
	f.mine = f.all[f.first:][:known]
	return f, nil
}

func (f *fabric) guids() []uint64 {
	guids := make([]uint64, len(f.mine))
	for i, port := range f.mine {
		guids[i] = port.guid
	}
	return guids
}

// peer returns the port that is shift+1 after port i of mine: another
// one for each shift below others. A lone port is its own peer.
func (f *fabric) peer(i int, shift uint64) *endpoint {
	return &f.all[(uint64(f.first+i)+1+shift%f.others())%uint64(len(f.all))]
}

func (f *fabric) others() uint64 { return uint64(max(len(f.all)-1, 1)) }

// needLIDs refuses a fabric with more ports than there are LIDs, as a model can be.
func (f *fabric) needLIDs() error {
	for _, port := range f.all {
		if port.lid == 0 {
			return exit.Usagef("this load names ports by LID, and not all of these have one: a subnet has %d", mad.MaxLID)
		}
	}
	return nil
}

// draw returns a number that seems random, and depends on its arguments alone:
// a seeded choice is then the same whatever the workers and their timing.
func draw(seed, a, b uint64) uint64 {
	var random rand.PCG
	random.Seed(seed, a)
	random.Seed(random.Uint64(), b)
	return random.Uint64()
}
