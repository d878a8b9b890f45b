package engine

import (
	"math/rand/v2"
	"testing"
)

// The table grows, and its ids pass the end of their bits, while one request stays in it throughout.
func TestNoReplyIsTakenForAnothers(t *testing.T) {
	for _, mask := range []uint64{shortTID, wholeTID} {
		r, p := rand.New(rand.NewPCG(1, mask)), pending{mask: mask, offset: mask>>1 - 1000}
		var waiting []*Task
		late := map[uint64]uint8{}
		var ended []uint64
		for step := range 200000 {
			room := 2 << (step / 12000)
			p.reserve(room)
			if len(waiting) < 2 || len(waiting) < room && r.IntN(3) > 0 {
				task := &Task{queue: uint8(r.IntN(Queues))}
				p.add(task)
				waiting = append(waiting, task)
				if _, used := late[p.tid(task)]; used {
					t.Fatalf("id %#x came twice", p.tid(task))
				}
				continue
			}
			i := 1 + r.IntN(len(waiting)-1)
			task, tid := waiting[i], p.tid(waiting[i])
			if _, found := p.find(tid | ^mask); found != task { // a transport may overwrite the other bits
				t.Fatalf("id %#x is not found", tid)
			}
			late[tid], ended = uint8(r.IntN(3)), append(ended, tid)
			p.remove(task, late[tid])
			waiting[i], waiting = waiting[len(waiting)-1], waiting[:len(waiting)-1]

			tid = ended[len(ended)-1-r.IntN(min(len(ended), 5000))]
			serial, found := p.find(tid)
			if _, isLate := p.late(serial); found != nil || serial == 0 || isLate != (late[tid] > 0 || serial < p.oldest()) {
				t.Fatalf("id %#x, with %d replies due, is late: %v, and found %v", tid, late[tid], isLate, found)
			}
			late[tid] -= min(late[tid], 1)
		}
		if _, found := p.find(p.tid(waiting[0])); found != waiting[0] {
			t.Error("the first request is lost")
		}
		if serial, _ := p.find(p.tid(&Task{serial: p.serial + 1})); serial != 0 {
			t.Error("an id that is yet to come is known")
		}
	}
}
