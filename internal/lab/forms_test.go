package lab_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ibstress/internal/guidlist"
	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
)

const fabricFiles = "../guidlist/testdata/fabric/"

// TestWhatTheToolsPrint reads the real tools' output on a fabric whose first CA
// is a SHARP aggregation node.
func TestWhatTheToolsPrint(t *testing.T) {
	l := labtest.StartConfig(t, lab.Config{Topology: fabricFiles + "sharp.txt"})
	if sm := run(t, l, "sminfo"); !strings.Contains(sm, "guid 0x7a11ce0000c000") || !strings.HasPrefix(l.Host(), "H-7a11ce0000c000") {
		t.Errorf("the clients run on %s, and OpenSM on: %s", l.Host(), sm)
	}
	want := slices.Sorted(slices.Values(l.GUIDs()))
	for command, hasCables := range map[string]bool{
		"ibnetdiscover -f -g -s": true, "ibnetdiscover -p": true, "iblinkinfo -p": true, "iblinkinfo -l -p": true,
		"iblinkinfo -l --switches-only": true, "iblinkinfo --cas-only": false, "dump_fts": false,
		"for lid in 1 2 3 4 5 6 7 8; do smpquery nodeinfo $lid; saquery PIR $lid/1; done": false,
	} {
		text := run(t, l, "sh", "-c", command)
		list, err := guidlist.Read("f", strings.NewReader(text))
		if slices.Sort(list.GUIDs); err != nil || len(want) != 6 || !slices.Equal(list.GUIDs, want) {
			t.Errorf("%s: %#x, %v in:\n%s", command, list.GUIDs, err, text)
		}
		path := filepath.Join(t.TempDir(), "f")
		must(t, os.WriteFile(path, []byte(text), 0o600))
		if err := (lab.Config{Topology: path}).Check(); (err == nil) != hasCables {
			t.Errorf("%s as a topology: %v", command, err)
		}
	}
}

func TestLabsOfOtherForms(t *testing.T) {
	for file, port := range map[string]uint64{"port-2-only.txt": 2, "ibdiagnet-modular.txt": 1, "ibnetdiscover-p.txt": 1} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			l := labtest.StartConfig(t, lab.Config{Topology: fabricFiles + file})
			for host := range uint64(4) {
				if guid := 0x7a11ce0000c00010 + 16*host + port; !saKnows(t, l, guid) {
					t.Errorf("the SA does not know %#x", guid)
				}
			}
		})
	}
}
