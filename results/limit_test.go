package results_test

import (
	"strings"
	"testing"
	"time"

	rt "ibstress/internal/resulttest"
	"ibstress/results"
)

func TestLimits(t *testing.T) {
	totals := must(rt.Simple(t, 100*ms, rt.Ramp(2000, ms)...).Totals())
	totals.Requests.TimedOut = 2
	totals.Succeeded, totals.Failed, totals.Unsent = 1997, 2, 1
	back := rt.Back(200, rt.Ramp(199, time.Second)...)
	for text, want := range map[string]bool{
		"p50<1.002s": true, "p50<999ms": false, "p99 < 1990 ms": true, "P99<1.9s": false, "p998<1998ms": true, "p999<1h": false, "p99.9>1997ms": true,
		"p9999<2s": false, "max<2s": false, "max<=2s": false, "p99≤2000000µs": true, "p100>=2s": true, "p5<101ms": true, "p99<1min": true,
		"timeouts<0.1%": false, "timeouts<=0.1%": true, "timeouts < 0.11 %": true, "timeouts<2": false, "timeouts<3": true,
		"failures<1": false, "failures<=3": true, "failures<=0": false, "failures<0.2%": true, "failures<.15%": false,
		"qps>10000": true, "qps>20k": false, "rate>=1e4": true, "qps>19900/s": true, "qps<100": false,
		"back50<101s": true, "back50<99s": false, "back99<199s": true, "back<1h": false, "back100>1s": false,
	} {
		limit, err := results.ParseLimit(text)
		if err != nil {
			t.Error(err)
			continue
		}
		if q := limit.Check("a/b", totals, back); q.Met != want || q.Scope != "a/b" || q.Got == "" {
			t.Errorf("%s: %+v, want met %t", text, q, want)
		}
		if q := limit.Check("", results.Totals{}, nil); q.Met {
			t.Errorf("%s is met with no samples", text)
		}
	}
}

func TestBadLimitsAreExplained(t *testing.T) {
	for text, want := range map[string]string{
		"p99": "in quotes", "": "no < or >", "p99=5ms": "one of < <=", "p99<5ms,qps>1": "one figure", "mean<5ms": `unknown figure "mean"`,
		"p99<50": "with a unit", "p99<-1ms": "with a unit", "p99<5%": "with a unit", "p101<1s": "at most 100", "p0<1s": "above 0",
		"timeouts<0.1": "write 0.1%", "timeouts<0,1%": "a share such as 0.1%", "timeouts<5ms": "a count", "failures<101%": "at most 100%",
		"failures<0": "write <=", "qps>10,000": "such as 10000", "qps>5%": "a rate", "qps>NaN": "a rate", "qps>1e999": "a rate",
	} {
		if _, err := results.ParseLimit(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseLimit(f *testing.F) {
	for _, seed := range []string{"p99<50ms", "p999 <= 1.5 s", "timeouts<0.1%", "qps>10k", "back99<1min", "failures≤0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		limit, err := results.ParseLimit(text)
		if err != nil {
			return
		}
		if again, err := results.ParseLimit(limit.String()); err != nil || again != limit {
			t.Errorf("%q became %q, which reads as %+v, %v", text, limit, again, err)
		}
		if limit.Check("", results.Totals{}, nil).Met {
			t.Errorf("%q is met with no samples", text)
		}
	})
}
