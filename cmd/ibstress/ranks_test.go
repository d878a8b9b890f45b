package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ibstress/internal/lab/labtest"
	"ibstress/internal/need"
	"ibstress/results"
	"ibstress/umadio"
)

const ranksProfile = `timeout = "5s"

[[phase]]
name = "together"

[[phase.load]]
kind = "mcm-rereg"
private = true
rounds = 5
qps = 900

[[phase.load]]
kind = "mcm-churn"
groups = 12
rounds = 5

[[phase]]
name = "flood"

[[phase.load]]
kind = "path"
window = 200
`

func TestRanksUnderMpirun(t *testing.T) {
	labtest.Need(t)
	sideBySide(t, map[string]func(*testing.T){
		"direct": func(t *testing.T) { ranksUnderMpirun(t, "direct", 3*200, 3*200) },
		"ibsim":  func(t *testing.T) { ranksUnderMpirun(t, "ibsim", umadio.SimBacklog/2, umadio.SimBacklog) },
	})
}

func ranksUnderMpirun(t *testing.T, link string, leastWindow, mostWindow int) {
	const ranks, ports = 3, 64
	start := time.Now().Add(8 * time.Second).Truncate(time.Second)
	p := ibstress(t, nil, 0, "lab", "--lab-link", link, "--ports", fmt.Sprint(ports), "--", "sh", "-c", `"$@" && saquery -g > groups.txt`, "sh",
		need.Program(t, "mpirun"), "-np", fmt.Sprint(ranks), "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
		"--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo", "--mca", "plm", "isolated",
		"ibstress", "run", writeFile(t, "ranks.toml", ranksProfile), "--start-at", fmt.Sprint(start.Unix()), "--json", "rank-{rank}.json")

	var files []string
	var sent int64
	for rank := range ranks {
		files = append(files, filepath.Join(p.Dir, fmt.Sprintf("rank-%d.json", rank)))
		saved, err := results.ReadFile(files[rank])
		if err != nil {
			t.Fatal(err)
		}
		r := saved.Result
		first := measuredPhase(t, r, "together")
		if late := first.Start.Sub(start); late < 0 || late > 2*time.Second && !strings.Contains(fmt.Sprint(r.Warnings), "starts late") {
			t.Errorf("rank %d began %v late, and warns %q", rank, late, r.Warnings)
		}
		if qps := first.Loads[0].Plan.QPS; qps != 900/ranks || r.Shard.Launch == "" || !slices.Equal(r.Shard.Ranks, []int{rank}) {
			t.Errorf("rank %d: qps %g, %+v", rank, qps, r.Shard)
		}
		sent += r.Requests.Sent
	}

	merged := ibstress(t, nil, 0, append([]string{"merge", "--json", "-"}, files...)...).result()
	total, _ := merged.Totals()
	if want := int64(5*2*ports + 5*2*12 + ports*(ports-1)); total.Succeeded != want || total.Latency.Count != want || merged.Ports.Total != ports || merged.Requests.Sent != sent {
		t.Errorf("%d of %d succeeded, %d of %d sent, on %d ports", total.Succeeded, want, merged.Requests.Sent, sent, merged.Ports.Total)
	}
	if window := measuredPhase(t, merged, "flood").Loads[0].Window.Max; window > mostWindow || window < leastWindow {
		t.Errorf("the ranks together had a window of %d", window)
	}
	if groups, _ := os.ReadFile(filepath.Join(p.Dir, "groups.txt")); !strings.Contains(string(groups), "ff12:401b") || strings.Contains(string(groups), "1b57") {
		t.Errorf("the groups afterwards:\n%s", groups)
	}
	ibstress(t, nil, 2, "merge", files[0], files[2]).says("missing rank 1")
	ibstress(t, nil, 2, append([]string{"merge", files[1]}, files...)...).says("rank 1 is repeated")
}

func measuredPhase(t *testing.T, r *results.Result, name string) results.Phase {
	t.Helper()
	i := slices.IndexFunc(r.Phases, func(p results.Phase) bool { return p.Name == name && p.Measured })
	if i < 0 {
		t.Fatalf("no measured phase %q", name)
	}
	return r.Phases[i]
}

func TestRanksFromSlurmsVariables(t *testing.T) {
	under := func(env string, args ...string) *process {
		p := prepare(t, nil, append(args, "--target", "model", "--ports", "10")...)
		p.Env = append(p.Env, strings.Fields(env)...)
		return p
	}
	const batch = "SLURM_JOB_ID=77 SLURM_NTASKS=4 SLURM_PROCID=0"
	const srun = batch + " SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3"
	for _, c := range []struct {
		env, flags, shard string
		ports             int
		qps               float64
	}{
		{srun, "", "{[3] 4 77.2}", 3, 1000},
		{batch, "", "{[0] 1 }", 10, 4000},
		{srun, "--shard 0/2", "{[0] 2 }", 5, 2000},
	} {
		r := under(c.env, strings.Fields("mcm-rereg --qps 4000 --json - "+c.flags)...).exits(0).result()
		shard, qps := fmt.Sprintf("{%v %d %s}", r.Shard.Ranks, r.Shard.Of, r.Shard.Launch), measuredPhase(t, r, "load").Loads[0].Plan.QPS
		if shard != c.shard || r.Ports.Total != c.ports || qps != c.qps {
			t.Errorf("%s %s: %s, %d ports, qps %g", c.env, c.flags, shard, r.Ports.Total, qps)
		}
	}
	under(srun, "mcm-rereg", "--json", "all.json").exits(2).says("put {rank} in its name")
	under(srun, "capacity", "path").exits(2).says("runs in one process")
}

func TestRanksKeepATimetable(t *testing.T) {
	const load = "[[phase.load]]\nkind = 'path'\nqps = 100\nduration = '200ms'\n"
	file := writeFile(t, "p.toml", "[[phase]]\n"+load+"[[phase]]\nname = 'second'\n"+load)
	start := time.Now().Add(500 * time.Millisecond)
	r := ibstress(t, nil, 0, "run", file, "--target", "model", "--shard", "1/2", "--start-at", start.Format(time.RFC3339Nano), "--json", "-").result()
	if after := measuredPhase(t, r, "second").Start.Sub(start); after < 450*time.Millisecond {
		t.Errorf("the second phase began %v after the start", after)
	}
}

func TestMergeHoldsALimitAgainstTheSum(t *testing.T) {
	for limit, code := range map[string]int{"qps>120": 0, "qps>1000": 4} {
		file, start := filepath.Join(t.TempDir(), "{rank}.json"), time.Now().Add(time.Second).Format(time.RFC3339Nano)
		var ranks []*process
		for _, shard := range []string{"0/2", "1/2"} {
			p := prepare(t, nil, "path", "--target", "model", "--qps", "200", "--duration", "1s", "--shard", shard, "--start-at", start, "--require", limit, "--json", file)
			if err := p.Start(); err != nil {
				t.Fatal(err)
			}
			ranks = append(ranks, p)
		}
		for _, p := range ranks {
			p.exits(4)
		}
		files, _ := filepath.Glob(filepath.Join(filepath.Dir(file), "*.json"))
		ibstress(t, nil, code, append([]string{"merge"}, files...)...).says(limit)
	}
}
