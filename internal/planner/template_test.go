package planner_test

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/model"
	"ibstress/internal/planner"
	"ibstress/internal/runner"
	"ibstress/internal/target"
	"ibstress/internal/ui"
)

// plan makes a plan from a profile's name or text, with flags as --set takes them.
func plan(t *testing.T, profile string, sets ...string) (*job.Plan, error) {
	t.Helper()
	if strings.Contains(profile, "\n") {
		path := filepath.Join(t.TempDir(), "p.toml")
		if err := os.WriteFile(path, []byte(profile), 0o600); err != nil {
			t.Fatal(err)
		}
		profile = path
	}
	r, err := planner.Open(profile)
	if err != nil {
		return nil, err
	}
	for _, set := range sets {
		f, err := planner.ParseSet(set)
		if err != nil {
			t.Fatal(err)
		}
		r.Flags = append(r.Flags, f)
	}
	spec, err := r.Spec()
	if err != nil {
		return nil, err
	}
	return job.NewPlan(spec, nil)
}

func mustPlan(t *testing.T, profile string, sets ...string) *job.Plan {
	t.Helper()
	p, err := plan(t, profile, sets...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

const layered = `target = "model"
timeout = 250
duration = "7s"
qps = 900
require = "p99<1s"

[[phase]]
name = "p"
[[phase.load]]
kind = "path"
name = "a"
[[phase.load]]
kind = "path"
name = "b"
rounds = 3
timeout = "2s"
require = ["max<3s", "failures<1"]
[[phase.load]]
kind = "path"
name = "watch"
canary = true
`

func TestFlagsOverKeysOverDefaults(t *testing.T) {
	type pace struct {
		rounds            int64
		duration, timeout time.Duration
		qps               float64
	}
	const s, ms = time.Second, time.Millisecond
	canary := pace{0, 0, 250 * ms, 50}
	for flags, want := range map[string][]pace{
		"":                                     {{0, 7 * s, 250 * ms, 900}, {3, 0, 2 * s, 900}, canary},
		"duration=1s qps=5 timeout=9":          {{0, s, 9 * ms, 5}, {0, s, 9 * ms, 5}, canary},
		"rounds=2":                             {{2, 0, 250 * ms, 900}, {2, 0, 2 * s, 900}, canary},
		"b.duration=4s rounds=2 p/watch.qps=1": {{2, 0, 250 * ms, 900}, {0, 4 * s, 2 * s, 900}, {0, 0, 250 * ms, 1}},
	} {
		var got []pace
		for _, s := range mustPlan(t, layered, strings.Fields(flags)...).Sessions() {
			got = append(got, pace{s.Pace.Rounds, s.Pace.Duration, s.Timeout(), s.Pace.QPS})
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", flags, got, want)
		}
	}
}

func TestLimitsAddUp(t *testing.T) {
	p := mustPlan(t, layered, "require=qps>1", "b.require=p50<1s")
	if run, a, b := len(p.Require), len(p.Sessions()[0].Pace.Require), len(p.Sessions()[1].Pace.Require); run != 2 || a != 0 || b != 3 {
		t.Errorf("the run has %d limits, and its loads %d and %d", run, a, b)
	}
}

const onePath = "[[phase]]\n[[phase.load]]\nkind = 'path'\n"

func TestBadProfiles(t *testing.T) {
	for _, c := range []struct{ profile, flags, want string }{
		{"\nprots = 4\n" + onePath, "", `line 2: no such key as "prots"`},
		{"pattern = 'random'\n" + onePath, "", `line 1: no such key as "pattern"`},
		{"ports = 0\n" + onePath, "ports=8", `line 1: ports: "0" is not`},
		{onePath + "qps = -1\n", "qps=5", `line 4: qps: "-1" is not`},
		{onePath + "qps = [1, 2]\n", "", "line 4: qps: it takes one value"},
		{onePath + "duration = 10\n", "", "line 4: duration: \"10\" is not a length of time with its unit"},
		{onePath + "require = ['p99<1s', 'p99<']\n", "", "line 4: require: "},
		{onePath + "patern = 'random'\n", "", `line 4: a path load has no key "patern"; it has kind, name, canary, pattern`},
		{onePath + "ports = 8\n", "", "goes above the first [[phase]]"},
		{onePath + "arrivals = 'poisson'\n", "", "line 2: load path: --arrivals poisson needs a rate"},
		{"[[phase]]\n[[phase.load]]\nkind = 'paths'\n", "", `line 3: no such kind of load as "paths"`},
		{"force = true\n" + onePath, "", "line 1: force: a profile may not lift the guards"},
		{"opensm = '/bin/true'\n" + onePath, "", "line 1: opensm: a profile may not"},
		{"keep-lab = '/etc/opensm'\n" + onePath, "", "line 1: keep-lab: a profile may not"},
		{"opensm-arg = ['-V']\n" + onePath, "", "line 1: opensm-arg: a profile may not"},
		{"[[phase]]\n[[phase.load]]\nkind = 'hbl'\nlib = 'x.so'\n", "", "line 4: lib: a profile may not"},
		{"json = 'p.toml'\n" + onePath, "", "p.toml is named twice"},
		{onePath, "groups=4", "--set groups: no load of p has that option"},
		{onePath, "other.qps=4", `has no load "other"`},
		{onePath, "pattern=all", `--set pattern: "all" is not one of`},
		{"no-such-profile", "", "none of the shipped profiles: cable-flap, ci-smoke"},
	} {
		_, err := plan(t, c.profile, append(strings.Fields(c.flags), "target=model")...)
		if exit.Code(err) != exit.CodeUsage || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q %s: got %v, want %q", c.profile, c.flags, err, c.want)
		}
	}
}

func TestTheKeyStaysOutOfErrors(t *testing.T) {
	for _, line := range []string{"sm-key = 0x5ec2e7z", "sm-key = '0x5ec2e7z'", "sm_key = 0x5ec2e7", "sm-key = [0x5ec2e7]"} {
		if _, err := plan(t, line+"\n"+onePath); err == nil || strings.Contains(err.Error(), "5ec2e7") {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestKeysForOtherTargetsAreLeftOut(t *testing.T) {
	const profile = "ports = 8\nmodel-delay = '1ms'\n" + onePath
	for name, want := range map[string]int{"model": 8, "lab": 8, "ibsim": 0, "umad": 0} {
		if s := mustPlan(t, profile, "target="+name); s.Ports != want || (s.Faults.Delay > 0) != (name == "model") {
			t.Errorf("%s: %v", name, s.Options.Saved())
		}
	}
	if _, err := plan(t, profile, "target=ibsim", "ports=8"); err == nil {
		t.Error("a flag that the target would ignore was accepted")
	}
}

func TestFilesAreRelativeToTheProfile(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"p.toml": "ports = 8\nguids = 'two.list'\njson = 'out.json'\n" + onePath, "two.list": "0x11\n0x21\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s := mustPlan(t, filepath.Join(dir, "p.toml"), "target=model")
	if !slices.Equal(s.Config.Model.GUIDs, []uint64{0x11, 0x21}) || s.Output.JSON != filepath.Join(dir, "out.json") {
		t.Errorf("ports %x, result in %s", s.Config.Model.GUIDs, s.Output.JSON)
	}
}

// The model stands in for the production fabric here, and no port is opened.
func TestShippedProfilesObeyTheGuards(t *testing.T) {
	run := func(p *job.Plan) ([]string, error) {
		fabric := target.OnModel(model.New(model.Config{Ports: 512, RMPP: true}))
		fabric.Guarded = true
		r, err := runner.Run(t.Context(), p, runner.Env{UI: &ui.UI{Stdout: io.Discard, Stderr: io.Discard}, Target: fabric})
		if err != nil {
			return nil, err
		}
		return r.Warnings, nil
	}
	warnings, err := run(mustPlan(t, "rereg-storm", "target=umad", "canary.duration=10ms"))
	if err != nil || !strings.Contains(strings.Join(warnings, "\n"), "running as --private") {
		t.Errorf("rereg-storm: %q, %v", warnings, err)
	}
	if _, err := run(mustPlan(t, "ipv6-groups", "target=umad")); exit.Code(err) != exit.CodeUsage {
		t.Errorf("ipv6-groups with 512 groups: %v", err)
	}
}
