package job

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"hash/fnv"
	"maps"
	"slices"

	"ibstress/internal/human"
	"ibstress/internal/topology"
	"ibstress/mad"
)

// Ports is the GUIDs of a run's ports. Mine is this rank's share, which begins at All[First].
type Ports struct {
	All, Mine []uint64
	First     int
}

// Ports returns those of the user's list, or else the fabric's CA ports.
func (s *Session) Ports(ctx context.Context) (Ports, error) {
	r := s.Run
	if r.guids == nil {
		guids, err := s.findPorts(ctx)
		if err != nil {
			return Ports{}, err
		}
		digest := fnv.New64a()
		_ = binary.Write(digest, binary.BigEndian, guids) // a hash takes all
		r.guids = guids
		r.Result.Ports.List = hex.EncodeToString(digest.Sum(nil))
	}
	first, limit := s.Plan.Rank.Span(len(r.guids))
	s.UsePorts(limit - first)
	return Ports{All: r.guids, Mine: r.guids[first:limit], First: first}, s.Plan.Rank.checkPorts(len(r.guids))
}

func (s *Session) findPorts(ctx context.Context) ([]uint64, error) {
	if s.Plan.List != nil {
		s.Run.names = s.Plan.List.Names
		if len(s.Run.names) == 0 {
			s.Run.names = s.Run.Target.Fabric.Descriptions()
		}
		return s.Plan.List.GUIDs, nil
	}
	if guids := s.Run.Target.GUIDs(); guids != nil {
		s.Run.names = s.Run.Target.Fabric.Descriptions()
		return guids, nil
	}
	return s.Discover(ctx)
}

// Discover asks the SA for the fabric's CA ports, and warns if it hides some from the local port.
func (s *Session) Discover(ctx context.Context) ([]uint64, error) {
	t := s.Run.Target
	if _, err := s.limitedIn(ctx, mad.DefaultPKey); err != nil {
		return nil, err
	}
	names, err := s.Client.Discover(ctx, t.RMPP, max(t.Local.LID, t.Local.SMLID))
	s.Run.names = names
	sharp := 0
	for _, name := range names {
		if topology.IsAggregationNode(name) {
			sharp++
		}
	}
	if sharp > 0 {
		s.Warn("the SA lists " + human.Plural(sharp, "SHARP aggregation node") +
			" among the CA ports; to load hosts only, name them with -F")
	}
	return slices.Sorted(maps.Keys(names)), err // so that ranks agree
}

// NameOf returns a port's node description, if the user's list or the SA has given it.
func (r *Run) NameOf(guid uint64) string { return r.names[guid] }

// UsePorts says that the load acts for only the first n of this rank's ports.
func (s *Session) UsePorts(n int) {
	if s.IsBystander() {
		return
	}
	r := s.Run
	r.used[s] = n
	r.Result.Ports.Total = 0
	for _, n := range r.used {
		r.Result.Ports.Total = max(r.Result.Ports.Total, n)
	}
}
