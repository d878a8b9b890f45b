package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/need"
	"ibstress/results"
)

// eventProfile returns a file with a patient path load, whose first event stands on line 8.
func eventProfile(t *testing.T, duration string, events ...string) string {
	t.Helper()
	text := fmt.Sprintf("[[phase]]\n[[phase.load]]\nkind = 'path'\nqps = 200\nduration = %q\nretries = 1000\ntimeout = '200ms'\n", duration)
	for _, e := range events {
		text += "[[phase.event]]\n" + strings.ReplaceAll(e, "; ", "\n") + "\n"
	}
	return writeFile(t, "e.toml", text)
}

func eventNames(r *results.Result) string {
	var names []string
	for _, e := range r.Events {
		names = append(names, e.String())
	}
	return strings.Join(names, ", ")
}

func smChanges(r *results.Result) float64 {
	if i := slices.IndexFunc(r.Findings, func(f results.Finding) bool { return f.Name == "sm_changed" }); i >= 0 {
		return r.Findings[i].Value
	}
	return 0
}

func TestEvents(t *testing.T) {
	t.Parallel()
	labtest.Need(t)
	sideBySide(t, map[string]func(*testing.T){
		"a freeze is a silence of its length, and ends no run": func(t *testing.T) {
			profile := eventProfile(t, "1s", "at = '300ms'; action = 'freeze'; duration = '4s'")
			r := ibstress(t, nil, 0, "run", profile, "--target=lab", "--ports=8", "--max-silence=2s", "--json=-").says("freeze H0 at ").result()
			at := r.Events[0].Time.Sub(r.Phases[slices.IndexFunc(r.Phases, func(p results.Phase) bool { return p.Measured })].Start)
			if eventNames(r) != "freeze H0" || at < 300*time.Millisecond || r.LongestSilenceNS < int64(2*time.Second) || smChanges(r) != 0 {
				t.Errorf("%s at %v; silent for %v", eventNames(r), at, time.Duration(r.LongestSilenceNS))
			}
		},
		"an interrupt ends a freeze, whose event then has its real length": func(t *testing.T) {
			profile := eventProfile(t, "1s", "at = '0s'; action = 'freeze'; duration = '1h'")
			p := startUntil(prepare(t, nil, "run", profile, "--target=lab", "--ports=8", "--interval=100ms", "--json=-"), "freeze H0")
			mustDo(t, p.Process.Signal(syscall.SIGINT))
			if r := p.exits(130).result(); eventNames(r) != "freeze H0" || r.Events[0].DurationNS >= int64(time.Hour) {
				t.Errorf("%+v", r.Events)
			}
		},
		"a standby takes over": func(t *testing.T) {
			r := ibstress(t, nil, 0, "run", eventProfile(t, "1s", "at = '0s'; action = 'crash'"), "--target=lab", "--ports=8", "--json=-",
				"--sm-option=sminfo_polling_timeout=200", "--sm-option=polling_retry_number=9").result()
			if eventNames(r) != "crash H0, sm-master H2, hosts-told H2, sa-up H2" || smChanges(r) != 1 {
				t.Fatalf("%s; findings %v", eventNames(r), r.Findings)
			}
			if waited := r.Events[1].Time.Sub(r.Events[0].Time); waited < 9*200*time.Millisecond || r.SM.CPUNS <= 0 {
				t.Errorf("the standby waited %v; %+v", waited, r.SM)
			}
		},
		"inside a lab, which gets its cables back": func(t *testing.T) {
			l := labtest.Start(t, 8)
			profile := eventProfile(t, "2s", "at = '0s'; action = 'restart'", "at = '0s'; action = 'unlink'; node = 'H7'")
			p := prepare(t, l, "run", profile, "--json=-", "-F", writeFile(t, "guids", "0x2c90300000021\n0x2c90300000031\n")).exits(0)
			if got := eventNames(p.result()); !strings.Contains(got, "unlink H7") || !strings.Contains(got, "sa-up H0") {
				t.Error(got)
			}
			if events := l.Status().Events; events[len(events)-1].Name != lab.Relink {
				t.Errorf("the lab's events: %v", events)
			}
			if r := ibstress(t, l, 0, "query", "--json=-", "--rounds=1", "-t5s").result(); len(r.Events) > 0 {
				t.Errorf("the next run has the events %s", eventNames(r))
			}
		},
		"an interrupt does not wait for the standby of a shared lab": func(t *testing.T) {
			l := labtest.StartConfig(t, lab.Config{Ports: 8, SMOptions: []lab.SMOption{"polling_retry_number=1000"}})
			p := startUntil(prepare(t, l, "failover", "--cause=crash"), "polls the dead master")
			mustDo(t, p.Process.Signal(syscall.SIGINT))
			p.exits(130).says("will still take over")
		},
		"a later change of SM takes nothing from a failover": func(t *testing.T) {
			profile := writeFile(t, "p.toml", "[[phase]]\n[[phase.load]]\nkind = 'failover'\ncause = 'restart'\n"+
				"[[phase]]\n[[phase.load]]\nkind = 'failover'\ncause = 'restart'\ngroups = 0\n"+
				"[[phase]]\n[[phase.load]]\nkind = 'path'\nqps = 200\nduration = '1s'\nretries = 1000\n[[phase.event]]\nat = '0s'\naction = 'restart'\n")
			ibstress(t, nil, 0, "run", profile, "--target=lab", "--ports=8", "--json=-").says("restart H0 at ")
		},
		"a phase that ends first is no success": func(t *testing.T) {
			ibstress(t, nil, 1, "run", eventProfile(t, "1s", "at = '1h'; action = 'sweep'"), "--target=lab", "--ports=8", "--rounds=1").says("ended before its sweep")
		},
		"a spine fails": func(t *testing.T) {
			r := startUntil(prepare(t, nil, "run", "switch-failure", "--target=lab", "--ports=256", "--json=-"), "lab: ").exitsWith(0, 1).result()
			if eventNames(r) != "unlink S0, relink S0" || r.Partial {
				t.Errorf("%s; %v", eventNames(r), r.Errors)
			}
		},
	})
}

