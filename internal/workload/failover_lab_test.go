package workload

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"ibstress/internal/exit"
	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/target"
	"ibstress/results"
)

func partitionPorts(r *results.Result) map[string][2]int64 {
	ports := map[string][2]int64{}
	for _, p := range r.Partitions {
		ports[p.PKey] = [2]int64{int64(p.Ports), p.Back.Time.Count}
	}
	return ports
}

func TestASitesPartitionsPassUnedited(t *testing.T) {
	for file, want := range map[string]map[string][2]int64{
		"limited-default.conf": {"0x7fff": {8, 8}},
		"tenant.conf":          {"0x7fff": {8, 8}, "0x0042": {3, 3}},
		"tenant-limited.conf":  {"0x7fff": {8, 8}, "0x0042": {3, 3}},
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			on := onLab(t, lab.Config{Ports: 8, SMOptions: []lab.SMOption{lab.SMOption("partition_config_file=testdata/" + file)}})
			r := linux(t, on, 0, "cause=restart", "give-up=1m")
			if got := partitionPorts(r); !maps.Equal(got, want) || r.Ports.Total != 8 {
				t.Errorf("got %v\n%s", got, summary(t, r))
			}
			if len(want) > 1 {
				r = linux(t, on, 0, "pkey=0x42")
				if got := partitionPorts(r); len(got) != 1 || got["0x0042"] != want["0x0042"] || r.Ports.Total != 3 {
					t.Errorf("with --pkey: got %v\n%s", got, summary(t, r))
				}
			}
		})
	}
}

func TestAHostIsNotBackWhileTheSwitchesLackItsGroups(t *testing.T) {
	r := linux(t, onLab(t, lab.Config{Ports: 8, SMOptions: []lab.SMOption{"disable_multicast=TRUE"}}), exit.CodeFailed, "give-up=1m")
	if len(r.Ports.Failed) != 8 || !strings.Contains(r.Ports.Failed[0].Cause, "switches do not carry") {
		t.Error(summary(t, r))
	}
}

func TestHostsFindAMasterThatDoesNotAskThemToRegister(t *testing.T) {
	options := append([]lab.SMOption{"no_clients_rereg=TRUE", "sa_db_dump=TRUE", "sa_db_file=opensm-sa.dump"}, quickTakeover...)
	r := linux(t, onLab(t, lab.Config{Ports: 8, SMOptions: options}), 0, "cause=crash", "give-up=1m")
	l := measured(t, r)
	if l.Ops[opJoinMain].Requests.Sent != 0 || l.Ops[opClassPortInfo].Succeeded != 8 || !strings.Contains(summary(t, r), "SM_CHANGE") {
		t.Error(summary(t, r))
	}
	if f := r.Failover(); f.TablesNS != 0 {
		t.Errorf("the hosts' pause counts as a wait for the switches: %+v", f)
	}
}

// A lab that outlives the run must not keep the send-only members either.
func TestHostsThatBootJoinTheRoutersGroupAndAreTakenOutAgain(t *testing.T) {
	l := labtest.Start(t, 8)
	on, err := target.OnLab(l)
	if err != nil {
		t.Fatal(err)
	}
	r := linux(t, on, 0, "cause=power-on", "boot-spread=10ms", "give-up=1m")
	ops := measured(t, r).Ops
	i := slices.IndexFunc(ops, func(op results.Op) bool { return op.Name == hostOps[opJoinSendOnly] })
	groups, err := labtest.Command(t, l, "saquery", "-g").Output()
	if err != nil || i < 0 || ops[i].Succeeded == 0 || bytes.Count(groups, []byte("MGID")) != 1 {
		t.Errorf("%v; the groups are now\n%s\n%s", err, groups, summary(t, r))
	}
}

func TestHostsThatNeedAskNothingAreBackInTheAnswer(t *testing.T) {
	options := []lab.SMOption{"no_clients_rereg=TRUE", "sa_db_dump=TRUE", "sa_db_file=opensm-sa.dump"}
	r := linux(t, onLab(t, lab.Config{Ports: 8, SMOptions: options}), 0, "cause=restart", "give-up=1m")
	if !strings.HasPrefix(r.Answer(), "8 of 8 ports back from the SM's restart") || measured(t, r).Ops[opJoinMain].Requests.Sent != 0 {
		t.Error(summary(t, r))
	}
}
