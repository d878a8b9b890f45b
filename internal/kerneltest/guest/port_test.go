package guest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/internal/osmtest"
	"ibstress/mad"
)

// addCap gives the device MLNX_OFED's files until the test ends, and returns their folder.
func addCap(t *testing.T, limit, queueTime string) string {
	device, err := filepath.EvalSymlinks("/sys/class/infiniband/rxe0")
	check(t, err)
	cover := t.TempDir()
	dir := filepath.Join(cover, "mad_sa_cc/1")
	check(t, os.MkdirAll(dir, 0o755))
	check(t, os.Mkdir(filepath.Join(cover, "ports"), 0o755))
	for name, text := range map[string]string{"../../node_type": "1: CA", "max_outstanding": limit, "time_sa_mad": queueTime, "drops": "40"} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	check(t, unix.Mount(filepath.Join(device, "ports"), filepath.Join(cover, "ports"), "", unix.MS_BIND, ""))
	check(t, unix.Mount(cover, device, "", unix.MS_BIND|unix.MS_REC, ""))
	t.Cleanup(func() {
		check(t, unix.Unmount(device, unix.MNT_DETACH))
		check(t, unix.Unmount(filepath.Join(cover, "ports"), unix.MNT_DETACH))
	})
	return dir
}

func TestWorkersKeepToTheCap(t *testing.T) {
	dir := addCap(t, "16", "20")
	sa := serve(t, 16, habits{hold: 100 * time.Millisecond, ignore: func(n int64, _ mad.Message) bool {
		if n == 5 {
			check(t, os.WriteFile(filepath.Join(dir, "drops"), []byte("43"), 0o644))
		}
		return false
	}})
	p := load(t, "path", "-F", guidFile(t, sa.GUIDs()), "--workers", "2", "--window", "64", "--rounds", "1")
	r := p.wantExit(t, 0).wantSaid(t, "tee /sys/class/infiniband/rxe0/mad_sa_cc/1/max_outstanding", "may be that queue's").result(t)
	limit, _ := r.Finding("sa_cap")
	drops, _ := r.Finding("sa_cap_drops")
	if sa.stop(); sa.mostHeld != 14 || limit.Value != 16 || drops.Value != 3 {
		t.Errorf("%d requests were in flight; findings %+v", sa.mostHeld, r.Findings)
	}
	load(t, "path", "--workers", "9").wantExit(t, 2).wantSaid(t, "9 workers are too many")
}

func TestAgentsKeepToALaterCap(t *testing.T) {
	addCap(t, "3", "0")
	sa := serve(t, 8, habits{hold: 100 * time.Millisecond})
	load(t, "path", "-F", guidFile(t, sa.GUIDs()), "--window", "40", "--rounds", "1").wantExit(t, 0)
	if sa.stop(); sa.mostOfAgent != 3 || sa.mostHeld != 40 {
		t.Errorf("%d requests were in flight, and %d on one agent", sa.mostHeld, sa.mostOfAgent)
	}
}

func TestTheRanksOfAHostShareTheCap(t *testing.T) {
	addCap(t, "16", "20")
	sa := serve(t, 16, habits{hold: 100 * time.Millisecond})
	rank := func(env string, args ...string) *process {
		p := load(t, "path", append(args, "-F", guidFile(t, sa.GUIDs()), "--window", "64", "--rounds", "1")...)
		p.Env = append(os.Environ(), strings.Fields(env)...)
		return p
	}
	rank("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4 SLURM_GTIDS=1,3").wantExit(t, 0)
	rank("PMI_RANK=0 PMI_SIZE=9 MPI_LOCALNRANKS=9").wantExit(t, 2).wantSaid(t, "9 workers, of the 9 ranks on this host, are too many")
	rank("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=9 OMPI_COMM_WORLD_LOCAL_SIZE=5", "--workers", "2").wantExit(t, 2).wantSaid(t, "10 workers")
	if sa.stop(); sa.mostHeld != 7 {
		t.Errorf("one of two ranks had %d requests in flight", sa.mostHeld)
	}
}

func TestTheDefaultFlowIsLight(t *testing.T) {
	sa := serve(t, 2, habits{hold: time.Millisecond})
	var r osmtest.Report
	// It exits 1, as the Soft-RoCE port has no LID that the SA could know.
	check(t, json.Unmarshal(load(t, "osmtest", "-t", "500", "-w", "1").wantExit(t, 1).stdout.Bytes(), &r))
	for _, c := range r.Checks {
		if c.Outcome != osmtest.Skip && !slices.Contains([]string{"sa", "create", "validate", "services"}, c.Flow) {
			t.Error(c.Text(false))
		}
	}
	if sa.stop(); sa.mostHeld > 2 || sa.requests.Load() > 1000 { // one, and a probe after a timeout
		t.Errorf("%d requests, %d at once", sa.requests.Load(), sa.mostHeld)
	}
}

func TestAnUntrustedPortIsToldWhy(t *testing.T) {
	serve(t, 8, habits{ignore: func(_ int64, q mad.Message) bool { return q.Attribute() == mad.AttrNode && q.Key() == 0 }})
	toSA(t, "guids").wantExit(t, 3).wantSaid(t, "trust model", "--sm-key", "-F")
	toSA(t, "guids", "--sm-key", "1", "-t", "20000").wantExit(t, 0)
}
