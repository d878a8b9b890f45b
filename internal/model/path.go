package model

import "ibstress/mad"

func (sa *SA) path(q *query) mad.Status {
	want := mad.ParsePath(q.record)
	byMTU, byRate := q.has(mad.PathMTUSelector|mad.PathMTU), q.has(mad.PathRateSelector|mad.PathRate)
	byLife := q.has(mad.PathLifeSelector | mad.PathLife)
	switch {
	case q.mask&mad.PathServiceID != 0 && !q.has(mad.PathServiceID):
		return mad.TooFewComponents
	case byMTU && !validMTU(want.MTU), byRate && !validRate(want.Rate):
		return mad.Invalid
	case q.has(mad.PathPKey) && !inPartition(want.PKey):
		return mad.OK
	}
	sources, status := sa.pathEnd(q.has(mad.PathSGID), &want.SGID, q.has(mad.PathSLID), want.SLID)
	if status != mad.OK {
		return status
	}
	destinations, status := sa.pathEnd(q.has(mad.PathDGID), &want.DGID, q.has(mad.PathDLID), want.DLID)
	if status != mad.OK {
		return status
	}
	p := mad.Path{PKey: mad.DefaultPKey, Reversible: true}
	mtu, rate := fitMTU(byMTU, want.MTU), fitRate(byRate, want.Rate)
	otherRate := byRate && want.Rate&selectorBits == mad.Exactly && rate != linkRate // unlike a group, a path is not slowed to fit
	if mtu == 0 || rate == 0 || otherRate || !linkCarries(mtu, rate) || destinations.first >= destinations.limit {
		return mad.OK
	}
	p.MTU, p.Rate = mad.Exactly|mtu, mad.Exactly|rate
	for source := sources.first; source < sources.limit && q.wantsMore(); source++ {
		p.SGID, p.SLID = sa.gid(source), sa.pathLID(source)
		for destination := destinations.first; destination < destinations.limit && q.wantsMore(); destination++ {
			life, fits := fitLife(byLife, want.Life, source == destination)
			if !fits || sa.absent(source) || sa.absent(destination) {
				continue
			}
			p.DGID, p.DLID = sa.gid(destination), sa.pathLID(destination)
			if q.has(mad.PathDGID) { // it may be an alias
				p.DGID = want.DGID
			}
			p.Life = mad.Exactly | life
			p.Put(q.add(mad.PathSize))
			if q.method == mad.Get {
				return mad.OK
			}
		}
	}
	return mad.OK
}

// pathEnd returns the nodes that one end of a path may be at.
func (f *fabric) pathEnd(byGID bool, gid *mad.GID, byLID bool, lid uint16) (span, mad.Status) {
	nodes := f.all()
	if byGID {
		if gid.Prefix() != mad.DefaultPrefix {
			return span{}, mad.OK
		}
		node := f.byGUID(gid.GUID())
		if byLID && node != noNode && f.byLID(lid) != noNode && f.byLID(lid) != node {
			return span{}, mad.Invalid
		}
		nodes = nodes.only(node)
	}
	if byLID {
		nodes = nodes.only(f.byLID(lid))
	}
	return nodes, mad.OK
}

// pathLID returns the LID in a node's paths. A host without one borrows another's.
func (f *fabric) pathLID(node int) uint16 {
	if lid := f.lid(node); lid != 0 {
		return lid
	}
	return f.lid(node % f.Cabled)
}
