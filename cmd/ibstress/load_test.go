package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ibstress/internal/lab/labtest"
	"ibstress/internal/need"
)

// The main job, as the README gives it, with saquery as the witness.
func TestMainJobInALab(t *testing.T) {
	need.Program(t, "saquery")
	const script = `ibstress guids > guids.list && ibstress mcm-rereg -F guids.list --json result.json || exit
		wc -l < guids.list
		saquery --smkey 1 -t 10000 MCMR --mgid ff12:401b:ffff::ffff:ffff | grep -c 'JoinState\.*0x1'`
	p := ibstress(t, nil, 0, "lab", "--ports", "4096", "--", "sh", "-c", script).says("4,096 of 4,096 ports", "a real SM")
	if !strings.HasSuffix(p.stdout.String(), "\n4096\n4096\n") {
		t.Errorf("want 4096 GUIDs, and as many memberships in saquery's eyes:\n%s", &p.stdout)
	}
}

func TestLabEndsAsItsCommandDoes(t *testing.T) {
	labtest.Start(t, 1) // skips without one
	ibstress(t, nil, 7, "lab", "--ports", "4", "sh", "-c", "exit 7")
	ibstress(t, nil, 2, "lab", "--ports", "4", "--", "no-such-program").says("no-such-program")
	ibstress(t, nil, 0, "path", "--target", "lab", "--ports", "4", "-G", "--lab-link", "ibsim").says("ibsim carries no GRH", "job start")
}

func TestEveryCommandHasHelp(t *testing.T) {
	for _, c := range commands {
		ibstress(t, nil, 0, c.name, "--help").says("ibstress " + c.name)
	}
}

func TestBadInputIsRefused(t *testing.T) {
	list, bad := writeFile(t, "guids.list", "0x0002c90300000001\n"), writeFile(t, "bad.list", "0x11\nnode17\n")
	for line, want := range map[string]string{
		"mcm-rereg --target model -c -j":                          "at most one",
		"mcm-rereg --target model -t0":                            "-t/--timeout",
		"mcm-rereg --target model -g 10.0.0.1":                    "IPv6 form",
		"mcm-rereg --target model -g fe80::1":                     "multicast",
		"mcm-rereg --target model -g ::":                          "needs -c",
		"mcm-rereg --target model -m 2048":                        "-m/--mtu",
		"mcm-rereg --target model guids.list":                     "flags only",
		"mcm-rereg --target model --qps NaN":                      "--qps",
		"mcm-rereg --target model --duration 5":                   "unit",
		"mcm-rereg --target model --cpus 0-99999999":              "may not use CPU",
		"mcm-rereg --target model --json /no/such/folder/r.json":  "cannot write",
		"mcm-rereg --target model --json - --hlog -":              "twice",
		"mcm-rereg --target model -F " + list + " --json " + list: "twice",
		"mcm-rereg --target model -F " + bad:                      "bad.list:2",
		"mcm-rereg --target model --require p99<fast":             "--require",
		"mcm-rereg --target lab --ports 40001":                    "40",
		"mcm-rereg --target lab --lab-link ibsim --workers 10":    "clients",
		"mcm-rereg --target umad --ports 64":                      "--target lab or model",
		"mcm-rereg --target umad -j":                              "--force",
		"mcm-rereg --target umad -g ff12:601b:ffff::1":            "--force",
		"mcm-churn --target umad --groups 257":                    "--force",
		"mcm-churn --target umad --join-state 9 --leave-state 1":  "--force",
		"failover --target umad --groups 256":                     "--force",
		"mcm-remove --target model -g ff12:401b:ffff::ffff:ffff":  "no temporary group",
		"query --target lab --lab-link ibsim --table":             "RMPP",
		"mcm-rerg":                                                  "no such command",
		"--target model path":                                       "command comes first",
		"path --target model --speed 5":                             "no such flag",
		"path --target model --shard 3/3":                           "--shard",
		"path --target model --shard 0/2 -F " + list:                "among 2 ranks",
		"path --target model --start-at 1700000000000 --rounds 100": "--start-at",
	} {
		if p := ibstress(t, nil, 2, strings.Fields(line)...).says(want); p.stdout.Len() > 0 {
			t.Errorf("%s printed %q on standard output", line, &p.stdout)
		}
	}
}

func TestNoDeviceNamesTheOtherTargets(t *testing.T) {
	ibstress(t, nil, 3, "mcm-rereg", "--target", "umad", "-C", "no-such-device").says("--target lab", "--target model")
}

func TestOutputs(t *testing.T) {
	p := prepare(t, nil, "mcm-rereg", "--target", "model", "-F", "-", "--json", "-", "--hlog", "r.hlog", "--bench", "r.txt", "--require", "p99<1ns")
	p.Stdin = strings.NewReader("0x11\r\n0x21\r\n0x31")
	r := p.exits(4).says("3 of 3 ports", "missed p99<1ns").result()
	if !r.Simulated || r.Target != "model" || r.Ports.Total != 3 || r.RatePerS <= 0 || r.LatencyNS.P50 <= 0 {
		t.Errorf("the result is %+v", r)
	}
	files, _ := filepath.Glob(filepath.Join(p.Dir, "*"))
	for _, file := range files {
		if text, _ := os.ReadFile(file); len(files) != 2 || !strings.Contains(string(text), "simulated") {
			t.Errorf("of %v, %s is not marked simulated", files, file)
		}
	}
}

func TestTheKeyIsNeverShown(t *testing.T) {
	const key = "5ec2e7"
	for flag, code := range map[string]int{"--sm-key=0x" + key: 3, "--sm-key=" + key: 2, "--smkey=0x" + key: 2} {
		p := ibstress(t, nil, code, "query", "--target", "model", "--json", "-", flag)
		if text := p.stdout.String() + p.stderr.String(); strings.Contains(text, key) || strings.Contains(text, "6210279") {
			t.Errorf("%s shows the key:\n%s", flag, text)
		}
	}
}

func TestMemoryFor49000Ports(t *testing.T) {
	list := writeFile(t, "guids.list", ibstress(t, nil, 0, "guids", "--target", "model", "--ports", "49000").stdout.String())
	if rss := ibstress(t, nil, 0, "mcm-rereg", "--target", "model", "-F", list, "--json", "-").says("49,000 of").result().Environment.PeakRSS; rss == 0 || rss > 64e6 {
		t.Errorf("%d bytes were resident", rss)
	}
}
