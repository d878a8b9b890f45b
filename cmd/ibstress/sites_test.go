package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"ibstress/internal/lab/labtest"
	"ibstress/results"
)

// What happens at real sites, on OpenSM.
func TestASitesFailures(t *testing.T) {
	t.Parallel()
	labtest.Need(t)
	// Four leaves of four hosts. OpenSM ignores a switch's traps from the tenth on, and so needs a timed sweep.
	small := []string{"--target=lab", "--radix=8", "--ports=16", "--json=-", "--sm-option=sweep_interval=1",
		"--sm-option=sminfo_polling_timeout=300", "--sm-option=polling_retry_number=5"}
	failover := func(t *testing.T, args ...string) *results.Result {
		t.Helper()
		p := ibstress(t, nil, 0, slices.Concat([]string{"failover"}, small, args)...)
		return p.says("every route is there, every group reaches its members, no credit loop").result()
	}
	sideBySide(t, map[string]func(*testing.T){
		"a standby takes over from a master that stops": func(t *testing.T) {
			r := failover(t, "--cause=stop", "--standbys=3")
			if f := r.Failover(); f.MasterNS <= f.DownNS || r.Back().Time.Min < f.MasterNS {
				t.Errorf("%+v, and the first port was back at %d", f, r.Back().Time.Min)
			}
			var swept int64
			for _, stage := range r.SM.Stages {
				swept += stage.DurationNS
			}
			if total, _ := r.Totals(); swept > total.DurationNS {
				t.Errorf("the stages have %d ns of %d: those of other standbys are among them", swept, total.DurationNS)
			}
		},
		"hosts whose traps OpenSM ignores wait for its timed sweep": func(t *testing.T) {
			r := failover(t, "--cause=power-on", "--boot-spread=1500ms", "--radix=64", "--ports=32")
			if last := r.Back().Time.Max; last < int64(1500*time.Millisecond) {
				t.Errorf("all were back after %v, before the last had booted", time.Duration(last))
			}
		},
		"the full member moves with the master": func(t *testing.T) {
			conf := writeFile(t, "partitions.conf", readText(t, "testdata/limited-default.conf"))
			r := failover(t, "--cause=handover", "--sm-option=partition_config_file="+conf)
			if notes := strings.Join(r.Failover().Notes, "\n"); !strings.Contains(notes, "that the new P_Key tables forbid") {
				t.Error(notes)
			}
		},
		"a spine reboots, and no host has to ask": func(t *testing.T) {
			if answer := failover(t, "--cause=reboot", "--node=S0").Answer(); !strings.HasPrefix(answer, "16 of 16 ports back in") {
				t.Error(answer)
			}
		},
		"the SM's own leaf can send no trap": func(t *testing.T) {
			ibstress(t, nil, 0, "failover", "--target=lab", "--radix=8", "--ports=12", "--cause=reboot", "--node=L0").
				says("only in a timed sweep", "sweep_interval")
		},
		"an event cuts the client off": func(t *testing.T) {
			profile := eventProfile(t, "1s", "at = '0s'; action = 'unlink'; node = 'H1'")
			ibstress(t, nil, 3, "run", profile, "--target=lab", "--ports=8", "--max-silence=1s").says("own host off")
		},
		"a leaf reboots": func(t *testing.T) {
			r := failover(t, "--cause=reboot", "--node=L2")
			if f := r.Failover(); r.Back().Time.Max < int64(time.Second) || f.PortNS < int64(time.Second) {
				t.Errorf("back after %d ns, with %+v", r.Back().Time.Max, f)
			}
		},
		"a cable flaps under hosts": func(t *testing.T) {
			profile := writeFile(t, "flap.toml", "[[phase]]\n[[phase.load]]\nkind = 'failover'\n[[phase.event]]\nat = '500ms'\n"+
				"action = 'unlink'\nnode = 'H9'\nport = 1\nduration = '300ms'\nevery = '1s'\ncount = 2\n")
			r := ibstress(t, nil, 0, append([]string{"run", profile}, small...)...).result()
			if eventNames(r) != strings.Repeat(", unlink H9 port 1, relink H9 port 1", 2)[2:] || r.Failover().PortNS < int64(1800*time.Millisecond) {
				t.Errorf("%s, with %+v", eventNames(r), r.Failover())
			}
		},
		"an event names a switch by its description": func(t *testing.T) {
			profile := writeFile(t, "p.toml", readText(t, "testdata/by-description.toml"))
			fabric := writeFile(t, "named.topo", readText(t, "testdata/named.topo"))
			p := ibstress(t, nil, 1, "run", profile, "--target=lab", "--topology", fabric, "--duration=3s", "--json=-")
			if names := eventNames(p.says("cn10 hca0", "cn11 hca0").result()); !strings.HasPrefix(names, "unlink leaf") {
				t.Error(names)
			}
		},
	})
}
