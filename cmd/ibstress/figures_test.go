package main

import (
	"strings"
	"testing"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/results"
)

func TestEveryLoadSaysWhenTheWindowSetItsRate(t *testing.T) {
	for _, load := range []string{"path", "query", "mcm-rereg", "mcm-churn", "failover --ports 16"} {
		args := strings.Fields(load + " --target model --model-delay 20ms -t 10000 --window 8 --duration 200ms --json -")
		r := ibstress(t, nil, 0, args...).says("set by the window").result()
		if f, _ := r.Finding(results.FindingWindowLimit); f.Value != 8 || r.LimitedBy != results.ByWindow {
			t.Errorf("%s: %+v", load, r.Findings)
		}
	}
}

func TestFiguresOnOpenSM(t *testing.T) {
	for _, name := range []string{link.Direct, link.Ibsim} {
		l := labtest.StartConfig(t, lab.Config{Ports: 64, Link: name})
		for flags, want := range map[string]bool{"": false, "--window 200": false, "--window 1": true} {
			r := ibstress(t, l, 0, strings.Fields("path --duration 500ms -t 10000 --json - "+flags)...).result()
			if _, found := r.Finding(results.FindingWindowLimit); found != want {
				t.Errorf("%s, %q: %+v with %+v", name, flags, r.Findings, r.Phases[len(r.Phases)-1].Loads[0].Held)
			}
		}
		p := underLoad(prepare(t, l, "path", "--duration=3s", "--require=p99<500ms", "--json=-"))
		freezeFor(t, l, 1500*time.Millisecond)
		r := p.exits(4).says("missed p99<500ms", "the SA answered nothing for").result()
		if r.LongestSilenceNS < 1.4e9 || r.LongestSilenceNS > r.Phases[len(r.Phases)-1].DurationNS {
			t.Errorf("%s: the longest silence is %v", name, time.Duration(r.LongestSilenceNS))
		}
	}
}
