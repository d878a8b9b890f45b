package results_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/perf/benchfmt"
	"golang.org/x/text/encoding/unicode"

	rt "ibstress/internal/resulttest"
	"ibstress/results"
)

// mixed has a warm-up, then two loads and a canary side by side.
func mixed(t *testing.T) *results.Result {
	warm := rt.Phase("warm-up", rt.Load("path", time.Second, time.Minute))
	warm.Measured = false
	return rt.Result(t, warm, rt.Phase("big storm", rt.Load("a,b", time.Second, rt.Ramp(100, ms)...),
		rt.Load("path", 2*time.Second, rt.Ramp(300, ms)...), canary(2*time.Second, time.Second)))
}

func TestHlogReadsBack(t *testing.T) {
	for _, c := range []struct {
		r     *results.Result
		want  map[string]int64
		first time.Time
	}{
		{rt.Simple(t, time.Second, rt.Ramp(3, ms)...), map[string]int64{"": 3}, rt.Start},
		{mixed(t), map[string]int64{"": 400, "big_storm/a_b": 100, "big_storm/path": 300, "big_storm/canary": 1}, rt.Start.Add(time.Second)},
	} {
		reader := hdr.NewHistogramLogReader(strings.NewReader(written(t, c.r.WriteHlog)))
		counts := map[string]int64{}
		for h := must(reader.NextIntervalHistogram()); h != nil; h = must(reader.NextIntervalHistogram()) {
			if off := h.StartTimeMs() - c.first.UnixMilli(); len(counts) == 0 && (off < -1 || off > 1) {
				t.Errorf("the log starts %d ms off", off)
			}
			counts[h.Tag()] += h.TotalCount()
		}
		if !maps.Equal(counts, c.want) {
			t.Errorf("got %v, want %v", counts, c.want)
		}
	}
}

func TestBenchLinesReadBack(t *testing.T) {
	reader := benchfmt.NewReader(strings.NewReader(written(t, mixed(t).WriteBench)), "bench")
	rates := map[string]float64{}
	for reader.Scan() {
		switch line := reader.Result().(type) {
		case *benchfmt.SyntaxError:
			t.Error(line)
		case *benchfmt.Result:
			rates[line.Name.String()], _ = line.Value("ops/s")
			if p50, _ := line.Value("p50-sec"); p50 < 0.05 || p50 > 1.001 || line.GetConfig("target") != "lab" || line.GetConfig("simulated") != "false" {
				t.Errorf("%s: p50 %v, config %v", line.Name, p50, line.Config)
			}
		}
	}
	want := map[string]float64{
		"Ibstress/run=path/ports=64":                                    200,
		"Ibstress/run=path/phase=big_storm/load=a_b/op=get/ports=64":    100,
		"Ibstress/run=path/phase=big_storm/load=path/op=get/ports=64":   150,
		"Ibstress/run=path/phase=big_storm/load=canary/op=get/ports=64": 0.5,
	}
	if !maps.Equal(rates, want) || reader.Units().GetBetter("ops/s") != 1 {
		t.Errorf("got %v", rates)
	}
}

func TestJSONReadsBackHoweverItWasSaved(t *testing.T) {
	r := mixed(t)
	text := written(t, r.WriteJSON)
	for name, saved := range map[string]string{
		"as written": text, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
	} {
		if got, err := results.Read(strings.NewReader(saved)); err != nil || !reflect.DeepEqual(got.Result, r) {
			t.Errorf("%s: it differs (%v)", name, err)
		}
	}
}

func TestReadNamesTheDamage(t *testing.T) {
	text := written(t, mixed(t).WriteJSON)
	for want, damaged := range map[string]string{
		"not a whole result":     text[:len(text)/2],
		"no format_version":      `{"name": "x"}`,
		"newer ibstress":         `{"format_version": 2}`,
		"has no phases":          `{"format_version": 1, "checks": []}`,
		"do not add up":          strings.ReplaceAll(text, `"answered": 300`, `"answered": 299`),
		"holds 300 values":       strings.ReplaceAll(text, `"count": 300`, `"count": 301`),
		"damaged histogram":      strings.ReplaceAll(text, `"hdr": "HIST`, `"hdr": "MIST`),
		"claims to last":         strings.ReplaceAll(text, `"duration_ns": 2000000000`, `"duration_ns": 2000000000000000000`),
		"trial 1: damaged resul": `{"format_version": 1, "study": "sweep", "trials": [{"result": {"phases": [{"loads": [{"duration_ns": -1}]}]}}]}`,
	} {
		if _, err := results.Read(strings.NewReader(damaged)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestListsOfEmptyEntriesAreRefusedAtOnce(t *testing.T) {
	for _, start := range []string{`"phases":[`, `"phases":[{"name":"\"[","loads":[`, `"study":"sweep","trials":[`} {
		for _, entry := range []string{"{},", "0,", `{"name":"x"},`} {
			file := strings.NewReader(`{"format_version":1,` + start + strings.Repeat(entry, 1<<20))
			if _, err := results.Read(file); err == nil || !strings.Contains(err.Error(), "more entries") || file.Len() == 0 {
				t.Errorf("%s%s: %v, with %d bytes unread", start, entry, err, file.Len())
			}
		}
	}
	r := rt.Simple(t, time.Second, ms)
	r.Ports.Failed = slices.Repeat([]results.FailedPort{{GUID: "0x0002c90300000011", Cause: "no answer, [at, all]"}}, 1<<18)
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(written(t, r.WriteJSON))); err != nil {
		t.Fatal(err)
	}
	if _, err := results.Read(&compact); err != nil {
		t.Errorf("many failed ports: %v", err)
	}
}
