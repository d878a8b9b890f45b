package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestMergeRefusesOtherGUIDsOfTheSameNumber(t *testing.T) {
	rank := func(shard, list string) string {
		saved := filepath.Join(t.TempDir(), "rank.json")
		ibstress(t, nil, 0, "path", "--target", "model", "--shard", shard, "-F", writeFile(t, "guids", list), "--json", saved)
		return saved
	}
	const a, b, c = "0x0002c90300000011\n", "0x0002c90300000021\n", "0x0002c90300000031\n"
	first := rank("0/2", a+b)
	ibstress(t, nil, 0, "merge", first, rank("1/2", "# the same\n"+a+b))
	ibstress(t, nil, 2, "merge", first, rank("1/2", a+c)).says("different lists of GUIDs")
	ibstress(t, nil, 2, "merge", first, rank("1/2", b+a)).says("different lists of GUIDs")
}

func TestEndlessAndHugeResultsAreRefused(t *testing.T) {
	huge := writeFile(t, "huge.json", "{")
	if err := os.Truncate(huge, 1<<30+1); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"report", "merge"} {
		ibstress(t, nil, 2, command, "/dev/zero").says("/dev/zero: not a whole result")
		ibstress(t, nil, 2, command, huge).says("larger than 1 GiB")
	}
	ibstress(t, nil, 2, "compare", "/dev/zero", "/dev/zero").says("/dev/zero: it is neither a result")
	ibstress(t, nil, 2, "compare", huge, huge).says("larger than 1 GiB")
}

func TestNegativeCountsAreRefused(t *testing.T) {
	whole := ibstress(t, nil, 0, "mcm-rereg", "--target", "model", "--json", "-").stdout.String()
	for _, key := range []string{"total", "succeeded", "failed", "retried", "late", "first_try", "rate_per_s", "length_ns"} {
		damaged := regexp.MustCompile(`("`+key+`": )[\d.e+]+`).ReplaceAllString(whole, "${1}-5")
		ibstress(t, nil, 2, "report", writeFile(t, "r.json", damaged)).says(key + " is negative")
	}
}

func TestAnOutputToADescriptorKeepsTheLog(t *testing.T) {
	for _, name := range []string{"/dev/stderr", "/dev/fd/2", "/proc/self/fd/3"} {
		path := writeFile(t, "log", "earlier\n")
		log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			t.Fatal(err)
		}
		p := prepare(t, nil, "path", "--target", "model", "--bench", name)
		p.Stderr, p.ExtraFiles = log, []*os.File{log}
		p.exits(0)
		log.Close()
		if text, _ := os.ReadFile(path); !strings.HasPrefix(string(text), "earlier\n") || !strings.Contains(string(text), "BenchmarkIbstress") {
			t.Errorf("%s left the log as %q", name, text)
		}
	}
}

func TestLoadsWithLikeNamesStayApart(t *testing.T) {
	const load = "[[phase.load]]\nkind = 'path'\nname = "
	profile := writeFile(t, "racks.toml", "[[phase]]\n"+load+"'rack 1'\n"+load+"'rack_1'\n"+load+"'rack 2'\n")
	ibstress(t, nil, 0, "run", profile, "--target", "model", "--bench", "-").says("load=rack%201/", "load=rack_1/", "load=rack_2/")
	ibstress(t, nil, 0, "run", profile, "--target", "model", "--hlog", "-").says("/rack%201,", "/rack_1,", "/rack_2,")
}

func TestNoSlipPrintsTheKey(t *testing.T) {
	for _, slip := range [][]string{
		{"--sm-key=", "0x1234abcd"}, {"--sm-key", "=", "0x1234abcd"}, {"--sm-key", "0x", "1234abcd"}, {"--sm-key0x1234abcd"}, {"--sm-key 0x1234abcd"},
		{"--sm-key:0x1234abcd"}, {"—sm-key=0x1234abcd"}, {"sm_key=0x1234abcd"}, {"-t", "--sm-key=0x1234abcd"}, {"-F", "--sm-key", "0x1234abcd"},
		{"--set", "sm-key=", "0x1234abcd"}, {"--set", "sm-key 0x1234abcd"}, {"--sm-key=0x1234abcdz"},
	} {
		for _, command := range []string{"path", "run"} {
			if p := ibstress(t, nil, 2, append([]string{command, "--target", "model"}, slip...)...); strings.Contains(p.stderr.String(), "1234abcd") {
				t.Errorf("%q prints the key: %s", slip, &p.stderr)
			}
		}
	}
}
