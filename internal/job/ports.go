package job

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"hash/fnv"
	"maps"
	"slices"

	"ibstress/internal/human"
	"ibstress/mad"
)

// Ports is the ports of a run. Mine is this rank's share, which begins at All[First].
type Ports struct {
	All, Mine []uint64
	First     int
}

// PortList finds a run's ports, once, and counts those that its loads act for.
type PortList struct {
	session *Session
	all     []uint64
	used    map[*Load]int
}

// For returns the ports of the user's list, or else the fabric's CA ports.
func (p *PortList) For(ctx context.Context, l *Load) (_ Ports, err error) {
	set := p.session.Settings
	if p.all == nil && set.GUIDs != nil {
		p.all = set.GUIDs.GUIDs
	}
	if p.all == nil {
		p.all = p.session.Target.GUIDs()
	}
	if p.all == nil {
		if p.all, err = p.Discover(ctx, l); err != nil {
			return Ports{}, err
		}
	}
	if ports := &p.session.Report.Result.Ports; ports.List == "" {
		digest := fnv.New64a()
		_ = binary.Write(digest, binary.BigEndian, p.all) // a hash takes all
		ports.List = hex.EncodeToString(digest.Sum(nil))
	}
	first, limit := set.Shard.Span(len(p.all))
	p.Use(l, limit-first)
	return Ports{All: p.all, Mine: p.all[first:limit], First: first}, set.Shard.CheckPorts(len(p.all))
}

// Discover asks the SA for the fabric's CA ports, and warns if it hides some from the local port.
func (p *PortList) Discover(ctx context.Context, l *Load) ([]uint64, error) {
	t := p.session.Target
	if _, err := p.limited(ctx, l, mad.DefaultPKey); err != nil {
		return nil, err
	}
	guids, sharp, err := l.Client.Discover(ctx, t.RMPP, max(t.Local.LID, t.Local.SMLID))
	if sharp > 0 {
		p.session.Report.Warn("the SA lists " + human.Plural(sharp, "SHARP aggregation node") + " among the CA ports; to load hosts only, name them with -F")
	}
	return guids, err
}

// Use says that a load acts for only the first n of this rank's ports.
func (p *PortList) Use(l *Load, n int) {
	p.used[l] = n
	total := 0
	for l, n := range p.used {
		if p.Counts(l) {
			total = max(total, n)
		}
	}
	p.session.Report.Result.Ports.Total = total
}

// Counts reports whether a load speaks for the run's ports. A canary only
// samples them, and so does not, unless no other load has any.
func (p *PortList) Counts(l *Load) bool {
	return !l.Canary || !slices.ContainsFunc(slices.Collect(maps.Keys(p.used)), func(l *Load) bool { return !l.Canary })
}
