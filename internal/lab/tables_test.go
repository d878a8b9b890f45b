package lab_test

import (
	"slices"
	"testing"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/mad"
	"ibstress/results"
)

// checkTables expects all ports in the broadcast group.
func checkTables(t *testing.T, l *lab.Lab, since time.Time) *results.TableChecks {
	t.Helper()
	join(t, l, broadcastMember, 1)
	checks, err := l.CheckTables(t.Context(), []fabric.Group{{MLID: mad.FirstMLID, Members: l.GUIDs()}}, since)
	must(t, err)
	return checks
}

func found(checks *results.TableChecks) (names []string) {
	for _, f := range checks.Findings() {
		if f.Value > 0 {
			names = append(names, f.Name)
		}
	}
	return names
}

func TestTheTablesShowWhatAnSMHasLeftUndone(t *testing.T) {
	ring := func(options ...lab.SMOption) lab.Config {
		return lab.Config{Topology: "testdata/ring.topo", SMOptions: options}
	}
	for name, c := range map[string]struct {
		config lab.Config
		want   []string
	}{
		"a tree":                    {lab.Config{Ports: 40, Radix: 6}, nil},
		"two-port hosts":            {lab.Config{Topology: "testdata/two-ports.topo"}, nil},
		"no switch":                 {lab.Config{Topology: "testdata/pair.txt"}, nil},
		"no multicast":              {lab.Config{Ports: 4, SMOptions: []lab.SMOption{"disable_multicast=TRUE"}}, []string{"multicast_gap"}},
		"a ring":                    {ring(), []string{"credit_loop"}},
		"a ring, with QoS":          {ring("qos=TRUE"), []string{"credit_loop"}},
		"a ring on several lanes":   {ring("routing_engine=dfsssp", "qos=TRUE"), nil},
		"a ring's levels on a lane": {ring("routing_engine=dfsssp", "qos=TRUE", "qos_sl2vl=0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0"), []string{"credit_loop"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := labtest.StartConfig(t, c.config)
			if checks := checkTables(t, l, time.Now()); !slices.Equal(found(checks), c.want) || checks.Ports != len(l.GUIDs()) {
				t.Errorf("%+v", checks)
			}
		})
	}
}

func TestChangedLIDsAreFound(t *testing.T) {
	t.Parallel()
	l := labtest.StartConfig(t, lab.Config{Ports: 8, SMOptions: []lab.SMOption{"reassign_lids=TRUE"}})
	began := time.Now()
	must(t, l.Unlink("H2"))
	_, err := l.Do(t.Context(), lab.Action{Kind: lab.Restart})
	must(t, err)
	checks := checkTables(t, l, began)
	if !slices.Equal(found(checks), []string{"lids_changed"}) || checks.Ports != 7 || checks.LIDsChanged[0].To >= checks.LIDsChanged[0].From {
		t.Errorf("%+v", checks)
	}
	if checks = checkTables(t, l, time.Now()); found(checks) != nil {
		t.Errorf("since then: %+v", checks)
	}
}
