package workload

import (
	"fmt"
	"strings"
	"testing"

	"ibstress/internal/runner/runnertest"
)

func TestLinksThatTheSAHidesAreLeftOut(t *testing.T) {
	on := onLimitedHosts(t, 8)
	r := run(t, on, 0, "query", "record=link")
	wantSucceeded(t, r, 2)
	if !strings.Contains(fmt.Sprint(r.Warnings), "the links of 6 limited members") {
		t.Error(r.Warnings)
	}
	onlyLimited := runnertest.Plan(t, on, Find("query"), "timeout=5000", "record=link", "guids="+guidFile(t, on.GUIDs()[1:3]))
	if _, code, err := runnertest.Try(t.Context(), onlyLimited, on); code != 2 || !strings.Contains(fmt.Sprint(err), "list a full member") {
		t.Errorf("exit %d: %v", code, err)
	}
}
