package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ibstress/internal/lab/labtest"
	"ibstress/results"
)

// study reads what --json - has printed.
func (p *process) study() *results.Study {
	p.t.Helper()
	saved, err := results.Read(bytes.NewReader(p.stdout.Bytes()))
	if err != nil || saved.Study == nil {
		p.t.Fatalf("%q printed no study: %v", p.Args[1:], err)
	}
	return saved.Study
}

func TestSweepRepeatsInTurns(t *testing.T) {
	p := prepare(t, nil, "sweep", "path", "--target", "model", "-F", "-", "--vary", "window=1,4", "--count", "2", "--json", "-", "--bench", "b.txt")
	p.Stdin = strings.NewReader("0x11\n0x21\n0x31\n")
	var windows []int
	for _, trial := range p.exits(0).says("(simulated): 4 trials", "knee").study().Trials {
		r := trial.Result
		if windows = append(windows, r.Phases[len(r.Phases)-1].Loads[0].Window.Max); r.Ports.Total != 3 {
			t.Errorf("a trial had %d ports", r.Ports.Total)
		}
	}
	bench, _ := os.ReadFile(filepath.Join(p.Dir, "b.txt"))
	if !slices.Equal(windows, []int{1, 4, 1, 4}) || bytes.Count(bench, []byte("\nBenchmark")) != 4 {
		t.Errorf("windows %v\n%s", windows, bench)
	}
}

func TestSweepKeepsTheMix(t *testing.T) {
	r := ibstress(t, nil, 0, "sweep", "mixed", "--target", "model", "--vary", "qps=1000", "--duration", "100ms", "--json", "-").study().Trials[0].Result
	var rates []float64
	for i := range r.Phases {
		for _, l := range r.Headline(&r.Phases[i]) {
			rates = append(rates, l.Plan.QPS)
		}
	}
	if !slices.Equal(rates, []float64{700, 150, 100, 50}) {
		t.Errorf("rates %v", rates)
	}
}

func TestSweepOnLabs(t *testing.T) {
	t.Parallel()
	labtest.Need(t)
	for vary, labs := range map[string]int{"ports=16,64": 4, "workers=1,2": 1} {
		p := ibstress(t, nil, 0, "sweep", "mcm-rereg", "--target", "lab", "--vary", vary, "--count", "2", "--json", "-").says("SM CPU", "SM memory")
		if got := strings.Count(p.stderr.String(), "starting the fabric"); got != labs {
			t.Errorf("%s: %d labs", vary, got)
		}
		s := p.study()
		for _, trial := range s.Trials {
			if r := trial.Result; r.SM.CPUNS <= 0 || s.Vary == "ports" && r.Ports.Total != int(trial.Value) {
				t.Errorf("%s %g: %d ports, SM %+v", s.Vary, trial.Value, r.Ports.Total, r.SM)
			}
		}
		if s.Vary == "ports" {
			p.says("growth exponent")
		}
	}
}

func TestAnInterruptedSweepKeepsItsTrials(t *testing.T) {
	p := prepare(t, nil, "sweep", "path", "--target", "model", "--ports", "8", "--vary", "qps=10000,20000,0.1", "--rounds", "1", "--json", "-")
	p.Stderr = nil
	stderr, err := p.StderrPipe()
	if err != nil || p.Start() != nil {
		t.Fatal("cannot start", err)
	}
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if strings.Contains(lines.Text(), "trial 2 of 3") {
			_ = p.Process.Signal(os.Interrupt)
		}
	}
	if s := p.exits(130).study(); !s.Partial || len(s.Trials) != 2 {
		t.Errorf("partial %t, with %d trials", s.Partial, len(s.Trials))
	}
}

func TestBadStudies(t *testing.T) {
	for line, want := range map[string]string{
		"sweep path":                                                 "needs a setting to vary",
		"sweep path --vary nosuch=1,2":                               "--vary nosuch: no load of path has that option",
		"sweep path --vary pattern=incast,nosuch":                    `--vary pattern: "nosuch" is not one of`,
		"sweep path --vary sm-key=1,2":                               "sm-key cannot vary",
		"sweep path --vary window=1,":                                "is empty",
		"sweep path --vary opensm=a,b":                               "is for --target lab",
		"sweep path --vary window=1,2 --cqe 4":                       "--cqe: no load of path",
		"sweep path --vary window=1,2 --count 3 --max-regress 5%":    "it takes --count 4",
		"sweep path --vary window=1,2,3 --count 4 --markdown":        "it takes --count 5",
		"sweep path --vary window=1 --count 6 --max-regress 5%":      "two values or more",
		"sweep path --vary window=1,2 --count 6 --markdown --json -": "takes standard output",
		"sweep path --vary qps=1 --vary qps=2":                       "in one list",
		"capacity path --vary window":                                "is not one of qps, ports",
		"capacity path --max-ports 9":                                "is for --vary ports",
		"capacity path --vary ports --min-ports 9 --max-ports 8":     "is above --max-ports",
		"sweep path --vary window=1,2.5":                             `--vary window: "2.5" is not a whole number`,
		"sweep path --vary qps=1,1":                                  "is there twice",
		"sweep path --vary qps=1 --vary window=1 --vary seed=1":      "one setting or two",
		"sweep path --vary qps=1,2 --qps 3":                          "give one of them",
		"sweep path --vary ports=8,99999999":                         "--vary ports",
		"sweep path --vary qps=1 --json no/dir.json":                 "no/dir.json",
		"sweep path --vary qps=1 --set shard=0/2":                    "runs in one process",
		"capacity path --min-qps 9 --max-qps 8":                      "is above --max-qps",
		"capacity path --set qps=9":                                  "capacity chooses the rate",
	} {
		if p := ibstress(t, nil, 2, append(strings.Fields(line), "--target", "model")...).says(want); strings.Contains(p.stderr.String(), "trial 1") {
			t.Errorf("%s ran a trial", line)
		}
	}
}

