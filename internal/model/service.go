package model

import (
	"math"
	"slices"
	"time"

	"ibstress/mad"
)

// service is a registered ServiceRecord, and when its lease ends.
type service struct {
	record mad.Service
	ends   int64
}

func (sa *SA) service(q *query) mad.Status {
	want, now := mad.ParseService(q.record), sa.now()
	sa.services = slices.DeleteFunc(sa.services, func(s service) bool { return s.ends <= now })
	if q.reads() {
		for i := 0; i < len(sa.services) && q.wantsMore(); i++ {
			if r := &sa.services[i].record; serviceMatches(q, &want, r) {
				addService(q, *r)
			}
		}
		return mad.OK
	}
	at := slices.IndexFunc(sa.services, func(s service) bool {
		return s.record.ID == want.ID && s.record.GID == want.GID && s.record.PKey == want.PKey
	})
	switch {
	case q.method != mad.Set && q.method != mad.Delete:
		return mad.Unsupported
	case q.has(mad.ServicePKey) && !inPartition(want.PKey),
		q.has(mad.ServicePKey) && q.has(mad.ServiceGID) && sa.byGUID(want.GID.GUID()) == noNode:
		return mad.Invalid
	case q.method == mad.Delete && at < 0:
		return mad.NoRecords
	case q.method == mad.Delete:
		addService(q, sa.services[at].record)
		sa.services = slices.Delete(sa.services, at, at+1)
		return mad.OK
	case !q.has(mad.ServiceID | mad.ServiceGID):
		return mad.Invalid
	}
	s := service{want, now + int64(want.Lease)*int64(time.Second)}
	if !q.has(mad.ServiceLease) || want.Lease == mad.Forever {
		s.record.Lease, s.ends = mad.Forever, math.MaxInt64
	}
	if at < 0 {
		sa.services = append(sa.services, s)
	} else {
		sa.services[at] = s
	}
	addService(q, s.record)
	return mad.OK
}

// addService adds a record, whose key only a trusted requester sees.
func addService(q *query, r mad.Service) {
	if q.key == 0 {
		clear(r.Key[:])
	}
	r.Put(q.add(mad.ServiceSize))
}

func serviceMatches(q *query, want, r *mad.Service) bool {
	if q.has(mad.ServiceID) && want.ID != r.ID || q.has(mad.ServiceGID) && want.GID != r.GID ||
		q.has(mad.ServicePKey) && want.PKey != r.PKey || q.has(mad.ServiceKey) && want.Key != r.Key ||
		q.has(mad.ServiceName) && want.Name != r.Name {
		return false
	}
	// The data is four arrays of 16 bytes, whose items have 1, 2, 4 and 8 bytes, and a component each.
	for at, component := 0, mad.ServiceFirstByte; at < len(r.Data); component <<= 1 {
		end := at + 1<<(at/16)
		if q.has(component) && !slices.Equal(want.Data[at:end], r.Data[at:end]) {
			return false
		}
		at = end
	}
	return true
}
