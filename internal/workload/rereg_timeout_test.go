package workload

import (
	"errors"
	"io"
	"testing"
	"time"

	"ibstress/internal/job"
	"ibstress/internal/sa"
	"ibstress/internal/settings"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/results"
)

func TestOnlyALargeLabGetsALongerTimeout(t *testing.T) {
	for _, c := range []struct {
		target, typed string
		ports         int
		want          time.Duration
	}{
		{target.Lab, "", 40000, 3 * time.Second}, {target.Lab, "100", 40000, 100 * time.Millisecond},
		{target.Lab, "", largeLab, 100 * time.Millisecond}, {target.Umad, "", 40000, 100 * time.Millisecond},
	} {
		set, l, result := settings.New(true), job.NewLoad(Find("mcm-rereg")), new(results.Result)
		set.Target.Name, l.Client = c.target, new(sa.Client)
		var err error
		if c.typed != "" {
			err = l.Options.Set("timeout", c.typed)
		}
		err = errors.Join(err, outwaitRouting(job.NewSession(set, &ui.UI{Stderr: io.Discard}, result), l, c.ports))
		if err != nil || l.Timeout != c.want || len(result.Warnings) > 0 != (c.want > time.Second) {
			t.Errorf("%+v: %v, %q, %v", c, l.Timeout, result.Warnings, err)
		}
	}
}