func TestBadEventsAreRefusedWithTheirLine(t *testing.T) {
	t.Parallel()
	for event, want := range map[string]string{
		"at = '0s'; action = 'unplug'":                "line 10: action",
		"at = 2; action = 'sweep'":                    "line 9: at",
		"at = '-1s'; action = 'sweep'":                "line 9: at",
		"at = '1s'; action = 'sweep'":                 "line 8: the sweep at 1s would come after its phase",
		"action = 'sweep'":                            "line 8: this event needs a line such as at =",
		"at = '0s'; action = 'freeze'":                "line 8: this event needs a line such as duration =",
		"at = '0s'; action = 'unlink'":                "line 8: this event needs a line such as node =",
		"at = '0s'; action = 'unlink'; node = 'L9'":   `line 8: the lab has no node named "L9"`,
		"at = '0s'; action = 'restart'; node = 'H0'":  "line 8: restart takes no node",
		"at = '0s'; action = 'sweep'; switch = 'H0'":  `line 11: an event has no key "switch"`,
		"at = '0s'; action = ['restart', 'handover']": "line 10: action: it takes one value",
	} {
		if p := ibstress(t, nil, 2, "run", eventProfile(t, "1s", event), "--target=lab").says(want); strings.Contains(p.stderr.String(), "starting") {
			t.Errorf("%s: a lab has started", event)
		}
	}
	for _, target := range []string{"model", "ibsim", "umad"} {
		ibstress(t, nil, 2, "run", eventProfile(t, "1s", "at = '0s'; action = 'restart'"), "--target", target, "--force").says("line 8", "use --target lab")
	}
	for _, option := range []string{"event_plugin_name=x", "log_file=TRUE", "dump_files_dir=/tmp", "console=socket", "daemon=TRUE"} {
		profile := writeFile(t, "p.toml", fmt.Sprintf("sm-option = [%q]\n[[phase]]\n[[phase.load]]\nkind = 'path'\n", option))
		ibstress(t, nil, 2, "run", profile, "--target=lab").says("line 1", "only the command line can")
	}
}

func TestAResultSaysThatAForeignSMChanged(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*testing.T){}
	for _, host := range []string{"H0", "H5"} {
		tests[host] = func(t *testing.T) {
			l := labtest.StartOnIbsim(t, 8)
			for range 3 { // an SM that has run for a while
				_, err := l.Do(t.Context(), lab.Action{Kind: lab.Sweep})
				mustDo(t, err)
				l.Settle(t.Context(), time.Minute)
			}
			p := prepare(t, l, "path", "--target=ibsim", "--qps=200", "--duration=3s", "--retries=1000", "--interval=100ms", "--json=-")
			p.Env = append(p.Env, "IBSTRESS_LAB=")
			startUntil(p, "in flight")
			mustDo(t, l.KillSM())
			time.Sleep(500 * time.Millisecond)
			mustDo(t, l.StartSM(t.Context(), host))
			if r := p.exits(0).result(); smChanges(r) != 1 || r.SM != nil {
				t.Errorf("findings %v, SM %v", r.Findings, r.SM)
			}
		}
	}
	sideBySide(t, tests)
}

