package study

import (
	"fmt"
	"testing"
)

func TestRanges(t *testing.T) {
	for text, want := range map[string]string{
		"window=1e3, 4":             "[/window=1000 as 1,000 at 1000 /window=4 as 4 at 4]",
		"--timeout=10,1s":           "[/timeout=10 as 10 at 1 /timeout=1s as 1s at 2]",
		"storm/rereg.rounds=2":      "[storm/rereg/rounds=2 as 2 at 2]",
		"sm.max_wire_smps=4,010":    "[/sm-option=max_wire_smps=4 as 4 at 1 /sm-option=max_wire_smps=010 as 010 at 2]",
		"sm.sa_key=77,0x1234":       "[/sm-option=sa_key=77 as value 1 at 1 /sm-option=sa_key=0x1234 as value 2 at 2]",
		"opensm=old/opensm,./b.1/x": "[/opensm=old/opensm as old/opensm at 1 /opensm=./b.1/x as ./b.1/x at 2]",
	} {
		r, err := ParseRange(text)
		var got []string
		for _, v := range r.values {
			got = append(got, fmt.Sprintf("%s/%s=%s as %v at %g", v.Scope, v.Key, v.Value, v, v.number))
		}
		if err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s: %v, %v", text, got, err)
		}
	}
}
