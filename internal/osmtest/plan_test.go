package osmtest

import (
	"strings"
	"testing"
)

func TestThePlanNamesWhatTheFabricWillFeel(t *testing.T) {
	all := Config{Flow: All, Paths: 300_000, MulticastMode: 3, StressMode: StressPortTable}
	for _, c := range []struct {
		config       Config
		guarded      bool
		says, spares string
	}{
		{all, true, "100,000 queries", "MLIDs"},
		{all, true, "300,000 paths", "IPoIB"},
		{all, false, "MLIDs are used up", "whole tables, of which"},
		{Config{Flow: Multicast, MulticastMode: 1}, false, "IPoIB", "MLIDs"},
		{Config{Flow: Stress, StressMode: StressPairTables}, true, "at least 20,000 queries", "tables"},
		{Config{Flow: Stress, StressMode: StressPairTables, Queries: 7}, true, "is 7 queries", "at least"},
		{Config{Flow: Create}, true, "whole tables", "paths"},
	} {
		if plan := strings.Join(c.config.burdens(c.guarded), "\n"); !strings.Contains(plan, c.says) || strings.Contains(plan, c.spares) {
			t.Errorf("want %q and not %q in the plan of -f %s:\n%s", c.says, c.spares, c.config.Flow, plan)
		}
	}
}
