package main

import (
	"os"
	"strings"
	"testing"

	"ibstress/internal/lab/labtest"
)

func TestALabSaysHowItDiffersFromItsFile(t *testing.T) {
	labtest.Need(t)
	text, err := os.ReadFile("../../internal/guidlist/testdata/fabric/sharp.txt")
	if err != nil {
		t.Fatal(err)
	}
	file := writeFile(t, "fabric.txt", strings.ReplaceAll(string(text), "4xSDR", "4xXDR"))
	r := ibstress(t, nil, 0, "path", "--target", "lab", "--topology", file, "--rounds", "1", "--json", "-").result()
	for _, want := range []string{"links of 4xXDR (7) are", "fabric.txt:14: 2 SHARP aggregation nodes"} {
		if !strings.Contains(strings.Join(r.Warnings, "\n"), want) {
			t.Errorf("no warning with %q in %q", want, r.Warnings)
		}
	}
	ibstress(t, nil, 0, "lab", "--topology", file, "--", program, "guids").says("the SA lists 2 SHARP aggregation nodes")
}
