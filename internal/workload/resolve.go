package workload

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/ring"
)

// endpoint is a port that the SA has a path to.
type endpoint struct {
	guid uint64
	// index is its place among the listed ports of all ranks.
	index int32
	lid   uint16
	// limited marks a limited member of the partition, which has paths to full members only.
	limited bool
}

func (e endpoint) missing() bool { return e.guid == 0 }
func (e endpoint) present() bool { return e.guid != 0 }

// roster is the ports of a run that the SM knows. One that it does not know
// would fail every pair that it is in, and with it healthy ports.
type roster struct {
	// all is those of all ranks, and mine this rank's, which begin at all[first].
	all, mine []endpoint
	first     int
	// full indexes the full members among all.
	full []int32
	// listed counts this rank's ports, known or not.
	listed int
}

// resolve finds every port's LID and membership, and names this rank's ports that have no path.
func (r *requests) resolve(ctx context.Context) (roster, error) {
	s := r.session
	ports, err := s.Ports(ctx)
	if err != nil {
		return roster{}, err
	}
	found, failed := make([]endpoint, len(ports.All)), make(failures, len(ports.All))
	// Only a full member has a path to itself, and every member has one from a full member. A tenant's
	// ports are full members of their own partition only, which counts if the list has no others.
	err = r.seek(ctx, ports.All, 0, s.PKey(), found, failed)
	if err == nil && s.Plan.PKey == 0 && !slices.ContainsFunc(found, endpoint.present) {
		err = r.seek(ctx, ports.All, 0, 0, found, failed)
	}
	if err == nil && slices.ContainsFunc(found, endpoint.missing) {
		from := r.local
		if i := slices.IndexFunc(found, endpoint.present); i >= 0 {
			from = found[i].guid
		}
		err = r.seek(ctx, ports.All, from, 0, found, failed)
	}
	if err != nil {
		return roster{}, err
	}
	unknown := causeUnknown
	if s.Plan.PKey != 0 {
		unknown = fmt.Sprintf("unknown to the SM, or without a path from a full member of partition %#x", s.Plan.PKey)
	}
	for i := ports.First; i < ports.First+len(ports.Mine); i++ {
		if failure, ok := failed.at(i); ok {
			s.FailPort(ports.All[i], failure.String())
		} else if found[i].missing() {
			s.FailPort(ports.All[i], unknown)
		}
	}
	return newRoster(found, ports.First, ports.First+len(ports.Mine)), nil
}

// seek asks for the ports that are still missing, by their paths from another port, or with 0 from themselves.
// A pkey that is not 0 narrows them to that partition.
func (r *requests) seek(
	ctx context.Context, guids []uint64, from uint64, pkey uint16, found []endpoint, failed failures,
) error {
	source := func(t *engine.Task) uint64 { return cmp.Or(from, guids[t.ID]) }
	_, err := r.session.Pass(ctx, "resolve", each(len(found), []string{"path"}, &sa.Steps{
		OnStart: func(t *engine.Task) bool {
			_, bad := failed.at(int(t.ID))
			return found[t.ID].missing() && !bad
		},
		OnFill: func(t *engine.Task, request *ring.MAD) {
			r.path(request, source(t), guids[t.ID])
			if m := mad.Message(request[:]); pkey != 0 {
				path := mad.ParsePath(m.Data())
				path.PKey = pkey
				path.Put(m.Data())
				m.SetMask(m.Mask() | mad.PathPKey)
			}
		},
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict {
			if mad.Status(t.Status) == mad.NoRecords {
				return engine.VerdictExpected
			}
			verdict := r.judgePath(t, reply, source(t), guids[t.ID])
			if verdict == engine.VerdictSucceeded {
				_, lid := mad.PathLIDsOf(mad.Message(reply).Data())
				found[t.ID] = endpoint{guid: guids[t.ID], index: int32(t.ID), lid: lid, limited: from != 0}
			}
			return verdict
		},
		OnNext: func(t *engine.Task, end engine.End) bool {
			failed.note(int(t.ID), stepPath, t, end)
			return false
		},
	}))
	return err
}

// newRoster keeps the ports that were found. Those with an index from first, and below limit, are this rank's.
func newRoster(found []endpoint, first, limit int) roster {
	f := roster{all: slices.DeleteFunc(found, endpoint.missing), listed: limit - first}
	position := func(index int) int {
		return sort.Search(len(f.all), func(i int) bool { return int(f.all[i].index) >= index })
	}
	f.first = position(first)
	f.mine = f.all[f.first:position(limit)]
	for i, port := range f.all {
		if !port.limited {
			f.full = append(f.full, int32(i))
		}
	}
	return f
}

// explainLimited says which paths are left out, and refuses a list that has no others.
func (f *roster) explainLimited(s *job.Session) error {
	switch limited := len(f.all) - len(f.full); {
	case limited > 0 && len(f.full) == 0:
		return exit.Usagef("all of these ports are limited members of the partition, " +
			"and so have no paths to each other: list a full member too")
	case limited > 0:
		s.Warn(fmt.Sprintf("limited members have no paths to each other, so the %s here ask only for those to the %s",
			human.Plural(limited, "limited member"), human.Plural(len(f.full), "full member")))
	}
	return nil
}

func (f *roster) guids() []uint64 {
	guids := make([]uint64, len(f.mine))
	for i, port := range f.mine {
		guids[i] = port.guid
	}
	return guids
}

// peer returns the index in all of a port to which port i of mine has a path:
// another one for each shift below its peers. A lone port is its own peer.
func (f *roster) peer(i int, shift uint64) int {
	if f.mine[i].limited && len(f.full) > 0 {
		return int(f.full[(uint64(f.first+i)+shift%f.peers(i))%f.peers(i)])
	}
	return int((uint64(f.first+i) + 1 + shift%f.others()) % uint64(len(f.all)))
}

func (f *roster) peers(i int) uint64 {
	if f.mine[i].limited {
		return uint64(len(f.full))
	}
	return f.others()
}

func (f *roster) others() uint64 { return uint64(max(len(f.all)-1, 1)) }

// needLIDs refuses a fabric with more ports than there are LIDs, as a model can be.
func (f *roster) needLIDs() error {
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
