package job

import (
	"context"
	"fmt"
	"slices"

	"ibstress/internal/sa"
	"ibstress/internal/target"
	"ibstress/mad"
)

// limited reports whether the local port is less than a full member of a partition, and warns of what follows.
func (p *PortList) limited(ctx context.Context, l *Load, pkey uint16) (limited bool, err error) {
	t := p.session.Target
	if t.Name == target.Umad {
		limited = t.Port.LimitedIn(pkey)
	} else if !t.Simulated { // a limited member has no path to itself
		q, gid := sa.Question{Phase: "probe-partition", Op: "path"}, t.Local.GID(t.Local.GUID)
		request := mad.Request(&q.Request, mad.Get, mad.AttrPath, mad.PathSGID|mad.PathDGID|mad.PathPKey, p.session.Settings.Key)
		(&mad.Path{SGID: gid, DGID: gid, PKey: pkey | 0x8000}).Put(request.Data())
		var reply mad.Message
		reply, err = l.Client.Ask(ctx, q)
		limited = reply != nil && slices.Contains([]mad.Status{mad.NoRecords, mad.Invalid}, reply.Status())
	}
	if !limited {
		return false, err
	}
	text := fmt.Sprintf("the local port is no full member of partition 0x%04x, and so has paths there to full members only", pkey&0x7fff)
	if pkey|0x8000 == mad.DefaultPKey {
		text = "the local port is a limited member of the default partition, so the SA shows it only itself and the full members of its partitions; " +
			"for the whole fabric, run on a full member such as the SM's host"
	}
	p.session.Report.Warn(text)
	return true, err
}

// CheckPartitions warns if the local port is no full member of the default partition, which it reports, or of the run's.
func (p *PortList) CheckPartitions(ctx context.Context, l *Load) (limited bool, err error) {
	limited, err = p.limited(ctx, l, mad.DefaultPKey)
	if pkey := p.session.Settings.PKey(); err == nil && pkey != mad.DefaultPKey {
		_, err = p.limited(ctx, l, pkey)
	}
	return limited, err
}
