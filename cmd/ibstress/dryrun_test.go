package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ibstress/internal/ui"
	"ibstress/internal/workload"
	"ibstress/profiles"
)

func dryRun(t *testing.T, args ...string) (text string, code int) {
	t.Helper()
	var out bytes.Buffer
	code = run(t.Context(), append(args, "--dry-run"), &ui.UI{Stdout: &out, Stderr: &out})
	return out.String(), code
}

// Any request to a model that is silent for a minute would hold the test up, and leave a result.
func TestEveryLoadAndProfileHasADryRun(t *testing.T) {
	saved := filepath.Join(t.TempDir(), "r.json")
	commands := [][]string{{"hbl", "--target=sim"}, {"verbs"}, {"run", "hbl-churn", "--target=sim"},
		{"mcm-remove", "--target=model", "-gff12:1b57:1:2::"}}
	for _, command := range []string{"osmtest", "osmtest --clean 0x123456", "sweep path --vary window=1,2", "capacity path"} {
		commands = append(commands, append(strings.Fields(command), "--target=model", "--model-delay=1m"))
	}
	for _, entry := range workload.Catalog() {
		if kind := entry.Kind(); !kind.Verbs && kind.Name != "mcm-remove" {
			commands = append(commands, []string{kind.Name, "--target=model", "--model-delay=1m"})
		}
	}
	for _, name := range profiles.Names() {
		if text, _ := profiles.Source(name); name != "hbl-churn" && !strings.Contains(text, "[[phase.event]]") {
			commands = append(commands, []string{"run", name, "--target=model", "--model-delay=1m"})
		}
	}
	for _, command := range commands {
		text, code := dryRun(t, append(command, "--json", saved)...)
		_, err := os.Stat(saved)
		if code != 0 || err == nil || strings.Contains(text, "own code") || !strings.Contains(text, "changes") {
			t.Errorf("%q: exit %d\n%s", command, code, text)
		}
	}
}

func TestADryRunSaysWhatWouldChange(t *testing.T) {
	for command, want := range map[string]string{
		"path --qps 500 --duration 2s":             "500 operations a second",
		"path --ports 8":                           "changes  nothing",
		"mcm-rereg --private":                      "mcm-remove",
		"mcm-rereg":                                "CUT A LIVE HOST OFF",
		"mcm-rereg -l":                             "leave the group ff12:401b:ffff::ffff:ffff",
		"mcm-churn --join-state 9 --leave-state 1": "LEAK",
		"osmtest -f m -M3":                         "MLIDs are used up",
		"path --resolve-timeout 2s":                "11 times, 200ms apart",
		"osmtest -f q":                             "changes  nothing",
		"sweep path --vary qps=100,700":            "700 operations a second",
		"sweep path --vary window=1,2 --count 6 --max-regress 10%": "6 trials of each of the runs below, and up to 30",
		"capacity path --start-qps 300 --max-qps 900":              "or up to 900",
	} {
		if text, code := dryRun(t, append(strings.Fields(command), "--target=model")...); code != 0 || !strings.Contains(text, want) {
			t.Errorf("%s: exit %d, and no %q in\n%s", command, code, want, text)
		}
	}
}
