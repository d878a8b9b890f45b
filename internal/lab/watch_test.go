package lab_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/internal/target"
	"ibstress/mad"
)

// eventLog keeps the events of a watch.
type eventLog struct {
	t      *testing.T
	on     target.Fabric
	mu     sync.Mutex
	events []fabric.Event
}

func watch(t *testing.T, on target.Fabric) *eventLog {
	log := &eventLog{t: t, on: on}
	stop, err := on.Watch(func(e fabric.Event) {
		log.mu.Lock()
		defer log.mu.Unlock()
		log.events = append(log.events, e)
	})
	must(t, err)
	t.Cleanup(stop)
	return log
}

// expect waits for the last of some events of a port or of the SM, and fails unless they are all since the last call.
func (log *eventLog) expect(guid uint64, want ...fabric.EventKind) (events []fabric.Event) {
	log.t.Helper()
	var got []fabric.EventKind
	eventually(log.t, fmt.Sprintf("the last of the events %v has come", want), func() bool {
		log.on.Settle(log.t.Context(), time.Minute)
		log.mu.Lock()
		defer log.mu.Unlock()
		for _, e := range log.events {
			if e.GUID == guid || e.Kind == fabric.SMDown || e.Kind == fabric.SMUp {
				events, got = append(events, e), append(got, e.Kind)
			}
		}
		log.events = nil
		return len(got) >= len(want)
	})
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		log.t.Fatalf("the events are %+v, want %v", events, want)
	}
	return events
}

func TestAWatchFollowsAHost(t *testing.T) {
	for _, from := range []string{"its owner", "inside"} {
		t.Run(from, func(t *testing.T) {
			l := labtest.StartConfig(t, lab.Config{Ports: 12, Radix: 8})
			var on target.Fabric = l
			if from == "inside" {
				on = attach(t, l)
			}
			join(t, l, broadcastMember, 1)
			l.Settle(t.Context(), time.Minute)
			log, guid := watch(t, on), l.GUIDs()[9]
			first := log.expect(guid, fabric.Snapshot, fabric.Carried, fabric.SMUp)
			if port := first[0].Port; !port.Active || port.SMLID != first[2].Port.SMLID || !slices.Equal(port.PKeys, []uint16{0xffff}) ||
				first[1].MLID != mad.FirstMLID {
				t.Errorf("the snapshot is %+v", first)
			}

			must(t, l.Unlink("H9"))
			log.expect(guid, fabric.LinkDown, fabric.Dropped)
			must(t, l.Relink("H9"))
			log.expect(guid, fabric.LinkUp, fabric.Reregister, fabric.PortActive)
			join(t, l, broadcastMember, 1)
			log.expect(guid, fabric.Carried)

			must(t, l.KillSM())
			must(t, l.StartSM(t.Context(), "H5"))
			moved := log.expect(guid, fabric.SMDown, fabric.SMChange, fabric.Reregister, fabric.Dropped, fabric.SMUp)
			up := moved[slices.IndexFunc(moved, func(e fabric.Event) bool { return e.Kind == fabric.SMUp })]
			if moved[0].Kind != fabric.SMDown || moved[1].Port.SMLID != up.Port.SMLID || up.Port.SMLID == first[0].Port.SMLID {
				t.Errorf("after a new master: %+v", moved)
			}
		})
	}
}

func TestAWatchOnIbsimHasWhatTheLabKnows(t *testing.T) {
	t.Parallel()
	l := labtest.StartConfig(t, lab.Config{Ports: 4, Link: link.Ibsim})
	log, guid := watch(t, l), l.GUIDs()[3]
	if first := log.expect(guid, fabric.Snapshot, fabric.SMUp); first[0].Port.LID == 0 || first[1].Port.SMLID != 1 {
		t.Errorf("the snapshot is %+v", first)
	}
	must(t, l.KillSM())
	must(t, l.StartSM(t.Context(), ""))
	log.expect(guid, fabric.SMDown, fabric.Reregister, fabric.SMUp)
}