func TestCapacityWithLimitsThatNoRateMeets(t *testing.T) {
	args := []string{"capacity", "path", "--target", "model", "--model-delay", "5ms", "--duration", "200ms", "--max-qps", "100", "--require"}
	ibstress(t, nil, 4, append(args, "p50<1ms")...).says("no rate passes: even at qps 10, missed p50<1ms")
	ibstress(t, nil, 4, append(args, "qps>1000")...).says("no rate")
}

func finding(t *testing.T, s *results.Study, name string) results.Finding {
	t.Helper()
	i := slices.IndexFunc(s.Findings, func(f results.Finding) bool { return f.Name == name })
	if i < 0 {
		t.Fatalf("no %s in %+v", name, s.Findings)
	}
	return s.Findings[i]
}

func TestSweepJudgesAnSMTenTimesSlower(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "sweep.json")
	p := ibstress(t, nil, 4, "sweep", "path", "--target", "model", "--pattern", "incast", "--vary", "model-delay=5ms,50ms", "--window", "4", "-t", "5000",
		"--ports", "8", "--rounds", "1", "--count", "4", "--max-regress", "100%", "--markdown", "--json", file)
	if out := p.stdout.String(); !strings.HasPrefix(out, "**Regression of more than 100%: ") || !strings.Contains(out, "New: model-delay=50ms") {
		t.Error(out)
	}
}

func TestTwoSettingsMakeCurvesThatTakeTurns(t *testing.T) {
	t.Parallel()
	p := ibstress(t, nil, 0, "sweep", "path", "--target", "model", "--vary", "pattern=incast,random", "--vary", "ports=8,16", "--count", "2", "--rounds", "1", "--json", "-")
	if text, _, _ := strings.Cut(p.stderr.String(), "trial 1 of 8"); !strings.Contains(text, "it takes --count 5") {
		t.Errorf("too few repeats went unsaid:\n%s", text)
	}
	s := p.says("pattern random: growth exponent").study()
	var order []string
	for _, trial := range s.Trials {
		r := trial.Result
		if order = append(order, fmt.Sprint(trial.Series, trial.Value)); r.Ports.Total != int(trial.Value) || r.Phases[len(r.Phases)-1].Loads[0].Settings["pattern"] != trial.Series {
			t.Errorf("%s ran with other settings", order[len(order)-1])
		}
	}
	if want := slices.Repeat([]string{"incast8", "random8", "incast16", "random16"}, 2); !slices.Equal(order, want) || finding(t, s, "growth_exponent").Series != "incast" {
		t.Errorf("order %v, findings %+v", order, s.Findings)
	}
}

// At 4,000 a second, the leave and the join of 400 ports take 200 ms.
func TestLargestFabricOfARateLimitedModel(t *testing.T) {
	t.Parallel()
	args := []string{"capacity", "mcm-rereg", "--target", "model", "--model-rate", "4000", "-t", "5000", "--vary", "ports", "--ports", "100", "--json", "-", "--require"}
	s := ibstress(t, nil, 0, append(args, "back<200ms")...).study()
	if got := finding(t, s, "largest_fabric").Value; got < 200 || got > 400 || s.Trials[0].Value != 100 { // a busy machine can only lower it
		t.Errorf("%+v", s.Findings)
	}
	for _, trial := range s.Trials {
		if totals, _ := trial.Result.Totals(); totals.Operations() != 2*int64(trial.Value) {
			t.Errorf("%g ports: %d operations, which is not one round", trial.Value, totals.Operations())
		}
	}
	s = ibstress(t, nil, 0, append(args, "back<1m", "--max-ports", "150")...).says("at least 150 ports").study()
	finding(t, s, "search_limit")
	ibstress(t, nil, 4, append(args, "back<1ms")...).says("no fabric passes: even at 16 ports, missed back<1ms")
	ibstress(t, nil, 4, "capacity", "mcm-rereg", "--target", "model", "--vary", "ports", "--ports", "16", "--model-busy", "100%", "-t", "20").says("no fabric passes: even at 16 ports, the SA")
}

func TestEachTrialKeepsItsLab(t *testing.T) {
	t.Parallel()
	labtest.Need(t)
	dir := t.TempDir()
	ibstress(t, nil, 0, "sweep", "mcm-rereg", "--target", "lab", "--ports", "16", "--sm-option", "sm_priority=3", "--vary", "sm.max_wire_smps=5,7", "--keep-lab", dir)
	for trial, want := range map[string]string{"trial-001": "max_wire_smps 5", "trial-002": "max_wire_smps 7"} {
		if conf, err := os.ReadFile(filepath.Join(dir, trial, "opensm.conf")); !bytes.Contains(conf, []byte(want)) || !bytes.Contains(conf, []byte("sm_priority 3")) {
			t.Errorf("%s: %v\n%s", trial, err, conf)
		}
	}
}