func TestNothingIsRestoredInADeadLab(t *testing.T) {
	t.Parallel()
	labtest.Need(t)
	pidFile := filepath.Join(t.TempDir(), "pid")
	wrapper := writeFile(t, "opensm", fmt.Sprintf("#!/bin/sh\necho $$ >%s\nexec %s \"$@\"\n", pidFile, need.Program(t, "opensm")))
	mustDo(t, os.Chmod(wrapper, 0o700))
	p := startUntil(prepare(t, nil, "mcm-rereg", "--target=lab", "--opensm", wrapper, "--duration=1h", "--max-silence=1h", "--interval=100ms", "--json=-"), "in flight")
	text, err := os.ReadFile(pidFile)
	mustDo(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	mustDo(t, err)
	mustDo(t, syscall.Kill(pid, syscall.SIGKILL))
	if r := p.exits(3).says("OpenSM ended").result(); r.SM == nil || r.SM.PeakRSS == 0 || strings.Contains(p.stderr.String(), "mcm-rereg -j") {
		t.Errorf("SM %+v; %s", r.SM, &p.stderr)
	}
}

func TestTheSMIsProfiledAndItsFilesAreKept(t *testing.T) {
	t.Parallel()
	labtest.Need(t)
	need.Program(t, "perf")
	keep := t.TempDir()
	p := prepare(t, nil, "mcm-rereg", "--target=lab", "--ports=1024", "--rounds=4", "-t5s", "--sm-perf", "--keep-lab", keep,
		"--sm-option=sm_key=0x5ec2e7", "--opensm-arg=--cc_key=0x5ec2e7", "--opensm-arg=-Rnosuch", "--json=-")
	if startUntil(p, "lab: ").exitsWith(0, 3).ProcessState.ExitCode() == 3 {
		p.says("perf cannot profile OpenSM")
		t.Skip("this system refuses perf")
	}
	r := p.says("SM's time", `caution    OpenSM routed with minhop, and not with "nosuch"`).result()
	var sum float64
	for _, hot := range r.SM.Hot {
		sum += hot.Share
	}
	// The known cause: a leave walks the members. Routing, which dominates the lab's start, is outside the measured phases.
	has := func(symbol string) bool {
		return slices.ContainsFunc(r.SM.Hot, func(hot results.HotFunction) bool { return hot.Symbol == symbol })
	}
	if !has("osm_mgrp_remove_port") || has("osm_switch_recommend_path") || sum > 1.001 || r.SM.BusiestThread <= 0 {
		t.Errorf("%+v", r.SM.SMProfile)
	}
	if len(r.SM.Stages) > 0 {
		t.Errorf("profiling has made OpenSM sweep: %+v", r.SM.Stages)
	}
	for _, name := range []string{"opensm.conf", "opensm.log", "fabric.net", "perf.data"} {
		if text, err := os.ReadFile(filepath.Join(keep, name)); err != nil || strings.Contains(string(text)+p.stdout.String()+p.stderr.String(), "5ec2e7") {
			t.Errorf("%s is missing, or a key is shown: %v", name, err)
		}
	}
}

func TestAMissingOrRefusedPerfIsAnErrorBeforeTheLoad(t *testing.T) {
	t.Parallel()
	labtest.Need(t)
	refusing := writeFile(t, "perf", "#!/bin/sh\necho 'Access to performance monitoring is limited.' >&2\nexit 255\n")
	mustDo(t, os.Chmod(refusing, 0o700))
	for path, want := range map[string]string{t.TempDir(): "apt install linux-perf", filepath.Dir(refusing) + ":" + os.Getenv("PATH"): "monitoring is limited"} {
		p := prepare(t, nil, "path", "--target=lab", "--ports=2", "--sm-perf")
		if p.Env = append(p.Env, "PATH="+path); p.exits(3).says(want).stdout.Len() > 0 {
			t.Errorf("the load ran: %s", &p.stdout)
		}
	}
}

func TestMLIDsAndComplaints(t *testing.T) {
	t.Parallel()
	labtest.Need(t)
	for _, target := range []string{"model", "lab"} {
		p := ibstress(t, nil, 1, "mcm-churn", "--target", target, "--ports=8", "--mlids=16", "--groups=20", "--rounds=1", "--retries=0", "-t5s", "--json=-")
		r := p.result()
		if i := slices.IndexFunc(r.Findings, func(f results.Finding) bool { return f.Name == "first_refusal" }); i < 0 || r.Findings[i].Value != 15 {
			t.Errorf("%s: %v", target, r.Findings)
		}
		if target == "lab" && !regexp.MustCompile(`SM's log +ERR 1B19, \d+ times: \w+`).MatchString(p.stderr.String()) {
			t.Errorf("no complaint of MLIDs:\n%s", &p.stderr)
		}
	}
}
