package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"ibstress/internal/lab/labtest"
	"ibstress/profiles"
)

func TestShippedProfiles(t *testing.T) {
	names := []string{"cable-flap", "ci-smoke", "hbl-churn", "ipv6-groups", "mixed", "mpi-start", "overload", "rereg-storm", "sm-failover", "soak", "switch-failure"}
	if !slices.Equal(profiles.Names(), names) {
		t.Fatalf("shipped: %q", profiles.Names())
	}
	ibstress(t, nil, 0, "run").says(names...)
	for _, name := range names {
		targets := []string{"model", "lab"}
		if name == "hbl-churn" {
			targets = []string{"sim"}
		} else if name == "overload" {
			continue // it is meant to fail, and has a test of its own
		}
		if source, _ := profiles.Source(name); strings.Contains(source, "[[phase.event]]") {
			ibstress(t, nil, 2, "run", name, "--target", "model").says("use --target lab")
			continue // events_test.go runs them
		}
		for _, target := range targets {
			t.Run(name+"/"+target, func(t *testing.T) {
				t.Parallel()
				args := []string{"run", name, "--target", target, "--json", "-"}
				if name == "soak" {
					args = append(args, "--duration", "1s")
				}
				if target == "lab" {
					labtest.Need(t)
					args = append(args, "--ports", "64")
				}
				p := ibstress(t, nil, 0, args...)
				if r := p.result(); r.Profile != name || r.Target != target || r.RatePerS == 0 {
					t.Errorf("%s on %s, at %g a second", r.Profile, r.Target, r.RatePerS)
				}
				p.says(name + " on " + target)
				if v := p.result().Verdict(); !strings.HasPrefix(v.Text, "all done") && name != "soak" { // a second of soak cannot reach every port
					t.Error(v.Text)
				}
				if name == "rereg-storm" || name == "sm-failover" {
					p.says("baseline p50", "at its baseline")
				}
			})
		}
	}
}

func TestAShownProfileRunsAsAFile(t *testing.T) {
	text := ibstress(t, nil, 0, "run", "--show", "mpi-start").stdout.String()
	file := writeFile(t, "mine.toml", strings.Replace(text, "ports = 256", "ports = 10", 1))
	r := ibstress(t, nil, 0, "run", file, "--target", "model", "--json", "-").result()
	if total, _ := r.Totals(); r.Profile != "mine" || total.Succeeded != 10+10*9 {
		t.Errorf("%s: %d succeeded", r.Profile, total.Succeeded)
	}
}

func TestALoadCommandIsAProfile(t *testing.T) {
	r := ibstress(t, nil, 0, "run", "path", "--target", "model", "--ports", "8", "--set", "pattern=incast", "--rounds", "3", "--json", "-").result()
	if total, _ := r.Totals(); total.Succeeded != 24 {
		t.Errorf("%d succeeded", total.Succeeded)
	}
}

func TestAProfilesLimitsAndMistakes(t *testing.T) {
	const load = "target = 'model'\n[[phase]]\nname = 'p'\n[[phase.load]]\nkind = 'path'\n"
	ibstress(t, nil, 4, "run", writeFile(t, "p.toml", load+"require = 'p50<1ms'\n"), "--model-delay", "2ms").says("p50<1ms in p/path")
	ibstress(t, nil, 2, "run", writeFile(t, "p.toml", load+"windw = 3\n")).says("p.toml, line 6", `"windw"`)
	ibstress(t, nil, 2, "run", "hbl-churn", "--target", "sim", "--window", "4").says("--window: no load of hbl-churn")
	ibstress(t, nil, 2, "run", "--target", "model").says("give one profile")
}

// A model that serves 2,000 a second gets 4,000 requests in half a second, and needs 1.5 s more for them.
func TestAnOverloadOutlivesItsJob(t *testing.T) {
	t.Parallel()
	r := ibstress(t, nil, 1, "run", "overload", "--target=model", "--ports=64", "--model-rate=2000", "--qps=8000", "--retries=0", "--json=-").result()
	canaries, err := r.Canaries()
	if err != nil || len(canaries) != 1 || canaries[0].RecoveryNS < int64(time.Second) {
		t.Errorf("%+v, %v", canaries, err)
	}
}

func TestALabOnlyPhaseIsLeftOutElsewhere(t *testing.T) {
	const phase = "[[phase]]\nlab-only = true\n[[phase.load]]\nkind = 'alias-guid'\n"
	ibstress(t, nil, 2, "run", writeFile(t, "p.toml", phase), "--target=model").says("every phase of p is lab-only")
	for target, runs := range map[string]bool{"lab": true, "model": false} {
		if text, code := dryRun(t, "run", "ci-smoke", "--target="+target); code != 0 || strings.Contains(text, "alias-guid") != runs {
			t.Errorf("%s: exit %d\n%s", target, code, text)
		}
	}
}
