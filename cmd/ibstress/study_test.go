package main

import (
	"bufio"
	"bytes"
	"fmt"
	"math"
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
	for vary, labs := range map[string]int{"ports=16,64": 2, "workers=1,2": 1} {
		p := ibstress(t, nil, 0, "sweep", "mcm-rereg", "--target", "lab", "--vary", vary, "--count", "2", "--json", "-").says("SM CPU", "SM memory")
		if got := strings.Count(p.stderr.String(), "starting ibsim"); got != labs {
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
		"sweep path":                                 "needs a setting to vary",
		"sweep path --vary timeout=1,2":              "is not one of qps, window",
		"sweep path --vary window=1,2.5":             `--vary window: "2.5" is not a whole number`,
		"sweep path --vary qps=1,1":                  "is there twice",
		"sweep path --vary qps=1 --vary window=1":    "varies one setting",
		"sweep path --vary qps=1,2 --qps 3":          "give one of them",
		"sweep path --vary ports=8,99999999":         "--vary ports",
		"sweep path --vary qps=1 --json no/dir.json": "no/dir.json",
		"sweep path --vary qps=1 --set shard=0/2":    "runs in one process",
		"capacity path --min-qps 9 --max-qps 8":      "is above --max-qps",
		"capacity path --set qps=9":                  "capacity chooses the rate",
	} {
		if p := ibstress(t, nil, 2, append(strings.Fields(line), "--target", "model")...).says(want); strings.Contains(p.stderr.String(), "trial 1") {
			t.Errorf("%s ran a trial", line)
		}
	}
}

func TestCapacityOfARateLimitedModel(t *testing.T) {
	for rate, limit := range map[float64]string{700: "p99<100ms", 3000: "timeouts<0.1%"} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			// A busy machine can make a search end too low, but never too high.
			for range 3 {
				p := ibstress(t, nil, 0, "capacity", "path", "--target", "model", "--model-rate", fmt.Sprint(rate), "--require", limit, "--duration", "1s", "--json", "-")
				got := p.study().Findings[0]
				if got.Name != "capacity" || got.Value > 1.01*rate {
					t.Fatalf("%+v\n%s", got, &p.stderr)
				}
				if math.Abs(got.Value/rate-1) <= 0.05 {
					return
				}
				t.Log(&p.stderr)
			}
			t.Error("never within 5%")
		})
	}
}

func TestCapacityWithLimitsThatNoRateMeets(t *testing.T) {
	args := []string{"capacity", "path", "--target", "model", "--model-delay", "5ms", "--duration", "200ms", "--max-qps", "100", "--require"}
	ibstress(t, nil, 4, append(args, "p50<1ms")...).says("no rate passes: even at qps 10, missed p50<1ms")
	ibstress(t, nil, 4, append(args, "qps>1000")...).says("no rate")
}
