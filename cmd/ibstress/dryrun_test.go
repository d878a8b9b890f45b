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
	} {
		if text, code := dryRun(t, append(strings.Fields(command), "--target=model")...); code != 0 || !strings.Contains(text, want) {
			t.Errorf("%s: exit %d, and no %q in\n%s", command, code, want, text)
		}
	}
	if text, code := dryRun(t, "sweep", "path", "--target=model", "--vary=window=1,2"); code != 2 {
		t.Errorf("a sweep: exit %d\n%s", code, text)
	}
}
