package engine

import "ibstress/results"

// backRecord notes when the ports of a stream were done.
type backRecord struct {
	time           series
	count, retried int64
	last           [results.MaxStragglers]struct{ id, time int64 }
}

func (b *backRecord) add(id int64, retried bool, now int64) {
	b.time.add(now)
	last := &b.last[b.count%results.MaxStragglers]
	last.id, last.time = id, now
	b.count++
	if retried {
		b.retried++
	}
}

func (b *backRecord) result(ports int64, name func(id int64) string) *results.Back {
	back := &results.Back{Ports: ports, FirstTry: b.count - b.retried, Time: b.time.histogram()}
	for i := b.count - 1; i >= max(b.count-results.MaxStragglers, 0); i-- {
		last := b.last[i%results.MaxStragglers]
		back.Stragglers = append(back.Stragglers, results.Straggler{GUID: name(last.id), TimeNS: last.time})
	}
	return back
}
