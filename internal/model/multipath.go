package model

import "ibstress/mad"

// multiPath answers with PathRecords: one for each pair of a source and a destination, up to the number asked for.
func (sa *SA) multiPath(q *query) mad.Status {
	paths, sources, destinations := mad.MultiPathCounts(q.record)
	switch {
	case q.method != mad.GetMulti:
		return mad.Unsupported
	case !q.has(mad.MultiPathSources | mad.MultiPathDestinations):
		return mad.TooFewComponents
	case sources == 0, destinations == 0, sources+destinations > mad.MultiPathGIDs:
		return mad.Invalid
	case !q.has(mad.MultiPathNumbPath):
		paths = sources * destinations
	}
	var nodes [mad.MultiPathGIDs]int
	for i := range sources + destinations {
		gid := mad.MultiPathGID(q.record, i)
		nodes[i] = sa.byGUID(gid.GUID())
		if gid.Prefix() != mad.DefaultPrefix || nodes[i] == noNode {
			return mad.BadGID
		}
	}
	for i := range min(paths, sources*destinations) {
		from, to := nodes[i/destinations], nodes[sources+i%destinations]
		p := mad.Path{
			SGID: sa.gid(from), SLID: sa.pathLID(from), DGID: sa.gid(to), DLID: sa.pathLID(to), PKey: mad.DefaultPKey,
			Reversible: true, MTU: mad.Exactly | linkMTU, Rate: mad.Exactly | linkRate, Life: mad.Exactly | packetLife,
		}
		p.Put(q.add(mad.PathSize))
	}
	mad.Message(q.reply).SetAttribute(mad.AttrPath)
	return mad.OK
}
