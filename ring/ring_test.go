package ring

import (
	"math/rand/v2"
	"slices"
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

func TestFlightListsSlotsInTheOrderOfSending(t *testing.T) {
	r, slots := rand.New(rand.NewPCG(2, 2)), NewSlots(0)
	var flight Flight
	var want []int
	for range 10000 {
		i := r.IntN(6) * (MaxSlots - 1) / 5
		if at := slices.Index(want, i); at >= 0 {
			slots.Land(&flight, i)
			want = slices.Delete(want, at, at+1)
		} else {
			slots.Launch(&flight, i)
			want = append(want, i)
		}
		if flight.Len() != len(want) || len(want) > 0 && flight.Oldest() != want[0] {
			t.Fatalf("%d listed, the oldest %d; want %v", flight.Len(), flight.Oldest(), want)
		}
	}
}

// TestMatchingAcrossTheWrap starts just below the last transaction id.
func TestMatchingAcrossTheWrap(t *testing.T) {
	const lane = MaxSlots - 1
	slots := NewSlots(1<<(32-slotBits) - 5)
	var flight Flight
	expect := func(what string, tid uint32, want Match) {
		t.Helper()
		if _, got := slots.Find(tid); got != want {
			t.Errorf("%s (%#x) is %d, want %d", what, tid, got, want)
		}
	}
	expect("the id before the first", slots.At(lane).TID(), Foreign)
	var answered, givenUp []uint32
	for i := range 20 {
		tid := slots.Issue(lane)
		slots.Launch(&flight, lane)
		expect("the request in flight", tid, Current)
		expect("the next id", tid+MaxSlots, Foreign)
		expect("an unused slot's id", tid-1, Foreign)
		if slots.Land(&flight, lane); i%2 == 0 {
			answered = append(answered, tid)
		} else {
			slots.At(lane).GiveUp()
			givenUp = append(givenUp, tid)
		}
	}
	if answered[0] < answered[9] {
		t.Fatal("the ids did not wrap")
	}
	slots.Issue(lane)
	slots.Launch(&flight, lane)
	for i := range answered {
		expect("a second reply", answered[i], Repeated)
		expect("a reply after the timeout", givenUp[i], Late)
		expect("that reply again", givenUp[i], Repeated)
	}
}
