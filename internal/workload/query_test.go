package workload

import (
	"fmt"
	"strings"
	"testing"
)

func TestLinksThatTheSAHidesAreLeftOut(t *testing.T) {
	on := onLimitedHosts(t, 8)
	r := run(t, on, 0, "query", "record=link")
	wantSucceeded(t, r, 2)
	if !strings.Contains(fmt.Sprint(r.Warnings), "the links of 6 limited members") {
		t.Error(r.Warnings)
	}
	runOn(t, on, on.GUIDs()[1:3], 2, "query", "record=link")
}
