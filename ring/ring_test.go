package ring

import (
	"math/rand/v2"
	"testing"
)

func TestQueueKeepsOrderAroundItsEnd(t *testing.T) {
	r, q := rand.New(rand.NewPCG(1, 1)), NewQueue[int](5)
	var want []int
	for i := range 1000 {
		if !q.Full() && r.IntN(2) == 0 {
			q.Push(i)
			want = append(want, i)
		} else if q.Len() > 0 {
			if last, first := q.At(q.Len()-1), q.Pop(); first != want[0] || last != want[len(want)-1] {
				t.Fatalf("from %d to %d, want %v", first, last, want)
			}
			want = want[1:]
		}
		if q.Len() != len(want) || q.Full() != (len(want) == 5) {
			t.Fatalf("length %d, want %v", q.Len(), want)
		}
	}
}

func TestDropKeepsTheRestInOrder(t *testing.T) {
	out := NewOutbox(3)
	for lane := 0; !out.Full(); lane++ {
		out.Add(Envelope{Lane: lane})[0] = byte(lane)
	}
	out.Drop(1)
	if out.Len != 2 || out.Envelopes[0].Lane != 1 || out.Frames[0].MAD[0] != 1 || out.Envelopes[1].Lane != 2 || out.Frames[1].MAD[0] != 2 {
		t.Errorf("left %v", out.Envelopes[:out.Len])
	}
}

// The table grows, and its ids pass the end of their bits, while one request stays in it throughout.
func TestNoReplyIsTakenForAnothers(t *testing.T) {
	type request struct{ serial uint64 }
	for _, bits := range []int{31, 55} {
		r := rand.New(rand.NewPCG(1, uint64(bits)))
		slots := NewSlots[request](bits, 1<<bits-1000)
		var waiting []*request
		var ended []uint64
		unanswered := map[uint64]Unanswered{}
		for step := range 200000 {
			room := 2 << (step / 12000)
			slots.Reserve(room)
			if len(waiting) < 2 || len(waiting) < room && r.IntN(3) > 0 {
				added := new(request)
				added.serial = slots.Add(added)
				waiting = append(waiting, added)
				if _, used := unanswered[slots.ID(added.serial)]; used {
					t.Fatalf("id %#x came twice", slots.ID(added.serial))
				}
				continue
			}
			i := 1 + r.IntN(len(waiting)-1)
			id := slots.ID(waiting[i].serial)
			if _, found := slots.Find(id | 0xff<<bits); found != waiting[i] { // a transport may overwrite the other bits
				t.Fatalf("id %#x is not found", id)
			}
			unanswered[id] = Unanswered{Copies: uint8(r.IntN(3)), Owner: uint8(step)}
			ended = append(ended, id)
			slots.Remove(waiting[i].serial, unanswered[id])
			waiting[i] = waiting[len(waiting)-1]
			waiting = waiting[:len(waiting)-1]

			id = ended[len(ended)-1-r.IntN(min(len(ended), 5000))]
			want := unanswered[id]
			serial, found := slots.Find(id)
			if found != nil || serial == 0 {
				t.Fatalf("id %#x has ended, and is found as %d, %v", id, serial, found)
			}
			owner, late := slots.TakeLate(serial)
			if !slots.Remembers(serial) {
				want = Unanswered{Copies: 1}
			}
			if late != (want.Copies > 0) || late && owner != want.Owner {
				t.Fatalf("id %#x, with %+v, is late: %v, for owner %d", id, want, late, owner)
			}
			want.Copies -= min(want.Copies, 1)
			unanswered[id] = want
		}
		if _, found := slots.Find(slots.ID(waiting[0].serial)); found != waiting[0] {
			t.Error("the first request is lost")
		}
		if serial, _ := slots.Find(slots.ID(slots.Latest() + 1)); serial != 0 {
			t.Error("an id that is yet to come is known")
		}
	}
}
