package main

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// logCounts returns the number of latencies under each tag of an interval log.
func logCounts(t *testing.T, text string) map[string]int64 {
	t.Helper()
	counts, reader := map[string]int64{}, hdr.NewHistogramLogReader(strings.NewReader(text))
	for {
		h, err := reader.NextIntervalHistogram()
		if err != nil {
			t.Fatalf("%v in\n%s", err, text)
		}
		if h == nil {
			return counts
		}
		counts[h.Tag()] += h.TotalCount()
	}
}

func contentOfFile(name string) string {
	text, _ := os.ReadFile(name)
	return string(text)
}

func TestIntervalLinesAddUpToTheRun(t *testing.T) {
	line := regexp.MustCompile(`(?m)^ibstress: \S+ +\S+ +([\d.]+) s +([\d,.]+)/s  p50 .*  p99 .*  timeouts 0  in flight [\d,]+  \(simulated\)$`)
	for _, load := range []string{"path --target model --workers 2 --model-delay 2ms -t 10000", "hbl --target sim"} {
		p := ibstress(t, nil, 0, strings.Fields(load+" --qps 1000 --duration 1s --interval 250ms --json -")...)
		lines := line.FindAllStringSubmatch(p.stderr.String(), -1)
		var sum, before float64
		for _, m := range lines {
			end, _ := strconv.ParseFloat(m[1], 64)
			rate, _ := strconv.ParseFloat(strings.ReplaceAll(m[2], ",", ""), 64)
			sum, before = sum+rate*(end-before), end
		}
		// A last sliver has no line, and on a busy machine it may hold what was late.
		if len(lines) < 4 || lines[0][1] != "0.25" || sum < 750 || sum > 1050 || p.result().Settings["interval"] != "" {
			t.Errorf("%s: its lines add up to %.0f of 1,000:\n%s", load, sum, &p.stderr)
		}
	}
}

func TestStudiesPrintIntervals(t *testing.T) {
	ibstress(t, nil, 0, "sweep", "path", "--target", "model", "--vary", "window=1,2", "--duration", "100ms", "--interval", "50ms").says("in flight 1 ", "in flight 2 ")
}

func TestTheLiveLogHoldsEveryLatency(t *testing.T) {
	profile := writeFile(t, "two.toml", `workers = 2
timeout = "10s"
[[phase]]
name = "big storm"
[[phase.load]]
kind = "path"
duration = "350ms"
warmup = "50ms"
[[phase.load]]
kind = "failover"
rounds = 2
[[phase.load]]
kind = "path"
name = "canary"
canary = true
`)
	log := filepath.Join(t.TempDir(), "run.hlog")
	r := ibstress(t, nil, 0, "run", profile, "--target", "model", "--model-delay", "1ms", "--hlog", log, "--json", "-").result()
	var whole strings.Builder
	if err := r.WriteHlog(&whole); err != nil {
		t.Fatal(err)
	}
	if got, want := logCounts(t, contentOfFile(log)), logCounts(t, whole.String()); len(want) != 4 || !maps.Equal(got, want) {
		t.Errorf("the log has %v, and the result %v", got, want)
	}
}

func TestAKilledRunLeavesItsLogAndTheEarlierOne(t *testing.T) {
	log := filepath.Join(t.TempDir(), "soak.hlog")
	kill := func(grows string) {
		t.Helper()
		p := prepare(t, nil, "path", "--target", "model", "--qps", "1000", "--duration", "1h", "--hlog", log)
		if err := p.Start(); err != nil {
			t.Fatal(err)
		}
		for deadline := time.Now().Add(time.Minute); strings.Count(contentOfFile(grows), "HIST") < 3 && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
		}
		_ = p.Process.Kill()
		if p.exits(-1); logCounts(t, contentOfFile(grows))[""] == 0 || strings.Contains(contentOfFile(grows), "ended") {
			t.Errorf("%s holds\n%s", grows, contentOfFile(grows))
		}
	}
	finish := func() string {
		t.Helper()
		ibstress(t, nil, 0, "path", "--target", "model", "--duration", "10ms", "--hlog", log)
		if left, _ := filepath.Glob(log + "*"); len(left) != 1 || !strings.HasSuffix(contentOfFile(log), "#[ibstress ended, partial false]\n") {
			t.Fatalf("the run left %v, with\n%s", left, contentOfFile(log))
		}
		return contentOfFile(log)
	}
	kill(log)
	whole := finish()
	if kill(log + ".partial"); contentOfFile(log) != whole {
		t.Error("a log that was cut off has replaced a whole one")
	}
	finish()
}

func TestAnInterruptedRunKeepsItsLogAndTheEarlierOne(t *testing.T) {
	log := writeFile(t, "soak.hlog", "") // an empty file is no earlier log
	interrupt := func(grows string, flags ...string) {
		t.Helper()
		p := prepare(t, nil, append([]string{"path", "--target=model", "--qps=1000", "--duration=1h", "--interval=50ms", "--hlog", log}, flags...)...)
		p.Stderr = nil
		stderr, err := p.StderrPipe()
		mustDo(t, err)
		mustDo(t, p.Start())
		_, _ = stderr.Read(make([]byte, 1)) // the first interval
		mustDo(t, p.Process.Signal(os.Interrupt))
		said, _ := io.ReadAll(stderr)
		if p.exits(130); !strings.HasSuffix(contentOfFile(grows), "#[ibstress ended, partial true]\n") || grows != log && !strings.Contains(string(said), grows) {
			t.Errorf("%q: it said %s, and %s holds\n%s", flags, said, grows, contentOfFile(grows))
		}
	}
	interrupt(log)
	ibstress(t, nil, 0, "path", "--target=model", "--duration=10ms", "--hlog", log)
	whole := contentOfFile(log)
	for _, flags := range [][]string{nil, {"--warmup=1h"}} {
		if interrupt(log+".partial", flags...); contentOfFile(log) != whole {
			t.Errorf("%q: a partial log has replaced a whole one", flags)
		}
	}
}

func TestALogThatCannotBeWrittenFailsTheRun(t *testing.T) {
	ibstress(t, nil, 1, "path", "--target", "model", "--duration", "10ms", "--hlog", "/dev/full", "--json", "r.json").says("cannot write /dev/full", "operations succeeded")
}
