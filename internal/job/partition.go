package job

import (
	"context"
	"fmt"

	"ibstress/mad"
	"ibstress/ring"
)

// CheckPartitions warns if the local port is no full member of the default partition, which it reports, or of the run's.
func (s *Session) CheckPartitions(ctx context.Context) (limited bool, err error) {
	limited, err = s.limitedIn(ctx, mad.DefaultPKey)
	if err == nil && s.PKey() != mad.DefaultPKey {
		_, err = s.limitedIn(ctx, s.PKey())
	}
	return limited, err
}

// limitedIn reports whether the local port is less than a full member of a partition, and warns of what follows.
func (s *Session) limitedIn(ctx context.Context, pkey uint16) (bool, error) {
	limited, err := s.askLimited(ctx, pkey)
	switch {
	case !limited:
	case pkey == mad.DefaultPKey:
		s.Warn("the local port is a limited member of the default partition, so the SA shows it only itself and " +
			"the full members of its partitions; for the whole fabric, run on a full member such as the SM's host")
	default:
		s.Warn(fmt.Sprintf("the local port is no full member of partition 0x%04x, and so has paths there "+
			"to full members only", pkey&^fullMember))
	}
	return limited, err
}

func (s *Session) askLimited(ctx context.Context, pkey uint16) (bool, error) {
	t := s.Run.Target
	if TargetName(t.Name) == Umad {
		return t.Port.LimitedIn(pkey), nil
	}
	if t.Simulated {
		return false, nil
	}
	// A limited member has no path to itself.
	var request ring.MAD
	path := mad.Path{SGID: s.LocalGID(), DGID: s.LocalGID(), PKey: pkey}
	path.Put(s.Request(&request, mad.Get, mad.AttrPath, mad.PathSGID|mad.PathDGID|mad.PathPKey))
	reply, err := s.Ask(ctx, "probe-partition", "path", &request)
	return reply != nil && (reply.Status() == mad.NoRecords || reply.Status() == mad.Invalid), err
}
